/** A bundle of its own: code as coloured nodes. */

import dockerfile from "highlight.js/lib/languages/dockerfile";
import latex from "highlight.js/lib/languages/latex";
import powershell from "highlight.js/lib/languages/powershell";
import { common, createLowlight } from "lowlight";

const lowlight = createLowlight({ ...common, dockerfile, latex, powershell });

type Part = ReturnType<typeof lowlight.highlight>["children"][number];

function toNode(part: Part): Node {
  if (part.type !== "element") return new Text(part.type === "text" ? part.value : "");
  const span = document.createElement("span");
  span.className = (part.properties.className as string[]).join(" ");
  span.append(...part.children.map(toNode));
  return span;
}

/** Nothing for a language that it doesn't know. */
export function highlight(code: string, language: string): Node[] | undefined {
  return lowlight.registered(language) ? lowlight.highlight(language, code).children.map(toNode) : undefined;
}
