/** The card for a question: text, choices, a form or an approval. */

import { html, LitElement, nothing } from "lit";

import type { Chat } from "../client.js";
import { block, humanize, inline, isRecord } from "../format.js";
import { icon } from "../icons.js";
import type { Question } from "../transcript.js";
import { type Field, formFor, schemaOf } from "./fields.js";
import type { Strings } from "./strings.js";
import { describe, submitOnEnter } from "./submitting.js";

type Decision = "approve" | "edit" | "reject" | "respond";

interface Approval {
  name: string;
  args: Record<string, unknown>;
  allowed_decisions: Decision[];
}

export class QuestionElement extends LitElement {
  static override properties = { question: {}, strings: {}, deciding: { state: true }, problem: { state: true } };

  declare chat: Chat;
  declare question: Question;
  declare strings: Strings;
  /** The decision whose details the user is filling in. */
  declare deciding: Decision | undefined;
  declare problem: string | undefined;
  #sending = false;

  protected override createRenderRoot() {
    return this;
  }

  /** Never a button: a key that was meant for the message box must not approve anything. */
  override focus(): void {
    const target = this.querySelector<HTMLElement>("textarea, input, select") ?? this.querySelector("section");
    target?.focus({ preventScroll: true });
  }

  override render() {
    const { id, text, outcome, kind, data } = this.question;
    const approval = kind === "approval" ? (data as Approval) : undefined;
    return html`<section class="card ${outcome ? "closed" : "open"}" role="group" tabindex="-1" aria-labelledby="q${id}">
      <p class="prompt" id="q${id}" dir="auto">${text}</p>
      ${approval ? html`<p class="tool">${humanize(approval.name)}</p>` : nothing}
      ${outcome ? this.#outcome() : approval ? this.#approval(approval) : [this.#context(), this.#form()]}
      ${this.problem && !outcome ? html`<p class="problem" role="alert">${this.problem}</p>` : nothing}
    </section>`;
  }

  #outcome() {
    const { outcome, answer, kind } = this.question;
    if (outcome !== "answered") return html`<p class="outcome">${this.strings.outcomes[outcome!]}</p>`;
    const decision = kind === "approval" ? (answer as { type: Decision; message?: string }) : undefined;
    const said = decision ? [this.strings.decided[decision.type], decision.message].filter(Boolean).join(": ") : inline(answer);
    return html`<p class="outcome given">
      ${icon(decision?.type === "reject" ? "error" : "ok")}<span dir="auto">${said}</span>
    </p>`;
  }

  /** Whatever else the app put into its interrupt. */
  #context() {
    const { data, text, choices } = this.question;
    if (!isRecord(data)) return data === undefined ? nothing : html`<pre>${block(data)}</pre>`;
    return facts(Object.entries(data).filter(([, value]) => value !== text && inline(value) !== inline(choices)));
  }

  #form() {
    const { schema, choices, id } = this.question;
    const { strings } = this;
    const skip = html`<button type="button" class="quiet" @click=${() => this.#answer(() => null)}>${strings.skip}</button>`;
    if (schema) return this.#fields(formFor(schema, strings), strings.submit, skip);
    const typed = (form: FormData) => String(form.get("answer")).trim() || undefined;
    return html`<form class="short" @submit=${this.#submit(typed)}>
      ${choices?.map((choice) => html`<button type="button" @click=${() => this.#answer(() => choice)}>${choice}</button>`)}
      <div class="typing">
        <textarea name="answer" rows="1" dir="auto" aria-labelledby="q${id}" @keydown=${submitOnEnter}
          placeholder=${choices ? strings.orType : strings.yourAnswer}></textarea>
        <button class="primary round" aria-label=${strings.submit}>${icon("send")}</button>${skip}
      </div>
    </form>`;
  }

  #approval({ name, args, allowed_decisions }: Approval) {
    const { strings, deciding: type } = this;
    const choose = async (decision?: Decision) => {
      if (decision === "approve") return this.#answer(() => ({ type: decision }));
      [this.deciding, this.problem] = [decision, undefined];
      await this.updateComplete;
      this.focus();
    };
    const back = html`<button type="button" class="quiet" @click=${() => choose()}>${strings.back}</button>`;
    if (type === "edit") {
      const { view, read } = formFor(schemaOf(args), strings);
      const edited = (form: FormData) => ({ type, edited_action: { name, args: read(form) } });
      return this.#fields({ view, read: edited }, strings.approveEdited, back);
    }
    const shown = facts(Object.entries(args));
    if (type) {
      const message = { type: "string", title: type === "reject" ? strings.reason : strings.yourAnswer };
      const { view, read } = formFor({ properties: { message }, required: type === "respond" ? ["message"] : [] }, strings);
      return [shown, this.#fields({ view, read: (form) => ({ type, ...(read(form) as object) }) }, strings[type], back)];
    }
    const button = (decision: Decision) =>
      html`<button class=${decision === "approve" ? "primary" : ""} @click=${() => choose(decision)}>${strings[decision]}</button>`;
    return html`${shown}<div class="actions">${allowed_decisions.map(button)}</div>`;
  }

  #fields({ view, read }: Field, action: string, otherwise: unknown) {
    return html`<form class="fields" @submit=${this.#submit(read)}>
      ${view}
      <div class="actions"><button class="primary">${action}</button>${otherwise}</div>
    </form>`;
  }

  #submit(read: Field["read"]) {
    return (event: SubmitEvent) => {
      event.preventDefault();
      void this.#answer(() => read(new FormData(event.target as HTMLFormElement)));
    };
  }

  async #answer(read: () => unknown): Promise<void> {
    if (this.#sending) return;
    try {
      this.#sending = true;
      this.problem = undefined;
      const answer = read();
      if (answer !== undefined) await this.chat.answer(this.question.id, answer);
    } catch (error) {
      this.problem = error instanceof SyntaxError ? error.message : describe(error, this.strings);
    } finally {
      this.#sending = false;
    }
  }
}

export function facts(entries: [string, unknown][]) {
  if (!entries.length) return nothing;
  const fact = ([key, value]: [string, unknown]) => html`<dt>${humanize(key)}</dt><dd dir="auto">${block(value)}</dd>`;
  return html`<dl class="facts" tabindex="0">${entries.map(fact)}</dl>`;
}
