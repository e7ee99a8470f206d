/** Messages that were written, and that the conversation does not show yet. */

import { html } from "lit";

import type { Chat, SendOptions } from "../client.js";
import type { Written } from "./composer.js";
import { Drafts } from "./drafts.js";
import { messageView } from "./message.js";
import type { Strings } from "./strings.js";
import { describe } from "./submitting.js";

export interface Outgoing extends Written {
  id: string;
  problem?: string;
}

export interface OutboxHost {
  strings(): Strings;
  optionsFor(message: Outgoing): SendOptions;
  onChange(): void;
  onAccepted(): void;
  /** Put it back into the message box. */
  edit(message: Written): void;
}

const KEY = "outbox";

export class Outbox {
  #messages: Outgoing[] = [];
  #sending = Promise.resolve();
  #viewer: string | undefined;
  #isClosed = false;

  constructor(
    readonly chat: Chat,
    readonly host: OutboxHost,
  ) {}

  get isEmpty(): boolean {
    return !this.#messages.length;
  }

  /** Its user has left. What they wrote stays stored, for the next outbox to take up. */
  close(): void {
    this.#isClosed = true;
  }

  /** Take up what an earlier visit left, and drop whatever has arrived. */
  catchUp(): void {
    const { viewer, runs, queued } = this.chat.getSnapshot();
    const left = this.#viewer ? [] : new Drafts(this.chat).load<Outgoing[]>(KEY) ?? [];
    const known = [...left.map((message) => ({ problem: this.host.strings().unconfirmed, ...message })), ...this.#messages];
    const hasArrived = (id: string) => queued.some((message) => message.id === id) || runs.some((run) => run.message?.id === id);
    const waiting = known.filter(({ id }) => !hasArrived(id));
    const hasChanged = viewer !== this.#viewer || waiting.length !== this.#messages.length;
    this.#viewer = viewer;
    if (hasChanged) this.#set(waiting);
  }

  put(message: Outgoing): void {
    const isKnown = this.#messages.some(({ id }) => id === message.id);
    this.#set(isKnown ? this.#messages.map((other) => (other.id === message.id ? message : other)) : [...this.#messages, message]);
  }

  remove(id: string): void {
    this.#set(this.#messages.filter((message) => message.id !== id));
  }

  send(message: Outgoing): void {
    const options = { ...this.host.optionsFor(message), id: message.id };
    const { signIns } = this.chat.getSnapshot();
    this.put({ ...message, problem: undefined });
    // One after the other, so that they arrive in the order that they were written.
    this.#sending = this.#sending.then(async () => {
      try {
        if (this.chat.getSnapshot().signIns !== signIns) return;
        await this.chat.send(message.text, options);
        this.host.onAccepted();
      } catch (error) {
        const isWaiting = this.#messages.some(({ id }) => id === message.id);
        if (isWaiting) this.put({ ...message, problem: describe(error, this.host.strings()) });
      }
    });
  }

  render() {
    return this.#messages.map((message) => {
      const words = this.host.strings();
      const edit = () => {
        this.remove(message.id);
        this.host.edit(message);
      };
      const state = message.problem
        ? html`<p class="unsent" role="alert">
            ${words.notSent} ${message.problem}
            <button @click=${() => this.send(message)}>${words.retry}</button>
            <button class="quiet" @click=${edit}>${words.edit}</button>
          </p>`
        : html`<p class="state sending">${words.sending}</p>`;
      return html`<div class="outgoing">${messageView(message, this.chat, words, state)}</div>`;
    });
  }

  #set(messages: Outgoing[]): void {
    this.#messages = messages;
    if (this.#isClosed) return;
    if (this.#viewer) new Drafts(this.chat, this.#viewer).save(KEY, messages.length ? messages : undefined);
    this.host.onChange();
  }
}
