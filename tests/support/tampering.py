"""Changing a store behind its hubs' backs, as damage or a later release would."""

import json
import sqlite3
from contextlib import closing

import redis

from tests.support.postgres import execute
from thinkwire.ids import fresh_id
from thinkwire.stores import Read, Record, Write, open_store


def rewrite(url, channel, state=lambda document: document, entries=()):
    """Replace the state by a function of it, which gives a dict or raw bytes, and add entries."""
    with closing(open_store(url).connect(fresh_id(), lambda _: None)) as store:
        while True:
            [page] = store.read([Read(channel)])
            document = state(json.loads(page.state or b"{}"))
            record = Record(
                epoch=page.epoch or "e0",
                version=fresh_id(),
                state=document if isinstance(document, bytes) else json.dumps(document).encode(),
                touched=page.touched or 1,
            )
            write = Write(channel=channel, expect=page.version, entries=entries, record=record)
            if store.write([write]) != [None]:
                return


def sql(url, statement, *parameters):
    path = url.removeprefix("sqlite:///")
    with closing(sqlite3.connect(path, timeout=10)) as database, database:
        database.execute("PRAGMA wal_autocheckpoint = 0")
        return database.execute(statement, parameters).fetchall()


def _natively(url, channel, statement, key, *command):
    if url.startswith("sqlite"):
        sql(url, statement, channel)
    elif url.startswith("postgres"):
        execute(url, statement.replace("?", "%s").replace("x'", r"'\x"), channel)
    else:
        with redis.Redis.from_url(url) as client:
            client.execute_command(command[0], f"thinkwire:{{{channel}}}:{key}", *command[1:])


_ENTRIES = "channel = (SELECT id FROM thinkwire_channels WHERE name = ?)"

DAMAGE = {
    "state is no JSON": lambda url, channel: rewrite(url, channel, lambda _: b'{"runs": {'),
    "state has the wrong shape": lambda url, channel: rewrite(url, channel, lambda _: {"runs": 7}),
    "an entry is no JSON": lambda url, channel: rewrite(url, channel, entries=[b'{"type":']),
    "record is binary": lambda url, channel: _natively(
        url,
        channel,
        "UPDATE thinkwire_channels SET state = x'ff00fe', version = 'v' WHERE name = ?",
        "record",
        "SET",
        b"\xff\x00\xfe",
    ),
    "log is broken": lambda url, channel: _natively(
        url,
        channel,
        f"DELETE FROM thinkwire_entries WHERE {_ENTRIES} AND number > 1",
        "log",
        "SET",
        "x",
    ),
}
