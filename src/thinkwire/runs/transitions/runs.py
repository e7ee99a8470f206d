"""Beginning, stopping and ending a run."""

import copy
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from thinkwire import events as ev
from thinkwire.capture.recall import ShownBefore
from thinkwire.log.edits import Draft
from thinkwire.log.state import (
    Lease,
    Pause,
    Progress,
    State,
    StoredQuestion,
    TurnStart,
)
from thinkwire.runs.transitions.orphans import give_up_others, orphan, stop_orphaned_turn
from thinkwire.runs.transitions.questions import (
    drop_all_pauses,
    drop_pause,
    open_question,
    pause_key,
    resolve,
    withdraw_questions,
)
from thinkwire.runs.transitions.queue import check_nobody_is_ahead, unqueue
from thinkwire.runs.transitions.titles import take_title


@dataclass(frozen=True)
class Beginning:
    """What a run that has just begun needs to know."""

    message: ev.Message | None
    resumes: bool
    state: State
    """As the run found it."""
    progress: Progress | None = None
    """Set if it takes a turn over from a worker that has gone."""

    @property
    def turn_id(self) -> str:
        """The id of the turn's first run."""
        assert self.state.turn
        return self.state.turn.run_id


@dataclass(frozen=True)
class Ending:
    event: ev.RunEnd
    questions: Sequence[StoredQuestion] = ()
    """Those of its pause."""
    thread_id: str = ""
    """Where it paused."""
    resumes_itself: bool = False
    shown: ShownBefore = field(default_factory=ShownBefore)
    recalled_calls: Collection[str] = ()
    """Calls from before an earlier pause. They stay shown if they were then."""
    intact_thread: str | None = None
    moves: bool = False
    """It was halted at a point from which another worker can go on."""


def begin_run(
    draft: Draft,
    run_id: str,
    name: str | None = None,
    message: ev.Message | None = None,
    resumes: Pause | None = None,
    *,
    is_turn: bool = False,
    trace_id: str | None = None,
) -> Beginning:
    state = draft.state
    found = Beginning(message, resumes is not None, copy.copy(state))
    state.intact_thread = None
    if message:
        take_title(state, message)
    is_interrupted = is_turn and any(place.interrupts for place in state.places().values())
    lease = state.runs[run_id] = Lease(
        after=draft.head,
        until=draft.lease_end,
        turn=is_turn,
        stop=is_interrupted or draft.is_being_deleted,
    )
    start = ev.RunStart(run_id=run_id, name=name, message=message, turn=is_turn and not message)
    start.trace_id = trace_id
    if resumes:
        lease.add(resumes)
        start.resumes = resumes.run_id
    draft.emit(start)
    return found


def begin_turn(
    draft: Draft,
    run_id: str,
    name: str | None = None,
    message: ev.Message | None = None,
    resumes: Pause | None = None,
    *,
    trace_id: str | None = None,
) -> Beginning:
    """A turn is a run that has the channel to itself, and supersedes every pause."""
    state = draft.state
    check_nobody_is_ahead(draft, run_id)
    if run_id in state.places():
        unqueue(draft, run_id, "started")
    drop_all_pauses(draft)
    for file_id in message.file_ids() if message else ():
        state.unsent.pop(file_id, None)
    if resumes is None or resumes.run_id != state.last_turn:
        state.turn = TurnStart(run_id, draft.head)
    state.last_turn = run_id
    found = begin_run(draft, run_id, name, message, resumes, is_turn=True, trace_id=trace_id)
    if state.unsaved_from is None:
        state.unsaved_from = state.runs[run_id].after
    return found


def begin_block_turn(draft: Draft, run_id: str, name: str | None, message: ev.Message) -> Beginning:
    """Its code goes on from the thread as it is, so a rewind after it would take it along."""
    give_up_others(draft, None)
    found = begin_turn(draft, run_id, name, message)
    draft.state.pending_rewinds = []
    return found


def continue_turn(
    draft: Draft, run_id: str, name: str | None, orphan_id: str, shown: ShownBefore, trace_id: str
) -> Beginning | None:
    """Resume an orphaned turn. `None` if another worker came first, or it was stopped."""
    state = draft.state
    lease = state.orphans().get(orphan_id)
    if lease is None or lease.lost or lease.handover is None:
        return None
    del state.runs[orphan_id]
    for question in state.questions_of(orphan_id):
        question.request.run_id = run_id
        question.is_inherited = True
    pause = Pause(orphan_id)
    pause.add(lease)
    pause.add(shown)
    state.last_turn = run_id
    found = begin_run(draft, run_id, name, resumes=pause, is_turn=True, trace_id=trace_id)
    return replace(found, progress=lease.handover.progress)


def use_up_pause(draft: Draft, run_id: str, thread_id: str) -> None:
    """A run has resumed a graph on this thread."""
    pause = draft.state.pauses.get(pause_key(thread_id))
    lease = draft.state.lease_of(run_id)
    if pause and lease:
        lease.add(pause)
        drop_pause(draft, pause_key(thread_id))


def announce_end(draft: Draft, end: ev.RunEnd, questions: Iterable[StoredQuestion] = ()) -> None:
    """Put out `run_end`. The lease stays until the run's code has returned."""
    if draft.state.is_writing(end.run_id):
        draft.state.runs[end.run_id].ended = True
        withdraw_questions(draft, end.run_id)
        for question in questions:
            open_question(draft, question)
        draft.end_run(end)


def close_run(draft: Draft, ending: Ending) -> ev.RunEnd:
    """One edit with its pause, or an answer could arrive while the run still counts as live."""
    state = draft.state
    end = ending.event
    lease = state.lease_of(end.run_id)
    if lease is None:
        return end
    if ending.moves and lease.handover and not lease.stop:
        orphan(draft, end.run_id, "shutdown", end.usage)
        return end
    if lease.place:
        unqueue(draft, end.run_id, "lost")
        return end
    if end.status == "paused" and lease.stop:
        end = ev.RunEnd(run_id=end.run_id, status="cancelled", usage=end.usage)
    if end.status == "paused":
        lease.shown_calls = [call for call in lease.shown_calls if call in ending.recalled_calls]
        for question in ending.questions:
            if question.request.errors:
                question.request.replaces = lease.question_ids.get(question.interrupt_id or "")
        pause = Pause(end.run_id, ending.resumes_itself)
        pause.add(lease)
        pause.add(ending.shown)
        drop_pause(draft, pause_key(ending.thread_id))
        state.pauses[pause_key(ending.thread_id)] = pause
    announce_end(draft, end, ending.questions if end.status == "paused" else ())
    del state.runs[end.run_id]
    is_alone = len(state.runs) == len(state.places())
    state.intact_thread = ending.intact_thread if is_alone else None
    if lease.turn and end.status == "completed":
        state.unsaved_from = None
    return end


def stop_everything(draft: Draft) -> None:
    for run_id in draft.state.places():
        unqueue(draft, run_id, "withdrawn")
    stop_orphaned_turn(draft)
    for lease in draft.state.runs.values():
        lease.stop = True
    for question in draft.state.questions.values():
        resolve(draft, question, "cancelled")
    drop_all_pauses(draft)
