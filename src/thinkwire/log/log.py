"""A hub's access to its store: edits go to the flusher, and reads to the queries."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from thinkwire import metrics
from thinkwire.errors import StoreUnavailable
from thinkwire.futures import Steps, drive, result_of
from thinkwire.ids import fresh_id
from thinkwire.log.batches import Batch
from thinkwire.log.edits import Draft, Edit, EditKind, Owner, announce_lost_writes
from thinkwire.log.event_hook import EventHook, OnStored
from thinkwire.log.flusher import Flusher
from thinkwire.log.leases import Leases
from thinkwire.log.queries import Queries
from thinkwire.log.records import Retention
from thinkwire.log.replica import Replica
from thinkwire.log.state import State, decode_state
from thinkwire.stores.contract import Listing, Page, Read, Store, folder_of

type LostRunPolicy = Callable[[Log, str, Sequence[str]], Steps]
"""Closes a channel's runs whose leases have lapsed."""


class Log:
    """Safe from any thread, and tied to no event loop. With no `policy`, it only ever reads."""

    def __init__(
        self,
        store: Store,
        lease: float,
        ttl: float | None,
        policy: LostRunPolicy | None,
        on_stored: OnStored | None = None,
    ) -> None:
        self.leases = Leases(lease)
        self.retention = Retention(ttl, lease)
        self.is_shared = store.blocking
        """Whether other processes may have the store too."""
        self._policy = policy
        self._hook = EventHook(on_stored) if on_stored else None
        hub_id = fresh_id()
        # On SQLite an open connection is also what expires channels.
        stays_open = ttl is not None
        self.queries = Queries(store, hub_id, self.leases, self, stays_open=stays_open)
        self.flusher = Flusher(store, hub_id, self.leases, self._new_replica, stays_open=stays_open)

    def replica(self, key: str) -> Replica:
        return self.flusher.replicas.get(key)

    def edit[T](
        self,
        key: str,
        apply: Callable[[Draft], T] | None,
        kind: EditKind = EditKind.QUEUED,
        owner: Owner | None = None,
    ) -> Future[T]:
        if self._hook:
            self._hook.note_loop()
        edit = Edit(apply, kind, owner)
        future = edit.future
        replica = self.replica(key)
        replica.add(edit)
        self.wake(replica)
        return future

    async def request[T](
        self, key: str, apply: Callable[[Draft], T], kind: EditKind = EditKind.REQUEST
    ) -> T:
        return await result_of(self.edit(key, apply, kind))

    async def read(self, read: Read) -> tuple[Page, State]:
        """The channel as the store has it."""
        page = await result_of(self.queries.read(read))
        return page, decode_state(page.state)

    async def read_settled(self, read: Read) -> tuple[Page, State]:
        """The channel once this process's queued writes are in, and any lost run is closed."""
        if any(replica.has_unwritten for replica in self.flusher.replicas.existing(read.channel)):
            await _if_writable(self._settle(read.channel))
        page, state = await self.read(read)
        if self._policy and self.leases.lapsed(state, page.now):
            await _if_writable(self._settle(read.channel))
            return await self.read(read)
        return page, state

    async def state(self, key: str) -> State:
        _, state = await self.read_settled(Read(key))
        return state

    async def is_marked(self, key: str, mark: str) -> bool:
        page, _ = await self.read_settled(Read(key, marks=(mark,)))
        return mark in page.marks

    async def blob(self, key: str, name: str) -> bytes | None:
        return await result_of(self.queries.call(lambda store: store.blob(key, name)))

    async def channels(
        self, folder: str | None, before: int | None, limit: int
    ) -> Sequence[Listing]:
        """Includes those that this process has only just written."""
        unwritten = [
            self._settle(replica.key)
            for replica in self.flusher.replicas.existing()
            if replica.has_unwritten and folder_of(replica.key) == folder
        ]
        for settled in unwritten:
            with suppress(Exception):  # A channel in trouble is listed as it is.
                await result_of(settled)
        return await result_of(
            self.queries.call(lambda store: store.channels(folder, before, limit))
        )

    def close(self) -> None:
        self.flusher.close()
        self.queries.close()
        if self._hook:
            self._hook.close()

    def _settle(self, key: str) -> Future[Any]:
        return self.edit(key, None, EditKind.REQUEST)

    def _new_replica(self, key: str) -> Replica:
        return Replica(self.queries.feed(key), self)

    # For replicas.

    def wake(self, replica: Replica) -> None:
        self.flusher.schedule(replica)
        self.flusher.start()

    def on_stored(self, key: str, batch: Batch, *, is_edit: bool) -> None:
        for end in batch.run_ends() if is_edit else ():
            reason = end.error.code if end.error else end.interrupted or ""
            metrics.ended_runs.add(1, {"status": end.status, "reason": reason})
        if self._hook:
            self._hook.on_stored(key, batch)

    def refresh_feed(self, key: str) -> None:
        self.queries.refresh(key)

    def close_lost_runs(self, key: str, run_ids: Sequence[str]) -> Future[None]:
        assert self._policy, "A log that only reads has no replicas."
        return drive(self._policy(self, key, run_ids))

    # For queries.

    def on_lapsed_lease(self, key: str) -> None:
        if self._policy:
            self._settle(key)

    def on_lost_writes(self, key: str, epoch: str) -> None:
        if self._policy:
            self.edit(key, partial(announce_lost_writes, epoch=epoch))


async def _if_writable(settled: Future[Any]) -> None:
    """A store that takes no writes, such as a full one, can still be read."""
    with suppress(StoreUnavailable):
        await result_of(settled)
