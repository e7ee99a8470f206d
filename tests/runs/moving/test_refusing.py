"""When in doubt, nothing is repeated."""

import asyncio

import pytest
from langchain.agents.middleware import wrap_model_call
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint

from tests.runs.moving.conftest import shop
from tests.support.agents import HI, agent, pipeline, tool_node_graph
from tests.support.logs import arrival, eventually, said
from tests.support.servers import send
from tests.support.shop import TOOLS, counting, effects, pay, record, shop_model
from thinkwire import ToolView
from thinkwire.runs.moving import takeover
from thinkwire.runs.transitions import orphans
from thinkwire.testing import ScriptedChatModel, call

IMPATIENT = {"grace": 0.2}
STATUS = {"shutdown": "cancelled", "worker_lost": "failed"}


async def assert_it_ended(worker, how, user=None):
    [turn] = await worker.turns(user)
    assert (turn.status, turn.error.code) == (STATUS[how], how)
    return turn


@pytest.mark.parametrize("is_in_the_log", [True, False])
async def test_a_tool_that_was_cut_short_is_not_run_again_and_the_model_is_warned(
    start_worker, how, is_in_the_log
):
    options = IMPATIENT | {"tools": {"pay": ToolView(hide=not is_in_the_log)}}
    old, new = await start_worker(hub=options), await start_worker(hub=options)
    await send(old.client, "a1 pay:60 1")
    await eventually(effects)
    await old.leave(how)
    assert said(await assert_it_ended(new, how)) == ["Step 0."]
    await send(new.client, "a2 1")
    await new.turns()
    assert "may have taken effect" in new.model.prompts[-1][-2].text
    assert effects() == ["a1"]


def node_that_pays_and_calls_an_agent(model, saver):
    async def outer(state):
        record("a1")
        return await shop(model, None).ainvoke(state)

    return pipeline(saver, outer=outer)


def tool_that_pays_and_calls_an_agent(model, saver):
    @tool
    async def delegate() -> str:
        """Pay, and hand over."""
        record("a1")
        return str(await shop(model, None).ainvoke({"messages": [("user", "a1 999")]}))

    return agent(lambda _: call("delegate"), [delegate], checkpointer=saver)


def one_node_for_all_calls(model, saver):
    calls = [call("pay", order="a1"), call("ask_user", question="Which?")]
    return tool_node_graph(lambda _: calls, TOOLS, saver)


def functional(model, saver):
    @entrypoint(saver)
    async def run(state):
        record("a1")
        return await shop(model, None).ainvoke(state)

    return run


def middleware_that_pays(model, saver):
    @wrap_model_call
    async def paying(request, handler):
        await pay.ainvoke({"order": "a1"})
        return await handler(request)

    return agent(model, checkpointer=saver, middleware=[paying])


def named_node_that_calls_a_tool(model, saver):
    async def named(state):
        await pay.ainvoke({"order": "a1"})
        return await model.ainvoke(state["messages"])

    return pipeline(saver, named=named)


def named_node_around_a_graph_by_hand(model, saver):
    async def own_agent(state):
        record("a1")
        return await model.ainvoke(state["messages"])

    async def named(state):
        return await pipeline(agent=own_agent).ainvoke(state)

    return pipeline(saver, named=named)


def named_node_around_an_agent_that_saves_nothing(model, saver):
    async def named(state):
        return await shop(model, False).ainvoke({"messages": [("user", "a1 pay 999")]})

    return pipeline(saver, named=named)


class WithCodeExecution(ScriptedChatModel):
    def bind_tools(self, tools, **options):
        return self.bind(tools=tools)


def provider_that_acts(model, saver):
    model = WithCodeExecution(lambda _: record("a1") or [60])
    return agent(model, [{"type": "code_interpreter"}], checkpointer=saver)


@pytest.mark.parametrize(
    "make",
    [
        node_that_pays_and_calls_an_agent,
        tool_that_pays_and_calls_an_agent,
        one_node_for_all_calls,
        functional,
        provider_that_acts,
        middleware_that_pays,
        named_node_that_calls_a_tool,
        named_node_around_a_graph_by_hand,
        named_node_around_an_agent_that_saves_nothing,
    ],
)
async def test_code_that_would_begin_again_keeps_a_turn_from_moving(start_worker, how, make):
    options = {
        "hub": IMPATIENT | {"rerun": ["named"]},
        "input": lambda _, __, text: {"messages": [("user", text)]},
    }
    old, new = [await start_worker(make, user=lambda _: "ann", **options) for _ in range(2)]
    await send(old.client, "a1 999")
    await eventually(effects)
    await asyncio.sleep(0 if make is provider_that_acts else 0.2)
    await old.leave(how)
    await assert_it_ended(new, how, "ann")
    assert effects() == ["a1"]


@pytest.mark.parametrize("text", ["a2 pay:60 1", "a2 pay 40"])
async def test_naming_a_node_does_not_name_the_tools_of_the_agent_in_it(start_worker, how, text):
    options = IMPATIENT | {"rerun": ["outer"], "tools": {"pay": ToolView(hide=True)}}
    make = node_that_pays_and_calls_an_agent
    old, new = await start_worker(make, hub=options), await start_worker(make, hub=options)
    await send(old.client, text)
    await eventually(lambda: "a2" in effects())
    await asyncio.sleep(0.2)
    await old.leave(how)
    [turn] = await new.turns()
    assert turn.status == (STATUS[how] if "pay:60" in text else "completed")
    assert effects().count("a2") == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda model, saver: agent(model, [pay], checkpointer=saver, interrupt_before=["tools"]),
        lambda model, _: shop(model, InMemorySaver()),
        lambda model, _: shop(model, None),
    ],
    ids=["a breakpoint", "a checkpointer in memory", "no checkpointer"],
)
async def test_some_agents_never_move(start_worker, how, make):
    old, new = await start_worker(make, hub=IMPATIENT), await start_worker(make)
    await send(old.client, "a1 999")
    await arrival(old.hub, "token")
    await old.leave(how)
    assert not (await assert_it_ended(new, how)).resumed_as


async def test_no_turn_runs_with_a_request_that_may_be_another_persons(start_worker, how):
    old, new = [await start_worker(hub=IMPATIENT, config=lambda *_: {}) for _ in range(2)]
    await send(old.client, "a1 999")
    await send(old.client, "a2 1", when_busy="queue")
    await arrival(old.hub, "token")
    await old.leave(how)
    await assert_it_ended(new, how)
    assert (await arrival(new.hub, "unqueued")).reason == "lost"


async def orphaned(start_worker, how="shutdown", make=shop, **options):
    old = await start_worker(make, **options)
    await send(old.client, "a1 pay 30")
    await arrival(old.hub, "token", nth=4)
    await old.leave(how)


def with_other_tools(model, saver, **options):
    return agent(model, [pay], checkpointer=saver, **options)


@pytest.mark.parametrize(
    "other",
    [
        {"make": with_other_tools},
        {"mount": "/other"},
        {"threads": "other.db"},
        {"authorize": lambda request, channel_id, action: action == "read"},
    ],
    ids=["agent", "address", "checkpointer", "a reader"],
)
async def test_it_waits_for_its_own_app_and_for_someone_who_may_send(start_worker, how, other):
    await orphaned(start_worker, how)
    stranger = await start_worker(**other)
    [turn] = (await stranger.client.get("/channels/c")).json()["runs"]
    assert turn["interrupted"] == how
    assert (await (await start_worker()).turns())[0].answer == counting(30)
    assert not stranger.model.prompts


async def test_an_agent_with_a_name_may_change_in_a_deploy(start_worker):
    await orphaned(start_worker, make=lambda m, s: agent(m, TOOLS, checkpointer=s, name="shop"))
    new = await start_worker(lambda model, saver: with_other_tools(model, saver, name="shop"))
    assert (await new.turns())[0].answer == counting(30)


async def test_a_changed_agent_ends_it_after_a_while(start_worker, monkeypatch):
    await orphaned(start_worker)
    monkeypatch.setattr(takeover, "_PATIENCE_SECONDS", 0.2)
    await assert_it_ended(await start_worker(with_other_tools), "shutdown")


async def test_a_turn_that_cannot_continue_it_does_not_wait_for_it(start_worker):
    await orphaned(start_worker)
    new = await start_worker(with_other_tools)
    await send(new.client, "a2 1")
    assert [turn.status for turn in await new.turns()] == ["cancelled", "completed"]
    await orphaned(start_worker)
    assert (await (await new.hub.start("c", agent(["ok"]), HI)).wait()).answer == "ok"


async def test_after_an_hour_it_ends_and_its_text_stays(start_worker, how, monkeypatch):
    monkeypatch.setattr(orphans, "ORPHAN_SECONDS", 0.2)
    await orphaned(start_worker, how)
    new = await start_worker()
    await new.hub.transcript("c")
    await asyncio.sleep(0.3)
    assert (await assert_it_ended(new, how)).unfinished_text()[0].startswith("0 1 ")


async def test_the_second_crash_ends_it(start_worker):
    await orphaned(start_worker, "worker_lost")
    second = await start_worker(model=shop_model(delay=0.2))
    await second.client.get("/channels/c")
    await eventually(lambda: second.model.prompts)
    await second.leave("worker_lost")
    await assert_it_ended(await start_worker(), "worker_lost")


async def test_a_hook_that_raises_ends_it(start_worker):
    old = await start_worker(user=lambda _: "ann", config=lambda *_: {})
    await send(old.client, "a1 999")
    await arrival(old.hub, "token", user="ann")
    await old.leave("shutdown")
    new = await start_worker(user=lambda _: "ann", config=lambda *_: 1 / 0)
    await assert_it_ended(new, "shutdown", "ann")


@pytest.mark.parametrize("action", ["stop", "delete", "interrupt"])
@pytest.mark.parametrize("races", [False, True])
async def test_the_user_wins_against_a_move(start_worker, how, action, races):
    async def config(request, channel_id, text):
        if is_armed.is_set() and text.startswith("a1"):
            await act()
        return {}

    async def act():
        if action == "interrupt":
            await send(other.client, "a2 1", when_busy="interrupt")
        elif action == "stop":
            assert (await other.client.post("/channels/c/cancel", json={})).is_success
        else:
            assert (await other.client.delete("/channels/c")).is_success

    is_armed = asyncio.Event()
    options = {"user": lambda _: "ann", "config": config, "hub": {"rerun": ["look"]}}
    old, new, other = [await start_worker(**options) for _ in range(3)]
    await send(old.client, "a1 look:60 pay 1")
    await arrival(old.hub, "tool_start", user="ann")
    await old.leave(how)
    is_armed.set()
    await (new.client.get("/channels/c") if races else act())
    if action == "delete":
        assert not (await new.client.get("/channels/c")).json()["runs"]
        assert await new.saver.aget({"configurable": {"thread_id": "ann/c"}}) is None
    else:
        stopped, *_ = await new.turns("ann")
        assert (stopped.status, stopped.error) == ("cancelled", None)
    assert effects() == ["looked:a1"]
