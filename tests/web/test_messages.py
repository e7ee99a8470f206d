"""Turns that the routes begin, and requests that are refused."""

import asyncio
import threading
from typing import TypedDict

import pytest
from langchain_core.prompts import ChatPromptTemplate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from starlette.exceptions import HTTPException
from starlette.testclient import TestClient

from tests.support.agents import agent, call_then_echo, pipeline, tool_calling_executor
from tests.support.logs import arrival, eventually, logged, of, stored_bytes, wire
from tests.support.servers import listening, reply, send, serving
from thinkwire import allow_all, create_app, make_ask_user
from thinkwire.testing import ScriptedChatModel, call

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    "host",
    [
        lambda model: agent(model, checkpointer=InMemorySaver()),
        lambda model: agent(model, checkpointer=InMemorySaver()).with_retry(),
        agent,
        lambda model: agent(model) | (lambda state: state["messages"][-1].text),
        lambda model: agent(model).with_fallbacks([agent(model)]),
        lambda model: (lambda new: {"messages": new}) | agent(model, checkpointer=InMemorySaver()),
        lambda model: tool_calling_executor(model, []),
        lambda model: model,
        lambda model: ChatPromptTemplate([("placeholder", "{messages}")]) | model,
    ],
)
async def test_an_agent_gets_the_conversation_once_with_or_without_a_checkpointer(hub, host):
    model = ScriptedChatModel(["A", "B", "C"])
    async with serving(create_app(hub, host(model), authorize=allow_all)) as client:
        for nth, text in enumerate("abc", start=1):
            await send(client, text)
            await arrival(hub, "run_end", nth=nth)
    assert [message.text for message in model.prompts[2]] == list("aAbBc")


async def test_a_deleted_conversation_is_not_remembered(hub):
    model = ScriptedChatModel(lambda _: "ok")
    async with serving(create_app(hub, model, authorize=allow_all)) as client:
        for _ in range(2):
            await send(client)
            await arrival(hub, "run_end")
            await client.delete("/channels/c")
    assert len(model.prompts[1]) == 1


async def test_a_first_message_sees_a_turn_that_the_apps_own_code_ran(hub):
    await (await hub.start("c", ScriptedChatModel(["A"]), "a", message="a")).wait()
    model = ScriptedChatModel(lambda messages: "".join(message.text for message in messages))
    async with serving(create_app(hub, model, authorize=allow_all)) as client:
        await send(client, "b")
        assert (await arrival(hub, "run_end", nth=2)).answer == "aAb"


async def test_the_same_message_id_always_gives_the_same_run(hub):
    model = ScriptedChatModel(lambda _: [0.1, "ok"])
    async with serving(create_app(hub, model, authorize=allow_all)) as client:
        [first] = set(await asyncio.gather(*(send(client, id="m1") for _ in range(5))))
        await arrival(hub, "run_end")
        second = await send(client, id="m2")
        assert await send(client, id="m1") == first != second
        await arrival(hub, "run_end", nth=2)
    assert [start.message.id for start in of(await logged(hub), "run_start")] == ["m1", "m2"]


def test_a_graph_without_messages_says_what_to_pass(hub):
    class Topic(TypedDict):
        topic: str

    graph = pipeline(state=Topic, node=lambda state: state)
    with pytest.raises(
        TypeError, match=r"input=lambda request, channel_id, text: \{'topic': text\}"
    ):
        create_app(hub, graph, authorize=allow_all)
    with pytest.raises(TypeError, match="compile"):
        create_app(hub, graph.builder, authorize=allow_all)


def test_it_works_under_starlettes_test_client(hub):
    with TestClient(create_app(hub, agent(["ok"]), authorize=allow_all)) as client:
        assert client.post("/channels/c/messages", json={"text": "hi"}).status_code == 202
    assert asyncio.run(logged(hub))[-1].answer == "ok"


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "code"),
    [
        ("POST", "/channels/c/messages", b'{"text": ', 400, "malformed_json"),
        ("POST", "/channels/c/messages", b'{"text": "\xff"}', 400, "malformed_json"),
        ("POST", "/channels/c/messages", b'{"text": "\\ud800"}', 400, "malformed_json"),
        ("POST", "/channels/c/messages", b'{"text": 7}', 422, "invalid_body"),
        ("POST", "/channels/c/messages", b"[]", 422, "invalid_body"),
        ("POST", "/channels/c/messages", b"", 422, "invalid_body"),
        ("POST", "/channels/c/messages", b'{"text": "a", "id": ""}', 422, "invalid_body"),
        ("POST", "/channels/c/messages", b'{"text": " \\r\\n\\u3000"}', 422, "blank_text"),
        (
            "POST",
            "/channels/c/messages",
            b'{"text": "%b"}' % (b"x" * (2**20 + 1)),
            413,
            "too_large",
        ),
        ("POST", "/channels/c/messages", b'{"x": %b' % (b"[" * 10**5), 400, "malformed_json"),
        ("POST", "/channels/c/answers", b'{"answer": %b' % (b"[" * 10**5), 400, "malformed_json"),
        ("POST", "/channels/c/messages", b'{"text": "a", "data": []}', 422, "invalid_body"),
        ("POST", "/channels/c/messages", b'{"text": "a", "when_busy": "x"}', 422, "invalid_body"),
        ("POST", "/channels/c/messages", b'{"replaces": "m"}', 404, "unknown_message"),
        ("POST", "/channels/c/messages", b'{"files": ["f"]}', 404, "unknown_file"),
        (
            "POST",
            "/channels/c/messages",
            b'{"text": "a", "data": {"a": "%b"}}' % (b"x" * 2**20),
            413,
            "too_large",
        ),
        ("PUT", "/channels/c/files?name=a.json", b"{}", 415, "file_not_accepted"),
        ("POST", "/channels/c/answers", b'{"question_id": "q"}', 422, "invalid_body"),
        (
            "POST",
            "/channels/c/answers",
            b'{"question_id": "q", "answer": 1}',
            404,
            "unknown_question",
        ),
        ("POST", "/channels/a%20b/messages", b'{"text": "a"}', 400, "invalid_channel_id"),
        ("GET", "/channels/c%0A", b"", 400, "invalid_channel_id"),
        ("GET", "/channels/c/events?until=dawn", b"", 400, "invalid_query"),
        ("GET", "/channels?limit=many", b"", 400, "invalid_page"),
        ("GET", "/channels?before=-1", b"", 400, "invalid_page"),
        ("GET", "/channels/c/messages", b"", 405, "wrong_method"),
        ("GET", "/nowhere", b"", 404, "not_found"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_bad_input_is_refused_and_nothing_is_stored(hub, method, path, body, status, code):
    async with serving(create_app(hub, agent(["ok"]), user=lambda _: "ann")) as client:
        response = await client.request(method, path, content=body, headers=JSON)
    assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert await stored_bytes(hub, "ann/c") == ""


@pytest.mark.parametrize("route", ["messages", "answers", "cancel"])
async def test_a_post_that_a_form_could_send_is_refused(hub, route):
    async with serving(create_app(hub, agent(["ok"]), authorize=allow_all)) as client:
        headers = {"Content-Type": "text/plain; x=application/json"}
        response = await client.post(f"/channels/c/{route}", content="{}", headers=headers)
    assert response.status_code == 415


async def test_a_body_as_windows_tools_send_it_is_taken(hub):
    async with serving(create_app(hub, agent(["ok"]), authorize=allow_all)) as client:
        body = '{\r\n"text": "héllo"}\r\n'.encode("utf-8-sig")
        headers = {"Content-Type": "Application/JSON ; charset=UTF-8"}
        await client.post("/channels/c/messages", content=body, headers=headers)
    assert (await arrival(hub, "run_start")).message.text == "héllo"


@pytest.mark.provokes_a_fault
@pytest.mark.parametrize("hook", ["user", "authorize", "input", "config", "context"])
@pytest.mark.parametrize(("error", "status"), [(OSError("MARK"), 500), (HTTPException(402), 402)])
async def test_a_hook_that_raises_refuses_the_request(hub, hook, error, status):
    def broken(*_):
        raise error

    app = create_app(hub, agent(["ok"]), **{"authorize": allow_all, hook: broken})
    async with serving(app) as client:
        response = await client.post("/channels/c/messages", json={"text": "hi"})
    assert response.status_code == status and "MARK" not in response.json()["error"]["message"]
    assert await stored_bytes(hub) == ""


async def test_a_process_caps_its_live_turns(make_hub):
    hub = make_hub(max_turns=2)
    async with serving(create_app(hub, agent(lambda _: [60]), authorize=allow_all)) as client:
        for channel in "ab":
            await send(client, channel=channel)
        response = await client.post("/channels/c/messages", json={"text": "hi"})
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        await hub.cancel("a")
        await arrival(hub, "run_end", "a")
        await send(client)


def test_mistakes_in_setting_up_are_named_at_once(hub):
    with pytest.raises(TypeError, match="hub comes first"):
        create_app(agent([]), hub, authorize=allow_all)
    with pytest.raises(
        TypeError, match=r"input= must be a function of \(request, channel_id, text"
    ):
        create_app(hub, agent([]), authorize=allow_all, input=lambda text: text)
    with SqliteSaver.from_conn_string(":memory:") as saver:
        with pytest.raises(TypeError, match="AsyncSqliteSaver"):
            create_app(hub, agent([], checkpointer=saver), authorize=allow_all)


async def test_one_users_live_turns_are_capped_and_nobody_elses(hub):
    app = create_app(hub, agent(lambda _: [60]), user=lambda request: request.headers["x-user"])
    async with serving(app) as client:
        client.headers["x-user"] = "ann"
        responses = await asyncio.gather(
            *(
                client.post(f"/channels/c{n}/messages", json={"text": "hi", "id": "m"})
                for n in range(25)
            )
        )
        taken = [f"c{n}" for n, response in enumerate(responses) if response.status_code == 202]
        refusals = {(r.status_code, r.json()["error"]["code"]) for r in responses if r.is_error}
        assert (len(taken), refusals) == (20, {(429, "too_many_turns")})
        assert len((await hub.channels(user="ann")).channels) == 20
        await send(client, channel=taken[0], id="m")  # A retry is no new turn.
        await hub.cancel(taken[0], user="ann")
        await arrival(hub, "run_end", taken[0], user="ann")
        await send(client, channel="more")
        client.headers["x-user"] = "bob"
        await send(client)


async def test_the_cap_on_a_user_needs_users(hub):
    app = create_app(hub, agent(lambda _: [60]), authorize=allow_all, max_turns_per_user=1)
    async with serving(app) as client:
        assert await send(client, channel="a") != await send(client, channel="b")
    with pytest.raises(ValueError, match="max_turns_per_user"):
        create_app(hub, authorize=allow_all, max_turns_per_user=0)


async def test_slow_sync_hooks_hold_up_nobody_elses(hub):
    release, entered = threading.Event(), []

    def authorize(request, channel_id, action):
        entered.append(channel_id)
        return channel_id == "quick" or release.wait(20)

    async with serving(create_app(hub, authorize=authorize)) as client:
        slow = asyncio.gather(*(client.get("/channels/slow") for _ in range(100)))
        await eventually(lambda: len(entered) == 100)
        assert (await client.get("/channels/quick")).status_code == 200
        release.set()
        await slow


async def test_every_hook_can_read_the_body(hub):
    bodies = []

    async def hook(request, *_):
        bodies.append(await request.json())
        return "ann"

    async def config(request, *_):
        await hook(request)

    app = create_app(hub, agent(["ok"]), user=hook, authorize=hook, config=config, accept="*/*")
    async with serving(app) as client:
        await send(client)
        await client.get("/channels/c")
        upload = await client.put("/channels/c/files?name=a.json", content=b"[1]", headers=JSON)
    assert (bodies, upload.json()["size"]) == ([{"text": "hi"}] * 3 + [{}] * 4, 3)


async def test_hooks_get_the_same_message_on_a_resume_and_a_regeneration(make_hub, store_url):
    seen = []
    script = call_then_echo(lambda: call("ask_user", question="Which?"))
    graph = agent(script, [make_ask_user(durable=True)], checkpointer=InMemorySaver())

    def worker():
        def config(request, channel_id, text):
            seen.append((request.state.message.id, request.state.message.data.pop("model"), text))

        return serving(create_app(make_hub(store_url), graph, authorize=allow_all, config=config))

    async with worker() as one, worker() as other, listening(one) as stream:
        await send(one, id="m1", data={"model": "MARK"})
        await reply(other, await stream.until("clarification_request"), "This.")
        await stream.until("run_end", nth=2)
        await send(other, None, replaces="m1")
        await stream.until("run_end")
        assert "MARK" not in (await one.get("/channels/c")).text + wire(stream.events)
    assert seen == [("m1", "MARK", text) for text in ("hi", "", "hi")]
