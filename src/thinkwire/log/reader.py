"""Following a channel: replay and live delivery in one read-then-wait loop."""

import asyncio
from collections.abc import AsyncIterator

from thinkwire import events as ev
from thinkwire.errors import StoreUnavailable
from thinkwire.log.batches import START, Batch, Position, parse_cursor
from thinkwire.log.channel import PAGE_BYTES
from thinkwire.log.pump import Pump
from thinkwire.log.state import decode_state
from thinkwire.log.wakeups import Wakeup
from thinkwire.stores.contract import Page, Read

_RETRY_SECONDS = 0.5


class Reader:
    """Holds a position, never a queue, so a slow reader costs nothing."""

    __slots__ = ("_channel", "_checked", "_known", "_pump", "_wakeup", "at_head", "position")

    def __init__(self, pump: Pump, key: str, after: str | None) -> None:
        position = parse_cursor(after)
        self.position = position or START
        self.at_head = False
        self._known = position is not None
        self._pump = pump
        self._channel = pump.channel(key)
        self._wakeup = Wakeup()
        self._checked: Position | None = None
        """The replica's position when the store last had nothing more for us."""

    def __enter__(self) -> "Reader":
        self._channel.listeners.add(self._wakeup)
        if len(self._channel.listeners) == 1:
            self._pump.refresh(self._channel)  # That read is what starts the store's watch.
            self._pump.flush()
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.listeners.discard(self._wakeup)
        if not self._channel.listeners:
            self._channel.tail = {}

    def interrupt(self) -> None:
        """End a wait for news."""
        self._wakeup.set()

    def news(self) -> asyncio.Future[None]:
        """Done when there is more to take. Not a coroutine, as that would be one more object
        per send that lives long enough to bring on a full garbage collection.
        """
        woken = self._wakeup.next()
        # Checked after arming the wake-up, since another thread may be writing.
        if not self._is_caught_up():
            woken.set_result(None)
        return woken

    async def take(self) -> list[Batch]:
        """What follows the position. May be empty after an interruption, or during an outage."""
        if (batches := self._from_tail()) or self._is_caught_up():
            return batches
        try:
            return await self.read_page()
        except StoreUnavailable:
            await asyncio.sleep(_RETRY_SECONDS)
            return []

    async def backlog(self) -> AsyncIterator[ev.Event]:
        """Every event up to the present."""
        self.at_head = False
        while not self.at_head:
            for batch in await self.read_page():
                for event in batch.events():
                    yield event

    async def read_page(self) -> list[Batch]:
        latest = self._channel.position
        read = Read(self._channel.key, self.position.offset, PAGE_BYTES)
        [page] = await self._pump.call(lambda connection: connection.read([read]))
        if reset := self._gap(page):
            return self._start_over(reset, page)
        self.position = Position(page.epoch, self.position.offset + len(page.entries))
        self.at_head = self.position.offset == page.head
        self._checked = latest
        return [Batch(page.epoch, self.position.offset, page.entries)] if page.entries else []

    def _is_caught_up(self) -> bool:
        latest = self._channel.position
        return self.at_head and (latest == self.position or latest is self._checked)

    def _from_tail(self) -> list[Batch]:
        batches = []
        if self.at_head:
            tail, epoch, offset = self._channel.tail, self.position.epoch, self.position.offset
            while (batch := tail.get(offset)) and (batch.epoch == epoch or not epoch):
                batches.append(batch)
                epoch, offset = batch.epoch, batch.head
            if batches:
                self.position = Position(epoch, offset)
                # Nobody else needs them. One that comes in just now is read from the store.
                if len(self._channel.listeners) == 1:
                    self._channel.tail = {}
        return batches

    def _gap(self, page: Page) -> ev.Reset | None:
        epoch, offset = self.position.epoch, self.position.offset
        if epoch and epoch != page.epoch:
            return ev.Reset(reason="new_log")
        if not self._known or offset > page.head:
            return ev.Reset(reason="unknown_cursor")
        return ev.Reset(reason="trimmed") if offset + 1 < page.first else None

    def _start_over(self, reset: ev.Reset, page: Page) -> list[Batch]:
        self.position = Position(page.epoch, page.first - 1)
        self._known, self.at_head = True, False
        # A question outlives the entry that asked it, or its agent would wait unseen.
        still_open = [
            question.request
            for question in decode_state(page.state).questions.values()
            if question.outcome is None and question.offset < page.first
        ]
        events: list[ev.Event] = [reset, *still_open]
        return [Batch(page.epoch, page.first - 1, [ev.encode(event)]) for event in events]
