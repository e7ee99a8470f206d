"""A worker that can't be sure of its lease writes no checkpoint.

Once a lease has lapsed, another worker may delete the channel or run a new turn on it. A late
checkpoint would bring the deleted thread back, or put the thread back to before that turn.
"""

import asyncio
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from thinkwire.errors import RunCancelled, TurnMoved
from thinkwire.log.leases import Leases, StoreClock
from thinkwire.log.state import Lease
from thinkwire.runs.lifecycle import Lifecycle

_POLL_SECONDS = 0.02


class HeldLease:
    """A run's lease, as this process last saw it in the store."""

    def __init__(self, leases: Leases, life: Lifecycle) -> None:
        self._leases = leases
        self._life = life
        self._seen: tuple[Lease | None, StoreClock] | None = None
        self._late_write: RunnableConfig | None = None

    def update(self, lease: Lease | None, clock: StoreClock) -> None:
        self._seen = lease, clock

    @property
    def is_lost(self) -> bool:
        return self._seen is not None and self._seen[0] is None

    @property
    def may_have_lapsed(self) -> bool:
        if self._seen is None:
            return False
        lease, clock = self._seen
        return lease is not None and not self._leases.is_sure(lease, clock)

    @property
    def late_write(self) -> RunnableConfig | None:
        """The address of a write that began under the lease, and may have landed after it."""
        return self._late_write

    def allows_write(self) -> bool:
        """False while the store has yet to say. Raises if it will never be true."""
        # What a turn does while it unwinds, such as report its halt as an error, must not be kept.
        has_moved = isinstance(self._life.halt_reason, TurnMoved)
        is_over = self.is_lost or self._life.has_returned or has_moved
        if not is_over and not self.may_have_lapsed:
            return True
        if is_over or self._life.halt_reason:
            raise RunCancelled()
        return False

    async def until_sure(self) -> None:
        while not self.allows_write():
            await asyncio.sleep(_POLL_SECONDS)

    def after_write(self, address: RunnableConfig) -> None:
        if self.is_lost or self.may_have_lapsed:
            self._late_write = self._late_write or address


class FencedSaver:
    """Passes everything on to a checkpointer, but holds each write until the lease is sure."""

    def __init__(self, saver: BaseCheckpointSaver[Any], lease: HeldLease) -> None:
        self._saver = saver
        self._lease = lease

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """LangGraph asks `isinstance`, and a subclass would inherit methods instead of passing."""
        return type(self._saver)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self._saver, name)
        if name in ("aput", "aput_writes"):
            return self._fenced_async(attribute)
        if name in ("put", "put_writes"):
            return self._fenced(attribute)
        return attribute

    def __reduce_ex__(self, protocol: Any) -> Any:
        return FencedSaver, (self._saver, self._lease)

    def with_allowlist(self, types: Any) -> FencedSaver:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _saver=self._saver.with_allowlist(types))
        return twin

    def _fenced_async(self, write: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(write)  # LangGraph reads the signature.
        async def fenced(config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
            await self._lease.until_sure()
            try:
                return await write(config, *args, **kwargs)
            finally:
                self._lease.after_write(config)

        return fenced

    def _fenced(self, write: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(write)
        def fenced(config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
            while not self._lease.allows_write():
                time.sleep(_POLL_SECONDS)
            try:
                return write(config, *args, **kwargs)
            finally:
                self._lease.after_write(config)

        return fenced
