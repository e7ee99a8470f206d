"""What happened once is shown once, and what happened twice is shown twice."""

import asyncio

import pytest
from langchain.agents.middleware import ModelFallbackMiddleware, ToolRetryMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel, FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langchain_core.tools import StructuredTool, Tool, ToolException, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy

from tests.support.agents import (
    HI,
    agent,
    pipeline,
    search,
    side_by_side,
    speaker,
    tool_calling_executor,
    tool_node_graph,
)
from tests.support.logs import kinds, logged, of, one, outline, text, wire
from thinkwire.testing import ScriptedChatModel, call


def wrapped(inner, name="outer"):
    return Tool(name=name, description="Wraps.", func=inner.invoke, coroutine=inner.ainvoke)


def flaky(failures=1):
    errors = [ConnectionError("MARK") for _ in range(failures)]

    @tool
    def unsteady() -> str:
        """Fail at first."""
        if errors:
            raise errors.pop()
        return "ok"

    return unsteady


@pytest.mark.parametrize("host", [agent, tool_node_graph, tool_calling_executor])
@pytest.mark.parametrize(
    "outer",
    [
        wrapped(search),
        wrapped(wrapped(search, "middle")),
        Tool(name="outer", description="Wraps.", func=lambda q: search.invoke({"query": q})),
    ],
)
async def test_wrappers_fold_into_one_step(hub, invoke, host, outer):
    await invoke(hub, host([call("outer", __arg1="q"), "ok"], [outer]), HI | {"input": "hi"})
    assert outline(await logged(hub)) == ["llm", "outer", "llm"]


async def test_a_runnable_made_a_tool_is_one_step(hub, invoke):
    def lookup(query: str) -> str:
        return query

    await invoke(hub, RunnableLambda(lookup).as_tool(), {"query": "q"})
    assert outline(await logged(hub)) == ["lookup"]


async def test_real_nested_calls_stay_under_their_tool_even_with_forwarded_config(hub, invoke):
    @tool
    def outer(query: str, config: RunnableConfig) -> str:
        """Do real work."""
        ScriptedChatModel(["MARK"]).invoke("x", config)
        return search.invoke(query, config) + search.invoke("MARK")

    await invoke(hub, agent([call("outer", query="q"), "ok"], [outer]), HI)
    events = await logged(hub)
    assert outline(events) == ["llm", "outer", "outer/llm", "outer/search", "outer/search", "llm"]
    assert "MARK" not in wire(events)


@pytest.mark.parametrize("graph", [True, False])
@pytest.mark.parametrize("how", ["list", "with_config", "two handlers", "constructor", "block"])
async def test_attaching_twice_doubles_nothing(hub, invoke, how, graph):
    handler, other = hub.handler("c"), hub.handler("c")
    model = ScriptedChatModel(
        [["a", "a", "a"]], callbacks=[other] if how == "constructor" else None
    )
    runnable = pipeline(node=speaker(model)) if graph else model
    callbacks = {"list": [handler, handler], "two handlers": [handler, other]}.get(how, [handler])
    if how == "with_config":
        runnable = runnable.with_config(callbacks=[handler])
    value = HI if graph else "hi"
    if how == "block":
        async with hub.run("c"):
            await invoke(hub, runnable, value, callbacks=callbacks)
    else:
        await invoke(hub, runnable, value, callbacks=callbacks)
    events = await logged(hub)
    assert (text(events), len(of(events, "llm_start")), len(of(events, "run_end"))) == ("aaa", 1, 1)


async def test_handlers_of_two_channels_each_get_everything(hub, invoke):
    await invoke(hub, agent(["a b"]), HI, callbacks=[hub.handler("c"), hub.handler("d")])
    assert text(await logged(hub)) == text(await logged(hub, "d")) == "a b"


async def test_a_call_that_lists_its_own_callbacks_stays_in_the_tree(hub, invoke):
    handler = hub.handler("c")

    def node(state):
        return {"messages": [ScriptedChatModel(["ok"]).invoke("x", {"callbacks": [handler]})]}

    await invoke(hub, pipeline(node=node), HI, callbacks=[handler])
    assert outline(await logged(hub)) == ["node", "node/llm"]


async def test_a_handler_on_the_model_alone_makes_a_run_of_each_call(hub):
    await agent(ScriptedChatModel(["ok"], callbacks=[hub.handler("c")])).ainvoke(HI)
    assert kinds(await logged(hub)) == ["run_start", "llm_start", "llm_end", "reply", "run_end"]


class Wrapper(BaseChatModel):
    inner: BaseChatModel
    _llm_type = "wrapper"

    def _generate(self, messages, stop=None, run_manager=None, **_):
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(messages))])


class StreamingWrapper(Wrapper):
    def _stream(self, messages, *_, **__):
        for chunk in self.inner.stream(messages):
            yield ChatGenerationChunk(message=chunk)

    async def _astream(self, messages, *_, **__):
        async for chunk in self.inner.astream(messages):
            yield ChatGenerationChunk(message=chunk)


@pytest.mark.parametrize("kind", [Wrapper, StreamingWrapper])
async def test_a_model_inside_a_model_is_one_step(hub, invoke, kind):
    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    inner = ScriptedChatModel([AIMessage("a a a", usage_metadata=usage)])
    await invoke(hub, pipeline(node=speaker(kind(inner=inner))), HI)
    events = await logged(hub)
    assert (outline(events), text(events)) == (["node", "node/llm"], "a a a")
    assert events[-1].usage.total_tokens == 3


async def test_interleaved_and_parallel_models_are_not_taken_for_wrappers(hub):
    model = ScriptedChatModel(lambda _: "a b", delay=0.01)
    async with hub.run("c"):
        list(zip(model.stream("x"), model.stream("x"), strict=True))
        await asyncio.gather(model.ainvoke("x"), model.ainvoke("x"))
        await model.agenerate([[AIMessage("x")]] * 2)
        await side_by_side(a=speaker(model), b=speaker(model)).ainvoke(HI)
    steps = (await hub.transcript("c")).runs[0].steps
    assert [step.text for step in steps if step.kind == "llm"] == ["a b"] * 8


async def test_identical_calls_stay_apart_even_when_the_provider_reuses_ids(hub, invoke):
    same = {"name": "search", "args": {"query": "q"}, "id": "call_0"}
    script = [[same, same | {"id": "call_1"}], same | {"args": {"query": "r"}}, "ok"]
    await invoke(hub, tool_calling_executor(script, [search]), {"input": "hi"})
    await invoke(hub, agent(script, [search]), HI)
    starts = of(await logged(hub), "tool_start")
    assert [start.args["query"] for start in starts] == ["q", "q", "r"] * 2
    assert len({start.step_id for start in starts}) == 6


async def test_text_that_was_not_streamed_arrives_once(hub, invoke):
    cached = ScriptedChatModel(["a b"], cache=InMemoryCache())
    whole = FakeMessagesListChatModel(responses=[AIMessage("a b")])
    for model in (cached, cached, whole, ScriptedChatModel(["a b"], disable_streaming=True)):
        await invoke(hub, model, "hi")
    await logged(hub)
    assert [run.steps[0].text for run in (await hub.transcript("c")).runs] == ["a b"] * 4


@pytest.mark.parametrize("layer", ["with_fallbacks", "with_retry", "middleware"])
async def test_the_text_of_a_failed_attempt_is_void(hub, invoke, layer):
    model = ScriptedChatModel([["x", "y", "z", OSError("MARK")], "Good."])
    runnable = {
        "with_fallbacks": model.with_fallbacks([model]),
        "with_retry": model.with_retry(wait_exponential_jitter=False),
        "middleware": agent(model, middleware=[ModelFallbackMiddleware(model)]),
    }[layer]
    await invoke(hub, runnable, HI if layer == "middleware" else "hi")
    assert (await logged(hub))[-1].answer == "Good."
    [run] = (await hub.transcript("c")).runs
    assert [(step.status, step.text) for step in run.steps] == [("error", None), ("ok", "Good.")]


async def test_attempts_at_a_tool_call_share_a_row(hub, invoke):
    retry = ToolRetryMiddleware(initial_delay=0, jitter=False)
    await invoke(hub, agent([call("unsteady"), "ok"], [flaky(2)], middleware=[retry]), HI)
    ends = of(await logged(hub), "tool_end")
    assert [end.status for end in ends] == ["error", "error", "ok"]
    assert len({end.step_id for end in ends}) == 1


async def test_attempts_at_a_node_share_a_row_and_keep_its_children(hub, invoke):
    unsteady = flaky()

    def node(state):
        ScriptedChatModel(["thinking"]).invoke("x")
        unsteady.invoke({})

    graph = StateGraph(MessagesState).add_edge(START, "node")
    graph.add_node(node, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    await invoke(hub, graph.compile(), HI)
    await logged(hub)
    steps = (await hub.transcript("c")).runs[0].steps
    assert [(step.kind, step.status) for step in steps] == [
        (kind, "ok") for kind in ("chain", "llm", "tool", "llm")
    ]


async def test_one_failure_is_carried_once_and_again_by_the_run(hub, invoke, caplog):
    inner = agent([call("unsteady")], [flaky()], name="inner")
    delegate = StructuredTool.from_function(
        lambda: inner.invoke(HI), name="delegate", description="d"
    )
    with pytest.raises(ConnectionError):
        await invoke(hub, pipeline(node=agent([call("delegate")], [delegate])), HI)
    events = await logged(hub)
    failed = [event for event in events if getattr(event, "status", None) == "error"]
    assert [bool(end.error) for end in failed] == [True, False, False, False]
    assert (events[-1].status, events[-1].error) == ("failed", failed[0].error)
    assert "MARK" not in wire(events)
    [record] = [record for record in caplog.records if record.name == "thinkwire"]
    assert "MARK" in record.message and failed[0].error.message[-9:-1] in record.message


async def test_failures_in_disguise_end_in_error(make_hub, invoke):
    hub = make_hub(detail="results")

    def refuse():
        raise ToolException("MARK")

    handled = StructuredTool.from_function(refuse, description="d", handle_tool_error=True)
    calls = [call("refuse"), call("no_such_tool", a=1), call("search", wrong=1)]
    await invoke(hub, agent([calls, "ok"], [handled, search]), HI)
    events = await logged(hub)
    ends = {end.tool_call_id: (end.status, end.error.code) for end in of(events, "tool_end")}
    assert ends == {asked["id"]: ("error", "tool_error") for asked in calls}
    assert one(events, "run_end").status == "completed" and "MARK" not in wire(events)
