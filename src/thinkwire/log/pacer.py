"""How long text is held back, so that deltas can be merged when the CPU is short."""

import time
from collections import deque
from collections.abc import Callable

from thinkwire.log import timers

QUIET_WINDOW = 0.004
"""Tokens that are closer than this come in a clump, and would reach the same frame of a screen."""
BUSY_WINDOW = 0.1
"""The longest that text is held back."""
_QUIET_CPU = 0.88
_BUSY_CPU = 0.99
"""Shares of one core, since Python code uses no more. The window widens between the two."""
_SAMPLE_SECONDS = 0.05
_SAMPLE_WEIGHT = 0.3
"""However long a sample took, so that one pause of the garbage collector doesn't pass for load."""


class Pacer:
    """Sets the merge window from the process's use of CPU, and releases held text on one timer."""

    def __init__(
        self, flush: Callable[[], None], cpu_clock: Callable[[], float] = time.process_time
    ) -> None:
        self._flush = flush
        self._cpu_clock = cpu_clock
        self._window = QUIET_WINDOW
        self._cpu_share = 0.0
        self._sampled_at = time.monotonic()
        self._sampled_cpu = cpu_clock()
        self._releases: deque[Callable[[], None]] = deque()
        self._armed_until = 0.0

    def window(self, now: float) -> float:
        elapsed = now - self._sampled_at
        if elapsed >= _SAMPLE_SECONDS:
            cpu = self._cpu_clock()
            share = min((cpu - self._sampled_cpu) / elapsed, 1)
            self._cpu_share += (share - self._cpu_share) * _SAMPLE_WEIGHT
            pressure = (self._cpu_share - _QUIET_CPU) / (_BUSY_CPU - _QUIET_CPU)
            self._window = min(max(pressure * BUSY_WINDOW, QUIET_WINDOW), BUSY_WINDOW)
            self._sampled_at = now
            self._sampled_cpu = cpu
        return self._window

    def hold(self, release: Callable[[], None], until: float) -> None:
        """Call `release` at the next tick, which is due by `until` unless one is armed already."""
        self._releases.append(release)
        now = time.monotonic()
        # A time rather than a flag, so that a timer lost in a fork is soon replaced.
        if now >= self._armed_until:
            self._armed_until = until
            timers.call_later(until - now, self._tick)

    def _tick(self) -> None:
        for _ in range(len(self._releases)):
            self._releases.popleft()()
        self._flush()
