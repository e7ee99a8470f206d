"""The blocking questions of one run, each with the future that its asker waits on."""

from concurrent.futures import Future

from thinkwire.futures import new_future, settle
from thinkwire.log.state import State, StoredQuestion


class WaitingQuestions:
    """Safe from any thread: whoever removes a future is the one to complete it."""

    def __init__(self) -> None:
        self._futures: dict[str, Future[StoredQuestion]] = {}

    def __bool__(self) -> bool:
        return bool(self._futures)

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
