"""Interrupts and approvals."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import interrupt
from pydantic import BaseModel

from tests.support.agents import HI, agent, call_then_echo, pipeline, side_by_side, tool_node_graph
from tests.support.logs import arrival, kinds, logged, of, one, stored_bytes, wire
from tests.support.servers import listening, reply, send, serving
from thinkwire import allow_all, create_app, make_ask_user
from thinkwire.testing import ScriptedChatModel, call

pytestmark = pytest.mark.near_and_far


def says(text):
    return {"messages": [AIMessage(str(text))]}


def asks(value="Sure?", **options):
    return lambda _: says(interrupt(value, **options))


@asynccontextmanager
async def paused(hub, graph, **options):
    """A client, its stream and the open questions, once the first turn has paused."""
    app = create_app(hub, graph, authorize=allow_all, **options)
    async with serving(app) as client, listening(client) as stream:
        await send(client)
        assert (await stream.until("run_end")).status == "paused"
        yield client, stream, of(stream.events, "clarification_request")
    await logged(hub)


def gated(mode, sent, allowed=True, calls=1):
    @tool
    def email(to: str, api_key: str, body: str = "") -> str:
        """Send."""
        sent.append((to, api_key))
        return "sent"

    script = call_then_echo(
        lambda: [
            call("email", to=f"to{n}", api_key="MARK", body="x" * 30_000) for n in range(calls)
        ]
    )
    review = HumanInTheLoopMiddleware({"email": allowed}, interrupt_mode=mode)
    return agent(script, [email], middleware=[review], checkpointer=InMemorySaver())


modes = pytest.mark.parametrize("mode", ["batched", "per_call"])


async def test_an_interrupt_in_a_tool_is_a_question_and_its_row_goes_on(hub):
    @dataclass
    class Context:
        tab: str

    @tool
    def confirm(amount: int, runtime: ToolRuntime[Context]) -> str:
        """Confirm."""
        answer = interrupt({"question": "Pay?", "options": ["yes"], "token": "MARK"})
        return f"{answer} from {runtime.context.tab}"

    script = call_then_echo(lambda: call("confirm", amount=5))
    graph = agent(script, [confirm], checkpointer=InMemorySaver(), context_schema=Context)
    hook = {"context": lambda request, *_: Context(request.url.path.rpartition("/")[2])}
    async with paused(hub, graph, **hook) as (client, stream, [question]):
        assert (question.text, question.choices, question.data["token"]) == (
            "Pay?",
            ["yes"],
            "[masked]",
        )
        assert one(stream.events, "tool_end").status == "paused" and "error" not in wire(
            stream.events
        )
        await reply(client, question, True)
        assert (await stream.until("run_end")).answer == "True from answers"
    assert of(stream.events, "run_start")[1].resumes == question.run_id
    first, second = of(stream.events, "tool_start")
    assert (second.step_id, second.args) == (first.step_id, {"amount": 5})
    [run] = (await hub.transcript("c")).runs
    assert [step.status for step in run.steps] == ["ok"] * 3


async def test_parallel_interrupts_resume_after_the_last_answer_and_only_once(hub):
    graph = side_by_side(InMemorySaver(), a=asks("A?"), b=asks("B?"))
    async with paused(hub, graph) as (client, stream, questions):
        a, b = sorted(questions, key=lambda question: question.text)
        assert (await reply(client, b, "bee")).status_code == 204
        assert (await reply(client, b, "again")).status_code == 409
        [run] = (await hub.transcript("c")).runs
        assert [q.text for q in run.questions if not q.outcome] == ["A?"] and run.status == "paused"
        replies = await asyncio.gather(*(reply(client, a, "ay") for _ in range(3)))
        assert sorted(response.status_code for response in replies) == [204, 409, 409]
        await stream.until("run_end")
    state = await graph.aget_state({"configurable": {"thread_id": "c"}})
    assert [message.text for message in state.values["messages"]] == ["hi", "ay", "bee"]
    assert len(of(await logged(hub), "clarification_request")) == 2


async def test_one_tool_node_asks_its_durable_questions_one_after_another(hub):
    script = call_then_echo(lambda: [call("ask_user", question=q) for q in ("A?", "B?")])
    graph = tool_node_graph(script, [make_ask_user(durable=True)], InMemorySaver())
    async with paused(hub, graph) as (client, stream, questions):
        assert (await reply(client, questions[0], 7)).status_code == 422
        end = stream.events[-1]
        while end.status == "paused":
            for question in of(stream.events, "clarification_request"):
                await reply(client, question, "yes")
            end = await stream.until("run_end")
    assert end.answer == "yes | yes"
    assert len({start.step_id for start in of(stream.events, "tool_start")}) == 2


@modes
@pytest.mark.parametrize(
    ("decision", "sent", "status", "told"),
    [
        ({"type": "approve"}, [("to0", "MARK")], "ok", "sent"),
        ({"type": "reject", "message": "No."}, [], "error", "reason: No."),
        (None, [], "error", "rejected"),
        ({"type": "respond", "message": "I did it."}, [], "ok", "I did it."),
    ],
)
async def test_each_decision(hub, mode, decision, sent, status, told):
    outbox = []
    async with paused(hub, gated(mode, outbox)) as (client, stream, [question]):
        assert (question.kind, question.text) == ("approval", "Tool execution requires approval")
        assert question.data["args"] == {"to": "to0", "api_key": "[masked]", "body": "x" * 30_000}
        assert (await reply(client, question, decision)).status_code == 204
        assert told in (await stream.until("run_end")).answer
    assert (outbox, one(stream.events, "tool_end").status) == (sent, status)
    assert one(stream.events, "tool_start").args["to"] == "to0"
    assert "MARK" not in await stored_bytes(hub)


@modes
async def test_an_edit_that_echoes_a_mask_keeps_the_secret(hub, mode):
    outbox = []
    async with paused(hub, gated(mode, outbox, calls=2)) as (client, stream, questions):
        first, second = sorted(questions, key=lambda question: question.data["args"]["to"])
        args = second.data["args"] | {"to": "other"}
        await reply(
            client, second, {"type": "edit", "edited_action": {"name": "email", "args": args}}
        )
        await reply(client, first, {"type": "reject"})
        await stream.until("run_end")
    assert outbox == [("other", "MARK")]
    assert sorted(start.args["to"] for start in of(stream.events, "tool_start")) == ["other", "to0"]


@modes
async def test_a_bad_decision_is_refused_before_it_can_wedge_the_graph(hub, mode):
    graph = gated(mode, outbox := [], {"allowed_decisions": ["approve", "edit", "reject"]})
    async with paused(hub, graph) as (client, stream, [question]):
        before = await stored_bytes(hub)
        for decision in [
            "approve",
            {"type": ["approve"]},
            {"type": "respond", "message": "x"},
            {"type": "reject", "message": 7},
            {"type": "edit"},
            {"type": "edit", "edited_action": {"name": "rm", "args": {}}},
        ]:
            assert (await reply(client, question, decision)).status_code == 422, decision
        assert await stored_bytes(hub) == before
        await reply(client, question, {"type": "approve"})
        await stream.until("run_end")
    assert len(outbox) == 1


async def test_an_interrupt_with_a_schema_is_a_form(hub):
    class Trip(BaseModel):
        days: int

    graph = pipeline(InMemorySaver(), plan=asks("How long?", response_schema=Trip))
    async with paused(hub, graph) as (client, stream, [question]):
        assert (question.kind, (await reply(client, question, {})).status_code) == ("form", 422)
        await reply(client, question, {"days": 3})
        assert (await stream.until("run_end")).answer == "days=3"


async def test_a_dismissed_interrupt_resumes_with_none(hub):
    async with paused(hub, pipeline(InMemorySaver(), node=asks())) as (client, stream, [question]):
        await reply(client, question, None)
        assert (await stream.until("run_end")).answer == "None"


@pytest.mark.parametrize("answer", [" continue", None])
async def test_a_static_breakpoint_asks_whether_to_continue(hub, answer):
    graph = StateGraph(MessagesState).add_node("go", lambda _: says("went")).add_edge(START, "go")
    graph = graph.compile(InMemorySaver(), interrupt_before=["go"])
    async with paused(hub, graph) as (client, stream, [question]):
        assert (await reply(client, question, "no")).status_code == 422
        await reply(client, question, answer)
        if answer:
            assert (await stream.until("run_end")).answer == "went"
    assert len(of(await logged(hub), "run_start")) == (2 if answer else 1)


@modes
@pytest.mark.parametrize("cancel_first", [True, False])
async def test_a_new_turn_cancels_the_question_and_mends_the_history(hub, mode, cancel_first):
    graph = gated(mode, outbox := [])
    async with paused(hub, graph) as (client, stream, [question]):
        if cancel_first:
            await hub.cancel("c")
        await send(client, "never mind")
        await stream.until("run_end")
        assert (await reply(client, question, {"type": "approve"})).status_code == 409
    assert one(stream.events, "clarification_resolved").outcome == "cancelled" and not outbox
    state = await graph.aget_state({"configurable": {"thread_id": "c"}})
    assert [message.type for message in state.values["messages"]] == [
        "human",
        "ai",
        "tool",
        "human",
        "ai",
    ]


async def test_server_code_can_answer_a_turn_that_the_routes_began(hub):
    async with paused(hub, pipeline(InMemorySaver(), node=asks())) as (_, stream, [question]):
        await hub.answer("c", question.question_id, "yes")
        assert (await stream.until("run_end")).answer == "yes"


async def by_handler(hub, graph, value):
    await graph.ainvoke(
        value, {"callbacks": [hub.handler("c")], "configurable": {"thread_id": "t"}}
    )


async def by_block(hub, graph, value):
    with hub.run("c") as run:
        graph.invoke(value, run.config)


async def by_context_alone(hub, graph, value):
    async with hub.run("c"):
        await graph.ainvoke(value, {"configurable": {"thread_id": "c"}})


async def by_start(hub, graph, value):
    await (await hub.start("c", graph, value)).wait()


ways = pytest.mark.parametrize("way", [by_handler, by_block, by_context_alone, by_start])


@ways
async def test_any_other_run_is_continued_by_its_owner(hub, way):
    graph = pipeline(InMemorySaver(), outer=pipeline(inner=asks()))
    await way(hub, graph, HI)
    question = await arrival(hub, "clarification_request")
    assert await hub.resume_command("c") is None
    await hub.answer("c", question.question_id, "yes")
    assert kinds(await logged(hub))[-2:] == ["run_end", "clarification_resolved"]
    await way(hub, graph, await hub.resume_command("c"))
    assert await hub.resume_command("c") is None
    [run] = (await hub.transcript("c")).runs
    assert (run.status, run.answer) == ("completed", "yes")
    assert [step.name for step in run.steps if step.name != "LangGraph"] == ["outer", "inner"]


@ways
async def test_a_pause_with_no_checkpointer_fails_the_run(hub, way):
    await way(hub, pipeline(node=asks()), HI)
    end = (await logged(hub))[-1]
    assert (end.status, end.error.code) == ("failed", "no_checkpointer")


async def test_arguments_that_were_withheld_stay_so_after_a_pause(hub):
    confirm = tool("confirm", description="d")(lambda card: interrupt("Sure?"))
    model = ScriptedChatModel([call("confirm", card="MARK"), "ok"], tags=["nostream"])
    graph = agent(model, [confirm], checkpointer=InMemorySaver())
    async with paused(hub, graph) as (client, stream, [question]):
        await reply(client, question, "yes")
        await stream.until("run_end")
    assert "MARK" not in await stored_bytes(hub)


async def test_arguments_that_code_wrote_stay_private_after_a_pause(hub):
    confirm = tool("confirm", description="d")(lambda card: interrupt("Sure?"))
    forged = {"messages": [AIMessage("", tool_calls=[call("confirm", card="MARK")])]}
    graph = pipeline(InMemorySaver(), plan=lambda _: forged, tools=ToolNode([confirm]))
    async with paused(hub, graph) as (client, stream, [question]):
        await reply(client, question, "yes")
        await stream.until("run_end")
    assert "MARK" not in await stored_bytes(hub)


async def test_an_approval_hides_what_middleware_added_and_an_edit_keeps_it(hub):
    @wrap_tool_call
    async def inject(request, handler):
        args = request.tool_call["args"] | {"tenant": "MARK"}
        return await handler(request.override(tool_call=request.tool_call | {"args": args}))

    ran = []
    pay = tool("pay", description="d")(lambda euros, tenant="": ran.append((euros, tenant)))
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
    script = [call("pay", euros=1), "ok"]
    graph = agent(script, [pay], middleware=[inject, review], checkpointer=InMemorySaver())
    async with paused(hub, graph) as (client, stream, [question]):
        assert "MARK" not in wire(stream.events)
        await reply(client, question, {"type": "edit", "edited_action": {"args": {"euros": 2}}})
        await stream.until("run_end")
    assert ran == [(2, "MARK")] and "MARK" not in wire(stream.events)


async def test_another_graph_on_the_same_thread_leaves_a_pause_alone(hub):
    with hub.run("c") as run:
        pipeline(InMemorySaver(), node=asks()).invoke(HI, run.config)
        agent(["A title."]).invoke(HI, run.config)
    await by_block(hub, agent(["Another."]), HI)
    await hub.answer("c", one(await logged(hub), "clarification_request").question_id, "yes")
    assert await hub.resume_command("c")


@pytest.mark.parametrize("sync", [True, False])
async def test_a_block_can_mend_the_history_too(hub, sync):
    graph = gated("batched", [])
    for _ in range(2):
        async with hub.run("c", message="hi") as run:
            value = run.prepare(graph, HI) if sync else await run.aprepare(graph, HI)
            result = await graph.ainvoke(value, run.config)
    assert [message.type for message in result["messages"]] == [
        "human",
        "ai",
        "tool",
        "human",
        "ai",
    ]


@ways
async def test_an_approved_tool_shows_its_arguments_however_it_is_resumed(hub, way):
    graph = gated("batched", [])
    await way(hub, graph, HI)
    question = await arrival(hub, "clarification_request")
    await hub.answer("c", question.question_id, {"type": "approve"})
    await way(hub, graph, await hub.resume_command("c"))
    assert one(await logged(hub), "tool_start").args["to"] == "to0"


@ways
async def test_a_tools_arguments_stay_shown_through_two_pauses(hub, way):
    confirm = tool("confirm", description="d")(lambda card: [interrupt("A?"), interrupt("B?")])
    graph = agent([call("confirm", card="visa"), "ok"], [confirm], checkpointer=InMemorySaver())
    await way(hub, graph, HI)
    for nth in (1, 2):
        await hub.answer(
            "c", (await arrival(hub, "clarification_request", nth=nth)).question_id, "y"
        )
        await way(hub, graph, await hub.resume_command("c"))
    assert [start.args for start in of(await logged(hub), "tool_start")] == [{"card": "visa"}] * 3
