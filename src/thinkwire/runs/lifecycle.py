"""A run's life in this process: its phases, and the one table that moves it between them.

    RUNNING -> DOOMED -> HALTED -> UNWINDING
       |          |         |          |
       +----------+----+----+----------+
                       v
                   RETURNED -> ENDED

A run is halted by a stop, a guardrail, a shutdown or the loss of its lease. Its code may go on for
a while after that, so being halted and having returned are different things.
"""

import enum
import threading

from thinkwire.errors import RunHalted


class Phase(enum.Enum):
    RUNNING = "Its code runs, and its events go out."
    DOOMED = "A shared thread has seen that it must halt, and may not wait for the channel's lock."
    HALTED = "Its steps and questions are closed. No more events go out."
    UNWINDING = "The reason for the halt has been raised into its code."
    RETURNED = "Its code has returned, and its end is queued."
    ENDED = "Its end is stored, or it never began."


class Trigger(enum.Enum):
    DOOM = enum.auto()
    HALT = enum.auto()
    RAISE = enum.auto()
    RETURN = enum.auto()
    END = enum.auto()


TRANSITIONS = {
    (Phase.RUNNING, Trigger.DOOM): Phase.DOOMED,
    (Phase.RUNNING, Trigger.HALT): Phase.HALTED,
    (Phase.DOOMED, Trigger.HALT): Phase.HALTED,
    (Phase.HALTED, Trigger.RAISE): Phase.UNWINDING,
    (Phase.RUNNING, Trigger.RETURN): Phase.RETURNED,
    (Phase.DOOMED, Trigger.RETURN): Phase.RETURNED,
    (Phase.HALTED, Trigger.RETURN): Phase.RETURNED,
    (Phase.UNWINDING, Trigger.RETURN): Phase.RETURNED,
    (Phase.RETURNED, Trigger.END): Phase.ENDED,
}


class Lifecycle:
    """Safe from any thread. Whoever makes a transition does the work that goes with it."""

    __slots__ = ("_lock", "halt_reason", "phase")

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self.phase = Phase.RUNNING
        self.halt_reason: RunHalted | None = None
        """The first reason stands."""

    def advance(self, trigger: Trigger, reason: RunHalted | None = None) -> bool:
        """Returns false if the table has no such transition, as when another came first."""
        with self._lock:
            following = TRANSITIONS.get((self.phase, trigger))
            if following is None:
                return False
            self.halt_reason = self.halt_reason or reason
            self.phase = following
            return True

    @property
    def has_returned(self) -> bool:
        return self.phase in (Phase.RETURNED, Phase.ENDED)
