import { css } from "lit";

/** For a page with a list beside it. */
export const sidebarStyles = css`
  :host { position: fixed; inset: 0; display: flex; }
  main { display: flex; flex: 1; flex-direction: column; min-width: 0; }
  h1 { margin: 0; font-size: 1em; font-weight: 600; }
  nav { display: flex; flex: none; flex-direction: column; gap: 0.6rem; width: 16rem; padding: 0.75rem; overflow-y: auto; background: var(--surface); font-size: 0.92em; }
  nav ul { margin: 0; padding: 0; list-style: none; }
  nav li { display: flex; align-items: center; border-radius: 8px; }
  nav li:hover, nav li:has([aria-current="page"]) { background: color-mix(in srgb, var(--text) 7%, transparent); }
  nav a { flex: 1; min-width: 0; padding: 0.4em 0.6em; overflow: hidden; border-radius: 8px; color: inherit; text-decoration: none; text-overflow: ellipsis; white-space: nowrap; }
`;
