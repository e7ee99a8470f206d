"""A store in one SQLite file, for any number of workers on one host."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.stores.batching import isolating_failures
from thinkwire.stores.contract import (
    FORMAT,
    Failure,
    Listing,
    OnChange,
    Page,
    Read,
    Write,
    check_format,
    folder_of,
)
from thinkwire.stores.sqlite_upkeep import BUSY_SECONDS, Upkeep, open_database, query

_OLDEST_SQLITE = (3, 25)
"""The first with window functions."""
_OUTAGES = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_NOTADB")
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_CONSTRAINT_PRIMARYKEY")

# JSON can't hold bytes, so a batch's blobs come joined, and each row starts with where its own is.
_WRITE = """
    INSERT INTO writes
    SELECT :batch, :writer, key, substr(:blobs, {}, {}), {}
    FROM json_each(:rows)
"""
_COLUMNS = [f"json_extract(value, '$[{column}]')" for column in range(15)]
_WRITE = _WRITE.format(*_COLUMNS[:2], ", ".join(_COLUMNS[2:]))
_HEADS = "SELECT json_group_object(place, head) FROM heads WHERE place < ? AND batch = ?"
_READ = """
    SELECT json_group_object(key, json_array(
        CAST(epoch AS TEXT), CAST(version AS TEXT), CAST(state AS TEXT),
        CAST(touched AS INTEGER), CAST(head AS INTEGER),
        json((
            SELECT json_group_array(mark) FROM thinkwire_marks
            WHERE channel = channels.id AND mark IN (SELECT value FROM json_each(wanted_marks))
        )),
        json((
            SELECT json_group_object(number, CAST(entry AS TEXT)) FROM (
                SELECT number, entry, total(length(CAST(entry AS BLOB))) OVER (
                    ORDER BY number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
                ) AS ahead
                FROM thinkwire_entries
                WHERE channel = channels.id AND number > after AND number <= after + count
            ) WHERE ahead < room
        ))
    ))
    FROM (
        SELECT key, json_extract(value, '$[0]') AS wanted, json_extract(value, '$[1]') AS after,
            json_extract(value, '$[2]') AS room, json_extract(value, '$[3]') AS count,
            json_extract(value, '$[4]') AS wanted_marks
        FROM json_each(?)
    ) JOIN thinkwire_channels AS channels ON name = wanted
"""
_PAGE_ENTRIES = 512
_BLOB = """
    SELECT data FROM thinkwire_blobs
    WHERE channel = (SELECT id FROM thinkwire_channels WHERE name = ?) AND name = ?
"""
_LIST = """
    SELECT json_group_array(
        json_array(name, touched, CAST(state AS TEXT), CAST(head AS INTEGER))
    ) FROM (
        SELECT * FROM thinkwire_channels WHERE {} AND touched < :before
        ORDER BY touched DESC LIMIT :limit
    )
"""


class SQLiteStore:
    """Keeps channels in the file at `path`, which must be on a local disk."""

    blocking = True

    def __init__(self, path: str | os.PathLike[str], *, read_only: bool = False) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            raise ValueError(
                f"A SQLite store needs SQLite 3.25 or later, and this Python has "
                f"{sqlite3.sqlite_version}. Use a newer Python, or Redis."
            )
        self.path = Path(path).expanduser().absolute()
        self._read_only = read_only
        folder = self.path.parent
        if read_only and not self.path.exists():
            raise ValueError(f"There is no store at {self.path}.")
        if self.path.is_dir() or not folder.is_dir():
            raise ValueError(
                f"Can't keep a store at {self.path}: name a file in a folder that exists."
            )
        if not (read_only or all(os.access(p, os.W_OK) for p in (folder, self.path) if p.exists())):
            raise ValueError(
                f"Can't write to {self.path}: allow it and its folder, or use another."
            )

    def connect(self, hub_id: str, on_change: OnChange) -> _Connection:
        try:
            return _Connection(self.path, hub_id, None if self._read_only else on_change)
        except sqlite3.Error as error:
            hint = "Check that it is a SQLite file, in a folder that this process may write to."
            raise OSError(f"Can't open {self.path}: {error}. {hint}") from error


def _script(name: str) -> str:
    return (files(__package__) / name).read_text()


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _has_table(database: sqlite3.Connection, name: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchall())


def _upgrade(database: sqlite3.Connection) -> None:
    """Make the tables that are missing, and mark the store with our format."""
    stamp = f"UPDATE thinkwire_format SET version = {FORMAT} WHERE version < {FORMAT};"
    database.executescript(f"BEGIN IMMEDIATE; {_script('sqlite_schema.sql')} {stamp} COMMIT;")


def _is_a_store(database: sqlite3.Connection) -> bool:
    """Raises if it is one of a newer format."""
    if not _has_table(database, "thinkwire_format"):
        return False
    check_format(query(database, "SELECT json(version) FROM thinkwire_format"))
    return True


def _prepare(database: sqlite3.Connection) -> None:
    if not _is_a_store(database):
        _upgrade(database)
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            # Workers that start together collide here, where SQLite does not wait by itself.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    database.executescript("PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY;")


class _Connection:
    def __init__(self, path: Path, hub_id: str, on_change: OnChange | None) -> None:
        """Without `on_change`, it only reads."""
        self._writer = int(hub_id, 16) // 2  # To fit SQLite's signed integers.
        self._batch = 0
        with ExitStack() as opened:
            self._database = opened.enter_context(
                closing(open_database(path, "rwc" if on_change else "ro"))
            )
            if on_change:
                _prepare(self._database)
                self._upkeep = opened.enter_context(closing(Upkeep(path, self._writer, on_change)))
            elif not _is_a_store(self._database):
                raise ValueError(f"{path} is a SQLite file, but no thinkwire store.")
            self._opened = opened.pop_all()

    def write(self, writes: Sequence[Write]) -> list[int | Failure | None]:
        if writes and not self._batch:
            # Not on connecting, so that only looking at a store leaves its format alone.
            _upgrade(self._database)
            self._database.executescript(_script("sqlite_write.sql"))
        return isolating_failures(self._write, writes, _as_failure)

    def read(self, reads: Sequence[Read]) -> list[Page | Failure]:
        return isolating_failures(self._read, reads, _as_failure)

    def blob(self, channel: str, name: str) -> bytes | None:
        if not _has_table(self._database, "thinkwire_blobs"):  # The store is still in format 1.
            return None
        rows = self._database.execute(_BLOB, (channel, name)).fetchall()
        return bytes(rows[0][0]) if rows else None

    def channels(self, folder: str | None, before: int | None, limit: int) -> list[Listing]:
        sql = _LIST.format("1" if folder is None else "folder = :folder")
        parameters = {
            "folder": folder,
            "before": 2**62 if before is None else before,
            "limit": limit,
        }
        found = [
            Listing(name, touched, state.encode(), head)
            for name, touched, state, head in query(self._database, sql, parameters)
        ]
        return sorted(found, key=lambda listing: listing.touched, reverse=True)

    def close(self) -> None:
        self._opened.close()

    def _write(self, writes: Sequence[Write]) -> list[int | None]:
        self._batch += 1
        blobs = bytearray()
        rows = _json([_row(write, blobs) for write in writes])
        self._upkeep.before_writes(len(writes) + (len(rows) + len(blobs)) // 4096)
        batch = {"batch": self._batch, "writer": self._writer, "rows": rows, "blobs": blobs}
        self._database.execute(_WRITE, batch)
        if any(write.erase or write.drop_blobs for write in writes):
            self._upkeep.after_erasure()
        heads = query(self._database, _HEADS, (len(writes), self._batch))
        return [heads.get(str(place)) for place in range(len(writes))]

    def _read(self, reads: Sequence[Read]) -> list[Page]:
        rows = [
            (read.channel, read.after, read.max_bytes, read.max_bytes and _PAGE_ENTRIES, read.marks)
            for read in reads
        ]
        found = query(self._database, _READ, [_json(rows)])
        return [_page(found.get(str(place))) for place in range(len(reads))]


def _as_failure(error: Exception) -> Failure | None:
    name = getattr(error, "sqlite_errorname", None)
    if name is None or name.startswith(_OUTAGES):
        return None
    kind = ChannelDamaged if name.startswith(_DAMAGE) else StoreUnavailable
    return kind(f"SQLite says: {error}")


def _row(write: Write, blobs: bytearray) -> list[Any]:
    """Adds the write's blob to `blobs`."""
    entries = [entry.decode() for entry in write.entries]
    blob = write.blob
    place = [len(blobs) + 1, len(blob.data) if blob else 0]
    blobs += blob.data if blob else b""
    row = [*place, write.channel, write.expect, write.erase, entries, write.marks]
    row += [write.drop_blobs, blob.name if blob else None]
    record = write.record
    if record is None:
        return row
    folder = folder_of(write.channel)
    expires = None if record.keep is None else time.time() + record.keep
    state = record.state.decode()
    return [*row, folder, record.epoch, record.version, record.touched, expires, state]


def _page(row: list[Any] | None) -> Page:
    if row is None:
        return Page(now=time.time())
    epoch, version, state, touched, head, marks, numbered = row
    return Page(
        now=time.time(),
        epoch=epoch,
        version=version,
        state=state.encode(),
        touched=touched,
        head=head,
        entries=[numbered[number].encode() for number in sorted(numbered, key=int)],
        marks=set(marks),
    )
