"""A checkpointer that tells a turn's `Mobility` of each write."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from thinkwire.runs.fence import FencedSaver, HeldLease
from thinkwire.runs.moving.mobility import Mobility
from thinkwire.runs.runnables import Saver


class ReportingSaver(FencedSaver):
    def __init__(self, saver: Saver, lease: HeldLease, mobility: Mobility) -> None:
        super().__init__(saver, lease)
        self._mobility = mobility

    async def aput(self, config: RunnableConfig, *args: Any, **kwargs: Any) -> Any:
        await self._mobility.before_write(is_a_tasks=False)
        address = await self._fenced_async(self._saver.aput)(config, *args, **kwargs)
        # Woken from a suspension, it must not start a tool that another worker has run since.
        await self._lease.until_sure()
        self._mobility.after_checkpoint(config)
        return address

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[Any], task_id: str, task_path: str = ""
    ) -> None:
        await self._mobility.before_write(is_a_tasks=True)
        await self._fenced_async(self._saver.aput_writes)(config, writes, task_id, task_path)
        self._mobility.after_tasks_write(writes, task_id)
