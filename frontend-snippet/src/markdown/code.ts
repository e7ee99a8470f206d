/** A block of code. It is held in pieces of whole lines, so that growing costs only its last. */

import { html, LitElement, type PropertyValues } from "lit";

import { copyButton } from "../chat/copy.js";
import type { Strings } from "../chat/strings.js";
import { withExtra } from "./extras.js";

const PIECE = 1000;
/** A string or comment that is longer than this loses its colour midway. */
const LONGEST_COLOURED = 3000;

/** A blank line is the least likely to be inside a string or a comment. */
function pieceEnd(code: string, start: number): number {
  const window = code.slice(start + PIECE, start + LONGEST_COLOURED);
  const blank = /\n\n(?=\S)/.exec(window)?.index;
  if (blank !== undefined) return start + PIECE + blank + 1;
  const lineEnd = code.length > start + LONGEST_COLOURED ? code.indexOf("\n", start + PIECE) : -1;
  return lineEnd < 0 ? code.length : lineEnd + 1;
}

export class CodeElement extends LitElement {
  static override properties = { code: {}, language: {}, strings: {} };

  declare code: string;
  declare language: string;
  declare strings: Strings;
  readonly #pieces: { text: string; element: HTMLElement }[] = [];
  readonly #code = document.createElement("code");

  protected override createRenderRoot() {
    return this;
  }

  protected override willUpdate(changed: PropertyValues): void {
    let count = 0;
    for (let start = 0, end; start < this.code.length; start = end) {
      end = pieceEnd(this.code, start);
      this.#show(count++, this.code.slice(start, end), changed.has("language"));
    }
    for (const { element } of this.#pieces.splice(count)) element.remove();
  }

  #show(index: number, text: string, hasNewLanguage: boolean): void {
    const piece = (this.#pieces[index] ??= { text: "", element: this.#code.appendChild(document.createElement("span")) });
    if (piece.text === text && !hasNewLanguage) return;
    piece.element.textContent = piece.text = text;
    if (!this.language) return;
    void withExtra("highlight", ({ highlight }) => {
      const nodes = piece.text === text && highlight(text, this.language.toLowerCase());
      if (nodes) piece.element.replaceChildren(...nodes);
    });
  }

  override render() {
    return html`<div class="bar">${this.language || this.strings.code}${copyButton(() => this.code, this.strings)}</div>
      <pre tabindex="0">${this.#code}</pre>`;
  }
}
