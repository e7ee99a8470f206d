import asyncio
import itertools
import pickle
import time

import pytest
from langchain.agents import middleware
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from tests.support.agents import (
    HI,
    agent,
    hang,
    pipeline,
    search,
    side_by_side,
    speaker,
    tool_calling_executor,
    tool_node_graph,
)
from tests.support.logs import arrival, kinds, logged, of, one
from thinkwire import GuardrailExceeded, Guardrails, LoopDetected, ask_user
from thinkwire.testing import ScriptedChatModel, call


def tireless(queries=None):
    queries = queries or itertools.count()
    return ScriptedChatModel(lambda _: call("search", query=str(next(queries))))


def retried_node(model):
    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    graph = StateGraph(MessagesState).add_node("n", speaker(model), retry_policy=policy)
    return graph.add_edge(START, "n").add_edge("n", "n").compile()


def delegating(model):
    inner = tool("search", description="d")(lambda query: model.invoke(query).text)
    return tool_node_graph(model, [inner], handle_tool_errors=True)


QUICK = {"initial_delay": 0, "jitter": False}
LAYERS = {
    "plain": lambda m: agent(m, [search]),
    "executor": lambda m: tool_calling_executor(m, [search], handle_parsing_errors=True),
    "tool errors": delegating,
    "tool retry": lambda m: agent(
        m, [search], middleware=[middleware.ToolRetryMiddleware(**QUICK)]
    ),
    "model retry": lambda m: agent(
        m, [search], middleware=[middleware.ModelRetryMiddleware(**QUICK)]
    ),
    "model fallback": lambda m: agent(
        m, [search], middleware=[middleware.ModelFallbackMiddleware(m)]
    ),
    "with_retry": lambda m: tool_node_graph(m.with_retry(wait_exponential_jitter=False), [search]),
    "with_fallbacks": lambda m: tool_node_graph(m.with_fallbacks([m]), [search]),
    "retry policy": retried_node,
}


@pytest.mark.parametrize("layer", LAYERS)
async def test_no_model_call_starts_past_the_limit(hub, invoke, layer):
    model, handler = tireless(), hub.handler("c", guardrails=Guardrails(max_llm_calls=3))
    with pytest.raises(GuardrailExceeded) as caught:
        await invoke(hub, LAYERS[layer](model), HI | {"input": "hi"}, callbacks=[handler])
        handler.raise_if_aborted()
    assert (caught.value.limit, caught.value.threshold, caught.value.actual) == (
        "max_llm_calls",
        3,
        4,
    )
    end = one(await logged(hub), "run_end")
    assert (len(model.prompts), end.status, end.error.code) == (3, "aborted", "max_llm_calls")


async def test_a_budget_of_three_admits_three_of_twenty_branches(make_hub, invoke):
    hub = make_hub(guardrails=Guardrails(max_llm_calls=3))
    model = ScriptedChatModel(lambda _: "x")
    with pytest.raises(GuardrailExceeded):
        await invoke(hub, side_by_side(**{f"n{n}": speaker(model) for n in range(20)}), HI)
    assert len(of(await logged(hub), "llm_start")) == 3 >= len(model.prompts)


async def test_an_abort_stays_on_the_handler_until_it_is_reset(hub):
    handler = hub.handler("c", guardrails=Guardrails(max_tool_calls=2))
    config = {"callbacks": [handler]}
    for runnable in (agent(tireless(), [search]), agent(["fine"])):
        with pytest.raises(GuardrailExceeded, match="max_tool_calls is 2, got 3"):
            await runnable.ainvoke(HI, config)
    assert pickle.loads(pickle.dumps(handler.abort_exception)).actual == 3
    handler.reset()
    await agent(["fine"]).ainvoke(HI, config)
    events = await logged(hub)
    assert [end.status for end in of(events, "run_end")] == ["aborted", "completed"]
    assert len(of(events, "tool_start")) == 2 and handler.abort_exception is None


async def test_a_block_raises_an_abort_that_was_swallowed(hub):
    with pytest.raises(GuardrailExceeded), hub.run("c", guardrails=Guardrails(max_llm_calls=0)):
        with pytest.raises(GuardrailExceeded):
            ScriptedChatModel(["x"]).invoke("hi")


@pytest.mark.parametrize("reported", [True, False])
async def test_tokens_are_counted_or_estimated(hub, reported):
    usage = {"input_tokens": 300, "output_tokens": 100, "total_tokens": 400} if reported else None
    model = ScriptedChatModel(lambda _: AIMessage("word " * 320, usage_metadata=usage))
    with pytest.raises(GuardrailExceeded, match="max_total_tokens"):
        async with hub.run("c", guardrails=Guardrails(max_total_tokens=1000)):
            for _ in range(9):
                await model.ainvoke("hi")
    assert len(model.prompts) == 3


async def test_events_are_limited_and_deltas_do_not_count(hub):
    limit = Guardrails(max_events=8)
    chatty = ScriptedChatModel([["x"] * 100], delay=0.001)
    assert (
        await (await hub.start("a", chatty, "hi", guardrails=limit)).wait()
    ).status == "completed"
    run = await hub.start("c", agent(tireless(), [search]), HI, guardrails=limit)
    assert (await run.wait()).error.code == "max_events"
    assert len(kinds(await logged(hub))) == 2 + 8


@pytest.mark.parametrize("hung", [hang, tool("hang", description="d")(lambda: time.sleep(1.5))])
async def test_a_hung_tool_meets_max_duration(hub, hung):
    limit = Guardrails(max_duration=0.3)
    run = await hub.start("c", agent([call("hang")], [hung]), HI, guardrails=limit)
    assert (await run.wait()).error.code == "max_duration"
    assert one(await logged(hub), "tool_end").status == "cancelled"


async def test_the_clock_stands_still_while_a_question_is_open(hub):
    graph = agent([call("ask_user", question="?"), call("hang")], [ask_user, hang])
    run = await hub.start("c", graph, HI, guardrails=Guardrails(max_duration=1))
    question = await arrival(hub, "clarification_request")
    await asyncio.sleep(1.2)
    await hub.answer("c", question.question_id, "here")
    assert (await run.wait()).error.code == "max_duration"
    assert len(of(await logged(hub), "tool_start")) == 2


@pytest.mark.parametrize("cycle", ["A", "AB", "ABC", "AABC"])
async def test_a_loop_stops_at_its_third_round(hub, invoke, cycle):
    model = tireless(itertools.cycle(cycle))
    handler = hub.handler("c", guardrails=Guardrails(stop_on_loop=True))
    with pytest.raises(LoopDetected):
        await invoke(hub, LAYERS["tool retry"](model), HI, callbacks=[handler])
    events = await logged(hub)
    assert len(model.prompts) == 3 * len(cycle)
    assert one(events, "warning").code == events[-1].error.code == "loop_detected"
    assert pickle.loads(pickle.dumps(handler.abort_exception)).tools == ["search"] * len(cycle)


async def test_by_default_a_loop_gives_one_warning_even_if_it_fails_each_time(hub):
    @tool
    def broken() -> str:
        """Fail."""
        raise OSError("same")

    graph = tool_node_graph(
        [*(call("broken") for _ in range(7)), "ok"], [broken], handle_tool_errors=True
    )
    assert (await (await hub.start("c", graph, HI)).wait()).status == "completed"
    assert one(await logged(hub), "warning").code == "loop_detected"


async def test_honest_repetition_is_no_loop(hub):
    ticks = itertools.count()
    poll = tool("poll", description="d")(lambda: next(ticks))
    wait = tool("wait", description="d")(lambda: "waiting")
    script = [call("search", query=str(n)) for n in range(20)]
    script += [call(name) for name in ["poll"] * 5 + ["wait"] * 5]
    guardrails = Guardrails(stop_on_loop=True, loop_exempt=["wait"])
    run = await hub.start(
        "c", agent([*script, "ok"], [search, poll, wait]), HI, guardrails=guardrails
    )
    assert (await run.wait()).status == "completed" and not of(await logged(hub), "warning")


@pytest.mark.parametrize(
    "bad", [{"max_llm_calls": -1}, {"max_duration": "5"}, {"loop_repetitions": 1}]
)
def test_a_bad_limit_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Guardrails(**bad)


@pytest.mark.parametrize(
    "guardrails",
    [Guardrails(stop_on_loop=True), Guardrails(max_tool_calls=2)],
    ids=["loop", "calls"],
)
async def test_calls_to_a_tool_that_does_not_exist_count(hub, guardrails):
    model = ScriptedChatModel(lambda _: call("missing"))
    run = await hub.start("c", agent(model, [search]), HI, guardrails=guardrails)
    assert ((await run.wait()).status, len(model.prompts)) == ("aborted", 3)


@pytest.mark.parametrize(("shape", "status"), [(side_by_side, "completed"), (pipeline, "aborted")])
async def test_agents_loop_one_after_another_and_not_side_by_side(hub, shape, status):
    agents = {name: agent([call("search", query="same"), "ok"], [search]) for name in "abc"}
    run = await hub.start("c", shape(**agents), HI, guardrails=Guardrails(stop_on_loop=True))
    assert (await run.wait()).status == status
