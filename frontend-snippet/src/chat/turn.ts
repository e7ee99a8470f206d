/** One run: the user's message, the work, the questions and the replies. */

import { html, LitElement, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";

import type { Chat } from "../client.js";
import { block } from "../format.js";
import { icon } from "../icons.js";
import type { Question, Reply, Run } from "../transcript.js";
import { copyButton } from "./markdown.js";
import { replyView } from "./reply.js";
import type { Strings } from "./strings.js";
import { Work } from "./work.js";

export function bubble(text: string, strings: Strings) {
  return html`<p class="bubble" dir="auto"><span class="unseen">${strings.you}: </span>${text}</p>`;
}

/** Within one millisecond a reply comes first, as it does before the question that follows it. */
function inOrder(replies: Reply[], questions: Question[]): (Reply | Question)[] {
  const time = (item: Reply | Question) => ("asked_at" in item ? item.asked_at : item.said_at);
  return [...replies, ...questions].sort((a, b) => time(a) - time(b));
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
    const { run, strings } = this;
    const work = new Work(run, strings);
    const running = run.status === "running";
    const { draft } = work;
    const replies = draft ? [...run.replies, { id: draft.id, text: draft.text!, said_at: draft.ended_at ?? Infinity }] : run.replies;
    const said = replies.map(({ text, data }) => text || (data === undefined ? "" : block(data))).filter(Boolean);
    return html`
      ${run.message ? bubble(run.message.text, strings) : nothing}
      ${work.isEmpty && (replies.length || !running || work.isWaiting) ? nothing : this.#work(work)}
      ${repeat(inOrder(replies, run.questions), ({ id }) => id, (item) => this.#item(item, running && item.id === draft?.id))}
      ${this.#notices()}
      ${said.length && !running ? copyButton(() => said.join("\n\n"), strings) : nothing}
    `;
  }

  #item(item: Reply | Question, streaming: boolean) {
    const { chat, strings } = this;
    return "asked_at" in item
      ? html`<thinkwire-question .chat=${chat} .question=${item} .strings=${strings}></thinkwire-question>`
      : replyView(item, streaming, chat, strings);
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
