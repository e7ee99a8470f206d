"""Cursors, and stretches of a log in the forms that readers want."""

import re
from collections.abc import Iterator, Sequence

from msgspec import DecodeError, Struct

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged

PAGE_BYTES = 256 * 1024
"""The most that one reader holds at a time, give or take an entry."""

BLANK = b""
"""Holds the place of an entry that a reader may not have."""

_CURSOR = re.compile(r"([0-9a-f]{1,32})-([0-9]{1,18})")
_DELTAS = (b'{"type":"token",', b'{"type":"reasoning",')
_RUN_START = (b'{"type":"run_start",', b'{"type":"queued",')
_RUN_END = b'{"type":"run_end",'
_FRAME = b"id: %b\ndata: %b\n\n"
_TEXT = b',"text":"'


class Position(Struct, frozen=True, gc=False):
    """The place after entry `offset` in one life, the `epoch`, of a channel."""

    epoch: str
    offset: int

    @property
    def cursor(self) -> str:
        return f"{self.epoch}-{self.offset}" if self.epoch else "0"


START = Position("", 0)


def parse_cursor(cursor: str | None) -> Position | None:
    cursor = (cursor or "").strip()
    if cursor in ("", START.cursor):
        return START
    match = _CURSOR.fullmatch(cursor)
    return Position(match[1], int(match[2])) if match else None


class Batch(Struct, gc=False):
    """Consecutive entries, ending at `head`. All of a channel's live readers share one."""

    epoch: str
    head: int
    entries: Sequence[bytes]
    leaves_idle: bool = False
    """Whether nothing ran on the channel when `head` was its last entry."""
    _frames: bytes | None = None

    @property
    def end(self) -> Position:
        # To a reader, a channel with no entries is one that does not exist yet.
        return Position(self.epoch, self.head) if self.head > 0 else START

    def starts_a_run(self) -> bool:
        return any(entry.startswith(_RUN_START) for entry in self.entries)

    def run_ends(self) -> list[ev.RunEnd]:
        ends = (entry for entry in self.entries if entry.startswith(_RUN_END))
        return [end for end in map(ev.decode, ends) if isinstance(end, ev.RunEnd)]

    def through(self, offset: int) -> Batch:
        """The part of it that ends there."""
        after = self.head - len(self.entries)
        kept = self.entries[: max(offset - after, 0)]
        return Batch(self.epoch, after + len(kept), kept)

    def without_deltas(self) -> Batch:
        entries = [BLANK if entry.startswith(_DELTAS) else entry for entry in self.entries]
        return Batch(self.epoch, self.head, entries)

    def frames(self) -> bytes:
        """The entries as server-sent events."""
        if self._frames is None:
            frames = []
            for cursor, line in self._lines():
                frames.append(_FRAME % (cursor.encode(), line))
            self._frames = b"".join(frames)
        return self._frames

    def events(self) -> Iterator[ev.Event]:
        for cursor, line in self._lines():
            try:
                event = ev.decode(line)
            except (DecodeError, UnicodeDecodeError) as error:
                raise ChannelDamaged(f"The entry at {cursor} can't be read: {error}") from None
            event.cursor = cursor
            yield event

    def _lines(self) -> list[tuple[str, bytes]]:
        """Each entry with its cursor. Deltas of one step that follow each other become one."""
        entries = self.entries
        count = len(entries)
        lines = []
        index = 0
        while index < count:
            line = entries[index]
            index += 1
            if index < count and line.startswith(_DELTAS) and _TEXT in line:
                # A delta ends with its text, so it can be spliced without being decoded.
                prefix = line[: line.index(_TEXT) + len(_TEXT)]
                parts = [line[:-2]]
                while index < count and entries[index].startswith(prefix):
                    parts.append(entries[index][len(prefix) : -2])
                    index += 1
                line = b"".join(parts) + b'"}'
            if line != BLANK:
                offset = self.head - count + index
                lines.append((f"{self.epoch}-{offset}" if offset > 0 else START.cursor, line))
        return lines
