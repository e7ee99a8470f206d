"""Finding the server that runs this event loop. ASGI gives a mounted app no word of its exit."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any


@dataclass
class Server:
    is_stopping: Callable[[], bool]
    has_connections: Callable[[], bool]
    awaited_tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    """It does not exit before these are done."""


def current_server() -> tuple[object, Callable[[], Server | None]] | None:
    """Something that lives as long as the server, and a function to call once for that."""
    loop = asyncio._get_running_loop()
    # Signal handlers belong to the main thread, so a loop there is the server's.
    if not (loop and threading.current_thread() is threading.main_thread()):
        return None
    uvicorn = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if hasattr(uvicorn, "server_state"):
        return uvicorn, partial(_uvicorn, uvicorn)
    return loop, lambda: _hypercorn() or _granian()


def _uvicorn(server: Any) -> Server:
    # Not `should_exit`: a lame-duck period or a request limit changes when uvicorn really stops.
    return Server(
        lambda: server.started and not any(listener.is_serving() for listener in server.servers),
        lambda: bool(server.server_state.connections),
        server.server_state.tasks,
    )


def _hypercorn() -> Server | None:
    """Its workers get no signal, and all that they know is in one function's variables."""
    names = _variables_of_running("worker_serve") if "hypercorn" in sys.modules else {}
    if "context" not in names:
        return None
    stopping = names["context"].terminated
    announce = stopping.set
    closings: list[asyncio.Task[None]] = []
    server = Server(stopping.is_set, lambda: not all(closing.done() for closing in closings))

    async def announce_and_wait() -> None:
        """Hypercorn cuts every connection as soon as this returns."""
        await announce()
        for listener in names["servers"]:
            # Begun first, since uvloop's `wait_closed` returns at once after `close`.
            closings.append(asyncio.create_task(listener.wait_closed(), eager_start=True))
            listener.close()
        await asyncio.wait(server.awaited_tasks, timeout=names["config"].graceful_timeout)

    stopping.set = announce_and_wait
    return server


def _variables_of_running(coroutine: str) -> Mapping[str, Any]:
    # Our own task's graph would hold these frames in a cycle, and with them the whole request.
    others = asyncio.all_tasks() - {asyncio.current_task()}
    graphs = filter(None, map(asyncio.capture_call_graph, others))
    frames = (entry.frame for graph in graphs for entry in graph.call_stack)
    return next((frame.f_locals for frame in frames if frame.f_code.co_name == coroutine), {})


def _granian() -> Server | None:
    """The event loop hears of a signal by itself, so Python's handler is free to be wrapped."""
    if "granian._signals" not in sys.modules:
        return None
    received: list[int] = []

    def note(earlier: Any, number: int, frame: object) -> None:
        received.append(number)
        earlier(number, frame)

    for number in (signal.SIGINT, signal.SIGTERM):
        if callable(earlier := signal.getsignal(number)):
            signal.signal(number, partial(note, earlier))
    return Server(lambda: bool(received), lambda: True)
