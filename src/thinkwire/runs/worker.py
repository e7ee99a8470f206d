"""What a hub has going on in this process."""

import os
import threading
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.tree import OpenSpans
from thinkwire.capture.visibility import Visibility
from thinkwire.log.pump import Pump
from thinkwire.log.writer import Pacer

if TYPE_CHECKING:
    from thinkwire.runs.run import LiveRun


@dataclass(eq=False)
class Worker:
    pump: Pump
    visibility: Visibility
    guardrails: Guardrails
    stream_tokens: bool
    max_turns: int
    grace: float
    runs: "set[LiveRun]" = field(default_factory=set)
    turns: "set[LiveRun]" = field(default_factory=set)
    draining: bool = False

    def __post_init__(self) -> None:
        # These outlast a fork, since a handler that was made before it holds its channel's spans.
        self._open_spans: weakref.WeakValueDictionary[str, OpenSpans] = (
            weakref.WeakValueDictionary()
        )
        self._start_afresh()
        workers.add(self)

    def _start_afresh(self) -> None:
        self.pacer = Pacer(self.pump)
        self.runs.clear()
        self.turns.clear()
        self._open_spans_lock = threading.RLock()

    def open_spans(self, key: str) -> OpenSpans:
        with self._open_spans_lock:
            return self._open_spans.setdefault(key, OpenSpans())


workers: weakref.WeakSet[Worker] = weakref.WeakSet()


def _disown_the_parents_runs() -> None:
    for worker in workers:
        worker._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_the_parents_runs)
