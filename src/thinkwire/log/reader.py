"""Following a channel: replay and live delivery in one read-then-wait loop."""

import asyncio
from collections.abc import AsyncGenerator

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.log.batches import PAGE_BYTES, START, Batch, parse_cursor
from thinkwire.log.log import Log
from thinkwire.log.state import State
from thinkwire.log.voiding import without_void
from thinkwire.log.wakeups import Wakeup
from thinkwire.stores.contract import Page, Read

_RETRY_SECONDS = 0.5


class Reader:
    """Holds a position, never a queue, so a slow reader costs nothing.

    Inside `with`, it is told of news.
    """

    __slots__ = (
        "_at_head",
        "_feed",
        "_has_valid_cursor",
        "_is_idle",
        "_log",
        "_position",
        "_seen_revision",
        "_wakeup",
    )

    def __init__(self, log: Log, key: str, after: str | None) -> None:
        position = parse_cursor(after)
        self._position = position or START
        self._has_valid_cursor = position is not None
        self._at_head = False
        self._is_idle = False
        self._log = log
        self._feed = log.queries.feed(key)
        self._seen_revision = 0
        self._wakeup = Wakeup()

    def __enter__(self) -> Reader:
        if self._feed.subscribe(self._wakeup):
            self._log.refresh_feed(self._feed.key)
        return self

    def __exit__(self, *_: object) -> None:
        self._feed.unsubscribe(self._wakeup)

    @property
    def cursor(self) -> str:
        return self._position.cursor

    @property
    def has_found_nothing(self) -> bool:
        return self._at_head and self._position == START

    @property
    def is_idle(self) -> bool:
        """Whether it has caught up with a channel on which nothing runs."""
        return self._at_head and self._is_idle

    @property
    def orphans(self) -> tuple[str, ...]:
        """The turns that wait for a worker. A change of these is news."""
        return self._feed.orphans

    def interrupt(self) -> None:
        """End a wait for news."""
        self._wakeup.set()

    def news(self) -> asyncio.Future[None]:
        """Done when there is more to take."""
        woken = self._wakeup.next()
        # Checked after arming the wake-up, since another thread may be writing.
        if not self._at_head or self._seen_revision != self._feed.revision:
            woken.set_result(None)
        return woken

    async def take(self) -> list[Batch]:
        """What follows the position. May be empty after an interruption, or during an outage."""
        shared = self._from_feed() if self._at_head else None
        if shared is not None:
            return shared
        try:
            return await self.read_page()
        except StoreUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
            return []

    async def backlog(self, *, until: int | None = None) -> AsyncGenerator[ev.Event]:
        """Every event up to the present, or up to an offset."""
        batches = await self.read_page(settled=True)
        while True:
            for batch in batches:
                for event in (batch if until is None else batch.through(until)).events():
                    yield event
            if self._at_head or (until is not None and self._position.offset >= until):
                return
            batches = await self.read_page()

    async def read_page(self, *, settled: bool = False) -> list[Batch]:
        revision = self._feed.revision
        read = Read(self._feed.key, self._position.offset, PAGE_BYTES)
        page, state = await (self._log.read_settled(read) if settled else self._log.read(read))
        reset = self._gap(page)
        if reset:
            return self._start_over(reset, page, state)
        head = self._position.offset + len(page.entries)
        if head < page.head:
            if not page.entries:
                raise ChannelDamaged(f"The channel's log has no entry {head + 1}.")
            # A store in memory never makes us wait, so a long log would hold the event loop.
            await asyncio.sleep(0)
        entries = page.entries
        if self._position.offset < state.voided_to:
            entries = await without_void(self._log, self._feed.key, entries)
        batch = Batch(page.epoch, head, entries, state.is_idle)
        self._pass(batch)
        self._at_head = head == page.head
        self._seen_revision = revision
        return [batch] if batch.entries else []

    def _from_feed(self) -> list[Batch] | None:
        revision = self._feed.revision
        if revision == self._seen_revision:
            return []
        batches = self._feed.batches_after(self._position)
        if batches is not None:
            self._seen_revision = revision
        if batches:
            self._pass(batches[-1])
        return batches

    def _pass(self, batch: Batch) -> None:
        self._position = batch.end
        self._is_idle = batch.leaves_idle

    def _gap(self, page: Page) -> ev.Reset | None:
        position = self._position
        if position.epoch and position.epoch != page.epoch:
            return ev.Reset(reason="new_log")
        if not self._has_valid_cursor or position.offset > page.head:
            return ev.Reset(reason="unknown_cursor")
        return ev.Reset(reason="trimmed") if position.offset + 1 < page.first else None

    def _start_over(self, reset: ev.Reset, page: Page, state: State) -> list[Batch]:
        # A question outlives the entry that asked it, or its agent would wait unseen.
        still_open = [
            question.request
            for question in state.questions.values()
            if question.outcome is None and question.offset < page.first
        ]
        events: list[ev.Event] = [reset, *still_open]
        batches = [Batch(page.epoch, page.first - 1, [ev.encode(event)]) for event in events]
        self._pass(batches[-1])
        self._has_valid_cursor = True
        self._at_head = False
        return batches
