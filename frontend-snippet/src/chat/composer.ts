/** A box in which a message is written, with its files: a new one, or an edit of an earlier one. */

import { html, LitElement, nothing, type PropertyValues } from "lit";

import type { Chat, FileInfo } from "../client.js";
import { icon } from "../icons.js";
import { Attachments } from "./attachments.js";
import { Drafts } from "./drafts.js";
import type { Strings } from "./strings.js";
import { describe, submitOnEnter } from "./submitting.js";

export interface Written {
  text: string;
  files?: FileInfo[];
}

interface Draft extends Written {
  /** The question that it was meant for. */
  answers?: string;
}

const DRAFT = "message";

export class ComposerElement extends LitElement {
  static override properties = { strings: {}, label: {}, accept: {}, buttons: {}, question: {}, viewer: {}, isOwnMessage: { state: true }, problem: { state: true } };

  declare chat: Chat;
  declare strings: Strings;
  declare label: string;
  declare accept: readonly string[];
  /** What stands at its end. A button that submits its form sends the message. */
  declare buttons: unknown;
  /** Called once the files are uploaded, when the box has been emptied. */
  declare onWritten: (written: Written) => void;
  /** The open question that this box can answer, and how. */
  declare question: string | undefined;
  declare answer: (question: string, text: string) => Promise<void>;
  /** What is in the box is not meant for the question. */
  declare isOwnMessage: boolean;
  declare problem: string | undefined;
  /** With this, what is in the box is kept as that user's draft. */
  declare viewer: string | undefined;
  #hasLoadedDraft = false;
  readonly #attachments = new Attachments(this);
  #isWaitingForFiles = false;

  protected override createRenderRoot() {
    return this;
  }

  get #box(): HTMLTextAreaElement {
    return this.querySelector("textarea")!;
  }

  override focus(options?: FocusOptions): void {
    this.querySelector("textarea")?.focus(options);
  }

  attach(files: Iterable<File>): void {
    this.problem = undefined;
    this.#attachments.add(files);
    this.focus();
  }

  /** Put a message back, before whatever has been typed since. */
  async restore(written: Written): Promise<void> {
    await this.updateComplete;
    this.#insert(written);
    this.isOwnMessage = true;
    this.focus();
  }

  #insert({ text, files }: Written): void {
    this.#box.value = [text, this.#box.value].filter(Boolean).join("\n");
    this.#attachments.restore(files);
  }

  protected override updated(): void {
    if (this.viewer && !this.#hasLoadedDraft) {
      this.#hasLoadedDraft = true;
      const draft = new Drafts(this.chat, this.viewer).load<Draft>(DRAFT);
      if (draft) this.#insert(draft);
      if (draft) this.isOwnMessage = !draft.answers || draft.answers !== this.question;
    }
    this.#saveDraft();
  }

  #saveDraft(): void {
    const draft: Draft = { text: this.#box.value, files: this.#attachments.stored, answers: this.#isAnswering ? this.question : undefined };
    if (this.viewer) new Drafts(this.chat, this.viewer).save(DRAFT, draft.text || draft.files?.length ? draft : undefined);
  }

  #onInput = (): void => {
    this.isOwnMessage &&= !!this.#box.value;
    this.#saveDraft();
  };

  get #isAnswering(): boolean {
    return !!this.question && !this.isOwnMessage && this.#attachments.isEmpty;
  }

  protected override willUpdate(changed: PropertyValues): void {
    // What was begun before a question came can't be its answer.
    if (changed.has("question")) this.isOwnMessage = this.hasUpdated && !!this.#box.value.trim();
  }

  #purpose() {
    const { strings, isOwnMessage } = this;
    const toggle = () => {
      this.isOwnMessage = !isOwnMessage;
      this.focus();
    };
    const other = html`<button type="button" class="quiet" @click=${toggle}>${isOwnMessage ? strings.sendAsAnswer : strings.sendAsMessage}</button>`;
    return html`<p class="purpose">
      <span id="purpose">${this.#isAnswering ? strings.answering : strings.notAnswering}</span>${this.#attachments.isEmpty ? other : nothing}
    </p>`;
  }

  override render() {
    const { strings, accept, question } = this;
    const pick = () => this.querySelector("input")!.click();
    return html`<form class="composer" part="composer" @submit=${this.#submit} @click=${() => (this.problem = undefined)}>
      ${question ? this.#purpose() : nothing}
      ${this.#attachments.render()}
      ${this.problem ? html`<p class="problem" role="alert">${this.problem}</p>` : nothing}
      ${accept.length
        ? html`<button type="button" class="quiet round" aria-label=${strings.attach} @click=${pick}>${icon("attach")}</button>
            <input type="file" multiple hidden accept=${accept.join()} @change=${this.#onPicked} />`
        : nothing}
      <textarea rows="1" dir="auto" aria-label=${this.label} aria-describedby=${question ? "purpose" : nothing}
        placeholder=${this.#isAnswering ? strings.answerPlaceholder : strings.placeholder}
        @input=${this.#onInput} @keydown=${submitOnEnter} @paste=${this.#onPaste}></textarea>
      ${this.buttons}
    </form>`;
  }

  #onPicked = ({ target }: Event): void => {
    const input = target as HTMLInputElement;
    this.attach([...input.files!]);
    input.value = ""; // Or the same file could not be picked again.
  };

  #onPaste = (event: ClipboardEvent): void => {
    const { files, types } = event.clipboardData!;
    // Office programs put a picture of the copied text beside the text itself.
    if (!files.length || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    this.attach(files);
  };

  #submit = async (event: SubmitEvent): Promise<void> => {
    event.preventDefault();
    if (this.#isAnswering) return this.#sendAnswer(this.question!);
    if (this.#isWaitingForFiles) return;
    let files: FileInfo[] | undefined = [];
    if (!this.#attachments.isEmpty) {
      this.#isWaitingForFiles = true;
      files = await this.#attachments.take();
      this.#isWaitingForFiles = false;
    }
    this.problem = files ? undefined : this.strings.fixFiles;
    const text = this.#box.value.trim();
    if (!files || !(text || files.length)) return;
    this.#box.value = "";
    this.isOwnMessage = false;
    this.#saveDraft();
    this.onWritten({ text, files });
  };

  async #sendAnswer(question: string): Promise<void> {
    const text = this.#box.value.trim();
    if (!text) return;
    this.#box.value = "";
    this.problem = undefined;
    this.#saveDraft();
    try {
      await this.answer(question, text);
    } catch (error) {
      this.problem = describe(error, this.strings);
      await this.restore({ text });
      this.isOwnMessage = question !== this.question;
    }
  }
}
