"""AG-UI, the AI SDK and `useStream`, judged by their own npm clients."""

import asyncio
import json
import tracemalloc

import pytest
from ag_ui.core import Event
from langchain.agents import middleware
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic import TypeAdapter

from tests.capture import test_withdrawals as withdrawals
from tests.capture.test_duplicates import flaky
from tests.capture.test_replies import asking, saying
from tests.support.agents import (
    HI,
    Docs,
    agent,
    call_then_echo,
    pipeline,
    search,
    side_by_side,
    speaker,
    versions,
)
from tests.support.dialects.parts import PNG_BASE64
from tests.support.logs import arrival, logged, of, stored_bytes
from tests.support.node import node
from tests.support.servers import serving
from thinkwire import (
    ToolView,
    allow_all,
    ask_user,
    browser_session,
    create_app,
    make_ask_user,
    progress,
)
from thinkwire.testing import ScriptedChatModel, call

SAY = {"say": "hi"}
WORDS = [f"{n} " for n in range(60)]
AG_UI_EVENTS = TypeAdapter(list[Event])


@pytest.fixture
def detail():
    return "steps"


@pytest.fixture
def hub(make_hub, detail):
    return make_hub(detail=detail, tools={"versions": ToolView(summary=", ".join)})


@pytest.fixture(params=["ag-ui", "ai-sdk", "langgraph"])
def play(request, hub):
    async def run(graph, *actions, abandons=False):
        """Also checks that a reload shows the same. Only it tells that a question was abandoned."""
        app = create_app(hub, graph, authorize=allow_all, heartbeat=0.1, **run.options)
        async with serving(app) as client:
            given = {"url": str(client.base_url), "actions": actions, "abandons": abandons}
            result = await node(f"{request.param}.mjs", given=given)
        if request.param == "ag-ui":
            AG_UI_EVENTS.validate_python(result["events"])
        result["results"] = {tool["name"]: tool["results"] for tool in result["tools"]}
        return result

    run.protocol = request.param
    run.options = {}
    return run


def asker(*questions, durable=False):
    script = call_then_echo(lambda: [call("ask_user", question=q) for q in questions or ["Which?"]])
    return agent(script, [make_ask_user(durable=durable)], checkpointer=InMemorySaver())


async def test_two_plain_turns(play, hub):
    thought = AIMessageChunk("", additional_kwargs={"reasoning_content": "Hm."})
    model = ScriptedChatModel([[thought, "One", "."], "Two."])
    result = await play(agent(model), SAY, {"say": "more"})
    assert (result["texts"], result["reasoning"]) == (["One.", "Two."], ["Hm."])
    assert result["endings"] == ["done", "done"]
    assert [start.message.text for start in of(await logged(hub), "run_start")] == ["hi", "more"]
    assert len(model.prompts[1]) == 3


async def test_parallel_tools_complete_even_with_their_results_withheld(play):
    script = [["Looking.", call("search", query="q"), call("versions"), call("unsteady")], "Done."]
    retry = middleware.ToolRetryMiddleware(initial_delay=0, jitter=False)
    result = await play(agent(script, [search, versions, flaky()], middleware=[retry]), SAY)
    assert result["results"] == {"search": [""], "versions": ["7.2, 7.4"], "unsteady": [""]}
    assert {"name": "search", "args": {"query": "q"}, "results": [""]} in result["tools"]
    assert (result["texts"], result["endings"]) == (["Looking.", "Done."], ["done"])


@pytest.mark.parametrize("durable", [False, True])
async def test_a_sub_agent_that_reports_progress_and_asks(play, durable):
    script = [call("ask_user", question="Which?"), "Inner."]
    inner = agent(script, [make_ask_user(durable=durable)], name="helper")

    @tool
    async def delegate() -> str:
        """Delegate."""
        await inner.ainvoke(HI)
        for step in ("half way", "nearly"):
            progress(step)
        return str(await Docs().ainvoke("q"))

    graph = pipeline(InMemorySaver(), node=agent([call("delegate"), "Outer."], [delegate]))
    result = await play(graph, SAY, {"answer": "this"})
    assert (result["texts"], result["progress"]) == (["Outer."], ["nearly"])
    assert result["endings"] == ["question", "done"]
    is_nested = play.protocol == "langgraph"  # It has a tool's inner steps in a namespace.
    assert is_nested or "helper" in json.dumps(result["events"])
    assert [len(tool["results"]) for tool in result["tools"]] == [1] * (1 if is_nested else 3)


@pytest.mark.parametrize("play", ["langgraph"], indirect=True)
@pytest.mark.parametrize("detail", ["results"])
async def test_use_stream_lists_the_sub_agents_of_a_task_tool(play):
    @tool
    async def task(subagent_type: str, description: str) -> str:
        """Delegate."""
        await agent([f"On {description}."], name=subagent_type).ainvoke(HI)
        return "ok"

    calls = [call("task", subagent_type=name, description=name.upper()) for name in "ab"]
    result = await play(agent([calls, "Outer.", "Later."], [task]), SAY, SAY)
    assert result["texts"] == ["Outer.", "Later."]
    assert sorted(
        (entry["name"], entry["status"], entry["texts"]) for entry in result["subagents"]
    ) == [("a", "complete", ["On A."]), ("b", "complete", ["On B."])]


@pytest.mark.parametrize("durable", [False, True])
async def test_a_blocking_question_and_a_pause_look_the_same(play, durable):
    actions = [SAY | {"then": "reload"}, {"answer": "a"}, SAY, {"answer": "b"}]
    result = await play(asker(durable=durable), *actions)
    assert (result["texts"], result["endings"]) == (["a", "b"], ["question", "done"] * 2)
    assert [(tool["args"], len(tool["results"])) for tool in result["tools"]] == [
        ({"question": "Which?"}, 1)
    ] * 2


@pytest.mark.parametrize("play", ["ag-ui", "ai-sdk"], indirect=True)
async def test_parallel_blocking_questions_come_one_after_the_other(play):
    result = await play(asker("A?", "B?"), SAY, {"answer": "x", "then": "reload"}, {"answer": "x"})
    assert (result["texts"], result["endings"]) == (["x | x"], ["question", "question", "done"])


@pytest.mark.parametrize("play", ["langgraph"], indirect=True)
async def test_use_stream_has_parallel_blocking_questions_at_once(play):
    result = await play(asker("A?", "B?"), SAY | {"then": "reload"}, {"answer": "x"})
    assert (result["texts"], result["endings"]) == (["x | x"], ["question", "done"])


async def test_an_apps_own_interrupt_and_an_answer_that_no_model_wrote(play):
    graph = pipeline(InMemorySaver(), n=lambda _: {"messages": [("ai", str(interrupt({"a": 1})))]})
    result = await play(graph, SAY, {"answer": {"ok": True}})
    assert (result["texts"], result["endings"]) == (["{'ok': True}"], ["question", "done"])


@pytest.mark.parametrize("durable", [False, True])
async def test_a_new_message_moves_on_from_an_open_question(play, durable):
    result = await play(asker(durable=durable), SAY, SAY, {"answer": "b"}, abandons=True)
    assert (result["texts"], result["endings"]) == (["b"], ["question", "question", "done"])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("approve", [True, False])
async def test_approvals(play, mode, approve):
    review = middleware.HumanInTheLoopMiddleware({"search": True}, interrupt_mode=mode)
    script = call_then_echo(lambda: [call("search", query=query) for query in "ab"])
    graph = agent(script, [search], middleware=[review], checkpointer=InMemorySaver())
    result = await play(graph, SAY | {"then": "reload"}, {"approve": approve})
    assert result["endings"] == ["question", "done"]
    assert ("found a | found b" if approve else "reason: No.") in result["texts"][0]
    assert [len(tool["results"]) for tool in result["tools"]] == [1, 1]
    assert "failed" not in str(result["results"])


@pytest.mark.parametrize("fails", [False, True])
async def test_a_question_while_another_branch_streams(play, fails):
    model = ScriptedChatModel([[*WORDS, OSError()], "Again."] if fails else [WORDS], delay=0.02)
    talker = agent(model, middleware=[middleware.ModelFallbackMiddleware(model)])
    questioner = agent([[0.2, call("ask_user", question="Which?")], ""], [ask_user])
    result = await play(side_by_side(a=talker, b=questioner), SAY, {"answer": "x"})
    assert "".join(result["texts"]) == ("Again." if fails else "".join(WORDS))
    assert result["endings"] == ["question", "done"]


async def test_a_failed_attempt_leaves_no_text_while_a_sibling_keeps_its_own(play):
    thought = AIMessageChunk("", additional_kwargs={"reasoning_content": "void"})
    model = ScriptedChatModel([[thought, "void", 0.2, OSError()], "Good."])
    retrying = agent(model, middleware=[middleware.ModelFallbackMiddleware(model)])
    steady = agent(ScriptedChatModel([WORDS], delay=0.01))
    result = await play(side_by_side(a=retrying, b=steady), SAY)
    assert (sorted(result["texts"]), result["reasoning"]) == (["".join(WORDS), "Good."], [])


async def test_a_failure(play):
    result = await play(agent([call("unsteady")], [flaky()]), SAY)
    assert result["endings"] == ["error"] and "MARK" not in json.dumps(result)
    assert result["results"]["unsteady"][0].startswith("The tool failed.")


async def test_a_stop(play):
    result = await play(pipeline(node=agent([["Partial", 60]])), SAY | {"then": "stop"})
    assert (result["texts"], result["endings"]) == (["Partial"], ["stopped"])


async def test_a_dropped_connection_stops_nothing_and_the_turn_is_replayed(play):
    model = ScriptedChatModel([call("versions"), WORDS], delay=0.03)
    result = await play(agent(model, [versions]), SAY | {"then": "drop"})
    assert (result["texts"], result["endings"]) == (["".join(WORDS)], ["done"])
    assert len(result["tools"]) == 1


def ag_ui_body(*messages, **fields):
    return {"threadId": "c", "runId": "r", "messages": messages, **fields}


def ai_sdk_body(*messages, **fields):
    parts = [m | {"parts": [{"type": "text", "text": m["content"]}]} for m in messages]
    return {"id": "c", "messages": parts, **fields}


BODIES = {"/ag-ui": ag_ui_body, "/ai-sdk": ai_sdk_body}
NEWEST = {"id": "m1", "role": "user", "content": "hi"}
OTHER = {"id": "m2", "role": "user", "content": "more"}
PICTURES = {
    "/ag-ui": {
        "type": "image",
        "source": {"type": "data", "value": PNG_BASE64, "mimeType": "image/png"},
    },
    "/ai-sdk": {
        "type": "file",
        "mediaType": "image/png",
        "filename": "a.png",
        "url": f"data:image/png;base64,{PNG_BASE64}",
    },
    "/langgraph": {"type": "image", "data": PNG_BASE64, "mimeType": "image/png"},
}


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


async def test_every_reply_is_text_once(play):
    graph = pipeline(
        InMemorySaver(), a=saying("One."), b=speaker(["Two."]), c=asking, d=saying("End.")
    )
    result = await play(graph, SAY | {"then": "reload"}, {"answer": "yes"})
    assert (result["texts"], result["endings"]) == (["One.", "Two.", "End."], ["question", "done"])


@pytest.mark.parametrize("guard", [withdrawals.replacing, withdrawals.raising])
async def test_withdrawn_text_is_taken_back(play, guard):
    def judge_then_guard(state, runtime):
        ScriptedChatModel(["Verdict."]).invoke("x")
        return withdrawals.guarded(guard)(state)

    script = [["Looking.", call("search", query="q")], withdrawals.SECRET]
    graph = agent(script, [search], middleware=[middleware.after_agent(judge_then_guard)])
    result = await play(graph, SAY)
    left = [withdrawals.SORRY] * (guard is withdrawals.replacing)
    assert (result["texts"], result["results"]) == (
        ["Looking.", "Verdict.", *left],
        {"search": [""]},
    )


@pytest.mark.parametrize("draft", [speaker, lambda texts: saying(*texts)])
async def test_a_draft_is_taken_back_after_its_review(play, draft):
    def review(state):
        interrupt("Send it?")
        return {"messages": withdrawals.replacing(state["messages"])}

    graph = pipeline(InMemorySaver(), a=saying("Hi."), b=draft([withdrawals.SECRET]), c=review)
    result = await play(graph, SAY, {"answer": "no"})
    assert (result["texts"], result["endings"]) == (
        ["Hi.", withdrawals.SORRY],
        ["question", "done"],
    )


@pytest.mark.parametrize(
    ("text", "reason", "shown", "ending"),
    [
        ("Take two", "length", "Take two", "length"),
        ("", "content_filter", "content filter", "content-filter"),
        ("", "refusal", "declined", "content-filter"),
        ("", "stop", "without a reply", "other"),
    ],
)
async def test_no_turn_ends_blank_or_falsely_complete(play, text, reason, shown, ending):
    message = AIMessageChunk(text, response_metadata={"finish_reason": reason})
    result = await play(agent([message]), SAY)
    [said] = result["texts"]
    assert shown in said and result["endings"] == [ending]


async def test_sources_files_and_data(play):
    notes = [
        {"type": "citation", "url": "https://example.org/a"},
        {"type": "citation", "title": "B"},
    ]
    cited = AIMessage([{"type": "text", "text": "So.", "annotations": notes}])
    image = AIMessage([{"type": "image", "base64": PNG_BASE64, "mime_type": "image/png"}])
    graph = pipeline(n=saying(cited, image)) | (lambda s: s | {"structured_response": {"n": 7}})
    result = await play(graph, SAY)
    if play.protocol == "ai-sdk":
        _, _, link, document, file, data = [p for p in result["events"] if p["type"] != "data-step"]
        assert (link["url"], document["title"]) == ("https://example.org/a", "B")
        assert (file["url"].rpartition("/")[0], data["data"]) == ("/channels/c/files", {"n": 7})
    elif play.protocol == "langgraph":
        _, cited, image, data = [message["additional_kwargs"] for message in result["events"]]
        assert (len(cited["sources"]), data["data"]) == (2, {"n": 7})
        assert image["files"][0]["url"].startswith("/channels/c/files/")
    else:
        cited, image, data = [e["value"] for e in result["events"] if e.get("name") == "reply"]
        assert (len(cited["sources"]), data["data"]) == (2, {"n": 7})
        assert result["texts"][1] == f"![image.png]({image['files'][0]['url']})"


def echoing():
    """It says what the user has sent so far."""

    def echo(messages):
        sent = [m for m in messages if m.type == "human"]
        return " ".join(b.get("text") or b["base64"] for m in sent for b in m.content_blocks)

    return agent(echo, checkpointer=InMemorySaver())


async def test_an_edit_and_a_regeneration(play, hub):
    actions = [{"say": "hello"}, {"say": "card 4111"}, {"edit": "card X"}, {"regenerate": True}]
    result = await play(echoing(), *actions)
    assert result["texts"] == ["hello", "hello card X"]
    assert [run.message.text for run in (await hub.transcript("c")).runs] == ["hello", "card X"]
    assert len(of(await logged(hub), "rewind")) == 2


async def test_a_failure_is_retried(play):
    result = await play(agent([OSError(), "Fine."]), SAY, {"regenerate": True})
    assert (result["texts"], result["endings"]) == (["Fine."], ["error", "done"])


async def test_a_file_and_the_apps_own_data_arrive(play):
    seen = []
    play.options = {
        "accept": ["image/*"],
        "config": lambda r, *_: seen.append(r.state.message.data),
    }
    picture = PICTURES[f"/{play.protocol}"]
    result = await play(echoing(), SAY | {"file": picture, "data": {"model": "big"}})
    assert (result["texts"], seen) == ([f"{PNG_BASE64} hi"], [{"model": "big"}])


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
