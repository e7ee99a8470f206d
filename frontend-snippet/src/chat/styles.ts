import { css } from "lit";

import { markdownStyles } from "../markdown/styles.js";

const layout = css`
  :host { position: relative; display: flex; flex-direction: column; height: var(--thinkwire-height, 36rem); min-width: 0; }
  p, h2, ul, dl, dd, pre { margin: 0; }
  .scroller { position: relative; flex: 1; min-height: 0; overflow: hidden auto; outline-offset: -2px; }
  .turns, .dock { width: 100%; max-width: var(--thinkwire-width, 46rem); margin-inline: auto; padding-inline: 1rem; }
  .turns { padding-block: 1.5rem 1rem; overflow-wrap: anywhere; }
  thinkwire-turn, .outgoing { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.7rem; margin-bottom: 1.2rem; }
  .message { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.3rem; justify-items: end; }
  .message .files { flex-direction: column; max-width: 85%; }
  .message thinkwire-file { justify-items: end; }
  .message canvas { max-height: 12rem; }
  .edit { margin-block: -0.15rem -0.6rem; font-size: 0.85em; }
  @media (hover: hover) { .message:not(:hover, :focus-within) .edit { opacity: 0; } }
  .state { display: flex; gap: 0.4em; align-items: center; color: var(--muted); font-size: 0.85em; }
  .state button { color: var(--text); text-decoration: underline; }
  /* Most messages arrive before this shows. */
  .sending { animation: appear 0s 0.8s backwards; }
  @keyframes appear { from { visibility: hidden; } }
  .queued .bubble { background: none; box-shadow: inset 0 0 0 1px var(--border); color: var(--muted); }
  .editor small { display: block; margin-top: 0.3rem; text-align: end; }
  .tools { display: flex; flex-wrap: wrap; align-items: center; gap: 0.2rem; margin: -0.4rem -0.5em 0; font-size: 0.85em; }
  thinkwire-feedback { display: contents; }
  thinkwire-feedback [aria-pressed="true"] svg { fill: currentColor; }
  thinkwire-feedback :is(form, .problem) { display: flex; flex-basis: 100%; gap: 0.4rem; margin: 0.2rem 0.5em 0; }
  thinkwire-feedback form { max-width: 30rem; }
  thinkwire-feedback form button { flex: none; }
  .tools .copy { font-size: inherit; }
  .retry { display: flex; gap: 0.4em; align-items: center; margin: 0.4rem 0.5em 0; }
  .drop { position: absolute; inset: 0.5rem; z-index: 1; display: grid; place-items: center; border: 2px dashed var(--accent); border-radius: var(--radius); background: color-mix(in srgb, var(--background) 88%, transparent); pointer-events: none; }
  .bubble { max-width: 85%; padding: 0.5rem 0.95rem; border-radius: calc(var(--radius) * 1.4); background: var(--surface); white-space: pre-wrap; }
  .unsent { justify-self: end; color: var(--bad); font-size: 0.9em; text-align: end; }
  .unsent button:not(.quiet) { margin-inline-start: 0.4em; padding-block: 0.2em; color: var(--text); }
  .earlier { display: flex; margin: 0 auto 1rem; }
  .welcome { display: grid; gap: 1.2rem; padding-top: 18vh; text-align: center; }
  .welcome h2 { font-size: 1.6em; font-weight: 600; letter-spacing: -0.02em; }
  .welcome div { display: flex; flex-wrap: wrap; gap: 0.5rem; justify-content: center; }
  .welcome button { border-radius: 2em; }
  .notice, .banner { display: flex; gap: 0.5em; align-items: baseline; color: var(--muted); font-size: 0.92em; }
  .notice svg, .banner svg { translate: 0 0.14em; }
  .notice.warning { color: var(--warn); }
  .notice.failure { padding: 0.55em 0.8em; border-radius: calc(var(--radius) * 0.66); background: color-mix(in srgb, var(--bad) 9%, var(--background)); color: var(--bad); }
  .copy { justify-self: start; font-size: 0.85em; }

  .dock { position: relative; padding-bottom: 0.9rem; }
  .banner { justify-content: center; padding-bottom: 0.5rem; }
  .latest { position: absolute; bottom: calc(100% + 0.6rem); left: calc(50% - 1.05rem); box-shadow: 0 2px 8px #0002; }
  button.round { display: grid; flex: none; place-items: center; width: 2.1rem; height: 2.1rem; padding: 0; border-radius: 50%; }
  .composer { display: flex; flex-wrap: wrap; gap: 0.4rem; align-items: end; padding: 0.5rem; border: 1px solid var(--border); border-radius: calc(var(--radius) * 1.8); box-shadow: 0 2px 12px #0000000d; }
  .composer:focus-within { border-color: var(--accent); }
  textarea { field-sizing: content; max-height: 14rem; resize: none; }
  .composer textarea { flex: 1; min-width: 0; padding: 0.32rem 0.6rem; border: 0; outline: 0; background: none; }
  .composer > .problem { width: 100%; padding-inline: 0.6rem; }
  .attachments { display: flex; flex-wrap: wrap; gap: 0.4rem; width: 100%; max-height: 30vh; padding: 0; overflow-y: auto; list-style: none; }
  .attachments li { display: flex; gap: 0.5em; align-items: center; max-width: min(18rem, 100%); padding: 0.3em 0.1em 0.3em 0.6em; border-radius: var(--radius); background: var(--surface); font-size: 0.88em; line-height: 1.3; }
  .attachments li > :not(div) { flex: none; }
  .attachments div { display: grid; min-width: 0; }
  .attachments span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
  .attachments canvas { width: 2.3rem; height: 2.3rem; border-radius: 6px; object-fit: cover; }
  .attachments progress { width: 6rem; height: 0.9em; accent-color: var(--accent); }
  .attachments .failed { max-width: 100%; }
  .attachments .failed :is(small, [data-icon="warning"]) { color: var(--bad); }
  .stop { display: flex; gap: 0.35em; align-items: center; height: 2.1rem; border-radius: 2em; }
  .stop svg, .notice [data-icon="cancelled"] { fill: currentColor; }
  ::slotted([slot="footer"]) { margin: 0.6rem 0 -0.2rem; color: var(--muted); font-size: 0.8em; text-align: center; }
  /* Phones zoom in on a smaller field. */
  @media (pointer: coarse) { textarea, input, select { font-size: 16px; } }
`;

const work = css`
  .work { color: var(--muted); font-size: 0.92em; }
  .fold { margin-inline-start: -0.5em; }
  [data-icon="chevron"] { transition: rotate 0.15s; }
  [aria-expanded="true"] > [data-icon="chevron"], [open] > summary > [data-icon="chevron"] { rotate: 90deg; }
  .busy span, .thinking { animation: pulse 1.4s ease-in-out infinite alternate; }
  @keyframes pulse { to { color: var(--text); } }
  .work ul:not(thinkwire-markdown *) { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.3em; margin: 0.25em 0 0; margin-inline-start: 0.5em; padding: 0; padding-inline-start: 1em; border-inline-start: 1px solid var(--border); list-style: none; }
  .work li > .unnamed > ul { margin: 0; padding: 0; border: 0; }
  summary { cursor: pointer; list-style: none; border-radius: 4px; }
  summary::-webkit-details-marker { display: none; }
  .group > summary { display: flex; gap: 0.4em; align-items: center; color: var(--text); font-weight: 550; }
  .row { display: flex; gap: 0.5em; align-items: baseline; }
  .row > svg { translate: 0 0.14em; }
  .what { flex: 1; min-width: 0; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
  [open] > .row .what { white-space: normal; }
  .title { margin-inline-end: 0.25em; color: var(--text); }
  summary.row:hover .title { text-decoration: underline; text-decoration-color: var(--border); }
  .time { flex: none; font-size: 0.9em; font-variant-numeric: tabular-nums; }
  .step dl { margin: 0.3em 0 0.3em 1.5em; padding: 0.3em 0.8em 0.6em; border-radius: 8px; background: var(--surface); }
  .step dt { margin-top: 0.3em; font-size: 0.88em; }
  .step pre { color: var(--text); white-space: pre-wrap; }
  .reasoning { font-style: italic; }
  .progress { margin-inline-start: 1.5em; }
`;

const replies = css`
  .files { display: flex; flex-wrap: wrap; gap: 0.5rem; align-items: end; }
  thinkwire-file { display: grid; gap: 0.4rem; justify-items: start; max-width: 100%; }
  thinkwire-file canvas { max-width: 100%; max-height: 24rem; border-radius: calc(var(--radius) * 0.8); object-fit: contain; }
  .file { display: flex; gap: 0.5em; align-items: center; max-width: 100%; padding: 0.35em 0.75em; border: 1px solid var(--border); border-radius: calc(var(--radius) * 0.66); color: var(--text); font-size: 0.92em; text-decoration: none; }
  .file span { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
  .file :is(small, svg) { flex: none; }
  .sources { color: var(--muted); font-size: 0.9em; }
  .sources summary { display: flex; gap: 0.4em; align-items: center; width: fit-content; }
  .sources ol { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.35em; margin: 0.35em 0 0; padding-inline-start: 2.6em; }
  .sources p { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
`;

const cards = css`
  .card { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.7rem; padding: 0.9rem 1rem; border: 1px solid var(--accent); border-radius: var(--radius); outline: 0; box-shadow: 0 0 0 3px color-mix(in srgb, var(--accent) 12%, transparent); }
  .card.closed { gap: 0.1rem; padding: 0.55rem 0.9rem; border-color: var(--border); box-shadow: none; font-size: 0.92em; }
  .prompt { font-weight: 550; white-space: pre-wrap; }
  .closed .prompt, .outcome { color: var(--muted); font-weight: 400; }
  .prompt thinkwire-markdown { white-space: normal; }
  .closed .facts { max-height: 9rem; margin-block: 0.25rem; }
  .open .tool { margin-block: -0.5rem -0.1rem; color: var(--muted); }
  .outcome.given { display: flex; gap: 0.45em; align-items: baseline; color: var(--text); white-space: pre-wrap; }
  .outcome svg { translate: 0 0.14em; }
  .problem { color: var(--bad); font-size: 0.92em; }
  .short, .actions, .typing { display: flex; flex-wrap: wrap; gap: 0.5rem; align-items: center; }
  .typing { flex: 1 1 15rem; flex-wrap: nowrap; }
  .typing button { flex: none; }
  :is(.card, thinkwire-feedback) :is(textarea, select, input:not([type="checkbox"])) { width: 100%; min-width: 0; padding: 0.35em 0.7em; border: 1px solid var(--border); border-radius: calc(var(--radius) * 0.66); outline-offset: -1px; background: var(--background); }
  .card :is(textarea, select, input)[aria-invalid="true"] { border-color: var(--bad); }
  .fields, fieldset, .field, .removable > div { display: grid; grid-template-columns: minmax(0, 1fr); gap: 0.7rem; }
  .field { gap: 0.15rem; scroll-margin-block: 3rem; }
  .fields [hidden] { display: none; }
  fieldset { min-width: 0; margin: 0; padding: 0; border: 0; outline: 0; }
  fieldset:has(> legend) { gap: 0.45rem; padding-inline-start: 0.8rem; border-inline-start: 2px solid var(--border); }
  fieldset.invalid { border-color: var(--bad); }
  legend { float: inline-start; }
  .field > label, legend { padding: 0; font-size: 0.92em; font-weight: 500; }
  .required::after { content: " *" / ""; color: var(--bad); }
  .check { display: flex; gap: 0.45em; align-items: center; }
  .switch > .field { grid-template-columns: auto minmax(0, 1fr); column-gap: 0.45em; align-items: center; }
  .switch input { grid-area: 1 / 1; }
  .switch :is(label, small, p) { grid-column: 2; }
  input[type="checkbox"] { margin: 0; accent-color: var(--accent); }
  .removable { display: grid; grid-template-columns: minmax(0, 1fr) auto; gap: 0.2rem; align-items: start; }
  .removable:has(> div > .field) > button { margin-top: 1.5rem; }
  .add { display: flex; gap: 0.3em; align-items: center; justify-self: start; font-size: 0.92em; }
  .deadline { margin-block: -0.5rem -0.1rem; }
  .purpose { display: flex; flex-wrap: wrap; align-items: center; justify-content: space-between; width: 100%; padding-inline-start: 0.6rem; color: var(--muted); font-size: 0.85em; }
  small { color: var(--muted); }
  .facts { display: grid; grid-template-columns: fit-content(35%) minmax(0, 1fr); gap: 0.25em 1.2em; max-height: 20rem; padding: 0.6em 0.8em; overflow: auto; border-radius: 8px; background: var(--surface); font-size: 0.92em; }
  .facts dt { color: var(--muted); }
  .facts dd { white-space: pre-wrap; }
`;

export const chatStyles = [layout, work, replies, cards, markdownStyles];
