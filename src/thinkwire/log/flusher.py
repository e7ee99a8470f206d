"""Moves every channel's queue into the store, in batches. One channel's trouble stays its own."""

import logging
from collections import deque
from collections.abc import Callable

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.log.leases import Leases, Moment
from thinkwire.log.link import Link
from thinkwire.log.registry import Registry
from thinkwire.log.replica import Replica
from thinkwire.log.wakeups import wake
from thinkwire.stores.contract import Connection, Read, Store, Write

logger = logging.getLogger("thinkwire")

_CHANNEL_BYTES = 128 * 1024
_ROUND_BYTES = 512 * 1024
"""A backlog goes in pieces, each small enough to cross a slow link before the call times out."""


class Flusher(Link):
    def __init__(
        self,
        store: Store,
        hub_id: str,
        leases: Leases,
        make_replica: Callable[[str], Replica],
        *,
        stays_open: bool,
    ) -> None:
        super().__init__("writes", store, hub_id, stays_open=stays_open)
        self._leases = leases
        self.replicas = Registry(make_replica, leases.check_interval, self._sweep)
        self._scheduled: deque[Replica] = deque()
        self._unfinished: dict[Replica, None] = {}
        """Those with work left from an earlier round. They take turns, after the others."""
        self._has_just_failed = False

    def schedule(self, replica: Replica) -> None:
        """Include a channel in the next round."""
        self._scheduled.append(replica)

    def _has_work(self) -> bool:
        return bool(self._scheduled or self._unfinished)

    def _is_in_use(self) -> bool:
        return any(
            replica.has_owners or replica.has_unwritten for replica in self.replicas.existing()
        )

    def _take_scheduled(self) -> list[Replica]:
        """Each channel once, however often it was scheduled."""
        fresh: dict[Replica, None] = {}
        while self._scheduled:
            replica = self._scheduled.popleft()
            if replica not in self._unfinished:
                fresh[replica] = None
        return [*fresh, *self._unfinished]

    def _run_round(self, connection: Connection) -> None:
        replicas = self._take_scheduled()
        try:
            self._read(connection, replicas)
            passed_over = self._write(connection, replicas)
        except Exception:
            for replica in replicas:
                replica.on_connection_lost()
            self._unfinished = dict.fromkeys(replicas)
            self._has_just_failed = True
            raise
        self._has_just_failed = False
        in_turn = dict.fromkeys(passed_over + replicas) if passed_over else replicas
        self._unfinished = dict.fromkeys(filter(Replica.end_round, in_turn))

    def _read(self, connection: Connection, replicas: list[Replica]) -> None:
        reads: dict[Replica, Read] = {}
        for replica in replicas:
            if read := replica.next_read():
                reads[replica] = read
        if reads:
            asked = Moment.now()
            pages = connection.read(list(reads.values()))
            for replica, page in zip(reads, pages, strict=True):
                try:
                    replica.on_page(page, asked)
                except Exception as error:
                    _isolate(replica, error)

    def _write(self, connection: Connection, replicas: list[Replica]) -> list[Replica]:
        """Returns the channels that there was no room for."""
        room = _ROUND_BYTES
        passed_over = []
        together: dict[Replica, Write] = {}
        # At most one suspect a round, by itself. None straight after a failure, which it might
        # repeat, and so pass for an outage.
        alone: dict[Replica, Write] = {}
        for replica in replicas:
            is_suspect = replica.is_suspect
            has_turn = room > 0 and not (is_suspect and (alone or self._has_just_failed))
            if not has_turn:
                passed_over.append(replica)
            try:
                write = replica.next_write(min(room, _CHANNEL_BYTES) if has_turn else 0)
            except Exception as error:
                _isolate(replica, error)
                continue
            if write:
                (alone if is_suspect and has_turn else together)[replica] = write
                room -= sum(map(len, write.entries))
                room -= len(write.blob.data) if write.blob else 0
        for writes in (together, alone):
            if writes:
                self._send(connection, writes)
        return passed_over

    def _send(self, connection: Connection, writes: dict[Replica, Write]) -> None:
        heads = connection.write(list(writes.values()))
        listeners = []
        for replica, head in zip(writes, heads, strict=True):
            try:
                replica.on_written(head)
            except Exception as error:
                _isolate(replica, error)
            listeners += replica.feed.listeners()
        wake(listeners)

    def _refresh(self, key: str | None) -> None:
        for replica in self.replicas.existing(key):
            replica.mark_stale()
            if replica.has_owners:
                self.schedule(replica)

    def _sweep(self, replicas: list[Replica]) -> None:
        for replica in filter(Replica.is_due, replicas):
            self._refresh(replica.key)
        if self._has_work():
            self.start()

    def _on_outage(self, error: StoreUnavailable) -> None:
        # Whoever asked while we waited for the failure gets the same answer.
        replicas = self._take_scheduled()
        for replica in replicas:
            replica.on_outage(error)
        self._unfinished = {
            replica: None for replica in replicas if replica.has_unwritten or replica.has_owners
        }

    def _on_recovery(self) -> None:
        self._leases.excuse_lapses()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            for replica in self.replicas.forget_after_fork():
                replica.forget_after_fork()
            self._scheduled.clear()
            self._unfinished.clear()
        super().after_fork(in_child=in_child)


def _isolate(replica: Replica, error: Exception) -> None:
    """Make an exception the trouble of that one channel, and not an outage."""
    if isinstance(error, ChannelDamaged):
        replica.on_failure(error)
    else:
        # Our own fault, and so no reason to call the channel damaged and offer to erase it.
        logger.error("A channel's write could not be made.", exc_info=error)
        replica.on_failure(StoreUnavailable(f"Writing failed: {error!r}"))
