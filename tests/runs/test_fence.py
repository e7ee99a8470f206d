"""A worker that can't be sure of its lease writes no checkpoint."""

import asyncio
import copy
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass

import pytest
from langgraph._internal import _serde
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState

from tests.support.agents import HI, agent, pipeline, speaker
from tests.support.logs import arrival, eventually, is_stuck, logged
from tests.support.network import Relay
from tests.support.servers import client_for, process, send, uvicorn_process
from thinkwire.testing import ScriptedChatModel

THREAD = {"configurable": {"thread_id": "c"}}
LEASE = 1

JOB = """if True:
    import asyncio, os
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from tests.support import worker
    from tests.support.agents import agent
    from thinkwire import Hub, RunCancelled

    async def main():
        hub = Hub(os.environ["STORE"], lease=float(os.environ["LEASE"]))
        async with AsyncSqliteSaver.from_conn_string(os.environ["THREADS"]) as saver:
            graph = agent(worker.script, [worker.sleep], checkpointer=saver)
            try:
                async with hub.run("c") as run:
                    await graph.ainvoke({"messages": [("user", "sleep 1")]}, run.config)
            except RunCancelled:
                print("stopped")

    asyncio.run(main())
"""


@pytest.fixture
async def suspended(request, servers, redis_server, make_hub, tmp_path):
    """A process that was stopped inside a tool, and whose run another worker has closed since."""
    relay = servers.enter_context(Relay(redis_server.port, round_trip=0.01))
    env = {"STORE": relay.url, "LEASE": str(LEASE), "THREADS": f"{tmp_path}/threads.db"}
    hub = make_hub(redis_server.url, lease=LEASE)
    if request.param == "turn":
        child = servers.enter_context(uvicorn_process("tests.support.worker:app", env=env))
        async with client_for(child.url) as client:
            await send(client, "sleep 1")
    else:
        options = {"env": env, "stdout": subprocess.PIPE}
        child = servers.enter_context(process([sys.executable, "-c", JOB], **options))
    await arrival(hub, "tool_start")
    await asyncio.sleep(0.3)  # For the checkpoint before the tool.
    child.send_signal(signal.SIGSTOP)
    assert (await arrival(hub, "run_end")).error.code == "worker_lost"
    await asyncio.sleep(0.5)  # The tool is due the moment that the process wakes.
    async with AsyncSqliteSaver.from_conn_string(env["THREADS"]) as saver:
        yield child, hub, agent(["Newer."], checkpointer=saver)


def rows(tmp_path, *tables):
    with closing(sqlite3.connect(tmp_path / "threads.db")) as database:
        return [database.execute(f"SELECT * FROM {table}").fetchall() for table in tables]


@pytest.mark.parametrize("suspended", ["turn", "block"], indirect=True)
@pytest.mark.parametrize("meanwhile", ["delete", "new turn"])
async def test_a_worker_that_wakes_writes_nothing(suspended, meanwhile, tmp_path):
    child, hub, graph = suspended
    if meanwhile == "delete":
        await hub.delete("c", graph)
    else:
        await (await hub.start("c", graph, HI)).wait()
    # In a block the checkpointer is out of our reach, and LangGraph notes why its node failed.
    tables = "checkpoints", "writes WHERE channel != '__error__'" if child.stdout else "writes"
    before = rows(tmp_path, *tables), await graph.aget_state(THREAD)
    child.send_signal(signal.SIGCONT)
    if child.stdout:
        assert await asyncio.to_thread(child.stdout.read) == b"stopped\n"
    else:
        await asyncio.sleep(1)
    assert (rows(tmp_path, *tables), await graph.aget_state(THREAD)) == before


WRAPPERS = {
    "bare": lambda graph: graph,
    "with_retry": lambda graph: graph.with_retry(),
    "with_fallbacks": lambda graph: graph.with_fallbacks([agent([])]),
    "in a sequence": lambda graph: (lambda value: value) | graph | (lambda state: state),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
async def test_in_a_long_outage_checkpoints_wait_and_none_is_lost(make_hub, redis_server, wrapper):
    hub, saver = make_hub(redis_server.url, lease=0.5), InMemorySaver()
    inner = pipeline(speak=speaker(["Inner."]))
    graph = pipeline(saver, slow=speaker([["Slow.", 1.2]]), sync=lambda state: inner.invoke(state))
    run = await hub.start("c", WRAPPERS[wrapper](graph), HI)
    await arrival(hub, "token")
    redis_server.save_and_stop()
    await eventually(lambda: is_stuck(hub))
    await asyncio.sleep(1.8)
    assert [m.text for m in graph.get_state(THREAD).values["messages"]] == ["hi"]
    redis_server.start()
    assert (await run.wait()).status == "completed"
    assert [m.text for m in graph.get_state(THREAD).values["messages"]] == ["hi", "Slow.", "Inner."]
    assert graph.checkpointer is saver


@pytest.mark.parametrize("meanwhile", ["delete", "nothing"])
async def test_a_write_that_was_under_way_is_undone_only_after_a_delete(
    make_hub, redis_server, servers, meanwhile
):
    class Stalling(InMemorySaver):
        async def aput(self, config, checkpoint, metadata, new_versions):
            if metadata["step"] == 1:
                stalled.set()
                await go_on.wait()
            return await super().aput(config, checkpoint, metadata, new_versions)

    stalled, go_on = asyncio.Event(), asyncio.Event()
    relay = servers.enter_context(Relay(redis_server.port))
    cut_off = make_hub(f"{relay.url}?socket_timeout=0.2", lease=0.5)
    other = make_hub(redis_server.url, lease=0.5)
    graph = agent(["ok"], checkpointer=Stalling())
    run = await cut_off.start("c", graph, HI)
    await stalled.wait()
    relay.is_muted = True
    assert (await arrival(other, "run_end")).error.code == "worker_lost"
    if meanwhile == "delete":
        await other.delete("c", graph)
    go_on.set()
    await eventually(lambda: graph.get_state(THREAD).values)
    relay.unmute()
    await run.wait()
    if meanwhile == "delete":
        await eventually(lambda: not graph.get_state(THREAD).values)
    else:
        await asyncio.sleep(0.5)
        assert graph.get_state(THREAD).values and await logged(other)


async def test_a_node_is_lent_what_passes_for_the_checkpointer(hub):
    async def count(state, config):
        lent = config["configurable"]["__pregel_checkpointer"]
        assert isinstance(lent, InMemorySaver) and isinstance(copy.copy(lent), InMemorySaver)
        return {"messages": [("ai", str(len([saved async for saved in lent.alist(THREAD)])))]}

    durable = {"configurable": {"__pregel_durability": "sync"}}
    graph = pipeline(InMemorySaver(), first=lambda _: None, count=count)
    assert (await (await hub.start("c", graph, HI, config=durable)).wait()).answer == "3"


@dataclass
class Cart:
    items: int


class Shop(MessagesState):
    cart: Cart


async def test_a_strict_saver_still_loads_the_graphs_own_types(hub, monkeypatch):
    monkeypatch.setattr(_serde, "STRICT_MSGPACK_ENABLED", True)
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    graph = pipeline(saver, Shop, add=lambda s: {"cart": Cart(s.get("cart", Cart(0)).items + 1)})
    for _ in range(2):
        assert (await (await hub.start("c", graph, HI)).wait()).status == "completed"
    assert (await graph.aget_state(THREAD)).values["cart"] == Cart(2)


async def test_an_agent_with_no_checkpointer_goes_on_through_a_long_outage(make_hub, redis_server):
    hub = make_hub(redis_server.url, lease=0.5)
    async with hub.run("c") as run:
        await arrival(hub, "run_start")
        redis_server.save_and_stop()
        model = ScriptedChatModel([[1.0, "ok"]])
        await asyncio.wait_for(agent(model).ainvoke(HI, run.config), 4)
        redis_server.start()
    assert (await logged(hub))[-1].answer == "ok"
