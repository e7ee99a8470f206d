"""Limits on a run, and the counting that enforces them."""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from thinkwire.errors import GuardrailExceeded

_LONGEST_CYCLE = 4
_COUNTED = ("max_llm_calls", "max_tool_calls", "max_total_tokens", "max_events")


@dataclass(frozen=True)
class Guardrails:
    """Limits for one run. Each is off unless it is set."""

    max_llm_calls: int | None = None
    max_tool_calls: int | None = None
    max_total_tokens: int | None = None
    max_events: int | None = None
    """Tokens and reasoning don't count."""
    max_duration: float | None = None
    """Seconds. The clock stands still while a question is open."""
    stop_on_loop: bool = False
    """A loop always gives a warning. With this it also aborts the run."""
    loop_repetitions: int = 3
    loop_exempt: Collection[str] = ()
    """Tools that may repeat, such as one that polls."""

    def __post_init__(self) -> None:
        for name in (*_COUNTED, "max_duration"):
            value = getattr(self, name)
            if value is not None and not (type(value) in (int, float) and value >= 0):
                raise ValueError(f"{name} must be a number of at least 0, or None, not {value!r}.")
        if not (type(self.loop_repetitions) is int and self.loop_repetitions >= 2):
            raise ValueError(f"loop_repetitions must be 2 or more, not {self.loop_repetitions!r}.")
        if isinstance(self.loop_exempt, str):
            object.__setattr__(self, "loop_exempt", (self.loop_exempt,))


class Budget:
    def __init__(self, guardrails: Guardrails) -> None:
        self._guardrails = guardrails
        self._spent = dict.fromkeys(_COUNTED, 0)

    def spend(self, limit: str, amount: int = 1) -> None:
        self._spent[limit] += amount

    def spent_against_limits(self) -> dict[str, int]:
        return {
            limit: amount
            for limit, amount in self._spent.items()
            if getattr(self._guardrails, limit) is not None
        }

    def has_spent(self, limit: str) -> bool:
        return self._spent[limit] > 0

    def overdraft(self, limit: str, wanted: int) -> GuardrailExceeded | None:
        """What to raise if `wanted` more would pass the limit."""
        threshold = getattr(self._guardrails, limit)
        actual = self._spent[limit] + wanted
        if threshold is not None and actual > threshold:
            return GuardrailExceeded(limit, threshold, actual)
        return None


@dataclass(slots=True)
class Invocation:
    tool: str
    args: Any
    result: Any = None
    done: bool = False

    def repeats(self, other: Invocation) -> bool:
        try:
            return bool(self == other)
        except Exception:  # Arrays, for one, refuse to be compared.
            return False


class LoopWatch:
    """One agent's tool calls, in the order that they started, since parallel ones end in any."""

    def __init__(self, repetitions: int) -> None:
        self._repetitions = repetitions
        self._running: deque[Invocation] = deque()
        self._recent: deque[Invocation] = deque(maxlen=_LONGEST_CYCLE)
        self._streaks = dict.fromkeys(range(1, _LONGEST_CYCLE + 1), 0)
        """For each length, how many calls in a row have repeated the one that far back."""
        self._looping = False

    def begin(self, tool: str, args: Any) -> Invocation:
        self._running.append(Invocation(tool, args))
        return self._running[-1]

    def finish(self, invocation: Invocation, result: Any) -> list[str] | None:
        """The tools of a loop, if this call reveals one. Each loop is reported once."""
        invocation.result = result
        invocation.done = True
        found = None
        while self._running and self._running[0].done:
            cycle = self._record(self._running.popleft())
            if cycle and not self._looping:
                found = cycle
            self._looping = cycle is not None
        return found

    def _record(self, call: Invocation) -> list[str] | None:
        for length, streak in self._streaks.items():
            repeats = length <= len(self._recent) and call.repeats(self._recent[-length])
            self._streaks[length] = streak + 1 if repeats else 0
        self._recent.append(call)
        for length, streak in self._streaks.items():
            if streak >= length * (self._repetitions - 1):
                return [recent.tool for recent in list(self._recent)[-length:]]
        return None


class Loops:
    """A watch for each agent in a run: by the tool that it is inside, then by its branch."""

    def __init__(self, repetitions: int) -> None:
        self._repetitions = repetitions
        self._watches: dict[object, dict[object, LoopWatch]] = {}

    def watch(self, inside: object, branch: tuple[int, ...]) -> LoopWatch:
        # One agent after another may loop too, so only side-by-side branches are kept apart.
        turns_taken = tuple((depth, index) for depth, index in enumerate(branch) if index)
        watches = self._watches.setdefault(inside, {})
        if turns_taken not in watches:
            watches[turns_taken] = LoopWatch(self._repetitions)
        return watches[turns_taken]

    def forget(self, inside: object) -> None:
        self._watches.pop(inside, None)
