"""What a store must do. The contract is provisional: it may change in a minor release.

A store keeps, per channel, a log of entries numbered from 1 and one small state document.
It understands neither. Both are single lines of UTF-8, and change together in one compare-and-set.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from msgspec import Struct

FORMAT = 1
"""The version of everything that is stored: tables, keys, the state document and events."""

WATCH_SECONDS = 60

OnChange = Callable[[str | None], None]
"""Takes a channel's name, or `None` for "any may have changed". Must not block."""


class Write(Struct, kw_only=True, gc=False):
    channel: str
    expect: str
    """The version that the channel must have; `""` if it must not exist."""
    expect_head: int | None = None
    """If given, also the number that its last entry must have."""
    entries: Sequence[bytes] = ()
    record: "Record | None" = None
    """Replaces the channel's record. A write that creates the channel has one."""
    mark: str | None = None
    """A name to remember for as long as the channel lives."""


class Record(Struct, kw_only=True, gc=False):
    """Everything about a channel but its entries."""

    epoch: str
    version: str
    state: bytes
    touched: int
    """Microseconds since 1970. Listings are ordered by it."""
    keep: float | None = None
    """Seconds after this write at which the store should drop the channel; `None` for never."""
    pinned: bool = False
    """Whether a store that is short of room must still keep the channel."""


class Read(Struct):
    channel: str
    after: int = 0
    max_bytes: int = 0
    """A page stops at the entry that reaches this size, or sooner. 0 asks for no entries."""
    watch: bool = False
    """Whether the connection must report changes to the channel for the next `WATCH_SECONDS`."""


class Page(Struct, kw_only=True):
    """One consistent view of a channel. The defaults describe one that does not exist."""

    now: float
    """Seconds since 1970 by the store's clock, which every worker shares."""
    epoch: str = ""
    version: str = ""
    state: bytes = b""
    first: int = 1
    """The number of the oldest entry that is retained."""
    head: int = 0
    entries: Sequence[bytes] = ()
    """Consecutive, from `max(after + 1, first)`. At least one, if any is there and asked for."""


class Listing(Struct):
    channel: str
    touched: int
    state: bytes


class Connection(Protocol):
    """One hub's access to a store. Calls come one at a time, though not always on one thread.

    A method raises if the store is out of reach, and must do so within seconds. It never retries
    a write: the hub works out whether the write landed.
    """

    def write(self, writes: Sequence[Write]) -> Sequence[int | None]:
        """Apply each write atomically. Return each one's new head, or `None` if it was refused."""

    def read(self, reads: Sequence[Read]) -> Sequence[Page]:
        """Return a page for each read. Reading never creates a channel."""

    def is_marked(self, channel: str, mark: str) -> bool: ...

    def delete(self, channel: str) -> None:
        """Erase the channel's entries, record and marks, if it exists."""

    def channels(self, folder: str | None, before: int | None, limit: int) -> Sequence[Listing]:
        """The channels named `folder/...`, or all of them, last touched first."""

    def close(self) -> None: ...


class Store(Protocol):
    """Where channels live. Making one does no I/O."""

    blocking: bool
    """Whether calls can wait on I/O. If so, the hub makes them on a thread of its own."""

    def connect(self, on_change: OnChange) -> Connection:
        """Open a connection, which reports what *other* connections change to `on_change`.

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
