import { ReactiveElement } from "lit";

import { withExtra } from "./extras.js";

/** Shows its source until it is typeset, and for good if it can't be. */
export class MathsElement extends ReactiveElement {
  static override properties = { tex: {}, source: {} };

  declare tex: string;
  declare source: string;

  protected override createRenderRoot() {
    return this;
  }

  protected override updated(): void {
    const { tex } = this;
    const isDisplay = this.classList.contains("display");
    this.textContent = this.source;
    if (isDisplay) this.tabIndex = 0; // It may scroll.
    void withExtra("typeset", ({ typeset }) => tex === this.tex && typeset(tex, this, isDisplay));
  }
}
