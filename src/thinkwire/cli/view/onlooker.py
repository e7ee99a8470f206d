"""A store that is only looked at. Even asking to hear of changes can be a write, so it polls."""

from collections.abc import Sequence

from msgspec.structs import replace

from thinkwire.errors import StoreUnavailable
from thinkwire.log import timers
from thinkwire.stores import Connection, Failure, Page, Read, Store, Write
from thinkwire.stores.contract import OnChange

_POLL_SECONDS = 0.1


class Onlooker:
    blocking = True

    def __init__(self, store: Store) -> None:
        self._store = store

    def connect(self, hub_id: str, on_change: OnChange) -> _Connection:
        return _Connection(self._store.connect(hub_id, on_change), on_change)


class _Connection:
    def __init__(self, inner: Connection, on_change: OnChange) -> None:
        self._inner = inner
        self._on_change = on_change
        self._is_closed = False
        self.blob = inner.blob
        self.channels = inner.channels
        timers.call_later(_POLL_SECONDS, self._poll)

    def read(self, reads: Sequence[Read]) -> Sequence[Page | Failure]:
        return self._inner.read([replace(read, watch=False) for read in reads])

    def write(self, writes: Sequence[Write]) -> Sequence[Failure]:
        return [StoreUnavailable("This store is only being looked at.") for _ in writes]

    def close(self) -> None:
        self._is_closed = True
        self._inner.close()

    def _poll(self) -> None:
        if not self._is_closed:
            self._on_change(None)
            timers.call_later(_POLL_SECONDS, self._poll)
