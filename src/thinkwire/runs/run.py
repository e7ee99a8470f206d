"""One run, from `run_start` to `run_end`. Every way of ending goes through `finish`."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from thinkwire import events as ev
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.tree import Tree, status_of
from thinkwire.errors import ChannelBusy, GuardrailExceeded, NoAnswer, RunCancelled, RunHalted
from thinkwire.ids import digest, fresh_id
from thinkwire.log import timers
from thinkwire.log.pump import new_future
from thinkwire.log.state import Draft, Lease, Pause, State, StoredQuestion, TurnStart
from thinkwire.log.writer import Writer
from thinkwire.runs.pauses import questions_for
from thinkwire.runs.stopwatch import Stopwatch
from thinkwire.runs.worker import Worker

T = TypeVar("T")
logger = logging.getLogger("thinkwire")

_TITLE_LENGTH = 80
_UNWIND_SECONDS = 0.05
"""How long an agent gets to unwind by itself. Cancelling it then could cut a checkpoint short."""
_NO_CHECKPOINTER = ev.Error(
    "no_checkpointer", "The agent paused for input, but it has no checkpointer to resume from."
)


class LiveRun:
    """Hosts a step tree, and ties it to a channel. Safe from any thread."""

    def __init__(
        self,
        worker: Worker,
        key: str,
        guardrails: Guardrails | None,
        *,
        turn: bool = False,
        run_id: str | None = None,
    ) -> None:
        self.id = run_id or fresh_id()
        self.turn = turn
        self.channel = worker.pump.channel(key)
        self.tree = Tree(
            self, worker.open_spans(key), worker.visibility, guardrails or worker.guardrails
        )
        self.ends_when_idle = False
        self.resumes_itself = False
        self.task: asyncio.Task[object] | None = None
        """The task to cancel if the run is halted."""
        self.cancelled_task = False
        self.ended: Future[ev.RunEnd] = new_future()
        """Done once `run_end` is in the store."""
        self.waiting: dict[str, Future[StoredQuestion]] = {}
        self.worker = worker
        self._lock = self.tree.open_spans.lock
        self._writer = Writer(worker.pacer, self.channel, self.id, self._lock)
        self.send = self._writer.send
        self._stopwatch = Stopwatch(self.tree.guardrails.max_duration, self._on_time_up)
        self._began = self._seen = self._halting = False

    def open(self, begin: Callable[[Draft], object]) -> Future[bool]:
        """Commit a change that may call `begin`. The future says whether it did."""

        def apply(draft: Draft) -> bool:
            self._began = False
            begin(draft)
            return self._began

        self.channel.owners.add(self)
        self.channel.stale = True  # The read is what makes the store tell us of a stop.
        self.worker.runs.add(self)
        if self.turn:
            self.worker.turns.add(self)
        self._stopwatch.start()
        opened = self.worker.pump.change(self.channel, apply, request=self.turn)
        opened.add_done_callback(self._on_opened)
        return opened

    def begin(
        self,
        draft: Draft,
        name: str | None = None,
        message: ev.Message | None = None,
        resumes: Pause | None = None,
    ) -> None:
        state = draft.state
        deleting = state.deleting_until > draft.now
        if self.turn:
            if deleting or any(run.turn for run in state.runs.values()):
                raise ChannelBusy("This channel has a live turn. Wait for its end, or cancel it.")
            draft.drop_pauses()
            if resumes is None or resumes.run_id != state.last_turn:
                state.turn = TurnStart(self.id, draft.head + len(draft.entries))
            state.last_turn = self.id
        if message:
            state.title = state.title or " ".join(message.text[:1000].split())[:_TITLE_LENGTH]
            self.tree.calls.note_written(message.text)
        until = draft.now + self.worker.pump.leases.term
        state.runs[self.id] = Lease(draft.head, until, turn=self.turn, stop=deleting)
        paused_id = resumes.run_id if resumes else None
        self.tree.calls.shown_earlier = resumes.shown_calls if resumes else []
        draft.emit(ev.RunStart(run_id=self.id, name=name, message=message, resumes=paused_id))
        self._began = True

    def _on_opened(self, opened: Future[bool]) -> None:
        if opened.exception() or not opened.result():
            self._began = False
            self._retire()

    def text_writer(self, kind: type[ev.Delta], step_id: str) -> Callable[[str], None]:
        return self._writer.text_writer(kind, step_id).write

    def on_resume(self, thread: str) -> None:
        # A turn dropped every pause when it began.
        if thread and not self.turn:
            self._change(lambda draft: draft.drop_pause(digest(thread)))

    def on_idle(self) -> None:
        if self.ends_when_idle:
            self.finish(self.tree.failure)

    def on_state(self, state: State) -> None:
        lease = state.runs.get(self.id)
        lost = lease is None and self._seen
        self._seen = self._seen or lease is not None
        abandoned = (task := self.task) is not None and task.get_loop().is_closed()
        if (lease and lease.stop) or (lost and self.turn) or abandoned:
            if not self.tree.halted and not self.tree.released:
                self.tree.halted = reason = RunCancelled()
                timers.call_later(0, partial(self.halt, reason))
            return
        for question_id in list(self.waiting):
            question = state.questions.get(question_id)
            if question and question.outcome:
                self._wake(question_id, question)
            elif lost:
                self._wake(question_id, NoAnswer("cancelled"))

    def ask(self, question: StoredQuestion) -> Future[StoredQuestion]:
        """Open a question. The future gives it back once it is closed."""

        def apply(draft: Draft) -> None:
            if self.id in draft.state.runs:
                draft.open_question(question)

        with self._lock:
            self.tree.check("max_events")
            self.tree.raise_if_halted()
            if self.tree.released or (self._seen and self.id not in self.channel.state.runs):
                raise NoAnswer("cancelled")
            self.tree.budget.spend("max_events", 2)
            self._stopwatch.stop()
            future = self.waiting[question.request.question_id] = new_future()
            self._change(apply)
            return future

    def expire(self, question_id: str) -> None:
        def apply(draft: Draft) -> None:
            if question := draft.state.questions.get(question_id):
                draft.resolve(question, "expired")

        self.worker.pump.change(self.channel, apply)

    def forget(self, question_id: str) -> None:
        """The asker has its answer, or has given up."""

        def apply(draft: Draft) -> None:
            if question := draft.state.questions.get(question_id):
                draft.withdraw(question)

        with self._lock:
            self.waiting.pop(question_id, None)
            if not self.tree.released:
                self._change(apply)
                if not self.waiting:
                    self._stopwatch.start()

    def _wake(self, question_id: str, outcome: StoredQuestion | Exception) -> None:
        if future := self.waiting.pop(question_id, None):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    def _on_time_up(self, spent: float) -> None:
        self.halt(GuardrailExceeded("max_duration", self.tree.guardrails.max_duration or 0, spent))

    def halt(self, reason: RunHalted) -> None:
        """End the steps and questions now, and make the agent's code unwind."""
        with self._lock:
            tree = self.tree
            if self._halting or tree.released:
                return
            self._halting = True
            tree.halted = tree.halted or reason
            self._change(lambda draft: draft.withdraw_all(self.id))
            tree.seal()
            for question_id in list(self.waiting):
                tree.unwinding = True
                self._wake(question_id, tree.halted)
            try:
                if self.task:
                    self.task.get_loop().call_soon_threadsafe(self._cancel_task, True)
            except RuntimeError:  # Its loop has closed, so its code will never return.
                self.finish(None)
                return
            # A turn's end says that its graph can write no more, so it has to wait for that.
            if not self.turn:
                self._change(partial(self._write_end, self._outcome(None), []))

    def _cancel_task(self, patient: bool) -> None:
        if self.task and patient and self.tree.unwinding:
            self.task.get_loop().call_later(_UNWIND_SECONDS, self._cancel_task, False)
        elif self.task:
            self.cancelled_task = self.task.cancel()

    def finish(self, exception: BaseException | None) -> None:
        """The run's code has returned, or raised."""
        with self._lock:
            tree = self.tree
            if tree.released:
                return
            self.task = None
            self._stopwatch.stop()
            end, questions, thread = self._outcome(exception), [], ""
            pause = Pause(self.id, self.resumes_itself, tree.calls.shown_ids())
            if end.status == "paused" and tree.interrupted:
                thread = digest(tree.interrupted.thread_id)
                try:
                    questions = questions_for(
                        self.id, tree.interrupted.interrupts.values(), tree.calls
                    )
                    ev.encode(questions)
                except Exception as fault:
                    end.status, end.error = "failed", tree.failures.of_exception(fault)
            tree.seal()
            tree.release()
            for question_id in list(self.waiting):
                self._wake(question_id, tree.halted or NoAnswer("cancelled"))
            self._change(partial(self._close, end, questions, thread, pause)).add_done_callback(
                self._on_closed
            )

    def _outcome(self, exception: BaseException | None) -> ev.RunEnd:
        tree = self.tree
        end = ev.RunEnd(run_id=self.id, status="completed", usage=tree.usage)
        if halted := tree.halted:
            end.status = halted.status
            if halted.code != "cancelled":
                end.error = ev.Error(halted.code, str(halted))
        elif exception and status_of(exception) == "cancelled":
            end.status = "cancelled"
        elif exception:
            end.status, end.error = "failed", tree.failures.of_exception(exception)
        elif tree.interrupted and tree.interrupted.thread_id:
            end.status = "paused"
        elif tree.interrupted:
            logger.error("A graph paused with no checkpointer. Compile it with one.")
            end.status, end.error = "failed", _NO_CHECKPOINTER
        else:
            end.answer = tree.answer
        return end

    def _write_end(self, end: ev.RunEnd, questions: list[StoredQuestion], draft: Draft) -> None:
        lease = draft.state.runs.get(self.id)
        if lease and not lease.ended:
            lease.ended = True
            draft.withdraw_all(self.id)
            for question in questions:
                draft.open_question(question)
            draft.emit(end)

    def _close(
        self,
        end: ev.RunEnd,
        questions: list[StoredQuestion],
        thread: str,
        pause: Pause,
        draft: Draft,
    ) -> ev.RunEnd:
        lease = draft.state.runs.get(self.id) if self._began else None
        if lease is None:
            return end
        if end.status == "paused" and lease.stop:
            end = ev.RunEnd(run_id=self.id, status="cancelled", usage=end.usage)
        paused = end.status == "paused"
        if paused:
            draft.drop_pause(thread)
            draft.state.pauses[thread] = pause
        # One write, or an answer could arrive while the run still counts as live.
        self._write_end(end, questions if paused else [], draft)
        del draft.state.runs[self.id]
        return end

    def _on_closed(self, closed: Future[ev.RunEnd]) -> None:
        self._retire()
        self.ended.set_result(closed.result())

    def _retire(self) -> None:
        self._stopwatch.stop()
        self.channel.owners.discard(self)
        self.worker.runs.discard(self)
        self.worker.turns.discard(self)

    def _change(self, apply: Callable[[Draft], T]) -> Future[T]:
        self._writer.release()
        return self.worker.pump.change(self.channel, apply)
