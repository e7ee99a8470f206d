"""A turn loads its graph's thread once, although we look at it before the graph does."""

import copy
from dataclasses import dataclass

import pytest
from langgraph._internal import _serde
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from tests.support.agents import HI, agent, call_then_echo, hang, pipeline, search, side_by_side
from tests.support.logs import arrival
from thinkwire.testing import call

THREAD = {"configurable": {"thread_id": "c"}}


async def turn(hub, graph, value=HI, **options):
    return await (await hub.start("c", graph, value, **options)).wait()


@pytest.fixture(params=["memory", "sqlite"])
async def saver(request):
    if request.param == "memory":
        yield InMemorySaver()
    else:
        async with AsyncSqliteSaver.from_conn_string(":memory:") as opened:
            yield opened


def loads_of(saver):
    loads, load = [], saver.aget_tuple
    saver.aget_tuple = lambda config: loads.append(config) or load(config)
    return loads


async def test_each_turn_loads_once_and_the_thread_is_whole(hub, saver):
    loads = loads_of(saver)
    graph = agent(call_then_echo(lambda: [call("search", query="q")]), [search], checkpointer=saver)
    for _ in range(3):
        assert (await turn(hub, graph)).answer == "found q"
    assert len(loads) == 3 and graph.checkpointer is saver
    state = await graph.aget_state(THREAD)
    assert [message.type for message in state.values["messages"]] == [
        *["human", "ai", "tool", "ai"] * 3
    ]


@pytest.mark.parametrize("second", [HI, Command(update=HI, goto="first")])
async def test_a_node_that_reads_the_thread_gets_it_fresh(hub, saver, second):
    counts = []

    async def count(state, config):
        lent = config["configurable"]["__pregel_checkpointer"]
        assert isinstance(lent, type(saver)) and type(copy.copy(lent)) is type(saver)
        counts.append(len((await lent.aget_tuple(THREAD)).checkpoint["channel_values"]["messages"]))

    graph = pipeline(saver, first=lambda _: {"messages": [("ai", "ok")]}, count=count)
    durable = {"configurable": {"__pregel_durability": "sync"}}
    for value in (HI, second):
        assert (await turn(hub, graph, value, config=durable)).status == "completed"
    assert counts == [2, 4]


async def test_pending_writes_end_up_as_they_would_without_us(hub):
    def make():
        return side_by_side(
            InMemorySaver(), done=lambda _: {"messages": [("ai", "x")]}, asks=lambda _: interrupt(1)
        )

    async def thread(graph):
        saved = await graph.checkpointer.aget_tuple(THREAD)
        versions = {k: v.partition(".")[0] for k, v in saved.checkpoint["channel_versions"].items()}
        return [m.text for m in saved.checkpoint["channel_values"]["messages"]], versions

    ours, plain = make(), make()
    for _ in range(2):
        await turn(hub, ours)
        await plain.ainvoke(HI, THREAD)
    assert await thread(ours) == await thread(plain)


class TenantSaver(InMemorySaver):
    """Only a config with the right metadata finds a thread."""

    async def aget_tuple(self, config):
        is_theirs = config.get("metadata", {}).get("tenant") == "acme"
        return await super().aget_tuple(config) if is_theirs else None


async def test_a_saver_that_reads_other_config_keeps_its_thread_and_has_it_mended(hub):
    config = {"metadata": {"tenant": "acme"}}
    graph = agent([[call("hang")], "Hello."], [hang], checkpointer=TenantSaver())
    run = await hub.start("c", graph, HI, config=config)
    await arrival(hub, "tool_start")
    await hub.cancel("c")
    await run.wait()
    await turn(hub, graph, config=config)
    messages = (await graph.aget_state(THREAD | config)).values["messages"]
    assert [message.type for message in messages] == ["human", "ai", "tool", "human", "ai"]


@dataclass
class Cart:
    items: int


class Shop(MessagesState):
    cart: Cart


async def test_a_strict_saver_loads_the_graphs_own_types_once(hub, monkeypatch):
    monkeypatch.setattr(_serde, "STRICT_MSGPACK_ENABLED", True)
    saver = InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    graph = pipeline(saver, Shop, add=lambda s: {"cart": Cart(s.get("cart", Cart(0)).items + 1)})
    loads = loads_of(graph.checkpointer)
    for _ in range(2):
        assert (await turn(hub, graph)).status == "completed"
    assert len(loads) == 2
    assert (await graph.aget_state(THREAD)).values["cart"] == Cart(2)
