"""What a store must do.

A store keeps, per channel, a log of entries numbered from 1 and one small state document.
It understands neither. Both are single lines of UTF-8, and change together in one compare-and-set.
Beside them it keeps the channel's marks, which are names, and its blobs, which are any bytes.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Protocol

from msgspec import Struct

from thinkwire.errors import ChannelDamaged, StoreUnavailable

FORMAT = 2
"""The version of everything that is stored. New event types and state fields don't raise it."""

WATCH_SECONDS = 60

type OnChange = Callable[[str | None], None]
"""Takes a channel's name, or `None` for "any may have changed". Must not block."""

Failure = ChannelDamaged | StoreUnavailable
"""Returned in place of one read's or write's result. A write that failed has changed nothing."""


class Record(Struct, kw_only=True, gc=False):
    """Everything about a channel but its entries, marks and blobs."""

    epoch: str
    version: str
    state: bytes
    touched: int
    """Microseconds since 1970. Listings are ordered by it."""
    keep: float | None = None
    """Seconds after this write at which the store should drop the channel; `None` for never."""
    pinned: bool = False
    """Whether a store that is short of room must still keep the channel."""


class Blob(Struct, gc=False):
    """A piece of a file. It is small enough to go in one write beside other channels'."""

    name: str
    data: bytes


class Write(Struct, kw_only=True, gc=False):
    channel: str
    expect: str | None
    """The version that the channel must have, or `""` if it must not exist.

    Only an erasure may have `None`, which matches any channel, however damaged.
    """
    entries: Sequence[bytes] = ()
    record: Record | None = None
    """Replaces the channel's record. A write that creates the channel has one."""
    marks: Sequence[str] = ()
    """Names to remember for as long as the channel lives."""
    blob: Blob | None = None
    """Kept for as long as the channel lives. It replaces any of the same name."""
    drop_blobs: Sequence[str] = ()
    """Done before `blob` is stored."""
    erase: bool = False
    """Drop all that the channel has. Its head is then 0."""
    even_if_full: bool = False
    """It takes no room or is part of a delete, so a full store should take it if it can."""


class Read(Struct, frozen=True):
    channel: str
    after: int = 0
    max_bytes: int = 0
    """A page stops at the entry that reaches this size, or sooner. 0 asks for no entries."""
    watch: bool = False
    """Whether the connection must report changes to the channel for the next `WATCH_SECONDS`."""
    marks: tuple[str, ...] = ()
    """Marks to look up."""


class Page(Struct, kw_only=True):
    """One consistent view of a channel. The defaults describe one that does not exist."""

    now: float
    """Seconds since 1970 by the store's clock, which every worker shares."""
    epoch: str = ""
    version: str = ""
    state: bytes = b""
    touched: int = 0
    first: int = 1
    """The number of the oldest entry that is retained."""
    head: int = 0
    entries: Sequence[bytes] = ()
    """Consecutive, from `max(after + 1, first)`. At least one, if any is there and asked for."""
    marks: Collection[str] = frozenset()
    """Those that were looked up and found."""


class Listing(Struct):
    channel: str
    touched: int
    state: bytes
    head: int


class Connection(Protocol):
    """Calls come one at a time, though not always on one thread.

    A method raises if the store is out of reach, and must do so within seconds. It never retries
    a write: the hub works out whether the write landed. Trouble with one channel is not raised.
    It is returned as a `Failure`, so that the rest of the batch goes through.
    """

    def write(self, writes: Sequence[Write]) -> Sequence[int | Failure | None]:
        """Apply each write atomically. Return its new head, or `None` if `expect` didn't match."""

    def read(self, reads: Sequence[Read]) -> Sequence[Page | Failure]:
        """Return a page for each read. Reading never creates a channel."""

    def blob(self, channel: str, name: str) -> bytes | None: ...

    def channels(self, folder: str | None, before: int | None, limit: int) -> Sequence[Listing]:
        """The channels named `folder/...`, or all, last touched first. Damaged ones too."""

    def close(self) -> None: ...


class Store(Protocol):
    """Where channels live. Making one does no I/O."""

    blocking: bool
    """Whether calls can wait on I/O. If so, each connection gets a thread of its own."""

    def connect(self, hub_id: str, on_change: OnChange) -> Connection:
        """Open a connection, which reports to `on_change` what *other* hubs change.

        A hub opens two, with the same id of 16 hex digits: one for writes and one for reads.
        Reports may come from any thread, and may be spurious.
        """


def check_format(found: int) -> None:
    if found > FORMAT:
        raise ValueError(
            f"This store has format {found}, and this thinkwire reads up to format {FORMAT}. "
            "Upgrade thinkwire, or use another store."
        )


def folder_of(channel: str) -> str:
    return channel.rpartition("/")[0]
