/** One run: the user's message, the work, the questions and the answer. */

import { html, LitElement, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";

import type { Chat } from "../client.js";
import { icon } from "../icons.js";
import type { Run } from "../transcript.js";
import { copyButton } from "./markdown.js";
import type { Strings } from "./strings.js";
import { Work } from "./work.js";

export function bubble(text: string, strings: Strings) {
  return html`<p class="bubble" dir="auto"><span class="unseen">${strings.you}: </span>${text}</p>`;
}

export class TurnElement extends LitElement {
  static override properties = { run: {}, strings: {}, expanded: { state: true } };

  declare chat: Chat;
  declare run: Run;
  declare strings: Strings;
  /** The user's own choice. Until they make one, work is open while it goes on. */
  declare expanded: boolean | undefined;

  protected override createRenderRoot() {
    return this;
  }

  override render() {
    const { run, strings, chat } = this;
    const work = new Work(run, strings);
    const answer = run.answer ?? work.reply?.text;
    const running = run.status === "running";
    return html`
      ${run.message ? bubble(run.message.text, strings) : nothing}
      ${work.isEmpty && (answer || !running || work.isWaiting) ? nothing : this.#work(work)}
      ${repeat(run.questions, ({ id }) => id, (question) =>
        html`<thinkwire-question .chat=${chat} .question=${question} .strings=${strings}></thinkwire-question>`)}
      ${answer
        ? html`<thinkwire-markdown class="answer" dir="auto" .strings=${strings} .content=${[answer, running]}></thinkwire-markdown>`
        : nothing}
      ${this.#notices()}
      ${answer && !running ? copyButton(() => answer, strings) : nothing}
    `;
  }

  #work(work: Work) {
    const open = this.expanded ?? work.isCurrent;
    return html`<div class="work">
      <button class="quiet fold ${work.isCurrent && !work.isWaiting ? "busy" : ""}" aria-expanded=${open}
        @click=${() => (this.expanded = !open)}>
        ${icon("chevron")}<span>${work.summary()}</span>
      </button>
      ${open ? work.render() : nothing}
    </div>`;
  }

  #notices() {
    const { strings, run } = this;
    const warnings = run.notes.filter((note) => note.type === "warning").filter(({ code }) => code !== run.error?.code);
    const said = new Set(warnings.map(({ code, message }) => strings.explain(code, message)));
    return html`
      ${[...said].map((text) => html`<p class="notice warning">${icon("warning")}${text}</p>`)}
      ${run.error
        ? html`<p class="notice failure">${icon("warning")}${strings.explain(run.error.code, run.error.message)}</p>`
        : run.status === "cancelled"
          ? html`<p class="notice">${icon("cancelled")}${strings.cancelled}</p>`
          : nothing}
    `;
  }
}
