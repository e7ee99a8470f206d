"""What a hub has going on in this process, and how that ends."""

import asyncio
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from contextvars import Context
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from thinkwire import metrics, servers
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.tree import OpenSpans
from thinkwire.capture.visibility import Visibility
from thinkwire.errors import TooManyTurns, TooManyUserTurns
from thinkwire.futures import on_own_thread, result_of
from thinkwire.log.log import Log
from thinkwire.log.pacer import Pacer
from thinkwire.runs.outlet import RunOutlet
from thinkwire.runs.runnables import checkpointer_of
from thinkwire.runs.saved_thread import SavedThread
from thinkwire.stores.contract import folder_of

if TYPE_CHECKING:
    from thinkwire.runs.run import LiveRun

_POLL_SECONDS = 0.02
_LAST_WORDS_SECONDS = 1.0
"""How long halted runs get to unwind at shutdown."""


@dataclass(eq=False)
class Worker:
    log: Log
    visibility: Visibility
    guardrails: Guardrails
    stream_tokens: bool
    max_turns: int
    grace: float
    rerun: frozenset[str]
    thread_id: Callable[[str], str]
    """From a channel's key to the id of its graph thread."""

    def __post_init__(self) -> None:
        # These outlast a fork, since a handler that was made before it holds its channel's spans.
        self._open_spans: weakref.WeakValueDictionary[str, OpenSpans] = (
            weakref.WeakValueDictionary()
        )
        self._start_afresh()
        _workers.add(self)

    def _start_afresh(self) -> None:
        self._pacer = Pacer(self.log.flusher.start)
        self._lock = threading.RLock()
        self._runs: set[LiveRun] = set()
        self._turn_count = 0
        self._turns_by_user: dict[str, int] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._drains = 0

    @property
    def runs(self) -> list[LiveRun]:
        return list(self._runs)

    @property
    def is_draining(self) -> bool:
        return self._drains > 0

    def open_spans(self, key: str) -> OpenSpans:
        with self._lock:
            return self._open_spans.setdefault(key, OpenSpans())

    def saved_thread(self, key: str, agent: object) -> SavedThread | None:
        """`None` if the agent has no checkpointer."""
        saver = checkpointer_of(agent)
        return SavedThread(saver, self.thread_id(key)) if saver else None

    def outlet(self, key: str, run_id: str) -> RunOutlet:
        return RunOutlet(self.log, self._pacer, key, run_id)

    def admit(self, run: LiveRun, max_turns_per_user: int | None = None) -> None:
        """Count a run as live, or raise `TooManyTurns`."""
        with self._lock:
            if run.is_turn:
                user = folder_of(run.key)
                self._check_room(user, max_turns_per_user)
                self._count_turn(user, 1)
            self._runs.add(run)
        servers.close_at_exit(self)

    def remove(self, run: LiveRun) -> None:
        with self._lock:
            if run.is_turn and run in self._runs:
                self._count_turn(folder_of(run.key), -1)
            self._runs.discard(run)

    def start_chore(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run something of our own on the running loop, until it is done or the hub closes."""
        task = asyncio.create_task(chore, context=Context())
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    @contextmanager
    def refusing_turns(self) -> Iterator[None]:
        self._drains += 1
        try:
            yield
        finally:
            self._drains -= 1

    async def drain(self) -> None:
        """Give live runs the grace period to finish or move, end the rest, and flush."""
        with self.refusing_turns():
            deadline = time.monotonic() + self.grace
            while self._runs and time.monotonic() < deadline:
                self._wind_down(is_last_call=False)
                await asyncio.sleep(_POLL_SECONDS)
            self._wind_down(is_last_call=True)
            while self._runs and time.monotonic() < deadline + _LAST_WORDS_SECONDS:
                await asyncio.sleep(_POLL_SECONDS)
            await result_of(on_own_thread(self.close))

    def close(self) -> None:
        """End every run now, and flush. Blocks."""
        for chore in list(self._chores):
            with suppress(RuntimeError):  # Its loop has closed.
                chore.get_loop().call_soon_threadsafe(chore.cancel)
        self._wind_down(is_last_call=True)
        for run in self.runs:
            run.finish(None)
        self.log.close()

    def _wind_down(self, *, is_last_call: bool) -> None:
        for run in self.runs:
            run.wind_down(is_last_call=is_last_call)

    def _check_room(self, user: str, max_turns_per_user: int | None) -> None:
        if self.is_draining:
            raise TooManyTurns("This server is shutting down. Try again in a moment.")
        if max_turns_per_user and self._turns_by_user.get(user, 0) >= max_turns_per_user:
            raise TooManyUserTurns(
                f"You have {max_turns_per_user} conversations at work, which is the most at one "
                "time. Wait for one of them, or stop it."
            )
        if self._turn_count >= self.max_turns:
            raise TooManyTurns(
                f"This server is at its limit of {self.max_turns} live turns (max_turns). "
                "Try again in a moment."
            )

    def _count_turn(self, user: str, change: int) -> None:
        self._turn_count += change
        metrics.live_turns.add(change)
        count = self._turns_by_user.pop(user, 0) + change
        if count:
            self._turns_by_user[user] = count


_workers: weakref.WeakSet[Worker] = weakref.WeakSet()


def _disown_the_parents_runs() -> None:
    for worker in _workers:
        worker._start_afresh()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_the_parents_runs)
