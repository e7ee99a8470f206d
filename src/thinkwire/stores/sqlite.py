"""A store in one SQLite file, for any number of workers on one host."""

import logging
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from thinkwire.stores.contract import Listing, OnChange, Page, Read, Write, check_format, folder_of

logger = logging.getLogger("thinkwire")

_POLL_SECONDS = 0.015
"""How soon a worker learns of another's write."""
_UPKEEP_SECONDS = 1
_KEPT_CHANGES = 20_000
_CHECKPOINT_WRITES = 2000
"""Each dirties a page or two, so the write-ahead log stays near 10 MB."""
_BUSY_SECONDS = 3

# Each query returns one row of JSON: fetching many rows would give up the GIL for every one.
_WRITE = """
    INSERT INTO writes SELECT ?, ?, key, {} FROM json_each(?)
""".format(", ".join(f"json_extract(value, '$[{column}]')" for column in range(11)))
_HEADS = "SELECT json_group_object(place, head) FROM heads WHERE place < ? AND batch = ?"
_READ = """
    SELECT json_group_object(key, json_array(epoch, version, state, head, json((
        SELECT json_group_object(number, entry) FROM (
            SELECT number, entry, total(length(CAST(entry AS BLOB))) OVER (
                ORDER BY number ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS ahead
            FROM thinkwire_entries
            WHERE channel = thinkwire_channels.id AND number > after AND number <= after + count
        ) WHERE ahead < room
    ))))
    FROM (
        SELECT key, json_extract(value, '$[0]') AS wanted, json_extract(value, '$[1]') AS after,
            json_extract(value, '$[2]') AS room, json_extract(value, '$[3]') AS count
        FROM json_each(?)
    ) JOIN thinkwire_channels ON name = wanted
"""
_PAGE_ENTRIES = 512
_LIST = """
    SELECT json_group_array(json_array(name, touched, state)) FROM (
        SELECT * FROM thinkwire_channels WHERE {} AND touched < :before
        ORDER BY touched DESC LIMIT :limit
    )
"""
_CHANGES = """
    SELECT json_array(max(number), json_group_array(DISTINCT name) FILTER (WHERE writer != ?))
    FROM thinkwire_changes WHERE number > ?
"""


class SQLiteStore:
    """Keeps channels in the file at `path`, which must be on a local disk."""

    blocking = True

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        folder = self.path.parent
        if self.path.is_dir() or not folder.is_dir():
            raise ValueError(
                f"Can't keep a store at {self.path}: name a file in a folder that exists."
            )
        if not all(os.access(p, os.W_OK) for p in (folder, self.path) if p.exists()):
            raise ValueError(
                f"Can't write to {self.path}: allow it and its folder, or use another."
            )

    def connect(self, on_change: OnChange) -> "_Connection":
        try:
            return _Connection(self.path, on_change)
        except sqlite3.Error as error:
            hint = "Check that it is a SQLite file, in a folder that this process may write to."
            raise OSError(f"Can't open {self.path}: {error}. {hint}") from error


def _open(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(
        path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
    )


def _script(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


def _query(database: sqlite3.Connection, sql: str, parameters: Any) -> Any:
    [[text]] = database.execute(sql, parameters).fetchall()
    return msgspec.json.decode(text)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _prepare(database: sqlite3.Connection) -> None:
    if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'thinkwire_format'").fetchall():
        check_format(_query(database, "SELECT json(version) FROM thinkwire_format", ()))
    else:
        database.executescript(f"BEGIN IMMEDIATE; {_script('sqlite_schema.sql')} COMMIT;")
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            # Workers that start together collide here, where SQLite does not wait by itself.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    database.executescript(
        "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = ON;"
        f"PRAGMA temp_store = MEMORY; {_script('sqlite_write.sql')}"
    )


class _Connection:
    def __init__(self, path: Path, on_change: OnChange) -> None:
        with ExitStack() as opened:
            self._database = opened.enter_context(closing(_open(path)))
            _prepare(self._database)
            self._watcher = opened.enter_context(closing(_open(path)))
            self._checkpointer = opened.enter_context(closing(_open(path)))
            self._lock = threading.Lock()
            self._id = secrets.randbits(62) + 1
            self._batch = 0
            # Due at once, or a series of short-lived scripts would never checkpoint.
            self._unchecked_writes = _CHECKPOINT_WRITES
            self._expire()
            latest = "SELECT json(coalesce(max(number), 0)) FROM thinkwire_changes"
            seen = _query(self._watcher, latest, ())
            self._databases = opened.pop_all()
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._watch, args=[seen, on_change], name="thinkwire-sqlite", daemon=True
        )
        self._thread.start()

    def write(self, writes: Sequence[Write]) -> list[int | None]:
        rows = _json([_row(write) for write in writes])
        with self._lock:
            self._checkpoint_if_due()
            self._batch += 1
            self._unchecked_writes += len(writes) + len(rows) // 4096
            self._database.execute(_WRITE, (self._batch, self._id, rows))
            heads = _query(self._database, _HEADS, (len(writes), self._batch))
        return [heads.get(str(place)) for place in range(len(writes))]

    def read(self, reads: Sequence[Read]) -> list[Page]:
        rows = [(r.channel, r.after, r.max_bytes, r.max_bytes and _PAGE_ENTRIES) for r in reads]
        with self._lock:
            found = _query(self._database, _READ, [_json(rows)])
        return [_page(found.get(str(place))) for place in range(len(reads))]

    def is_marked(self, channel: str, mark: str) -> bool:
        sql = """SELECT json(count(*)) FROM thinkwire_marks
            WHERE mark = ? AND channel = (SELECT id FROM thinkwire_channels WHERE name = ?)"""
        with self._lock:
            return bool(_query(self._database, sql, (mark, channel)))

    def delete(self, channel: str) -> None:
        with self._lock:
            self._database.execute("DELETE FROM thinkwire_channels WHERE name = ?", [channel])

    def channels(self, folder: str | None, before: int | None, limit: int) -> list[Listing]:
        sql = _LIST.format("1" if folder is None else "folder = :folder")
        parameters = {
            "folder": folder,
            "before": 2**62 if before is None else before,
            "limit": limit,
        }
        with self._lock:
            rows = _query(self._database, sql, parameters)
        found = [Listing(name, touched, state.encode()) for name, touched, state in rows]
        return sorted(found, key=lambda listing: listing.touched, reverse=True)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._databases.close()

    def _checkpoint_if_due(self) -> None:
        """Checkpoint while holding the write lock.

        Before 3.51.3, SQLite can lose data if one connection commits just as another begins a
        checkpoint (the "WAL-reset bug"). Its automatic checkpoints don't take that lock.
        """
        if self._unchecked_writes >= _CHECKPOINT_WRITES:
            self._database.execute(
                """DELETE FROM thinkwire_changes
                WHERE number < (SELECT max(number) FROM thinkwire_changes) - ?""",
                [_KEPT_CHANGES],
            )
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            self._unchecked_writes = 0

    def _expire(self) -> None:
        due = "FROM thinkwire_channels WHERE expires <= ?"
        with self._lock:
            # Looking first spares an idle worker the write lock.
            if _query(self._database, f"SELECT json(count(*)) {due}", [time.time()]):
                self._database.execute(f"DELETE {due}", [time.time()])

    def _watch(self, seen: int, on_change: OnChange) -> None:
        upkeep_at = 0.0
        while not self._closed.wait(_POLL_SECONDS):
            try:
                latest, names = _query(self._watcher, _CHANGES, (self._id, seen))
                missed_some = latest and latest - seen >= _KEPT_CHANGES
                for name in [None] if missed_some else names:
                    on_change(name)
                seen = latest or seen
                if time.monotonic() >= upkeep_at:
                    upkeep_at = time.monotonic() + _UPKEEP_SECONDS
                    self._expire()
            except sqlite3.Error:
                logger.debug("Polling the store failed.", exc_info=True)


def _row(write: Write) -> list[Any]:
    entries = [entry.decode() for entry in write.entries]
    row = [write.channel, write.expect, write.expect_head, entries, write.mark]
    if record := write.record:
        expires = None if record.keep is None else time.time() + record.keep
        folder, state = folder_of(write.channel), record.state.decode()
        return [*row, folder, record.epoch, record.version, record.touched, expires, state]
    return row


def _page(row: list[Any] | None) -> Page:
    if row is None:
        return Page(now=time.time())
    epoch, version, state, head, numbered = row
    entries = [numbered[number].encode() for number in sorted(numbered, key=int)]
    return Page(
        now=time.time(),
        epoch=epoch,
        version=version,
        state=state.encode(),
        head=head,
        entries=entries,
    )
