/** Blocks as templates, so that a growing block keeps its elements, its scroll and its selection. */

import { html, nothing } from "lit";
import { guard } from "lit/directives/guard.js";

import type { Strings } from "../chat/strings.js";
import { directionOf, inlineView, mathsView } from "./inline.js";
import { type Env, parseInline, type Tree } from "./parser.js";

export interface Context {
  env: Env;
  strings: Strings;
}

const TASK = /^\[([ x])\] /i;
/** Past this many characters, laying a growing paragraph out anew would take a long frame. */
const PIECE = /.{1,4000}(?:\s|$)|.{4000}/gsu;

function firstText({ token, children }: Tree): string {
  return token.type === "inline" ? token.content : children[0] ? firstText(children[0]) : "";
}

function text(content: string, context: Context) {
  return guard([content, context], () => inlineView(parseInline(content, context.env), context.strings));
}

function paragraph(content: string, context: Context, isGrowing = false) {
  const pieces = isGrowing ? content.match(PIECE) ?? [] : [content];
  return html`<p dir=${directionOf(content)}>${pieces.map((piece) => html`<span>${text(piece, context)}</span>`)}</p>`;
}

function item({ children }: Tree, context: Context) {
  const [first, ...rest] = children;
  const written = first?.token.type === "paragraph_open" ? firstText(first) : "";
  const task = TASK.exec(written);
  if (!task) return html`<li>${children.map((child) => blockView(child, context))}</li>`;
  const words = written.slice(task[0].length);
  return html`<li class="task">
    <input type="checkbox" disabled aria-label=${words} ?checked=${task[1] !== " "} />
    ${paragraph(words, context)}${rest.map((child) => blockView(child, context))}
  </li>`;
}

export function blockView(tree: Tree, context: Context): unknown {
  const { token, children } = tree;
  const inside = () => children.map((child) => blockView(child, context));
  // Of a long list or table, only the last row can still change.
  const rows = () => children.map((row, index) => guard([index < children.length - 1 || row, context], () => blockView(row, context)));
  const dir = directionOf(firstText(tree));
  const alignment = String(token.attrGet("style") ?? "").replace("text-align:", "");
  switch (token.type) {
    case "inline":
      return text(token.content, context);
    case "paragraph_open":
      return paragraph(firstText(tree), context, children[0]?.isGrowing);
    case "heading_open":
      return html`<p role="heading" aria-level=${token.tag[1]!} dir=${dir}>${inside()}</p>`;
    case "bullet_list_open":
      return html`<ul dir=${dir}>${rows()}</ul>`;
    case "ordered_list_open":
      return html`<ol dir=${dir} start=${token.attrGet("start") ?? 1}>${rows()}</ol>`;
    case "list_item_open":
      return item(tree, context);
    case "blockquote_open":
      return html`<blockquote dir=${dir}>${inside()}</blockquote>`;
    case "table_open":
      return html`<table dir=${dir} tabindex="0">${inside()}</table>`;
    case "thead_open":
      return html`<thead>${inside()}</thead>`;
    case "tbody_open":
      return html`<tbody>${rows()}</tbody>`;
    case "tr_open":
      return html`<tr>${inside()}</tr>`;
    case "th_open":
      return html`<th class=${alignment}>${inside()}</th>`;
    case "td_open":
      return html`<td class=${alignment}>${inside()}</td>`;
    case "hr":
      return html`<hr />`;
    case "fence":
    case "code_block":
      return html`<thinkwire-code class="code" dir="ltr" .code=${token.content} .language=${token.info.trim().split(/\s/)[0]}
        .strings=${context.strings}></thinkwire-code>`;
    case "maths_display":
      return mathsView(tree);
    default:
      return nothing;
  }
}
