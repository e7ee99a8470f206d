/** One run: the user's message, the work, the questions and the replies. */

import { html, LitElement, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";

import type { Chat, Message } from "../client.js";
import { block } from "../format.js";
import { icon } from "../icons.js";
import { isLive, type Question, type Reply, type Run } from "../transcript.js";
import type { ComposerElement, Written } from "./composer.js";
import { copyButton } from "./copy.js";
import { messageView } from "./message.js";
import { replyView } from "./reply.js";
import type { Strings } from "./strings.js";
import { describe } from "./submitting.js";
import { Work } from "./work.js";

/** Within one millisecond a reply comes first, as it does before the question that follows it. */
function inOrder(replies: Reply[], questions: Question[]): (Reply | Question)[] {
  const time = (item: Reply | Question) => ("asked_at" in item ? item.asked_at : item.said_at);
  return [...replies, ...questions].sort((a, b) => time(a) - time(b));
}

export class TurnElement extends LitElement {
  static override properties = { run: {}, strings: {}, accept: {}, expanded: { state: true }, isEditing: { state: true }, problem: { state: true } };

  declare chat: Chat;
  declare run: Run;
  declare strings: Strings;
  /** The user's own choice. Until they make one or move into it, work is open while it goes on. */
  declare expanded: boolean | undefined;
  declare accept: readonly string[];
  /** Sends a message in place of this turn's, or with none, this turn's again. */
  declare replace: (messageId: string, written?: Written) => Promise<void>;
  declare isEditing: boolean;
  declare problem: string | undefined;
  #isReplacing = false;

  protected override createRenderRoot() {
    return this;
  }

  override render() {
    const { run, strings } = this;
    const work = new Work(run, strings);
    const running = isLive(run);
    const { draft } = work;
    const replies = draft ? [...run.replies, { id: draft.id, text: draft.text!, said_at: draft.ended_at ?? Infinity }] : run.replies;
    const said = replies.map(({ text, data }) => text || (data === undefined ? "" : block(data))).filter(Boolean);
    return html`
      ${run.message ? (this.isEditing ? this.#editor() : this.#message(run.message)) : nothing}
      ${work.isEmpty && (replies.length || !running || work.isWaiting) ? nothing : this.#work(work)}
      ${repeat(inOrder(replies, run.questions), ({ id }) => id, (item) => this.#item(item, running && item.id === draft?.id))}
      ${this.#notices()}
      ${running || work.isWaiting
        ? nothing
        : html`<div class="tools">
            ${said.length ? copyButton(() => said.join("\n\n"), strings) : nothing}${this.#again()}
            ${replies.length ? html`<thinkwire-feedback .chat=${this.chat} .run=${run} .strings=${strings}></thinkwire-feedback>` : nothing}
          </div>`}
      ${this.problem ? html`<p class="problem" role="alert">${this.problem}</p>` : nothing}
    `;
  }

  #message(message: Message) {
    const { chat, strings } = this;
    const edit = html`<button class="quiet edit" aria-label=${strings.editMessage} @click=${() => this.#edit(message)}>${icon("edit")}${strings.edit}</button>`;
    return messageView(message, chat, strings, this.run.adopted ? nothing : edit);
  }

  #editor() {
    const { strings } = this;
    const buttons = html`<button type="button" class="quiet" @click=${this.#stopEditing}>${strings.cancel}</button>
      <button class="primary">${strings.send}</button>`;
    return html`<div class="editor" @keydown=${({ key, isComposing }: KeyboardEvent) => key === "Escape" && !isComposing && this.#stopEditing()}>
      <thinkwire-composer .chat=${this.chat} .strings=${strings} .label=${strings.editing} .accept=${this.accept}
        .buttons=${buttons} .onWritten=${this.#replace}></thinkwire-composer>
      <small>${strings.replacesLater}</small>
    </div>`;
  }

  #again() {
    const { run, strings } = this;
    if (!run.message || run.adopted) return nothing;
    return html`<button class=${run.error ? "retry" : "quiet"} @click=${() => this.#replace()}>
      ${icon("again")}${run.error ? strings.retry : strings.regenerate}
    </button>`;
  }

  async #edit(written: Written): Promise<void> {
    this.isEditing = true;
    await this.updateComplete;
    await this.querySelector<ComposerElement>("thinkwire-composer")?.restore(written);
  }

  #stopEditing = async (): Promise<void> => {
    this.isEditing = false;
    this.problem = undefined;
    await this.updateComplete;
    this.querySelector<HTMLElement>(".edit")?.focus();
  };

  /** If it works, this turn leaves the page. So only a failure makes the buttons work again. */
  #replace = async (written?: Written): Promise<void> => {
    if (this.#isReplacing) return;
    this.#isReplacing = true;
    this.problem = undefined;
    try {
      await this.replace(this.run.message!.id, written);
    } catch (error) {
      this.#isReplacing = false;
      this.problem = describe(error, this.strings);
      if (written) await this.#edit(written);
    }
  };

  #item(item: Reply | Question, streaming: boolean) {
    const { chat, strings } = this;
    return "asked_at" in item
      ? html`<thinkwire-question .chat=${chat} .question=${item} .run=${this.run} .strings=${strings}></thinkwire-question>`
      : replyView(item, streaming, chat, strings);
  }

  #work(work: Work) {
    const open = this.expanded ?? work.isCurrent;
    return html`<div class="work">
      <button class="quiet fold ${work.isCurrent && !work.isWaiting ? "busy" : ""}" aria-expanded=${open}
        @click=${() => (this.expanded = !open)}>
        ${icon("chevron")}<span>${work.summary()}</span>
      </button>
      ${open ? html`<div @focusin=${() => (this.expanded = true)}>${work.render()}</div>` : nothing}
    </div>`;
  }

  #notices() {
    const { strings, run } = this;
    const warnings = run.notes.filter((note) => note.type === "warning").filter(({ code }) => code !== run.error?.code);
    const said = new Set(warnings.map(({ code, message }) => strings.explain(code, message)));
    return html`
      ${[...said].map((text) => html`<p class="notice warning">${icon("warning")}${text}</p>`)}
      ${run.error
        ? html`<p class="notice failure">${icon("warning")}${strings.explain(run.error.code, run.error.message)}
            ${run.left_out ? strings.leftOut : nothing}</p>`
        : run.status === "cancelled"
          ? html`<p class="notice">${icon("cancelled")}${strings.cancelled}</p>`
          : nothing}
    `;
  }
}
