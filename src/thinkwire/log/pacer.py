"""When a run's events are written: at once or, if the CPU is short, merged.

The sign of a shortage is a slow pass of the event loop over the work that is ready. Unlike the use
of CPU, that also shows where a container's limit leaves the process less than a core.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from thinkwire.log import timers

QUIET_WINDOW = 0.004
"""Tokens that are closer than this come in a clump, and would reach the same frame of a screen."""
BUSY_WINDOW = 0.1
"""The longest that text is held back."""

_SLOW_PASS_SECONDS = 0.002
_MOST_WIDENING = 0.02
"""For one pass, so that a pause of the garbage collector doesn't count as lasting load."""
_LOST_CALL_SECONDS = 1
"""A loop that has not called us back by then is blocked or closed."""


class MergeWindow:
    """It widens by the time that the loop spends in slow passes, and narrows by all other time."""

    def __init__(self) -> None:
        self.seconds = QUIET_WINDOW
        self._counted_to = time.monotonic()
        self._pass_began = -math.inf

    def measure(self) -> None:
        """Time the loop's next pass, and those that follow for as long as they are slow."""
        now = time.monotonic()
        if now - self._pass_began > _LOST_CALL_SECONDS:
            self._change(self._counted_to - now, now)
            if loop := asyncio._get_running_loop():
                self._pass_began = now
                loop.call_soon(self._after_pass, now)

    def _after_pass(self, began: float) -> None:
        if began == self._pass_began:
            self._pass_began = -math.inf
            now = time.monotonic()
            if now - began >= _SLOW_PASS_SECONDS:
                self._change(min(now - began, _MOST_WIDENING), now)
                self.measure()

    def _change(self, by: float, now: float) -> None:
        self.seconds = min(max(self.seconds + by, QUIET_WINDOW), BUSY_WINDOW)
        self._counted_to = now


class Pacer:
    """Safe from any thread. It prefers the caller's event loop, which spares a thread switch."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self.window = MergeWindow()
        self._flush = flush
        self._releases: deque[Callable[[], None]] = deque()
        # Times and not flags, since a loop may close without making the call that it owes.
        self._flush_due = 0.0
        self._tick_due = 0.0
        self._ticked_at = 0.0
        self._is_watching = False

    def flush_soon(self, now: float) -> None:
        """Flush after this pass of the loop, so that all of its tokens share one write."""
        loop = asyncio._get_running_loop()
        if loop is None:
            self._flush_now()
        elif now >= self._flush_due:
            self._flush_due = now + BUSY_WINDOW
            loop.call_soon(self._flush_now)
            self._watch_the_loop()

    def hold(self, release: Callable[[], None], until: float) -> None:
        """Call `release` at the next tick, which is due by `until` unless one is armed already."""
        self._releases.append(release)
        now = time.monotonic()
        if now >= self._tick_due:
            self._tick_due = until
            clock = asyncio._get_running_loop() or timers
            clock.call_later(until - now, partial(self._tick_as_planned, until))
        self._watch_the_loop()

    def _tick_as_planned(self, due: float) -> None:
        if due == self._tick_due:  # If it is late, the next one may be armed already.
            self._tick_due = 0
        self._tick()

    def _watch_the_loop(self) -> None:
        """It may be about to block, as it does for a sync `invoke` in a notebook."""
        if not self._is_watching:
            self._is_watching = True
            timers.call_later(BUSY_WINDOW, self._tick_if_overdue)

    def _tick_if_overdue(self) -> None:
        wait = self._ticked_at + BUSY_WINDOW - time.monotonic()
        if wait > 0:
            timers.call_later(wait, self._tick_if_overdue)
        else:
            self._is_watching = False
            self._tick()

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        with suppress(IndexError):  # The loop and the timers' thread may tick at once.
            for _ in range(len(self._releases)):
                self._releases.popleft()()
        self._flush_now()

    def _flush_now(self) -> None:
        self._flush_due = 0
        self._flush()
        self.window.measure()  # The next pass has the readers that the flush woke.
