/** Markdown as trees of tokens. A block's inline text is parsed only when it is drawn. */

import MarkdownIt, { type Env, type Token } from "markdown-it";
import cjkFriendly from "markdown-it-cjk-friendly";

import { arithmetic, maths } from "./delimiters.js";

export type { Env };

export interface Tree {
  token: Token;
  children: Tree[];
  /** More of its text is on the way. */
  isGrowing?: boolean;
}

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true }).use(cjkFriendly).use(arithmetic).use(maths);
// Or `main.py` would be a link.
parser.linkify.set({ fuzzyLink: false });
// Chinese and Japanese go on after an address with no space between.
const matchAtStart = parser.linkify.matchAtStart.bind(parser.linkify);
parser.linkify.matchAtStart = (text) => matchAtStart(/^[^\s\u3000-\u303f\uff00-\uff65]*/.exec(text)![0]);

function nested(tokens: Token[]): Tree[] {
  const levels: Tree[][] = [[]];
  for (const token of tokens) {
    const children: Tree[] = [];
    if (token.nesting === -1) levels.pop();
    else levels.at(-1)!.push({ token, children });
    if (token.nesting === 1) levels.push(children);
  }
  return levels[0]!;
}

/** `env` gathers the definitions of links. */
export function parseBlocks(text: string, env: Env): Tree[] {
  const tokens: Token[] = [];
  parser.block.parse(text, parser, env, tokens);
  return nested(tokens.filter(({ type }) => type !== "reference_definition"));
}

export function parseInline(text: string, env: Env): Tree[] {
  return nested(parser.parseInline(text, env)[0]?.children ?? []);
}
