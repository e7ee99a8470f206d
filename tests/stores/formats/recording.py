"""Records a conversation as the installed release stores it, for later releases to open.

    python -m tests.stores.formats.recording FORMAT

A format's files are made for the last time when it is released.
"""

import asyncio
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from tests.support.agents import agent
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from tests.support.servers import listening, reply, send, serving
from thinkwire import Hub, ask_user, create_app, emit
from thinkwire.testing import call

FORMATS = Path(__file__).parent


@tool
def refund(euros: int, password: str) -> str:
    """Pay back."""
    emit("receipt", {"euros": euros})
    return f"Paid {euros} with {password}."


def script(messages):
    last = messages[-1]
    if last.type == "tool":
        return last.text
    return {
        "héllo 世界": call("ask_user", question="Which?", choices=["a"]),
        "wait": ["Let me ", 60],
        "refund": call("refund", euros=30, password="hunter2"),
        "recall": " | ".join(message.text for message in messages if message.type == "human"),
    }[last.text]


@asynccontextmanager
async def chatting(hub, folder):
    """A client for the recorded app, whose checkpointer is in the folder."""
    async with AsyncSqliteSaver.from_conn_string(str(folder / "threads.db")) as saver:
        approvals = HumanInTheLoopMiddleware({"refund": True})
        graph = agent(script, [ask_user, refund], middleware=[approvals], checkpointer=saver)
        async with hub, serving(create_app(hub, graph, user=lambda _: "ann")) as client:
            yield client


async def record(url, folder):
    async with chatting(Hub(url), folder) as client, listening(client) as stream:
        await send(client, "héllo 世界", id="m1")
        await reply(client, await stream.until("clarification_request"), "a")
        await stream.until("run_end")
        await send(client, "wait")
        await stream.until("token")
        await client.post("/channels/c/cancel", json={})
        await stream.until("run_end")
        await send(client, "refund")
        await stream.until("run_end")
        (folder / "transcript.json").write_bytes((await client.get("/channels/c")).content)


def main(version):
    (folder := FORMATS / f"{version}-sqlite").mkdir()
    asyncio.run(record(f"sqlite:///{folder}/chat.db", folder))
    (folder := FORMATS / f"{version}-redis").mkdir()
    with RedisServer(folder) as server:
        asyncio.run(record(server.url, folder))
        server.save_and_stop()
    (folder := FORMATS / f"{version}-postgres").mkdir()
    with PostgresServer() as server:
        asyncio.run(record(server.url, folder))
        server.client("pg_dump", server.url, "--format=custom", f"--file={folder}/chat.dump")


if __name__ == "__main__":
    main(*sys.argv[1:])
