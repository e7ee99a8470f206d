/** A block's own text. None is ever parsed as HTML, and nothing is ever loaded. */

import { html } from "lit";

import type { Strings } from "../chat/strings.js";
import type { Tree } from "./parser.js";

const SAFE_LINK = /^(https?:|mailto:|\/|#)/i;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
/** A tag that models use in tables, and an option or a path whose start would jump to its end. */
const SPECIAL = /(<br ?\/?>|(?<!\S)[-/.~]{1,2}[a-z][\w=./-]*(?<!\.))/i;

/** By most of its words, since a sentence may well start with a foreign name. */
export function directionOf(text: string): "ltr" | "rtl" {
  const sample = text.slice(0, 400);
  if (!RIGHT_TO_LEFT.test(sample)) return "ltr";
  const words = sample.replace(/`[^`]*`|\S*:\/\/\S*/g, "").match(/[\p{L}\p{M}]+/gu) ?? [];
  return words.filter((word) => RIGHT_TO_LEFT.test(word)).length * 2 >= words.length ? "rtl" : "ltr";
}

function link(address: unknown, content: unknown) {
  return SAFE_LINK.test(String(address)) ? html`<a href=${address} target="_blank" rel="noopener noreferrer">${content}</a>` : content;
}

function plain(text: string) {
  if (!SPECIAL.test(text)) return text;
  const special = (part: string) => (part.startsWith("<") ? html`<br />` : html`<bdi dir="ltr">${part}</bdi>`);
  return text.split(SPECIAL).map((part, index) => (index % 2 ? special(part) : part));
}

export function mathsView({ token }: Tree) {
  return html`<thinkwire-maths class=${token.type === "maths" ? "" : "display"} dir="ltr" .tex=${token.content} .source=${token.markup}></thinkwire-maths>`;
}

export function inlineView(trees: Tree[], strings: Strings): unknown[] {
  return trees.map((tree) => {
    const { token } = tree;
    const inside = inlineView(tree.children, strings);
    switch (token.type) {
      case "strong_open":
        return html`<strong>${inside}</strong>`;
      case "em_open":
        return html`<em>${inside}</em>`;
      case "s_open":
        return html`<s>${inside}</s>`;
      case "link_open":
        return link(token.attrGet("href"), inside);
      case "image": // Its address could carry the conversation out, so it takes a click.
        return link(token.attrGet("src"), `${strings.image}: ${token.content}`);
      case "code_inline":
        return html`<code dir="ltr">${token.content}</code>`;
      case "softbreak":
      case "hardbreak":
        return html`<br />`;
      case "maths":
      case "maths_display":
        return mathsView(tree);
      default:
        return plain(token.content);
    }
  });
}
