"""What waits to be written to one channel."""

from collections import deque
from collections.abc import Collection

from thinkwire.log.edits import Edit, EditKind, Operation


class Outbox:
    """Any thread may `add`. Only the flusher does the rest."""

    __slots__ = ("_admitted", "_arrived", "_edits")

    def __init__(self) -> None:
        self._arrived: deque[Operation] = deque()
        self._admitted: deque[Operation] = deque()
        self._edits: dict[Edit, None] = {}
        """Those among the admitted, so that finding one doesn't mean a walk past every event."""

    def __bool__(self) -> bool:
        return bool(self._arrived or self._admitted)

    def add(self, operation: Operation) -> None:
        self._arrived.append(operation)

    def admit(self) -> bool:
        """Make what has arrived available to `take`. Returns whether that needs a fresh read."""
        needs_read = False
        while self._arrived:
            operation = self._arrived.popleft()
            self._admitted.append(operation)
            if type(operation) is Edit:
                self._edits[operation] = None
                # For a run that begins, the read is what makes the store tell us of a stop.
                needs_read |= operation.is_request or operation.owner is not None
        return needs_read

    def take(self) -> Operation | None:
        if not self._admitted:
            return None
        operation = self._admitted.popleft()
        if type(operation) is Edit:
            del self._edits[operation]
        return operation

    def put_back(self, operations: list[Operation]) -> None:
        self._admitted.extendleft(reversed(operations))
        self._edits.update({edit: None for edit in operations if type(edit) is Edit})

    def has(self, kind: EditKind) -> bool:
        return bool(self._edits) and any(edit.kind is kind for edit in self._edits)

    def has_other_than_requests(self) -> bool:
        requests = sum(edit.kind is EditKind.REQUEST for edit in self._edits)
        return len(self._admitted) > requests

    def begins_a_run(self) -> bool:
        return any(edit.owner for edit in self._edits)

    def fail(self, kinds: Collection[EditKind], error: Exception) -> None:
        failed = [edit for edit in self._edits if edit.kind in kinds]
        for edit in failed:
            del self._edits[edit]
        if failed:
            self._admitted = deque(
                operation
                for operation in self._admitted
                if type(operation) is not Edit or operation in self._edits
            )
        for edit in failed:
            edit.future.set_exception(type(error)(*error.args))

    def drop_appends(self) -> None:
        self._admitted = deque(edit for edit in self._admitted if type(edit) is Edit)
