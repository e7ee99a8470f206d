"""`thread_id=` and `adopt`, for threads that are older than thinkwire."""

import asyncio

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from tests.support.agents import HI, agent, pipeline
from tests.support.logs import eventually, logged, said, wire
from tests.support.servers import listening, reply, send, serving
from thinkwire import Hub, create_app

OLD = {"configurable": {"thread_id": "ann:c"}}
HISTORY = [
    SystemMessage("Secret rules"),
    AIMessage("Welcome."),
    HumanMessage("Secret summary", additional_kwargs={"lc_source": "summarization"}),
    HumanMessage([{"type": "text", "text": "Where is it?"}]),
    AIMessage("Let me look.", tool_calls=[{"name": "find", "args": {}, "id": "1"}]),
    ToolMessage("Secret result", tool_call_id="1"),
    AIMessage("<think>Secret thought</think>In Oslo."),
]


def by_user(user, channel_id):
    return f"{user}:{channel_id}"


def as_ann(hub, graph, **options):
    return serving(create_app(hub, graph, user=lambda request: "ann", **options))


def remembered(graph):
    return [message.text for message in graph.get_state(OLD).values.get("messages", [])]


@pytest.fixture
def hub(make_hub):
    return make_hub("memory://", thread_id=by_user)


@pytest.fixture
def graph():
    graph = agent(["First.", "Second."], checkpointer=InMemorySaver())
    graph.update_state(OLD, {"messages": HISTORY}, as_node="model")
    return graph


async def test_adopting_shows_what_was_said_once_and_nothing_else(hub, graph):
    outcomes = await asyncio.gather(*(hub.adopt("c", graph, user="ann") for _ in range(3)))
    assert sorted(outcomes) == [False, False, True]
    greeting, turn = (await hub.transcript("c", user="ann")).runs
    assert (said(greeting), turn.message.text) == (["Welcome."], "Where is it?")
    assert turn.adopted
    assert said(turn) == ["Let me look.", "In Oslo."]
    assert "Secret" not in str(wire(await logged(hub, user="ann")))
    assert [c.title for c in (await hub.channels(user="ann")).channels] == ["Where is it?"]
    assert not await hub.adopt("c", graph, user="bob")
    assert not (await hub.channels(user="bob")).channels


async def test_with_text_from_only_answers_are_adopted(make_hub, graph):
    hub = make_hub("memory://", thread_id=by_user, text_from=["writer"])
    await hub.adopt("c", graph, user="ann")
    assert said((await hub.transcript("c", user="ann")).runs[-1]) == ["In Oslo."]


@pytest.mark.parametrize("adopts", [True, False])
async def test_the_old_messages_outlast_an_edit_and_go_with_a_delete(hub, graph, adopts):
    before = remembered(graph)
    if adopts:
        await hub.adopt("c", graph, user="ann")
    cursor = (await hub.transcript("c", user="ann")).cursor
    config = {"configurable": {"thread_id": "other"}}
    async with as_ann(hub, graph, config=lambda *_: config) as client:
        async with listening(client, cursor=cursor) as stream:
            await send(client, "And now?", id="m")
            await stream.until("run_end")
            await send(client, "And then?", replaces="m")
            await stream.until("run_end")
        assert remembered(graph) == [*before, "And then?", "Second."]
        if adopts:
            old = (await hub.transcript("c", user="ann")).runs[1].message.id
            refused = await client.post("/channels/c/messages", json={"replaces": old})
            assert refused.json()["error"]["code"] == "cannot_rewind"
        await client.delete("/channels/c")
    assert remembered(graph) == []


async def test_expiry_erases_only_the_threads_that_began_here(make_hub, graph):
    hub = make_hub("memory://", thread_id=by_user, ttl=0.5)
    new = {"configurable": {"thread_id": "ann:new"}}
    async with as_ann(hub, graph) as client:
        for channel in ("c", "new"):
            async with listening(client, channel) as stream:
                await send(client, "hi", channel)
                await stream.until("run_end")
        await eventually(lambda: not graph.get_state(new).values)
    assert remembered(graph)[-2:] == ["hi", "First."]


async def test_a_pause_resumes_on_the_named_thread(hub):
    graph = pipeline(InMemorySaver(), ask=lambda _: {"messages": [("ai", interrupt("Sure?"))]})
    async with as_ann(hub, graph) as client, listening(client) as stream:
        await send(client)
        question = await stream.until("clarification_request")
        await stream.until("run_end")
        await reply(client, question, "Yes.")
        await stream.until("run_end")
    assert remembered(graph) == ["hi", "Yes."]
    async with hub.run("c", user="ann") as run:
        assert run.config["configurable"]["thread_id"] == hub.thread_id("c", user="ann") == "ann:c"


async def test_mistakes_are_named(make_hub, hub):
    async def slow(user, channel_id):
        return channel_id

    with pytest.raises(TypeError, match="plain function"):
        Hub("memory://", thread_id=slow)
    with pytest.raises(TypeError, match="non-empty id, not None"):
        await make_hub("memory://", thread_id=lambda *_: None).start("c", agent(["ok"]), HI)
    with pytest.raises(TypeError, match="checkpointer"):
        await hub.adopt("c", agent([]))
