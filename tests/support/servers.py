"""Real servers on free loopback ports, and a client that reads them with a real SSE parser."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest
import uvicorn
from httpx_sse import aconnect_sse

from thinkwire.events import decode

ROOT = Path(__file__).parents[2]


def needed(found, name, install):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"Needs {name}: {install}")
    return found


def program(name, install):
    return needed(shutil.which(name), name, install)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self):
        yield  # They are pytest's.


@asynccontextmanager
async def serving(app, port=0):
    """Uvicorn on the test's own event loop. Gives a client for it."""
    listener = socket.create_server(("127.0.0.1", port))
    server = _Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    task = asyncio.create_task(server.serve([listener]))
    try:
        while not server.started:
            await asyncio.sleep(0.002)
        async with client_for(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client
    finally:
        server.should_exit = True
        while not task.done():  # A browser may connect again before the server has noticed.
            for connection in list(server.server_state.connections):
                connection.transport.abort()
            await asyncio.wait([task], timeout=0.02)
        await task


def client_for(url, **options):
    limits = httpx.Limits(max_connections=None)
    return httpx.AsyncClient(
        base_url=url, timeout=20, trust_env=False, verify=False, limits=limits, **options
    )


@contextmanager
def process(command, port=None, env=None, **options):
    """A child process, once it listens on `port`. It is killed on the way out."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(env or {})}
    with subprocess.Popen(list(map(str, command)), env=environment, **options) as child:
        try:
            deadline = time.monotonic() + 60
            while port and not listens(port):
                assert child.poll() is None and time.monotonic() < deadline, f"{command} failed"
                time.sleep(0.02)
            child.port, child.url = port, f"http://127.0.0.1:{port}"
            yield child
        finally:
            with suppress(psutil.Error):
                for helper in psutil.Process(child.pid).children() if child.poll() is None else ():
                    helper.kill()
            child.kill()


def uvicorn_process(target, *flags, port=None, **options):
    port = port or free_port()
    command = [sys.executable, "-m", "uvicorn", target, "--port", port, "--log-level", "warning"]
    return process([*command, *flags], port, **options)


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Stream:
    def __init__(self, source):
        self.response = source.response
        self._frames = source.aiter_sse()
        self.events = []
        self.cursor = None

    async def until(self, kind, nth=1):
        """Read on to the nth event of a type, and return it."""
        async with asyncio.timeout(30):
            async for frame in self._frames:
                if frame.data:
                    assert frame.event == "message"
                    event = decode(frame.data.encode())
                    self.cursor = event.cursor = frame.id
                    self.events.append(event)
                    nth -= event.type == kind
                    if not nth:
                        return event
        raise AssertionError(f"The stream ended before {kind}.")


@asynccontextmanager
async def listening(client, channel="c", *, cursor=None, prefix="", headers=(), **options):
    headers = dict(headers) | ({"Last-Event-ID": cursor} if cursor else {})
    url = f"{prefix}/channels/{channel}/events"
    async with aconnect_sse(client, "GET", url, headers=headers, **options) as source:
        assert source.response.status_code == 200
        stream = Stream(source)
        try:
            yield stream
        finally:
            await stream._frames.aclose()


async def send(client, text="hi", channel="c", **fields):
    response = await client.post(f"/channels/{channel}/messages", json={"text": text, **fields})
    assert response.status_code == 202, response.text
    return response.json()["run_id"]


async def reply(client, question, answer, channel="c"):
    body = {"question_id": question.question_id, "answer": answer}
    return await client.post(f"/channels/{channel}/answers", json=body)


@asynccontextmanager
async def stalled_reader(client, path="/channels/c/events"):
    """A connection that asks for a stream, and reads nothing until the test does."""
    with socket.socket() as raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        raw.connect(("127.0.0.1", client.base_url.port))
        raw.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        yield raw
