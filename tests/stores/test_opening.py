"""URLs, and what a store keeps."""

import asyncio
import inspect
import os
import sqlite3
import subprocess
import sys
import threading
import time

import pytest
import redis.asyncio
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from tests.support.agents import HI, agent, pipeline
from tests.support.logs import eventually, stored_bytes
from thinkwire import Hub, StoreUnavailable, emit
from thinkwire.log import pacer
from thinkwire.stores import MemoryStore, open_store


@pytest.mark.parametrize(
    "url",
    [
        "",
        "memory",
        "chat.db",
        "sqlite://chat.db",
        "sqlite:///",
        "sqlite:///:memory:",
        "reddis://a:MARK@b",
    ],
)
def test_a_mistyped_url_is_shown_the_right_ones(url):
    with pytest.raises(ValueError, match="sqlite:///chat") as caught:
        Hub(url)
    assert "MARK" not in str(caught.value)


def test_a_url_may_have_capitals_and_spaces_around_it(tmp_path):
    assert open_store(f" SQLite:///{tmp_path}/My Chät.db\r\n").path == tmp_path / "My Chät.db"
    assert not list(tmp_path.iterdir())


def test_a_path_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="folder that exists"):
        Hub(f"sqlite:///{tmp_path}/missing/chat.db")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write anywhere.
    with pytest.raises(ValueError, match="Can't write to"):
        Hub(f"sqlite:///{tmp_path}/chat.db")


async def test_a_file_that_is_no_database_is_left_alone(make_hub, tmp_path):
    (path := tmp_path / "notes.txt").write_text("precious" * 100)
    with pytest.raises(StoreUnavailable, match="is a SQLite file"):
        await make_hub(f"sqlite:///{path}").transcript("c")
    assert path.read_text() == "precious" * 100


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['redis'] = None; import thinkwire; thinkwire.Hub('redis://a')"
    assert (
        b"pip install" in subprocess.run([sys.executable, "-c", code], capture_output=True).stderr
    )


def test_the_hub_has_a_signature_though_it_names_an_extra():
    assert "Redis" in inspect.signature(Hub).parameters["store"].annotation


def test_an_asyncio_client_is_told_what_to_pass():
    with pytest.raises(TypeError, match=r"redis\.Redis"):
        Hub(redis.asyncio.Redis())


async def fill(hub):
    """An idle channel, a live one and a paused one."""
    await hub.start("live", agent([[60]]), HI)
    await (
        await hub.start("paused", pipeline(InMemorySaver(), n=lambda _: interrupt("?")), HI)
    ).wait()
    await (await hub.start("idle", agent(["ok"]), HI)).wait()


async def test_ttl_spares_live_runs_and_open_questions(make_hub, store_url):
    hub = make_hub(store_url, ttl=0.2, lease=1)
    await fill(hub)
    await asyncio.sleep(1.5)

    async def idle_is_gone():
        return not await stored_bytes(hub, "idle")

    await eventually(idle_is_gone)
    assert await stored_bytes(hub, "live") and await stored_bytes(hub, "paused")


async def test_memory_evicts_the_longest_idle_channels_and_no_others(make_hub):
    hub = make_hub(MemoryStore(max_bytes=40_000))
    await fill(hub)
    for n in range(10):
        with hub.run(f"c{n}"):
            emit("padding", "x" * 8000)
    kept = [
        name for name in ("live", "paused", "idle", "c0", "c9") if await stored_bytes(hub, name)
    ]
    assert kept == ["live", "paused", "c9"]


async def test_a_closed_hub_stays_closed(make_hub, tmp_path, monkeypatch):
    monkeypatch.setattr(pacer, "QUIET_WINDOW", pacer.BUSY_WINDOW)  # So a tick follows the closing.
    before = set(threading.enumerate())
    async with make_hub(f"sqlite:///{tmp_path}/chat.db") as hub:
        await (await hub.start("c", agent(["ok"]), HI)).wait()
    await asyncio.sleep(3 * pacer.BUSY_WINDOW)

    def started():
        return {thread.name for thread in set(threading.enumerate()) - before}

    await eventually(lambda: not started() & {"thinkwire-writes", "thinkwire-sqlite"}, seconds=5)


async def test_the_write_ahead_log_stays_small(make_hub, tmp_path):
    hub = make_hub(f"sqlite:///{tmp_path}/chat.db")
    for _ in range(60):
        async with hub.run("c"):
            for _ in range(50):
                emit("padding", "x" * 19_000)
    assert (tmp_path / "chat.db-wal").stat().st_size < (tmp_path / "chat.db").stat().st_size / 2


def test_a_sqlite_that_is_too_old_is_named_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))
    with pytest.raises(ValueError, match=r"SQLite 3\.25 or later"):
        Hub(f"sqlite:///{tmp_path}/chat.db")


async def test_a_write_during_the_closing_is_stored_and_leaves_no_connection_open(
    make_hub, tmp_path
):
    url = f"sqlite:///{tmp_path}/chat.db"
    store, connected, late_writes, begun = open_store(url), set(), [], []
    connect = store.connect

    def connect_and_count(*arguments):
        connection = connect(*arguments)
        close = connection.close

        def write_and_close():
            while late_writes:
                begun.append(asyncio.create_task(late_writes.pop(), eager_start=True))
                time.sleep(0.1)  # The writing thread is now waiting for its turn.
            close()
            connected.remove(connection)

        connection.close = write_and_close
        connected.add(connection)
        return connection

    store.connect = connect_and_count
    hub = make_hub(store)
    await (await make_hub(url).start("c", agent(["ok"]), HI, user="ann")).wait()
    await hub.rename("c", "Early", user="ann")
    late_writes.append(hub.rename("c", "Late", user="ann"))
    hub.close()
    await asyncio.gather(*begun)
    await eventually(lambda: not connected, seconds=5)
    assert (await make_hub(url).channels(user="ann")).channels[0].title == "Late"
