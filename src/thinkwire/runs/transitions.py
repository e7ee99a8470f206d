"""Every edit that a run or a request makes to a channel's state. No I/O, and no other effect.

Each takes a `Draft`, and may be called again after a conflict. One that raises changes nothing.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec

from thinkwire import events as ev
from thinkwire.capture.recall import Decision, ShownBefore
from thinkwire.errors import ChannelBusy, QuestionClosed
from thinkwire.ids import digest
from thinkwire.log.edits import Draft
from thinkwire.log.state import ExpiryMarker, Lease, Pause, StoredQuestion, TurnStart
from thinkwire.log.voiding import void
from thinkwire.stores.contract import Blob

ERASURE_HOLD_SECONDS = 5
"""How long a delete keeps new turns out, should the deleting worker itself die."""

_TITLE_LENGTH = 80
_MOST_CORRECTIONS = 8
"""The next turn applies them. They pile up only where no turn ever does."""
_WORKER_LOST = ev.Error("worker_lost", "The server that was working on this stopped responding.")


def pause_key(thread_id: str) -> str:
    return digest(thread_id)


def question_mark(question_id: str) -> str:
    return digest("question", question_id)


# Beginning and ending a run.


@dataclass(frozen=True)
class Beginning:
    """What a run that has just begun needs to know of the state that it found."""

    intact_thread: str | None
    thread_tags: list[str] | None
    message: ev.Message | None
    resumes: bool
    corrections: dict[str, str | None]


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


def begin_run(
    draft: Draft,
    run_id: str,
    name: str | None = None,
    message: ev.Message | None = None,
    resumes: Pause | None = None,
) -> Beginning:
    state = draft.state
    found = Beginning(
        state.intact_thread,
        state.thread_tags,
        message,
        resumes is not None,
        dict(state.corrections),
    )
    state.intact_thread = None
    if message and not state.title:
        state.title = " ".join(message.text[:1000].split())[:_TITLE_LENGTH]
    state.runs[run_id] = Lease(
        after=draft.head,
        until=draft.lease_end,
        stop=state.deleting_until > draft.now,
    )
    if resumes:
        state.runs[run_id].add(resumes)
    paused_id = resumes.run_id if resumes else None
    draft.emit(ev.RunStart(run_id=run_id, name=name, message=message, resumes=paused_id))
    return found


def begin_turn(
    draft: Draft,
    run_id: str,
    name: str | None = None,
    message: ev.Message | None = None,
    resumes: Pause | None = None,
) -> Beginning:
    """A turn is a run that has the channel to itself, and supersedes every pause."""
    state = draft.state
    if state.deleting_until > draft.now or any(lease.turn for lease in state.runs.values()):
        raise ChannelBusy("This channel has a live turn. Wait for its end, or cancel it.")
    _drop_all_pauses(draft)
    if resumes is None or resumes.run_id != state.last_turn:
        state.turn = TurnStart(run_id, draft.head)
    state.last_turn = run_id
    found = begin_run(draft, run_id, name, message, resumes)
    state.runs[run_id].turn = True
    return found


def use_up_pause(draft: Draft, run_id: str, thread_id: str) -> None:
    """A run has resumed a graph on this thread."""
    pause = draft.state.pauses.get(pause_key(thread_id))
    lease = draft.state.lease_of(run_id)
    if pause and lease:
        lease.add(pause)
        _drop_pause(draft, pause_key(thread_id))


def announce_end(draft: Draft, end: ev.RunEnd, questions: Iterable[StoredQuestion] = ()) -> None:
    """Put out `run_end`. The lease stays until the run's code has returned."""
    if draft.state.is_writing(end.run_id):
        draft.state.runs[end.run_id].ended = True
        withdraw_questions(draft, end.run_id)
        for question in questions:
            _open_question(draft, question)
        draft.emit(end)


def close_run(draft: Draft, ending: Ending) -> ev.RunEnd:
    """One edit with its pause, or an answer could arrive while the run still counts as live."""
    state = draft.state
    end = ending.event
    lease = state.lease_of(end.run_id)
    if lease is None:
        return end
    if end.status == "paused" and lease.stop:
        end = ev.RunEnd(run_id=end.run_id, status="cancelled", usage=end.usage)
    if end.status == "paused":
        lease.shown_calls = [call for call in lease.shown_calls if call in ending.recalled_calls]
        pause = Pause(end.run_id, ending.resumes_itself)
        pause.add(lease)
        pause.add(ending.shown)
        _drop_pause(draft, pause_key(ending.thread_id))
        state.pauses[pause_key(ending.thread_id)] = pause
    announce_end(draft, end, ending.questions if end.status == "paused" else ())
    del state.runs[end.run_id]
    state.intact_thread = None if state.runs else ending.intact_thread
    return end


def stop_everything(draft: Draft) -> None:
    for lease in draft.state.runs.values():
        lease.stop = True
    for question in draft.state.questions.values():
        _resolve(draft, question, "cancelled")
    _drop_all_pauses(draft)


# What a run says.


def decide(draft: Draft, run_id: str, decision: Decision) -> None:
    if draft.state.is_writing(run_id):
        for event in decision(draft.state.runs[run_id]):
            if isinstance(event, ev.Withdrawn):
                withdraw_text(draft, event)
            else:
                draft.emit(event)


def withdraw_text(draft: Draft, event: ev.Withdrawn) -> None:
    if draft.state.is_writing(event.run_id):
        for content_id in dict.fromkeys(filter(None, (event.step_id, event.reply_id))):
            void(draft, content_id)
        draft.emit(event)


def store_blob(draft: Draft, run_id: str, blob: Blob) -> None:
    if draft.state.is_writing(run_id):
        draft.store_blob(blob)


def note_correction(draft: Draft, run_id: str, message_id: str, text: str | None) -> None:
    if draft.state.lease_of(run_id):
        corrections = draft.state.corrections | {message_id: text}
        draft.state.corrections = dict(list(corrections.items())[-_MOST_CORRECTIONS:])


def forget_corrections(draft: Draft, corrections: dict[str, str | None]) -> None:
    left = draft.state.corrections.items()
    draft.state.corrections = dict(item for item in left if item not in corrections.items())


# A run whose worker has died.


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


# Questions.


def ask(draft: Draft, question: StoredQuestion) -> bool:
    """Returns false if the run is no longer there to hear an answer."""
    if not draft.state.is_writing(question.request.run_id):
        return False
    _open_question(draft, question)
    return True


def answer(draft: Draft, question_id: str, value: Any, shown: Any) -> None:
    """The first answer wins. `None` dismisses the question."""
    question = draft.state.questions.get(question_id)
    if question is None or question.outcome:
        raise QuestionClosed("This question is already closed.")
    question.answer = value
    _resolve(draft, question, "dismissed" if value is None else "answered", shown)
    if value is None and not question.dismissal_resumes:
        for key, pause in list(draft.state.pauses.items()):
            if pause.run_id == question.request.run_id:
                _drop_pause(draft, key)


def expire_question(draft: Draft, question_id: str) -> None:
    if question_id in draft.state.questions:
        _resolve(draft, draft.state.questions[question_id], "expired")


def withdraw_question(draft: Draft, question_id: str) -> None:
    """Cancel it if it is open, and drop it with any answer that it holds."""
    if question_id in draft.state.questions:
        _resolve(draft, draft.state.questions.pop(question_id), "cancelled")


def withdraw_questions(draft: Draft, run_id: str) -> None:
    for question in draft.state.questions_of(run_id):
        withdraw_question(draft, question.request.question_id)


def _open_question(draft: Draft, question: StoredQuestion) -> None:
    question_id = question.request.question_id
    draft.emit(question.request)
    draft.mark(question_mark(question_id))
    draft.state.questions[question_id] = msgspec.structs.replace(question, offset=draft.head)


def _resolve(
    draft: Draft, question: StoredQuestion, outcome: ev.Outcome, shown: Any = None
) -> None:
    """Close a question, unless it is closed: the first outcome stands."""
    if question.outcome is None:
        question.outcome = outcome
        request = question.request
        draft.emit(
            ev.ClarificationResolved(
                run_id=request.run_id,
                question_id=request.question_id,
                outcome=outcome,
                answer=shown,
            )
        )


def _drop_pause(draft: Draft, key: str) -> None:
    if key in draft.state.pauses:
        withdraw_questions(draft, draft.state.pauses.pop(key).run_id)


def _drop_all_pauses(draft: Draft) -> None:
    for key in list(draft.state.pauses):
        _drop_pause(draft, key)


# Erasing a channel.


def hold_for_erasure(draft: Draft) -> tuple[str, str | None, int] | None:
    """Stop everything and keep new turns out, also of a channel that does not exist yet.

    Once no run can write a checkpoint any more, returns the proof that `erase_log` wants.
    """
    state = draft.state
    stop_everything(draft)
    if state.deleting_until < draft.now + ERASURE_HOLD_SECONDS / 2:
        state.deleting_until = draft.now + ERASURE_HOLD_SECONDS
    return _activity(draft) if all(lease.lost for lease in state.runs.values()) else None


def erase_log(draft: Draft, proof: tuple[str, str | None, int]) -> bool:
    """Returns false if a run has come since the hold, and may have written to the thread."""
    if not draft.state.deleting_until or _activity(draft) != proof:
        return False
    draft.erase_channel()
    return True


def _activity(draft: Draft) -> tuple[str, str | None, int]:
    return draft.epoch if draft.head else "", draft.state.last_turn, draft.head


# The graph's thread, and its expiry.


def note_thread_tags(draft: Draft, run_id: str, tags: list[str]) -> None:
    if draft.state.lease_of(run_id):
        draft.state.thread_tags = tags


def add_to_marker(draft: Draft, channel: str, tags: list[str], touched: int) -> None:
    marker = draft.state.expiry_marker or ExpiryMarker(channel, [], touched)
    if not set(tags) <= set(marker.tags):
        all_tags = list(dict.fromkeys([*marker.tags, *tags]))
        draft.state.expiry_marker = ExpiryMarker(channel, all_tags, touched)


def postpone_marker(draft: Draft, touched: int) -> None:
    if draft.state.expiry_marker:
        draft.state.expiry_marker.touched = touched


def remove_from_marker(draft: Draft, tags: Collection[str]) -> None:
    marker = draft.state.expiry_marker
    if marker:
        marker.tags = [tag for tag in marker.tags if tag not in tags]
        if not marker.tags:
            draft.erase_channel()
