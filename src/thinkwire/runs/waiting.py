"""The blocking questions of one run, each with the future that its asker waits on."""

from collections.abc import Iterable
from concurrent.futures import Future

from thinkwire import events as ev
from thinkwire.futures import new_future, settle
from thinkwire.log.state import State, StoredQuestion


class WaitingQuestions:
    """Safe from any thread: whoever removes a future is the one to complete it."""

    def __init__(self) -> None:
        self._futures: dict[str, Future[StoredQuestion]] = {}
        self._inherited: list[StoredQuestion] = []

    def __bool__(self) -> bool:
        return bool(self._futures)

    def inherit(self, questions: Iterable[StoredQuestion]) -> None:
        """Those that a worker which has gone left open, or left with an answer."""
        self._inherited = list(questions)

    def inherited_or(self, new: StoredQuestion) -> StoredQuestion:
        for question in self._inherited:
            if _gist(question.request) == _gist(new.request):
                self._inherited.remove(question)
                return question
        return new

    def add(self, question_id: str) -> Future[StoredQuestion]:
        future = self._futures[question_id] = new_future()
        return future

    def discard(self, question_id: str) -> None:
        self._futures.pop(question_id, None)

    def wake(self, question_id: str, outcome: StoredQuestion | Exception) -> None:
        future = self._futures.pop(question_id, None)
        if future:
            settle(future, outcome)

    def wake_closed(self, state: State) -> None:
        for question_id in list(self._futures):
            question = state.questions.get(question_id)
            if question and question.outcome:
                self.wake(question_id, question)

    def fail_all(self, error: Exception) -> None:
        for question_id in list(self._futures):
            self.wake(question_id, error)


def _gist(request: ev.ClarificationRequest) -> object:
    return request.step_id, request.text, request.choices, request.schema
