"""Cursors, and stretches of a log in the forms that readers want."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from thinkwire import events as ev

_CURSOR = re.compile(r"([0-9a-f]{1,32})-([0-9]{1,18})")
_DELTAS = (b'{"type":"token",', b'{"type":"reasoning",')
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
    _frames: bytes | None = None

    def frames(self) -> bytes:
        """The entries as server-sent events."""
        if self._frames is None:
            if len(self.entries) == 1 and self.epoch:
                self._frames = _FRAME % (f"{self.epoch}-{self.head}".encode(), self.entries[0])
            else:
                self._frames = b"".join(
                    [_FRAME % (at.encode(), line) for at, line in self._lines()]
                )
        return self._frames

    def events(self) -> Iterator[ev.Event]:
        for cursor, line in self._lines():
            event = ev.decode(line)
            event.cursor = cursor
            yield event

    def _lines(self) -> Iterator[tuple[str, bytes]]:
        """Each entry with its cursor. Deltas of one step that follow each other become one."""
        epoch, entries = self.epoch, self.entries
        after = self.head - len(entries)
        index = 0
        while index < len(entries):
            line = entries[index]
            index += 1
            if index < len(entries) and line.startswith(_DELTAS):
                # A delta ends with its text, so it can be spliced without being decoded.
                prefix = line[: line.index(_TEXT) + len(_TEXT)]
                parts = [line[:-2]]
                while index < len(entries) and entries[index].startswith(prefix):
                    parts.append(entries[index][len(prefix) : -2])
                    index += 1
                line = b"".join(parts) + b'"}'
            yield (f"{epoch}-{after + index}" if epoch else START.cursor), line
