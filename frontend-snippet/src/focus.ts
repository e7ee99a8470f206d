/** Gives the focus a new place when the element that had it leaves the page. */

import type { ReactiveController, ReactiveElement } from "lit";

export class FocusRescue implements ReactiveController {
  #focused: Element | undefined;
  #beforeUpdate: Element | null | undefined;

  constructor(
    readonly host: ReactiveElement,
    readonly rescue: () => void,
  ) {
    host.addController(this);
  }

  hostUpdate(): void {
    this.#beforeUpdate = this.host.shadowRoot?.activeElement;
  }

  hostUpdated(): void {
    const root = this.host.shadowRoot!;
    // A row that only moves in its list loses the focus too.
    if (this.#beforeUpdate?.isConnected && !root.activeElement) (this.#beforeUpdate as HTMLElement).focus();
    if (!this.host.hasUpdated) {
      root.addEventListener("focusin", ({ target }) => (this.#focused = target as Element));
      root.addEventListener("focusout", this.#check);
    }
    if (this.#focused) this.#check();
  }

  /** After the next frame, by when a part of the page may have chosen a better place. */
  #check = (): void =>
    void requestAnimationFrame(() =>
      setTimeout(() => {
        const was = this.#focused;
        if (!was || was === this.host.shadowRoot!.activeElement) return;
        this.#focused = undefined;
        if (!was.checkVisibility() && document.activeElement === document.body) this.rescue();
      }),
    );
}
