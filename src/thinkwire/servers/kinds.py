"""Finding the server that runs this event loop. ASGI gives a mounted app no word of its exit."""

import asyncio
import signal
import sys
import threading
from collections.abc import Callable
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
    if "hypercorn" not in sys.modules:
        return None
    frames = filter(None, (getattr(t.get_coro(), "cr_frame", None) for t in asyncio.all_tasks()))
    names: dict[str, Any] = next(
        (f.f_locals for f in frames if f.f_code.co_name == "worker_serve"), {}
    )
    tasks = names.get("server_tasks")
    if tasks is None:
        return None
    # One of the tasks is ours, and each of the others is a connection.
    return Server(names["context"].terminated.is_set, lambda: len(tasks) > 1, tasks)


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
