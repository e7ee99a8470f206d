/** A bundle of its own: TeX as MathML. */

import temml from "temml";
import rules from "temml/dist/Temml-STIX2.css";

// Without a font made for maths, a browser may leave out a root sign. As bytes, it needs no `font-src`.
const font = await fetch(new URL("maths.woff2", import.meta.url));
document.fonts.add(await new FontFace("STIX2", await font.arrayBuffer()).load());

const sheet = new CSSStyleSheet();
// The page's policy may allow no fonts and no images.
sheet.replaceSync(rules.replace(/@font-face\s*{[^}]*}|^.*url\(.*$/gm, ""));

/** Returns false, and changes nothing, if the TeX has a mistake. */
export function typeset(tex: string, target: HTMLElement, displayMode: boolean): boolean {
  const scratch = document.createElement("span");
  try {
    temml.render(tex, scratch, { displayMode, throwOnError: true, maxSize: [20, 400] });
  } catch {
    return false;
  }
  const root = target.getRootNode();
  if (root instanceof ShadowRoot && !root.adoptedStyleSheets.includes(sheet)) root.adoptedStyleSheets.push(sheet);
  target.replaceChildren(...scratch.childNodes);
  return true;
}
