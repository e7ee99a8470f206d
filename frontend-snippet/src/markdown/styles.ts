import { css } from "lit";

export const markdownStyles = css`
  thinkwire-markdown, thinkwire-markdown p > span, .code, .code code, .code code > span { display: block; }
  thinkwire-markdown > * + *, thinkwire-markdown :is(li, blockquote) > :not(input) + * { margin-top: 0.75em !important; }
  thinkwire-markdown li > :not(input) + :is(ul, ol), thinkwire-markdown li + li { margin-top: 0.2em !important; }
  thinkwire-markdown [role="heading"] { font-weight: 650; }
  thinkwire-markdown :is([aria-level="1"], [aria-level="2"]) { font-size: 1.2em; letter-spacing: -0.01em; }
  thinkwire-markdown :is(ul, ol) { margin: 0; padding-inline-start: 1.5em; }
  thinkwire-markdown ol:has(> :nth-child(10)) { padding-inline-start: 2.6em; }
  thinkwire-markdown li > p { text-align: -webkit-match-parent; text-align: match-parent; }
  .task { list-style: none; }
  .task > input[type="checkbox"] { float: inline-start; margin-block: 0.35em 0; margin-inline-start: -1.4em; }
  strong { font-weight: 620; }
  blockquote { margin: 0; padding-inline-start: 1em; border-inline-start: 3px solid var(--border); color: var(--muted); }
  hr { border: 0; border-top: 1px solid var(--border); }
  :not(pre) > code { padding: 0.12em 0.35em; border-radius: 5px; background: var(--surface); }
  table { display: block; overflow-x: auto; border-collapse: collapse; font-size: 0.95em; overflow-wrap: normal; }
  th, td { padding-block: 0.4em; padding-inline: 0 1em; border-bottom: 1px solid var(--border); text-align: start; vertical-align: top; }
  th { font-weight: 600; }
  table .center { text-align: center; }
  table .right { text-align: right; }

  thinkwire-maths { overflow-wrap: normal; }
  thinkwire-maths.display { display: block; padding-block: 0.3em; overflow: auto hidden; text-align: center; }
  thinkwire-maths math { font-size: 1.1em; }

  .code { border-radius: calc(var(--radius) * 0.8); background: var(--surface); font-style: normal; }
  .bar { display: flex; align-items: center; justify-content: space-between; padding: 0.25em 0.4em 0 1em; color: var(--muted); font-size: 0.9em; }
  .code pre { padding: 0.3em 1em 0.9em; overflow-x: auto; }
  .hljs-comment, .hljs-quote, .hljs-meta { color: var(--muted); }
  .hljs-keyword, .hljs-literal, .hljs-name, .hljs-selector-tag { color: light-dark(#8b2bb5, #d7a5f5); }
  .hljs-string, .hljs-regexp, .hljs-addition { color: var(--good); }
  .hljs-number, .hljs-symbol, .hljs-variable, .hljs-bullet { color: var(--warn); }
  .hljs-title, .hljs-attr, .hljs-attribute, .hljs-section, .hljs-selector-class { color: light-dark(#1f55c4, #8fb8ff); }
  .hljs-built_in, .hljs-type { color: light-dark(#0b6a84, #62cbe8); }
  .hljs-deletion { color: var(--bad); }
  .hljs-subst { color: var(--text); }
`;
