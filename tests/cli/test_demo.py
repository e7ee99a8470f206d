import asyncio
import signal
import sys
from pathlib import Path

import pytest

from tests.support.logs import of, outline
from tests.support.servers import client_for, free_port, listening, process, reply, send
from thinkwire.cli import main
from thinkwire.cli.demo.knowledge import HelpCenter
from thinkwire.testing import check_rules

THINKWIRE = Path(sys.executable).with_name("thinkwire")


async def test_the_demo_searches_asks_replies_and_exits_on_ctrl_c():
    port = free_port()
    with process([THINKWIRE, "demo", "--port", port], port) as demo:
        async with client_for(demo.url) as client:
            assert "scripted" in (await client.get("/")).text
            assert (await client.get("/", headers={"Host": "evil.example"})).status_code == 400
            async with listening(client) as stream:
                await send(client, "My VPN drops all the time")
                await reply(client, await stream.until("clarification_request"), "It's 7,4 I think")
                assert "Keep-alive" in (await stream.until("run_end")).answer
                check_rules(stream.events)
                assert "Reasoning/search_docs/HelpCenter" in outline(stream.events)
                assert of(stream.events, "progress")

                await send(client, "你好")
                await stream.until("clarification_request")
                demo.send_signal(signal.SIGINT)
                assert (await stream.until("run_end")).error.code == "shutdown"
                assert await asyncio.to_thread(demo.wait, 5) == 0


@pytest.mark.parametrize(
    ("query", "source"),
    [("PRINTER not found", "local-network"), ("so slow", "slow-speed"), ("?", "installing")],
)
def test_the_search_is_real(query, source):
    assert HelpCenter().invoke(query)[0].metadata["source"] == f"{source}.md"


def test_a_model_that_cannot_be_used_is_named():
    with pytest.raises(SystemExit, match="nobody:nothing"):
        main(["demo", "--model", "nobody:nothing"])


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["view", "memory://"], "Use sqlite"),
        (["view", "sqlite:///absent.db"], "There is no store"),
        (["view", "chat.db"], "sqlite:///chat"),
        (["demo", "--port", "99999"], "--port"),
    ],
)
def test_a_mistake_on_the_command_line_gets_advice(arguments, advice):
    with pytest.raises(SystemExit, match=advice):
        main(arguments)
