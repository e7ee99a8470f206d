import { css } from "lit";

export const timelineStyles = css`
  :host { font-size: 14px; }
  nav { width: 19rem; font-size: 1em; }
  nav h1 { padding: 0.3em 0.6em; }
  nav a > * { display: block; overflow: hidden; text-overflow: ellipsis; }
  nav a svg { vertical-align: -0.14em; }
  .filters { display: grid; grid-template-columns: 1fr 1fr; gap: 0.4rem; }
  .filters > * { min-width: 0; width: 100%; padding: 0.3em 0.6em; border: 1px solid var(--border); border-radius: 8px; background: var(--background); }
  .filters > :first-child { grid-column: span 2; }
  nav > small { padding-inline: 0.7em; }
  .user { color: var(--text); }
  .bad { color: var(--bad) !important; }
  .prompt { display: grid; gap: 0.4em; margin: 0; padding: 0; list-style: none; }
  .prompt li { padding: 0.4em 0.7em; border-inline-start: 3px solid var(--border); border-radius: 4px; background: var(--background); white-space: normal; }
  .prompt [data-role="user"] { border-color: var(--text); }
  .prompt [data-role="assistant"] { border-color: var(--accent); }
  .prompt [data-role="tool"] { border-color: var(--good); }
  .prompt b { color: var(--muted); font-size: 0.85em; font-weight: 500; }
  .prompt p { margin: 0; white-space: pre-wrap; }
  small, .meta, .empty { color: var(--muted); }
  .empty { margin: auto; padding: 2rem; }
  .toolbar { display: flex; flex-wrap: wrap; gap: 0.4rem 1rem; align-items: center; padding: 0.6rem 1.25rem; border-bottom: 1px solid var(--border); }
  .toolbar h2 { flex: 1; margin: 0; font-size: 1em; }
  .toolbar label { display: flex; gap: 0.3em; align-items: center; }
  .toolbar input { accent-color: var(--color); }
  .runs { position: relative; flex: 1; padding: 0 1.25rem 2rem; overflow-y: auto; }
  .run { margin-top: 1rem; border: 1px solid var(--border); border-radius: 10px; }
  .head, .line { display: flex; gap: 0.6em; align-items: center; width: 100%; border: 0; text-align: start; }
  .head { flex-wrap: wrap; padding: 0.6em 0.9em; border-radius: 10px; }
  .head b { flex: 1; min-width: 8em; overflow: hidden; font-weight: 600; text-overflow: ellipsis; white-space: nowrap; }
  .waterfall { margin: 0; padding: 0.35em 0; border-top: 1px solid var(--border); list-style: none; }
  .line { padding: 0.2em 0.9em; border-radius: 0; outline-offset: -2px; background: none; }
  .name { display: flex; flex: 0 0 58%; gap: 0.5em; align-items: center; min-width: 0; overflow: hidden; white-space: nowrap; }
  .name b { flex: 0 0.01 auto; overflow: hidden; font-weight: 500; text-overflow: ellipsis; }
  .name small { overflow: hidden; text-overflow: ellipsis; }
  .kind { color: var(--color); font: 0.82em var(--mono); }
  .chain { --color: var(--muted); }
  .llm { --color: var(--accent); }
  .tool { --color: var(--good); }
  .retriever { --color: light-dark(#0b6f8a, #62cbe8); }
  li.error { --color: var(--bad); }
  .looping { background: color-mix(in srgb, var(--warn) 9%, transparent); }
  .badge { padding: 0 0.5em; border: 1px solid; border-radius: 1em; color: var(--warn); font-size: 0.8em; }
  .track { position: relative; flex: 1; height: 0.75em; }
  /* The pale part of a model's bar is the wait for its first token. */
  .span { position: absolute; inset-block: 0; min-width: 2px; border-radius: 3px; background: linear-gradient(to right, color-mix(in srgb, var(--color) 35%, transparent) var(--waited), var(--color) 0); }
  .chain > .line .span { opacity: 0.4; }
  .took { flex: none; width: 5.5em; color: var(--muted); font-variant-numeric: tabular-nums; text-align: end; }
  .stored { display: grid; grid-template-columns: auto minmax(0, 1fr); gap: 0.3em 1.2em; align-items: baseline; margin: 0.3em 0.9em 0.6em; padding: 0.7em 0.9em; border-radius: 8px; background: var(--surface); }
  dt { color: var(--muted); }
  dd, pre { margin: 0; overflow-wrap: anywhere; white-space: pre-wrap; }
  @media (max-width: 48rem) {
    :host { flex-direction: column; }
    nav { width: auto; max-height: 38vh; }
    nav h1 { padding-block: 0; }
    .stored { grid-template-columns: minmax(0, 1fr); }
    main { min-height: 0; }
    .toolbar { gap: 0.3rem 0.7rem; }
    .toolbar h2 { flex-basis: 60%; order: -2; }
    .toolbar button { order: -1; }
    .name small { display: none; }
  }
`;
