"""A run's way into the log. Encodes each event once, and merges deltas under load."""

import threading
import time
from collections import deque
from functools import partial

from thinkwire import events as ev
from thinkwire.log import timers
from thinkwire.log.channel import Append, Channel
from thinkwire.log.pump import Pump

QUIET_WINDOW = 0.016
"""One frame of a 60 Hz screen: merging within it can't be seen."""
BUSY_WINDOW = 0.1
"""The longest that text is held back."""
_WINDOW_PER_DELIVERY = 25e-6
"""The window for a load of one delivery a second; 4,000 a second reach the busy window."""
_LOAD_SAMPLE = 0.1
_HALF_LIFE = 1.0
"""The window narrows slowly, since a process that has stalled looks idle just when it is not."""
_STALL = 2 * QUIET_WINDOW
"""A timer this late was held up with the whole process, as by a garbage collection."""
_CATCH_UP = QUIET_WINDOW / 2
"""Lets the text that piled up in a stall join the send, rather than wait another window."""

OUTAGE_BYTES = 8 * 2**20
"""What a run may queue while the store is down: hours of a model's output."""


class Pacer:
    """Sets the merge window from the offered load, and releases held text on one timer."""

    def __init__(self, pump: Pump) -> None:
        self.pump = pump
        self.window = QUIET_WINDOW
        self.deliveries = 0
        self._sampled_at = time.monotonic()
        self._holding: deque[Writer] = deque()
        self._armed_until = 0.0

    def measure(self, now: float) -> None:
        if (elapsed := now - self._sampled_at) >= _LOAD_SAMPLE:
            wanted = self.deliveries / elapsed * _WINDOW_PER_DELIVERY
            fading = self.window * 0.5 ** (elapsed / _HALF_LIFE)
            self.window = min(max(wanted, fading, QUIET_WINDOW), BUSY_WINDOW)
            self.deliveries, self._sampled_at = 0, now

    def hold(self, writer: "Writer", until: float) -> None:
        self._holding.append(writer)
        now = time.monotonic()
        # A time rather than a flag, so that a timer lost in a fork is soon replaced.
        if now >= self._armed_until:
            self._armed_until = until
            timers.call_later(until - now, partial(self._on_due, until))

    def _on_due(self, due: float) -> None:
        now = time.monotonic()
        if now - due < _STALL:
            self._tick()
        else:
            self._armed_until = now + _CATCH_UP
            timers.call_later(_CATCH_UP, self._tick)

    def _tick(self) -> None:
        for _ in range(len(self._holding)):
            self._holding.popleft().release()
        self.measure(time.monotonic())
        self.pump.flush()


class TextBuffer:
    """The tokens, or the reasoning, of one step. Used under the writer's lock."""

    __slots__ = ("_writer", "held", "kind", "sent_at", "step_id")

    def __init__(self, writer: "Writer", kind: type[ev.Delta], step_id: str) -> None:
        self._writer = writer
        self.kind = kind
        self.step_id = step_id
        self.held: list[str] = []
        self.sent_at = float("-inf")

    def write(self, text: str) -> None:
        self.held.append(text)
        if len(self.held) == 1:
            self._writer.offer(self)


class Writer:
    """Call it with `lock` held. It never waits on the store."""

    def __init__(self, pacer: Pacer, channel: Channel, run_id: str, lock: threading.RLock) -> None:
        self._pacer = pacer
        self._pump = pacer.pump
        self._channel = channel
        self._run_id = run_id
        self._lock = lock
        self._lanes: list[TextBuffer] = []
        """Those that hold text, oldest first."""
        self._is_holding = False
        self._queued_in_outage = 0
        self._dropped_steps: set[str] = set()

    def text_writer(self, kind: type[ev.Delta], step_id: str) -> TextBuffer:
        return TextBuffer(self, kind, step_id)

    def send(self, event: ev.RunEvent) -> None:
        if self._lanes:
            self.release()
        self._pacer.measure(now := time.monotonic())
        self._queue(event)
        # Steps come in flurries, and under load a send for each costs more than it shows.
        if self._pacer.window > QUIET_WINDOW:
            self._hold(now + self._pacer.window)
        else:
            self._pump.touch(self._channel)
            self._pump.flush()

    def offer(self, lane: TextBuffer) -> None:
        """Send a lane's new text now, or when its window has passed."""
        now, pacer = time.monotonic(), self._pacer
        pacer.measure(now)
        self._lanes.append(lane)
        if now - lane.sent_at >= pacer.window:
            self.release()
            self._pump.flush()
        else:
            self._hold(lane.sent_at + pacer.window)

    def _hold(self, until: float) -> None:
        if not self._is_holding:
            self._is_holding = True
            self._pacer.hold(self, until)

    def release(self) -> None:
        """Queue all held text. The caller flushes."""
        with self._lock:
            now = time.monotonic()
            self._is_holding = False
            for lane in self._lanes:
                self._pacer.deliveries += len(lane.held) * (len(self._channel.listeners) or 1)
                self._queue(lane.kind(step_id=lane.step_id, text="".join(lane.held)))
                lane.held.clear()
                lane.sent_at = now
            self._lanes.clear()
            if self._channel.queue:
                self._pump.touch(self._channel)

    def _queue(self, event: ev.BaseEvent) -> None:
        entry = ev.encode(event)
        if not self._pump.down:
            self._queued_in_outage = 0
        elif self._queued_in_outage <= OUTAGE_BYTES:
            self._queued_in_outage += len(entry)
            if self._queued_in_outage > OUTAGE_BYTES:
                message = "The store was down for too long, so some of this run is missing."
                lost = ev.RunWarning(run_id=self._run_id, code="events_lost", message=message)
                self._channel.queue.append(Append(self._run_id, ev.encode(lost)))
        if (self._queued_in_outage > OUTAGE_BYTES or self._dropped_steps) and self._drops(event):
            return
        self._channel.queue.append(Append(self._run_id, entry))

    def _drops(self, event: ev.BaseEvent) -> bool:
        """With the buffer full, steps are dropped whole, so that each one shown still ends."""
        full, dropped = self._queued_in_outage > OUTAGE_BYTES, self._dropped_steps
        if isinstance(event, ev.StepStart):
            if full or event.parent_id in dropped:
                dropped.add(event.step_id)
            return event.step_id in dropped
        step_id = getattr(event, "step_id", None)
        if isinstance(event, ev.StepEnd):
            self._dropped_steps = dropped - {step_id}
            return step_id in dropped
        return full or step_id in dropped
