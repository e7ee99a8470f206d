"""The event stream: reconnects, replay, and readers that misbehave."""

import asyncio
import json

import psutil
import pytest
from fastapi import FastAPI
from starlette.applications import Starlette
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.responses import Response
from starlette.routing import Route

from tests.support.agents import HI, agent, call_then_echo
from tests.support.logs import arrival, eventually, kinds, logged, of, readers, text
from tests.support.servers import listening, reply, send, serving, stalled_reader
from thinkwire import aask, allow_all, ask_user, create_app, emit
from thinkwire.events import decode
from thinkwire.stores import MemoryStore
from thinkwire.testing import ScriptedChatModel, call, check_rules
from thinkwire.web import sse

TEN = "1 2 3 4 5 6 7 8 9 10"


def app_for(hub, script=lambda _: TEN, delay=0.03, **options):
    model = ScriptedChatModel(script, delay=delay)
    return create_app(hub, agent(model, [ask_user]), authorize=allow_all, **options)


async def publish(hub, count, padding=0):
    async with hub.run("c"):
        for number in range(count):
            emit("n", [number, "x" * padding])
            await asyncio.sleep(0)


def numbers(events):
    return [event.data[0] for event in of(events, "custom")]


@pytest.mark.parametrize("host", [Starlette, FastAPI])
async def test_it_works_under_a_mount(hub, host):
    app = host()
    app.mount("/chat", app_for(hub, delay=0))
    async with serving(app) as client, listening(client, prefix="/chat") as stream:
        response = await client.post("/chat/channels/c/messages", json={"text": "hi"})
        assert (await stream.until("run_end")).run_id == response.json()["run_id"]
        assert (await client.get("/chat", follow_redirects=True)).url.path == "/chat/"
    check_rules(stream.events)


async def test_middleware_added_to_the_app_sees_its_streams(hub):
    app = app_for(hub)
    app.add_middleware(CORSMiddleware, allow_origins=["*"])
    origin = {"Origin": "http://localhost:5173"}
    async with (
        serving(app) as client,
        client.stream("GET", "/channels/c/events", headers=origin) as response,
    ):
        assert response.headers["access-control-allow-origin"] == "*"


@pytest.mark.parametrize("path", ["/mine", "/"])
async def test_a_route_added_to_the_app_keeps_its_exception_handlers(hub, path):
    app = app_for(hub)
    app.routes.insert(1, Route(path, lambda request: 1 / 0))
    app.add_exception_handler(ZeroDivisionError, lambda *_: Response(status_code=418))
    async with serving(app) as client:
        assert (await client.get(path)).status_code == 418


async def test_a_run_goes_on_unwatched_and_a_reconnect_gets_the_rest(hub):
    async with serving(app_for(hub)) as client:
        async with listening(client) as first:
            await send(client)
            await first.until("token", nth=3)
        await arrival(hub, "run_end")
        async with listening(client, cursor=first.cursor) as second:
            await second.until("run_end")
    assert text(first.events) + text(second.events) == TEN
    assert kinds(second.events) == ["llm_end", "reply", "run_end"]


async def test_a_stalled_reader_holds_up_nobody_and_catches_up(hub):
    async with serving(app_for(hub)) as client, listening(client) as a, listening(client) as b:
        publishing = asyncio.create_task(publish(hub, 1000, padding=15_000))
        await a.until("run_end")
        await publishing
        await b.until("run_end")
    assert numbers(a.events) == numbers(b.events) == list(range(1000))


async def test_a_reload_in_the_second_turn_gives_each_turn_once(hub):
    async with serving(app_for(hub)) as client:
        await send(client, "one")
        await arrival(hub, "run_end")
        await send(client, "two")
        await arrival(hub, "llm_start", nth=2)
        await asyncio.sleep(0.1)
        before = (await client.get("/channels/c")).json()
        async with listening(client, params={"after": before["cursor"]}) as stream:
            await stream.until("run_end")
    first, second = before["runs"]
    assert (first["answer"], second["message"]["text"]) == (TEN, "two")
    assert second["steps"][0].get("text", "") + text(stream.events) == TEN


@pytest.mark.parametrize(
    ("cursor", "reason"),
    [("{epoch}-5", "trimmed"), ("{epoch}-999", "unknown_cursor"), ("nonsense", "unknown_cursor")],
)
async def test_a_cursor_that_cannot_be_honoured_gets_a_reset(make_hub, cursor, reason):
    hub = make_hub(MemoryStore(max_bytes=4000))
    await publish(hub, 50)
    epoch = (await hub.transcript("c")).cursor.split("-")[0]
    async with serving(app_for(hub)) as client:
        async with listening(client, cursor=cursor.format(epoch=epoch)) as stream:
            await stream.until("run_end")
        assert stream.events[0].reason == reason
        retained = numbers(stream.events)
        assert 5 < len(retained) < 40 and retained == list(range(50 - len(retained), 50))
        async with listening(client, cursor=stream.events[0].cursor) as again:
            await again.until("run_end")
        assert again.events == stream.events[1:]


async def test_a_cursor_from_before_a_restart_skips_nothing(make_hub):
    old, new = make_hub(), make_hub()
    await publish(old, 18)
    await publish(new, 30)
    cursor = (await old.transcript("c")).cursor
    async with serving(app_for(new)) as client, listening(client, cursor=cursor) as stream:
        await stream.until("run_end")
    assert stream.events[0].reason == "new_log"
    assert numbers(stream.events) == list(range(30))


async def test_a_late_reader_gets_the_whole_run_and_the_header_beats_the_query(hub):
    await (await hub.start("c", agent([TEN]), HI)).wait()
    events = await logged(hub)
    async with serving(app_for(hub)) as client:
        async with listening(client) as whole:
            await whole.until("run_end")
        options = {"cursor": events[2].cursor, "params": {"after": events[0].cursor}}
        async with listening(client, **options) as rest:
            await rest.until("run_end")
    assert whole.events == events and rest.events == events[3:]


async def test_a_heartbeat_leaves_the_cursor_alone(hub):
    await publish(hub, 5)
    cursor = (await hub.transcript("c")).cursor
    async with serving(app_for(hub, heartbeat=0.02)) as client:
        headers = {"Last-Event-ID": cursor}
        async with client.stream("GET", "/channels/c/events", headers=headers) as response:
            chunks = response.aiter_bytes()
            assert [await anext(chunks), await anext(chunks)] == [b"retry: 1000\n\n", b":\n\n"]
            await chunks.aclose()
        await publish(hub, 2)
        async with listening(client, cursor=cursor) as stream:
            await stream.until("run_end")
    assert numbers(stream.events) == [0, 1]


async def test_an_open_question_survives_the_trimming_of_its_event(make_hub):
    hub = make_hub(MemoryStore(max_bytes=5000))
    script = call_then_echo(lambda: call("ask_user", question="Which?"))
    async with serving(app_for(hub, script, delay=0)) as client:
        await send(client)
        asked = await arrival(hub, "clarification_request")
        await publish(hub, 100)
        async with listening(client) as stream:
            again = await stream.until("clarification_request")
            assert (stream.events[0].type, again.question_id) == ("reset", asked.question_id)
            assert (await reply(client, again, "this")).status_code == 204
            assert (await stream.until("run_end", nth=2)).answer == "this"


async def test_frames_are_unbuffered_even_behind_gzip(hub):
    async with serving(GZipMiddleware(app_for(hub, delay=0.1))) as client:
        async with listening(client) as stream:
            headers = stream.response.headers
            assert (
                headers["x-accel-buffering"] == "no" and "no-transform" in headers["cache-control"]
            )
            await send(client)
            assert (await stream.until("token")).text == "1"
            assert (await hub.transcript("c")).runs[0].status == "running"


async def test_odd_unicode_comes_back_unchanged(hub):
    odd = ["😀", "\u2028", "\x85", "a\r", "\r\n\n\n", "data: x", '"\\', "\x00"]
    async with serving(app_for(hub, lambda _: [*odd, "\ud83d"], delay=0)) as client:
        async with listening(client) as live:
            await send(client)
            await live.until("run_end")
        async with client.stream("GET", "/channels/c/events") as response:
            async for line in response.aiter_lines():
                if line.startswith("data:") and json.loads(line[5:])["type"] == "run_end":
                    break
    assert text(live.events) == text(await logged(hub)) == "".join(odd) + "\ufffd"


async def test_a_stream_ends_in_time_for_access_to_be_checked_again(hub, monkeypatch):
    monkeypatch.setattr(sse, "LIFETIME_SECONDS", 0.05)
    async with serving(app_for(hub, heartbeat=0.02)) as client:
        assert (await client.get("/channels/c/events")).status_code == 200


async def test_a_reader_that_never_reads_is_dropped_and_costs_no_memory(hub, monkeypatch):
    monkeypatch.setattr(sse, "STALL_SECONDS", 0.5)
    async with serving(app_for(hub, heartbeat=0.1)) as client, stalled_reader(client):
        await eventually(lambda: readers(hub))
        before = psutil.Process().memory_info().rss
        await publish(hub, 3400, padding=15_000)
        await eventually(lambda: not readers(hub))
        # The log itself holds 51 MB.
        assert psutil.Process().memory_info().rss - before < 75e6


async def test_dropped_clients_leave_no_task_or_socket_behind(hub):
    me = psutil.Process()
    async with serving(app_for(hub)) as client:

        async def visit():
            async with stalled_reader(client) as raw:
                raw.setblocking(False)
                await asyncio.get_running_loop().sock_recv(raw, 1)

        await visit()
        await asyncio.sleep(0.1)
        tasks, files = len(asyncio.all_tasks()), me.num_fds()
        for _ in range(10):
            await asyncio.gather(*(visit() for _ in range(50)))
        await eventually(lambda: len(asyncio.all_tasks()) <= tasks and me.num_fds() <= files)
    assert not readers(hub)


async def test_a_reader_is_reset_when_its_channel_is_deleted(hub):
    async with serving(app_for(hub)) as client, listening(client) as stream:
        await publish(hub, 1)
        await stream.until("run_end")
        await hub.delete("c")
        await stream.until("reset")
        async with hub.run("c"):
            asking = asyncio.create_task(aask("Again?"))
            await reply(client, await stream.until("clarification_request"), "yes")
            assert await asking == "yes"


@pytest.mark.near_and_far
async def test_until_idle_ends_once_nothing_runs(make_hub, store_url):
    async def read_until_idle(client):
        response = await client.get("/channels/c/events?until=idle")
        frames = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
        return [decode(frame.encode()) for frame in frames]

    hub = make_hub(store_url)
    async with serving(app_for(hub)) as here, serving(app_for(make_hub(store_url))) as elsewhere:
        assert await read_until_idle(here) == []
        await send(here)
        for events in await asyncio.gather(*map(read_until_idle, (here, elsewhere))):
            assert text(events) == events[-1].answer == TEN
        await publish(hub, 100, padding=15_000)
        assert numbers(await read_until_idle(here)) == list(range(100))


async def test_a_stream_that_opens_in_an_outage_waits_and_catches_up(make_hub, redis_server):
    await publish(make_hub(redis_server.url), 3)
    redis_server.save_and_stop()
    async with serving(app_for(make_hub(redis_server.url))) as client, listening(client) as stream:
        redis_server.start()
        await stream.until("run_end")
        await send(client)
        assert (await stream.until("run_end")).answer == TEN
    assert numbers(stream.events) == [0, 1, 2]


async def test_an_old_stream_finishes_its_turn_but_carries_no_new_one(hub, monkeypatch):
    monkeypatch.setattr(sse, "ACCESS_SECONDS", 0.2)
    async with serving(app_for(hub)) as client:
        async with listening(client) as stream:
            await send(client)
            await stream.until("run_end")
            await send(client, "from a phone")
            with pytest.raises(AssertionError, match="stream ended"):
                await stream.until("run_start")
        assert text(stream.events) == TEN
        async with listening(client, cursor=stream.cursor) as again:
            assert (await again.until("run_start")).message.text == "from a phone"
