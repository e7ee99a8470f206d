"""Ending in good order when the server or the process is about to exit.

A mounted app gets no lifespan, and servers run a host's only after every stream has closed.
So a task of ours watches the server, and joins those that the server waits for.
"""

import asyncio
import os
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import Context
from functools import cache
from multiprocessing.util import Finalize
from typing import Any, Protocol

from thinkwire.servers.kinds import Server, current_server

_POLL_SECONDS = 0.1


class Closable(Protocol):
    def refusing_turns(self) -> AbstractContextManager[None]: ...

    async def drain(self) -> None: ...

    def close(self) -> None: ...


_in_process: weakref.WeakSet[Closable] = weakref.WeakSet()
_by_server: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Closable]] = weakref.WeakKeyDictionary()
_stream_enders: set[Callable[[], None]] = set()


def close_at_exit(closable: Closable) -> None:
    """Close it when the process ends. If we are on a server's loop, drain it before that."""
    _watch_process(os.getpid())
    _in_process.add(closable)
    served = _watch_server()
    if served is not None:
        served.add(closable)


@contextmanager
def open_stream(end: Callable[[], None]) -> Iterator[None]:
    """Streams stay open while runs drain, to carry those runs' ends. Then `end` is called."""
    _watch_server()
    _stream_enders.add(end)
    try:
        yield
    finally:
        _stream_enders.discard(end)


def _watch_server() -> weakref.WeakSet[Closable] | None:
    found = current_server()
    if found is None:
        return None
    identity, find = found
    if identity not in _by_server:
        closables = _by_server[identity] = weakref.WeakSet()
        if server := find():
            watching = _drain_on_exit(server, closables)
            # Never eager, or a server that is already stopping would find nothing to drain yet.
            task = asyncio.create_task(watching, context=Context(), eager_start=False)
            server.awaited_tasks.add(task)
            task.add_done_callback(server.awaited_tasks.discard)
    return _by_server[identity]


async def _drain_on_exit(server: Server, closables: weakref.WeakSet[Closable]) -> None:
    while not server.is_stopping():
        await asyncio.sleep(_POLL_SECONDS)
    with ExitStack() as until_the_last_request:
        for closable in closables:
            until_the_last_request.enter_context(closable.refusing_turns())
        await asyncio.gather(*(closable.drain() for closable in closables))
        await asyncio.sleep(_POLL_SECONDS)
        while server.has_connections():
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
