"""Contenders as processes, and a client that is cheap enough not to be what is measured."""

import asyncio
import json
import os
import random
import secrets
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import httptools

from benchmarks.figures import Samples
from benchmarks.provider import provider
from benchmarks.workload import TOKEN_LENGTH, expected_text
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from tests.support.servers import free_port, process

PEER_PYTHON = os.environ.get("PEER_PYTHON")
"""For the peers that can't be installed beside us."""
NO_PEER_PYTHON = "Set `PEER_PYTHON` to a Python 3.14 that has the dependency group `peers`"

CORES = sorted(os.sched_getaffinity(0))
_WITH_CHANNELS = ("thinkwire", "thinkwire-postgres", "thinkwire-channels", "recipe-channels")
_LAST_FRAME = (b"-lifecycle-completed", b'"run_end"', b"RUN_FINISHED", b"[DONE]")


class Exchange(asyncio.Protocol):
    """One request. It notes when each piece of the response came, and parses them afterwards."""

    transport: Any

    def __init__(self) -> None:
        self.pieces: list[tuple[float, bytes]] = []
        self.began = asyncio.Event()
        self.ended = asyncio.Event()
        self.sent_at = 0.0
        self._parser = httptools.HttpResponseParser(self)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_headers_complete(self) -> None:
        self.began.set()

    def on_body(self, body: bytes) -> None:
        self.pieces.append((time.monotonic(), body))
        if any(marker in body for marker in _LAST_FRAME):
            self.ended.set()

    def on_message_complete(self) -> None:
        self.ended.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.ended.set()

    @property
    def body(self) -> bytes:
        return b"".join(piece for _, piece in self.pieces)

    async def finish(self) -> Exchange:
        async with asyncio.timeout(180):
            await self.ended.wait()
            # The marker may have come before the rest of its frame.
            while self.pieces and b"data:" in self.body and not self.pieces[-1][1].endswith(b"\n"):
                await asyncio.sleep(0.001)
        self.transport.close()
        return self

    def arrivals(self, tokens: int) -> list[float]:
        """When each token came. Fails unless they make up exactly the expected text."""
        times, parts, rest = [], [], b""
        for at, piece in self.pieces:
            *lines, rest = (rest + piece).split(b"\n")
            for text in filter(None, map(_text_in, lines)):
                parts.append(text)
                times += [at] * (len(text) // TOKEN_LENGTH)
        assert "".join(parts) == expected_text(tokens), self.body[-400:]
        return times


def _text_in(line: bytes) -> str | None:
    if not line.startswith((b"data: {", b"data: [{")):
        return None
    event = json.loads(line[6:])
    if isinstance(event, list):
        return event[0]["content"] if event[0]["type"] == "AIMessageChunk" else None
    if event.get("event") == "on_chat_model_stream":
        return str(event["data"]["chunk"]["content"])
    if event.get("method") == "messages":
        data = event["params"]["data"]
        return (data.get("delta") or data.get("content") or {}).get("text")
    is_text = event.get("type") in ("token", "TEXT_MESSAGE_CONTENT", "text-delta")
    return event.get("text") or event.get("delta") if is_text else None


type Send = Callable[[str], Awaitable[Exchange]]


@dataclass
class Server:
    name: str
    port: int
    pid: int

    async def request(self, path: str, body: Any = None) -> Exchange:
        loop = asyncio.get_running_loop()
        transport, exchange = await loop.create_connection(Exchange, "127.0.0.1", self.port)
        payload = b"" if body is None else json.dumps(body).encode()
        head = f"{'POST' if payload else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(payload)}\r\n\r\n"
        exchange.transport, exchange.sent_at = transport, time.monotonic()
        transport.write(head.encode() + payload)
        return exchange

    async def fetch(self, path: str, body: Any = None) -> bytes:
        return (await (await self.request(path, body)).finish()).body

    async def meters(self) -> dict[str, float]:
        return dict(json.loads(await self.fetch("/meter")))

    async def meter(self, what: str = "cpu") -> float:
        return (await self.meters())[what]

    async def listen(self, channel: str, after: str = "0") -> Exchange:
        stream = await self.request(f"/channels/{channel}/events?after={after}")
        await stream.began.wait()
        return stream

    async def open_page(self, channel: str = "", after: str = "0") -> Send:
        """Do what this contender's page does before its user has typed anything."""
        channel = channel or secrets.token_hex(8)
        if self.name not in _WITH_CHANNELS:
            return partial(self._request_turn, channel)
        stream = await self.listen(channel, after)

        async def send(text: str) -> Exchange:
            sending = await self.request(f"/channels/{channel}/messages", {"text": text})
            stream.sent_at = (await sending.finish()).sent_at
            return await stream.finish()

        return send

    async def turn(self, text: str, channel: str = "", after: str = "0") -> Exchange:
        """One turn, with all the requests and connections that this contender needs for it."""
        return await (await self.open_page(channel, after))(text)

    async def _request_turn(self, channel: str, text: str) -> Exchange:
        message = {"id": secrets.token_hex(8), "role": "user"}
        if "ag-ui" in self.name:
            run = {"threadId": channel, "runId": channel, "messages": [message | {"content": text}]}
            extras: dict[str, Any] = {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
            stream = await self.request("/ag-ui", run | extras)
        elif "ai-sdk" in self.name:
            parts = {"parts": [{"type": "text", "text": text}]}
            stream = await self.request("/ai-sdk", {"id": channel, "messages": [message | parts]})
        elif "use-stream" in self.name:
            stream = await self._turn_of_use_stream(channel, message | {"content": text})
        elif self.name == "aegra":
            value = {"messages": [{"role": "user", "content": text}]}
            run = {"assistant_id": "agent", "input": value, "stream_mode": ["messages-tuple"]}
            stream = await self.request(f"/threads/{channel}/runs/stream", run)
        elif self.name == "langserve":
            value = {"messages": [{"role": "user", "content": text}]}
            stream = await self.request("/stream_events", {"input": value})
        else:
            stream = await self.request("/chat", {"text": text})
        return await stream.finish()

    async def _turn_of_use_stream(self, channel: str, message: dict[str, str]) -> Exchange:
        """That client keeps two streams open."""
        thread = f"/langgraph/threads/{channel}"
        channels = ["lifecycle", "input"]
        watcher = await self.request(f"{thread}/stream/events", {"channels": channels})
        root = {"channels": [*channels, "values", "messages", "tools"], "namespaces": [[]]}
        stream = await self.request(f"{thread}/stream/events", root | {"depth": 1})
        await stream.began.wait()
        command = {"id": 1, "method": "run.start", "params": {"input": {"messages": [message]}}}
        await self.fetch(f"{thread}/commands", command)
        await watcher.finish()
        return stream


@asynccontextmanager
async def running(
    name: str, store: str = "memory://", *, tuned: bool = False, openai: bool = False
) -> AsyncIterator[Server]:
    """A warmed-up contender, with the first core to itself."""
    port = free_port()
    python = PEER_PYTHON if name == "ag-ui-langgraph" else sys.executable
    command = [python, "-m", "benchmarks.contenders", name, port, store]
    async with provider() as url:
        with process(command, port, {"BENCHMARK_PROVIDER": url if openai else ""}) as child:
            server = await warmed_up(name, port, child.pid)
            if tuned:
                await server.fetch("/tune")
            yield server


async def warmed_up(name: str, port: int, pid: int) -> Server:
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), CORES[:1])
    server = Server(name, port, pid)
    for _ in range(5):
        await server.turn("100 0 0")
    return server


@asynccontextmanager
async def field(*labels: str, **options: bool) -> AsyncIterator[dict[str, Server]]:
    """Contenders by label. `thinkwire on sqlite` is one on a store."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stores = {"": "memory://", "sqlite": f"sqlite:///{folder}/chat.db"}
        if any("postgres" in label for label in labels):
            stores["postgres"] = stack.enter_context(PostgresServer(fsync=True)).url
        if any("redis" in label for label in labels):
            stores["redis"] = stack.enter_context(RedisServer(folder)).url
        servers = {}
        for label in labels:
            name, _, store = label.partition(" on ")
            contender = running(name, stores[store], **options)
            servers[label] = await stack.enter_async_context(contender)
        yield servers


async def interleave(
    servers: dict[str, Server], rounds: int, sample: Callable[[Server], Awaitable[float]]
) -> Samples:
    samples: dict[str, list[float]] = {label: [] for label in servers}
    for number in range(max(rounds, 1)):
        for label in random.Random(number).sample(list(servers), len(servers)):
            samples[label].append(await sample(servers[label]))
    return samples
