/** Markdown as DOM nodes. No text is ever parsed as HTML, and nothing is ever loaded. */

import { html, render } from "lit";
import MarkdownIt, { type Token } from "markdown-it";

import { icon } from "../icons.js";
import { defaultStrings, type Strings } from "./strings.js";

const parser = new MarkdownIt({ html: false, linkify: false, breaks: true });
const SAFE_LINK = /^(https?:|mailto:|\/|#)/i;
/** Past this many characters, parsing and laying out a growing block would take a long frame. */
const LONGEST_LIVE_BLOCK = 4000;
/** Text arrives in bursts, and each frame reveals this share of what is waiting. */
const REVEAL = 0.2;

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

function element(tag: string, className = "", text = ""): HTMLElement {
  const node = document.createElement(tag);
  if (className) node.className = className;
  if (text) node.textContent = text;
  return node;
}

function link(address: unknown, text = ""): HTMLElement {
  if (!SAFE_LINK.test(String(address))) return element("span", "", text);
  const attributes = { href: address, target: "_blank", rel: "noopener noreferrer" };
  return Object.assign(element("a", "", text), attributes);
}

function codeBlock({ info, content }: Token, strings: Strings): HTMLElement {
  const box = element("div", "code");
  const view = html`<div class="bar">${info.split(" ")[0] || strings.code}${copyButton(() => content, strings)}</div>
    <pre tabindex="0"><code>${content}</code></pre>`;
  render(view, box);
  return box;
}

function opened(token: Token): HTMLElement {
  if (token.type === "link_open") return link(token.attrGet("href"));
  const node = element(token.tag);
  if (token.tag === "ol") node.setAttribute("start", String(token.attrGet("start") ?? 1));
  if (token.tag === "table") node.tabIndex = 0;
  const alignment = token.attrGet("style");
  if (alignment) node.style.textAlign = String(alignment).replace("text-align:", "");
  return node;
}

function leaf(token: Token, strings: Strings): Node | string {
  switch (token.type) {
    case "fence":
    case "code_block":
      return codeBlock(token, strings);
    case "code_inline":
      return element("code", "", token.content);
    case "softbreak":
    case "hardbreak":
    case "hr":
      return element(token.tag);
    case "image":
      // Its address could carry the conversation out, so it takes a click.
      return link(token.attrGet("src"), `${strings.image}: ${token.content}`);
    default:
      return token.content;
  }
}

function append(root: ParentNode, tokens: Token[], strings: Strings): void {
  const open = [root];
  for (const token of tokens) {
    const parent = open.at(-1)!;
    if (token.hidden) continue;
    if (token.type === "inline") append(parent, token.children ?? [], strings);
    else if (token.nesting === 1) open.push(parent.appendChild(opened(token)));
    else if (token.nesting === -1) open.pop();
    else parent.append(leaf(token, strings));
  }
}

/** Renders `text`. While it is `streaming`, finished blocks are left alone as the text grows. */
export class MarkdownElement extends HTMLElement {
  strings = defaultStrings;
  #text = "";
  #streaming = false;
  #shown = "";
  /** How much of the text, and how many child nodes, will not change again. */
  #settled = { length: 0, nodes: 0 };
  /** Opens the code block that the unsettled text continues, if it does. */
  #reopen = "";
  #needsRedraw = false;
  #frame = 0;

  set content([text, streaming]: [string, boolean]) {
    if (text === this.#text && streaming === this.#streaming) return;
    this.#text = text;
    this.#streaming = streaming;
    const grows = this.#shown !== "" && text.startsWith(this.#shown);
    if (!grows) this.#clear();
    if (grows && !document.hidden) this.#frame ||= requestAnimationFrame(this.#reveal);
    else this.#draw(text.length);
  }

  #reveal = (): void => {
    const waiting = this.#text.length - this.#shown.length;
    const gradual = this.#streaming && !matchMedia("(prefers-reduced-motion)").matches;
    this.#draw(this.#shown.length + (gradual ? Math.ceil(waiting * REVEAL) : waiting));
    this.#frame = this.#shown.length < this.#text.length ? requestAnimationFrame(this.#reveal) : 0;
  };

  #clear(): void {
    this.#settled = { length: 0, nodes: 0 };
    this.#reopen = "";
    this.#needsRedraw = false;
  }

  #draw(length: number): void {
    const splitsPair = this.#text.codePointAt(length - 1)! > 0xffff;
    this.#shown = this.#text.slice(0, length + Number(splitsPair));
    // A link's definition may come after the block that uses it.
    if (!this.#streaming && (this.#needsRedraw || this.#shown.includes("]:"))) this.#clear();
    while (this.childNodes.length > this.#settled.nodes) this.lastChild!.remove();
    let tokens = parser.parse(this.#unsettled(), {});
    const finished = this.#streaming ? this.#finishedLength(tokens) : 0;
    if (finished > this.#reopen.length) {
      const settling = parser.parse(this.#unsettled().slice(0, finished), {});
      append(this, settling, this.strings);
      const length = this.#settled.length + finished - this.#reopen.length;
      this.#settled = { length, nodes: this.childNodes.length };
      const cut = tokens.length === 1 && tokens[0]!.type === "fence" ? tokens[0] : undefined;
      this.#reopen = cut ? `${cut.markup}${cut.info}\n` : "";
      tokens = parser.parse(this.#unsettled(), {});
    }
    append(this, tokens, this.strings);
  }

  #unsettled(): string {
    return this.#reopen + this.#shown.slice(this.#settled.length);
  }

  /** How much of the unsettled text is blocks that no further text can change. */
  #finishedLength(tokens: Token[]): number {
    const source = this.#unsettled();
    const blocks = tokens.filter((token) => token.level === 0 && token.map);
    // The last block's first line may yet turn out to continue the one before it.
    const firstOpen = blocks.at(source.length > LONGEST_LIVE_BLOCK ? -1 : -2);
    const lines = source.split(/(?<=\n|\r(?!\n))/, firstOpen?.map![0] ?? 0);
    if (lines.length || source.length <= LONGEST_LIVE_BLOCK || firstOpen?.tag === "table") {
      return lines.join("").length;
    }
    // One huge block is drawn in pieces for now, and whole at the end.
    this.#needsRedraw = true;
    const lineEnd = source.lastIndexOf("\n", source.length - 8);
    return lineEnd > this.#reopen.length ? lineEnd + 1 : source.lastIndexOf(" ") + 1 || source.length;
  }
}
