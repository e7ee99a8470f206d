"""Each kind of agent gives the steps that a person would list."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import middleware
from langchain.agents.structured_output import ToolStrategy
from langchain_core.callbacks import dispatch_custom_event
from langchain_core.language_models import FakeListLLM
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import create_retriever_tool, tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, create_react_agent
from langgraph.types import CachePolicy, Command, Send
from pydantic import BaseModel

from tests.support.agents import (
    HI,
    Docs,
    agent,
    pipeline,
    react_executor,
    search,
    speaker,
    tool_calling_executor,
    versions,
)
from tests.support.logs import kinds, logged, of, one, outline, text
from thinkwire import emit, progress
from thinkwire.testing import ScriptedChatModel, call

PROMPT = ChatPromptTemplate([("system", "MARK"), ("user", "{q}")])
TWO_TOOLS = [[call("search", query="vpn"), call("versions")], "All done."]


def stock_middleware():
    return [
        middleware.ModelCallLimitMiddleware(run_limit=9),
        middleware.ToolCallLimitMiddleware(run_limit=9),
        middleware.ToolRetryMiddleware(),
        middleware.ContextEditingMiddleware(),
        middleware.TodoListMiddleware(),
    ]


HOSTS = {
    "create_agent": lambda: agent(TWO_TOOLS, [search, versions]),
    "middleware": lambda: agent(TWO_TOOLS, [search, versions], middleware=stock_middleware()),
    "prebuilt": lambda: create_react_agent(ScriptedChatModel(TWO_TOOLS), [search, versions]),
    "executor": lambda: tool_calling_executor(TWO_TOOLS, [search, versions]),
}


async def drain(stream):
    return (
        [item async for item in await stream]
        if asyncio.iscoroutine(stream)
        else [item async for item in stream]
    )


CALLS = {
    "ainvoke": lambda host, x, config: host.ainvoke(x, config),
    "invoke": lambda host, x, config: asyncio.to_thread(host.invoke, x, config),
    "astream": lambda host, x, config: drain(host.astream(x, config)),
    "stream": lambda host, x, config: asyncio.to_thread(list, host.stream(x, config)),
    "astream_events": lambda host, x, config: drain(host.astream_events(x, config)),
}


@pytest.mark.parametrize("how", CALLS)
@pytest.mark.parametrize("host", HOSTS)
async def test_every_agent_gives_the_same_eleven_events_however_it_is_called(hub, host, how):
    value = {"input": "hi"} if host == "executor" else HI
    await CALLS[how](HOSTS[host](), value, {"callbacks": [hub.handler("c")]})
    events = await logged(hub)
    assert len(kinds(events)) == 11
    assert text(events) == events[-1].answer == "All done."
    asked = {c.id: (c.name, c.args) for c in of(events, "llm_end")[0].tool_calls}
    assert {s.tool_call_id: (s.name, s.args) for s in of(events, "tool_start")} == asked
    assert {end.tool_call_id for end in of(events, "tool_end")} == asked.keys()


@pytest.mark.parametrize("options", [{"stream_mode": "messages"}, {"version": "v3"}])
async def test_the_callers_own_token_stream_doubles_nothing(hub, options):
    graph, config = HOSTS["create_agent"](), {"callbacks": [hub.handler("c")]}
    method = graph.astream_events if "version" in options else graph.astream
    assert await drain(method(HI, config, **options))
    events = await logged(hub)
    assert (len(kinds(events)), text(events)) == (11, "All done.")


async def test_lcel_shows_only_models_and_named_chains(hub, invoke):
    def shout(reply):
        return reply.upper()

    answer = (PROMPT | ScriptedChatModel(["hello"]) | StrOutputParser()).with_config(run_name="ask")
    await invoke(hub, RunnableParallel(q=lambda x: x) | answer | shout, "hi")
    events = await logged(hub)
    assert outline(events) == ["ask", "ask/llm", "shout"]
    assert (events[0].name, events[-1].answer) == (None, "HELLO")


async def test_a_batch_is_one_run_with_a_step_for_each_item(hub):
    chain = PROMPT | ScriptedChatModel(lambda messages: f"re: {messages[-1].text}", delay=0.02)
    await chain.abatch([{"q": "a"}, {"q": "b"}], {"callbacks": [hub.handler("c")]})
    chain.batch([{"q": "c"}, {"q": "d"}], {"callbacks": [hub.handler("c")]})
    await logged(hub)
    texts = [sorted(step.text for step in run.steps) for run in (await hub.transcript("c")).runs]
    assert texts == [["re: a", "re: b"], ["re: c", "re: d"]]


async def test_a_completion_model_gives_its_text(hub, invoke):
    await invoke(hub, FakeListLLM(responses=["plain"]), "hi")
    FakeListLLM(responses=["a", "b"]).batch(["1", "2"], {"callbacks": [hub.handler("c")]})
    events = await logged(hub)
    assert (text(events), of(events, "run_end")[0].answer) == ("plainab", "plain")


async def test_a_react_agent_gives_thoughts_as_reasoning_and_only_its_answer_as_text(hub, invoke):
    script = [
        list("Thought: I should look.\nAction: search\nAction Input: vpn"),
        "Nonsense.",
        "Hm.\nAction: missing\nAction Input: x",
        list(" I know it.\nFinal Answer: Use TCP."),
    ]
    await invoke(hub, react_executor(script, [search], handle_parsing_errors=True), {"input": "hi"})
    events = await logged(hub)
    assert text(events, "reasoning") == "I should look.Nonsense.Hm.I know it."
    assert text(events) == events[-1].answer == "Use TCP."
    assert [(s.name, s.args) for s in of(events, "tool_start")] == [
        ("search", "vpn"),
        ("missing", "x"),
    ]
    assert [end.status for end in of(events, "tool_end")] == ["ok", "error"]
    assert one(events, "warning").code == "parse_error"


async def test_nodes_and_subgraphs_are_steps_and_routers_are_not(hub, invoke):
    inner = pipeline(draft=speaker(["inner"]))
    helper = agent(["helped"], name="helper")

    def work(state):
        (PROMPT | ScriptedChatModel(["first"])).invoke({"q": "x"})
        return helper.invoke(state)

    graph = StateGraph(MessagesState).add_node("sub", inner).add_node(work)
    graph.add_conditional_edges(START, lambda _: "sub").add_conditional_edges(
        "sub", lambda _: "work"
    )
    await invoke(hub, graph.compile(name="support"), HI)
    events = await logged(hub)
    assert outline(events) == [
        *["sub", "sub/draft", "sub/draft/llm"],
        *["work", "work/llm", "work/helper", "work/helper/llm"],
    ]
    assert [start.agent for start in of(events, "llm_start")] == ["draft", "work", "helper"]
    assert (events[0].name, events[-1].answer) == ("support", "helped")


async def test_each_send_is_its_own_step(hub, invoke):
    class State(TypedDict):
        out: Annotated[list, operator.add]

    model = ScriptedChatModel(lambda _: "same")
    graph = StateGraph(State).add_node("work", lambda _: {"out": [model.invoke("x").text]})
    graph.add_conditional_edges(START, lambda _: [Send("work", {})] * 3)
    await invoke(hub, graph.compile(), {"out": []})
    events = await logged(hub)
    assert sorted(outline(events)) == ["work"] * 3 + ["work/llm"] * 3
    assert len({start.step_id for start in of(events, "chain_start")}) == 3


async def test_a_hand_off_is_no_error(hub, invoke):
    @tool
    def transfer(runtime: ToolRuntime) -> Command:
        """Hand off."""
        done = ToolMessage("moved", tool_call_id=runtime.tool_call_id)
        messages = [*runtime.state["messages"], done]
        return Command(goto="billing", graph=Command.PARENT, update={"messages": messages})

    graph = StateGraph(MessagesState).add_edge(START, "front")
    graph.add_node("front", agent([call("transfer")], [transfer])).add_node(
        "billing", agent(["Paid."])
    )
    await invoke(hub, graph.compile(), HI)
    events = await logged(hub)
    assert outline(events) == ["front", "front/llm", "front/transfer", "billing", "billing/llm"]
    assert {getattr(event, "status", "ok") for event in events[:-1]} == {"ok"}
    assert events[-1].answer == "Paid."


async def test_the_functional_api_shows_its_tasks(hub):
    @task
    def write(topic):
        return ScriptedChatModel([topic]).invoke("x").text

    @entrypoint()
    def essay(topics):
        return " ".join(future.result() for future in [write(topic) for topic in topics])

    essay.invoke(["a", "b"], {"callbacks": [hub.handler("c")]})
    events = await logged(hub)
    assert sorted(outline(events)) == ["essay", *["essay/write"] * 2, *["essay/write/llm"] * 2]
    assert events[-1].answer == "a b"


async def test_a_deep_agents_sub_agent_works_under_its_task(hub, invoke):
    delegate = call("task", description="dig", subagent_type="general-purpose")
    model = ScriptedChatModel([delegate, call("search", query="q"), "MARK inner", "Outer."])
    await invoke(hub, create_deep_agent(model, [search]), HI)
    events = await logged(hub)
    inner = [f"task/general-purpose/{name}" for name in ("llm", "search", "llm")]
    assert outline(events) == ["llm", "task", "task/general-purpose", *inner, "llm"]
    assert of(events, "tool_start")[1].agent == "general-purpose"
    assert text(events) == events[-1].answer == "Outer."


async def test_a_retriever_tool_is_a_tool_with_a_retriever_in_it(hub, invoke):
    docs = create_retriever_tool(Docs(), "docs", "Search.")
    await invoke(hub, agent([call("docs", query="vpn"), "ok"], [docs]), HI)
    events = await logged(hub)
    assert outline(events) == ["llm", "docs", "docs/Docs", "llm"]
    assert (one(events, "retriever_start").query, one(events, "retriever_end").count) == ("vpn", 1)


async def test_a_cached_node_gives_no_step(hub, invoke):
    graph = StateGraph(dict).add_node("slow", lambda _: {}, cache_policy=CachePolicy())
    cached = graph.add_edge(START, "slow").compile(cache=InMemoryCache())
    for _ in range(2):
        await invoke(hub, cached, {"a": 1})
    assert outline(await logged(hub)) == ["slow"]


async def test_progress_and_custom_events_belong_to_their_step(hub, invoke):
    @tool
    def work() -> str:
        """Work."""
        progress("half way")
        emit("chart", {"points": [1], "api_key": "MARK"})
        dispatch_custom_event("stock", 2)
        return "ok"

    work.invoke({}, {"callbacks": []})  # With no run, nothing happens.
    await invoke(hub, agent([call("work"), "ok"], [work]), HI)
    events = await logged(hub)
    notes = [one(events, "progress"), *of(events, "custom")]
    assert {note.step_id for note in notes} == {one(events, "tool_start").step_id}
    assert [note.data for note in notes[1:]] == [{"points": [1], "api_key": "[masked]"}, 2]


@tool(return_direct=True)
def direct() -> str:
    """Reply directly."""
    return "Direct."


@tool
def leave(runtime: ToolRuntime) -> Command:
    """End the graph."""
    return Command(update={"messages": [ToolMessage("MARK", tool_call_id=runtime.tool_call_id)]})


@middleware.before_model(can_jump_to=["end"])
def stop_after_tools(state, runtime):
    return {"jump_to": "end"} if isinstance(state["messages"][-1], ToolMessage) else None


@pytest.mark.parametrize(
    ("make", "answer"),
    [
        (lambda: agent([call("direct")], [direct]), "Direct."),
        (lambda: create_react_agent(ScriptedChatModel([call("direct")]), [direct]), "Direct."),
        (lambda: pipeline(inner=agent([call("direct")], [direct])), "Direct."),
        (lambda: tool_calling_executor([call("direct")], [direct]), "Direct."),
        (lambda: agent([call("versions")], [versions], middleware=[stop_after_tools]), None),
        (lambda: pipeline(agent=speaker([call("versions")]), tools=ToolNode([versions])), None),
        (
            lambda: pipeline(a=speaker(["Draft."]), b=lambda _: {"messages": [("user", "ok")]}),
            "Draft.",
        ),
        (lambda: RunnableLambda(lambda _: {"output": "Out."}), "Out."),
        (lambda: RunnableLambda(lambda _: {"state": "MARK"}), None),
        (lambda: RunnableLambda(lambda _: {"messages": [HumanMessage("a"), AIMessage("b")]}), "b"),
    ],
)
async def test_the_answer_is_the_reply_and_never_another_result(hub, invoke, make, answer):
    await invoke(hub, make(), HI | {"input": "hi"})
    assert (await logged(hub))[-1].answer == answer


async def test_the_answer_is_never_an_earlier_turns_reply(hub, invoke):
    replies = [{"messages": [AIMessage("Earlier.")]}, {}]
    graph = pipeline(InMemorySaver(), step=lambda _: replies.pop(0))
    for value in (HI, {"messages": []}):
        await invoke(hub, graph, value, configurable={"thread_id": "t"})
    assert [end.answer for end in of(await logged(hub), "run_end")] == ["Earlier.", None]


class Verdict(BaseModel):
    ok: bool


@pytest.mark.parametrize(
    "make",
    [
        lambda: agent(
            [[call("Verdict", ok=True), call("search", query="q")]],
            [search],
            response_format=ToolStrategy(Verdict),
        ),
        lambda: create_react_agent(
            ScriptedChatModel([[call("direct"), call("search", query="q")]]), [direct, search]
        ),
    ],
)
async def test_a_tool_that_merely_ran_last_is_not_the_answer(hub, invoke, make):
    await invoke(hub, make(), HI)
    assert "found" not in ((await logged(hub))[-1].answer or "")


async def test_an_output_key_is_the_answer_only_if_this_run_wrote_it_and_no_reply(hub, invoke):
    class State(TypedDict):
        messages: Annotated[list, operator.add]
        output: str

    reply = {"messages": [{"role": "assistant", "content": "Reply."}], "output": "MARK"}
    updates = [{"output": "Report."}, {}, reply]
    graph = pipeline(InMemorySaver(), State, step=lambda _: updates.pop(0))
    for _ in range(3):
        await invoke(hub, graph, HI, configurable={"thread_id": "t"})
    assert [end.answer for end in of(await logged(hub), "run_end")] == ["Report.", None, "Reply."]


async def test_a_call_that_middleware_rejects_as_it_ends_the_run_is_a_step(hub, invoke):
    limit = middleware.ToolCallLimitMiddleware(run_limit=0, exit_behavior="end")
    await invoke(hub, agent([call("versions")], [versions], middleware=[limit]), HI)
    assert one(await logged(hub), "tool_end").status == "error"
