"""One channel as this process knows it: a replica of its state, and what waits to be written.

Any thread may add to `queue`. Everything else is changed only by whoever is flushing the log.
"""

import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Protocol, cast

from msgspec import Struct

from thinkwire import events as ev
from thinkwire.log.batches import START, Batch, Position
from thinkwire.log.leases import Leases
from thinkwire.log.state import Draft, State, decode_state
from thinkwire.log.wakeups import Wakeup
from thinkwire.stores.contract import WATCH_SECONDS, Connection, Page, Read, Record, Write

PAGE_BYTES = 256 * 1024
"""The most that one reader holds at a time, give or take an entry."""

_DOUBT_SECONDS = 5
_EMPTY = ev.encode(State())
_TAIL_BATCHES = 16
"""How far a reader may lag before it has to go to the store by itself."""


class Owner(Protocol):
    """A run that lives in this process."""

    id: str

    def on_state(self, state: State) -> None:
        """Called by the flusher when the state has changed. Must take no lock."""


class Append(Struct, gc=False):
    """A run's entry. It is dropped if the run is no longer live."""

    run_id: str
    entry: bytes


class Change(Struct):
    """An edit of the state. It runs again after a conflict, and refuses by raising first."""

    apply: Callable[[Draft], Any]
    future: Future[Any]
    request: bool
    """Someone waits: it sees fresh state, and fails if the store is down instead of queueing."""


class Attempt(Struct, gc=False):
    """The first `ops` pending operations, as one write."""

    ops: int
    state: State
    write: Write | None
    outcomes: Sequence[Callable[[], None]] = ()


_NOTHING = Append("", b"")


class Channel:
    def __init__(self, key: str, leases: Leases, ttl: float | None) -> None:
        self.key = key
        self.queue: deque[Append | Change] = deque()
        self.owners: set[Owner] = set()
        self.listeners: set[Wakeup] = set()
        self.position = START
        self.state = State()
        self.tail: dict[int, Batch] = {}
        """The latest batches, by the offset that they follow."""
        self.stale = True
        self._refresh_at = 0.0
        self.in_doubt: Attempt | None = None
        """A write that was sent, and whose reply has not come."""
        self.sent_at = 0.0
        """When the oldest write that is still unconfirmed was first sent."""
        self._leases = leases
        self._ttl = ttl
        self._pending: list[Append | Change] = []
        self._version = ""
        self._document = _EMPTY
        self._clock_offset = 0.0
        self._tend_at = float("inf")
        self._rewound = False
        self._scanned = False

    @property
    def is_watched(self) -> bool:
        return bool(self.listeners or self.owners)

    @property
    def has_work(self) -> bool:
        return self.is_watched or bool(self._pending or self.in_doubt)

    def take_queue(self) -> None:
        while self.queue:
            op = self.queue.popleft()
            self._pending.append(op)
            if type(op) is Change and op.request:
                self.stale = True

    def is_due(self, now: float) -> bool:
        """Whether to read again: for a lease, or in case a notification was lost."""
        return now >= self._refresh_at or now >= self._tend_at

    def next_read(self) -> Read:
        self.stale = False
        self._refresh_at = time.monotonic() + WATCH_SECONDS / 3
        wanted = PAGE_BYTES if self.listeners and self.position.epoch else 0
        return Read(self.key, self.position.offset, wanted, self.is_watched)

    def absorb(self, page: Page) -> None:
        """Catch up with the store, given the answer to `next_read`."""
        self._clock_offset = page.now - time.monotonic()
        epoch, offset = self.position.epoch, self.position.offset
        if page.epoch == epoch and page.head < offset:
            self._rewound = True
        self._advance(Position(page.epoch, page.head), page.entries if page.epoch == epoch else ())
        if page.version != self._version:
            self._adopt(page.version, page.state or _EMPTY, decode_state(page.state))

    def plan(self, connection: Connection, *, reap: bool) -> Attempt:
        now = time.monotonic()
        tend = now >= self._tend_at
        if not (tend or self._rewound or Change in map(type, self._pending)):
            return self._plan_appends()
        state = decode_state(self._document)
        history = partial(self._history, connection)
        draft = Draft(state, now + self._clock_offset, self.position.offset, history)
        outcomes: list[Callable[[], None]] = []
        attempt = Attempt(len(self._pending), state, None, outcomes)
        self._scanned = False
        if tend:
            self._leases.tend(draft, {owner.id for owner in self.owners}, reap=reap)
        if self._rewound:
            self._announce_rewind(draft)
        for op in self._pending:
            if isinstance(op, Change):
                outcomes.append(_apply(op, draft))
            elif state.is_writing(op.run_id):
                draft.entries.append(op.entry)
        document = ev.encode(state)
        # A run that starts and ends in one write leaves the state as it was, but is news.
        if self._rewound or draft.entries or document != self._document:
            attempt.write = Write(
                channel=self.key,
                expect=self._version,
                expect_head=draft.head if self._scanned else None,
                entries=draft.entries,
                record=self._record(state, document),
                mark=draft.mark,
            )
        return attempt

    def _plan_appends(self) -> Attempt:
        """The common case leaves the version alone, so streaming never starves another's edit.

        It allocates next to nothing that the garbage collector counts: a tick plans every busy
        channel at once, and would bring on the full collections that dominate under load.
        """
        state, appends = self.state, cast("list[Append]", self._pending)
        entries = tuple([op.entry for op in appends if state.is_writing(op.run_id)])
        write = Write(channel=self.key, expect=self._version, entries=entries) if entries else None
        return Attempt(len(appends), state, write)

    def commit(self, attempt: Attempt, head: int | None) -> None:
        """Finish an attempt that landed. With no `head`, leave it to a read to catch up."""
        del self._pending[: attempt.ops]
        self.sent_at = 0.0
        write, record = attempt.write, attempt.write and attempt.write.record
        if write and head and head == self.position.offset + len(write.entries):
            self._advance(Position((record or self.position).epoch, head), write.entries)
        elif write:
            self.stale = True
        for settle in attempt.outcomes:
            settle()
        if record:
            self._rewound = False
            self._adopt(record.version, record.state, attempt.state)

    def settle_doubt(self, connection: Connection) -> None:
        """Find out whether the write whose reply was lost has landed."""
        attempt = self.in_doubt
        assert attempt and attempt.write
        write = attempt.write
        if write.expect:
            # A new version shuts out the write, should it still be on its way.
            fence = self._record(self.state, self._document)
            connection.write([Write(channel=self.key, expect=write.expect, record=fence)])
        # Entries are unique to their writer. A change that has none is safe to apply twice.
        landed = write.entries and write.entries[0] in self._history(
            connection, self.position.offset
        )
        self.in_doubt, self.stale = None, True
        if landed:
            self.commit(attempt, None)

    def fail_requests(self, error: Exception) -> None:
        # A request that may have landed waits a while: refused, its turn would be left unrun.
        patient = self.in_doubt and time.monotonic() < self.sent_at + _DOUBT_SECONDS
        for index in range(
            self.in_doubt.ops if self.in_doubt and patient else 0, len(self._pending)
        ):
            if isinstance(op := self._pending[index], Change) and op.request:
                op.future.set_exception(error)
                # Attempts count operations, so its place has to stay.
                self._pending[index] = _NOTHING
        if not self.in_doubt:
            self._pending = [op for op in self._pending if op is not _NOTHING]

    def _history(self, connection: Connection, after: int) -> Iterator[bytes]:
        self._scanned = True
        while True:
            [page] = connection.read([Read(self.key, after, PAGE_BYTES)])
            if not page.entries:
                return
            yield from page.entries
            after = max(after, page.first - 1) + len(page.entries)

    def _announce_rewind(self, draft: Draft) -> None:
        message = "The store lost its latest writes, so some of this run is missing."
        for run_id, run in draft.state.runs.items():
            if not run.ended:
                draft.emit(ev.RunWarning(run_id=run_id, code="events_lost", message=message))

    def _record(self, state: State, document: bytes) -> Record:
        # A store that went back in time will reuse offsets; a new epoch voids the old cursors.
        epoch = "" if self._rewound else self.position.epoch
        keep = None
        if self._ttl is not None and not state.pauses:
            keep = self._ttl + (self._leases.seconds if state.runs else 0)
        return Record(
            epoch=epoch or secrets.token_hex(4),
            version=secrets.token_hex(8),
            state=document,
            touched=time.time_ns() // 1000,
            keep=keep,
            pinned=bool(state.runs or state.pauses),
        )

    def _advance(self, position: Position, entries: Sequence[bytes]) -> None:
        if position == self.position:
            return
        after = self.position.offset
        tail = self.tail
        if self.listeners and entries and after + len(entries) == position.offset:
            if sum(map(len, entries)) > PAGE_BYTES:
                tail.clear()  # Or a few huge events would be kept, and handed over, all at once.
            elif len(tail) >= _TAIL_BATCHES:
                del tail[next(iter(tail))]
            tail[after] = Batch(position.epoch, position.offset, tuple(entries))
        else:
            tail.clear()
        self.position = position

    def _adopt(self, version: str, document: bytes, state: State) -> None:
        self._version, self._document, self.state = version, document, state
        owners = list(self.owners)
        due = self._leases.due(state, {owner.id for owner in owners})
        self._tend_at = due - self._clock_offset
        for owner in owners:
            owner.on_state(state)


def _apply(change: Change, draft: Draft) -> Callable[[], None]:
    """Run a change, and return what tells its caller once the write is sure."""
    future = change.future
    try:
        tell = partial(future.set_result, change.apply(draft))
    except Exception as refusal:
        tell = partial(future.set_exception, refusal)
    return lambda: None if future.done() else tell()
