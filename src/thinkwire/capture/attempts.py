"""Step ids that attempts at one tool call or node share, and different steps never do."""

from dataclasses import dataclass

from thinkwire.ids import digest, fresh_id


@dataclass(slots=True)
class Attempt:
    step_id: str
    call: object
    _retryable: dict[str, list[Attempt]]
    _identity: str

    def failed(self) -> None:
        self._retryable.setdefault(self._identity, []).append(self)


class Attempts:
    """The steps of one attempt at a node, or of one run outside any graph.

    A node keeps its checkpoint namespace through retries and pauses. With that as the `scope`,
    its next attempt counts its way to the same ids, with nothing stored in between.
    """

    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._counts: dict[str, int] = {}
        self._retryable: dict[str, list[Attempt]] = {}

    def begin(self, identity: tuple[object, ...], call: object) -> Attempt:
        """Continue a failed attempt with this identity, if it was at the very same `call`."""
        key = digest(self._scope, *identity)
        failed = self._retryable.get(key, [])
        for index, attempt in enumerate(failed):
            if attempt.call is call:
                return failed.pop(index)
        count = self._counts[key] = self._counts.get(key, 0) + 1
        return Attempt(key if count == 1 else digest(key, count), call, self._retryable, key)


def model_step_id(task_id: str) -> str:
    """New for each call. Its start tells another worker which of a graph's tasks made it."""
    return fresh_id() if not task_id else digest(task_id)[:8] + fresh_id()[:8]


def is_model_step_of(task_id: str, step_id: str) -> bool:
    return step_id[:8] == digest(task_id)[:8]
