/** Where maths begins and ends, and which asterisks are arithmetic. */

import type { MarkdownIt, StateBlock, StateInline } from "markdown-it";

/** As in Pandoc, a lone `$` hugs its maths and has no digit after it, so prices stay text. */
const INLINE_MATHS = /\$\$([^$]+)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<![a-zA-Z\d])\$(?!\s)((?:\\.|[^$\\`\n])+)(?<![\s(/-])\$(?![\da-zA-Z{(])/sy;
const CLOSERS: Record<string, string> = { $$: "$$", "\\[": "\\]" };
/** Looking further for each opener that is never closed would take time in the square of the text. */
const LONGEST_MATHS = 4000;

function inlineMaths(state: StateInline, silent: boolean): boolean {
  if (!"$\\".includes(state.src[state.pos]!)) return false;
  const from = Math.max(state.pos - 1, 0);
  INLINE_MATHS.lastIndex = state.pos - from;
  const match = INLINE_MATHS.exec(state.src.slice(from, Math.min(state.posMax, from + LONGEST_MATHS)));
  if (!match) return false;
  const [whole, dollars, brackets, parentheses, dollar] = match;
  if (!silent) {
    const token = state.push((dollars ?? brackets) ? "maths_display" : "maths", "", 0);
    token.content = dollars ?? brackets ?? parentheses ?? dollar!;
    token.markup = whole;
  }
  state.pos += whole.length;
  return true;
}

/** Its lines may look like a list or an underline, so it has to be found before those are. */
function blockMaths(state: StateBlock, first: number, end: number, silent: boolean): boolean {
  const start = state.bMarks[first]! + state.tShift[first]!;
  const closer = CLOSERS[state.src.slice(start, start + 2)];
  if (!closer || state.sCount[first]! - state.blkIndent >= 4) return false;
  let text = "";
  let line = first;
  while (line < end && text.length < LONGEST_MATHS && !text.includes(closer, 2)) {
    text += `${state.src.slice(state.bMarks[line]! + state.tShift[line]!, state.eMarks[line++])}\n`;
  }
  text = text.trim();
  const closesAt = text.indexOf(closer, 2);
  const isUnfinished = closesAt < 0 && line === end && state.env.isStreaming;
  if (!isUnfinished && (closesAt < 0 || closesAt !== text.length - 2)) return false;
  if (silent) return true;
  const token = state.push(isUnfinished ? "maths_unfinished" : "maths_display", "", 0);
  token.content = text.slice(2, -2);
  token.markup = text;
  token.map = [first, line];
  state.line = line;
  return true;
}

export function maths(parser: MarkdownIt): void {
  parser.inline.ruler.before("escape", "maths", inlineMaths);
  parser.block.ruler.before("fence", "maths", blockMaths, { alt: ["paragraph", "blockquote", "list"] });
}

/** Keeps `2*3*4` and `x**2 + y**2` as they are. `**B**old` still works. */
export function arithmetic(parser: MarkdownIt): void {
  parser.inline.State = class extends parser.inline.State {
    override scanDelims(start: number, canSplitWord: boolean) {
      const found = super.scanDelims(start, canSplitWord);
      const around = `${this.src[start - 1] ?? " "}${this.src[start]}${this.src[start + found.length] ?? " "}`;
      if (!/[a-z\d)\]\p{sc=Greek}]\*[a-z\d(\p{sc=Greek}]/iu.test(around)) return found;
      return { ...found, can_open: false, can_close: found.can_close && found.length > 1 };
    }
  };
}
