/** What became of a call that needed approval. */

import type { Question, Run, Step } from "../transcript.js";

export type DecisionType = "approve" | "edit" | "reject" | "respond";

export interface Approval {
  name: string;
  args: Record<string, unknown>;
  allowed_decisions: DecisionType[];
  tool_call_id?: string;
}

export interface Decision {
  type: DecisionType;
  message?: string;
  edited_action?: { args: Record<string, unknown> };
}

/** `approved` is for a call that is about to run, or whose step is hidden. */
export type Fate = "waiting" | "dropped" | "unsure" | "approved" | "running" | "ran" | "failed" | "stopped";

const FATES: Record<Step["status"], Fate> = { running: "running", paused: "running", ok: "ran", error: "failed", cancelled: "stopped" };

export function approvalIn({ kind, data }: Question): Approval | undefined {
  return kind === "approval" ? (data as Approval) : undefined;
}

function isFor(question: Question, step: Step): boolean {
  // Some models give every call the same id.
  return !!step.tool_call_id && step.tool_call_id === approvalIn(question)?.tool_call_id && step.started_at >= question.closed_at!;
}

export function decisionOn(step: Step, run: Run): Decision | undefined {
  const question = run.questions.findLast((question) => isFor(question, step));
  return question?.outcome === "dismissed" ? { type: "reject" } : (question?.answer as Decision | undefined);
}

/** For a call that the user let through. None runs until all of its pause's questions are answered. */
export function fateOf(question: Question, run: Run): Fate {
  const step = run.steps.find((step) => isFor(question, step));
  if (step) return FATES[step.status];
  const pause = run.status === "paused" ? run.questions.filter(({ asked_at }) => asked_at >= run.ended_at!) : [];
  if (pause.includes(question)) return pause.some(dropsItsPause) ? "dropped" : "waiting";
  return run.status === "cancelled" || run.error ? "unsure" : "approved";
}

function dropsItsPause(question: Question): boolean {
  const approval = approvalIn(question);
  const needsAnswer = approval ? !approval.allowed_decisions.includes("reject") : !!question.schema;
  return question.outcome === "cancelled" || (question.outcome === "dismissed" && needsAnswer);
}
