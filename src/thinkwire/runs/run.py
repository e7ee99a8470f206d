"""One run, from `run_start` to `run_end`. Every way of ending goes through `finish`."""

import asyncio
import enum
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

from thinkwire import events as ev
from thinkwire.capture.attachments import Attachment
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.tree import Tree
from thinkwire.errors import (
    GuardrailExceeded,
    NoAnswer,
    RunCancelled,
    RunHalted,
    ShutDown,
    TurnMoved,
)
from thinkwire.futures import new_future
from thinkwire.ids import fresh_id
from thinkwire.log import timers
from thinkwire.log.edits import Draft, EditKind, WriteInDoubt
from thinkwire.log.leases import StoreClock
from thinkwire.log.state import Lease, Progress, State
from thinkwire.runs import transitions
from thinkwire.runs.cancelling import TaskCanceller
from thinkwire.runs.fence import HeldLease
from thinkwire.runs.lifecycle import Lifecycle, Trigger
from thinkwire.runs.outcomes import end_event, ending_of
from thinkwire.runs.stopwatch import Stopwatch
from thinkwire.runs.waiting import WaitingQuestions
from thinkwire.runs.worker import Worker

_POLL_SECONDS = 0.005
_LEASE_NEWS_SECONDS = 5
"""Longer than a store takes to answer or to fail."""


class Source(enum.Enum):
    """What feeds a run, and so decides when it is over."""

    HANDLER = "It lasts while any top-level call that carries the handler is open."
    BLOCK = "It lasts until its `with` block is left."
    BACKGROUND = "It lasts until its task is done."


class LiveRun:
    """Hosts a step tree, and ties it to a channel. Safe from any thread."""

    def __init__(
        self,
        worker: Worker,
        key: str,
        source: Source,
        guardrails: Guardrails | None,
        *,
        is_turn: bool = False,
        resumes_itself: bool = False,
        run_id: str | None = None,
        holder: str = "",
    ) -> None:
        self.id = run_id or fresh_id()
        self.holder = holder
        self.key = key
        self.thread_id = worker.thread_id(key)
        self.is_turn = is_turn
        self.ends_when_idle = source is Source.HANDLER
        self.worker = worker
        self.life = Lifecycle()
        self.lease = HeldLease(worker.log.leases, self.life)
        self._outlet = worker.outlet(key, self.id)
        self.tree = Tree(
            self,
            self._outlet,
            self.life,
            worker.open_spans(key),
            worker.visibility,
            guardrails or worker.guardrails,
            roots_are_steps=source is Source.BLOCK,
        )
        self.begun: Future[Any] = new_future()
        """What its opening edit returned once that is sure, or `None` if the edit was not made."""
        self.ended: Future[ev.RunEnd] = new_future()
        """Done once `run_end` is in the store."""
        self.found: transitions.Beginning | None = None
        """What a turn found when it began."""
        self._is_background = source is Source.BACKGROUND
        self._resumes_itself = resumes_itself
        self._lock = self.tree.open_spans.lock
        self._stopwatch = Stopwatch(self.tree.guardrails.max_duration, self._on_time_up)
        self.questions = WaitingQuestions(self.tree, self._outlet, self._stopwatch)
        self._canceller: TaskCanceller | None = None
        self._chance: Future[None] | None = None
        self._is_in_line = False
        self._is_left_out = False
        self._can_move: Callable[[], bool] | None = None
        self._lingers = False

    # Beginning.

    def open(self, begin: Callable[[Draft], Any]) -> Future[Any]:
        """Queue the edit that takes the run's lease. It returns `None` if it decides not to.

        A turn's code must wait for the outcome. Any other run's goes on at once. Whatever comes
        of it, `finish` has to follow.
        """
        if not self.is_turn:
            self._stopwatch.start()
        kind = EditKind.REQUEST if self.is_turn else EditKind.QUEUED
        opened = self.worker.log.edit(self.key, begin, kind, owner=self)
        opened.add_done_callback(self._on_opened)
        return opened

    def _on_opened(self, opened: Future[Any]) -> None:
        error = opened.exception()
        if isinstance(error, WriteInDoubt):
            error.outcome.add_done_callback(self._on_opened)
        else:
            self.begun.set_result(None if error else opened.result())

    @property
    def _owes_a_reply(self) -> bool:
        """Whether a user waits for one. A job that only reports its steps owes none."""
        return self.found is not None and (self.found.message is not None or self.found.resumes)

    def note_beginning(self, found: transitions.Beginning) -> None:
        """For a turn, before its code starts."""
        self.found = found
        if found.progress:
            self._carry_over(found.progress)
            self.questions.inherit(found.state.questions_of(self.id))
        self._stopwatch.start()
        if found.message:
            self.tree.calls.note_written(found.message.text)

    def next_chance(self) -> Future[None]:
        """For a turn that waits. Done once the state is next seen to let it begin."""
        self._chance = new_future()
        return self._chance

    def edit[T](self, apply: Callable[[Draft], T]) -> Future[T]:
        return self._outlet.edit(apply)

    def leave_out(self) -> None:
        """Its end will say that later prompts don't have its message."""
        self._is_left_out = True

    def attach(self, task: asyncio.Task[Any]) -> TaskCanceller:
        """Name the task that runs the run's code, to be cancelled if the run is halted."""
        self._canceller = TaskCanceller(task, self.life, owns_task=self._is_background)
        return self._canceller

    # For the tree.

    def raise_if_halted(self) -> None:
        # Raised again by every later start, since retries and fallbacks swallow any one raise.
        reason = self.life.halt_reason
        if reason:
            self.halt(reason)
            self.life.advance(Trigger.RAISE)
            raise reason.with_traceback(None)

    def on_resume(self, thread_id: str) -> None:
        if thread_id and not self.is_turn:  # A turn dropped every pause when it began.
            self._outlet.edit(
                partial(transitions.use_up_pause, run_id=self.id, thread_id=thread_id)
            )

    def before_checkpoint(self, thread_id: str) -> None:
        """Stop a graph on the channel's thread if the lease is lost, as after a suspension.

        A callback can't wait out an outage, so this waits only for the store's next answer.
        """
        if thread_id != self.thread_id:
            return
        deadline = time.monotonic() + _LEASE_NEWS_SECONDS
        while (
            self.lease.may_have_lapsed and not self._outlet.is_stuck and time.monotonic() < deadline
        ):
            time.sleep(_POLL_SECONDS)
        if self.lease.is_lost:
            self.halt(RunCancelled())
            self.raise_if_halted()

    def on_idle(self) -> None:
        if self.ends_when_idle:
            self.finish(self.tree.failure)

    # For the log.

    def lease_in(self, state: State) -> Lease | None:
        lease = state.lease_of(self.id)
        return lease if lease and lease.holder == self.holder else None

    def on_state(self, state: State, clock: StoreClock) -> None:
        lease = self.lease_in(state)
        self.lease.update(lease, clock)
        self._is_in_line = bool(lease and lease.place)
        is_abandoned = self._canceller is not None and self._canceller.is_abandoned
        if (lease.stop if lease else self.is_turn) or is_abandoned:
            self._doom(RunCancelled())
        elif lease and lease.place:
            chance = self._chance
            if chance and not chance.done() and transitions.next_in_line(state) == self.id:
                chance.set_result(None)
        elif lease:
            self.questions.wake_closed(state)
        else:
            self.questions.fail_all(NoAnswer("cancelled"))

    # Moving to another worker.

    @property
    def is_cut_off(self) -> bool:
        """Whether the store is known not to be taking its writes."""
        return self._outlet.is_stuck

    def allow_moving(self, can_move: Callable[[], bool], *, lingers: bool) -> None:
        """If it `lingers`, it moves only when it has nothing to do or the grace period is over."""
        self._can_move = can_move
        self._lingers = lingers

    def store_progress(self) -> Future[None]:
        """Done once this, and all that the run has sent, is in the store."""
        with self._lock:
            spent = self.tree.budget.spent_against_limits()
            progress = Progress(spent, self._stopwatch.spent, *self.tree.replies.store_extras())
            return self.edit(partial(transitions.note_progress, run_id=self.id, progress=progress))

    def _carry_over(self, progress: Progress) -> None:
        self._stopwatch.carry_over(progress.seconds)
        for limit, amount in progress.spent.items():
            self.tree.budget.spend(limit, amount)
        self.tree.replies.add_sources(progress.sources)
        for file in progress.files:
            self.tree.replies.attach(Attachment(file))

    def wind_down(self, *, is_last_call: bool = False) -> None:
        """The process is shutting down. Nobody can be expected to answer in the time left."""
        with self._lock:
            is_due = is_last_call or self.questions.has_any or not self._lingers
            if self._is_in_line or (is_due and self._can_move and self._can_move()):
                self.halt(TurnMoved())
            elif is_last_call or (self.questions.has_any and not self._can_move):
                self.halt(ShutDown())

    # Halting and ending.

    def _on_time_up(self, spent: float) -> None:
        self._doom(GuardrailExceeded("max_duration", self.tree.guardrails.max_duration or 0, spent))

    def _doom(self, reason: RunHalted) -> None:
        if self.life.advance(Trigger.DOOM, reason):
            timers.call_with_lock(self._lock, partial(self.halt, reason))

    def halt(self, reason: RunHalted) -> None:
        """End the steps and questions now, and make the agent's code unwind."""
        with self._lock:
            if not self.life.advance(Trigger.HALT, reason):
                return
            # A turn that did not begin may share its id with one that did.
            if (self.found or not self.is_turn) and not isinstance(reason, TurnMoved):
                self._outlet.edit(partial(transitions.withdraw_questions, run_id=self.id))
            self.tree.close_open_steps()
            if self.questions.has_any:
                self.life.advance(Trigger.RAISE)
                self.questions.fail_all(self.life.halt_reason or reason)
            if self._canceller and not self._canceller.cancel_soon():
                self.finish(None)
            elif not self.is_turn:
                # A turn's end says that its graph can write no more, so it waits for its code.
                self._outlet.edit(partial(transitions.announce_end, end=end_event(self.tree, None)))

    def finish(self, exception: BaseException | None, intact_thread: str | None = None) -> None:
        """The run's code has returned, or raised."""
        with self._lock:
            if not self.life.advance(Trigger.RETURN):
                return
            self._canceller = self._can_move = None
            self._stopwatch.stop()
            ending = ending_of(
                self.tree,
                exception,
                resumes_itself=self._resumes_itself,
                intact_thread=intact_thread,
                owes_a_reply=self._owes_a_reply,
            )
            ending.event.left_out = self._is_left_out
            self.tree.close_open_steps()
            self.tree.release()
            self.questions.fail_all(self.life.halt_reason or NoAnswer("cancelled"))
            if self.is_turn:
                self.begun.add_done_callback(partial(self._close_if_begun, ending))
            else:
                self._close(ending)

    def _close_if_begun(self, ending: transitions.Ending, begun: Future[Any]) -> None:
        if begun.result() is None:
            self._end(ending.event)
        else:
            self._close(ending)

    def _close(self, ending: transitions.Ending) -> None:
        def on_closed(closed: Future[ev.RunEnd]) -> None:
            # A channel that is damaged can't take the end, but those who wait for it should.
            self._end(ending.event if closed.exception() else closed.result())

        def close(draft: Draft) -> ev.RunEnd:
            is_ours = self.lease_in(draft.state)
            return transitions.close_run(draft, ending) if is_ours else ending.event

        self._outlet.edit(close).add_done_callback(on_closed)

    def _end(self, event: ev.RunEnd) -> None:
        self.life.advance(Trigger.END)
        self.worker.remove(self)
        self.ended.set_result(event)
