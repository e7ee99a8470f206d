"""Waking coroutines from whichever thread stored an event."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress


class Wakeup:
    """Like `asyncio.Event` for one waiter, which `wake` can set from any thread."""

    __slots__ = ("_future", "loop")

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._future: asyncio.Future[None] | None = None

    def next(self) -> asyncio.Future[None]:
        """Done at the next wake-up. Those before this call are not remembered."""
        self._future = self.loop.create_future()
        return self._future

    def set(self) -> None:
        """Only on the waiter's loop."""
        if self._future and not self._future.done():
            self._future.set_result(None)


def wake(wakeups: Iterable[Wakeup]) -> None:
    """Set them all, at the cost of one thread switch per event loop."""
    here = asyncio._get_running_loop()
    elsewhere: dict[asyncio.AbstractEventLoop, list[Wakeup]] = {}
    for wakeup in wakeups:
        if wakeup.loop is here:
            wakeup.set()
        else:
            elsewhere.setdefault(wakeup.loop, []).append(wakeup)
    for loop, waiting in elsewhere.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(wake, waiting)
