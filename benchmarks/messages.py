"""Edits, uploads and withdrawn text, through the routes, at one size and at ten times it."""

import secrets
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx
from langchain.agents.middleware import after_model
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from benchmarks.figures import Row, growth_row, timed
from benchmarks.workload import make_agent
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from tests.support.servers import listening, send, serving
from thinkwire import Hub, allow_all, create_app


@asynccontextmanager
async def _serving(store: str, **options: Any) -> AsyncIterator[httpx.AsyncClient]:
    async with Hub(store) as hub:
        app = create_app(hub, make_agent(**options), authorize=allow_all, accept="*/*")
        async with serving(app) as client:
            yield client


async def _converse(client: httpx.AsyncClient, turns: int) -> str:
    channel = secrets.token_hex(8)
    async with listening(client, channel) as stream:
        for number in range(turns):
            await send(client, "50 0 0", channel, id=str(number))
            await stream.until("run_end")
    return channel


async def _regenerating(store: str, turns: int, **options: Any) -> float:
    async with _serving(store, **options) as client:
        channel = await _converse(client, turns)
        cursor = (await client.get(f"/channels/{channel}")).json()["cursor"]
        async with listening(client, channel, cursor=cursor) as stream:

            async def regenerate() -> None:
                await send(client, None, channel, replaces=str(turns - 1))
                assert (await stream.until("run_end")).status == "completed"

            return await timed(regenerate)


async def _reopening_withdrawn(store: str, turns: int) -> float:
    @after_model
    def sign(state: Any, runtime: Any) -> Any:
        last = state["messages"][-1]
        return None if last.tool_calls else {"messages": [AIMessage("Signed.", id=last.id)]}

    async with _serving(store, middleware=[sign]) as client:
        channel = await _converse(client, turns)
        return await timed(lambda: client.get(f"/channels/{channel}"))


async def _up_and_down(store: str, size: int) -> float:
    chunk = secrets.token_bytes(50_000)

    async def chunks() -> AsyncIterator[bytes]:
        for _ in range(size // len(chunk)):
            yield chunk

    async with _serving(store) as client:

        async def move() -> None:
            path = f"/channels/{secrets.token_hex(8)}/files"
            file = (await client.put(f"{path}?name=a.pdf", content=chunks())).json()
            async with client.stream("GET", f"{path}/{file['id']}") as response:
                assert sum([len(piece) async for piece in response.aiter_raw()]) == size

        return await timed(move, 9)


async def edits_and_files(scale: float) -> list[Row]:
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as redis,
        PostgresServer(fsync=True) as postgres,
    ):
        sqlite = f"sqlite:///{folder}/chat.db"
        sizes = (20, 200)
        rows = [
            growth_row(
                "Regenerating the last of 20 and 200 turns (SQLite)",
                *[await _regenerating(sqlite, turns) for turns in sizes],
            ),
            growth_row(
                "The same with a checkpointer",
                *[await _regenerating(sqlite, n, checkpointer=InMemorySaver()) for n in sizes],
            ),
            growth_row(
                "The transcript of 20 and 200 turns that each withdrew text (SQLite)",
                *[await _reopening_withdrawn(sqlite, turns) for turns in sizes],
            ),
        ]
        for label, store in [
            ("memory", "memory://"),
            ("SQLite", sqlite),
            ("Redis", redis.url),
            ("Postgres", postgres.url),
        ]:
            times = [await _up_and_down(store, size) for size in (2_000_000, 20_000_000)]
            rows.append(growth_row(f"Uploading and downloading 2 and 20 MB ({label})", *times))
    return rows
