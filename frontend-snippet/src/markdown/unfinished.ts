/** Text that is still arriving, made to look as it will once its syntax is complete. */

import type { Tree } from "./parser.js";

/** A last line that could yet become a list item, a heading, a fence or a table's rule. */
const ONLY_MARKERS = /(?<=^|\n)[-=*#`~|:>$\\ ]+$/;
const HALF_A_LINK = /\[([^[\]\n]*)\]\([^)\s]*$/;

export function withoutLastMarkers(text: string): string {
  return text.replace(ONLY_MARKERS, "");
}

/** Changes the last of the blocks in place. */
export function mendEnd(blocks: Tree[]): void {
  const last = blocks.at(-1);
  if (last?.token.type !== "inline") return last && mendEnd(last.children);
  const written = last.token.content;
  last.isGrowing = true;
  if (/^\|.*(\n\|[-:| ]*)?$/.test(written)) return void (last.token.content = ""); // A table's head.
  let text = written.replace(HALF_A_LINK, "$1").replace(/(?<=\s|^)[*`]+$/, "");
  const lastLine = text.slice(text.lastIndexOf("\n") + 1);
  if (lastLine.split("`").length % 2 === 0) text += "`";
  if (/(?<![a-z\d)*])\*\*[^\s*][^*]*\*?$/i.test(lastLine) && lastLine.split("**").length % 2 === 0) {
    text = `${text.replace(/\*$/, "").trimEnd()}**`;
  }
  last.token.content = text;
}
