"""Closing a run whose worker has died."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from thinkwire import events as ev
from thinkwire.log.edits import Draft
from thinkwire.log.state import Lease
from thinkwire.runs.transitions.orphans import WORKER_LOST, give_up, orphan
from thinkwire.runs.transitions.questions import withdraw_questions
from thinkwire.runs.transitions.queue import unqueue

_MOST_CRASHES = 2
"""It may be the turn itself that kills its workers."""


@dataclass
class Leftovers:
    """What a lost run's events say that its end has to account for."""

    open_steps: dict[str, ev.StepStart] = field(default_factory=dict)
    usage: ev.Usage | None = None

    def take(self, event: ev.RunEvent) -> None:
        if isinstance(event, ev.StepStart):
            self.open_steps[event.step_id] = event
        elif isinstance(event, ev.StepEnd):
            self.open_steps.pop(event.step_id, None)
        if isinstance(event, ev.LlmEnd) and event.usage:
            self.usage = event.usage.plus(self.usage)


def fence_off(draft: Draft, run_id: str) -> int | None:
    """Shut out a lapsed run's worker. Returns where its events begin, or `None` if it is alive."""
    lease = draft.state.runs.get(run_id)
    if lease is None or (lease.until > draft.now and not lease.lost):
        return None
    lease.lost = True
    return lease.after


def close_lost_run(draft: Draft, run_id: str, left: Leftovers) -> None:
    open_steps = list(left.open_steps.values())
    lease = draft.state.runs.get(run_id)
    if lease is None or not lease.lost:
        return
    if lease.orphaned:
        give_up(draft, run_id)
    elif _may_go_on(lease, open_steps):
        assert lease.handover
        lease.handover.crashes += 1
        for start in reversed(open_steps):
            draft.emit(_end_of(start, "paused"))
        orphan(draft, run_id, "worker_lost", left.usage)
    elif lease.place:
        unqueue(draft, run_id, "lost")
    else:
        del draft.state.runs[run_id]
        if not lease.ended:
            withdraw_questions(draft, run_id)
            for start in reversed(open_steps):
                draft.emit(_end_of(start, "cancelled"))
            end = ev.RunEnd(run_id=run_id, status="failed", usage=left.usage, error=WORKER_LOST)
            draft.end_run(end)


def _may_go_on(lease: Lease, open_steps: Sequence[ev.StepStart]) -> bool:
    """As far as the log can tell. It lags, so the checkpoint has the last word."""
    handover = lease.handover
    if handover is None or handover.has_hidden_effects or lease.stop:
        return False
    tools = {start.name for start in open_steps if isinstance(start, ev.ToolStart)}
    is_repeatable = tools <= set(handover.repeatable_tools)
    return bool(lease.place) or (is_repeatable and handover.crashes + 1 < _MOST_CRASHES)


def _end_of(start: ev.StepStart, status: ev.StepStatus) -> ev.StepEnd:
    """Never `error`, which would void the text that the user has already read."""
    fields: dict[str, Any] = {"run_id": start.run_id, "step_id": start.step_id}
    match start:
        case ev.LlmStart():
            return ev.LlmEnd(status="cancelled", **fields)
        case ev.ToolStart():
            return ev.ToolEnd(status=status, tool_call_id=start.tool_call_id, **fields)
        case ev.RetrieverStart():
            return ev.RetrieverEnd(status=status, count=0, **fields)
    return ev.ChainEnd(status=status, **fields)
