"""All of a store's channels, held in memory so that filtering them takes no time.

Users, titles and outcomes come with the store's list. The rest of the text is read behind it.
"""

import asyncio
import time
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.log.batches import PAGE_BYTES, Batch
from thinkwire.log.listing import status_of
from thinkwire.log.log import Log
from thinkwire.log.state import decode_state, with_outcome
from thinkwire.stores import Listing, Read

_MOST_CHANNELS = 200_000
_FRESH_SECONDS = 1
_READS_AT_ONCE = 64
_LONGEST_TEXT = 2000
_SEARCHED = (b'{"type":"run_', b'{"type":"tool_start"', b'{"type":"feedback"')
_SCORES = {"thumbs up": 1, "thumbs down": -1}


class Row(ev.JsonObject):
    id: str
    """The channel's full name."""
    name: str
    updated_at: int
    status: str
    outcomes: list[str]
    user: str | None = None
    title: str | None = None


class Found(ev.JsonObject):
    channels: list[Row]
    count: int
    """Of all that match."""
    unread: int
    """Channels whose text has yet to be read, and so may match later."""
    current: Row | None = None


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@dataclass(slots=True)
class _Reading:
    """What has been read of a channel's log."""

    epoch: str = ""
    offset: int = 0
    text: str = ""
    outcomes: list[str] = field(default_factory=list)
    """A channel of format 1 has them only here."""
    scores: dict[str, int | None] = field(default_factory=dict)
    """By run."""

    def take(self, batch: Batch) -> None:
        texts = []
        for event in batch.events():
            texts += [folded(text[:_LONGEST_TEXT]) for text in _texts_in(event) if text]
            if isinstance(event, ev.RunEnd):
                self.outcomes = with_outcome(self.outcomes, event.status)
            elif isinstance(event, ev.Feedback):
                self.scores[event.run_id] = event.score
        self.text = "\n".join([self.text, *dict.fromkeys(texts)])


@dataclass(slots=True)
class _Entry:
    row: Row
    head: int
    reading: _Reading
    user: str
    names: str

    @property
    def outcomes(self) -> list[str]:
        is_all_read = self.reading.offset >= self.head
        return self.reading.outcomes if is_all_read else self.row.outcomes

    def matches(self, user: str, outcome: str, words: list[str]) -> bool:
        return (
            user in self.user
            and (not outcome or self._has_outcome(outcome))
            and all(word in self.names or word in self.reading.text for word in words)
        )

    def _has_outcome(self, outcome: str) -> bool:
        if outcome in _SCORES:
            return _SCORES[outcome] in self.reading.scores.values()
        return outcome == self.row.status or outcome in self.outcomes

    def shown(self) -> Row:
        self.row.outcomes = self.outcomes
        return self.row


class Catalog:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._entries: dict[str, _Entry] | None = None
        self._listing: asyncio.Task[None] | None = None
        self._reading: asyncio.Task[None] | None = None
        self._stale_at = 0.0

    async def find(self, *, user: str, outcome: str, text: str, limit: int, current: str) -> Found:
        entries = await self._up_to_date()
        wanted = folded(user.strip()), folded(outcome.strip()), folded(text).split()
        matching = [entry for entry in entries.values() if entry.matches(*wanted)]
        return Found(
            channels=[entry.shown() for entry in matching[:limit]],
            count=len(matching),
            unread=sum(not entry.reading.offset for entry in entries.values()),
            current=entries[current].shown() if current in entries else None,
        )

    async def _up_to_date(self) -> dict[str, _Entry]:
        """If a new list takes long, the one before it has to do."""
        if self._listing is None or (self._listing.done() and time.monotonic() > self._stale_at):
            self._listing = asyncio.create_task(self._list())
        await asyncio.wait([self._listing], timeout=None if self._entries is None else 0.1)
        if self._listing.done():
            self._listing.result()
        return self._entries or {}

    async def _list(self) -> None:
        started = time.monotonic()
        known = self._entries or {}
        self._entries = {
            listing.channel: _entry(listing, known.get(listing.channel))
            for listing in await self._log.channels(None, None, _MOST_CHANNELS)
            if listing.head
        }
        # The store also has an app to serve, so it rests for ten times as long as that took.
        self._stale_at = started + max(_FRESH_SECONDS, (time.monotonic() - started) * 10)
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read_all(list(self._entries.values())))

    async def _read_all(self, entries: list[_Entry]) -> None:
        behind = iter([entry for entry in entries if entry.reading.offset != entry.head])

        async def work() -> None:
            for entry in behind:
                with suppress(StoreUnavailable):  # The next list brings it up again.
                    await self._read(entry)

        await asyncio.gather(*(work() for _ in range(_READS_AT_ONCE)))

    async def _read(self, entry: _Entry) -> None:
        reading = entry.reading
        with suppress(ChannelDamaged):
            while True:
                page, _ = await self._log.read(Read(entry.row.id, reading.offset, PAGE_BYTES))
                if reading.offset and page.epoch != reading.epoch:  # Deleted, and begun again.
                    reading.offset = 0
                    reading.text = ""
                    reading.outcomes = []
                    reading.scores = {}
                    continue
                reading.epoch = page.epoch
                reading.offset += len(page.entries)
                searched = [line for line in page.entries if line.startswith(_SEARCHED)]
                reading.take(Batch(page.epoch, reading.offset, searched))
                if reading.offset >= page.head or not page.entries:
                    break
        reading.offset = max(reading.offset, entry.head)


def _entry(listing: Listing, known: _Entry | None) -> _Entry:
    folder, _, name = listing.channel.rpartition("/")
    row = Row(
        listing.channel, name, listing.touched // 1000, "damaged", [], unquote(folder) or None
    )
    with suppress(ChannelDamaged):
        state = decode_state(listing.state)
        row.status = status_of(state)
        row.title = state.title
        row.outcomes = state.outcomes
    reading = known.reading if known else _Reading()
    user = folded(row.user or "")
    return _Entry(row, listing.head, reading, user, folded(f"{name}\n{user}\n{row.title or ''}"))


def _texts_in(event: ev.Event) -> Iterator[str | None]:
    match event:
        case ev.RunStart():
            yield from (event.run_id, event.trace_id, event.name)
            yield event.message.text if event.message else None
        case ev.Feedback():
            yield event.comment
        case ev.ToolStart():
            yield event.name
        case ev.RunEnd():
            yield event.answer
            yield from (event.error.code, event.error.message) if event.error else ()
