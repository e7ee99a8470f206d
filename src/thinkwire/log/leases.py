"""The timing of leases: when a worker renews one, when it is sure of one, and when one is lost."""

import time
from dataclasses import dataclass

from thinkwire.log.state import Lease, State

_RECOVERY_SECONDS = 3.0


@dataclass(frozen=True, slots=True)
class Moment:
    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> Moment:
        return cls(time.monotonic(), time.time())

    def elapsed(self) -> float:
        # The monotonic clock stands still while a machine sleeps, and the other can be set back.
        return max(time.monotonic() - self.monotonic, time.time() - self.wall)


@dataclass(frozen=True, slots=True)
class StoreClock:
    """The store's time, from a reading that was taken between `asked` and `answered`."""

    reading: float
    asked: Moment
    answered: Moment

    def earliest(self) -> float:
        return self.reading + time.monotonic() - self.answered.monotonic

    def latest(self) -> float:
        return self.reading + self.asked.elapsed()


class Leases:
    """A run's worker judges by the latest that the time can be, and any other by the earliest."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.term = seconds * 0.8
        """Short enough that a death is also noticed and announced within `seconds`."""
        self.check_interval = min(seconds / 10, 1)
        self._excused_until = 0.0

    def needs_renewal(self, lease: Lease, clock: StoreClock) -> bool:
        return lease.until - clock.latest() <= self.term * 0.7

    def is_sure(self, lease: Lease, clock: StoreClock) -> bool:
        """Whether it will hold for long enough to write a checkpoint."""
        return lease.until - clock.latest() > self.term * 0.1

    def lapsed(self, state: State, now: float) -> list[str]:
        is_excused = time.monotonic() < self._excused_until
        return [
            run_id
            for run_id, lease in state.runs.items()
            if lease.lost or (lease.until <= now and not is_excused)
        ]

    def excuse_lapses(self) -> None:
        """Nobody could renew while the store was failing, so give them a moment to."""
        self._excused_until = time.monotonic() + min(_RECOVERY_SECONDS, self.seconds)
