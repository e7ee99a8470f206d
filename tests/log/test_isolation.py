"""One bad thing harms only itself."""

import asyncio
import gc
import sys
import threading
import time
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import HI, agent
from tests.support.logs import arrival, eventually, is_stuck, logged, of, stored_bytes, text
from tests.support.network import Relay
from tests.support.servers import listening, send, serving
from tests.support.tampering import DAMAGE
from thinkwire import ChannelDamaged, Hub, StoreUnavailable, create_app, emit
from thinkwire.log import link, replica
from thinkwire.stores import MemoryStore, sqlite
from thinkwire.testing import ScriptedChatModel

WORDS = [f"{n} " for n in range(60)]


def app_for(hub, graph=None):
    return create_app(hub, graph or agent(lambda _: "ok"), user=lambda _: "ann")


async def statuses(client):
    return {c["id"]: c["status"] for c in (await client.get("/channels")).json()["channels"]}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_channel_fails_alone_and_can_be_deleted(make_hub, store_url, damage):
    hub = make_hub(store_url)
    model = ScriptedChatModel(
        lambda prompt: WORDS if prompt[-1].text == "count" else "ok", delay=0.01
    )
    graph = agent(model, checkpointer=InMemorySaver())
    async with (
        serving(app_for(hub, graph)) as client,
        listening(client, "bad") as watching,
        listening(client, "good") as good,
    ):
        await send(client, channel="bad")
        await watching.until("run_end")
        await send(client, "count", "good")
        await asyncio.to_thread(DAMAGE[damage], store_url, "ann/bad")
        response = await client.get("/channels/bad")
        assert (response.status_code, response.json()["error"]["code"]) == (500, "channel_damaged")
        with suppress(ChannelDamaged):
            await hub.cancel("bad", user="ann")
        assert (await good.until("run_end")).answer == "".join(WORDS)
        assert list(await statuses(client)) == ["good", "bad"]

        assert (await client.delete("/channels/bad")).status_code == 204
        assert await statuses(client) == {"good": "idle"}
        assert not (await graph.aget_state({"configurable": {"thread_id": "ann/bad"}})).values
        await send(client, channel="bad")
        assert (await arrival(hub, "run_end", "bad", user="ann")).answer == "ok"


async def test_a_turn_on_a_channel_that_gets_damaged_stops(make_hub, store_url):
    hub = make_hub(store_url)
    run = await hub.start("c", ScriptedChatModel([["a", 60]]), "hi", user="ann")
    await asyncio.to_thread(DAMAGE["state is no JSON"], store_url, "ann/c")
    assert (await asyncio.wait_for(run.wait(), 10)).status == "cancelled"
    assert (await hub.channels(user="ann")).channels[0].status == "damaged"
    async with hub.run("c", user="ann"):  # An agent that only reports is not failed by its log.
        assert (await ScriptedChatModel(["on"]).ainvoke("hi")).text == "on"


async def test_a_full_redis_is_read_listed_and_emptied_and_loses_nothing(make_hub, redis_server):
    hub, other = (make_hub(redis_server.url, lease=2) for _ in range(2))
    await (await hub.start("idle", agent(["ok"]), HI, user="ann")).wait()
    await hub.start("busy", ScriptedChatModel([["x"] * 9999], delay=0.01), "hi", user="ann")
    run = await hub.start("c", ScriptedChatModel([WORDS], delay=0.02), "hi", user="ann")
    async with serving(app_for(other)) as client, listening(client) as stream:
        await stream.until("token")
        redis_server.command("CONFIG", "SET", "maxmemory", 1)
        refused = await client.post("/channels/idle/messages", json={"text": "hi"})
        assert refused.status_code == 503
        await asyncio.sleep(4)  # Twice the lease.
        assert len((await client.get("/channels/idle")).json()["runs"]) == 1
        assert await statuses(client) == {"idle": "idle", "busy": "running", "c": "running"}
        for channel in ("idle", "busy"):
            assert (await client.delete(f"/channels/{channel}")).status_code == 204
        assert list(await statuses(client)) == ["c"]
        redis_server.command("CONFIG", "SET", "maxmemory", 0)
        assert (await stream.until("run_end")).status == (await run.wait()).status == "completed"
    assert text(stream.events) == "".join(WORDS)


async def test_a_write_that_sqlite_has_no_room_for_holds_up_no_other(
    make_hub, tmp_path, monkeypatch
):
    def open_small(path, mode, open_database=sqlite.open_database):
        database = open_database(path, mode)
        database.execute("PRAGMA max_page_count = 100")
        return database

    monkeypatch.setattr(sqlite, "open_database", open_small)
    hub = make_hub(f"sqlite:///{tmp_path}/chat.db")
    huge, small = await asyncio.gather(
        hub.start("huge", agent(["ok"]), HI, message="x" * 2**20),
        hub.start("c", agent(["ok"]), HI),
        return_exceptions=True,
    )
    assert isinstance(huge, StoreUnavailable) and "full" in str(huge)
    assert (await small.wait()).answer == "ok" and await stored_bytes(hub, "huge") == ""


class Intercepted(MemoryStore):
    """Hands each call to `around`, with the function that really makes it."""

    blocking = True

    def __init__(self, around):
        super().__init__()
        self.around = around

    def connect(self, hub_id, on_change):
        connection = super().connect(hub_id, on_change)
        write, read = connection.write, connection.read
        connection.write = lambda batch: self.around("write", write, batch)
        connection.read = lambda batch: self.around("read", read, batch)
        return connection


async def test_a_write_that_breaks_the_connection_every_time_holds_up_no_other(make_hub):
    def choke(kind, call, batch):
        if kind == "write" and any(b"poison" in entry for w in batch for entry in w.entries):
            raise ConnectionError("reset")
        return call(batch)

    hub = make_hub(Intercepted(choke))
    await hub.start("bad", ScriptedChatModel([["poison"]]), "hi")
    for nth in range(5):
        run = await hub.start(f"c{nth}", ScriptedChatModel([WORDS[:10]], delay=0.01), "hi")
        await asyncio.wait_for(run.wait(), 10)
        assert text(await logged(hub, f"c{nth}")) == "".join(WORDS[:10])
    await eventually(lambda: is_stuck(hub, "bad"))


async def test_reads_are_batched_and_hold_up_no_write_or_lease(make_hub):
    release, batches = threading.Event(), []

    def stall(kind, call, batch):
        if kind == "read" and any(read.channel.startswith("empty") for read in batch):
            batches.append(len(batch))
            release.wait(20)
        return call(batch)

    store = Intercepted(stall)
    hub, other = make_hub(store, lease=0.5), make_hub(store, lease=0.5)
    flood = asyncio.gather(*(hub.transcript(f"empty{n}") for n in range(1000)))
    await eventually(lambda: batches)
    await hub.start("c", ScriptedChatModel([WORDS], delay=0.02), "hi")
    assert (await arrival(other, "run_end")).status == "completed"
    release.set()
    assert len(await flood) == sum(batches) == 1000 and len(batches) < 50


async def test_a_backlog_drains_in_pieces_over_a_slow_link(make_hub, redis_server, servers):
    relay = servers.enter_context(Relay(redis_server.port))
    hub = make_hub(relay.url)
    async with hub.run("c") as run:
        await arrival(hub, "run_start")
        redis_server.save_and_stop()
        for n in range(400):
            emit("n", [n, "x" * 15_000])
        await eventually(lambda: is_stuck(hub))
        relay.bytes_per_second = 1_000_000
        redis_server.start()
        await eventually(lambda: not is_stuck(hub))
        other = await hub.start("other", agent(["ok"]), HI)
        assert (await other.wait()).answer == "ok"
        assert redis_server.command("XLEN", "thinkwire:{c}:log") < 400
    await asyncio.wait_for(run.wait(), 30)
    assert [event.data[0] for event in of(await logged(hub), "custom")] == list(range(400))


FATES = ["fine", "fine", "never arrives", "reply is lost", "arrives late", "refused"]


@settings(max_examples=40)
@given(fates=st.lists(st.sampled_from(FATES), max_size=25))
def test_whatever_becomes_of_each_call_every_event_is_stored_once_and_in_order(fates):
    late = []

    def misbehave(kind, call, batch):
        fate = fates.pop() if fates else "fine"
        if fate == "refused":
            return [StoreUnavailable("full") for _ in batch]
        if fate == "arrives late" and kind == "write":
            late.append(lambda: call(batch))
        elif fate != "never arrives":
            results = call(batch)
            while late and kind == "write":
                late.pop()()
            if fate == "fine":
                return results
        raise ConnectionError(fate)

    async def publish(hub, channel):
        async with hub.run(channel):
            for n in range(15):
                emit("n", n)
                await asyncio.sleep(0.001)

    async def scenario():
        async with Hub(Intercepted(misbehave)) as hub:
            await asyncio.gather(*(publish(hub, channel) for channel in "aab"))
            fates.clear()
            for channel, runs in [("a", 2), ("b", 1)]:
                events = of(await logged(hub, channel), "custom")
                by_run = [
                    [e.data for e in events if e.run_id == r] for r in {e.run_id for e in events}
                ]
                assert by_run == [list(range(15))] * runs

    with pytest.MonkeyPatch.context() as patch:
        for module in (link, replica):
            patch.setattr(module, "RETRY_SECONDS", 0.001)
        asyncio.run(scenario())


async def test_thread_switches_at_any_point_store_nothing_twice(make_hub):
    hub = make_hub(Intercepted(lambda kind, call, batch: call(batch)))

    def publish(channel):
        with hub.run(channel):
            for n in range(1000):
                emit("n", n)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        await asyncio.gather(*(asyncio.to_thread(publish, channel) for channel in "abcd"))
    finally:
        sys.setswitchinterval(interval)
    for channel in "abcd":
        assert [e.data for e in of(await logged(hub, channel), "custom")] == list(range(1000))


@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: object(), lambda: 7])
async def test_an_edit_that_fails_changes_nothing_and_spares_those_beside_it(make_hub, fault):
    hub = make_hub(Intercepted(lambda kind, call, batch: time.sleep(0.02) or call(batch)))

    def half_done(draft):
        draft.state.last_turn = "MARK"
        draft.entries.append(b"MARK")
        draft.state.title = fault()

    async with hub.run("c"):
        emit("before", None)
        edit = hub._log.edit("c", half_done)
        emit("after", None)
    assert edit.exception() and "MARK" not in await stored_bytes(hub)
    assert [event.name for event in of(await logged(hub), "custom")] == ["before", "after"]


async def test_a_long_transcript_leaves_the_event_loop_its_turns(hub):
    for _ in range(20):
        async with hub.run("c", message="x" * 2**20):
            pass
    gc.collect()
    turns = 0

    async def count_turns():
        nonlocal turns
        while True:
            await asyncio.sleep(0)
            turns += 1

    counting = asyncio.create_task(count_turns())
    transcript = await hub.transcript("c")
    counting.cancel()
    assert turns >= 19
    async with serving(create_app(hub, authorize=lambda *_: True)) as client:
        response = await client.get("/channels/c")
    assert response.headers["transfer-encoding"] == "chunked"
    assert [run["id"] for run in response.json()["runs"]] == [run.id for run in transcript.runs]


async def test_an_answer_to_an_unknown_question_reads_no_entries(make_hub):
    reads = []
    hub = make_hub(Intercepted(lambda kind, call, batch: reads.extend(batch) or call(batch)))
    await (await hub.start("c", agent(["ok"]), HI)).wait()
    reads.clear()
    with pytest.raises(LookupError):
        await hub.answer("c", "nonsense", "x")
    assert reads and not any(read.max_bytes for read in reads)
