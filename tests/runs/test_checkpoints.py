"""A turn looks at its graph's thread only if that may have a call without a result."""

import pytest
from langchain.agents.middleware import after_model
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import HI, agent, hang, pipeline
from tests.support.logs import arrival, logged, of
from thinkwire.testing import ScriptedChatModel, call

THREAD = {"configurable": {"thread_id": "c"}}


async def turn(hub, graph, **options):
    return await (await hub.start("c", graph, HI, **options)).wait()


async def kinds_in(graph, config=THREAD):
    return [message.type for message in (await graph.aget_state(config)).values["messages"]]


async def stop_in_a_tool(hub, graph, **options):
    run = await hub.start("c", graph, HI, **options)
    await arrival(hub, "tool_start")
    await hub.cancel("c")
    await run.wait()


async def test_a_turn_after_one_that_completed_loads_the_thread_once(hub):
    loads, saver = [], InMemorySaver()
    saver.aget_tuple = lambda config, load=saver.aget_tuple: loads.append(config) or load(config)
    graph = agent(lambda _: "ok", checkpointer=saver)
    await turn(hub, graph)
    loads.clear()
    for _ in range(3):
        await turn(hub, graph)
    assert len(loads) == 3


@pytest.mark.parametrize("saver", [None, InMemorySaver])
async def test_another_agents_turn_does_not_hide_a_stop(hub, saver):
    graph = agent([call("hang"), "Hello."], [hang], checkpointer=InMemorySaver())
    await stop_in_a_tool(hub, graph)
    await turn(hub, agent(["Aside."], checkpointer=saver and saver()))
    await turn(hub, graph)
    assert await kinds_in(graph) == ["human", "ai", "tool", "human", "ai"]


async def test_a_turn_that_completed_with_an_unanswered_call_is_made_good_too(hub):
    def plan(_):
        return {"messages": [AIMessage("", tool_calls=[call("search")])]}

    graph = pipeline(InMemorySaver(), plan=plan)
    for _ in range(2):
        assert (await turn(hub, graph)).status == "completed"
    assert await kinds_in(graph) == ["human", "ai", "tool", "human", "ai"]


async def test_a_saver_that_needs_the_turns_config_finds_its_thread(hub):
    class TenantSaver(InMemorySaver):
        async def aget_tuple(self, config):
            is_theirs = config.get("metadata", {}).get("tenant") == "acme"
            return await super().aget_tuple(config) if is_theirs else None

    config = {"metadata": {"tenant": "acme"}}
    graph = agent([[call("hang")], "Hello."], [hang], checkpointer=TenantSaver())
    await stop_in_a_tool(hub, graph, config=config)
    await turn(hub, graph, config=config)
    assert await kinds_in(graph, THREAD | config) == ["human", "ai", "tool", "human", "ai"]


WRAPPERS = {
    "function first": lambda graph: RunnableLambda(lambda given: given) | graph,
    "between two": lambda graph: RunnableLambda(lambda given: given) | graph.with_retry() | dict,
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
async def test_a_graph_behind_a_function_is_made_good_after_a_stop(hub, wrapper):
    graph = agent([call("hang"), "Hello."], [hang], checkpointer=InMemorySaver())
    wrapped = WRAPPERS[wrapper](graph)
    await stop_in_a_tool(hub, wrapped)
    assert (await turn(hub, wrapped)).answer == "Hello."
    assert await kinds_in(graph) == ["human", "ai", "tool", "human", "ai"]
    assert {start.name for start in of(await logged(hub), "chain_start")} <= {"LangGraph", "dict"}


@pytest.mark.provokes_a_fault
async def test_a_graph_behind_a_function_forgets_what_a_guardrail_refused(hub):
    @after_model
    def guard(state, runtime):
        assert "SECRET" not in state["messages"][-1].text

    model = ScriptedChatModel(["SECRET", "Hello."])
    graph = agent(model, middleware=[guard], checkpointer=InMemorySaver())
    ends = [await turn(hub, WRAPPERS["function first"](graph)) for _ in range(2)]
    assert [end.status for end in ends] == ["failed", "completed"]
    assert "SECRET" not in str(model.prompts[-1])
