"""The one place that calls the store: it moves every channel's queue in, and changes out."""

import asyncio
import logging
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from thinkwire.errors import StoreUnavailable
from thinkwire.log import forks, timers
from thinkwire.log.channel import Change, Channel
from thinkwire.log.leases import Leases
from thinkwire.log.state import Draft, State
from thinkwire.log.wakeups import Wakeup, wake
from thinkwire.stores.contract import Connection, Store

T = TypeVar("T")
logger = logging.getLogger("thinkwire")

IDLE_SECONDS = 20
_RETRY_SECONDS = 0.25
_RECOVERY_GRACE = 3.0
"""After an outage every lease looks lapsed. Their owners get this long to renew them."""


def new_future() -> Future[Any]:
    future: Future[Any] = Future()
    # A waiter that is cancelled must not cancel the write under the flusher.
    future.set_running_or_notify_cancel()
    return future


async def result_of(future: Future[T]) -> T:
    return future.result() if future.done() else await asyncio.wrap_future(future)


class Pump:
    """Safe from any thread, and tied to no event loop.

    A blocking store is called on the pump's own thread. Any other is called by whoever has
    just queued something, which spares each event two thread switches.
    """

    def __init__(self, store: Store, leases: Leases, ttl: float | None) -> None:
        self.leases = leases
        self._store = store
        self._ttl = ttl
        self._reset()
        forks.guard(self)

    def _reset(self) -> None:
        self.down = False
        self._channels: weakref.WeakValueDictionary[str, Channel] = weakref.WeakValueDictionary()
        self._channels_lock = threading.RLock()
        self._dirty: set[Channel] = set()
        self._calls: deque[tuple[Callable[[Connection], Any], Future[Any]]] = deque()
        self._flushing = threading.Lock()
        self._connection: Connection | None = None
        self._work: threading.Event | None = None
        self._sweeping = False
        self._reap_from = 0.0

    def channel(self, key: str) -> Channel:
        """The channel's replica, which lives for as long as somebody holds it."""
        with self._channels_lock:
            channel = self._channels.get(key)
            if channel is None:
                channel = self._channels[key] = Channel(key, self.leases, self._ttl)
                if not self._sweeping:
                    self._sweeping = True
                    timers.call_later(self.leases.check_interval, self._sweep)
            return channel

    def change(
        self, channel: Channel, apply: Callable[[Draft], T], *, request: bool = False
    ) -> Future[T]:
        future = new_future()
        channel.queue.append(Change(apply, future, request))
        self.touch(channel)
        self.flush()
        return future

    async def request(self, channel: Channel, apply: Callable[[Draft], T]) -> T:
        return await result_of(self.change(channel, apply, request=True))

    async def state(self, key: str) -> State:
        """The channel's state as the store has it now."""
        return await self.request(self.channel(key), lambda draft: draft.state)

    async def is_marked(self, key: str, mark: str) -> bool:
        return await self.call(lambda connection: connection.is_marked(key, mark))

    async def call(self, function: Callable[[Connection], T]) -> T:
        """Use the connection directly, after whatever is queued has been written."""
        future: Future[T] = new_future()
        self._calls.append((function, future))
        self.flush()
        return await result_of(future)

    def touch(self, channel: Channel) -> None:
        """Include the channel in the next flush."""
        self._dirty.add(channel)

    def refresh(self, channel: Channel) -> None:
        """Read the channel again: at the next flush if anyone is waiting, else at its next use."""
        channel.stale = True
        if channel.is_watched:
            self._dirty.add(channel)

    def _redo(self, channel: Channel) -> None:
        channel.stale = True
        self._dirty.add(channel)

    def flush(self) -> None:
        """Start on what is queued. Never waits, for I/O or for another thread."""
        if self._store.blocking:
            work = self._work or self._start_thread()
            if not work.is_set():
                work.set()
            return
        # If another thread is flushing, it will see our work when it checks again.
        while (self._dirty or self._calls) and self._flushing.acquire(blocking=False):
            try:
                if not self._attempt_round():
                    return
            finally:
                self._flushing.release()

    def close(self) -> None:
        """Write what is queued and let go of the store. Later use opens it again."""
        with self._flushing:
            while (self._dirty or self._calls) and self._attempt_round():
                pass
            self._disconnect()
            work, self._work = self._work, None
        if work:
            work.set()

    def _start_thread(self) -> threading.Event:
        with self._channels_lock:
            if (work := self._work) is None:
                work = self._work = threading.Event()
                name = "thinkwire-store"
                threading.Thread(target=self._serve, args=[work], name=name, daemon=True).start()
            return work

    def _serve(self, work: threading.Event) -> None:
        while self._work is work:
            if not work.wait(IDLE_SECONDS) and self._is_idle():
                self.close()  # Or a hub that was simply dropped would keep its threads for good.
                if self._dirty or self._calls:
                    self.flush()
                return
            work.clear()
            while self._dirty or self._calls:
                with self._flushing:
                    succeeded = self._attempt_round()
                if not succeeded:
                    if self._work is not work:
                        return
                    time.sleep(_RETRY_SECONDS)

    def _is_idle(self) -> bool:
        # With a ttl, the connection is also what expires channels.
        return self._ttl is None and not any(c.has_work for c in self._all_channels())

    def _attempt_round(self) -> bool:
        channels = [self._dirty.pop() for _ in range(len(self._dirty))]
        calls = [self._calls.popleft() for _ in range(len(self._calls))]
        # A connection that idled may have been cut, so only a second failure is an outage.
        for last_try in (self.down, True):
            try:
                self._round(channels, calls)
            except Exception as error:
                self._disconnect()
                if last_try:
                    self._give_up(error, channels, calls)
                    break
            else:
                return True
        return False

    def _round(
        self, channels: list[Channel], calls: list[tuple[Callable[[Connection], Any], Future[Any]]]
    ) -> None:
        connection = self._connection or self._connect()
        before = [channel.position for channel in channels]
        try:
            for channel in channels:
                channel.take_queue()
                if channel.in_doubt:
                    channel.settle_doubt(connection)
            self._read(connection, [channel for channel in channels if channel.stale])
            self._write(connection, channels)
        finally:
            listeners: list[Wakeup] = []
            for channel, position in zip(channels, before, strict=True):
                if channel.position is not position:
                    listeners += channel.listeners
            wake(listeners)
        for function, future in calls:
            if not future.done():
                future.set_result(function(connection))
        if self.down:
            logger.warning("The store is back.")
            self.down = False

    def _read(self, connection: Connection, channels: list[Channel]) -> None:
        if channels:
            pages = connection.read([channel.next_read() for channel in channels])
            for channel, page in zip(channels, pages, strict=True):
                channel.absorb(page)

    def _write(self, connection: Connection, channels: list[Channel]) -> None:
        now = time.monotonic()
        reap = now >= self._reap_from
        attempts = [channel.plan(connection, reap=reap) for channel in channels]
        sent, writes = [], []
        for channel, attempt in zip(channels, attempts, strict=True):
            if attempt.write:
                channel.in_doubt, channel.sent_at = attempt, channel.sent_at or now
                sent.append(channel)
                writes.append(attempt.write)
            else:
                channel.commit(attempt, None)
        heads = connection.write(writes) if writes else ()
        for channel, head in zip(sent, heads, strict=True):
            answered, channel.in_doubt = channel.in_doubt, None
            if answered and head is not None:
                channel.commit(answered, head)
            if head is None or channel.stale:
                self._redo(channel)

    def _give_up(
        self,
        cause: Exception,
        channels: list[Channel],
        calls: list[tuple[Callable[[Connection], Any], Future[Any]]],
    ) -> None:
        if not self.down:
            logger.error("The store failed. Events wait until it is back.", exc_info=cause)
        self.down = True
        # Whoever asked while we waited for the failure gets the same answer.
        channels += [self._dirty.pop() for _ in range(len(self._dirty))]
        calls += [self._calls.popleft() for _ in range(len(self._calls))]
        error = StoreUnavailable(f"The store is unavailable: {cause}")
        for channel in channels:
            channel.take_queue()
            channel.fail_requests(error)
            if channel.has_work:
                self._redo(channel)
        for _, future in calls:
            if not future.done():
                future.set_exception(error)

    def _connect(self) -> Connection:
        self._connection = self._store.connect(self._on_change)
        if self.down:
            self._reap_from = time.monotonic() + min(_RECOVERY_GRACE, self.leases.seconds)
        # Whatever changed while we had no connection went unreported.
        for channel in self._all_channels():
            self.refresh(channel)
        return self._connection

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            try:
                connection.close()
            except Exception:
                logger.debug("Closing the store's connection failed.", exc_info=True)

    def _on_change(self, key: str | None) -> None:
        found = self._all_channels() if key is None else [self._channels.get(key)]
        for channel in filter(None, found):
            self.refresh(channel)
        if self._store.blocking and self._dirty and self._work:
            self.flush()
        elif not self._store.blocking and self._dirty:
            # We are inside another connection's write.
            timers.call_later(0, self.flush)

    def _all_channels(self) -> list[Channel]:
        with self._channels_lock:
            return list(self._channels.values())

    def _sweep(self) -> None:
        with self._channels_lock:
            channels = self._all_channels()
            self._sweeping = bool(channels)
        if channels:
            timers.call_later(self.leases.check_interval, self._sweep)
        now = time.monotonic()
        for channel in channels:
            if channel.is_due(now):
                self.refresh(channel)
        if self._dirty:
            self.flush()

    def before_fork(self) -> None:
        # SQLite's locks and any socket are unsafe to carry into a child.
        self._flushing.acquire()
        self._disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            for channel in self._channels.values():
                channel.queue.clear()
            self._reset()
            return
        self._flushing.release()
        for channel in self._all_channels():
            self.refresh(channel)
        if self._dirty or self._calls:
            timers.call_later(0, self.flush)
