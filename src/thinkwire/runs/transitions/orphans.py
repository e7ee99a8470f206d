"""Turns whose worker has gone. Each keeps its lease until it is taken over or given up."""

from thinkwire import events as ev
from thinkwire.errors import ShutDown
from thinkwire.ids import fresh_id
from thinkwire.log.edits import Draft
from thinkwire.log.state import Handover, Progress
from thinkwire.runs.transitions.questions import withdraw_questions
from thinkwire.runs.transitions.queue import unqueue

ORPHAN_SECONDS = 3600
"""After this long, nobody expects the agent to carry on and act."""

WORKER_LOST = ev.Error("worker_lost", "The server that was working on this stopped responding.")
_SHUTDOWN = ev.Error("shutdown", str(ShutDown()))


def note_progress(draft: Draft, run_id: str, progress: Progress) -> None:
    lease = draft.state.lease_of(run_id)
    if lease and lease.handover:
        lease.handover.progress = progress


def note_hidden_effects(draft: Draft, run_id: str, has_any: bool) -> None:
    lease = draft.state.lease_of(run_id)
    if lease and lease.handover:
        lease.handover.has_hidden_effects = has_any


def orphan(draft: Draft, run_id: str, why: ev.Interruption, usage: ev.Usage | None) -> None:
    """Its questions stay open."""
    lease = draft.state.runs[run_id]
    lease.orphaned = why
    lease.lost = False
    lease.until = draft.now + ORPHAN_SECONDS
    if not lease.place:
        draft.end_run(ev.RunEnd(run_id=run_id, status="paused", usage=usage, interrupted=why))


def take_over_queued(draft: Draft, run_id: str) -> bool:
    """For a queued turn. Returns false if another worker came first, or it was withdrawn."""
    lease = draft.state.orphans().get(run_id)
    if lease is None or lease.lost:
        return False
    lease.orphaned = None
    lease.until = draft.lease_end
    return True


def give_up(draft: Draft, run_id: str, *, is_stopped: bool = False) -> None:
    """End it as if it could never have moved. Its run has ended, so that takes one more."""
    state = draft.state
    lease = state.orphans().get(run_id)
    if lease is None:
        return
    if lease.place:
        unqueue(draft, run_id, "lost")
        return
    del state.runs[run_id]
    end = ev.RunEnd(run_id=fresh_id(), status="cancelled")
    if not is_stopped and lease.orphaned == "shutdown":
        end.error = _SHUTDOWN
    elif not is_stopped:
        end.status = "failed"
        end.error = WORKER_LOST
    state.last_turn = end.run_id
    draft.emit(ev.RunStart(run_id=end.run_id, resumes=run_id, turn=True))
    withdraw_questions(draft, run_id)
    draft.end_run(end)


def give_up_others(draft: Draft, app: Handover | None) -> None:
    """A new turn does not wait for those that its own app can't continue."""
    for run_id, lease in draft.state.orphans().items():
        if not (lease.handover and lease.handover.is_for(app)):
            give_up(draft, run_id)


def stop_orphaned_turn(draft: Draft) -> None:
    for run_id, lease in draft.state.orphans().items():
        if not lease.place:
            give_up(draft, run_id, is_stopped=True)
