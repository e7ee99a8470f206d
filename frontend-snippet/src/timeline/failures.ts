/** What went wrong in a channel's runs. */

import type { Run, Step } from "../transcript.js";

export interface Failure {
  run: Run;
  step?: Step;
}

/** Those that ended a run come first. Then those that an agent got over. */
export function failuresIn(runs: readonly Run[]): Failure[] {
  const fatal: Failure[] = [];
  const recovered: Failure[] = [];
  for (const run of runs) {
    const failed = run.steps.filter(({ error }) => error);
    const cause = run.error && (failed.findLast(({ error }) => error!.message === run.error!.message) ?? run.steps.findLast(({ status }) => status === "cancelled"));
    if (run.error) fatal.push({ run, step: cause });
    recovered.push(...failed.filter((step) => step !== cause).map((step) => ({ run, step })));
  }
  return [...fatal, ...recovered];
}

/** As the next worker to look at it will close it. The timeline itself writes nothing. */
export function closedAsLost(run: Run, lastSeen: number): Run {
  if (run.status !== "running") return run;
  const ended_at = Math.max(lastSeen, ...run.steps.map((step) => step.ended_at ?? step.started_at));
  const steps = run.steps.map((step): Step => (step.status === "running" ? { ...step, status: "cancelled", ended_at, progress: undefined } : step));
  return { ...run, steps, ended_at, status: "failed", error: { code: "worker_lost", message: "Its worker stopped responding." } };
}
