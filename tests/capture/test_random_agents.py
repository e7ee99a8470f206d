"""Random agents, really run: the rules hold, and the handler changes no result."""

import asyncio
import itertools
import operator
from typing import Annotated, TypedDict

from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents.middleware import after_model
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda, RunnableParallel
from langchain_core.tools import StructuredTool, Tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.support.agents import Docs, agent, pipeline, search, side_by_side, speaker
from tests.support.logs import logged, of, resumed, said, turn, wire
from thinkwire import Hub
from thinkwire.testing import ScriptedChatModel, call

LEAVES = st.sampled_from(["model", "model", "retriever", "broken model", "broken code"])
SHAPES = st.sampled_from(
    ["sequence", "parallel", "graph", "fan-out", "agent", "wrapped tool", "fallbacks", "retry"]
)
PLANS = st.recursive(
    LEAVES, lambda plans: st.tuples(SHAPES, st.lists(plans, min_size=1, max_size=3)), max_leaves=8
)


class State(TypedDict):
    out: Annotated[list, operator.add]


class Builder:
    """Turns a plan into a runnable from text to text, and counts what really happens."""

    def __init__(self):
        self.model_calls = []

    def model(self, script):
        def counted(messages):
            self.model_calls.append(1)
            return script(messages)

        return ScriptedChatModel(counted)

    def build(self, plan):
        if plan == "model":
            return self.model(lambda _: ["a", "a"]) | (lambda reply: str(reply.text))
        if plan == "broken model":
            return self.model(lambda _: ["a", OSError("MARK")]) | (lambda reply: reply.text)
        if plan == "retriever":
            return Docs() | (lambda found: str(len(found)))
        if plan == "broken code":
            return RunnableLambda(lambda _: {}["MARK"])
        shape, parts = plan[0], [self.build(part) for part in plan[1]]
        if shape == "sequence":
            return RunnableLambda(str).pipe(*parts).with_config(run_name="named")
        if shape == "parallel":
            branches = RunnableParallel({str(n): part for n, part in enumerate(parts)})
            return branches | (lambda results: "".join(results.values()))
        if shape == "fallbacks":
            return parts[0].with_fallbacks([*parts[1:], RunnableLambda(lambda _: "gave up")])
        if shape == "retry":
            return parts[0].with_retry(stop_after_attempt=2, wait_exponential_jitter=False)
        return (
            self.graph(shape, parts) if shape in ("graph", "fan-out") else self.agent(shape, parts)
        )

    def graph(self, shape, parts):
        graph, previous = StateGraph(State), START
        for n, part in enumerate(parts):
            graph.add_node(f"n{n}", (lambda _: "x") | part | (lambda text: {"out": [text]}))
            graph.add_edge(previous, f"n{n}")
            previous = f"n{n}" if shape == "graph" else START
        return (lambda _: {"out": []}) | graph.compile() | (lambda state: "".join(state["out"]))

    def agent(self, shape, parts):
        def as_tool(name, part):
            async def run(text: str) -> str:
                return await part.ainvoke(text)

            inner = StructuredTool.from_function(lambda text: part.invoke(text), run, name, "d")
            return (
                inner
                if shape == "agent"
                else Tool(name, inner.invoke, "d", coroutine=inner.ainvoke)
            )

        tools = [as_tool(f"t{n}", part) for n, part in enumerate(parts)]

        def script(messages):
            if len(messages) == 1:
                return [call(tool.name, text="x") for tool in tools]
            return "".join(message.text for message in messages[2:])

        graph = agent(self.model(script), tools)
        return (lambda x: {"messages": [x]}) | graph | (lambda s: str(s["messages"][-1].text))


async def outcome(runnable, config, sync):
    try:
        return runnable.invoke("x", config) if sync else await runnable.ainvoke("x", config)
    except OSError, KeyError:
        return None


@settings(max_examples=150)
@given(PLANS, st.booleans(), st.sampled_from([1, 2]))
def test_random_agents(plan, sync, attached):
    async def check():
        hub, builder = Hub("memory://"), Builder()
        expected = await outcome(Builder().build(plan), None, sync)
        handler = hub.handler("c")
        assert (
            await outcome(builder.build(plan), {"callbacks": [handler] * attached}, sync)
            == expected
        )
        events = await logged(hub)
        [end] = of(events, "run_end")
        assert (end.status, end.answer) == ("completed" if expected else "failed", expected)
        assert "MARK" not in wire(events)
        assert said((await hub.transcript("c")).runs[0]) == ([expected] if expected else [])
        if "broken" not in str(plan):
            assert len(of(events, "llm_start")) == len(builder.model_calls)
            assert {getattr(event, "status", "ok") for event in events[:-1]} == {"ok"}

    asyncio.run(check())


SPEAKERS = st.sampled_from(
    ["code", "tuple", "model", "hidden model", "helper", "agent", "guarded agent", "pause", "quiet"]
)
GROUPS = st.sampled_from(["subgraph", "side by side", "called", "called for its last"])
CONVERSATIONS = st.recursive(
    SPEAKERS, lambda plans: st.tuples(GROUPS, st.lists(plans, min_size=1, max_size=3)), max_leaves=8
)


class Conversation:
    """Turns a plan into a node. Each text is unique, and says who wrote it."""

    def __init__(self):
        self.numbers = itertools.count()

    def text(self, author):
        return f"{author} {next(self.numbers)}"

    def model(self, author="model", **fields):
        return ScriptedChatModel(lambda _: self.text(author), **fields)

    def node(self, plan):
        if isinstance(plan, str):
            return self.leaf(plan)
        group, nodes = plan[0], {f"n{n}": self.node(part) for n, part in enumerate(plan[1])}
        graph = (side_by_side if group == "side by side" else pipeline)(**nodes)
        if group == "called":
            return lambda state: graph.invoke(state)
        if group == "called for its last":
            return lambda state: {"messages": graph.invoke(state)["messages"][-1:]}
        return graph

    def leaf(self, kind):
        def use_a_tool(messages):
            calls = [] if messages[-1].type == "tool" else [call("search", query="q")]
            return [self.text("model"), *calls]

        @after_model
        def guard(state, runtime):
            return {"messages": [AIMessage(self.text("code"), id=state["messages"][-1].id)]}

        return {
            "code": lambda _: {"messages": [AIMessage(self.text("code"))]},
            "tuple": lambda _: {"messages": [("ai", self.text("code"))]},
            "model": speaker(self.model()),
            "hidden model": speaker(self.model("hidden", tags=["nostream"])),
            "helper": lambda _: self.model("helper").invoke("x") and None,
            "agent": agent(use_a_tool, [search]),
            "guarded agent": agent(self.model("MARK"), middleware=[guard]),
            "pause": lambda _: interrupt("Go on?") and None,
            "quiet": lambda _: None,
        }[kind]


@settings(max_examples=120)
@given(st.lists(CONVERSATIONS, min_size=1, max_size=3))
def test_a_turns_replies_are_the_ai_messages_that_it_added_and_may_show(plans):
    async def check():
        hub, conversation = Hub("memory://"), Conversation()
        nodes = {f"n{n}": conversation.node(plan) for n, plan in enumerate(plans)}
        graph, earlier = pipeline(InMemorySaver(), **nodes), 0
        for _ in range(2):
            run = await turn(hub, graph)
            while run.status == "paused":
                run = await resumed(hub, graph)
            state = await graph.aget_state({"configurable": {"thread_id": "c"}})
            texts = [m.text for m in state.values["messages"][earlier:] if m.type == "ai"]
            earlier = len(state.values["messages"])
            assert (run.status, run.answer) == ("completed", texts[-1] if texts else None)
            shown = [text for text in texts if "hidden" not in text or text == run.answer]
            replies = said(run)
            assert sorted(replies) == sorted(shown)
            assert replies == shown or "side by side" in str(plans)
        assert "MARK" not in wire(await logged(hub))

    asyncio.run(check())
