/** `<thinkwire-markdown>`. While its text is streaming, finished blocks are left alone. */

import { render } from "lit";
import { guard } from "lit/directives/guard.js";

import { defaultStrings } from "../chat/strings.js";
import { blockView, type Context } from "./blocks.js";
import { parseBlocks, type Tree } from "./parser.js";
import { mendEnd, withoutLastMarkers } from "./unfinished.js";

/** Text arrives in bursts, and each frame reveals this share of what is waiting. */
const REVEAL = 0.2;
/** The first frames also load fonts and compile code, so they take on less. */
const FIRST_BURST = 100;
/** Blocks are passed over so many at a time, once the last of them has settled. */
const GROUP = 32;
/** A drawing that takes long is followed by a rest of so many times as long. */
const REST = 4;

export class MarkdownElement extends HTMLElement {
  strings = defaultStrings;
  #text = "";
  #isStreaming = false;
  #shown = "";
  /** The blocks that no further text can change, and how much of the text they are. */
  #settled: Tree[] = [];
  #settledLength = 0;
  #context: Context | undefined;
  #frame = 0;
  #restsUntil = 0;

  set content([given, isStreaming]: [string, boolean]) {
    const text = given.replace(/\r\n?/g, "\n");
    if (text === this.#text && isStreaming === this.#isStreaming) return;
    this.#text = text;
    this.#isStreaming = isStreaming;
    const grows = this.#shown !== "" && text.startsWith(this.#shown);
    if (!grows) this.#unsettle();
    if (grows && !document.hidden) this.#frame ||= requestAnimationFrame(this.#reveal);
    else this.#draw(text.length);
  }

  #unsettle(): void {
    this.#settled = [];
    this.#settledLength = 0;
    this.#context = undefined;
  }

  #reveal = (): void => {
    const started = performance.now();
    const isResting = started < this.#restsUntil;
    if (!isResting) {
      const waiting = this.#text.length - this.#shown.length;
      const isGradual = this.#isStreaming && !matchMedia("(prefers-reduced-motion)").matches;
      this.#draw(this.#shown.length + (isGradual ? Math.ceil(Math.min(waiting, this.#shown.length + FIRST_BURST) * REVEAL) : waiting));
      this.#restsUntil = started + (performance.now() - started) * REST;
    }
    this.#frame = isResting || this.#shown.length < this.#text.length ? requestAnimationFrame(this.#reveal) : 0;
  };

  #draw(length: number): void {
    const isStreaming = this.#isStreaming;
    const splitsPair = this.#text.codePointAt(length - 1)! > 0xffff;
    this.#shown = this.#text.slice(0, length + Number(splitsPair));
    // A link's definition may have come after its use, or been read before it was whole.
    if (!isStreaming && this.#shown.includes("]:")) this.#unsettle();
    this.#context ??= { env: {}, strings: this.strings };
    const context = this.#context;
    context.env.isStreaming = isStreaming;
    const unsettled = this.#shown.slice(this.#settledLength);
    const live = parseBlocks(isStreaming ? withoutLastMarkers(unsettled) : unsettled, context.env);
    if (isStreaming) {
      mendEnd(live);
      // The last block's first line may yet turn out to continue the one before it.
      this.#settled.push(...live.splice(0, live.length - 2));
      const settledLines = unsettled.split("\n", live.length === 2 ? live[0]!.token.map![0] : 0);
      this.#settledLength += settledLines.reduce((sum, line) => sum + line.length + 1, 0);
    }
    const blocks = [...this.#settled, ...live];
    const groups = Array.from({ length: Math.ceil(blocks.length / GROUP) }, (_, n) => blocks.slice(n * GROUP, (n + 1) * GROUP));
    const view = (block: Tree) => guard([block], () => blockView(block, context));
    render(groups.map((group) => guard([group.at(-1)], () => group.map(view))), this);
  }
}
