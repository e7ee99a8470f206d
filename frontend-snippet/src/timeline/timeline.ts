/** The page of `thinkwire view`: every channel in a store, and its runs as waterfalls. */

import { html, LitElement, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";

import { Channels, sidebarStyles } from "../channels.js";
import { type ChannelInfo, Chat, type Run, type StepKind } from "../client.js";
import { inline } from "../format.js";
import { icon } from "../icons.js";
import { theme } from "../theme.js";
import { timelineStyles } from "./styles.js";
import { precise, tokens, waterfall } from "./waterfall.js";

const KINDS: StepKind[] = ["chain", "llm", "tool", "retriever"];
const LIST_INTERVAL = 2000;
const BAR_INTERVAL = 200;

function flip<T>(set: Set<T>, item: T): void {
  if (!set.delete(item)) set.add(item);
}

class TimelineElement extends LitElement {
  static override styles = [theme, sidebarStyles, timelineStyles];

  readonly #channels = new Channels(this, ".");
  #kinds = new Set(KINDS);
  #openSteps = new Set<string>();
  /** The user's own choices. Otherwise the newest run is the open one. */
  #openRuns = new Map<string, boolean>();
  #watching: { channel: string; chat: Chat; stop: () => void } | undefined;

  get #runs(): readonly Run[] {
    return this.#watching?.chat.getSnapshot().runs ?? [];
  }

  override connectedCallback(): void {
    super.connectedCallback();
    setInterval(() => document.hidden || this.#channels.refresh(), LIST_INTERVAL);
    setInterval(() => this.#runs.some((run) => run.status === "running") && this.requestUpdate(), BAR_INTERVAL);
  }

  protected override willUpdate(): void {
    const [newest] = this.#channels.list;
    if (!this.#channels.current && newest) this.#channels.open(newest.id, { replace: true });
    const channel = this.#channels.current;
    if (!channel || channel === this.#watching?.channel) return;
    this.#watching?.stop();
    const chat = new Chat({ url: ".", channel });
    this.#watching = { channel, chat, stop: chat.subscribe(() => this.requestUpdate()) };
  }

  override render() {
    const { list, hasMore, showMore, current } = this.#channels;
    return html`
      <nav aria-label="Channels">
        <h1>thinkwire timeline</h1>
        <ul>${list.map((channel) => this.#entry(channel))}</ul>
        ${hasMore ? html`<button class="quiet" @click=${showMore}>Show more</button>` : nothing}
      </nav>
      <main>${current ? this.#channel(current) : html`<p class="empty">This store has no channels yet.</p>`}</main>
    `;
  }

  #entry({ id, title, status, updated_at }: ChannelInfo) {
    const channels = this.#channels;
    return html`<li>
      <a href=${channels.href(id)} aria-current=${id === channels.current ? "page" : "false"}
        @click=${(event: MouseEvent) => channels.follow(event, id)}>
        <span>${status === "idle" ? nothing : icon(status)} ${title ?? id}</span>
        <small>${status} · ${new Date(updated_at).toLocaleString()}</small>
      </a>
    </li>`;
  }

  #channel(id: string) {
    const runs = this.#runs;
    const failed = runs.find((run) => run.error || run.steps.some((step) => step.error));
    const filter = (kind: StepKind) => html`<label class=${kind}>
      <input type="checkbox" .checked=${this.#kinds.has(kind)} @change=${() => this.#change(() => flip(this.#kinds, kind))} />${kind}
    </label>`;
    return html`
      <div class="toolbar">
        <h2>${id}</h2>
        ${this.#watching?.chat.getSnapshot().connection === "reconnecting" ? html`<span role="status">Reconnecting…</span>` : nothing}
        ${KINDS.map(filter)}
        <button ?disabled=${!failed} @click=${() => failed && this.#showError(failed)}>First error</button>
      </div>
      <div class="runs">${repeat(runs.toReversed(), (run) => run.id, (run, index) => this.#run(run, index === 0))}</div>
    `;
  }

  #run(run: Run, isNewest: boolean) {
    const open = this.#openRuns.get(run.id) ?? isNewest;
    const channel = this.#channels.list.find(({ id }) => id === this.#channels.current);
    const status = run.status === "running" && channel?.status === "lost" ? "lost" : run.status;
    const count = (kind: StepKind) => run.steps.filter((step) => step.kind === kind).length;
    const counts = KINDS.slice(1).filter(count).map((kind) => `${count(kind)} ${kind}`);
    const took = precise((run.ended_at ?? Date.now()) - run.started_at);
    const facts = [status, took, ...counts, run.usage && tokens(run.usage), new Date(run.started_at).toLocaleTimeString()];
    const toggleStep = (id: string) => this.#change(() => flip(this.#openSteps, id));
    return html`<section class="run" id="run-${run.id}">
      <button class="head" aria-expanded=${open} @click=${() => this.#change(() => this.#openRuns.set(run.id, !open))}>
        ${icon(status)}<b>${run.message?.text || run.message?.files?.[0]?.name || run.name || run.id}</b>
        <span class="meta">${facts.filter(Boolean).join(" · ")}</span>
      </button>
      ${open ? [waterfall(run, this.#kinds, this.#openSteps, toggleStep), this.#outcome(run)] : nothing}
    </section>`;
  }

  #outcome({ questions, notes, replies, error }: Run) {
    const lines = [
      ...questions.map((q) => ["question", `${q.text} → ${inline(q.answer) || (q.outcome ?? "open")}`]),
      ...notes.filter((note) => note.type === "warning").map((note) => ["warning", note.message]),
      ["error", error && `${error.code}: ${error.message}`],
      ...replies.flatMap(({ text, data, sources = [], files = [] }) => [
        ["reply", text],
        ["data", inline(data)],
        ...[...sources.map((source) => ["source", inline(source)]), ...files.map((file) => ["file", inline(file)])],
      ]),
    ].filter(([, text]) => text);
    return lines.length ? html`<dl class="stored">${lines.map(([name, text]) => html`<dt>${name}</dt><dd>${text}</dd>`)}</dl>` : nothing;
  }

  #change(edit: () => unknown): void {
    edit();
    this.requestUpdate();
  }

  async #showError(run: Run): Promise<void> {
    const step = run.steps.find(({ error }) => error);
    this.#change(() => this.#openRuns.set(run.id, true));
    if (step) {
      this.#kinds.add(step.kind);
      this.#openSteps.add(step.id);
    }
    await this.updateComplete;
    const target = this.shadowRoot!.getElementById(step ? `step-${step.id}` : `run-${run.id}`);
    target?.scrollIntoView({ block: "center" });
    target?.querySelector("button")?.focus({ preventScroll: true });
  }
}

customElements.define("thinkwire-timeline", TimelineElement);
