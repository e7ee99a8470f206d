/** The list of channels beside a page, and which one the URL names. */

import { css, type ReactiveController, type ReactiveControllerHost } from "lit";

import { type ChannelInfo, isSignedOut, listChannels } from "./http.js";

export class Channels implements ReactiveController {
  list: ChannelInfo[] = [];
  hasMore = false;
  readonly #host: ReactiveControllerHost;
  readonly #url: string;
  readonly #isListed: () => boolean;
  readonly #onSignedOut: () => void;
  #pages = 1;

  constructor(host: ReactiveControllerHost, url: string, isListed = () => true, onSignedOut = () => {}) {
    this.#onSignedOut = onSignedOut;
    this.#isListed = isListed;
    this.#host = host;
    this.#url = url;
    host.addController(this);
  }

  get current(): string | null {
    return new URLSearchParams(location.search).get("c");
  }

  href(id: string): string {
    const query = new URLSearchParams(location.search);
    query.set("c", id);
    return `?${query}`;
  }

  open(id: string, { replace = false } = {}): void {
    history[replace ? "replaceState" : "pushState"](null, "", this.href(id));
    this.#host.requestUpdate();
  }

  /** For a link's click. With a modifier key, the browser opens its new tab as usual. */
  follow(event: MouseEvent, id: string): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    this.open(id);
  }

  refresh = async (): Promise<void> => {
    if (!this.#isListed()) return;
    const found: ChannelInfo[] = [];
    let next: string | undefined;
    try {
      for (let page = 0; page < this.#pages && (next || !page); page++) {
        const reply = await listChannels({ url: this.#url }, next);
        found.push(...reply.channels);
        next = reply.next;
      }
    } catch (error) {
      // The conversation's own connection reports what is wrong.
      if (isSignedOut(error)) this.#onSignedOut();
      return;
    }
    [this.list, this.hasMore] = [found, !!next];
    this.#host.requestUpdate();
  };

  showMore = (): void => {
    this.#pages++;
    void this.refresh();
  };

  #onNavigation = (): void => this.#host.requestUpdate();

  hostConnected(): void {
    addEventListener("popstate", this.#onNavigation);
    addEventListener("focus", this.refresh);
    void this.refresh();
  }

  hostDisconnected(): void {
    removeEventListener("popstate", this.#onNavigation);
    removeEventListener("focus", this.refresh);
  }
}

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
