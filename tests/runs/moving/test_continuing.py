"""A turn goes on where it was, and the user sees one turn."""

import asyncio
import json

import pytest
from deepagents import create_deep_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ModelRetryMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.prebuilt import create_react_agent

from tests.runs.moving.conftest import shop
from tests.support.agents import agent, pipeline
from tests.support.chats import spoken
from tests.support.logs import arrival, logged, of, one, said
from tests.support.servers import listening, reply, send
from tests.support.shop import TOOLS, counting, effects
from thinkwire import Guardrails, attach

AGENTS = {
    "create_agent": shop,
    "create_react_agent": lambda model, saver: create_react_agent(model, TOOLS, checkpointer=saver),
    "deepagents": lambda model, saver: create_deep_agent(model, TOOLS, checkpointer=saver),
    "subgraph": lambda model, saver: pipeline(saver, inner=shop(model, None)),
    "with_config": lambda model, saver: shop(model, saver).with_config(tags=["x"]),
    # It turns any error, the halt included, into a reply.
    "retrying": lambda model, saver: agent(
        model, TOOLS, checkpointer=saver, middleware=[ModelRetryMiddleware(max_retries=0)]
    ),
}


@pytest.mark.parametrize("kind", AGENTS)
async def test_an_answer_is_written_again_and_the_tool_before_it_is_not_run(
    start_worker, how, kind
):
    old, new = await start_worker(AGENTS[kind]), await start_worker(AGENTS[kind])
    async with listening(new.client) as stream:
        await send(old.client, "a1 pay 30")
        await stream.until("token", nth=4)
        await old.leave(how)
        moved = await stream.until("run_end")
        assert (moved.status, moved.interrupted, moved.error) == ("paused", how, None)
        assert (await stream.until("run_end")).answer == counting(30)
    [turn] = await new.turns()
    assert said(turn) == ["Step 0.", counting(30)]
    assert [step.text for step in turn.steps if step.text] == said(turn)
    assert effects() == ["a1"]
    await send(new.client, "a2 1")
    await new.turns()
    assert spoken(new.model.prompts[-1]) == ["a1 pay 30", *said(turn), "a2 1"]


@pytest.mark.parametrize("kind", ["create_agent", "subgraph"])
async def test_at_shutdown_a_tool_finishes_and_the_next_one_is_left(start_worker, kind):
    old, new = await start_worker(AGENTS[kind]), await start_worker(AGENTS[kind])
    await send(old.client, "a1 pay:0.5 look 2")
    await arrival(old.hub, "tool_start")
    await old.leave("shutdown")
    assert effects() == ["a1"]
    [turn] = await new.turns()
    assert said(turn) == ["Step 0.", "Step 1.", counting(2)]
    assert effects() == ["a1", "looked:a1"]


async def test_a_tool_that_rerun_names_runs_again_in_the_same_row(start_worker, how):
    old, new = [await start_worker(hub={"rerun": ["look"]}) for _ in range(2)]
    await send(old.client, "a1 look:1.5 2")
    await arrival(old.hub, "tool_start")
    await old.leave(how)
    [turn] = await new.turns()
    [row] = [step for step in turn.steps if step.kind == "tool"]
    assert (row.status, row.args["order"], turn.answer) == ("ok", "a1", counting(2))
    assert effects() == ["looked:a1"] * 2


@pytest.mark.parametrize("answered", ["before", "after"])
async def test_an_open_question_keeps_its_card(start_worker, how, answered):
    old, new = await start_worker(), await start_worker()
    await send(old.client, "a1 pay+ask 1")
    question = await arrival(old.hub, "clarification_request")
    await arrival(old.hub, "tool_end")
    await asyncio.sleep(0.1)
    await old.leave(how)
    if answered == "after":
        await new.client.get("/channels/c")
        await arrival(new.hub, "tool_start", nth=3)
    assert (await reply(new.client, question, "Blue. ")).status_code == 204
    [turn] = await new.turns()
    assert turn.answer == "Blue. 0 " and [q.outcome for q in turn.questions] == ["answered"]
    assert effects() == ["a1"]


async def test_a_turn_that_was_approved_moves_too_and_can_be_regenerated(start_worker, how):
    def careful(model, saver):
        approvals = HumanInTheLoopMiddleware({"pay": True})
        return agent(model, TOOLS, checkpointer=saver, middleware=[approvals])

    old, new = await start_worker(careful), await start_worker(careful)
    await send(old.client, "a1 pay 30", id="m1")
    await reply(old.client, await arrival(old.hub, "clarification_request"), {"type": "approve"})
    await arrival(old.hub, "token", nth=4)
    await old.leave(how)
    [turn] = await new.turns()
    assert said(turn) == ["Step 0.", counting(30)] and effects() == ["a1"]
    await send(new.client, "a2 1", replaces="m1")
    await new.turns()
    assert spoken(new.model.prompts[-1]) == ["a2 1"]


@pytest.mark.parametrize("saves", range(1, 7))
async def test_after_a_crash_at_any_save_the_page_and_the_memory_agree(start_worker, saves):
    old, new = await start_worker(), await start_worker()
    await send(old.client, "a0 1")
    await old.turns()
    reached, count = asyncio.Event(), iter(range(1, 99))

    def stalling(write):
        async def stall(*args):
            if reached.is_set() or next(count) == saves:
                reached.set()
                await asyncio.Event().wait()
            return await write(*args)

        return stall

    old.saver.aput, old.saver.aput_writes = map(stalling, (old.saver.aput, old.saver.aput_writes))
    close = old.hub._log.edit
    if saves == 6:  # There are five, so all is saved, and only `run_end` is missing.
        old.hub._log.edit = lambda key, apply, *more, **named: (
            reached.set() or asyncio.Future()
            if getattr(apply, "__name__", "") == "close"
            else close(key, apply, *more, **named)
        )
    await send(old.client, "a1 3")
    await reached.wait()
    await old.leave("worker_lost")
    _, turn = await new.turns()
    assert (said(turn), turn.answer) == ([counting(3)], counting(3))
    await send(new.client, "a2 1")
    await new.turns()
    assert spoken(new.model.prompts[-1]) == ["a0 1", "0 ", "a1 3", counting(3), "a2 1"]


async def test_queued_messages_go_on_in_order_with_their_data(start_worker, how):
    def start(name):
        def config(request, channel_id, text):
            seen.append((name, text, request.state.message.data, request.headers["x-token"]))
            return {}

        return start_worker(user=lambda _: "ann", config=config)

    seen = []
    old, new = await start("old"), await start("new")
    old.client.headers["x-token"], new.client.headers["x-token"] = "stale", "fresh"
    for n, amount in enumerate([30, 1, 2]):
        await send(old.client, f"a{n} {amount}", when_busy="queue", data={"n": n})
    await arrival(old.hub, "token", user="ann")
    await old.leave(how)
    assert [turn.answer for turn in await new.turns("ann")] == list(map(counting, [30, 1, 2]))
    assert [call for call in seen if call[0] == "new"] == [
        ("new", f"a{n} {amount}", {"n": n}, "fresh") for n, amount in enumerate([30, 1, 2])
    ]


async def test_a_page_that_is_open_adopts_a_message_whose_worker_alone_has_gone(start_worker, how):
    busy, old, new = [await start_worker() for _ in range(3)]
    async with listening(new.client) as stream:
        await send(busy.client, "a1 ask 1")
        question = await stream.until("clarification_request")
        await send(old.client, "a2 2", when_busy="queue")
        await old.leave(how)
        await busy.hub.answer("c", question.question_id, "Blue. ")
        assert (await stream.until("run_end", nth=2)).answer == counting(2)


async def test_the_guardrails_budget_carries_over(start_worker, how):
    limits = {"guardrails": Guardrails(max_tool_calls=2), "rerun": ["look"]}
    old, new = await start_worker(hub=limits), await start_worker(hub=limits)
    await send(old.client, "a1 pay look:1.5 pay 1")
    await arrival(old.hub, "tool_start", nth=2)
    await old.leave(how)
    [turn] = await new.turns()
    assert turn.error.code == "max_tool_calls"
    assert effects() == ["a1", "looked:a1", "looked:a1"]


async def test_a_file_that_waits_for_the_reply_comes_along(start_worker, how):
    @tool
    def look(order: str, seconds: float) -> str:
        """Make a receipt."""
        attach(b"receipt", name="receipt.txt")
        return "made"

    def make(model, saver):
        return agent(model, [look], checkpointer=saver)

    old, new = await start_worker(make), await start_worker(make)
    await send(old.client, "a1 look 30")
    await arrival(old.hub, "token", nth=4)
    await old.leave(how)
    [turn] = await new.turns()
    [file] = turn.replies[-1].files
    assert (await new.client.get(f"/channels/c/files/{file.id}")).content == b"receipt"


async def test_of_many_requests_at_once_one_continues_it(start_worker, how):
    old, *others = [await start_worker() for _ in range(3)]
    await send(old.client, "a1 30")
    await send(old.client, "a2 pay 1", when_busy="queue")
    await arrival(old.hub, "token")
    await old.leave(how)
    await asyncio.gather(*(worker.client.get("/channels/c") for worker in others * 5))
    assert [turn.status for turn in await others[0].turns()] == ["completed"] * 2
    assert len(of(await logged(others[0].hub), "run_start")) == 3 and effects() == ["a2"]


async def test_an_ai_sdk_turn_gets_its_grace_and_then_resumes_elsewhere(start_worker):
    old, new = await start_worker(hub={"grace": 0.5}), await start_worker()

    def post(channel, text):
        message = {"id": "m", "role": "user", "parts": [{"type": "text", "text": text}]}
        body = {"id": channel, "messages": [message]}
        return asyncio.create_task(old.client.post("/ai-sdk", json=body))

    def chunks(response):
        return [json.loads(line[6:]) for line in response.text.splitlines() if "data: {" in line]

    short, long = post("short", "a0 10"), post("c", "a1 pay 80")
    await arrival(old.hub, "tool_end")
    await old.leave("shutdown")
    assert chunks(await short)[-1]["finishReason"] == "stop"
    assert "Reload to get the rest" in (await long).text
    rest = chunks(await new.client.get("/ai-sdk/c/stream"))
    assert rest[-1]["finishReason"] == "stop"
    assert "".join(c["delta"] for c in rest if c["type"] == "text-delta").endswith(counting(80))
    assert one(await logged(new.hub), "tool_start").name == "pay"


async def test_the_text_of_a_node_that_was_saved_stays(start_worker):
    def make(model, saver):
        async def reflect(state):
            return {"messages": [await model.ainvoke(state["messages"]), HumanMessage("a2 2")]}

        return pipeline(saver, reflect=reflect, inner=shop(model, None))

    old, new = await start_worker(make), await start_worker(make)
    await send(old.client, "a1 20")
    await arrival(old.hub, "token")
    await old.leave("shutdown")
    assert said((await new.turns())[0]) == [counting(20), counting(2)]


async def test_a_passing_failure_of_the_checkpointer_only_delays_it(start_worker, monkeypatch):
    old, new = await start_worker(), await start_worker()
    await send(old.client, "a1 20")
    await arrival(old.hub, "token")
    await old.leave("shutdown")
    with monkeypatch.context() as patch:
        patch.setattr(new.saver, "aget_tuple", None)
        assert (await new.client.get("/channels/c")).json()["runs"][0]["interrupted"]
    assert (await new.turns())[0].answer == counting(20)


@pytest.mark.parametrize("is_sync", [False, True])
async def test_an_inner_graph_may_do_without_a_checkpointer(start_worker, is_sync):
    def make(model, saver):
        inner = shop(model, False)
        return pipeline(saver, inner=(lambda state: inner.invoke(state)) if is_sync else inner)

    worker = await start_worker(make)
    await send(worker.client, "a1 2")
    assert (await worker.turns())[0].answer == counting(2)
