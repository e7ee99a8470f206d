"""A channel's newest entries, which all of its live readers in this process share."""

import threading
import time

from thinkwire.log.batches import PAGE_BYTES, START, Batch, Position
from thinkwire.log.state import State
from thinkwire.log.wakeups import Wakeup
from thinkwire.stores.contract import WATCH_SECONDS, Read

_TAIL_BATCHES = 16
"""How far a reader may lag before it has to go to the store by itself."""


class Feed:
    """Gets this process's entries from the flusher, and other workers' from the store."""

    __slots__ = (
        "__weakref__",
        "_listeners",
        "_lock",
        "_orphans",
        "_position",
        "_read_at",
        "_revision",
        "_tail",
        "key",
    )

    def __init__(self, key: str) -> None:
        self.key = key
        self._lock = threading.RLock()
        self._listeners: set[Wakeup] = set()
        self._position: Position | None = None
        """The end of the log, if that is known."""
        self._tail: dict[int, Batch] = {}
        """The latest batches, by the offset that they follow."""
        self._revision = 0
        self._orphans: tuple[str, ...] = ()
        self._read_at = 0.0

    @property
    def revision(self) -> int:
        """Goes up whenever there is news."""
        return self._revision

    @property
    def position(self) -> Position | None:
        return self._position

    @property
    def orphans(self) -> tuple[str, ...]:
        """The turns that wait for a worker to take them over."""
        return self._orphans

    @property
    def reader_count(self) -> int:
        return len(self._listeners)

    def listeners(self) -> list[Wakeup]:
        return list(self._listeners)

    def subscribe(self, wakeup: Wakeup) -> bool:
        """Returns whether this is the first reader."""
        with self._lock:
            self._listeners.add(wakeup)
            return len(self._listeners) == 1

    def unsubscribe(self, wakeup: Wakeup) -> None:
        with self._lock:
            self._listeners.discard(wakeup)
            if not self._listeners:
                self._tail.clear()

    def batches_after(self, position: Position) -> list[Batch] | None:
        """All that follows a position, or `None` if the reader has to ask the store."""
        batches = []
        with self._lock:
            while position != self._position:
                batch = self._tail.get(position.offset)
                if batch is None or position.epoch not in (batch.epoch, START.epoch):
                    return None
                batches.append(batch)
                position = batch.end
        return batches

    def on_written(self, batch: Batch) -> None:
        """This process has stored a batch."""
        with self._lock:
            known = self._position
            is_old_news = known and known.epoch == batch.epoch and known.offset >= batch.head
            if not is_old_news:
                self._advance(batch)

    def note_orphans(self, state: State) -> None:
        orphans = tuple(state.orphans())
        with self._lock:
            if orphans != self._orphans:
                self._orphans = orphans
                self._revision += 1

    def is_due(self) -> bool:
        return bool(self._listeners) and time.monotonic() >= self._read_at

    def next_read(self) -> Read:
        # Reading again is what keeps the watch alive, and makes up for a report that was lost.
        self._read_at = time.monotonic() + WATCH_SECONDS / 3
        known = self._position or START
        return Read(self.key, known.offset, PAGE_BYTES if known.epoch else 0, watch=True)

    def read_again_within(self, seconds: float) -> None:
        self._read_at = min(self._read_at, time.monotonic() + seconds)

    def on_read(self, batch: Batch | None, revision: int) -> bool:
        """Take what the store had after `revision`, or `None` if the channel is damaged.

        Returns false if a write of our own came between, so that the batch may be out of date.
        """
        with self._lock:
            if revision != self._revision:
                return False
            if batch is None or batch.end != self._position:
                self._advance(batch)
            return True

    def _advance(self, batch: Batch | None) -> None:
        known = self._position
        tail = self._tail
        self._position = batch.end if batch else None
        self._revision += 1
        if not (batch and batch.entries and self._listeners):
            tail.clear()
            return
        after = batch.head - len(batch.entries)
        follows = known and known.offset == after and known.epoch in (batch.epoch, START.epoch)
        # A huge batch goes alone, or a lagging reader would be handed many of them at once.
        if not follows or sum(map(len, batch.entries)) > PAGE_BYTES:
            tail.clear()
        elif len(tail) >= _TAIL_BATCHES:
            del tail[next(iter(tail))]
        tail[after] = batch
