"""A turn loads its graph's thread once, although we look at it before the graph does."""

from dataclasses import dataclass

import pytest
from langgraph._internal import _serde
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import MessagesState
from langgraph.types import Command, interrupt

from tests.support.agents import HI, agent, call_then_echo, pipeline, search, side_by_side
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
        assert isinstance(lent, type(saver))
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
