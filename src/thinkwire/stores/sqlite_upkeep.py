"""What a SQLite connection does in the background: watch, expire and checkpoint."""

import logging
import sqlite3
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import msgspec

from thinkwire.stores.contract import OnChange

logger = logging.getLogger("thinkwire")

BUSY_SECONDS = 3

_POLL_SECONDS = 0.015
"""How soon a worker learns of another's write."""
_UPKEEP_SECONDS = 1
_KEPT_CHANGES = 20_000
_CHECKPOINT_WRITES = 2000
"""Each dirties a page or two, so the write-ahead log stays near 10 MB."""

_ANY = "*"
"""Takes the place of an erased channel's name among the changes, since that holds a user's id."""
_FORGET_NAMES = """
    UPDATE thinkwire_changes SET name = :any
    WHERE name NOT IN ('', :any) AND name NOT IN (SELECT name FROM thinkwire_channels)
"""
_LATEST = "SELECT json(coalesce(max(number), 0)) FROM thinkwire_changes"
_CHANGES = """
    SELECT json_array(
        max(number), json_group_array(DISTINCT CASE WHEN writer != ? THEN name END)
    ) FROM thinkwire_changes WHERE number > ?
"""


def open_database(path: Path, mode: str = "rwc") -> sqlite3.Connection:
    database = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}",
        uri=True,
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    # One channel's damaged text must not fail a query that also holds others'.
    database.text_factory = lambda raw: raw.decode(errors="replace")
    # Deleted text is overwritten, and the write-ahead log is cut back whenever it starts over.
    database.executescript(
        "PRAGMA wal_autocheckpoint = 0; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 0;"
    )
    return database


def query(database: sqlite3.Connection, sql: str, parameters: Any = ()) -> Any:
    """Each query returns one row of JSON: fetching many would give up the GIL for every one."""
    [[text]] = database.execute(sql, parameters).fetchall()
    return msgspec.json.decode(text)


class Upkeep:
    """Has a thread and two database connections of its own."""

    def __init__(self, path: Path, writer: int, on_change: OnChange) -> None:
        self._writer = writer
        self._on_change = on_change
        self._lock = threading.Lock()
        self._closed = threading.Event()
        # Due at the first write, or a series of short-lived scripts would never checkpoint.
        self._writes_since_checkpoint = _CHECKPOINT_WRITES
        self._erasures = 0
        self._erasures_scrubbed = 0
        with ExitStack() as opened:
            self._database = opened.enter_context(closing(open_database(path)))
            self._database.execute("PRAGMA synchronous = NORMAL")
            self._checkpointer = opened.enter_context(closing(open_database(path)))
            self._seen: int = query(self._database, _LATEST)
            self._expire()
            self._poll()  # If this SQLite can't, the connection should fail now and say why.
            self._databases = opened.pop_all()
        self._thread = threading.Thread(target=self._run, name="thinkwire-sqlite", daemon=True)
        self._thread.start()

    def before_writes(self, count: int) -> None:
        if self._writes_since_checkpoint >= _CHECKPOINT_WRITES:
            with self._lock:
                self._checkpoint()
            self._writes_since_checkpoint = 0
        self._writes_since_checkpoint += count

    def after_erasure(self) -> None:
        self._erasures += 1

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        with self._databases:
            self._scrub()

    def _run(self) -> None:
        upkeep_at = 0.0
        is_failing = False
        while not self._closed.wait(_POLL_SECONDS):
            try:
                with self._lock:
                    self._poll()
                    if time.monotonic() >= upkeep_at:
                        upkeep_at = time.monotonic() + _UPKEEP_SECONDS
                        self._expire()
                        self._scrub()
                        is_failing = False
            except sqlite3.Error as error:
                if not is_failing:
                    logger.warning("Watching the SQLite store failed, and goes on: %s", error)
                is_failing = True

    def _poll(self) -> None:
        latest, names = query(self._database, _CHANGES, (self._writer, self._seen))
        if latest is None:
            return
        if latest - self._seen >= _KEPT_CHANGES or _ANY in names:
            self._on_change(None)
        else:
            for name in filter(None, names):
                self._on_change(name)
        self._seen = latest

    def _expire(self) -> None:
        due = "FROM thinkwire_channels WHERE expires <= ?"
        # Looking first spares an idle worker the write lock.
        if query(self._database, f"SELECT json(count(*)) {due}", [time.time()]):
            self._database.execute(f"DELETE {due}", [time.time()])
            self.after_erasure()

    def _scrub(self) -> None:
        """Rid the list of changes and the write-ahead log of what was erased.

        The first write after a full checkpoint starts the log over, unless a reader is in the way.
        """
        erasures = self._erasures
        if erasures != self._erasures_scrubbed:
            self._database.execute(_FORGET_NAMES, {"any": _ANY})
            frames = self._checkpoint()
            self._database.execute("INSERT INTO thinkwire_changes (name, writer) VALUES ('', 0)")
            if self._checkpoint() <= frames:
                self._erasures_scrubbed = erasures

    def _checkpoint(self) -> int:
        """Checkpoint while holding the write lock. Returns the length of the log, in frames.

        Before 3.51.3, SQLite can lose data if one connection commits just as another begins a
        checkpoint (the "WAL-reset bug"). Its automatic checkpoints don't take that lock.
        """
        self._database.execute(
            """DELETE FROM thinkwire_changes
            WHERE number < (SELECT max(number) FROM thinkwire_changes) - ?""",
            [_KEPT_CHANGES],
        )
        with self._database:
            self._database.execute("BEGIN IMMEDIATE")
            [[_, frames, _]] = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)")
        return int(frames)
