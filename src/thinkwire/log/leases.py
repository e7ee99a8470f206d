"""Leases: a worker keeps its runs alive, and anyone closes those of a worker that died."""

from collections.abc import Collection
from dataclasses import dataclass

from thinkwire import events as ev
from thinkwire.log.state import Draft, State

_WORKER_LOST = ev.Error("worker_lost", "The server that was working on this stopped responding.")


@dataclass(frozen=True)
class Leases:
    seconds: float

    @property
    def term(self) -> float:
        # Short enough that a death is also noticed and announced within `seconds`.
        return self.seconds * 0.8

    @property
    def check_interval(self) -> float:
        return min(self.seconds / 10, 1)

    def due(self, state: State, ours: Collection[str]) -> float:
        """When `tend` next has work to do, by the store's clock."""
        renewal = self.term * 0.7
        times = (run.until - renewal * (id_ in ours) for id_, run in state.runs.items())
        return min(times, default=float("inf"))

    def tend(self, draft: Draft, ours: Collection[str], *, reap: bool) -> None:
        for run_id, run in list(draft.state.runs.items()):
            if run_id in ours:
                run.until = draft.now + self.term
            elif reap and run.until <= draft.now:
                del draft.state.runs[run_id]
                if not run.ended:
                    _close_lost_run(draft, run_id, run.after)


def _close_lost_run(draft: Draft, run_id: str, after: int) -> None:
    open_steps: dict[str, ev.StepStart] = {}
    for event in map(ev.decode, draft.history(after)):
        if isinstance(event, ev.StepStart) and event.run_id == run_id:
            open_steps[event.step_id] = event
        elif isinstance(event, ev.StepEnd) and event.run_id == run_id:
            open_steps.pop(event.step_id, None)
    draft.withdraw_all(run_id)
    for start in reversed(open_steps.values()):
        draft.emit(_cancelled(start))
    draft.emit(ev.RunEnd(run_id=run_id, status="failed", error=_WORKER_LOST))


def _cancelled(start: ev.StepStart) -> ev.StepEnd:
    """Not `error`, which would void the text that the user has already read."""
    run_id, step_id = start.run_id, start.step_id
    match start:
        case ev.LlmStart():
            return ev.LlmEnd(run_id=run_id, step_id=step_id, status="cancelled")
        case ev.ToolStart(tool_call_id=call):
            return ev.ToolEnd(run_id=run_id, step_id=step_id, status="cancelled", tool_call_id=call)
        case ev.RetrieverStart():
            return ev.RetrieverEnd(run_id=run_id, step_id=step_id, status="cancelled", count=0)
    return ev.ChainEnd(run_id=run_id, step_id=step_id, status="cancelled")
