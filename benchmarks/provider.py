"""An OpenAI-compatible provider on loopback, which plays the workload for the real `ChatOpenAI`."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

import httptools

from benchmarks.workload import TOOLS, schedule

_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"


def _frame(delta: dict[str, Any], finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    chunk = {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}
    return _chunked(f"data: {json.dumps(chunk)}\n\n".encode())


def _chunked(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _plan(messages: list[dict[str, Any]]) -> Iterator[tuple[float, bytes]]:
    yield 0, _HEAD + _frame({"role": "assistant", "content": ""})
    if messages[-1]["role"] == "user":
        for index, name in enumerate(TOOLS):
            function = {"name": name, "arguments": '{"query": "vpn"}'}
            call = {"index": index, "id": f"call_{index}", "type": "function", "function": function}
            yield 0, _frame({"tool_calls": [call]})
        yield 0, _frame({}, "tool_calls")
    else:
        for due, text in schedule(messages[0]["content"]):
            yield due, _frame({"content": text})
        yield 0, _frame({}, "stop")
    yield 0, _chunked(b"data: [DONE]\n\n") + _chunked(b"")


class _Connection(asyncio.Protocol):
    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._parser = httptools.HttpRequestParser(self)
        self._body = b""

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_body(self, body: bytes) -> None:
        self._body += body

    def on_message_complete(self) -> None:
        self._answering = asyncio.create_task(self._answer(json.loads(self._body)["messages"]))
        self._body = b""

    async def _answer(self, messages: list[dict[str, Any]]) -> None:
        for due, frame in _plan(messages):
            if due > time.monotonic():
                await asyncio.sleep(due - time.monotonic())
            self._transport.write(frame)


@asynccontextmanager
async def provider() -> AsyncIterator[str]:
    """It shares the client's process and core. Gives its base URL."""
    server = await asyncio.get_running_loop().create_server(
        _Connection, "127.0.0.1", 0, backlog=4096
    )
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
    finally:
        server.close()
