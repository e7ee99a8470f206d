"""A graph's thread, where its checkpointer keeps it."""

import asyncio
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple

from thinkwire.runs.runnables import Saver


@dataclass(frozen=True)
class SavedThread:
    saver: Saver
    id: str

    def address(self, namespace: str = "") -> RunnableConfig:
        return {"configurable": {"thread_id": self.id, "checkpoint_ns": namespace}}

    async def is_empty(self) -> bool:
        return await self.saver.aget_tuple(self.address()) is None

    async def checkpoints(
        self, metadata: dict[str, Any], limit: int | None = None
    ) -> list[CheckpointTuple]:
        """Those with this metadata, newest first."""
        found = self.saver.alist(self.address(), filter=metadata, limit=limit)
        return [checkpoint async for checkpoint in found]

    async def erase(self) -> None:
        try:
            await self.saver.adelete_thread(self.id)
        except NotImplementedError:  # A sync saver, which job workers use.
            await asyncio.to_thread(self.saver.delete_thread, self.id)
