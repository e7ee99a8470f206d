import { html, type TemplateResult } from "lit";

const CHECK = "M3 8.5l3.2 3.2L13 4.8";
const CROSS = "M4 4l8 8M12 4l-8 8";
const PAUSE = "M6 4v8M10 4v8";
const ALERT = "M8 2.2l6.2 11H1.8zM8 6.5v3M8 11.4v.1";

const PATHS = {
  running: "M8 2.5A5.5 5.5 0 1 1 2.5 8",
  ok: CHECK,
  completed: CHECK,
  error: CROSS,
  failed: CROSS,
  paused: PAUSE,
  waiting: PAUSE,
  aborted: ALERT,
  lost: ALERT,
  damaged: ALERT,
  warning: ALERT,
  cancelled: "M4.5 4.5h7v7h-7z",
  idle: "M8 8v.1",
  chevron: "M6 3.5L10.5 8 6 12.5",
  send: "M8 13V3M3.5 7.5L8 3l4.5 4.5",
  down: "M8 3v10M3.5 8.5L8 13l4.5-4.5",
  copy: "M5.5 5.5h8v8h-8zM10.5 3.5v-1h-8v8h1",
  file: "M4 2h5l3.5 3.5V14H4zM9 2v3.5h3.5",
  link: "M7 3.5H3.5v9h9V9M9.5 2.5h4v4M13.5 2.5L8 8",
  attach: "M12.5 7.2l-4.9 4.9a2.8 2.8 0 0 1-4-4l5.2-5.2a1.9 1.9 0 0 1 2.7 2.7L6.4 10.7a.9.9 0 0 1-1.3-1.3l4.6-4.6",
  edit: "M2.5 13.5l.7-3L11 2.7 13.3 5l-7.8 7.8zM9.5 4.2l2.3 2.3",
  again: "M13 8a5 5 0 1 1-1.6-3.7M12 2v2.8H9.2",
  good: "M5 7.2v6.3M5 7.2L7.6 2.3c1.2 0 1.9.9 1.7 2L9 6.3h3.4c.8 0 1.4.8 1.2 1.6l-1 4.6c-.1.6-.6 1-1.2 1H2.5V7.2z",
  bad: "M5 8.8V2.5M5 8.8l2.6 4.9c1.2 0 1.9-.9 1.7-2L9 9.7h3.4c.8 0 1.4-.8 1.2-1.6l-1-4.6c-.1-.6-.6-1-1.2-1H2.5v6.3z",
  remove: CROSS,
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  plus: "M8 3v10M3 8h10",
  trash: "M3 4.5h10M6.5 4V2.5h3V4M4.5 4.5l.5 9h6l.5-9",
};

export function icon(name: keyof typeof PATHS): TemplateResult {
  return html`<svg data-icon=${name} viewBox="0 0 16 16" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
}
