"""A store that fails at the worst moment, and one that is no longer used."""

import threading
import time

import pytest

from tests.support.agents import HI, agent
from tests.support.logs import eventually, live_runs, logged
from thinkwire import Hub, StoreUnavailable
from thinkwire.log import doubts, link
from thinkwire.log.batches import PAGE_BYTES
from thinkwire.log.reader import Reader
from thinkwire.stores import MemoryStore


class Flaky(MemoryStore):
    """Goes down for a while on its first write, which may or may not have landed."""

    blocking = True

    def __init__(self, lands, seconds):
        super().__init__()
        self.lands, self.seconds, self.up_at = lands, seconds, None

    def connect(self, hub_id, on_change):
        if self.up_at and time.monotonic() < self.up_at:
            raise ConnectionError("down")
        connection = super().connect(hub_id, on_change)
        if self.up_at is None:
            write = connection.write

            def fail(writes):
                write(writes if self.lands else [])
                self.up_at = time.monotonic() + self.seconds
                raise ConnectionError("no reply")

            connection.write = fail
        return connection


@pytest.mark.parametrize("lands", [True, False])
async def test_a_turn_whose_start_is_in_doubt_runs_once(make_hub, lands):
    hub = make_hub(Flaky(lands, 0.4))
    assert (await (await hub.start("c", agent(["ok"]), HI)).wait()).answer == "ok"
    assert len(await logged(hub)) == 6


async def test_a_start_that_was_refused_is_not_stored_later(make_hub, monkeypatch):
    monkeypatch.setattr(doubts, "PATIENCE_SECONDS", 0.1)
    hub = make_hub(Flaky(False, 1))
    with pytest.raises(StoreUnavailable):
        await hub.start("c", agent(["ok"]), HI)
    await eventually(lambda: not live_runs(hub))
    assert await logged(hub) == []


async def test_an_idle_hub_lets_go_of_its_threads_and_works_again(store_url, monkeypatch):
    monkeypatch.setattr(link, "IDLE_SECONDS", 0.05)
    hub = Hub(store_url)
    before = set(threading.enumerate())
    ours = (
        "thinkwire-writes",
        "thinkwire-reads",
        "thinkwire-sqlite",
        "thinkwire-redis",
        "thinkwire-postgres",
    )
    for _ in range(2):
        await (await hub.start("c", agent(["ok"]), HI)).wait()
        await eventually(
            lambda: not [t for t in set(threading.enumerate()) - before if t.name in ours]
        )


async def test_a_reader_that_lags_gets_huge_events_one_at_a_time(hub):
    with Reader(hub._log, "c", None) as reader:
        await reader.take()
        for _ in range(5):
            async with hub.run("c", message="x" * 2 * PAGE_BYTES):
                pass
        sizes = []
        while batches := await reader.take():
            sizes.append(sum(len(batch.frames()) for batch in batches))
    assert sum(sizes) > 10 * PAGE_BYTES and max(sizes) < 3 * PAGE_BYTES


async def test_live_batches_are_shared_among_readers(hub):
    async def next_batches(*readers):
        async with hub.run("c"):
            pass
        return [await reader.take() for reader in readers]

    with Reader(hub._log, "c", None) as first:
        await first.take()
        with Reader(hub._log, "c", None) as second:
            await second.take()
            ours, theirs = await next_batches(first, second)
            assert ours[-1] is theirs[-1]
