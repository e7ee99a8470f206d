"""An app for tests that need real processes. The message's text says what the agent does.

It is mounted, as in a user's app, so it gets no lifespan.
"""

import asyncio
import os
import time
from contextlib import asynccontextmanager

import uvicorn
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from psycopg_pool import AsyncConnectionPool
from starlette.applications import Starlette

from tests.support import shop
from tests.support.agents import agent
from thinkwire import Hub, allow_all, ask_user, create_app, make_ask_user
from thinkwire.testing import ScriptedChatModel, call


@tool
async def block(seconds: float) -> str:
    """Hold up the event loop."""
    time.sleep(seconds)
    return "unblocked"


@tool
async def sleep(seconds: float) -> str:
    """Wait."""
    await asyncio.sleep(seconds)
    return "slept"


def script(messages):
    if next(m for m in reversed(messages) if isinstance(m, HumanMessage)).text.startswith("order"):
        return shop.script(messages)
    if not isinstance(messages[-1], HumanMessage):
        return messages[-1].text
    command, amount, *_ = f"{messages[-1].text} 0".split()
    if command == "count":
        return [piece for n in range(int(amount)) for piece in (0.02, f"{n} ")]
    if command in ("block", "sleep"):
        return call(command, seconds=float(amount))
    return call(command, question="Which?")


@asynccontextmanager
async def checkpointer(address):
    if address.startswith("postgres"):
        async with AsyncConnectionPool(address, min_size=1, kwargs={"autocommit": True}) as pool:
            yield AsyncPostgresSaver(pool)
        return
    async with AsyncSqliteSaver.from_conn_string(address) as saver:
        await saver.conn.execute("PRAGMA busy_timeout = 60000")  # Workers share the file.
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous = OFF")
        yield saver


@asynccontextmanager
async def lifespan(app):
    hub = Hub(
        os.environ.get("STORE", "memory://"),
        lease=float(os.environ.get("LEASE", 20)),
        grace=float(os.environ.get("GRACE", 5)),
    )
    tools = [ask_user, make_ask_user(name="pause", durable=True), block, sleep, shop.pay]
    async with checkpointer(os.environ.get("THREADS", ":memory:")) as saver:
        model = ScriptedChatModel(script, keep_prompts=False)
        graph = agent(model, tools, checkpointer=saver if "THREADS" in os.environ else None)
        app.mount("/", create_app(hub, graph, authorize=allow_all, heartbeat=0.3))
        yield


app = Starlette(lifespan=lifespan)


def serve(port, env):
    os.environ.update(env)
    uvicorn.run(app, port=port, log_level="warning")
