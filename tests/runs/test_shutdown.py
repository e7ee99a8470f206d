import asyncio
import signal
import subprocess
import sys
from contextlib import asynccontextmanager

import hypercorn.asyncio
import pytest
import uvicorn
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from starlette.applications import Starlette
from starlette.routing import Mount

from tests.support.agents import HI, agent, pipeline
from tests.support.logs import arrival, eventually, logged
from tests.support.servers import client_for, free_port, listening, listens, process, send
from thinkwire import allow_all, create_app
from thinkwire.testing import check_rules

SERVERS = {
    "uvicorn": "--port {port}",
    "gunicorn": "--bind 127.0.0.1:{port} --worker-class uvicorn_worker.UvicornWorker",
    "hypercorn": "--bind 127.0.0.1:{port} --graceful-timeout 8",
    "granian": "--port {port} --interface asgi",
}


def server_process(name, **options):
    port = free_port()
    flags = SERVERS[name].format(port=port).split()
    command = [sys.executable, "-m", name, *flags, "tests.support.worker:app"]
    return process(command, port, **options)


@pytest.mark.parametrize(
    ("name", "sent"), [("uvicorn", signal.SIGINT), *((name, signal.SIGTERM) for name in SERVERS)]
)
async def test_a_server_lets_short_turns_finish_tells_the_rest_why_and_exits(name, sent):
    with server_process(name, env={"GRACE": "2.5"}, stderr=subprocess.PIPE) as server:
        async with (
            client_for(server.url) as client,
            listening(client, "idle"),
            listening(client, "short") as short,
            listening(client, "long") as long,
            listening(client, "asking") as asking,
        ):
            await send(client, "ask_user", "asking")
            await asking.until("clarification_request")
            await send(client, "count 9999", "long")
            await send(client, "count 30", "short")
            server.send_signal(sent)
            assert (await short.until("run_end")).status == "completed"
            for stream in (long, asking):
                assert (await stream.until("run_end")).error.code == "shutdown"
                check_rules(stream.events)
            await asyncio.to_thread(server.wait, 5)
        assert b"Traceback" not in server.stderr.read()


@pytest.mark.parametrize("name", list(SERVERS)[1:])
async def test_a_turn_moves_from_one_server_to_the_next(name, tmp_path):
    env = {"STORE": f"sqlite:///{tmp_path}/chat.db", "THREADS": str(tmp_path / "threads.db")}
    with server_process(name, env=env) as old:
        async with client_for(old.url) as client, listening(client) as stream:
            await send(client, "count 100")
            await stream.until("token")
            old.terminate()
            assert (await stream.until("run_end")).interrupted == "shutdown"
        await asyncio.to_thread(old.wait, 10)
    with server_process(name, env=env) as new:
        async with (
            client_for(new.url) as client,
            listening(client, params={"after": "0"}) as stream,
        ):
            assert (await stream.until("run_end", nth=2)).answer.split()[-1] == "99"


async def test_closing_a_hub_ends_its_turns_and_leaves_paused_questions_open(make_hub):
    async with make_hub(grace=0.1) as hub:
        await (
            await hub.start("c", pipeline(InMemorySaver(), n=lambda _: interrupt("?")), HI)
        ).wait()
        await hub.start("long", agent([["a", 60]]), HI)
        await arrival(hub, "token", "long")
    assert (await logged(hub, "long"))[-1].error.code == "shutdown"
    assert (await logged(hub))[-1].status == "paused"


async def test_a_hub_outlives_a_server_that_a_test_starts_and_stops(hub):
    app = create_app(hub, agent(lambda _: "ok"), authorize=allow_all)
    for nth in (1, 2):
        port = free_port()
        server = uvicorn.Server(uvicorn.Config(app, port=port, log_config=None, ws="none"))
        serving = asyncio.create_task(server.serve())
        await eventually(lambda server=server: server.started)
        async with client_for(f"http://127.0.0.1:{port}") as client:
            await send(client)
            assert (await arrival(hub, "run_end", nth=nth)).status == "completed"
        server.should_exit = True
        await serving


async def test_hypercorn_that_a_program_starts_drains_a_hub_that_the_lifespan_used(make_hub):
    hub = make_hub(grace=0.1)

    @asynccontextmanager
    async def lifespan(_):
        await hub.start("c", agent([["a", 60]]), HI)
        yield

    chat = create_app(hub, agent([]), authorize=allow_all)
    app = Starlette(routes=[Mount("/", chat)], lifespan=lifespan)
    port, stop = free_port(), asyncio.Event()
    config = hypercorn.Config.from_mapping(bind=f"127.0.0.1:{port}", graceful_timeout=60)
    serving = asyncio.create_task(hypercorn.asyncio.serve(app, config, shutdown_trigger=stop.wait))
    await eventually(lambda: listens(port))
    async with (
        client_for(f"http://127.0.0.1:{port}") as client,
        listening(client, params={"after": "0"}) as stream,
    ):
        await stream.until("token")
        stop.set()
        assert (await stream.until("run_end")).error.code == "shutdown"
        await asyncio.wait_for(serving, 10)
