"""How a Postgres connection hears of other hubs' changes. It also expires channels."""

import logging
import threading
import time
from contextlib import closing, suppress

import psycopg

from thinkwire.stores.contract import OnChange
from thinkwire.stores.postgres_database import Database, Settings

logger = logging.getLogger("thinkwire")

_LISTEN_SECONDS = 0.25
_POLL_SECONDS = 0.025
_UPKEEP_SECONDS = 1

# Transactions commit in any order, so what is new is what the last snapshot could not see.
_CHANGES = """
    SELECT pg_current_snapshot()::text, (
        SELECT string_agg(DISTINCT name, ' ') FROM thinkwire_changes, unnest(names) AS name
        WHERE writer <> %(hub)s AND (
            made_in >= pg_snapshot_xmax(%(seen)s::pg_snapshot)
            OR made_in = ANY (ARRAY(SELECT pg_snapshot_xip(%(seen)s::pg_snapshot)))
        )
    )
"""


class Listener:
    """Has a thread and a database connection of its own."""

    def __init__(self, settings: Settings, hub_id: str, on_change: OnChange) -> None:
        self._settings = settings
        self._hub_id = hub_id
        self._on_change = on_change
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="thinkwire-postgres", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.is_set():
            try:
                with closing(Database.open(self._settings)) as database:
                    self._follow(database)
            except Exception:
                # In an outage the hub's own calls fail too, and those are logged.
                logger.debug("Listening to Postgres failed.", exc_info=True)
                self._closed.wait(_LISTEN_SECONDS)

    def _follow(self, database: Database) -> None:
        can_listen = _can_listen(database)
        if can_listen:
            database.execute("LISTEN thinkwire")
        [seen] = database.row("SELECT pg_current_snapshot()::text")
        self._on_change(None)  # What changed before this goes unreported.
        while not self._closed.is_set():
            upkeep_at = time.monotonic() + _UPKEEP_SECONDS
            while time.monotonic() < upkeep_at:
                if self._closed.wait(0 if can_listen else _POLL_SECONDS):
                    return
                if not can_listen or self._hears_from_another(database):
                    seen = self._report_changes(database, seen)
            with suppress(
                psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction
            ):
                database.execute("SELECT thinkwire_expire()")

    def _hears_from_another(self, database: Database) -> bool:
        notices = database.notifies(timeout=_LISTEN_SECONDS, stop_after=1)
        return bool({notice.payload for notice in notices} - {self._hub_id})

    def _report_changes(self, database: Database, seen: str) -> str:
        [(snapshot, names)] = database.execute(_CHANGES, {"hub": self._hub_id, "seen": seen})
        for name in (names or "").split():
            self._on_change(name)
        return str(snapshot)


def _can_listen(database: Database) -> bool:
    """Not on a standby, nor through a pooler, which gives its clients a process id of its own."""
    process_id, is_standby = database.row("SELECT pg_backend_pid(), pg_is_in_recovery()")
    return process_id == database.info.backend_pid and not is_standby
