/** A run as a waterfall of its steps. */

import { html, nothing } from "lit";
import { repeat } from "lit/directives/repeat.js";

import type { StepKind, ToolCall, Usage } from "../events.js";
import { block, duration, groupBy, isRecord } from "../format.js";
import { icon } from "../icons.js";
import type { Run, Step } from "../transcript.js";

const STORED = ["agent", "label", "args", "query", "input", "messages", "reasoning", "text", "tool_calls", "result", "count", "documents", "output", "error"] as const;

export function precise(milliseconds: number): string {
  return milliseconds < 1000 ? `${Math.max(Math.round(milliseconds), 0)} ms` : duration(milliseconds, 2);
}

export function tokens({ input_tokens, output_tokens, estimated }: Usage): string {
  return `${estimated ? "about " : ""}${input_tokens.toLocaleString()} in, ${output_tokens.toLocaleString()} out`;
}

/** The calls of each loop that was warned about: from its last call, all that repeat around it. */
function loopingSteps({ steps, notes }: Run): Set<Step> {
  const tools = steps.filter((step) => step.kind === "tool");
  const signature = (step?: Step) => JSON.stringify([step?.name, step?.args]);
  const looping = new Set<Step>();
  for (const note of notes) {
    if (note.type !== "warning" || note.code !== "loop_detected") continue;
    const last = tools.findIndex((step) => step.id === note.step_id);
    const stretches = [1, 2, 3, 4].map((length) => {
      const repeats = (index: number) => !!tools[index] && signature(tools[index]) === signature(tools[index - length]);
      let from = last;
      let to = last;
      while (repeats(from)) from--;
      while (repeats(to + 1)) to++;
      return last - from >= length ? tools.slice(from + 1 - length, to + 1) : [];
    });
    for (const step of stretches.reduce((a, b) => (b.length > a.length ? b : a))) looping.add(step);
  }
  return looping;
}

function inTreeOrder(steps: Step[]): [Step, number][] {
  const ids = new Set(steps.map(({ id }) => id));
  const children = groupBy(steps, ({ parent_id = "" }) => (ids.has(parent_id) ? parent_id : ""));
  const below = (id: string, depth: number): [Step, number][] =>
    (children.get(id) ?? []).flatMap((step) => [[step, depth], ...below(step.id, depth + 1)]);
  return below("", 0);
}

export function waterfall(run: Run, kinds: ReadonlySet<StepKind>, opened: ReadonlySet<string>, toggle: (id: string) => void) {
  const end = run.ended_at ?? Date.now();
  const share = (milliseconds: number) => `${(100 * milliseconds) / Math.max(end - run.started_at, 1)}%`;
  const looping = loopingSteps(run);

  const row = ([step, depth]: [Step, number]) => {
    const took = (step.ended_at ?? end) - step.started_at;
    const { first_token_ms: wait, usage } = step;
    const remarks = [usage && tokens(usage), wait !== undefined && `first token ${precise(wait)}`, step.progress];
    const waited = `${(100 * (wait ?? 0)) / Math.max(took, 1)}%`;
    // Set as a property, since the page's policy forbids the attribute.
    const bar = `left: ${share(step.started_at - run.started_at)}; width: ${share(took)}; --waited: ${waited}`;
    return html`<li id="step-${step.id}" class="${step.kind} ${step.status} ${looping.has(step) ? "looping" : ""}">
      <button class="line" aria-expanded=${opened.has(step.id)} @click=${() => toggle(step.id)}>
        <span class="name" .style=${`padding-inline-start: ${depth * 1.1}em`}>
          ${icon(step.status)}<span class="unseen">${step.status}</span>
          <span class="kind">${step.kind}</span><b>${step.name ?? step.model}</b>
          ${looping.has(step) ? html`<span class="badge">loop</span>` : nothing}
          <small>${remarks.filter(Boolean).join(" · ")}</small>
        </span>
        <span class="track">
          <span class="span" .style=${bar}></span>
        </span>
        <span class="took">${precise(took)}</span>
      </button>
      ${opened.has(step.id) ? details(step, run) : nothing}
    </li>`;
  };
  const shown = inTreeOrder(run.steps).filter(([step]) => kinds.has(step.kind));
  return html`<ol class="waterfall">${repeat(shown, ([step]) => step.id, row)}</ol>`;
}

function details(step: Step, run: Run) {
  const stored: [string, unknown][] = STORED.map((field) => [field, step[field]]);
  for (const note of run.notes) {
    if (note.type === "custom" && note.step_id === step.id) stored.push([note.name, note.data]);
  }
  const found = stored.filter(([, value]) => value !== undefined);
  if (!found.length) return html`<p class="stored">Nothing more was stored at this detail level.</p>`;
  return html`<dl class="stored">${found.map(([name, value]) => html`<dt>${name}</dt><dd>${valueView(name, value)}</dd>`)}</dl>`;
}

interface PromptMessage {
  role?: string;
  text?: string;
  tool_calls?: ToolCall[];
}

function valueView(name: string, value: unknown) {
  if (name === "messages" && Array.isArray(value)) return html`<ol class="prompt">${value.map(promptMessage)}</ol>`;
  if (name === "error" && isRecord(value)) return `${value.code}: ${value.message}`;
  if (name === "tool_calls" && Array.isArray(value)) return value.map(callView);
  return html`<pre dir="auto">${block(value)}</pre>`;
}

/** Where a long prompt was cut, a string stands in for the rest. */
function promptMessage(item: PromptMessage | string) {
  const { role = "", text, tool_calls = [] } = isRecord(item) ? (item as PromptMessage) : { text: String(item) };
  return html`<li data-role=${role}>
    <b>${role}</b>${text ? html`<p dir="auto">${text}</p>` : nothing}${Array.isArray(tool_calls) ? tool_calls.map(callView) : nothing}
  </li>`;
}

function callView(call: ToolCall | string) {
  return html`<pre>${typeof call === "string" ? call : `${call.name}(${JSON.stringify(call.args) ?? ""})`}</pre>`;
}
