import { html } from "lit";

import { icon } from "../icons.js";
import type { Strings } from "./strings.js";

export function copyButton(text: () => string, strings: Strings) {
  const copy = async ({ currentTarget }: Event) => {
    const label = (currentTarget as HTMLElement).querySelector("span")!;
    await navigator.clipboard.writeText(text());
    label.textContent = strings.copied;
    setTimeout(() => (label.textContent = strings.copy), 1500);
  };
  // Only secure pages have a clipboard.
  return html`<button class="quiet copy" ?hidden=${!navigator.clipboard} @click=${copy}>
    ${icon("copy")}<span .textContent=${strings.copy}></span>
  </button>`;
}
