"""A store in this process's memory."""

import heapq
import threading
import time
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct, field

from thinkwire.stores.contract import Listing, OnChange, Page, Read, Record, Write, folder_of

# What CPython spends besides the payload, so that the cap means real memory.
_MARK_OVERHEAD = 96
_CHANNEL_OVERHEAD = 1024

_BLOCK_BYTES = 1024
_SWEEP_SECONDS = 1


class _Channel(Struct, gc=False):
    record: Record
    blocks: list[bytes] = field(default_factory=lambda: [b""])
    """Entries as lines. An object for each would lengthen every full garbage collection."""
    starts: list[int] = field(default_factory=lambda: [0])
    """For each block, the number of the entry before it."""
    head: int = 0
    marks: dict[str, None] = field(default_factory=dict)
    blobs: dict[str, bytes] = field(default_factory=dict)
    expires: float | None = None
    size: int = 0

    @property
    def trimmed(self) -> int:
        return self.starts[0]

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and self.expires <= time.monotonic()

    def extend(self, entries: Sequence[bytes]) -> int:
        """Returns the bytes added."""
        if entries and len(self.blocks[-1]) >= _BLOCK_BYTES:
            self.blocks.append(b"")
            self.starts.append(self.head)
        lines = b"\n".join([*entries, b""])
        self.blocks[-1] += lines
        self.head += len(entries)
        return len(lines)

    def page(self, after: int, room: int) -> list[bytes]:
        found = []
        after = max(after, self.trimmed)
        while room > 0 and after < self.head:
            index = bisect_right(self.starts, after) - 1
            for entry in self.blocks[index].split(b"\n")[after - self.starts[index] : -1]:
                found.append(entry)
                after += 1
                if (room := room - len(entry)) <= 0:
                    break
        return found

    def trim(self, through: int) -> int:
        """Returns the bytes freed."""
        count = bisect_right(self.starts, through)
        rest = self.blocks[count - 1].split(b"\n", through - self.starts[count - 1])[-1]
        freed = sum(map(len, self.blocks[:count])) - len(rest)
        self.blocks[:count] = [rest]
        self.starts[:count] = [through]
        return freed


class _Folders:
    """Each folder's channels in the order that they were touched, so that a page needs no sort."""

    def __init__(self) -> None:
        self._lists: dict[str, list[tuple[int, str]]] = {}

    def add(self, name: str, touched: int) -> None:
        insort(self._lists.setdefault(folder_of(name), []), (touched, name))

    def remove(self, name: str, touched: int) -> None:
        listed = self._lists[folder := folder_of(name)]
        del listed[bisect_left(listed, (touched, name))]
        if not listed:
            del self._lists[folder]

    def newest(self, folder: str | None, before: int | None) -> Iterator[str]:
        def backwards(listed: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
            end = len(listed) if before is None else bisect_left(listed, (before, ""))
            return (listed[index] for index in reversed(range(end)))

        lists = self._lists.values() if folder is None else [self._lists.get(folder, [])]
        return (name for _, name in heapq.merge(*map(backwards, lists), reverse=True))


class MemoryStore:
    """Holds up to `max_bytes`, for one process. Everything is lost when the process ends.

    Over the cap it evicts the longest-idle channels. If those in use are too large by
    themselves, the largest loses its oldest entries.
    """

    blocking = False

    def __init__(self, max_bytes: int = 256 * 2**20) -> None:
        self._max_bytes = max_bytes
        self._size = 0
        self._lock = threading.RLock()
        self._channels: dict[str, _Channel] = {}
        self._evictable: OrderedDict[str, None] = OrderedDict()
        self._folders = _Folders()
        self._expiring: set[str] = set()
        self._next_sweep = 0.0
        self._connections: list[_Connection] = []

    def connect(self, hub_id: str, on_change: OnChange) -> _Connection:
        connection = _Connection(self, hub_id, on_change)
        with self._lock:
            self._connections.append(connection)
        return connection

    def _find(self, name: str) -> _Channel | None:
        channel = self._channels.get(name)
        if channel and channel.has_expired:
            self._drop(name)
            return None
        return channel

    def _write(self, write: Write, hub_id: str) -> int | None:
        name = write.channel
        record = write.record
        channel = self._find(name)
        if write.expect not in (None, channel.record.version if channel else ""):
            return None
        if write.erase:
            self._drop(name, hub_id)
            return 0
        growth = 0
        if channel is None:
            assert record, "A write that creates a channel has a record."
            channel = self._channels[name] = _Channel(record)
            growth += _CHANNEL_OVERHEAD
        elif record:
            self._folders.remove(name, channel.record.touched)
            growth -= len(channel.record.state)
        if record:
            growth += len(record.state)
            self._set_record(name, channel, record)
        for mark in write.marks:
            channel.marks[mark] = None
            growth += _MARK_OVERHEAD + len(mark)
        for name_to_drop in write.drop_blobs:
            growth -= len(channel.blobs.pop(name_to_drop, b""))
        if write.blob:
            growth += len(write.blob.data) - len(channel.blobs.get(write.blob.name, b""))
            channel.blobs[write.blob.name] = write.blob.data
        growth += channel.extend(write.entries)
        channel.size += growth
        self._size += growth
        self._announce(name, hub_id)
        if self._size > self._max_bytes:
            self._make_room(sparing=name)
        return channel.head

    def _set_record(self, name: str, channel: _Channel, record: Record) -> None:
        channel.record = record
        self._folders.add(name, record.touched)
        channel.expires = None if record.keep is None else time.monotonic() + record.keep
        if record.keep is not None:
            self._expiring.add(name)
        self._evictable.pop(name, None)
        if not record.pinned:
            self._evictable[name] = None

    def _read(self, read: Read) -> Page:
        channel = self._find(read.channel)
        if channel is None:
            return Page(now=time.time())
        return Page(
            now=time.time(),
            epoch=channel.record.epoch,
            version=channel.record.version,
            state=channel.record.state,
            touched=channel.record.touched,
            first=channel.trimmed + 1,
            head=channel.head,
            entries=channel.page(read.after, read.max_bytes),
            marks={mark for mark in read.marks if mark in channel.marks},
        )

    def _make_room(self, sparing: str) -> None:
        while self._size > self._max_bytes:
            if idle := next((name for name in self._evictable if name != sparing), None):
                self._drop(idle)
                continue
            largest = max(self._channels.values(), key=lambda c: c.size if c.blocks[0] else 0)
            if not largest.blocks[0]:
                return
            # A quarter at a time, so that the search above is rare.
            freed = largest.trim(largest.trimmed + (largest.head - largest.trimmed) // 4 + 1)
            largest.size -= freed
            self._size -= freed

    def _sweep(self) -> None:
        if self._expiring and time.monotonic() >= self._next_sweep:
            self._next_sweep = time.monotonic() + _SWEEP_SECONDS
            for name in list(self._expiring):
                self._find(name)

    def _drop(self, name: str, hub_id: str | None = None) -> None:
        if channel := self._channels.pop(name, None):
            self._size -= channel.size
            self._evictable.pop(name, None)
            self._expiring.discard(name)
            self._folders.remove(name, channel.record.touched)
            self._announce(name, hub_id)

    def _announce(self, name: str, changed_by: str | None) -> None:
        for connection in self._connections:
            if connection.hub_id != changed_by:
                connection.on_change(name)


class _Connection:
    def __init__(self, store: MemoryStore, hub_id: str, on_change: OnChange) -> None:
        self._store = store
        self.hub_id = hub_id
        self.on_change = on_change

    def write(self, writes: Sequence[Write]) -> list[int | None]:
        with self._store._lock:
            self._store._sweep()
            return [self._store._write(write, self.hub_id) for write in writes]

    def read(self, reads: Sequence[Read]) -> list[Page]:
        with self._store._lock:
            return [self._store._read(read) for read in reads]

    def blob(self, channel: str, name: str) -> bytes | None:
        with self._store._lock:
            found = self._store._find(channel)
            return found.blobs.get(name) if found else None

    def channels(self, folder: str | None, before: int | None, limit: int) -> list[Listing]:
        store = self._store
        with store._lock:
            found = (
                Listing(name, channel.record.touched, channel.record.state, channel.head)
                for name in store._folders.newest(folder, before)
                if not (channel := store._channels[name]).has_expired
            )
            return list(islice(found, limit))

    def close(self) -> None:
        with self._store._lock:
            self._store._connections.remove(self)
