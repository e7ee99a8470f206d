/** A turn's thumbs, and the comment that may follow one. */

import { html, LitElement, nothing } from "lit";

import type { Chat } from "../client.js";
import { icon } from "../icons.js";
import type { Run } from "../transcript.js";
import type { Strings } from "./strings.js";
import { describe } from "./submitting.js";

type Score = 1 | -1 | null;

export class FeedbackElement extends LitElement {
  static override properties = { run: {}, strings: {}, pressed: { state: true }, stage: { state: true }, problem: { state: true } };

  declare chat: Chat;
  declare run: Run;
  declare strings: Strings;
  /** What the user chose, until the run's own feedback changes. */
  declare pressed: Score | undefined;
  declare stage: "asking" | "thanking" | undefined;
  declare problem: string | undefined;
  #stored: Score = null;
  #sending = Promise.resolve(true);

  protected override createRenderRoot() {
    return this;
  }

  protected override willUpdate() {
    const stored = this.run.feedback?.score ?? null;
    if (stored !== this.#stored && stored === this.pressed) this.pressed = undefined;
    this.#stored = stored;
  }

  get #score(): Score {
    return this.pressed === undefined ? this.#stored : this.pressed;
  }

  override render() {
    const { strings, stage, problem } = this;
    return html`${this.#thumb(1, "good")}${this.#thumb(-1, "bad")}
      ${stage === "asking" ? this.#form() : stage ? html`<small role="status">${strings.thanks}</small>` : nothing}
      ${problem ? html`<p class="problem" role="alert">${problem}</p>` : nothing}`;
  }

  #thumb(score: 1 | -1, name: "good" | "bad") {
    const isPressed = this.#score === score;
    const press = async () => {
      this.pressed = isPressed ? null : score;
      this.stage = isPressed ? undefined : "asking";
      // Or a comment's spaces would press the thumb again. On a phone it would only open the keyboard.
      if (matchMedia("(hover: hover)").matches) void this.updateComplete.then(() => this.querySelector("input")?.focus());
      if (!(await this.#send())) this.pressed = this.stage = undefined;
    };
    return html`<button class="quiet" aria-label=${this.strings[name]} title=${this.strings[name]} aria-pressed=${isPressed} @click=${press}>
      ${icon(name)}
    </button>`;
  }

  #form() {
    const submit = async (event: SubmitEvent) => {
      event.preventDefault();
      if (!(await this.#send(this.querySelector("input")!.value))) return;
      this.querySelector<HTMLElement>("[aria-pressed=true]")?.focus();
      this.stage = "thanking";
    };
    const { comment, submitComment } = this.strings;
    return html`<form @submit=${submit}>
      <input dir="auto" maxlength="10000" aria-label=${comment} placeholder=${comment}><button>${submitComment}</button>
    </form>`;
  }

  /** One at a time, so that the last press is the last to be stored. */
  #send(comment?: string): Promise<boolean> {
    const score = this.#score;
    return (this.#sending = this.#sending.then(async () => {
      try {
        await this.chat.feedback(this.run.id, score, comment);
        this.problem = undefined;
      } catch (error) {
        this.problem = describe(error, this.strings);
      }
      return !this.problem;
    }));
  }
}
