"""Reads for readers and requests: batched, on a connection that no write has to wait for."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Protocol

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.futures import new_future, settle
from thinkwire.log.batches import Batch, Position
from thinkwire.log.feed import Feed
from thinkwire.log.leases import Leases
from thinkwire.log.link import Link
from thinkwire.log.registry import Registry
from thinkwire.log.state import State, decode_state
from thinkwire.log.wakeups import wake
from thinkwire.stores.contract import Connection, Failure, Page, Read, Store

_SMALL_READS = 256
_PAGE_READS = 64
"""In one round. Few enough that a flood of transcripts hardly delays the live readers."""


class Repairs(Protocol):
    """What a reader may find wrong with a channel."""

    def on_lapsed_lease(self, key: str) -> None: ...

    def on_lost_writes(self, key: str, epoch: str) -> None: ...


class Queries(Link):
    def __init__(
        self, store: Store, hub_id: str, leases: Leases, repairs: Repairs, *, stays_open: bool
    ) -> None:
        super().__init__("reads", store, hub_id, stays_open=stays_open)
        self._leases = leases
        self._repairs = repairs
        self._feeds = Registry(Feed, leases.check_interval, self._sweep)
        self._stale_feeds: dict[Feed, None] = {}
        self._small_reads: deque[tuple[Read, Future[Page]]] = deque()
        self._page_reads: deque[tuple[Read, Future[Page]]] = deque()
        self._calls: deque[tuple[Callable[[Connection], Any], Future[Any]]] = deque()

    def feed(self, key: str) -> Feed:
        return self._feeds.get(key)

    def refresh(self, key: str) -> None:
        """Bring a channel's feed up to date, and have the store report its changes."""
        self._refresh(key)
        if self._stale_feeds:
            self.start()

    def read(self, read: Read) -> Future[Page]:
        future: Future[Page] = new_future()
        (self._page_reads if read.max_bytes else self._small_reads).append((read, future))
        self.start()
        return future

    def call[T](self, function: Callable[[Connection], T]) -> Future[T]:
        """For what can't be batched: a list or a blob. One such call goes with each round."""
        future: Future[T] = new_future()
        self._calls.append((function, future))
        self.start()
        return future

    def _has_work(self) -> bool:
        return bool(self._stale_feeds or self._small_reads or self._page_reads or self._calls)

    def _is_in_use(self) -> bool:
        return any(feed.reader_count for feed in self._feeds.existing())

    def _run_round(self, connection: Connection) -> None:
        self._read_batch(connection)
        if self._calls:
            function, future = self._calls[0]
            try:
                found = function(connection)
            except Exception as error:
                # If this raises too, it is an outage. If not, only that one call is in trouble.
                connection.read([Read("")])
                found = StoreUnavailable(f"The store refused a read: {error}")
            self._calls.popleft()
            settle(future, found)

    def _read_batch(self, connection: Connection) -> None:
        feeds = list(self._stale_feeds)[:_SMALL_READS]
        for feed in feeds:
            del self._stale_feeds[feed]
        followed = [(feed, feed.revision, feed.position, feed.next_read()) for feed in feeds]
        small = _take(self._small_reads, _SMALL_READS)
        large = _take(self._page_reads, _PAGE_READS)
        # Readers who are at the same place share one read.
        reads = list({*(read for *_, read in followed), *(read for read, _ in small + large)})
        try:
            pages = dict(zip(reads, connection.read(reads) if reads else (), strict=True))
        except Exception:
            self._stale_feeds.update(dict.fromkeys(feeds))
            self._small_reads.extendleft(reversed(small))
            self._page_reads.extendleft(reversed(large))
            raise
        for feed, revision, position, read in followed:
            batch, state = self._news(feed, position, pages[read])
            if feed.on_read(batch, revision):
                feed.note_orphans(state)
            else:
                self._stale_feeds[feed] = None
        wake(
            listener
            for feed, revision, *_ in followed
            if feed.revision != revision
            for listener in feed.listeners()
        )
        for read, future in small + large:
            settle(future, pages[read])

    def _news(
        self, feed: Feed, known: Position | None, page: Page | Failure
    ) -> tuple[Batch | None, State]:
        """What a page says of the end of the log. `None` sends the readers to find out why not."""
        try:
            if not isinstance(page, Page):
                raise page
            state = decode_state(page.state)
        except ChannelDamaged, StoreUnavailable:
            feed.read_again_within(0)
            return None, State()
        for lease in state.runs.values():
            feed.read_again_within(lease.until - page.now)
        if self._leases.lapsed(state, page.now):
            self._repairs.on_lapsed_lease(feed.key)
        is_same_log = known is not None and known.epoch == page.epoch
        if known and is_same_log and page.head < known.offset:
            self._repairs.on_lost_writes(feed.key, page.epoch)
        is_whole = known and is_same_log and known.offset + len(page.entries) == page.head
        return Batch(page.epoch, page.head, page.entries if is_whole else (), state.is_idle), state

    def _refresh(self, key: str | None) -> None:
        for feed in self._feeds.existing(key):
            if feed.reader_count:
                self._stale_feeds[feed] = None

    def _sweep(self, feeds: list[Feed]) -> None:
        self._stale_feeds.update(dict.fromkeys(filter(Feed.is_due, feeds)))
        if self._has_work():
            self.start()

    def _on_outage(self, error: StoreUnavailable) -> None:
        for queue in (self._small_reads, self._page_reads, self._calls):
            while queue:
                queue.popleft()[1].set_exception(StoreUnavailable(*error.args))
        for feed in list(self._stale_feeds):
            if not feed.reader_count:
                del self._stale_feeds[feed]

    def _on_recovery(self) -> None:
        self._leases.excuse_lapses()

    def after_fork(self, *, in_child: bool) -> None:
        if in_child:
            self._feeds.forget_after_fork()
            for work in (self._stale_feeds, self._small_reads, self._page_reads, self._calls):
                work.clear()
        super().after_fork(in_child=in_child)


def _take(queue: deque[tuple[Read, Future[Page]]], most: int) -> list[tuple[Read, Future[Page]]]:
    return [queue.popleft() for _ in range(min(len(queue), most))]
