/** `<thinkwire-chat channel="42">`: one conversation, with its message box. */

import { html, LitElement, nothing, type PropertyValues } from "lit";
import { keyed } from "lit/directives/keyed.js";
import { repeat } from "lit/directives/repeat.js";

import { Chat, type ChannelEvent, type Endpoint, isLive, type Message, type Question, type Run, type SendOptions, type Snapshot } from "../client.js";
import { FocusRescue } from "../focus.js";
import { randomId } from "../http.js";
import { icon } from "../icons.js";
import { defaultUrl } from "../mount.js";
import { theme } from "../theme.js";
import { ComposerElement, type Written } from "./composer.js";
import { messageView } from "./message.js";
import { Outbox, type Outgoing } from "./outbox.js";
import type { QuestionElement } from "./question.js";
import { Scrolling } from "./scrolling.js";
import { defaultStrings, type Strings } from "./strings.js";
import { chatStyles } from "./styles.js";
import { describe } from "./submitting.js";

/** A page may set `headers` a moment after the element has loaded. In milliseconds. */
const LOGIN_PATIENCE = 2000;
const TURNS_PER_PAGE = 20;

export class ChatElement extends LitElement {
  static override styles = [theme, chatStyles];
  static override properties = {
    url: {},
    channel: {},
    credentials: {},
    headers: { attribute: false },
    strings: { type: Object },
    suggestions: { type: Array },
    data: { type: Object },
    isDragging: { state: true },
    isPatient: { state: true },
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
  /** Goes with each message, for the app's hooks. */
  data: SendOptions["data"] | (() => SendOptions["data"]);
  private isDragging = false;
  private isPatient = true;
  private announcement = "";
  private problem: string | undefined;

  #chat!: Chat;
  #outbox!: Outbox;
  /** Stands for one user's visit to one conversation. */
  #visit = { chat: undefined as Chat | undefined, signIns: 0 };
  #sentHeaders: string | undefined;
  #words = defaultStrings;
  #unsubscribe: (() => void) | undefined;
  #shownQuestion: string | undefined;
  /** The run whose end is yet to be announced. */
  #ended: string | undefined;
  readonly #seenQueued = new Map<string, Message>();
  readonly #takenBack = new Set<string>();
  readonly #scrolling = new Scrolling(this, () => void (this.problem || this.#loadEarlier()));
  #isLoadingEarlier = false;

  constructor() {
    super();
    for (const type of ["dragover", "dragleave", "drop"] as const) this.addEventListener(type, this.#onDrag);
    new FocusRescue(this, () => this.focus());
  }

  /** The client underneath, for `connect()` after a login, or to send from code. */
  get chat(): Chat {
    return this.#chat;
  }

  override connectedCallback(): void {
    super.connectedCallback();
    setTimeout(() => (this.isPatient = false), LOGIN_PATIENCE);
    this.requestUpdate();
  }

  override disconnectedCallback(): void {
    super.disconnectedCallback();
    this.#unsubscribe?.();
    this.#unsubscribe = undefined;
  }

  override focus(): void {
    const composer = this.#composer;
    void composer?.updateComplete.then(() => composer.focus());
  }

  get #composer(): ComposerElement | null {
    return this.renderRoot.querySelector(".dock thinkwire-composer");
  }

  protected override willUpdate(changed: PropertyValues): void {
    if (changed.has("strings")) this.#words = { ...defaultStrings, ...this.strings };
    if (["url", "channel", "credentials"].some((name) => changed.has(name))) {
      // An attribute that is removed leaves `null`.
      const endpoint = { url: this.url ?? defaultUrl, credentials: this.credentials ?? undefined, headers: this.#headersToSend };
      this.#unsubscribe?.();
      this.#unsubscribe = undefined;
      this.#chat = new Chat({ ...endpoint, channel: this.channel || "main", last: TURNS_PER_PAGE, onEvent: this.#onEvent });
    }
    if (changed.has("headers") && this.hasUpdated) void this.#noticeNewLogin();
    if (this.isConnected) this.#unsubscribe ??= this.#chat.subscribe(() => this.requestUpdate());
    const { runs, queued, signIns } = this.#chat.getSnapshot();
    if (this.#visit.chat !== this.#chat || this.#visit.signIns !== signIns) this.#beginVisit(signIns);
    for (const message of queued) this.#seenQueued.set(message.id, message);
    const ended = this.#ended && runs.findLast((run) => [run.id, ...(run.resumed_as ?? [])].includes(this.#ended!));
    if (ended) this.#announce(ended);
    this.#outbox.catchUp();
  }

  #beginVisit(signIns: number): void {
    this.#visit = { chat: this.#chat, signIns };
    this.#outbox?.close();
    this.#outbox = new Outbox(this.#chat, {
      strings: () => this.#words,
      // A paused turn waits for the user, and a new message is how they move on from it.
      optionsFor: (message) => ({ ...this.#optionsFor(message), whenBusy: this.#openQuestions.some(({ durable }) => durable) ? "reject" : "queue" }),
      onChange: () => this.requestUpdate(),
      onAccepted: () => this.dispatchEvent(new Event("thinkwire-sent", { bubbles: true, composed: true })),
      edit: (message) => void this.#composer?.restore(message),
    });
    this.problem = undefined;
    this.announcement = "";
    this.#scrolling.follow();
  }

  #headersToSend = async (): Promise<Headers> => {
    const headers = new Headers(await this.headers?.());
    this.#sentHeaders = JSON.stringify([...headers]);
    return headers;
  };

  /** A framework may set an equal function with each render. */
  async #noticeNewLogin(): Promise<void> {
    const before = this.#sentHeaders;
    await this.#headersToSend();
    if (before !== this.#sentHeaders) this.#chat.recheck({ newLogin: true });
  }

  get #openQuestions(): Question[] {
    return this.#chat.getSnapshot().runs.flatMap((run) => run.questions).filter(({ outcome }) => !outcome);
  }

  /** The message box answers a question only if there is no doubt which, and words will do. */
  get #questionForBox(): string | undefined {
    const [only, ...others] = this.#openQuestions;
    return only && !others.length && ["text", "choice"].includes(only.kind) ? only.id : undefined;
  }

  protected override updated(): void {
    const [open] = this.#openQuestions;
    if (open?.id === this.#shownQuestion) return;
    this.#shownQuestion = open?.id;
    requestAnimationFrame(() => this.#show(open));
  }

  #show(open: Question | undefined): void {
    const cards = [...this.renderRoot.querySelectorAll<QuestionElement>("thinkwire-question")];
    const card = cards.find(({ question }) => question.id === open?.id);
    const focused = this.shadowRoot!.activeElement;
    if (card && !focused?.closest(".card.open, .editor")) this.#scrolling.showTopOf(card.querySelector("section")!);
    if (open) this.announcement = open.text;
    const isFocusFree = document.activeElement === document.body || focused?.closest(".card.closed");
    // The refused answer's card closed a moment ago, and left the focus in the message box.
    const wasHandedOver = open?.replaces && focused?.matches(".dock textarea:placeholder-shown");
    if (!isFocusFree && !wasHandedOver) return;
    (card && !this.#questionForBox ? card : this.#composer)?.focus({ preventScroll: true });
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
    if (event.type === "queued") this.#seenQueued.set(event.message.id, event.message);
    if (event.type === "unqueued") this.#onUnqueued(event.message_id, event.reason);
    if (event.type === "run_start") this.announcement = this.#words.working;
    if (event.type === "run_end") {
      this.problem = undefined;
      this.#ended = event.run_id;
    }
    this.dispatchEvent(new CustomEvent("thinkwire-event", { detail: event, bubbles: true, composed: true }));
  };

  override render() {
    const words = this.#words;
    const snapshot = this.#chat.getSnapshot();
    const { runs, queued, accept, loaded, hasEarlier, viewer } = snapshot;
    const busy = runs.some(isLive);
    const buttons = html`
      ${busy ? html`<button type="button" class="stop" @click=${this.#stop}>${icon("cancelled")}${words.stop}</button>` : nothing}
      <button class="primary round" aria-label=${words.send}>${icon("send")}</button>`;
    return html`
      <div class="drop" ?hidden=${!this.isDragging || !accept.length}>${words.dropFiles}</div>
      <div class="scroller" role="region" tabindex="0" aria-label=${words.conversation} @scroll=${this.#scrolling.onScroll}>
        <div class="turns">
          ${hasEarlier ? html`<button class="quiet earlier" @click=${this.#onEarlier}>${words.earlier}</button>` : nothing}
          ${loaded && !runs.length && this.#outbox.isEmpty ? this.#welcome() : nothing}
          ${repeat(runs, ({ id }) => id, (run) =>
            html`<thinkwire-turn .chat=${this.#chat} .run=${run} .strings=${words} .accept=${accept}
              .replace=${this.#replace}></thinkwire-turn>`)}
          ${repeat(queued, ({ id }) => id, (message) => this.#queued(message))}
          ${this.#outbox.render()}
        </div>
      </div>
      <div class="dock">
        <button class="round latest" ?hidden=${this.#scrolling.isFollowing} aria-label=${words.latest} @click=${this.#scrolling.follow}>
          ${icon("down")}
        </button>
        <div role="status">${this.#banner(snapshot)}<span class="unseen">${this.announcement}</span></div>
        ${keyed(this.#visit, html`<thinkwire-composer .chat=${this.#chat} .strings=${words} .label=${words.message}
          .accept=${accept} .buttons=${buttons} .onWritten=${this.#onWritten} .viewer=${viewer}
          .question=${this.#questionForBox} .answer=${(id: string, text: string) => this.#chat.answer(id, text)}></thinkwire-composer>`)}
        <slot name="footer"></slot>
      </div>
    `;
  }

  #onEarlier = (): void => {
    this.problem = undefined;
    void this.#loadEarlier();
  };

  #loadEarlier = async (): Promise<void> => {
    if (this.#isLoadingEarlier || !this.#chat.getSnapshot().hasEarlier) return;
    this.#isLoadingEarlier = true;
    const first = this.renderRoot.querySelector("thinkwire-turn");
    try {
      await this.#scrolling.keepingInPlace(first, this.#chat.loadEarlier());
    } catch (error) {
      this.problem = describe(error, this.#words);
    } finally {
      this.#isLoadingEarlier = false;
    }
  };

  #welcome() {
    return html`<div class="welcome">
      <h2>${this.#words.heading}</h2>
      <div>${this.suggestions.map((text) => html`<button @click=${() => this.#send({ id: randomId(), text })}>${text}</button>`)}</div>
    </div>`;
  }

  #banner({ connection, error, loaded }: Snapshot) {
    if (error && !loaded && this.isPatient && [401, 403].includes(error.status)) return nothing;
    const text = error ? describe(error, this.#words) : connection === "reconnecting" ? this.#words.reconnecting : this.problem;
    return text ? html`<p class="banner">${icon(connection === "reconnecting" ? "running" : "warning")}${text}</p>` : nothing;
  }

  #queued(message: Message) {
    const words = this.#words;
    const withdraw = () => this.#takeBack([message], this.#chat.withdraw(message.id));
    const state = html`<p class="state">${words.queued}<button class="quiet" @click=${withdraw}>${words.withdraw}</button></p>`;
    return html`<div class="outgoing queued">${messageView(message, this.#chat, words, state)}</div>`;
  }

  #onWritten = (written: Written): void => this.#send({ id: randomId(), ...written });

  #optionsFor(written?: Written): SendOptions {
    const data = typeof this.data === "function" ? this.data() : this.data;
    return { files: written?.files?.map(({ id }) => id!), data };
  }

  #send(message: Outgoing): void {
    this.problem = undefined;
    this.#outbox.send(message);
    this.#scrolling.follow();
    this.focus();
  }

  #replace = async (replaces: string, written?: Written): Promise<void> => {
    const isBusy = this.#chat.getSnapshot().runs.some(isLive);
    await this.#chat.send(written?.text, { ...this.#optionsFor(written), replaces, whenBusy: isBusy ? "interrupt" : "reject" });
    this.#scrolling.follow();
    this.focus();
  };

  /** What leaves the queue goes back into the box, unless it has begun meanwhile. */
  async #takeBack(messages: readonly Message[], withdrawing: Promise<void>): Promise<void> {
    for (const { id } of messages) this.#takenBack.add(id);
    try {
      await withdrawing;
    } catch (error) {
      this.problem = describe(error, this.#words);
    }
  }

  #onUnqueued(id: string, reason: string): void {
    const message = this.#seenQueued.get(id);
    this.#outbox.remove(id);
    this.#seenQueued.delete(id);
    if (!message) return;
    if (reason === "lost") this.#outbox.put({ ...message, id: randomId(), problem: this.#words.lost });
    if (this.#takenBack.delete(id) && reason === "withdrawn") void this.#composer?.restore(message);
  }

  #onDrag = (event: DragEvent): void => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault(); // Or the browser would leave the page to show the file.
    this.isDragging = event.type === "dragover";
    const editor = event.composedPath().find((part) => part instanceof ComposerElement);
    if (event.type === "drop") (editor ?? this.#composer)?.attach(event.dataTransfer.files);
  };

  #stop = (): void => {
    this.problem = undefined;
    this.focus();
    void this.#takeBack(this.#chat.getSnapshot().queued, this.#chat.cancel());
  };
}
