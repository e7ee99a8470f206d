"""What only a store across a network can do to us."""

import asyncio
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import redis

from tests.support.agents import HI, agent, call_then_echo, search
from tests.support.logs import arrival, eventually, is_stuck, live_runs, logged, of, one, text
from tests.support.redis import LossyRelay, RedisServer, cluster
from tests.support.servers import listening, send, serving, stalled_reader
from thinkwire import StoreUnavailable, allow_all, ask_user, create_app, emit
from thinkwire.log import writer
from thinkwire.stores.redis import RedisStore
from thinkwire.testing import ScriptedChatModel, call, check_rules

WORDS = [f"{n} " for n in range(100)]


def counter():
    return ScriptedChatModel(lambda _: WORDS, delay=0.02)


@pytest.mark.parametrize("client", ["url", "retrying client"])
@pytest.mark.parametrize("lost", [b"run_start", b"7 ", b"run_end"])
async def test_a_write_whose_reply_is_lost_is_stored_once(make_hub, redis_server, client, lost):
    other, told = make_hub(redis_server.url), []
    with LossyRelay(redis_server.port) as relay, redis.Redis("127.0.0.1", relay.port) as own:
        store = f"redis://127.0.0.1:{relay.port}" if client == "url" else own
        hub = make_hub(store, on_event=lambda event, *_: told.append(event))
        relay.trigger = lost
        async with serving(create_app(hub, authorize=allow_all)) as web, listening(web) as live:
            run = await hub.start("c", ScriptedChatModel([WORDS[:20]], delay=0.02), "hi")
            async with other.run("c"):
                for n in range(20):
                    emit("n", n)
                    await asyncio.sleep(0.02)
            await run.wait()
            await live.until("run_end", nth=2)
        hub.close()
    events = await logged(other)
    assert told == [e for e in events if e.type != "token" and e.run_id == run.id]
    assert relay.losses == 1 and text(events) == text(live.events) == "".join(WORDS[:20])
    assert [e.cursor for e in of(events, "custom")] == [e.cursor for e in of(live.events, "custom")]


async def test_an_outage_longer_than_the_lease_loses_nothing(make_hub, redis_server):
    owner, other = (make_hub(redis_server.url, lease=1) for _ in range(2))
    async with serving(create_app(other, counter(), authorize=allow_all)) as client:
        async with listening(client) as stream:
            run = await owner.start("c", counter(), "hi")
            await stream.until("token")
            redis_server.save_and_stop()
            for method, path in [("GET", "c"), ("POST", "d/messages")]:
                response = await client.request(method, f"/channels/{path}", json={"text": "hi"})
                assert (response.status_code, response.headers["retry-after"]) == (503, "1")
            await eventually(lambda: all(live.life.has_returned for live in live_runs(owner)))
            redis_server.start()
            assert (
                (await stream.until("run_end")).status == (await run.wait()).status == "completed"
            )
    assert text(stream.events) == "".join(WORDS) and not of(stream.events, "reset")
    assert await logged(other, "d") == []


async def test_what_overflows_the_buffer_is_announced(make_hub, redis_server, monkeypatch):
    monkeypatch.setattr(writer, "OUTAGE_BYTES", 2000)
    hub = make_hub(redis_server.url)
    async with hub.run("c"):
        await arrival(hub, "run_start")
        redis_server.save_and_stop()
        emit("probe", None)
        await eventually(lambda: is_stuck(hub))
        script = [*(call("search", query=str(n)) for n in range(30)), "Done."]
        await agent(script, [search]).ainvoke(HI)
        redis_server.start()
    events = await logged(hub)
    assert one(events, "warning").code == "events_lost" and len(events) < 30
    assert events[-1].answer == "Done."


async def test_an_empty_restart_resets_readers_and_stops_the_turn(make_hub, redis_server):
    hub = make_hub(redis_server.url)
    async with serving(create_app(hub, agent(["New."]), authorize=allow_all)) as client:
        async with listening(client) as stream:
            run = await hub.start("c", counter(), "hi")
            await stream.until("token")
            redis_server.kill()
            redis_server.start()
            await stream.until("reset")
            assert (await run.wait()).status == "cancelled"
            stream.events.clear()
            await send(client)
            await stream.until("run_end")
    check_rules(stream.events)


async def test_a_restart_from_an_older_snapshot_is_announced(make_hub, redis_server):
    hub = make_hub(redis_server.url)
    async with serving(create_app(hub, authorize=allow_all)) as client, listening(client) as stream:
        await hub.start("c", counter(), "hi")
        await stream.until("token")
        redis_server.command("SAVE")
        await stream.until("token", nth=10)
        redis_server.kill()
        redis_server.start()
        await stream.until("reset")
        await stream.until("run_end")
    assert one(await logged(hub), "warning").code == "events_lost"


@pytest.mark.parametrize("timeout", [{"socket_timeout": 0.5}, {}])
async def test_a_reader_outlasts_the_socket_timeout(make_hub, redis_server, timeout):
    with redis.Redis(port=redis_server.port, **timeout) as client:
        hub = make_hub(client)
        waiting = asyncio.create_task(arrival(hub, "run_end"))
        await asyncio.sleep(5.2)
        async with make_hub(redis_server.url).run("c"):
            pass
        assert (await asyncio.wait_for(waiting, 5)).status == "completed"
        hub.close()


async def test_connections_do_not_grow_with_readers(make_hub, redis_server):
    hub = make_hub(RedisStore(redis_server.url, prefix="mine:"))
    async with serving(create_app(hub, authorize=allow_all)) as client, AsyncExitStack() as readers:
        for n in range(300):
            await readers.enter_async_context(stalled_reader(client, f"/channels/c{n}/events"))
        await eventually(lambda: len(redis_server.command("KEYS", "mine:{*}:peers")) == 300)
        assert redis_server.command("INFO", "clients")["connected_clients"] <= 5  # With this one.
    assert all(key.startswith(b"mine:") for key in redis_server.command("KEYS", "*"))


async def test_a_three_node_cluster(make_hub, tmp_path):
    graph = agent(call_then_echo(lambda: call("ask_user", question="Which?")), [ask_user])
    with cluster(tmp_path) as nodes, redis.RedisCluster("127.0.0.1", nodes[0].port) as client:
        owner, other = make_hub(client), make_hub(client)
        for channel in "abcdefghij":
            run = await owner.start(channel, graph, HI, user="ann")
            question = await arrival(other, "clarification_request", channel, user="ann")
            await other.answer(channel, question.question_id, channel, user="ann")
            assert (await asyncio.wait_for(run.wait(), 10)).answer == channel
        await other.delete("j", user="ann")
        assert "".join(c.id for c in (await owner.channels(user="ann")).channels) == "ihgfedcba"
        assert all(node.command("KEYS", "*:log") for node in nodes)
        owner.close()
        other.close()
        await asyncio.sleep(0.4)


async def test_a_new_stream_is_watched_without_waiting_for_a_sweep(make_hub, redis_server):
    hub = make_hub(redis_server.url)
    hub._log.queries._feeds._is_sweeping = True  # So none is scheduled.
    async with serving(create_app(hub, authorize=allow_all)) as client, listening(client) as stream:
        await asyncio.sleep(0.3)
        async with make_hub(redis_server.url).run("c"):
            await stream.until("run_start")


async def test_a_full_server_can_still_be_read(make_hub, redis_server):
    await (await make_hub(redis_server.url).start("c", agent(["ok"]), HI)).wait()
    redis_server.command("CONFIG", "SET", "maxmemory", 1)
    assert (await make_hub(redis_server.url).transcript("c")).runs[0].answer == "ok"


async def test_a_user_who_may_not_publish_is_told_and_still_served(make_hub, redis_server, caplog):
    redis_server.command("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "resetchannels")
    url = redis_server.url.replace("//", "//app:pw@")
    owner, other = make_hub(url, lease=300), make_hub(url)
    async with (
        serving(create_app(other, authorize=allow_all)) as client,
        listening(client) as stream,
    ):
        await asyncio.sleep(0.3)
        # Without reports, neither side would look again for 20 seconds.
        async with asyncio.timeout(10):
            await owner.start("c", ScriptedChatModel([["a", 60]]), "hi")
            await stream.until("token")
            await other.cancel("c")
            await stream.until("run_end")
    assert "ACL SETUSER <name> +@pubsub &thinkwire:inbox:*" in caplog.text


async def test_a_damaged_list_fails_alone(make_hub, redis_server):
    hub = make_hub(redis_server.url)
    redis_server.command("SET", "thinkwire:folder:ann", "x")
    await (await hub.start("c", agent(["ok"]), HI, user="ann")).wait()
    listed, read = await asyncio.gather(
        hub.channels(user="ann"), hub.transcript("c", user="ann"), return_exceptions=True
    )
    assert isinstance(listed, StoreUnavailable) and read.runs[0].answer == "ok"


@pytest.mark.parametrize("scheme", ["valkey", "unix"])
async def test_other_kinds_of_url(make_hub, servers, scheme):
    folder = servers.enter_context(TemporaryDirectory())  # A socket's path must be short.
    server = servers.enter_context(RedisServer(folder, "--unixsocket", f"{folder}/socket"))
    await eventually(Path(folder, "socket").exists)
    address = f"{folder}/socket" if scheme == "unix" else f"127.0.0.1:{server.port}"
    run = await make_hub(f"{scheme}://{address}").start("c", agent(["Hi."]), HI)
    await run.wait()
    assert (await make_hub(server.url).transcript("c")).runs[0].answer == "Hi."


@pytest.mark.provokes_a_fault
async def test_the_url_of_a_clusters_node_says_what_to_pass(make_hub, tmp_path):
    with cluster(tmp_path) as nodes, pytest.raises(StoreUnavailable, match="RedisCluster"):
        await make_hub(nodes[0].url).ping()
