"""Ending in good order when the server or the process is about to exit.

A mounted app gets no lifespan, and uvicorn runs a host's only after every stream has closed.
It does wait for the tasks in its own set, though, so one of ours goes there.
"""

import asyncio
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import Context
from functools import cache
from multiprocessing.util import Finalize
from typing import Any, Protocol

_POLL_SECONDS = 0.1


class Closable(Protocol):
    def refusing_turns(self) -> AbstractContextManager[None]: ...

    async def drain(self) -> None: ...

    def close(self) -> None: ...


_in_process: weakref.WeakSet[Closable] = weakref.WeakSet()
_by_server: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Closable]] = weakref.WeakKeyDictionary()
_stream_enders: set[Callable[[], None]] = set()


def close_at_exit(closable: Closable) -> None:
    """Close it when the process ends. If we are on uvicorn's loop, drain it before that."""
    _watch_process(os.getpid())
    _in_process.add(closable)
    served = _watch_uvicorn()
    if served is not None:
        served.add(closable)


@contextmanager
def open_stream(end: Callable[[], None]) -> Iterator[None]:
    """Streams stay open while runs drain, to carry those runs' ends. Then `end` is called."""
    _watch_uvicorn()
    _stream_enders.add(end)
    try:
        yield
    finally:
        _stream_enders.discard(end)


def _watch_uvicorn() -> weakref.WeakSet[Closable] | None:
    server: Any = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    loop = asyncio._get_running_loop()
    # Signal handlers belong to the main thread, so a loop there is the server's.
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not (loop and is_main_thread and hasattr(server, "server_state")):
        return None
    if server not in _by_server:
        _by_server[server] = weakref.WeakSet()
        task = loop.create_task(_drain_on_exit(server), context=Context())
        server.server_state.tasks.add(task)
        task.add_done_callback(server.server_state.tasks.discard)
    return _by_server[server]


async def _drain_on_exit(server: Any) -> None:
    # Not `should_exit`: a lame-duck period or a request limit changes when uvicorn really stops.
    while not server.started or any(listener.is_serving() for listener in server.servers):
        await asyncio.sleep(_POLL_SECONDS)
    with ExitStack() as until_the_last_request:
        for closable in _by_server[server]:
            until_the_last_request.enter_context(closable.refusing_turns())
        await asyncio.gather(*(closable.drain() for closable in _by_server[server]))
        await asyncio.sleep(_POLL_SECONDS)
        while server.server_state.connections:
            for end_stream in list(_stream_enders):
                end_stream()
            await asyncio.sleep(_POLL_SECONDS)


@cache
def _watch_process(pid: int) -> None:
    # Not `atexit`, which a child of `multiprocessing` skips. This runs in either.
    Finalize(None, _close_all, exitpriority=0)


def _close_all() -> None:
    for closable in list(_in_process):
        closable.close()
