/** `<thinkwire-chat channel="42">`: one conversation, with its message box. */

import { html, LitElement, nothing, type PropertyValues } from "lit";
import { repeat } from "lit/directives/repeat.js";

import { Chat, type ChannelEvent, type Endpoint, type Run, type Snapshot } from "../client.js";
import { randomId } from "../http.js";
import { icon } from "../icons.js";
import { theme } from "../theme.js";
import type { QuestionElement } from "./question.js";
import { defaultStrings, type Strings } from "./strings.js";
import { chatStyles } from "./styles.js";
import { describe, submitOnEnter } from "./submitting.js";
import { bubble } from "./turn.js";

/** Within this many pixels of the bottom, the reader counts as being there. */
const NEAR_BOTTOM = 24;

const script = document.currentScript ?? document.querySelector('script[src*="thinkwire.js"]');
/** The script is served by the mount that it talks to. */
export const defaultUrl = new URL(".", (script as HTMLScriptElement | null)?.src || location.href).href;

interface Outgoing {
  id: string;
  text: string;
  problem?: string;
}

export class ChatElement extends LitElement {
  static override styles = [theme, chatStyles];
  static override properties = {
    url: {},
    channel: {},
    credentials: {},
    headers: { attribute: false },
    strings: { type: Object },
    suggestions: { type: Array },
    outbox: { state: true },
    following: { state: true },
    announcement: { state: true },
    problem: { state: true },
  };

  url = defaultUrl;
  channel = "main";
  credentials: RequestCredentials | undefined;
  headers: Endpoint["headers"];
  strings: Partial<Strings> | undefined;
  /** First messages to offer in an empty conversation. */
  suggestions: string[] = [];
  /** Messages that the log does not show yet. */
  private outbox: Outgoing[] = [];
  private following = true;
  private announcement = "";
  private problem: string | undefined;

  #chat!: Chat;
  #words = defaultStrings;
  #unsubscribe: (() => void) | undefined;
  #focusedQuestion: string | undefined;
  /** The run whose end is yet to be announced. */
  #ended: string | undefined;
  #lastScroll = 0;
  readonly #growth = new ResizeObserver(() => this.following && this.#scrollToEnd());

  /** The client underneath, for `connect()` after a login, or to send from code. */
  get chat(): Chat {
    return this.#chat;
  }

  override connectedCallback(): void {
    super.connectedCallback();
    this.requestUpdate();
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
  }

  override focus(): void {
    this.#box?.focus();
  }

  get #box(): HTMLTextAreaElement | null {
    return this.renderRoot.querySelector(".composer textarea");
  }

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("strings")) this.#words = { ...defaultStrings, ...this.strings };
    if (["url", "channel", "credentials"].some((name) => changed.has(name))) {
      const { url, channel, credentials } = this;
      const headers = () => this.headers?.() ?? {};
      this.#unsubscribe?.();
      this.#unsubscribe = undefined;
      this.#chat = new Chat({ url, channel, credentials, headers, onEvent: this.#onEvent });
      [this.outbox, this.following, this.problem] = [[], true, undefined];
    }
    if (this.isConnected) this.#unsubscribe ??= this.#chat.subscribe(() => this.requestUpdate());
    const { runs } = this.#chat.getSnapshot();
    const ended = this.#ended && runs.findLast((run) => [run.id, ...(run.resumed_as ?? [])].includes(this.#ended!));
    if (ended) this.#announce(ended);
    this.outbox = this.outbox.filter(({ id }) => !runs.some((run) => run.message?.id === id));
  }

  protected override firstUpdated(): void {
    for (const part of this.renderRoot.querySelectorAll(".scroller, .turns")) this.#growth.observe(part);
  }

  protected override updated(): void {
    const open = this.#chat.getSnapshot().runs.flatMap((run) => run.questions).find(({ outcome }) => !outcome);
    if (open?.id === this.#focusedQuestion) return;
    this.#focusedQuestion = open?.id;
    // Not from a field of the page around us.
    if (!this.matches(":focus-within") && document.activeElement !== document.body) return;
    requestAnimationFrame(() => {
      const cards = [...this.renderRoot.querySelectorAll<QuestionElement>("thinkwire-question")];
      const card = cards.find(({ question }) => question.id === open?.id);
      if (card) this.#follow();
      (card ?? this.#box)?.focus({ preventScroll: true });
    });
  }

  /** Screen readers get the replies once and whole, not token by token. */
  #announce({ replies, notes, error, status }: Run): void {
    const words = this.#words;
    const problems = [...notes.filter((note) => note.type === "warning"), ...(error ? [error] : [])];
    const said = replies.map(({ text }) => text).join("\n").slice(0, 2000);
    const ending = status === "cancelled" ? words.cancelled : words.ok;
    const lines = [said, ...new Set(problems.map(({ code, message }) => words.explain(code, message)))];
    this.#ended = undefined;
    if (status !== "paused") this.announcement = lines.filter(Boolean).join("\n") || ending;
  }

  #onEvent = (event: ChannelEvent): void => {
    if (event.type === "run_start") this.announcement = this.#words.working;
    if (event.type === "run_end") this.problem = undefined;
    if (event.type === "run_end") this.#ended = event.run_id;
    this.dispatchEvent(new CustomEvent("thinkwire-event", { detail: event, bubbles: true, composed: true }));
  };

  override render() {
    const words = this.#words;
    const snapshot = this.#chat.getSnapshot();
    const { runs, loaded } = snapshot;
    const busy = runs.some((run) => run.status === "running");
    return html`
      <div class="scroller" role="region" tabindex="0" aria-label=${words.conversation} @scroll=${this.#onScroll}>
        <div class="turns">
          ${loaded && !runs.length && !this.outbox.length ? this.#welcome() : nothing}
          ${repeat(runs, ({ id }) => id, (run) =>
            html`<thinkwire-turn .chat=${this.#chat} .run=${run} .strings=${words}></thinkwire-turn>`)}
          ${this.outbox.map((message) => this.#outgoing(message))}
        </div>
      </div>
      <div class="dock">
        <button class="round latest" ?hidden=${this.following} aria-label=${words.latest} @click=${this.#follow}>
          ${icon("down")}
        </button>
        <div role="status">${this.#banner(snapshot)}<span class="unseen">${this.announcement}</span></div>
        <form class="composer" part="composer" @submit=${this.#submit}>
          <textarea rows="1" dir="auto" aria-label=${words.message} placeholder=${words.placeholder}
            enterkeyhint="send" @keydown=${submitOnEnter}></textarea>
          ${busy
            ? html`<button type="button" class="stop" @click=${this.#stop}>${icon("cancelled")}${words.stop}</button>`
            : html`<button class="primary round" aria-label=${words.send}>${icon("send")}</button>`}
        </form>
        <slot name="footer"></slot>
      </div>
    `;
  }

  #welcome() {
    return html`<div class="welcome">
      <h2>${this.#words.heading}</h2>
      <div>${this.suggestions.map((text) => html`<button @click=${() => this.#send({ id: randomId(), text })}>${text}</button>`)}</div>
    </div>`;
  }

  #banner({ connection, error }: Snapshot) {
    const text = error ? describe(error, this.#words) : connection === "reconnecting" ? this.#words.reconnecting : this.problem;
    return text ? html`<p class="banner">${icon(connection === "reconnecting" ? "running" : "warning")}${text}</p>` : nothing;
  }

  #outgoing(message: Outgoing) {
    const words = this.#words;
    const edit = () => {
      this.outbox = this.outbox.filter((other) => other !== message);
      this.#box!.value = [message.text, this.#box!.value].filter(Boolean).join("\n");
      this.focus();
    };
    return html`<div class="outgoing">
      ${bubble(message.text, words)}
      ${message.problem
        ? html`<p class="unsent" role="alert">
            ${words.notSent} ${message.problem}
            <button @click=${() => this.#send(message)}>${words.retry}</button>
            <button class="quiet" @click=${edit}>${words.edit}</button>
          </p>`
        : nothing}
    </div>`;
  }

  #submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const text = this.#box!.value.trim();
    const busy = this.#chat.getSnapshot().runs.some((run) => run.status === "running" && run.message);
    this.problem = text && busy ? this.#words.busy : undefined;
    if (!text || busy) return;
    this.#box!.value = "";
    void this.#send({ id: randomId(), text });
  };

  async #send({ id, text }: Outgoing): Promise<void> {
    this.outbox = [...this.outbox.filter((message) => message.id !== id), { id, text }];
    this.problem = undefined;
    this.#follow();
    this.focus();
    try {
      await this.#chat.send(text, id);
    } catch (error) {
      const problem = describe(error, this.#words);
      this.outbox = this.outbox.map((message) => (message.id === id ? { id, text, problem } : message));
    }
  }

  #stop = (): void => {
    this.problem = undefined;
    this.focus();
    this.#chat.cancel().catch((error) => (this.problem = describe(error, this.#words)));
  };

  #onScroll = ({ target }: Event): void => {
    const { scrollTop, scrollHeight, clientHeight } = target as HTMLElement;
    // Growth alone also moves the bottom away, so only scrolling up lets go of it.
    if (scrollHeight - scrollTop - clientHeight < NEAR_BOTTOM) this.following = true;
    else if (scrollTop < this.#lastScroll) this.following = false;
    this.#lastScroll = scrollTop;
  };

  #follow = (): void => {
    this.following = true;
    this.#scrollToEnd();
  };

  #scrollToEnd(): void {
    const scroller = this.renderRoot.querySelector(".scroller");
    if (!scroller) return;
    scroller.scrollTop = scroller.scrollHeight;
    this.#lastScroll = scroller.scrollTop;
  }
}
