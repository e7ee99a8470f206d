"""A later release can run beside this one, on the same store."""

import asyncio
import json

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from tests.support.agents import HI, agent, pipeline
from tests.support.logs import arrival, logged, of, stored_bytes
from tests.support.servers import send, serving
from tests.support.tampering import rewrite
from thinkwire import InvalidAnswer, aask, allow_all, create_app

NEW_EVENT = {"type": "applause", "run_id": "elsewhere", "ts": 1, "volume": 11}


async def state_of(hub):
    return json.loads((await stored_bytes(hub)).partition("\n")[0])


async def test_an_unknown_event_is_passed_on_and_otherwise_skipped(make_hub, store_url):
    hub = make_hub(store_url)
    graph = agent(lambda prompt: "".join(message.text for message in prompt))
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        await send(client, "a")
        await arrival(hub, "run_end")
        await asyncio.to_thread(rewrite, store_url, "c", entries=[json.dumps(NEW_EVENT).encode()])
        await send(client, "b")
        assert (await arrival(hub, "run_end", nth=2)).answer == "aab"
        assert len((await client.get("/channels/c")).json()["runs"]) == 2
        assert json.dumps(NEW_EVENT) in (await client.get("/channels/c/events?until=idle")).text
    assert [event.fields for event in of(await logged(hub), "applause")] == [NEW_EVENT]


async def test_unknown_state_fields_are_kept_for_as_long_as_what_has_them(make_hub, store_url):
    def extend(state):
        [lease], [question] = state["runs"].values(), state["questions"].values()
        for part in (state, lease, question, question["request"], state["turn"]):
            part["novelty"] = {"big": 2**63, "none": None}
        return state

    hub = make_hub(store_url)
    async with hub.run("c", message="hi"):
        asking = asyncio.create_task(aask("Which?"))
        question = await arrival(hub, "clarification_request")
        await asyncio.to_thread(rewrite, store_url, "c", extend)
        async with hub.run("c"):
            pass
        assert json.dumps(await state_of(hub)).count(json.dumps({"big": 2**63, "none": None})) == 5
        await hub.answer("c", question.question_id, "this")
        assert await asking == "this"
    await (await hub.start("c", agent(["ok"]), HI)).wait()
    state = await state_of(hub)
    assert "novelty" in state and "novelty" not in state["turn"]


async def test_an_unknown_kind_of_question_can_be_read_and_cancelled(make_hub, store_url):
    def rename_kind(state):
        for question in state["questions"].values():
            question["request"]["kind"] = "signature"
        return state

    hub = make_hub(store_url)
    await (await hub.start("c", pipeline(InMemorySaver(), n=lambda _: interrupt("?")), HI)).wait()
    await asyncio.to_thread(rewrite, store_url, "c", rename_kind)
    [question] = (await hub.transcript("c")).runs[0].questions
    with pytest.raises(InvalidAnswer, match="newer thinkwire"):
        await hub.answer("c", question.id, "x")
    await hub.cancel("c")
    assert (await logged(hub))[-1].outcome == "cancelled"
