"""The timer behind `max_duration`."""

import time
from collections.abc import Callable

from thinkwire.log import timers


class Stopwatch:
    """Calls `on_expiry` with the time spent, once it has been running for `limit` seconds."""

    def __init__(self, limit: float | None, on_expiry: Callable[[float], None]) -> None:
        self._limit = limit
        self._on_expiry = on_expiry
        self._spent = 0.0
        self._since = 0.0
        self._timer: timers.Timer | None = None

    @property
    def spent(self) -> float:
        """Always 0 if there is no limit."""
        return self._spent + (time.monotonic() - self._since if self._timer else 0)

    def carry_over(self, seconds: float) -> None:
        self._spent += seconds

    def start(self) -> None:
        if self._limit is not None and self._timer is None:
            self._since = time.monotonic()
            self._timer = timers.call_later(self._limit - self._spent, self._expire)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._spent += time.monotonic() - self._since

    def _expire(self) -> None:
        self._on_expiry(round(self.spent, 3))
