"""One run's tree of spans: which are open, and what they have in common."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from langgraph.types import Interrupt

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.attempts import Attempts
from thinkwire.capture.calls import Calls
from thinkwire.capture.failures import Failures
from thinkwire.capture.guardrails import Budget, Guardrails, Loops
from thinkwire.capture.hosts import Host, Life, Observer, Outlet
from thinkwire.capture.replies import Replies
from thinkwire.capture.visibility import Visibility
from thinkwire.errors import TurnMoved

if TYPE_CHECKING:
    from thinkwire.capture.spans import Span

_CLOSED_SPANS = 1024
"""How many ended runs are remembered, for callbacks that outlive their parent."""


class OpenSpans:
    """A channel's open spans. Its handlers share them, so that none reports what another has."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_run_id: dict[int, Span] = {}
        """The LangChain runs that have started and not ended."""


@dataclass(slots=True)
class Interrupted:
    thread_id: str
    """Empty if the graph has no checkpointer."""
    interrupts: dict[str, Interrupt] = field(default_factory=dict)
    refused: dict[str, upstream.RefusedAnswer] = field(default_factory=dict)
    """By the id of the interrupt that has to be asked again."""


class Tree:
    def __init__(
        self,
        host: Host,
        outlet: Outlet,
        life: Life,
        open_spans: OpenSpans,
        visibility: Visibility,
        guardrails: Guardrails,
        *,
        roots_are_steps: bool,
    ) -> None:
        self.host = host
        self.outlet = outlet
        self.life = life
        self.open_spans = open_spans
        self.visibility = visibility
        self.guardrails = guardrails
        self.budget = Budget(guardrails)
        self.failures = Failures(debug=visibility.debug)
        self.calls = Calls()
        self.replies = Replies(outlet, self.failures)
        self.roots_are_steps = roots_are_steps
        self.attempts = Attempts(host.id)
        self.loops = Loops(guardrails.loop_repetitions)
        self.observer: Observer | None = None
        self.caller: asyncio.Task[Any] | None = None
        """The task that made the latest top-level call."""
        self.failure: BaseException | None = None
        """What the latest top-level call raised."""
        self.interrupted: Interrupted | None = None
        self.usage: ev.Usage | None = None
        self._open_roots = 0
        self._running: dict[Span, None] = {}
        self._closed: OrderedDict[int, Span] = OrderedDict()
        self._last_chunk: object = None
        self._last_speaker: Span | None = None

    def observe(self, observer: Observer) -> None:
        self.observer = observer

    def send(self, event: ev.RunEvent) -> None:
        self.budget.spend("max_events")
        self.outlet.send(event)

    def send_aside(self, event: ev.RunEvent) -> None:
        """For an event that no open step vouches for, and that may come after the run is over."""
        if not self.life.halt_reason and not self.life.has_returned:
            self.send(event)

    def warn(self, code: str, message: str, step_id: str | None = None) -> None:
        warning = ev.RunWarning(run_id=self.host.id, step_id=step_id, code=code, message=message)
        self.send_aside(warning)

    def check(self, limit: str, wanted: int = 1) -> None:
        """Halt the run if `wanted` more would pass the limit."""
        if overdraft := self.budget.overdraft(limit, wanted):
            self.host.halt(overdraft)

    def enter(self, span: Span) -> None:
        self.open_spans.by_run_id[span.key] = span
        self._running[span] = None
        if span.parent is None:
            self._open_roots += 1
            self.caller = asyncio.current_task() if asyncio._get_running_loop() else None
            self.failure = None  # This may be the fallback for an attempt that failed.

    def leave(self, span: Span, error: BaseException | None = None) -> None:
        if self.open_spans.by_run_id.get(span.key) is span:
            del self.open_spans.by_run_id[span.key]
        self._running.pop(span, None)
        self.remember(span.key, span)
        if span.parent is None:
            self.failure = error or self.failure
            self._open_roots -= 1
            if not self._open_roots and not self.life.has_returned:
                self.host.on_idle()

    def remember(self, key: int, span: Span) -> None:
        self._closed[key] = span
        if len(self._closed) > _CLOSED_SPANS:
            self._closed.popitem(last=False)

    def remembered(self, key: int) -> Span | None:
        return self._closed.get(key)

    def close_inside(self, ancestor: Span, status: ev.StepStatus) -> None:
        for span in reversed(list(self._running)):
            if span.status is None and span.is_inside(ancestor):
                span.close(status)

    def close_open_steps(self) -> None:
        """Children first."""
        halt = self.life.halt_reason
        for span in reversed(list(self._running)):
            goes_on = span.is_resumable and isinstance(halt, TurnMoved)
            span.close("paused" if goes_on or (self.interrupted and not halt) else "cancelled")

    def is_passed_on(self, chunk: object, speaker: Span) -> bool:
        """Whether a model's chunk is one that another model has just given it."""
        if chunk is self._last_chunk and speaker is not self._last_speaker:
            return True
        self._last_chunk = chunk
        self._last_speaker = speaker
        return False

    def add_usage(self, usage: ev.Usage) -> None:
        self.usage = usage.plus(self.usage)

    def note_pause(self, thread_id: str, interrupts: Sequence[Interrupt], *, whole: bool) -> None:
        """With `whole`, these are all that is pending, and replace what was noted before."""
        self.interrupted = self.interrupted or Interrupted(thread_id)
        if whole:
            self.interrupted.interrupts.clear()
        self.interrupted.interrupts |= {interrupt.id: interrupt for interrupt in interrupts}

    def note_resume(self, thread_id: str) -> None:
        if self.interrupted and self.interrupted.thread_id == thread_id:
            self.interrupted = None
        self.replies.note_resume()
        self.host.on_resume(thread_id)

    def note_no_checkpointer(self) -> None:
        if self.interrupted:
            self.interrupted.thread_id = ""

    def release(self) -> None:
        """Let go of everything once the run's code has returned."""
        for span in list(self._running):
            self.leave(span)
        if not self.host.ends_when_idle and not self.life.halt_reason:
            # The run's own handler drops late callbacks without them.
            for span in self._closed.values():
                span.unlink()
            self._closed.clear()
        self.failures.clear()
        self.calls = Calls()
        self.replies = Replies(self.outlet, self.failures)
        self.loops = Loops(self.guardrails.loop_repetitions)
        self.caller = None
        self.failure = None
        self.interrupted = None
        self.observer = None
        self._last_chunk = None
        self._last_speaker = None
