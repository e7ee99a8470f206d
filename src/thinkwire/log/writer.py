"""A run's way into the log. Encodes each event once, and merges deltas under load."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial

from thinkwire import events as ev
from thinkwire.log.edits import Append, Draft
from thinkwire.log.log import Log
from thinkwire.log.pacer import Pacer

OUTAGE_BYTES = 8 * 2**20
"""What a run may queue while the store takes no writes: hours of a model's output."""


@dataclass(slots=True)
class _TextBuffer:
    """The tokens, or the reasoning, of one step that have yet to be sent."""

    kind: type[ev.Delta]
    step_id: str
    parts: list[str] = field(default_factory=list)
    sent_at: float = float("-inf")


class Writer:
    """Never waits on the store. The pacer's timer takes its lock, so nothing slow runs under it."""

    def __init__(self, log: Log, pacer: Pacer, key: str, run_id: str) -> None:
        self._log = log
        self._pacer = pacer
        self._replica = log.replica(key)
        self.run_id = run_id
        self._lock = threading.RLock()
        self._buffers: list[_TextBuffer] = []
        """Those that hold text, oldest first."""
        self._is_holding = False
        self._queued_in_outage = 0
        self._dropped_steps: set[str] = set()

    @property
    def is_stuck(self) -> bool:
        """Whether the store is known not to be taking this channel's writes."""
        return self._replica.is_stuck

    def send(self, event: ev.RunEvent) -> None:
        with self._lock:
            self._queue_held_text()
            self._queue(event)
            # Steps come in flurries, and a write for each would cost more than it shows.
            self._hold(time.monotonic() + self._pacer.window.seconds)

    def edit[T](self, apply: Callable[[Draft], T]) -> Future[T]:
        """Queue an edit of the channel's state, after all that has been sent."""
        with self._lock:
            self._queue_held_text()
        return self._log.edit(self._replica.key, apply)

    def text_writer(self, kind: type[ev.Delta], step_id: str) -> Callable[[str], None]:
        return partial(self._write_text, _TextBuffer(kind, step_id))

    def _write_text(self, buffer: _TextBuffer, text: str) -> None:
        """Send text now if its step has been quiet for a window, and otherwise when it has."""
        with self._lock:
            if buffer.parts:
                buffer.parts.append(text)
                return
            now = time.monotonic()
            due = buffer.sent_at + self._pacer.window.seconds
            if now < due:
                buffer.parts.append(text)
                self._buffers.append(buffer)
                self._hold(due)
                return
            if self._buffers:
                self._queue_held_text()
            buffer.sent_at = now
            self._queue(buffer.kind(step_id=buffer.step_id, text=text))
        self._log.flusher.schedule(self._replica)
        self._pacer.flush_soon(now)

    def _hold(self, until: float) -> None:
        if not self._is_holding:
            self._is_holding = True
            self._pacer.hold(self._release, until)

    def _release(self) -> None:
        with self._lock:
            self._is_holding = False
            self._queue_held_text()
        # An edit may have taken it all along, and an empty round would reopen a closed store.
        if self._replica.has_unwritten:
            self._log.flusher.schedule(self._replica)

    def _queue_held_text(self) -> None:
        for buffer in self._buffers:
            self._queue(buffer.kind(step_id=buffer.step_id, text="".join(buffer.parts)))
            buffer.parts.clear()
            buffer.sent_at = time.monotonic()
        self._buffers.clear()

    def _queue(self, event: ev.BaseEvent) -> None:
        entry = ev.encode(event)
        if not self._replica.is_stuck:
            self._queued_in_outage = 0
        elif self._queued_in_outage <= OUTAGE_BYTES:
            self._queued_in_outage += len(entry)
            if self._queued_in_outage > OUTAGE_BYTES:
                message = "The store was down for too long, so some of this run is missing."
                lost = ev.RunWarning(run_id=self.run_id, code="events_lost", message=message)
                self._replica.add(Append(self.run_id, ev.encode(lost)))
        if (self._queued_in_outage > OUTAGE_BYTES or self._dropped_steps) and self._drops(event):
            return
        self._replica.add(Append(self.run_id, entry))

    def _drops(self, event: ev.BaseEvent) -> bool:
        """With the buffer full, steps are dropped whole, so that each one shown still ends."""
        is_full = self._queued_in_outage > OUTAGE_BYTES
        dropped = self._dropped_steps
        if isinstance(event, ev.StepStart):
            if is_full or event.parent_id in dropped:
                dropped.add(event.step_id)
            return event.step_id in dropped
        step_id = getattr(event, "step_id", None)
        if isinstance(event, ev.StepEnd):
            self._dropped_steps = dropped - {step_id}
            return step_id in dropped
        return is_full or step_id in dropped
