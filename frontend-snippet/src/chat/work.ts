/** What the agent did in a run, as a tree of rows. */

import { html, nothing, type TemplateResult } from "lit";
import { repeat } from "lit/directives/repeat.js";

import { block, duration, groupBy, humanize, inline, isRecord } from "../format.js";
import { icon } from "../icons.js";
import { isLive, type Run, type Step } from "../transcript.js";
import { decisionOn } from "./approvals.js";
import type { Strings } from "./strings.js";

/** Counts up from `since`, by itself, so that nothing around it has to render. */
export class TimerElement extends HTMLElement {
  since = 0;
  #interval = 0;

  connectedCallback(): void {
    const tick = () => (this.textContent = duration(Date.now() - this.since));
    this.#interval = setInterval(tick, 100);
    tick();
  }

  disconnectedCallback(): void {
    clearInterval(this.#interval);
  }
}

export class Work {
  /** The model call whose text may yet become a reply, or that was stopped before it could. */
  readonly draft: Step | undefined;
  readonly #said: Set<string | undefined>;
  readonly #run: Run;
  readonly #strings: Strings;
  readonly #byId: Map<string, Step>;
  readonly #children: Map<string | undefined, Step[]>;

  constructor(run: Run, strings: Strings) {
    this.#run = run;
    this.#strings = strings;
    this.#byId = new Map(run.steps.map((step) => [step.id, step]));
    this.#children = groupBy(run.steps, (step) => this.#byId.get(step.parent_id ?? "")?.id);
    this.#said = new Set(run.replies.map(({ step_id }) => step_id));
    this.draft = this.#findDraft();
  }

  get isWaiting(): boolean {
    return this.#run.questions.some((question) => !question.outcome);
  }

  get isCurrent(): boolean {
    return isLive(this.#run) || this.isWaiting;
  }

  get isEmpty(): boolean {
    return !this.#run.progress && !this.#children.get(undefined)?.some((step) => this.#shows(step));
  }

  summary(): string {
    const { steps, questions, started_at, ended_at = started_at } = this.#run;
    if (this.isCurrent) return this.isWaiting ? this.#strings.waiting : this.#strings.working;
    let worked = ended_at - started_at;
    let countedTo = started_at;
    for (const { asked_at, closed_at = ended_at } of questions) {
      worked -= Math.max(Math.min(closed_at, ended_at) - Math.max(asked_at, countedTo), 0);
      countedTo = Math.max(countedTo, closed_at);
    }
    const counted = steps.filter((step) => isAction(step) && !this.#asks(step) && !this.#inAction(step));
    return this.#strings.worked(duration(worked, worked < 950 ? 1 : 0), counted.length);
  }

  render(): TemplateResult {
    const { progress } = this.#run;
    return html`${this.#list(undefined)}${progress ? html`<p class="progress">${progress}</p>` : nothing}`;
  }

  #findDraft(): Step | undefined {
    const { steps, status } = this.#run;
    if (status === "completed") return undefined;
    const last = steps.findLast((step) => step.text && !this.#inAction(step));
    if (!last || this.#said.has(last.id)) return undefined;
    // Text that more work follows, and that is no reply by then, was working text.
    const followed = steps.slice(steps.indexOf(last) + 1).some((step) => step.parent_id !== last.id);
    const outdated = this.#run.replies.some(({ said_at }) => said_at >= last.ended_at!);
    return (followed || outdated) && last.status === "ok" ? undefined : last;
  }

  /** Its text stands in the conversation, and so is not part of the work. */
  #speaks(step: Step): boolean {
    return step === this.draft || this.#said.has(step.id);
  }

  #inAction(step: Step): boolean {
    const parent = this.#byId.get(step.parent_id ?? "");
    return !!parent && (isAction(parent) || this.#inAction(parent));
  }

  /** A tool that only asks is shown by its card. */
  #asks(step: Step): boolean {
    const { args } = step;
    const text = isRecord(args) ? args.question : args;
    return this.#run.questions.some((question) => question.text === text);
  }

  #shows(step: Step): boolean {
    if (step.error) return true;
    if (isAction(step)) return !this.#asks(step);
    const children = this.#children.get(step.id);
    if (children?.some((child) => this.#shows(child))) return true;
    if (step.kind === "chain") return !children;
    return !!step.reasoning || (!this.#speaks(step) && (!!step.text || step.status === "running"));
  }

  #list(parentId: string | undefined): TemplateResult | typeof nothing {
    const steps = this.#children.get(parentId)?.filter((step) => this.#shows(step)) ?? [];
    if (!steps.length) return nothing;
    return html`<ul>${repeat(steps, (step) => step.id, (step) => html`<li>${this.#item(step)}</li>`)}</ul>`;
  }

  #item(step: Step): unknown {
    const inner = this.#list(step.id);
    if (step.kind === "llm") return [this.#thought(step), inner];
    if (step.kind !== "chain" || inner === nothing) return [this.#row(step), inner];
    if (step.name === "LangGraph") return html`<div class="unnamed">${inner}</div>`;
    return html`<details class="group" open>
      <summary>${icon("chevron")}${humanize(step.name ?? "")}</summary>
      ${inner}
    </details>`;
  }

  #thought(step: Step): unknown {
    if (step.status === "error") return this.#row(step);
    const text = this.#speaks(step) ? undefined : step.text;
    if (!step.text && !step.reasoning && step.status === "running") {
      return html`<p class="thinking">${this.#strings.thinking}</p>`;
    }
    const paragraph = (kind: string, text?: string) =>
      text && html`<thinkwire-markdown class=${kind} .strings=${this.#strings}
        .content=${[text, step.status === "running"]}></thinkwire-markdown>`;
    return [paragraph("reasoning", step.reasoning), paragraph("aside", text)];
  }

  #row(step: Step): TemplateResult {
    const strings = this.#strings;
    const title = step.label ?? (step.name ? humanize(step.name) : strings.modelCall);
    const decision = decisionOn(step, this.#run);
    const isRejected = decision?.type === "reject";
    const status = isRejected ? strings.decided.reject : strings[step.status];
    const given = decision?.edited_action?.args ?? step.args ?? step.query;
    const found = step.result ?? step.documents;
    const brief = isRecord(given) && Object.keys(given).length === 1 ? Object.values(given)[0] : given;
    const counted = step.status === "ok" && step.count !== undefined && strings.results(step.count);
    const gist = isRejected ? status : step.progress ?? (counted || inline(step.label ? step.result : brief).slice(0, 200));
    const line = html`${icon(isRejected ? "cancelled" : step.status)}<span class="unseen">${status}:</span>
      <span class="what"><span class="title">${title}</span> <span class="gist">${gist}</span></span>
      ${step.ended_at === undefined
        ? html`<thinkwire-timer class="time" aria-hidden="true" .since=${step.started_at}></thinkwire-timer>`
        : html`<span class="time">${duration(step.ended_at - step.started_at)}</span>`}`;
    const facts = Object.entries({
      [strings.arguments]: given,
      [strings.result]: found,
      [strings.error]: isRejected ? undefined : step.error?.message,
    }).filter(([, value]) => inline(value));
    if (!facts.length) return html`<div class="row">${line}</div>`;
    return html`<details class="step">
      <summary class="row">${line}</summary>
      <dl>${facts.map(([name, value]) => html`<dt>${name}</dt><dd><pre>${block(value)}</pre></dd>`)}</dl>
    </details>`;
  }
}

function isAction(step: Step): boolean {
  return step.kind === "tool" || step.kind === "retriever";
}
