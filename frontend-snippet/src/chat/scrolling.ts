/** Keeps the end of the conversation in view, until the reader scrolls up. */

import type { ReactiveController, ReactiveElement } from "lit";

/** A reader who scrolls down to within this many pixels of the end counts as being there. */
const NEAR_END = 24;
const NEAR_START = 400;

export class Scrolling implements ReactiveController {
  #isFollowing = true;
  #lastTop = 0;
  readonly #growth = new ResizeObserver(() => {
    this.onScroll(); // Its event may come only after we have undone the scrolling.
    if (this.#isFollowing) this.#toEnd();
  });

  constructor(readonly host: ReactiveElement, readonly onNearStart: () => void) {
    host.addController(this);
  }

  get isFollowing(): boolean {
    return this.#isFollowing;
  }

  get #scroller(): HTMLElement | null {
    return this.host.renderRoot?.querySelector(".scroller");
  }

  hostUpdated(): void {
    if (this.host.hasUpdated) return;
    for (const part of this.host.renderRoot.querySelectorAll(".scroller, .turns")) this.#growth.observe(part);
  }

  onScroll = (): void => {
    const { scrollTop, scrollHeight, clientHeight } = this.#scroller!;
    const left = scrollHeight - scrollTop - clientHeight;
    // Growth also moves the end away, and shrinking moves the view up, so neither lets go of it.
    if (scrollTop < this.#lastTop && left > 1) this.#set(false);
    else if (left <= 1 || (scrollTop > this.#lastTop && left < NEAR_END)) this.#set(true);
    if (scrollTop < Math.min(this.#lastTop, NEAR_START) && !this.#isFollowing) this.onNearStart();
    this.#lastTop = scrollTop;
  };

  /** For what is put in above an element. Browsers don't hold the view still at the very top, and Safari never does. */
  async keepingInPlace(element: Element | null, loading: Promise<void>): Promise<void> {
    let top = element?.getBoundingClientRect().top ?? 0;
    const scroller = this.#scroller!;
    const noteTop = () => (top = element?.getBoundingClientRect().top ?? 0);
    scroller.addEventListener("scroll", noteTop);
    await loading.finally(() => scroller.removeEventListener("scroll", noteTop));
    await new Promise(requestAnimationFrame);
    if (!element?.isConnected) return;
    this.#set(false);
    scroller.scrollTop += element.getBoundingClientRect().top - top;
    this.#lastTop = scroller.scrollTop;
  }

  follow = (): void => {
    this.#set(true);
    this.#toEnd();
  };

  showTopOf(element: Element): void {
    this.follow();
    const scroller = this.#scroller!;
    const hidden = scroller.getBoundingClientRect().top - element.getBoundingClientRect().top;
    if (hidden <= 0) return;
    this.#set(false);
    scroller.scrollTop -= hidden + NEAR_END;
  }

  #set(isFollowing: boolean): void {
    if (isFollowing !== this.#isFollowing) this.host.requestUpdate();
    this.#isFollowing = isFollowing;
  }

  #toEnd(): void {
    const scroller = this.#scroller;
    if (!scroller) return;
    scroller.scrollTop = scroller.scrollHeight;
    this.#lastTop = scroller.scrollTop;
  }
}
