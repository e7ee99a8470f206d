/** A page's state, kept in its address's query so that it can be shared and gone back to. */

import type { ReactiveController, ReactiveControllerHost } from "lit";

type Changes = Record<string, string | undefined>;

export class Address implements ReactiveController {
  constructor(
    host: ReactiveControllerHost,
    readonly onChange: () => void,
  ) {
    host.addController(this);
  }

  get(name: string): string {
    return new URLSearchParams(location.search).get(name) ?? "";
  }

  with(changes: Changes): string {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(changes)) value ? query.set(name, value) : query.delete(name);
    return `?${query}`;
  }

  go(changes: Changes, { replace = false } = {}): void {
    history[replace ? "replaceState" : "pushState"](null, "", this.with(changes));
    this.onChange();
  }

  /** For a link's click. With a modifier key, the browser opens its new tab as usual. */
  follow(event: MouseEvent, changes: Changes): void {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    this.go(changes);
  }

  hostConnected(): void {
    addEventListener("popstate", this.onChange);
  }

  hostDisconnected(): void {
    removeEventListener("popstate", this.onChange);
  }
}
