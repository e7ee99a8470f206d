"""Ending runs in good order when the process is about to exit.

A mounted app gets no lifespan, and uvicorn runs a host's only after every stream has closed.
It does wait for the tasks in its own set, though, so one of ours goes there.
"""

import asyncio
import os
import signal
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import cache
from multiprocessing.util import Finalize
from typing import Any

from thinkwire.errors import RunCancelled
from thinkwire.runs.worker import Worker, workers

_POLL_SECONDS = 0.1
_LAST_WORDS_SECONDS = 1.0

streams: set[Callable[[], None]] = set()
"""What ends each open stream. They stay open while runs drain, to carry those runs' ends."""

_served: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Worker]] = weakref.WeakKeyDictionary()


def _halt(worker: Worker, *, only_waiting: bool = False) -> None:
    for run in list(worker.runs):
        if run.waiting or not only_waiting:
            run.halt(RunCancelled("The server shut down before the run finished.", "shutdown"))


def close(worker: Worker) -> None:
    """End every run now, and flush. Blocks."""
    _halt(worker)
    for run in list(worker.runs):
        run.finish(None)
    worker.pump.close()


async def drain(worker: Worker) -> None:
    """Give live runs the grace period, end the rest, and flush."""
    worker.draining = True
    try:
        deadline = time.monotonic() + worker.grace
        while worker.runs and time.monotonic() < deadline:
            # Nobody can be expected to answer in the time that is left.
            _halt(worker, only_waiting=True)
            await asyncio.sleep(0.02)
        _halt(worker)
        while worker.runs and time.monotonic() < deadline + _LAST_WORDS_SECONDS:
            await asyncio.sleep(0.02)
        # Not the default pool, which sync tools may have filled.
        with ThreadPoolExecutor(1) as pool:
            await asyncio.wrap_future(pool.submit(close, worker))
    finally:
        worker.draining = False


def watch_for_shutdown(worker: Worker | None = None) -> None:
    """Flush at exit; and drain before that, if it is uvicorn's loop that we are on."""
    _close_when_process_ends(os.getpid())
    server: Any = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    loop = asyncio._get_running_loop()
    # Signal handlers belong to the main thread, so a loop there is the server's.
    on_its_loop = loop and threading.current_thread() is threading.main_thread()
    if not (loop and on_its_loop and hasattr(server, "server_state")):
        return
    if server not in _served:
        _served[server] = weakref.WeakSet()
        task = loop.create_task(_drain_on_exit(server), context=Context())
        server.server_state.tasks.add(task)
        task.add_done_callback(server.server_state.tasks.discard)
    if worker:
        _served[server].add(worker)


async def _drain_on_exit(server: Any) -> None:
    # Not `should_exit`: a lame-duck period or a request limit changes when uvicorn really stops.
    while not server.started or any(listener.is_serving() for listener in server.servers):
        await asyncio.sleep(_POLL_SECONDS)
    await asyncio.gather(*map(drain, _served[server]))
    await asyncio.sleep(_POLL_SECONDS)
    for end_stream in list(streams):
        end_stream()


@cache
def _close_when_process_ends(pid: int) -> None:
    # Not `atexit`, which a child of `multiprocessing` skips. This runs in either.
    Finalize(None, _close_all, exitpriority=0)


def _close_all() -> None:
    for worker in list(workers):
        close(worker)
