/** What a closed card says. */

import { html, nothing } from "lit";

import { block, humanize, isRecord } from "../format.js";
import { icon } from "../icons.js";
import type { Question, Run } from "../transcript.js";
import { approvalIn, type Decision, fateOf } from "./approvals.js";
import { nameOf } from "./form/chosen.js";
import type { Strings } from "./strings.js";

export function facts(entries: [string, unknown][]) {
  if (!entries.length) return nothing;
  const fact = ([key, value]: [string, unknown]) => html`<dt>${humanize(key)}</dt><dd dir="auto">${block(value)}</dd>`;
  return html`<dl class="facts" tabindex="0">${entries.map(fact)}</dl>`;
}

function verdict(mark: Parameters<typeof icon>[0], text: string) {
  return html`<p class="outcome given">${icon(mark)}<span dir="auto">${text}</span></p>`;
}

export function outcomeView(question: Question, run: Run, strings: Strings): unknown {
  const { outcome, answer } = question;
  const approval = approvalIn(question);
  if (approval) {
    const args = (answer as Decision | undefined)?.edited_action?.args ?? approval.args;
    return [facts(Object.entries(args)), decisionView(question, run, strings)];
  }
  if (outcome !== "answered") return html`<p class="outcome">${strings.outcomes[outcome!]}</p>`;
  const filled = isRecord(answer) && Object.entries(answer).map(([key, value]) => [key, nameOf(value, strings)] as [string, string]);
  return filled ? [facts(filled.filter(([, text]) => text)), verdict("ok", strings.submitted)] : verdict("ok", nameOf(answer, strings));
}

function decisionView(question: Question, run: Run, strings: Strings) {
  if (question.outcome !== "answered") return verdict("cancelled", question.outcome === "dismissed" ? strings.declined : strings.undecided);
  const { type, message } = question.answer as Decision;
  const decided = strings.decided[type];
  if (type === "reject" || type === "respond") return verdict("cancelled", [decided, message].filter(Boolean).join(": "));
  const fate = fateOf(question, run);
  if (fate === "waiting" || fate === "dropped" || fate === "unsure") return verdict(fate === "waiting" ? "waiting" : "cancelled", strings.fates[fate]);
  return verdict(fate === "failed" || fate === "stopped" ? "warning" : "ok", fate === "approved" ? decided : `${decided} · ${strings.fates[fate]}`);
}
