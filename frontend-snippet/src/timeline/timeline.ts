/** The page of `thinkwire view`: every channel in a store, and its runs as waterfalls. */

import { html, LitElement, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";

import { Address } from "../address.js";
import { Chat, type Run, type StepKind } from "../client.js";
import { FocusRescue } from "../focus.js";
import { inline } from "../format.js";
import { icon } from "../icons.js";
import { Polling } from "../polling.js";
import { sidebarStyles } from "../sidebar.js";
import { theme } from "../theme.js";
import { closedAsLost, failuresIn } from "./failures.js";
import { filters, find, isFiltered, rows } from "./list.js";
import { timelineStyles } from "./styles.js";
import { precise, tokens, waterfall } from "./waterfall.js";

const KINDS: StepKind[] = ["chain", "llm", "tool", "retriever"];
const PAGE = 50;
const LIST_INTERVAL = 1500;
const BAR_INTERVAL = 200;

function flip<T>(set: Set<T>, item: T): void {
  if (!set.delete(item)) set.add(item);
}

class TimelineElement extends LitElement {
  static override styles = [theme, sidebarStyles, timelineStyles];

  #limit = PAGE;
  readonly #address = new Address(this, () => this.#onNavigation());
  readonly #list = new Polling(this, () => find(this.#address, this.#limit), () => LIST_INTERVAL);
  #kinds = new Set(KINDS);
  #openSteps = new Set<string>();
  /** The user's own choices. Otherwise only the likeliest run is open, and any that runs. */
  #openRuns = new Map<string, boolean>();
  #watching: { channel: string; chat: Chat; stop: () => void } | undefined;
  /** The run and step of the address, once they have been brought into view. */
  #revealed = "";
  #shownFailures = 0;

  get #runs(): readonly Run[] {
    const runs = this.#watching?.chat.getSnapshot().runs ?? [];
    const row = this.#list.value?.current;
    return row?.status === "lost" && row.id === this.#watching?.channel ? runs.map((run) => closedAsLost(run, row.updated_at)) : runs;
  }

  get #place(): string {
    return ["c", "run", "step"].map((name) => this.#address.get(name)).join();
  }

  get #linkedRun(): Run | undefined {
    const runId = this.#address.get("run");
    const stepId = this.#address.get("step");
    return this.#runs.find((run) => (runId ? [run.id, ...(run.resumed_as ?? [])].includes(runId) : run.steps.some(({ id }) => id === stepId)));
  }

  override connectedCallback(): void {
    super.connectedCallback();
    new FocusRescue(this, () => this.renderRoot.querySelector<HTMLElement>("nav li:last-child a")?.focus());
    setInterval(() => this.#runs.some((run) => run.status === "running") && this.requestUpdate(), BAR_INTERVAL);
  }

  #onNavigation(): void {
    this.requestUpdate();
    void this.#list.refresh();
  }

  protected override willUpdate(): void {
    const newest = this.#list.value?.channels[0];
    if (!this.#address.get("c") && newest) this.#address.go({ c: newest.id }, { replace: true });
    const channel = this.#address.get("c");
    if (channel && channel !== this.#watching?.channel) {
      this.#watching?.stop();
      const chat = new Chat({ url: ".", channel });
      this.#watching = { channel, chat, stop: chat.subscribe(() => this.requestUpdate()) };
      this.#shownFailures = 0;
    }
    const linked = this.#revealed !== this.#place && this.#linkedRun;
    if (linked) void this.#reveal(linked);
  }

  async #reveal(run: Run): Promise<void> {
    const step = run.steps.find(({ id }) => id === this.#address.get("step"));
    this.#revealed = this.#place;
    this.#openRuns.set(run.id, true);
    if (step) this.#kinds.add(step.kind);
    if (step) this.#openSteps.add(step.id);
    await this.updateComplete;
    const target = this.shadowRoot!.getElementById(step ? `step-${step.id}` : `run-${run.id}`);
    target?.scrollIntoView({ block: "center" });
    target?.querySelector("button")?.focus({ preventScroll: true });
  }

  override render() {
    const found = this.#list.value;
    const showMore = () => {
      this.#limit += PAGE;
      void this.#list.refresh();
    };
    return html`
      <nav aria-label="Channels">
        <h1>thinkwire timeline</h1>
        ${filters(this.#address)}
        ${this.#list.error ? html`<small class="bad" role="alert">The store can't be reached.</small>` : nothing}
        ${found && rows(found, this.#address)}
        ${found && found.count > found.channels.length ? html`<button class="quiet" @click=${showMore}>Show more</button>` : nothing}
      </nav>
      <main>${this.#main()}</main>
    `;
  }

  #main() {
    const found = this.#list.value;
    const id = this.#address.get("c");
    const { loaded, error } = this.#watching?.chat.getSnapshot() ?? {};
    const instead = (text: string) => html`<p class="empty">${text}</p>`;
    if (!id) return found && instead(isFiltered(this.#address) ? "No channel matches." : "This store has no channels yet.");
    if (error) return instead(error.message);
    return loaded && !this.#runs.length ? instead(`The channel ${id} was not found.`) : this.#channel(id, !!loaded);
  }

  #channel(id: string, isLoaded: boolean) {
    const runs = this.#runs;
    const failures = failuresIn(runs);
    const next = this.#shownFailures % failures.length;
    const showFailure = () => {
      const { run, step } = failures[next]!;
      this.#shownFailures++;
      this.#revealed = "";
      this.#address.go({ run: run.id, step: step?.id }, { replace: true });
    };
    const filter = (kind: StepKind) => html`<label class=${kind}>
      <input type="checkbox" .checked=${this.#kinds.has(kind)} @change=${() => this.#change(() => flip(this.#kinds, kind))} />${kind}
    </label>`;
    const likeliest = this.#linkedRun ?? this.#likeliest(runs);
    const row = this.#list.value?.current;
    const missing = isLoaded && this.#missing();
    return html`
      <div class="toolbar">
        <h2>${row?.id === id ? [row.user, row.name].filter(Boolean).join(" / ") : id}</h2>
        ${this.#watching?.chat.getSnapshot().connection === "reconnecting" ? html`<span role="status">Reconnecting…</span>` : nothing}
        ${KINDS.map(filter)}
        <button ?disabled=${!failures.length} @click=${showFailure}>${next ? "Next error" : "First error"}</button>
      </div>
      <div class="runs">
        ${missing ? html`<p class="bad" role="alert">That ${missing} was not found in this channel.</p>` : nothing}
        ${repeat(runs.toReversed(), (run) => run.id, (run) => this.#run(run, run === likeliest))}
      </div>
    `;
  }

  #missing(): "run" | "step" | undefined {
    const run = this.#linkedRun;
    const stepId = this.#address.get("step");
    if (this.#address.get("run") && !run) return "run";
    return stepId && !run?.steps.some(({ id }) => id === stepId) ? "step" : undefined;
  }

  /** The newest that the filters are about. */
  #likeliest(runs: readonly Run[]): Run | undefined {
    const words = this.#address.get("text").toLowerCase().split(/\s+/);
    const has = (run: Run) => {
      const text = [run.id, run.message?.text, run.answer, inline(run.error), ...run.steps.map(({ name }) => name)].join().toLowerCase();
      return words.every((word) => text.includes(word));
    };
    return runs.findLast(({ status }) => status === this.#address.get("outcome")) ?? runs.findLast(has) ?? runs.at(-1);
  }

  #run(run: Run, isLikeliest: boolean) {
    const open = this.#openRuns.get(run.id) ?? (isLikeliest || run.status === "running");
    const count = (kind: StepKind) => run.steps.filter((step) => step.kind === kind).length;
    const counts = KINDS.slice(1).filter(count).map((kind) => `${count(kind)} ${kind}`);
    const took = precise((run.ended_at ?? Date.now()) - run.started_at);
    const status = run.interrupted ? `waiting for a worker (${run.interrupted})` : run.status;
    const thumbs = run.feedback && (run.feedback.score > 0 ? "thumbs up" : "thumbs down");
    const facts = [status, thumbs, took, ...counts, run.usage && tokens(run.usage), new Date(run.started_at).toLocaleTimeString()];
    const toggleRun = () => {
      this.#openRuns.set(run.id, !open);
      this.#pointAt(open ? undefined : run.id);
    };
    const toggleStep = (id: string) => {
      this.#openRuns.set(run.id, true);
      flip(this.#openSteps, id);
      this.#pointAt(run.id, this.#openSteps.has(id) ? id : undefined);
    };
    return html`<section class="run" id="run-${run.id}">
      <button class="head" aria-expanded=${open} @click=${toggleRun}>
        ${icon(run.status)}<b dir="auto">${run.message?.text || run.message?.files?.[0]?.name || run.name || run.id}</b>
        <span class="meta">${facts.filter(Boolean).join(" · ")}</span>
      </button>
      ${open ? [waterfall(run, this.#kinds, this.#openSteps, toggleStep), this.#outcome(run)] : nothing}
    </section>`;
  }

  /** The address follows what the user is looking at, so that it can be copied. */
  #pointAt(run: string | undefined, step?: string): void {
    this.#address.go({ run, step }, { replace: true });
    this.#revealed = this.#place;
  }

  #outcome({ questions, notes, replies, error, feedback, trace_id }: Run) {
    const lines = [
      ...questions.map((q) => ["question", `${q.text} → ${inline(q.answer) || (q.outcome ?? "open")}`]),
      ...notes.filter((note) => note.type === "warning").map((note) => ["warning", note.message]),
      ["error", error && `${error.code}: ${error.message}`],
      ...replies.flatMap(({ text, data, sources = [], files = [] }) => [
        ["reply", text],
        ["data", inline(data)],
        ...[...sources.map((source) => ["source", inline(source)]), ...files.map((file) => ["file", inline(file)])],
      ]),
      ["comment", feedback?.comment],
      ["trace", trace_id],
    ].filter(([, text]) => text);
    return lines.length ? html`<dl class="stored">${lines.map(([name, text]) => html`<dt>${name}</dt><dd>${text}</dd>`)}</dl>` : nothing;
  }

  #change(edit: () => unknown): void {
    edit();
    this.requestUpdate();
  }
}

customElements.define("thinkwire-timeline", TimelineElement);
