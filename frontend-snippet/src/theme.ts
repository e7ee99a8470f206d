import { css } from "lit";

/** The public `--thinkwire-*` variables, under short names, and what every element shares. */
export const theme = css`
  :host {
    color-scheme: var(--thinkwire-color-scheme, light dark);
    --background: var(--thinkwire-background, light-dark(#ffffff, #16171a));
    --surface: var(--thinkwire-surface, light-dark(#f4f4f6, #222429));
    --border: var(--thinkwire-border, light-dark(#dedfe4, #363941));
    --text: var(--thinkwire-text, light-dark(#1b1c20, #ebecf0));
    --muted: var(--thinkwire-muted, light-dark(#5e626d, #a2a6b2));
    --accent: var(--thinkwire-accent, light-dark(#4347d9, #a3a9ff));
    --on-accent: var(--thinkwire-on-accent, light-dark(#ffffff, #14152b));
    --good: var(--thinkwire-good, light-dark(#17753f, #63d392));
    --bad: var(--thinkwire-bad, light-dark(#b9261d, #ff9189));
    --warn: var(--thinkwire-warn, light-dark(#8a5300, #f2bd62));
    --radius: var(--thinkwire-radius, 12px);
    --mono: var(--thinkwire-mono, ui-monospace, "SF Mono", Menlo, Consolas, monospace);
    font: var(--thinkwire-font, 15px/1.55 Inter, system-ui, sans-serif);
    color: var(--text);
    background: var(--background);
  }
  * { box-sizing: border-box; }
  [hidden] { display: none !important; }
  :focus-visible { outline: 2px solid var(--accent); outline-offset: 2px; }
  a { color: var(--accent); }
  svg { width: 1em; height: 1em; flex: none; fill: none; stroke: currentColor; stroke-width: 1.7; stroke-linecap: round; stroke-linejoin: round; }
  pre, code { font-family: var(--mono); font-size: 0.88em; }
  pre code { font-size: inherit; }
  button, input, select, textarea { font: inherit; color: inherit; }
  button {
    padding: 0.35em 0.9em;
    border: 1px solid var(--border);
    border-radius: calc(var(--radius) * 0.66);
    background: var(--background);
    cursor: pointer;
  }
  button:hover { background: var(--surface); }
  button:disabled { opacity: 0.45; cursor: default; }
  button.primary { border-color: transparent; background: var(--accent); color: var(--on-accent); font-weight: 500; }
  button.quiet { display: inline-flex; gap: 0.4em; align-items: center; padding: 0.3em 0.5em; border-color: transparent; background: none; color: var(--muted); }
  button.quiet:hover { color: var(--text); }
  ::placeholder { color: var(--muted); opacity: 1; }
  .unseen { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%); white-space: nowrap; }
  [data-icon="ok"], [data-icon="completed"] { color: var(--good); }
  [data-icon="error"], [data-icon="failed"], [data-icon="aborted"], [data-icon="lost"], [data-icon="damaged"] { color: var(--bad); }
  [data-icon="running"] { color: var(--accent); animation: spin 0.9s linear infinite; }
  @keyframes spin { to { rotate: 1turn; } }
  @media (prefers-reduced-motion) { * { animation: none !important; transition: none !important; } }
`;
