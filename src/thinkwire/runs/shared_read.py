"""One load of a graph's thread, for both our look at it and the graph's own start.

A load takes as long as the conversation is long, and comes before the first token.
"""

import copy
from typing import Any, SupportsIndex, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.graph.state import CompiledStateGraph

T = TypeVar("T")


def sharing_first_read(runnable: T) -> T:
    """A stand-in for one `aget_state` and the call that follows it. The original is untouched."""
    saver = getattr(runnable, "checkpointer", None)
    # A user's own saver might find a thread by more than its address.
    is_stock = type(saver).__module__.startswith("langgraph.checkpoint.")
    if type(runnable) is not CompiledStateGraph or not (saver and is_stock):
        return runnable
    graph = copy.copy(runnable)  # Its own `copy` would validate it again.
    vars(graph)["checkpointer"] = _SharedRead(saver)
    return graph


class _SharedRead:
    """Passes everything on to a saver, but may answer its second read with its first."""

    def __init__(self, saver: BaseCheckpointSaver[Any]) -> None:
        self._saver = saver
        self._has_read = False
        self._first: dict[tuple[object, ...], CheckpointTuple | None] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._saver)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._saver, name)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return self._saver.__reduce_ex__(protocol)

    def with_allowlist(self, types: Any) -> Any:
        """A strict graph calls this for each use, and mostly gets the same saver back."""
        saver = self._saver.with_allowlist(types)
        return self if saver is self._saver else saver

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        keys = config["configurable"]
        address = keys["thread_id"], keys.get("checkpoint_ns") or "", keys.get("checkpoint_id")
        first, self._first = self._first, {}
        if address in first:
            return first[address]
        is_first, self._has_read = not self._has_read, True
        saved = await self._saver.aget_tuple(config)
        # `aget_state` applies pending writes to the checkpoint in place.
        if is_first and not (saved and saved.pending_writes):
            self._first[address] = saved
        return saved
