/** The page at the mount's root: the conversation that the URL names, and a list of earlier ones. */

import { css, html, LitElement, nothing } from "lit";

import { Channels, sidebarStyles } from "../channels.js";
import { Chat, type ChannelEvent, type ChannelInfo } from "../client.js";
import { isSignedOut, randomId } from "../http.js";
import { icon } from "../icons.js";
import { theme } from "../theme.js";
import { type ChatElement, defaultUrl } from "./chat.js";
import { defaultStrings as words } from "./strings.js";
import { describe } from "./submitting.js";

const styles = css`
  thinkwire-chat { flex: 1; height: auto; min-height: 0; }
  header { display: flex; gap: 0.4rem; align-items: center; height: 3rem; padding-inline: 1rem; }
  h1 { flex: 1; }
  .new { display: flex; gap: 0.5em; align-items: center; }
  @media (hover: hover) { li button { opacity: 0; } }
  li:hover button, li:focus-within button, li:has([aria-current="page"]) button { opacity: 1; }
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
  static override properties = { notice: {}, suggestions: { type: Array }, listed: { type: Boolean }, menuOpen: { state: true } };

  notice = "";
  suggestions: string[] = [];
  /** Whether the server keeps a list of this user's conversations. */
  listed = false;
  private menuOpen = false;
  #channels = new Channels(this, defaultUrl, () => this.listed, () => this.#chatElement.chat.recheck());

  get #chatElement(): ChatElement {
    return this.renderRoot.querySelector("thinkwire-chat")!;
  }

  protected override willUpdate(): void {
    if (!this.#channels.current) this.#channels.open(randomId(), { replace: true });
  }

  protected override firstUpdated(): void {
    void this.#focusChat();
  }

  override render() {
    const { list, hasMore, showMore, current } = this.#channels;
    const newChat = html`<button class="new" @click=${this.#startOver}>${icon("plus")}${words.newChat}</button>`;
    return html`
      <nav class=${this.menuOpen ? "shown" : ""} aria-label=${words.conversations} ?hidden=${!this.listed}
        @keydown=${({ key }: KeyboardEvent) => key === "Escape" && (this.menuOpen = false)}>
        ${newChat}
        <ul>${list.map((channel) => this.#entry(channel))}</ul>
        ${hasMore ? html`<button class="quiet" @click=${showMore}>${words.more}</button>` : nothing}
      </nav>
      <div class="scrim" @click=${() => (this.menuOpen = false)}></div>
      <main>
        <header>
          ${this.listed
            ? html`<button class="quiet menu" aria-label=${words.conversations} aria-expanded=${this.menuOpen}
                @click=${this.#openMenu}>${icon("menu")}</button>`
            : nothing}
          <h1>${document.title}</h1>
          ${this.listed ? nothing : newChat}
        </header>
        <thinkwire-chat .channel=${current} .suggestions=${this.suggestions} @thinkwire-event=${this.#onEvent}>
          ${this.notice ? html`<p slot="footer">${this.notice}</p>` : nothing}
        </thinkwire-chat>
      </main>
    `;
  }

  #entry({ id, title = words.untitled }: ChannelInfo) {
    const channels = this.#channels;
    const open = (event: MouseEvent) => {
      channels.follow(event, id);
      void this.#focusChat();
    };
    return html`<li>
      <a href=${channels.href(id)} dir="auto" aria-current=${id === channels.current ? "page" : "false"} @click=${open}>${title}</a>
      <button class="quiet" aria-label="${words.delete}: ${title}" @click=${() => this.#delete(id)}>${icon("trash")}</button>
    </li>`;
  }

  #onEvent = ({ detail }: CustomEvent<ChannelEvent>): void => {
    if (detail.type === "run_start" || detail.type === "reset") void this.#channels.refresh();
  };

  #openMenu = async (): Promise<void> => {
    this.menuOpen = true;
    await this.updateComplete;
    this.renderRoot.querySelector<HTMLElement>("nav button")?.focus();
  };

  #startOver = (): void => {
    this.#channels.open(randomId());
    void this.#focusChat();
  };

  async #focusChat(): Promise<void> {
    this.menuOpen = false;
    await this.#chatElement.updateComplete;
    this.#chatElement.focus();
  }

  async #delete(channel: string): Promise<void> {
    if (!confirm(words.confirmDelete)) return;
    try {
      await new Chat({ url: defaultUrl, channel }).delete();
    } catch (error) {
      if (isSignedOut(error)) this.#chatElement.chat.recheck();
      return alert(describe(error, words));
    }
    if (channel === this.#channels.current) this.#startOver();
    await this.#channels.refresh();
  }
}
