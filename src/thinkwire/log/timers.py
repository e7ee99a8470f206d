"""Timers on one thread, so that none depends on an agent's event loop."""

import heapq
import logging
import os
import threading
import time
from collections.abc import Callable

logger = logging.getLogger("thinkwire")

_LOCK_RETRY_SECONDS = 0.002


class Timer:
    __slots__ = ("callback", "due")

    def __init__(self, due: float, callback: Callable[[], object]) -> None:
        self.due = due
        self.callback: Callable[[], object] | None = callback

    def __lt__(self, other: Timer) -> bool:
        return self.due < other.due

    def cancel(self) -> None:
        self.callback = None


class _Timers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._heap: list[Timer] = []
        self._compact_at = 64
        self._changed = threading.Condition()
        self._started = False

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Run a callback that does not block."""
        timer = Timer(time.monotonic() + seconds, callback)
        with self._changed:
            if len(self._heap) >= self._compact_at:
                self._heap = sorted(waiting for waiting in self._heap if waiting.callback)
                self._compact_at = 2 * len(self._heap) + 64
            heapq.heappush(self._heap, timer)
            if not self._started:
                self._started = True
                threading.Thread(target=self._run, name="thinkwire-timers", daemon=True).start()
            elif self._heap[0] is timer:
                self._changed.notify()
        return timer

    def _run(self) -> None:
        while True:
            try:
                self._fire_next()
            except Exception:
                logger.exception("A timer failed.")

    def _fire_next(self) -> None:
        with self._changed:
            while not self._heap or self._heap[0].due > time.monotonic():
                wait = self._heap[0].due - time.monotonic() if self._heap else 3600
                self._changed.wait(min(wait, 3600))
            callback = heapq.heappop(self._heap).callback
        if callback:
            callback()


_timers = _Timers()
call_later = _timers.call_later


def call_with_lock(lock: threading.RLock, callback: Callable[[], object]) -> None:
    """Run a callback as soon as a lock is free. Waiting for it would hold up every other timer."""

    def attempt() -> None:
        if not lock.acquire(blocking=False):
            call_later(_LOCK_RETRY_SECONDS, attempt)
            return
        try:
            callback()
        finally:
            lock.release()

    call_later(0, attempt)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_timers.reset)
