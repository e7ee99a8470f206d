/** Loads something again and again, while its page can be seen. */

import type { ReactiveController, ReactiveControllerHost } from "lit";

export class Polling<Value> implements ReactiveController {
  value: Value | undefined;
  error: unknown;
  #timer = 0;
  #latest = 0;

  constructor(
    readonly host: ReactiveControllerHost,
    readonly load: () => Promise<Value>,
    /** Milliseconds until the next time. */
    readonly interval: (value: Value | undefined) => number,
  ) {
    host.addController(this);
  }

  refresh = async (): Promise<void> => {
    const mine = ++this.#latest;
    clearTimeout(this.#timer);
    const [outcome] = await Promise.allSettled([this.load()]);
    if (mine !== this.#latest) return;
    if (outcome.status === "fulfilled") this.value = outcome.value;
    this.error = outcome.status === "rejected" ? outcome.reason : undefined;
    if (!document.hidden) this.#timer = setTimeout(this.refresh, this.interval(this.value));
    this.host.requestUpdate();
  };

  hostConnected(): void {
    for (const type of ["focus", "visibilitychange"]) addEventListener(type, this.refresh);
    void this.refresh();
  }

  hostDisconnected(): void {
    for (const type of ["focus", "visibilitychange"]) removeEventListener(type, this.refresh);
    this.#latest++;
    clearTimeout(this.#timer);
  }
}
