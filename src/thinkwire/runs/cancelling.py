"""Cancelling the task that runs a halted run's code."""

import asyncio

from thinkwire.runs.lifecycle import Lifecycle, Phase

_UNWIND_SECONDS = 0.05
"""How long an agent gets to unwind by itself. Cancelling it then could cut a checkpoint short."""


class TaskCanceller:
    def __init__(self, task: asyncio.Task[object], life: Lifecycle, *, owns_task: bool) -> None:
        self._owns_task = owns_task
        self._task = task
        self._life = life
        self._has_cancelled = False

    @property
    def is_abandoned(self) -> bool:
        """Whether the task's loop has closed, so that its code will never return."""
        return self._task.get_loop().is_closed()

    def cancel_soon(self) -> bool:
        """From any thread. Returns false if the task is abandoned."""
        try:
            self._task.get_loop().call_soon_threadsafe(self._cancel_unless_unwinding)
        except RuntimeError:
            return False
        return True

    def take_back(self) -> bool:
        """For a task that lives on. Returns whether the only cancellation was ours."""
        return self._has_cancelled and not self._task.uncancel()

    def _cancel_unless_unwinding(self) -> None:
        if self._life.phase is Phase.UNWINDING:
            self._task.get_loop().call_later(_UNWIND_SECONDS, self._cancel)
        else:
            self._cancel()

    def _cancel(self) -> None:
        # A hub that closes ends its runs before their tasks. A block's task has other work by now.
        if self._owns_task or not self._life.has_returned:
            self._has_cancelled = self._task.cancel()
