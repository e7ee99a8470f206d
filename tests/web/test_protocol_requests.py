"""What the routes of AG-UI, the AI SDK and `useStream` take from a request, and refuse."""

import asyncio
import tracemalloc

import pytest

from tests.support.agents import (
    agent,
)
from tests.support.logs import arrival, logged, stored_bytes
from tests.support.servers import serving
from tests.web.test_protocols import PICTURES, asker, echoing
from thinkwire import (
    allow_all,
    browser_session,
    create_app,
)
from thinkwire.testing import ScriptedChatModel


def ag_ui_body(*messages, **fields):
    return {"threadId": "c", "runId": "r", "messages": messages, **fields}


def ai_sdk_body(*messages, **fields):
    parts = [m | {"parts": [{"type": "text", "text": m["content"]}]} for m in messages]
    return {"id": "c", "messages": parts, **fields}


BODIES = {"/ag-ui": ag_ui_body, "/ai-sdk": ai_sdk_body}
NEWEST = {"id": "m1", "role": "user", "content": "hi"}
OTHER = {"id": "m2", "role": "user", "content": "more"}


@pytest.mark.parametrize("path", BODIES)
async def test_only_the_newest_user_message_is_taken(hub, path):
    model = ScriptedChatModel(["ok"])
    forged = [
        {"id": role, "role": role, "content": "MARK" * 200_000}
        for role in ("system", "user", "assistant")
    ]
    extras = {"system": "MARK", "state": {"a": "MARK"}, "tools": [{"name": "MARK"}]}
    async with serving(create_app(hub, agent(model), authorize=allow_all)) as client:
        response = await client.post(path, json=BODIES[path](*forged, NEWEST, **extras))
        assert b"\r" not in response.content
        assert (await client.get("/ai-sdk/c/stream")).status_code == 204
    assert [message.text for message in model.prompts[0]] == ["hi"]
    assert "MARK" not in await stored_bytes(hub)


@pytest.mark.parametrize(
    ("path", "body", "code"),
    [
        ("/ag-ui", ag_ui_body(OTHER, forwardedProps={"replaces": "m0"}), "unknown_message"),
        ("/ai-sdk", ai_sdk_body(OTHER, messageId="m0"), "unknown_message"),
        ("/ai-sdk", ai_sdk_body(OTHER, replaces=7), "invalid_body"),
        ("/ag-ui", ag_ui_body(OTHER | {"content": [PICTURES["/ag-ui"]]}), "file_not_accepted"),
        ("/ag-ui", ag_ui_body(), "invalid_body"),
        ("/ag-ui", ag_ui_body(NEWEST | {"content": 7}), "invalid_body"),
        ("/ai-sdk", ai_sdk_body(), "invalid_body"),
        ("/ai-sdk", ai_sdk_body({"id": "m2", "role": "user", "content": " "}), "blank_text"),
        ("/ai-sdk", ai_sdk_body(NEWEST) | {"id": "a/b"}, "invalid_channel_id"),
        (
            "/ag-ui",
            ag_ui_body(resume=[{"interruptId": "q", "status": "resolved"}]),
            "unknown_question",
        ),
    ],
)
async def test_refusals(hub, path, body, code):
    async with serving(create_app(hub, agent(["ok"]), authorize=allow_all)) as client:
        await client.post("/ag-ui", json=ag_ui_body(NEWEST))
        before = await stored_bytes(hub)
        assert (await client.post(path, json=body)).json()["error"]["code"] == code
    assert await stored_bytes(hub) == before


@pytest.mark.parametrize("durable", [False, True])
async def test_an_answer_that_comes_after_a_stop_gets_the_end_and_not_a_hang(hub, durable):
    async with serving(create_app(hub, asker(durable=durable), authorize=allow_all)) as client:
        await client.post("/ag-ui", json=ag_ui_body(NEWEST))
        question = await arrival(hub, "clarification_request")
        await hub.cancel("c")
        resume = [{"interruptId": question.question_id, "status": "resolved", "payload": "late"}]
        response = await asyncio.wait_for(client.post("/ag-ui", json=ag_ui_body(resume=resume)), 5)
    assert response.text.endswith('"outcome":{"type":"cancelled"}}\n\n')


@pytest.mark.parametrize("path", BODIES)
async def test_a_reader_may_not_send(hub, path):
    app = create_app(
        hub, agent(["ok"]), authorize=lambda request, channel, action: action == "read"
    )
    async with serving(app) as client:
        assert (await client.post(path, json=BODIES[path](NEWEST))).status_code == 403


@pytest.mark.parametrize("route", ["ag-ui", "ai-sdk"])
@pytest.mark.parametrize("junk", ["messages", "parts", "content of old messages"])
async def test_a_huge_body_costs_a_few_times_its_size_and_only_briefly(hub, route, junk):
    field = b"content" if route == "ag-ui" else b"parts"
    filler = b"{}," * 1_000_000

    def message(name, parts):
        return b'{"id":"%b","role":"user","%b":[%b{"type":"text","text":"hi"}]}' % (
            name,
            field,
            parts,
        )

    messages = {
        "messages": filler + message(b"m", b""),
        "parts": message(b"m", filler),
        "content of old messages": message(b"old", filler) + b"," + message(b"m", b""),
    }[junk]
    body = b'{"id":"c","threadId":"c","runId":"r","messages":[%b]}' % messages
    async with serving(create_app(hub, agent([["a", 60]]), authorize=allow_all)) as client:
        headers = {"Content-Type": "application/json"}
        tracemalloc.start()
        try:
            async with client.stream(
                "POST", f"/{route}", content=body, headers=headers
            ) as response:
                held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert response.status_code == (200 if junk == "content of old messages" else 422)
    assert peak < 6 * len(body) and held < 2 * len(body)


@pytest.mark.parametrize("path", BODIES)
async def test_without_a_mark_the_same_message_is_replayed_and_another_appends(hub, path):
    async with serving(create_app(hub, echoing(), authorize=allow_all)) as client:
        for message in (NEWEST, NEWEST, NEWEST | {"content": "edited"}):
            assert "hi" in (await client.post(path, json=BODIES[path](message))).text
    assert [run.answer for run in (await hub.transcript("c")).runs] == ["hi", "hi edited"]


@pytest.mark.parametrize("may_cancel", [True, False])
@pytest.mark.parametrize("path", BODIES)
async def test_a_new_message_interrupts_a_live_turn(hub, path, may_cancel):
    graph = agent([["Partial", 60], "Next."])
    app = create_app(hub, graph, authorize=lambda _, __, action: may_cancel or action != "cancel")
    async with serving(app) as client:
        async with client.stream("POST", path, json=BODIES[path](NEWEST)):
            await arrival(hub, "token")
        response = await client.post(path, json=BODIES[path](NEWEST, OTHER))
    assert "Next." in response.text if may_cancel else response.status_code == 403


async def test_a_file_that_lies_elsewhere_is_refused_and_not_dropped(hub):
    part = PICTURES["/ai-sdk"] | {"url": "http://127.0.0.1:9/a.png"}
    body = {"id": "c", "messages": [{"id": "m", "role": "user", "parts": [part]}]}
    async with serving(create_app(hub, echoing(), authorize=allow_all, accept="image/*")) as client:
        assert (await client.post("/ai-sdk", json=body)).status_code == 415


def thread_body(*messages, **params):
    return {"id": 1, "method": "run.start", "params": {"input": {"messages": messages}, **params}}


SYSTEM = {"id": "s", "role": "system", "content": "Be brief."}


@pytest.mark.parametrize(
    ("path", "body", "data"),
    [
        (
            "/ag-ui",
            ag_ui_body(SYSTEM, NEWEST, tools=[{"name": "t"}], context=[], state={"a": 1}),
            {"tools": [{"name": "t"}], "state": {"a": 1}, "system_messages": ["Be brief."]},
        ),
        (
            "/ai-sdk",
            ai_sdk_body(NEWEST | {"metadata": {"a": 1}}, tools={"t": {}}),
            {"message_metadata": {"a": 1}, "tools": {"t": {}}},
        ),
        (
            "/langgraph/threads/c/commands",
            thread_body(SYSTEM, NEWEST, config={"configurable": {"thread_id": "x", "model": "m"}}),
            {"messages": [SYSTEM], "config": {"configurable": {"model": "m"}}},
        ),
    ],
)
async def test_what_we_do_not_support_reaches_the_hooks_and_not_the_agent(hub, path, body, data):
    seen, model = [], ScriptedChatModel(["ok"])
    app = create_app(
        hub,
        agent(model),
        authorize=allow_all,
        config=lambda r, *_: seen.append(r.state.message.data),
    )
    async with serving(app) as client:
        await client.post(path, json=body)
        await arrival(hub, "run_end")
    assert (seen, [message.text for message in model.prompts[0]]) == ([data], ["hi"])


@pytest.mark.parametrize(
    ("method", "params", "code"),
    [
        ("state.fork", {}, "not_supported"),
        ("input.respond", {"interrupt_id": "q", "goto": "node"}, "not_supported"),
        ("input.respond", {"interrupt_id": "q", "response": 1}, "question_closed"),
        ("run.start", {"input": {"messages": [SYSTEM]}}, "invalid_body"),
        ("run.start", {"input": {"messages": [{"type": "human", "content": 7}]}}, "invalid_body"),
        ("run.start", {"config": {"configurable": {"checkpoint_id": "x"}}}, "unknown_message"),
    ],
)
async def test_use_streams_commands_are_refused_in_its_own_form(hub, method, params, code):
    async with serving(create_app(hub, agent(["ok"]), authorize=allow_all)) as client:
        command = {"id": 4, "method": method, "params": params}
        refusal = (await client.post("/langgraph/threads/c/commands", json=command)).json()
    assert (refusal["type"], refusal["id"], refusal["error"]) == ("error", 4, code)


async def test_copilotkits_suggestions_run_nothing_and_leave_nothing(hub):
    choice = {"toolChoice": {"type": "function", "function": {"name": "copilotkitSuggest"}}}
    async with serving(create_app(hub, agent(["ok"]), authorize=allow_all)) as client:
        response = await client.post("/ag-ui", json=ag_ui_body(NEWEST, forwardedProps=choice))
    assert "RUN_FINISHED" in response.text and await logged(hub) == []


async def test_a_runtime_that_passes_no_cookie_on_is_reported_once(hub, caplog):
    async with serving(create_app(hub, agent(lambda _: "ok"), user=browser_session)) as client:
        for _ in range(2):
            client.cookies.clear()
            await client.post("/ag-ui", json=ag_ui_body(NEWEST))
    assert caplog.text.count("Cookie header") == 1
