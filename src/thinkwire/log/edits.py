"""What can be queued for a channel, and how a stretch of that queue becomes one write. No I/O."""

import enum
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from msgspec import Struct

from thinkwire import events as ev
from thinkwire.errors import StoreUnavailable
from thinkwire.futures import new_future, settle
from thinkwire.log.leases import StoreClock
from thinkwire.log.state import EditableState, Lease, State, decode_state, with_outcome
from thinkwire.stores.contract import Blob


@dataclass(slots=True)
class Draft:
    """A state to edit and the events to go with it. They are stored together or not at all."""

    state: State
    now: float
    """By the store's clock."""
    lease_end: float
    """When a lease that is taken or renewed now will lapse."""
    epoch: str
    head: int
    """The offset of the last entry, those of this draft included."""
    entries: list[bytes] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    blob: Blob | None = None
    dropped_blobs: list[str] = field(default_factory=list)
    erases_channel: bool = False

    @property
    def is_being_deleted(self) -> bool:
        return self.state.deleting_until > self.now

    def emit(self, event: ev.BaseEvent) -> None:
        self.entries.append(ev.encode(event))
        self.head += 1

    def end_run(self, end: ev.RunEnd) -> None:
        self.emit(end)
        self.state.outcomes = with_outcome(self.state.outcomes, end.status)

    def mark(self, name: str) -> None:
        """Remember a name for as long as the channel lives."""
        self.marks.append(name)

    def store_blob(self, blob: Blob) -> None:
        """At most one for an edit."""
        self.blob = blob

    def drop_blobs(self, names: Iterable[str]) -> None:
        self.dropped_blobs += names

    def erase_channel(self) -> None:
        self.erases_channel = True

    def void_cursors(self) -> None:
        """Have the log go on under a new epoch."""
        self.epoch = ""


class Owner(Protocol):
    """A run that lives in this process, and whose lease this process renews."""

    @property
    def id(self) -> str: ...

    def lease_in(self, state: State) -> Lease | None: ...

    def on_state(self, state: State, clock: StoreClock) -> None:
        """Called on a shared thread when the state has changed. Must not wait for anything."""


class Append(Struct, gc=False):
    """A run's entry. It is dropped if the run is no longer live."""

    run_id: str
    entry: bytes


class EditKind(enum.Enum):
    QUEUED = "It waits out an outage, like the events around it."
    REQUEST = "Someone waits for it. It sees fresh state, and fails if the store is down."
    ERASURE = "A request that is part of a delete. It gets past a full store, and past damage."


class WriteInDoubt(StoreUnavailable):
    """The store went away without saying whether it took a request. `outcome` will tell."""

    def __init__(self, message: str, outcome: Future[Any] | None = None) -> None:
        super().__init__(message)
        self.outcome = outcome or new_future()


class Edit:
    """A function of a `Draft`. It runs again after a conflict, and refuses by raising.

    With an `owner`, a result other than `None` says that the edit took that run's lease. With no
    function, the edit only waits for its turn in the queue.
    """

    __slots__ = ("_is_given_up", "apply", "future", "kind", "owner")

    def __init__(
        self, apply: Callable[[Draft], Any] | None, kind: EditKind, owner: Owner | None = None
    ) -> None:
        self.apply = apply
        self.kind = kind
        self.owner = owner
        self.future = new_future()
        self._is_given_up = False

    @property
    def is_request(self) -> bool:
        return self.kind is not EditKind.QUEUED

    @property
    def is_given_up(self) -> bool:
        return self._is_given_up

    def give_up(self, error: StoreUnavailable) -> None:
        """Fail the request although it may have landed. Its real outcome gets a new future."""
        if not self._is_given_up:
            self._is_given_up = True
            doubt = WriteInDoubt(str(error))
            waited_for = self.future
            self.future = doubt.outcome
            waited_for.set_exception(doubt)


type Operation = Append | Edit


class Plan:
    """Operations, applied in order to a stored state, and what they would write."""

    __slots__ = (
        "_head",
        "_outcomes",
        "blob",
        "document",
        "dropped_blobs",
        "entries",
        "epoch",
        "erases_channel",
        "is_edited",
        "marks",
        "operations",
        "size",
        "state",
    )

    def __init__(self, epoch: str, head: int, document: bytes, state: State) -> None:
        self.epoch = epoch
        self._head = head
        self.document = document
        self.state = state
        self.operations: list[Operation] = []
        self.entries: list[bytes] = []
        self.marks: list[str] = []
        self.blob: Blob | None = None
        self.dropped_blobs: list[str] = []
        self.size = 0
        self.erases_channel = False
        self.is_edited = False
        """If not, the version stays, so that streaming never starves another worker's edit."""
        self._outcomes: list[tuple[Edit, Any]] = []

    @property
    def head(self) -> int:
        return self._head + len(self.entries)

    @property
    def takes_room(self) -> bool:
        return bool(self.entries or self.blob)

    @property
    def is_complete(self) -> bool:
        """Whether one write can hold nothing more."""
        return self.erases_channel or self.blob is not None

    def add_append(self, append: Append) -> None:
        self.operations.append(append)
        if self.state.is_writing(append.run_id):
            self.entries.append(append.entry)
            self.size += len(append.entry)

    def add_edit(self, edit: Edit, now: float, lease_end: float) -> None:
        self.operations.append(edit)
        try:
            outcome = self.apply(edit.apply, now, lease_end) if edit.apply else None
        except Exception as refusal:
            outcome = refusal
        self._outcomes.append((edit, outcome))

    def apply(self, function: Callable[[Draft], Any], now: float, lease_end: float) -> Any:
        """Works on a copy, so a function that raises has changed nothing."""
        copy = EditableState(self.document)
        draft = Draft(copy.state, now, lease_end, self.epoch, self.head)
        result = function(draft)
        document = copy.document()
        if document != self.document:
            # Decoded again, so that a state which nobody could read is refused and not stored.
            self.state = decode_state(document)
            self.document = document
            self.size += len(document)
            self.is_edited = True
        has_extras = draft.entries or draft.marks or draft.blob or draft.dropped_blobs
        if has_extras or draft.epoch != self.epoch:
            self.is_edited = True
        self.epoch = draft.epoch
        self.entries += draft.entries
        self.marks += draft.marks
        self.size += sum(map(len, draft.entries))
        self.blob = draft.blob
        self.dropped_blobs += draft.dropped_blobs
        self.erases_channel = draft.erases_channel
        return result

    def new_owners(self) -> list[Owner]:
        return [
            edit.owner
            for edit, outcome in self._outcomes
            if edit.owner and outcome is not None and not isinstance(outcome, Exception)
        ]

    def tell_outcomes(self) -> None:
        """Only once the write is sure, since even a refusal may rest on an edit before it."""
        for edit, outcome in self._outcomes:
            settle(edit.future, outcome)


def announce_lost_writes(draft: Draft, epoch: str) -> None:
    """The store has gone back in time. It will reuse offsets, so the old cursors must not match."""
    if draft.epoch == epoch:
        draft.void_cursors()
        message = "The store lost its latest writes, so some of this run is missing."
        for run_id in filter(draft.state.is_writing, draft.state.runs):
            draft.emit(ev.RunWarning(run_id=run_id, code="events_lost", message=message))
