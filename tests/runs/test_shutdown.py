import asyncio
import signal
import subprocess

import pytest
import uvicorn
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from tests.support.agents import HI, agent, pipeline
from tests.support.logs import arrival, eventually, logged
from tests.support.servers import client_for, free_port, listening, send, uvicorn_process
from thinkwire import allow_all, create_app
from thinkwire.testing import check_rules


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
async def test_uvicorn_lets_short_turns_finish_tells_the_rest_why_and_exits(sent):
    options = {"env": {"GRACE": "2.5"}, "stderr": subprocess.PIPE}
    with uvicorn_process("tests.support.worker:app", **options) as server:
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
