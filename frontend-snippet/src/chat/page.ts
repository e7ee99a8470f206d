/** The page at the mount's root: the conversation that the URL names, and a list of earlier ones. */

import { css, html, LitElement, nothing } from "lit";
import { ref } from "lit/directives/ref.js";
import { repeat } from "lit/directives/repeat.js";

import { Address } from "../address.js";
import { Chat, type ChannelEvent, type ChannelInfo, type ChannelList, listChannels } from "../client.js";
import { FocusRescue } from "../focus.js";
import { isSignedOut, randomId } from "../http.js";
import { icon } from "../icons.js";
import { defaultUrl } from "../mount.js";
import { Polling } from "../polling.js";
import { sidebarStyles } from "../sidebar.js";
import { theme } from "../theme.js";
import type { ChatElement } from "./chat.js";
import { Drafts } from "./drafts.js";
import { defaultStrings as words } from "./strings.js";
import { describe } from "./submitting.js";

/** In milliseconds. A stream for the list would take another of a browser's six connections. */
const BUSY_INTERVAL = 2000;
const IDLE_INTERVAL = 8000;
const LIST_EVENTS = ["run_start", "run_end", "clarification_request", "clarification_resolved", "reset"];

const styles = css`
  thinkwire-chat { flex: 1; height: auto; min-height: 0; }
  header { display: flex; gap: 0.4rem; align-items: center; height: 3rem; padding-inline: 1rem; }
  h1 { flex: 1; }
  .new { display: flex; gap: 0.5em; align-items: center; }
  li a svg { margin-inline-end: 0.45em; vertical-align: -0.14em; }
  li [data-icon="waiting"] { color: var(--warn); stroke-width: 2.4; }
  li button.quiet { padding: 0.45em; }
  li form, li input { flex: 1; width: 100%; }
  li input { padding: 0.4em 0.6em; border: 0; border-radius: 8px; outline-offset: -2px; background: var(--background); }
  @media (hover: hover) { li:not(:hover, :focus-within, :has([aria-current="page"])) button { position: absolute; opacity: 0; pointer-events: none; } }
  .menu, .scrim { display: none !important; }
  @media (max-width: 44rem) {
    .menu { display: inline-flex !important; margin-inline-start: -0.5em; font-size: 1.15em; }
    nav { position: absolute; inset-block: 0; z-index: 2; display: none; }
    nav.shown { display: flex; }
    nav.shown + .scrim { position: absolute; inset: 0; z-index: 1; display: block !important; background: #0006; }
  }
`;

export class PageElement extends LitElement {
  static override styles = [theme, sidebarStyles, styles];
  static override properties = { notice: {}, suggestions: { type: Array }, listed: { type: Boolean }, menuOpen: { state: true }, renaming: { state: true } };

  notice = "";
  suggestions: string[] = [];
  /** Whether the server keeps a list of this user's conversations. */
  listed = false;
  private menuOpen = false;
  private renaming: string | undefined;
  #pages = 1;
  readonly #address = new Address(this, () => this.requestUpdate());
  readonly #list: Polling<ChannelList> = new Polling(
    this,
    () => this.#load(),
    (list) => (list?.channels.some(({ status }) => status === "running") ? BUSY_INTERVAL : IDLE_INTERVAL),
  );

  constructor() {
    super();
    new FocusRescue(this, () => void this.#focusEntry(undefined));
  }

  get #chatElement(): ChatElement {
    return this.renderRoot.querySelector("thinkwire-chat")!;
  }

  get #channels(): ChannelInfo[] {
    return isSignedOut(this.#list.error) ? [] : this.#list.value?.channels ?? [];
  }

  async #load(): Promise<ChannelList> {
    if (this.renaming && this.#list.value) return this.#list.value; // Its row must hold still.
    const found = new Map<string, ChannelInfo>();
    let next: string | undefined;
    for (let page = 0; this.listed && page < this.#pages && (next || !page); page++) {
      const list = await listChannels({ url: defaultUrl }, next).catch((error) => {
        if (isSignedOut(error)) this.#chatElement.chat.recheck(); // Which then says so.
        throw error;
      });
      for (const channel of list.channels) found.set(channel.id, channel);
      next = list.next;
    }
    return { channels: [...found.values()], next };
  }

  protected override willUpdate(): void {
    if (!this.#address.get("c")) this.#address.go({ c: randomId() }, { replace: true });
  }

  protected override firstUpdated(): void {
    void this.#focusChat();
  }

  override render() {
    const newChat = html`<button class="new" @click=${this.#startOver}>${icon("plus")}${words.newChat}</button>`;
    return html`
      <nav class=${this.menuOpen ? "shown" : ""} aria-label=${words.conversations} ?hidden=${!this.listed}
        @keydown=${({ key }: KeyboardEvent) => key === "Escape" && this.#closeMenu()}>
        ${newChat}
        <ul>${repeat(this.#channels, ({ id }) => id, (channel) => html`<li>${this.#entry(channel)}</li>`)}</ul>
        ${this.#list.value?.next ? html`<button class="quiet" @click=${this.#showMore}>${words.more}</button>` : nothing}
      </nav>
      <div class="scrim" @click=${this.#closeMenu}></div>
      <main>
        <header>
          ${this.listed
            ? html`<button class="quiet menu" aria-label=${words.conversations} aria-expanded=${this.menuOpen}
                @click=${this.#openMenu}>${icon("menu")}</button>`
            : nothing}
          <h1>${document.title}</h1>
          ${this.listed ? nothing : newChat}
        </header>
        <thinkwire-chat .channel=${this.#address.get("c")} .suggestions=${this.suggestions}
          @thinkwire-event=${this.#onEvent} @thinkwire-sent=${this.#list.refresh}>
          ${this.notice ? html`<p slot="footer">${this.notice}</p>` : nothing}
        </thinkwire-chat>
      </main>
    `;
  }

  #entry({ id, status, title = words.untitled }: ChannelInfo) {
    if (id === this.renaming) return this.#titleEditor(id, title);
    const open = (event: MouseEvent) => {
      this.#address.follow(event, { c: id });
      void this.#focusChat();
    };
    const mark = status === "running" || status === "waiting" ? status : undefined;
    return html`
      <a href=${this.#address.with({ c: id })} data-id=${id} dir="auto" aria-current=${id === this.#address.get("c") ? "page" : "false"}
        aria-label=${mark ? `${title} (${words[mark]})` : nothing} @click=${open}>${mark && icon(mark)}${title}</a>
      <button class="quiet" aria-label="${words.rename}: ${title}" @click=${() => (this.renaming = id)}>${icon("edit")}</button>
      <button class="quiet" aria-label="${words.delete}: ${title}" @click=${() => this.#delete(id)}>${icon("trash")}</button>`;
  }

  #titleEditor(id: string, title: string) {
    const finish = async (input: HTMLInputElement, { keeps = true, refocuses = true } = {}) => {
      if (this.renaming !== id) return;
      const written = input.value.trim();
      this.renaming = undefined;
      if (refocuses) void this.#focusEntry(id);
      if (keeps && written && written !== title) await this.#act(id, (chat) => chat.rename(written));
    };
    const onKey = (event: KeyboardEvent) => {
      if (event.isComposing || !["Enter", "Escape"].includes(event.key)) return;
      event.preventDefault();
      event.stopPropagation();
      void finish(event.target as HTMLInputElement, { keeps: event.key === "Enter" });
    };
    return html`<input dir="auto" maxlength="200" aria-label=${words.title} .defaultValue=${title} ${ref(select)} @keydown=${onKey}
      @blur=${({ target }: Event) => finish(target as HTMLInputElement, { refocuses: false })} />`;
  }

  #onEvent = ({ detail }: CustomEvent<ChannelEvent>): void => {
    if (LIST_EVENTS.includes(detail.type)) void this.#list.refresh();
  };

  #showMore = async (): Promise<void> => {
    const shown = this.#channels.length;
    this.#pages++;
    await this.#list.refresh();
    await this.#focusEntry((this.#channels[shown] ?? this.#channels.at(-1))?.id);
  };

  #openMenu = (): void => {
    this.menuOpen = true;
    void this.#focusEntry(undefined);
  };

  #closeMenu = (): void => {
    if (this.menuOpen) this.renderRoot.querySelector<HTMLElement>(".menu")?.focus();
    this.menuOpen = false;
  };

  #startOver = (): void => {
    this.#address.go({ c: randomId() });
    void this.#focusChat();
  };

  async #focusEntry(id: string | undefined): Promise<void> {
    await this.updateComplete;
    const entry = [...this.renderRoot.querySelectorAll("a")].find(({ dataset }) => dataset.id === id);
    (entry ?? this.renderRoot.querySelector<HTMLElement>("nav button"))?.focus();
  }

  async #focusChat(): Promise<void> {
    this.menuOpen = false;
    await this.updateComplete;
    await this.#chatElement.updateComplete;
    this.#chatElement.focus();
  }

  async #delete(id: string): Promise<void> {
    const place = this.#channels.findIndex((channel) => channel.id === id);
    const { viewer } = this.#chatElement.chat.getSnapshot();
    const erase = async (chat: Chat) => {
      await chat.delete();
      new Drafts(chat, viewer).clear();
      if (id === this.#address.get("c")) this.#startOver();
    };
    const isCurrent = id === this.#address.get("c");
    if (!confirm(words.confirmDelete)) return;
    await this.#act(id, erase);
    if (!isCurrent) await this.#focusEntry((this.#channels[place] ?? this.#channels.at(-1))?.id);
  }

  async #act(channel: string, action: (chat: Chat) => Promise<void>): Promise<void> {
    await action(new Chat({ url: defaultUrl, channel })).catch((error) => alert(describe(error, words)));
    await this.#list.refresh();
  }
}

function select(input?: Element): void {
  queueMicrotask(() => (input as HTMLInputElement | undefined)?.select());
}
