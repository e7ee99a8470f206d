"""Every route, as the owner, as another user and as nobody."""

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import agent, call_then_echo
from tests.support.logs import arrival, stored_bytes
from tests.support.servers import client_for, listening, send, serving
from thinkwire import ask_user, browser_session, create_app
from thinkwire.stores import MemoryStore
from thinkwire.testing import call

PUBLIC = {"/", "/thinkwire.js", "/client.js", "/highlight.js", "/typeset.js", "/maths.woff2"}


def login(request):
    return request.headers.get("x-user")


def asker():
    script = call_then_echo(lambda: call("ask_user", question="MARK?"))
    return agent(script, [ask_user], checkpointer=InMemorySaver())


def requests_to(app, question_id):
    """One valid request for each route that the app has, so that a new one can't be missed."""
    bodies = {
        "/channels/{id}/messages": {"text": "hi"},
        "/channels/{id}/answers": {"question_id": question_id, "answer": "x"},
        "/channels/{id}/cancel": {},
        "/channels/{id}/feedback": {"run_id": "r", "score": 1},
        "/ag-ui": {
            "threadId": "c",
            "runId": "r",
            "messages": [],
            "resume": [{"interruptId": question_id, "status": "resolved", "payload": "x"}],
        },
        "/langgraph/threads/{id}/commands": {
            "id": 1,
            "method": "input.respond",
            "params": {"interrupt_id": question_id, "response": "x"},
        },
        "/langgraph/threads/{id}/stream/events": {"channels": ["values", "input"]},
        "/langgraph/threads/{id}/history": {},
        "/langgraph/threads/{id}/runs/{run_id}/cancel": {},
        "/ai-sdk": {
            "id": "c",
            "messages": [{"id": "m", "role": "user", "parts": [{"type": "text", "text": "hi"}]}],
        },
    }
    return [
        (
            method,
            route.path.format(id="c", file_id="f", run_id="r"),
            bodies[route.path] if method == "POST" else None,
        )
        for route in app.routes
        for method in route.methods - {"HEAD"}
        if route.path not in PUBLIC
    ]


async def attempt(client, user, method, path, body):
    """The status, and the start of the body, since a stream has no end."""
    headers = {"x-user": user} if user else {}
    async with client.stream(method, path, json=body, headers=headers) as response:
        chunks = response.aiter_text()
        first = await anext(chunks, "")
        await chunks.aclose()
    return response.status_code, first


@pytest.mark.parametrize("hook", ["user", "authorize"])
async def test_nobody_but_the_owner_reaches_a_channel(hub, hook):
    hooks = {"user": login, "authorize": lambda request, *_: login(request) == "ann"}
    app, owner = create_app(hub, asker(), **{hook: hooks[hook]}), "ann" if hook == "user" else None
    async with serving(app) as client:
        await attempt(client, "ann", "POST", "/channels/c/messages", {"text": "SECRET"})
        question = await arrival(hub, "clarification_request", user=owner)
        key = hub.thread_id("c", user=owner)
        before = await stored_bytes(hub, key)
        requests = requests_to(app, question.question_id)
        for request in requests:
            refused = 401 if owner else 404 if request[1] == "/channels" else 403
            assert (await attempt(client, None, *request))[0] == refused, request
            status, body = await attempt(client, "bob", *request)
            assert owner or status == refused, request
            assert "SECRET" not in body and question.question_id not in body, request
            assert await stored_bytes(hub, key) == before, request
        assert "SECRET" in (await attempt(client, "ann", "GET", "/channels/c", None))[1]
        for request in requests:
            assert (await attempt(client, "ann", *request))[0] not in (401, 403, 500), request


async def test_authorize_is_told_each_action(hub):
    seen = []

    async def deny(request, channel_id, action):
        seen.append((channel_id, action))

    app = create_app(hub, asker(), authorize=deny)
    async with serving(app) as client:
        for request in requests_to(app, "q"):
            await attempt(client, None, *request)
    assert set(seen) == {("c", action) for action in ("read", "send", "answer", "cancel", "delete")}


def test_access_is_never_open_by_default(hub):
    with pytest.raises(TypeError, match="user=, authorize= or both"):
        create_app(hub, asker())


async def test_two_users_with_one_id_share_no_memory_whatever_a_hook_says(hub):
    graph = agent(lambda messages: " ".join(m.text for m in messages), checkpointer=InMemorySaver())
    app = create_app(hub, graph, user=login, config=lambda *_: {"configurable": {"thread_id": "c"}})
    async with serving(app) as client:
        for user in ("ann", "bob"):
            await attempt(client, user, "POST", "/channels/c/messages", {"text": user})
            assert (await arrival(hub, "run_end", user=user)).answer == user


async def test_each_browser_gets_its_own_session(hub):
    async with serving(create_app(hub, agent(lambda _: "ok"), user=browser_session)) as first:
        cookie = (await first.get("/")).headers["set-cookie"]
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
        await send(first)
        async with listening(first) as stream:
            await stream.until("run_end")
        async with client_for(str(first.base_url)) as second:
            assert (await second.get("/channels/c")).json()["runs"] == []
    [listing] = await hub._log.channels(None, None, 9)
    assert first.cookies["thinkwire_session"] not in listing.channel


async def test_the_list_is_the_users_own_newest_first_and_paged(hub):
    for user, channel in [
        ("ann", "a"),
        ("bob", "x"),
        ("ann", "b"),
        ("ann", "hidden"),
        ("ann", "c"),
        ("ann", "a"),
    ]:
        with hub.run(channel, user=user, message=f" about\n{channel} "):
            pass
    app = create_app(hub, user=login, authorize=lambda _, channel, action: channel != "hidden")
    async with serving(app) as client:
        client.headers["x-user"] = "ann"
        first = (await client.get("/channels?limit=2")).json()
        second = (await client.get(f"/channels?limit=2&before={first['next']}")).json()
    assert [c["title"] for c in first["channels"] + second["channels"]] == [
        "about a",
        "about c",
        "about b",
    ]
    assert "next" not in second


@pytest.mark.parametrize("same_process", [True, False])
async def test_a_job_that_forgets_the_user_is_told_once(make_hub, caplog, same_process):
    store = MemoryStore()
    hub = make_hub(store)
    async with serving(create_app(hub, user=lambda _: "ann")) as client:
        for _ in range(2):
            with (hub if same_process else make_hub(store)).run("c"):
                pass
            if not same_process:
                async with listening(client):
                    pass
    assert caplog.text.count("Pass the same user") == 1
