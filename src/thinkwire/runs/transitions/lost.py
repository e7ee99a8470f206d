"""Closing a run whose worker has died."""

from collections.abc import Sequence
from typing import Any

from thinkwire import events as ev
from thinkwire.log.edits import Draft
from thinkwire.runs.transitions.questions import withdraw_questions
from thinkwire.runs.transitions.queue import unqueue

_WORKER_LOST = ev.Error("worker_lost", "The server that was working on this stopped responding.")


def fence_off(draft: Draft, run_id: str) -> int | None:
    """Shut out a lapsed run's worker. Returns where its events begin, or `None` if it is alive."""
    lease = draft.state.runs.get(run_id)
    if lease is None or (lease.until > draft.now and not lease.lost):
        return None
    lease.lost = True
    return lease.after


def close_lost_run(draft: Draft, run_id: str, open_steps: Sequence[ev.StepStart]) -> None:
    lease = draft.state.runs.get(run_id)
    if lease is None or not lease.lost:
        return
    if lease.place:
        unqueue(draft, run_id, "lost")
        return
    del draft.state.runs[run_id]
    if not lease.ended:
        withdraw_questions(draft, run_id)
        for start in reversed(open_steps):
            draft.emit(_cancelled(start))
        draft.emit(ev.RunEnd(run_id=run_id, status="failed", error=_WORKER_LOST))


def _cancelled(start: ev.StepStart) -> ev.StepEnd:
    """Not `error`, which would void the text that the user has already read."""
    fields: dict[str, Any] = {"run_id": start.run_id, "step_id": start.step_id}
    match start:
        case ev.LlmStart():
            return ev.LlmEnd(status="cancelled", **fields)
        case ev.ToolStart():
            return ev.ToolEnd(status="cancelled", tool_call_id=start.tool_call_id, **fields)
        case ev.RetrieverStart():
            return ev.RetrieverEnd(status="cancelled", count=0, **fields)
    return ev.ChainEnd(status="cancelled", **fields)
