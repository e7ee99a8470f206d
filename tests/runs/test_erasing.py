"""What is erased stays erased, in the log and the checkpointer alike."""

import asyncio
import random
import subprocess
from contextlib import contextmanager

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import interrupt

from tests.support.agents import HI, agent, pipeline
from tests.support.logs import arrival, eventually, live_runs, stored_bytes
from tests.support.servers import send, serving
from thinkwire import RunCancelled, allow_all, create_app
from thinkwire.log.listing import list_channels

TTL = 0.4


def parrot(saver):
    return agent(lambda prompt: "".join(m.text for m in prompt[::2]), checkpointer=saver)


async def memory(graph, channel="c"):
    state = await graph.aget_state({"configurable": {"thread_id": channel}})
    return [message.text for message in state.values.get("messages", [])]


async def gone(check, *arguments):
    async def is_gone():
        return not await check(*arguments)

    await eventually(is_gone)


async def markers(hub):
    return await hub._log.channels("!expiry", None, 9)


@pytest.fixture
async def saver(tmp_path):
    async with AsyncSqliteSaver.from_conn_string(f"{tmp_path}/threads.db") as opened:
        await opened.setup()
        yield opened


@pytest.mark.near_and_far
async def test_a_delete_that_races_a_first_message_leaves_both_or_neither(
    make_hub, store_url, saver
):
    graph, hubs, chance = parrot(saver), [make_hub(store_url) for _ in "ab"], random.Random(1)
    async with (
        serving(create_app(hubs[0], graph, authorize=allow_all)) as sender,
        serving(create_app(hubs[1], graph, authorize=allow_all)) as deleter,
    ):

        async def soon(request):
            await asyncio.sleep(chance.uniform(0, 0.01))
            return (await request).status_code

        for n in range(60):
            sending = sender.post(f"/channels/c{n}/messages", json={"text": "secret"})
            codes = await asyncio.gather(soon(sending), soon(deleter.delete(f"/channels/c{n}")))
            assert codes in ([202, 204], [409, 204])
        await eventually(lambda: not live_runs(hubs[0]))
    for n in range(60):
        assert bool(await memory(graph, f"c{n}")) == bool((await hubs[0].transcript(f"c{n}")).runs)


async def test_a_message_during_a_delete_of_an_empty_channel_is_kept_out(hub):
    class Slow(InMemorySaver):
        async def adelete_thread(self, thread_id):
            await super().adelete_thread(thread_id)
            erased.set()
            await asyncio.sleep(0.2)

    erased, graph = asyncio.Event(), parrot(Slow())
    async with serving(create_app(hub, graph, user=lambda _: "ann")) as client:
        deleting = asyncio.create_task(client.delete("/channels/c"))
        await erased.wait()
        assert (await client.post("/channels/c/messages", json={"text": "a"})).status_code == 409
        assert (await client.get("/channels")).json() == {"channels": []}
        await deleting
    assert not await memory(graph, "ann/c")


async def test_a_run_that_slips_into_a_delete_is_erased_with_it(hub):
    class Slow(InMemorySaver):
        async def adelete_thread(self, thread_id):
            await super().adelete_thread(thread_id)
            while intruders:
                with intruders.pop():
                    self.put(config, *checkpoint)

    graph = parrot(Slow())
    await (await hub.start("c", graph, HI)).wait()
    saved = graph.checkpointer.get_tuple({"configurable": {"thread_id": "c"}})
    config, checkpoint = saved.config, (saved.checkpoint, saved.metadata, {})
    intruders = [_stopped(hub.run("c"))]
    await hub.delete("c", graph)
    assert not graph.checkpointer.get_tuple(config) and await stored_bytes(hub) == ""


@contextmanager
def _stopped(block):
    with pytest.raises(RunCancelled), block:
        yield


async def test_expiry_erases_the_thread_and_then_its_marker(make_hub, store_url, saver):
    hub, graph = make_hub(store_url, ttl=TTL, lease=1), parrot(saver)
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        for nth in range(1, 5):  # In use for longer than the ttl.
            await send(client, str(nth))
            end = await arrival(hub, "run_end", nth=nth)
            await asyncio.sleep(TTL / 2)
        assert end.answer == "1234" and await markers(hub)
        assert [c.id for c in (await list_channels(hub._log, None, None, 1)).channels] == ["c"]
        await gone(stored_bytes, hub)
        await gone(memory, graph)
        await gone(markers, hub)


async def test_a_thread_that_expired_with_no_app_running_is_erased_later(
    make_hub, store_url, saver
):
    graph, before = parrot(saver), make_hub(store_url, ttl=TTL, lease=1)
    for channel in ("c", "untouched"):
        await (await before.start(channel, graph, {"messages": ["old"]})).wait()
    for channel in ("c", "untouched"):
        await gone(stored_bytes, before, channel)
    assert (await (await before.start("c", graph, {"messages": ["new"]})).wait()).answer == "new"
    assert await memory(graph, "untouched")
    create_app(make_hub(store_url, ttl=TTL), graph, authorize=allow_all)
    await gone(memory, graph, "untouched")


async def test_expiry_spares_threads_that_it_did_not_begin(make_hub, saver):
    hub, graph, stranger = make_hub(ttl=TTL, lease=1), parrot(saver), parrot(InMemorySaver())
    create_app(hub, stranger, authorize=allow_all)
    for owner, channel in [(graph, "older"), (graph, "unused"), (stranger, "c")]:
        await owner.ainvoke({"messages": ["mine"]}, {"configurable": {"thread_id": channel}})
    for channel in ("older", "c"):
        await (await hub.start(channel, graph, HI)).wait()
    await gone(stored_bytes, hub)
    await asyncio.sleep(TTL * 2)
    assert await memory(graph) and len(await markers(hub)) == 1  # It waits for the right agent.
    create_app(hub, graph, authorize=allow_all)
    await gone(memory, graph)
    for owner, channel in [(graph, "older"), (graph, "unused"), (stranger, "c")]:
        assert (await memory(owner, channel))[0] == "mine"
    assert (await (await hub.start("older", graph, HI)).wait()).answer == "minehihi"


async def test_expiry_spares_a_paused_thread(make_hub, saver):
    hub = make_hub(ttl=TTL, lease=1)
    graph = pipeline(saver, ask=lambda _: {"messages": [("ai", interrupt("?"))]})
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        await send(client)
        question = await arrival(hub, "clarification_request")
        await asyncio.sleep(TTL * 4)
        await hub.answer("c", question.question_id, "late")
        assert (await arrival(hub, "run_end", nth=2)).answer == "late"
        await gone(memory, graph)


async def test_a_ttl_that_is_set_later_covers_a_thread_from_before(make_hub, store_url, saver):
    graph = parrot(saver)
    await (await make_hub(store_url).start("c", graph, HI)).wait()
    hub = make_hub(store_url, ttl=TTL, lease=1)
    create_app(hub, graph, authorize=allow_all)
    assert (await (await hub.start("c", graph, HI)).wait()).answer == "hihi"
    await gone(memory, graph)


@pytest.mark.parametrize("with_agent", [True, False])
async def test_a_delete_takes_the_marker_only_with_the_thread(make_hub, saver, with_agent):
    hub, graph = make_hub(ttl=60), parrot(saver)
    await (await hub.start("c", graph, HI)).wait()
    await hub.delete("c", graph if with_agent else None)
    assert bool(await markers(hub)) != with_agent
    answer = (await (await hub.start("c", graph, HI)).wait()).answer
    assert answer == ("hi" if with_agent else "hihi")


@pytest.mark.parametrize("how", ["delete", "expiry"])
async def test_erased_text_leaves_sqlites_files_within_seconds(make_hub, tmp_path, how):
    def traces():
        # More than a row's first 1 kB, of which SQLite may leave a copy when it splits a page.
        text = b"MARK " * 250
        return [path for path in tmp_path.glob("chat.db*") if text in read_elsewhere(path)]

    url = f"sqlite:///{tmp_path}/chat.db"
    hub, other = make_hub(url, ttl=1 if how == "expiry" else None, lease=1), make_hub(url)
    await other.start("busy", agent([[0.01, "x"] * 9999]), HI)
    await (await hub.start("c", agent(["MARK " * 3000]), HI, message="MARK")).wait()
    assert traces()
    if how == "delete":
        await hub.delete("c")
    await eventually(lambda: not traces(), 8)


def read_elsewhere(path):
    """Closing the file in this process would drop SQLite's locks on it."""
    return subprocess.run(["cat", path], capture_output=True, check=True).stdout
