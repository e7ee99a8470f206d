"""The client with no DOM, under Node."""

import asyncio
import json
from contextlib import aclosing

from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ModelFallbackMiddleware,
    after_model,
)
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from starlette.responses import Response

from tests.capture.test_withdrawals import SECRET, guarded, replacing
from tests.support.agents import HI, Docs, agent, pipeline
from tests.support.logs import arrival, logged
from tests.support.node import node
from tests.support.servers import serving
from thinkwire import aask, create_app, emit, progress
from thinkwire.events import Reset, encode
from thinkwire.testing import ScriptedChatModel, call
from thinkwire.transcript import Fold


async def record_everything(hub):
    @tool
    async def work() -> str:
        """Work."""
        progress("busy")
        emit("chart", {"a": None})
        Docs().invoke("q")
        return await aask("Which?", choices=["a"])

    usage = {"input_tokens": 1, "output_tokens": 2, "total_tokens": 3}
    thought = AIMessageChunk(
        "", additional_kwargs={"reasoning_content": "Hm."}, usage_metadata=usage
    )
    script = [
        ["void", OSError()],
        [thought, "On it", call("work")],
        AIMessage("Done", usage_metadata=usage),
    ]
    model = ScriptedChatModel([*script, ["partial", 60]])
    layers = [ModelFallbackMiddleware(model), HumanInTheLoopMiddleware({"work": True})]
    graph = pipeline(InMemorySaver(), node=agent(model, [work], middleware=layers))
    await (await hub.start("c", graph, HI, message="hi")).wait()
    await hub.answer(
        "c", (await arrival(hub, "clarification_request")).question_id, {"type": "approve"}
    )
    run = await hub.start("c", graph, await hub.resume_command("c"))
    question = await arrival(hub, "clarification_request", nth=2)
    async with hub.run("c", name="overlap"):
        progress("aside")
    await hub.answer("c", question.question_id, "a")
    await run.wait()
    for score, comment in [(1, None), (None, None), (-1, "Slow.")]:
        await hub.feedback("c", run.id, score, comment)
    run = await hub.start("c", graph, HI)
    await arrival(hub, "token", nth=4)
    await hub.cancel("c")
    await run.wait()
    # Read live, since a replay would not have the text that is withdrawn.
    events = await logged(hub)
    guard = after_model(guarded(replacing))
    async with aclosing(hub.events("c", after=events[-1].cursor)) as live:
        await hub.start("c", agent([[SECRET, 0.2]], middleware=[guard]), HI)
        async for event in live:
            events.append(event)
            if event.type == "run_end":
                break
    return events


def folded(events):
    fold = Fold()
    for event in events:
        cursor, event.cursor = event.cursor, None
        fold.apply(event)
        event.cursor = cursor
    return json.loads(encode(fold.transcript(events[-1].cursor if events else "0")))


def without_cursors(transcript):
    for run in transcript["runs"]:
        for note in run["notes"]:
            note.pop("cursor", None)
    return transcript


async def test_both_folds_agree_wherever_a_stream_starts_stops_or_is_trimmed(make_hub):
    events = await record_everything(make_hub(detail="debug"))
    assert len({event.type for event in events}) == 19
    cases = []
    for cut in range(1, len(events)):
        reset = Reset(reason="trimmed", cursor=events[cut - 1].cursor)
        cases += [
            ([], events[:cut]),
            (events[:cut], events[cut:]),
            (events[:3], [reset, *events[cut:]]),
        ]
    given = [{"start": folded(a), "events": json.loads(encode(b))} for a, b in cases]
    expected = [without_cursors(folded(a + b)) for a, b in cases]
    assert list(map(without_cursors, await node("fold.mjs", given=given))) == expected


async def test_it_gets_through_a_401_a_502_and_a_silent_line(hub):
    words = [f"{n} " for n in range(100)]
    app = create_app(
        hub,
        ScriptedChatModel([words], delay=0.02),
        user=lambda request: (
            (request.headers.get("authorization") == "Bearer fresh" and "ann") or None
        ),
        heartbeat=0.2,
    )
    faults = ["502", "silence"]

    async def proxy(scope, receive, send):
        fault = faults.pop(0) if faults and scope["path"].endswith("/events") else None
        if fault == "502":
            return await Response("<h1>Bad Gateway</h1>", 502)(scope, receive, send)
        sent = []

        async def falter(message):
            sent.append(message)
            await (send(message) if not fault or len(sent) < 6 else asyncio.sleep(0))

        return await app(scope, receive, falter)

    async with serving(proxy) as client:
        result = await node("follow.mjs", given=f"{client.base_url}/")
    assert result["states"] == [
        *["connecting", "unauthorized", "connecting"],
        *["reconnecting", "live", "reconnecting", "live"],
    ]
    assert result["runs"][0]["steps"][0]["text"] == "".join(words)


async def test_the_fold_skips_an_event_of_a_later_release():
    event = {"type": "applause", "run_id": "r", "ts": 1, "cursor": "e-1"}
    given = [{"start": folded([]), "events": [event]}]
    assert await node("fold.mjs", given=given) == [{"cursor": "e-1", "runs": [], "queued": []}]
