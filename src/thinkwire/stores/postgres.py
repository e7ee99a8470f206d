"""A store in Postgres, for any number of hosts. A hub uses four connections."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from importlib.resources import files
from typing import Any

import msgspec

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.stores.batching import isolating_failures
from thinkwire.stores.contract import Failure, Listing, OnChange, Page, Read, Write, check_format
from thinkwire.stores.postgres_database import Database, Settings, settings_in
from thinkwire.stores.postgres_listener import Listener

_OLDEST_POSTGRES = 13
"""The first with `pg_snapshot`."""
_OUTAGES = ("08", "57P", "25006", "42")
"""A lost connection, a shutdown, a server that is now a standby, and tables that are gone."""
_DAMAGE = ("XX001", "23505")

_BLOB = """
    SELECT (
        SELECT data FROM thinkwire_blobs
        WHERE channel = (SELECT id FROM thinkwire_channels WHERE name = %s) AND name = %s
    )
"""
_LIST = """
    SELECT name, touched, state, head FROM thinkwire_channels
    WHERE (%(folder)s::text IS NULL OR folder = %(folder)s) AND touched < %(before)s
    ORDER BY touched DESC LIMIT %(limit)s
"""


class PostgresStore:
    """Keeps channels in tables named `thinkwire_…`, in the first schema of the search path."""

    blocking = True

    def __init__(self, url: str, *, read_only: bool = False) -> None:
        self._read_only = read_only
        self._settings = settings_in(url)

    def connect(self, hub_id: str, on_change: OnChange) -> _Connection:
        return _Connection(self._settings, hub_id, None if self._read_only else on_change)


def _prepare(database: Database, *, read_only: bool) -> None:
    if database.info.server_version < _OLDEST_POSTGRES * 10_000:
        raise ValueError(f"A Postgres store needs Postgres {_OLDEST_POSTGRES} or later.")
    # Looking first lets a role that may not create tables use those that are there.
    if database.row("SELECT to_regclass('thinkwire_format') IS NULL")[0]:
        if read_only:
            raise ValueError("This database has no thinkwire tables in its search path.")
        database.execute((files(__package__) / "postgres_schema.sql").read_bytes())
    check_format(database.row("SELECT max(version) FROM thinkwire_format")[0])


class _Connection:
    def __init__(self, settings: Settings, hub_id: str, on_change: OnChange | None) -> None:
        """Without `on_change`, it only reads."""
        self._hub_id = hub_id
        with ExitStack() as opened:
            self._database = opened.enter_context(closing(Database.open(settings)))
            _prepare(self._database, read_only=on_change is None)
            if on_change:
                opened.enter_context(closing(Listener(settings, hub_id, on_change)))
            self._opened = opened.pop_all()

    def write(self, writes: Sequence[Write]) -> list[int | Failure | None]:
        return isolating_failures(self._write, writes, _as_failure)

    def read(self, reads: Sequence[Read]) -> list[Page | Failure]:
        return isolating_failures(self._read, reads, _as_failure)

    def blob(self, channel: str, name: str) -> bytes | None:
        data: bytes | None = self._database.row(_BLOB, channel, name)[0]
        return data

    def channels(self, folder: str | None, before: int | None, limit: int) -> list[Listing]:
        wanted = {"folder": folder, "before": 2**62 if before is None else before, "limit": limit}
        return [Listing(*row) for row in self._database.execute(_LIST, wanted, binary=True)]

    def close(self) -> None:
        self._opened.close()

    def _write(self, writes: Sequence[Write]) -> list[int | None]:
        [heads] = self._database.row("SELECT thinkwire_write(%s, %s)", self._hub_id, _json(writes))
        return list(heads)

    def _read(self, reads: Sequence[Read]) -> list[Page]:
        statement = "SELECT * FROM thinkwire_read(%s)"
        rows = self._database.execute(statement, [_json(reads)], binary=True).fetchall()
        return list(map(_page, rows))


def _json(batch: Sequence[Read | Write]) -> str:
    """Bytes become base64."""
    return msgspec.json.encode(batch).decode()


def _as_failure(error: Exception) -> Failure | None:
    code = getattr(error, "sqlstate", None)
    if code is None or code.startswith(_OUTAGES):
        return None
    kind = ChannelDamaged if code in _DAMAGE else StoreUnavailable
    return kind(f"Postgres says: {str(error).splitlines()[0]}")  # Later lines may quote the text.


def _page(row: tuple[Any, ...]) -> Page:
    now, epoch, version, state, touched, head, marks, lines = row
    if head is None:
        return Page(now=now)
    return Page(
        now=now,
        epoch=epoch,
        version=version,
        state=state,
        touched=touched,
        head=head,
        entries=lines.split(b"\n") if lines else (),
        marks=set(marks),
    )
