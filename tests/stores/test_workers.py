"""Several real processes on one store."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from tests.support.agents import HI, agent
from tests.support.logs import arrival, logged, one
from tests.support.servers import (
    ROOT,
    client_for,
    free_port,
    listening,
    process,
    program,
    reply,
    send,
    uvicorn_process,
)
from tests.support.shop import counting
from thinkwire.testing import check_rules

pytestmark = pytest.mark.near_and_far

LEASE = 2


@pytest.fixture
async def start_worker(store_url, tmp_path):
    env = {"STORE": store_url, "LEASE": str(LEASE), "GRACE": "0.3", "THREADS": f"{tmp_path}/t.db"}
    async with AsyncExitStack() as stack:

        async def start():
            child = stack.enter_context(uvicorn_process("tests.support.worker:app", env=env))
            client = await stack.enter_async_context(client_for(child.url))
            client.process = child
            return client

        yield start


async def test_start_on_one_watch_on_another_and_answer_or_stop_on_a_third(start_worker):
    a, b, c = [await start_worker() for _ in range(3)]
    async with listening(b) as stream:
        await send(a, "ask_user")
        question = await stream.until("clarification_request")
        assert (await c.post("/channels/c/messages", json={"text": "x"})).status_code == 409
        replies = await asyncio.gather(*(reply(worker, question, "yes") for worker in (b, c)))
        assert sorted(response.status_code for response in replies) == [204, 409]
        assert (await stream.until("run_end")).answer == "yes"
        await send(a, "count 9999")
        await stream.until("token")
        await c.post("/channels/c/cancel", json={})
        assert (await stream.until("run_end")).status == "cancelled"

        # The loop is blocked for longer than the lease.
        await send(a, f"block {LEASE * 1.5}")
        assert (await stream.until("run_end")).answer == "unblocked"

        await send(a, "count 9999")
        await stream.until("token")
        a.process.terminate()
        assert (await stream.until("run_end")).interrupted == "shutdown"
        await stream.until("token")
        await c.post("/channels/c/cancel", json={})
        assert (await stream.until("run_end")).status == "cancelled"
    check_rules(stream.events)


async def test_a_killed_workers_turns_go_on_where_a_page_is_open(start_worker):
    a, b = await start_worker(), await start_worker()
    async with listening(b) as stream, listening(b, "q") as asking:
        await send(a, "ask_user", "q")
        question = await asking.until("clarification_request")
        await send(a, "count 50")
        await stream.until("token", nth=3)
        a.process.kill()
        for reader in (asking, stream):
            assert (await reader.until("run_end")).interrupted == "worker_lost"
        await reply(b, question, "Blue", "q")
        assert (await asking.until("run_end")).answer == "Blue"
        assert (await stream.until("run_end")).answer == counting(50)
    check_rules(asking.events + stream.events)


async def test_a_worker_on_its_way_out_takes_no_turn_over(start_worker):
    a, b = await start_worker(), await start_worker()
    # A request that is never finished keeps `b` in the last phase of its exit.
    body = json.dumps({"text": "count 1", "when_busy": "queue"}).encode()
    slow, writer = await asyncio.open_connection("127.0.0.1", b.base_url.port)
    writer.write(b"POST /channels/c/messages HTTP/1.1\r\nHost: b\r\nContent-Type: application/json")
    writer.write(b"\r\nContent-Length: %d\r\n\r\n" % len(body))
    await b.get("/channels/c")
    await send(a, "count 9999")
    for worker in (a, b):
        worker.process.terminate()
    await asyncio.to_thread(a.process.wait, 10)
    await asyncio.sleep(1)
    writer.write(body)
    assert b"503" in await slow.readline()
    writer.close()
    await writer.wait_closed()


async def test_a_starter_closes_a_dead_run_that_nobody_was_watching(start_worker):
    a, b = await start_worker(), await start_worker()
    await send(a, "sleep 60")
    async with listening(a) as stream:
        await stream.until("tool_start")
    a.process.kill()
    await asyncio.sleep(LEASE)
    await send(b, "count 1")
    async with listening(b) as stream:
        model_call = await stream.until("llm_end")
        lost = await stream.until("run_end")
        assert lost.error.code == "worker_lost"
        assert lost.usage.total_tokens == model_call.usage.total_tokens
        assert (await stream.until("run_end")).status == "completed"


async def test_a_worker_frozen_past_its_lease_writes_nothing_more(
    start_worker, make_hub, store_url
):
    a, hub = await start_worker(), make_hub(store_url, lease=LEASE)
    await send(a, "sleep 3")
    await arrival(hub, "tool_start")
    await asyncio.sleep(0.2)  # Between two renewals, so it does not freeze holding SQLite's lock.
    a.process.send_signal(signal.SIGSTOP)
    assert (await arrival(hub, "run_end")).error.code == "worker_lost"
    before = await logged(hub)
    await asyncio.sleep(1.5)
    a.process.send_signal(signal.SIGCONT)
    await asyncio.sleep(1)
    assert await logged(hub) == before
    await send(a, "count 1")
    assert (await arrival(hub, "run_end", nth=2)).status == "completed"


async def test_a_paused_question_is_answered_after_every_process_has_restarted(start_worker):
    old = await start_worker()
    async with listening(old) as stream:
        await send(old, "pause")
        await stream.until("run_end")
    old.process.kill()
    new = await start_worker()
    async with listening(new, cursor=stream.cursor) as rest:
        await reply(new, one(stream.events, "clarification_request"), "at last")
        assert (await rest.until("run_end")).answer == "at last"
    check_rules(stream.events + rest.events)


@pytest.mark.parametrize(
    "call", ["job()", "multiprocessing.get_context('fork').Process(target=job).start()"]
)
async def test_a_process_that_just_exits_is_flushed(make_hub, store_url, call):
    code = f"""if True:
        import multiprocessing
        from thinkwire import Hub
        from thinkwire.testing import ScriptedChatModel
        handler = Hub({store_url!r}).handler("c")
        job = lambda: ScriptedChatModel(["a b c"]).invoke("hi", {{"callbacks": [handler]}})
        {call}
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
    assert (await logged(make_hub(store_url)))[-1].answer == "a b c"


@pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"])
@pytest.mark.parametrize(
    "scenario",
    [
        "troubles --chats 30 --seconds 8",
        "deploys --chats 60 --seconds 6",
        "kills --chats 10 --times 10 --lease 2",
    ],
)
def test_a_short_soak(store, scenario):
    command = [sys.executable, "-m", "tests.soak", *scenario.split(), store]
    subprocess.run(command, check=True, cwd=ROOT)


async def test_tokens_and_heartbeats_get_through_a_default_nginx(tmp_path):
    nginx, port = program("nginx", "apt-get install nginx-light"), free_port()
    with uvicorn_process("tests.support.worker:app") as server:
        paths = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (tmp_path / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; gzip on; gzip_types *;
                {"".join(f"{name}_temp_path {name};" for name in paths)}
                server {{
                    listen 127.0.0.1:{port};
                    location /prefix/ {{ proxy_pass {server.url}/; proxy_read_timeout 1s; }}
                }}
            }}
        """)
        with process([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"], port) as proxy:
            async with client_for(f"{proxy.url}/prefix") as client, listening(client) as stream:
                await send(client, "count 60")
                await stream.until("token")
                assert (await client.get("/channels/c")).json()["runs"][0]["status"] == "running"
                await stream.until("run_end")
                await send(client, "sleep 3")
                assert (await stream.until("run_end")).answer == "slept"


async def test_a_reader_on_the_worker_that_deleted_hears_at_once_of_anothers_turn(
    make_hub, store_url
):
    deleter, other = make_hub(store_url), make_hub(store_url)
    await (await deleter.start("c", agent(["One."]), HI)).wait()
    second_end = asyncio.create_task(arrival(deleter, "run_end", nth=2))
    await asyncio.sleep(0.3)
    await deleter.delete("c")
    await other.start("c", agent(["Two."]), HI)
    assert (await second_end).answer == "Two."
