"""The blocking questions of one run, each with the future that its asker waits on."""

from collections.abc import Iterable
from concurrent.futures import Future
from functools import partial

from thinkwire import events as ev
from thinkwire.capture.spans import Span
from thinkwire.capture.tree import Tree
from thinkwire.errors import NoAnswer, TurnMoved
from thinkwire.futures import new_future, settle
from thinkwire.log.state import State, StoredQuestion
from thinkwire.log.writer import Writer
from thinkwire.runs import transitions
from thinkwire.runs.stopwatch import Stopwatch


class WaitingQuestions:
    """Safe from any thread: whoever removes a future is the one to complete it."""

    def __init__(self, tree: Tree, writer: Writer, stopwatch: Stopwatch) -> None:
        self._tree = tree
        self._life = tree.life
        self._lock = tree.open_spans.lock
        self._writer = writer
        self._stopwatch = stopwatch
        self._futures: dict[str, Future[StoredQuestion]] = {}
        self._inherited: list[StoredQuestion] = []

    @property
    def has_any(self) -> bool:
        return bool(self._futures)

    def inherit(self, questions: Iterable[StoredQuestion]) -> None:
        """Those that a worker which has gone left open, or left with an answer."""
        self._inherited = list(questions)

    def inherited_or(self, new: StoredQuestion) -> StoredQuestion:
        """A tool that runs again after a move goes on with the question that it had asked."""
        with self._lock:
            for question in self._inherited:
                if _gist(question.request) == _gist(new.request):
                    self._inherited.remove(question)
                    return question
        return new

    def ask(self, question: StoredQuestion) -> Future[StoredQuestion]:
        """Open a question. The future gives it back once it is closed."""
        question_id = question.request.question_id

        def wake_unless_asked(asked: Future[bool]) -> None:
            if asked.exception() or not asked.result():
                self._wake(question_id, self._life.halt_reason or NoAnswer("cancelled"))

        with self._lock:
            self._tree.check("max_events")
            self._tree.host.raise_if_halted()
            if self._life.has_returned:
                raise NoAnswer("cancelled")
            self._tree.budget.spend("max_events", 2)
            self._stopwatch.stop()
            closed = self._futures[question_id] = new_future()
            asked = self._writer.edit(partial(transitions.ask, question=question))
            asked.add_done_callback(wake_unless_asked)
            return closed

    def expire(self, question_id: str) -> None:
        self._writer.edit(partial(transitions.expire_question, question_id=question_id))

    def forget(self, question_id: str, asker: Span | None) -> None:
        """The asker has its answer, or has given up."""
        with self._lock:
            self._futures.pop(question_id, None)
            if self._tree.observer and asker:
                self._tree.observer.on_effect(asker)
            if not (self._life.has_returned or isinstance(self._life.halt_reason, TurnMoved)):
                self._writer.edit(partial(transitions.withdraw_question, question_id=question_id))
                if not self.has_any:
                    self._stopwatch.start()

    def wake_closed(self, state: State) -> None:
        for question_id in list(self._futures):
            question = state.questions.get(question_id)
            if question and question.outcome:
                self._wake(question_id, question)

    def fail_all(self, error: Exception) -> None:
        for question_id in list(self._futures):
            self._wake(question_id, error)

    def _wake(self, question_id: str, outcome: StoredQuestion | Exception) -> None:
        future = self._futures.pop(question_id, None)
        if future:
            settle(future, outcome)


def _gist(request: ev.ClarificationRequest) -> object:
    return request.step_id, request.text, request.choices, request.schema
