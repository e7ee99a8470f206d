"""Hands what this process has stored to the user's `on_event`, where no run waits for it."""

import asyncio
import inspect
import logging
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import wait
from functools import partial
from queue import SimpleQueue

from thinkwire import events as ev
from thinkwire.log.batches import Batch

logger = logging.getLogger("thinkwire")

_MOST_WAITING = 100_000
_FLUSH_SECONDS = 5
_POLL_SECONDS = 0.5

type OnStored = Callable[[ev.Event, str], object]
"""Takes an event and its channel's key. It may return something to await."""
type _Waiting = SimpleQueue[tuple[str, Batch] | threading.Event]


class EventHook:
    """One call at a time, in the order of storing."""

    def __init__(self, function: OnStored) -> None:
        self._function = function
        self._loop: asyncio.AbstractEventLoop | None = None
        self._waiting: _Waiting = SimpleQueue()
        self._process: int | None = None
        """Whose thread serves the queue."""
        self._is_dropping = False

    def note_loop(self) -> None:
        """An async hook belongs on the app's loop, to which its clients are tied."""
        if not (self._loop and self._loop.is_running()):  # A job's loop must not take its place.
            self._loop = asyncio._get_running_loop()

    def on_stored(self, key: str, batch: Batch) -> None:
        """Only the flusher calls it, and never from two threads at once."""
        batch = batch.without_deltas()
        if not any(batch.entries):
            return
        if self._process != os.getpid():
            self._process = os.getpid()
            self._waiting = SimpleQueue()
            serve = partial(self._serve, self._waiting)
            threading.Thread(target=serve, name="thinkwire-on-event", daemon=True).start()
        was_dropping = self._is_dropping
        self._is_dropping = self._waiting.qsize() >= _MOST_WAITING
        if not self._is_dropping:
            self._waiting.put((key, batch))
        elif not was_dropping:
            logger.error("on_event is %d writes behind, and is missing events.", _MOST_WAITING)

    def close(self) -> None:
        """Wait for the calls that are due, unless that would block the loop that they need."""
        if self._process == os.getpid():
            self._process = None
            self._waiting.put(is_done := threading.Event())
            is_on_its_loop = self._loop and self._loop is asyncio._get_running_loop()
            if not (is_on_its_loop or is_done.wait(_FLUSH_SECONDS)):
                logger.error("on_event is still behind at the hub's close, and may miss events.")

    def _serve(self, waiting: _Waiting) -> None:
        while not isinstance(stored := waiting.get(), threading.Event):
            key, batch = stored
            for event in batch.events():
                try:
                    if inspect.isawaitable(result := self._function(event, key)):
                        self._await(result)
                except BaseException:  # Even a cancellation, or no later event would be served.
                    logger.exception("on_event failed on a %s event.", event.type)
        stored.set()

    def _await(self, result: Awaitable[object]) -> None:
        async def finish() -> None:
            await result

        loop = self._loop
        if loop is None or not loop.is_running():
            asyncio.run(finish())
            return
        call = asyncio.run_coroutine_threadsafe(finish(), loop)
        while loop.is_running() and not call.done():
            wait([call], _POLL_SECONDS)
        call.result(timeout=0)
