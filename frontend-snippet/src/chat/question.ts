/** The card for a question: text, choices, a form or an approval. */

import { html, LitElement, nothing } from "lit";
import { keyed } from "lit/directives/keyed.js";

import type { Chat } from "../client.js";
import type { FieldError, Schema } from "../events.js";
import { block, humanize, inline, isRecord } from "../format.js";
import { Refused } from "../http.js";
import { icon } from "../icons.js";
import type { Question, Run } from "../transcript.js";
import { type Approval, approvalIn, type Decision, type DecisionType } from "./approvals.js";
import { Drafts } from "./drafts.js";
import type { FormElement } from "./form/form.js";
import { schemaOf } from "./form/schema.js";
import { facts, outcomeView } from "./outcome.js";
import type { Strings } from "./strings.js";
import { describe, submitOnEnter } from "./submitting.js";

interface FormOptions {
  root: Schema;
  given?: unknown;
  action: string;
  otherwise: unknown;
  /** The answer that holds the form's value, and how deep it lies in there. */
  wrap?: (value: unknown) => unknown;
  depth?: number;
}

export class QuestionElement extends LitElement {
  static override properties = { question: {}, run: {}, strings: {}, deciding: { state: true }, problem: { state: true } };

  declare chat: Chat;
  declare question: Question;
  declare run: Run;
  declare strings: Strings;
  /** The decision whose details the user is filling in. */
  declare deciding: DecisionType | undefined;
  declare problem: string | undefined;
  #isSending = false;

  get #drafts(): Drafts {
    return new Drafts(this.chat);
  }

  protected override createRenderRoot() {
    return this;
  }

  /** Never a button: a key that was meant for something else must not approve anything. */
  override focus(): void {
    const form = this.querySelector<FormElement>("thinkwire-form");
    if (form && (this.deciding || this.question.errors)) form.focus();
    else this.querySelector("section")?.focus({ preventScroll: true });
  }

  protected override willUpdate(): void {
    const { id, outcome, draft } = this.question;
    if (outcome) for (const key of [id, `${id}:edit`, `${id}:reject`, `${id}:respond`]) this.#drafts.save(key, undefined);
    if (this.hasUpdated || !approvalIn(this.question)) return;
    this.deciding = this.#drafts.load(id) as DecisionType | undefined ?? (draft as Decision | undefined)?.type;
  }

  override render() {
    const { question, strings } = this;
    const { id, text, outcome, expires_at } = question;
    const approval = approvalIn(question);
    // An approval's text may quote arguments, which must read exactly as they are.
    const prompt = approval ? text : html`<thinkwire-markdown .strings=${strings} .content=${[text, false]}></thinkwire-markdown>`;
    return html`<section class="card ${outcome ? "closed" : "open"}" role="group" tabindex="-1" aria-labelledby="q${id}">
      <div class="prompt" id="q${id}" dir="auto">${prompt}</div>
      ${approval ? html`<p class="tool">${humanize(approval.name)}</p>` : nothing}
      ${expires_at && !outcome ? html`<small class="deadline">${strings.expires(new Date(expires_at))}</small>` : nothing}
      ${outcome ? outcomeView(question, this.run, strings) : approval ? this.#approval(approval) : [this.#context(), this.#answerer()]}
      ${this.problem && !outcome ? html`<p class="problem" role="alert">${this.problem}</p>` : nothing}
    </section>`;
  }

  /** Whatever else the app put into its interrupt. */
  #context() {
    const { data, text, choices } = this.question;
    if (!isRecord(data)) return data === undefined ? nothing : html`<pre>${block(data)}</pre>`;
    return facts(Object.entries(data).filter(([, value]) => value !== text && inline(value) !== inline(choices)));
  }

  #answerer() {
    const { schema, choices, id, draft, errors } = this.question;
    const { strings } = this;
    const answerWith = (answer: unknown, label: string, style?: string) => this.#button(label, () => this.#answer(answer), style);
    const skip = answerWith(null, strings.skip, "quiet");
    if (schema?.type === "boolean") {
      return html`<div class="actions">${answerWith(true, strings.yes)}${answerWith(false, strings.no)}${skip}</div>
        ${errors?.map(({ message }) => html`<p class="problem">${message}</p>`)}`;
    }
    if (schema) return this.#form({ root: schema, given: draft, action: strings.submit, otherwise: skip });
    const submit = (event: SubmitEvent) => {
      event.preventDefault();
      const typed = this.querySelector("textarea")!.value.trim();
      if (typed) void this.#answer(typed);
    };
    return html`<form class="short" @submit=${submit}>
      ${choices?.map((choice) => answerWith(choice, choice))}
      <div class="typing">
        <textarea rows="1" dir="auto" aria-labelledby="q${id}" placeholder=${choices ? strings.orType : strings.yourAnswer}
          .defaultValue=${inline(this.#drafts.load(id))} @keydown=${submitOnEnter}
          @input=${({ target }: Event) => this.#drafts.save(id, (target as HTMLTextAreaElement).value)}></textarea>
        <button class="primary round" aria-label=${strings.submit}>${icon("send")}</button>${skip}
      </div>
    </form>`;
  }

  #approval({ name, args, allowed_decisions }: Approval) {
    const { strings, deciding: type } = this;
    const otherwise = this.#button(strings.back, () => this.#decide(undefined), "quiet");
    if (type === "edit") {
      const given = (this.question.draft as Decision | undefined)?.edited_action?.args ?? args;
      const wrap = (args: unknown) => ({ type, edited_action: { name, args } });
      return this.#form({ root: schemaOf(args), given, action: strings.approveEdited, otherwise, wrap, depth: 2 });
    }
    const shown = facts(Object.entries(args));
    if (type) {
      const message = { type: "string", title: type === "reject" ? strings.reason : strings.yourAnswer };
      const root = { properties: { message }, required: type === "respond" ? ["message"] : [] };
      return [shown, this.#form({ root, action: strings[type], otherwise, wrap: (value) => ({ type, ...(value as object) }) })];
    }
    const button = (type: DecisionType) =>
      type === "approve" ? this.#button(strings[type], () => this.#answer({ type }), "primary") : this.#button(strings[type], () => this.#decide(type));
    const decline = allowed_decisions.includes("reject") ? nothing : this.#button(strings.decline, () => this.#answer(null));
    return html`${shown}<div class="actions">${allowed_decisions.map(button)}${decline}</div>`;
  }

  async #decide(type: DecisionType | undefined): Promise<void> {
    this.deciding = type;
    this.problem = undefined;
    this.#drafts.save(this.question.id, type);
    await this.updateComplete;
    this.focus();
  }

  #form({ root, given, action, otherwise, wrap = (value) => value, depth = 0 }: FormOptions) {
    const { question, deciding } = this;
    const inForm = (errors: FieldError[] = []) => errors.map(({ path, message }) => ({ path: path.slice(depth), message }));
    const send = async (value: unknown) => inForm(await this.#send(wrap(value)));
    const buttons = html`<button class="primary" @click=${ignoreSecondClick}>${action}</button>${otherwise}`;
    const errors = !deciding || deciding === "edit" ? inForm(question.errors) : [];
    return keyed(deciding, html`<thinkwire-form .strings=${this.strings} .root=${root} .given=${given} .errors=${errors} .send=${send}
      .drafts=${this.#drafts} .draftKey=${deciding ? `${question.id}:${deciding}` : question.id} .isEdit=${deciding === "edit"} .buttons=${buttons}></thinkwire-form>`);
  }

  #button(label: string, act: () => unknown, style?: string) {
    return html`<button type="button" class=${style ?? nothing} @click=${(event: MouseEvent) => ignoreSecondClick(event) || act()}>${label}</button>`;
  }

  async #answer(answer: unknown): Promise<void> {
    const [error] = await this.#send(answer);
    if (error) this.problem = error.message;
  }

  /** Gives what is wrong with the answer. Any other failure shows on the card. */
  async #send(answer: unknown): Promise<FieldError[]> {
    if (this.#isSending) return [];
    try {
      this.#isSending = true;
      this.problem = undefined;
      await this.chat.answer(this.question.id, answer);
    } catch (error) {
      if (error instanceof Refused && error.fields.length) return error.fields;
      this.problem = describe(error, this.strings);
    } finally {
      this.#isSending = false;
    }
    return [];
  }
}

/** The first click of two changes the page, so the second may land on another card's button. */
function ignoreSecondClick(event: MouseEvent): boolean {
  if (event.detail > 1) event.preventDefault();
  return event.defaultPrevented;
}
