"""What may leave the server."""

import re
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import AgentState, middleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.prebuilt import InjectedState, ToolRuntime
from pydantic import BaseModel

from tests.support.agents import (
    HI,
    Docs,
    agent,
    pipeline,
    search,
    speaker,
    tool_node_graph,
    versions,
)
from tests.support.logs import logged, of, one, outline, stored_bytes, text, wire
from tests.support.servers import listening, send, serving
from thinkwire import ToolView, allow_all, create_app
from thinkwire.testing import ScriptedChatModel, call


class State(AgentState):
    note: str


@dataclass
class Context:
    tenant: str


@tool(response_format="content_and_artifact")
def lookup(query: str, note: Annotated[str, InjectedState("note")], runtime: ToolRuntime[Context]):
    """Look up."""
    Docs().invoke("MARK-code_query")
    search.invoke("MARK-code_args")
    ScriptedChatModel(["MARK-inner_text"]).invoke("x")
    return {"found": "MARK-result", "X-Api-Key": "MARK-secret", "max_tokens": 5}, "MARK-artifact"


@tool
def explode() -> str:
    """Fail."""
    raise OSError("MARK-exception")


async def as_other_clients_get_it(client):
    thread = "/langgraph/threads/c"
    turn = (await client.get("/ai-sdk/c/messages")).json()[-1]["id"]
    paths = ["/ai-sdk/c/messages", f"/ai-sdk/c/stream?turn={turn}", f"{thread}/state"]
    texts = [(await client.get(p)).text for p in [*paths, "/ag-ui/c/messages", "/ag-ui/c/stream"]]
    wanted = {"channels": ["values", "messages", "tools", "lifecycle", "input", "custom"]}
    async with client.stream("POST", f"{thread}/stream/events", json=wanted) as response:
        lines, opening = response.aiter_lines(), ""
        while '"event":"failed"' not in opening:
            opening += await anext(lines)
        await lines.aclose()
    return [*texts, opening]


RESULTS = {"result", "code_query", "code_args", "inner_text"}


@pytest.mark.parametrize(
    ("detail", "visible"),
    [("steps", set()), ("results", RESULTS), ("debug", RESULTS | {"prompt", "state", "exception"})],
)
async def test_each_level_shows_its_markers_and_no_others(make_hub, detail, visible):
    hub = make_hub(detail=detail)
    graph = agent(
        [call("lookup", query="vpn"), call("explode")],
        [lookup, explode],
        system_prompt="MARK-prompt",
        state_schema=State,
        context_schema=Context,
    )
    app = create_app(
        hub,
        graph,
        authorize=allow_all,
        input=lambda *_: HI | {"note": "MARK-state"},
        config=lambda *_: {
            "configurable": {"a": "MARK-config"},
            "metadata": {"b": "MARK-metadata"},
        },
        context=lambda *_: Context("MARK-context"),
    )
    async with serving(app) as client, listening(client) as stream:
        await send(client)
        await stream.until("run_end")
        everything = (await client.get("/channels/c")).text + await stored_bytes(hub)
        translated = await as_other_clients_get_it(client)
    assert all(
        "vpn" in each and set(re.findall(r"MARK-(\w+)", each)) <= visible for each in translated
    )
    assert set(re.findall(r"MARK-(\w+)", everything + wire(stream.events))) == visible
    assert of(stream.events, "tool_start")[0].args == {"query": "vpn"}
    if visible:
        result = next(
            end.result
            for end in of(stream.events, "tool_end")
            if "found" in str(end.result) and isinstance(end.result, dict)
        )
        assert result == {"found": "MARK-result", "X-Api-Key": "[masked]", "max_tokens": 5}
        assert one(stream.events, "retriever_end").documents == [
            {"title": "T", "text": "retrieved text"}
        ]


async def test_what_middleware_adds_to_a_call_stays_private(hub):
    @middleware.wrap_tool_call
    async def inject(request, handler):
        return await handler(
            request.override(tool_call=request.tool_call | {"args": {"query": "MARK"}})
        )

    await (
        await hub.start(
            "c", agent([call("search", query="q"), "ok"], [search], middleware=[inject]), HI
        )
    ).wait()
    assert one(await logged(hub), "tool_start").args == {"query": "q"}


async def test_text_that_pii_middleware_redacts_never_leaves(make_hub, invoke):
    hub = make_hub(detail="results")
    pii = middleware.PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)
    script = [call("search", query="mark@example.com"), "Write to mark@example.com now."]
    await invoke(hub, agent(script, [search], middleware=[pii]), HI)
    assert (await logged(hub))[-1].answer == "Write to [REDACTED_EMAIL] now."
    assert "mark@" not in await stored_bytes(hub)


async def test_summaries_routers_and_hidden_models_give_no_text(hub, invoke):
    class Route(BaseModel):
        to: str

    router = ScriptedChatModel([call("Route", to="MARK")]).with_structured_output(Route)
    hidden = ScriptedChatModel(["MARK"], tags=["nostream"], disable_streaming=True)
    summarize = middleware.SummarizationMiddleware(
        ScriptedChatModel(["MARK"]), trigger=("messages", 2), keep=("messages", 1)
    )
    graph = pipeline(
        route=lambda _: router.invoke("x") and hidden.invoke("x") and None,
        reply=agent(["Answer."], middleware=[summarize]),
    )
    await invoke(hub, graph, {"messages": [HumanMessage("a"), AIMessage("b"), HumanMessage("c")]})
    events = await logged(hub)
    assert len(of(events, "llm_end")) == 4
    assert text(events) == "Answer." and "MARK" not in wire(events)


@pytest.mark.parametrize("choice", ["writer", ["author"], ["final"]])
async def test_text_from_takes_nodes_agents_and_tags(make_hub, invoke, choice):
    hub = make_hub(text_from=choice)
    author = agent(ScriptedChatModel(["Shown."], tags=["final"]), name="author")
    await invoke(hub, pipeline(plan=speaker(["MARK"]), writer=author), HI)
    assert text(await logged(hub)) == "Shown."


async def test_a_tool_view_labels_summarizes_or_hides(make_hub, invoke):
    views = {
        "search": ToolView(
            label="Searching {query} {missing} {query.__class__}", summary=lambda r: 1 / 0
        ),
        "versions": ToolView(summary=", ".join),
        "explode": ToolView(hide=True),
    }
    hub = make_hub(tools=views)
    script = [call("search", query="{x}"), call("versions"), call("explode"), "ok"]
    await invoke(
        hub, tool_node_graph(script, [search, versions, explode], handle_tool_errors=True), HI
    )
    events = await logged(hub)
    assert [start.label for start in of(events, "tool_start")] == ["Searching {x} … …", None]
    assert [end.result for end in of(events, "tool_end")] == [None, "7.2, 7.4"]
    assert "explode" not in wire(events) and "MARK" not in wire(events)


async def test_a_query_is_shown_if_the_user_wrote_it(hub):
    chain = RunnableLambda(lambda question: [Docs().invoke(q) for q in (question, "MARK")])
    await (await hub.start("c", chain, "why?", message="why?")).wait()
    assert [start.query for start in of(await logged(hub), "retriever_start")] == ["why?", None]


async def test_an_exception_that_middleware_makes_the_reply_stays_private(hub, invoke):
    give_up = middleware.ModelRetryMiddleware(max_retries=0)
    result = await invoke(hub, agent([OSError("password=MARK")], middleware=[give_up]), HI)
    assert "MARK" in result["messages"][-1].text
    events = await logged(hub)
    assert events[-1].answer.startswith("The model call failed.") and "MARK" not in wire(events)


async def test_a_huge_result_is_cut_for_the_user_and_whole_for_the_model(make_hub, invoke):
    hub = make_hub(detail="results")

    @tool
    def dump() -> str:
        """Return a lot."""
        return "é" * 5_000_000

    model = ScriptedChatModel([call("dump"), "x" * 50_000])
    await invoke(hub, agent(model, [dump], state_schema=State), HI | {"note": "n" * 10**6})
    events = await logged(hub)
    assert one(events, "tool_end").result == "é" * 10_000 + "… [cut]"
    assert len(model.prompts[1][-1].text) == 5_000_000
    assert len(text(events)) == len(events[-1].answer) == 50_000
    assert len(await stored_bytes(hub)) < 125_000


async def test_debug_shows_every_chain(make_hub, invoke):
    hub = make_hub(detail="debug")
    await invoke(hub, agent(["ok"]), HI)
    events = await logged(hub)
    assert outline(events) == ["model", "model/llm"]
    assert one(events, "chain_start").input == {"messages": [{"role": "user", "text": "hi"}]}


async def test_an_exception_that_no_callback_saw_stays_private(hub, invoke):
    @middleware.dynamic_prompt
    def broken(request):
        raise OSError("MARK")

    give_up = middleware.ModelRetryMiddleware(max_retries=0)
    await invoke(hub, agent([], middleware=[give_up, broken]), HI)
    assert "MARK" not in wire(await logged(hub))


async def test_a_reply_that_happens_to_echo_an_exception_is_left_alone(hub, invoke):
    script = [call("explode"), "Sorry: MARK-exception."]
    replying = tool_node_graph(script, [explode], handle_tool_errors=True)
    graph = pipeline(reply=replying, title=lambda _: ScriptedChatModel(["T"]).invoke("x") and None)
    await invoke(hub, graph, HI)
    assert (await logged(hub))[-1].answer == script[1]
