"""How long text is held back, so that deltas can be merged under load."""

import time
from collections import deque
from collections.abc import Callable

from thinkwire.log import timers

QUIET_WINDOW = 0.016
"""One frame of a 60 Hz screen: merging within it can't be seen."""
BUSY_WINDOW = 0.1
"""The longest that text is held back."""
_WINDOW_PER_DELIVERY = 25e-6
"""The window for a load of one delivery a second; 4,000 a second reach the busy window."""
_LOAD_SAMPLE = 0.1
_HALF_LIFE = 1.0
"""The window narrows slowly, since a process that has stalled looks idle just when it is not."""


class Pacer:
    """Sets the merge window from the offered load, and releases all held text on one timer."""

    def __init__(self, flush: Callable[[], None]) -> None:
        self._flush = flush
        self._window = QUIET_WINDOW
        self._deliveries = 0
        self._sampled_at = time.monotonic()
        self._releases: deque[Callable[[], None]] = deque()
        self._armed_until = 0.0

    def count(self, deliveries: int) -> None:
        self._deliveries += deliveries

    def window(self, now: float) -> float:
        elapsed = now - self._sampled_at
        if elapsed >= _LOAD_SAMPLE:
            wanted = self._deliveries / elapsed * _WINDOW_PER_DELIVERY
            fading = self._window * 0.5 ** (elapsed / _HALF_LIFE)
            self._window = min(max(wanted, fading, QUIET_WINDOW), BUSY_WINDOW)
            self._deliveries = 0
            self._sampled_at = now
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
