"""Erasing a channel together with its graph thread, from any worker."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from thinkwire.errors import ChannelBusy, StoreUnavailable
from thinkwire.log.edits import Draft, EditKind
from thinkwire.log.link import RETRY_SECONDS
from thinkwire.log.log import Log
from thinkwire.runs import transitions
from thinkwire.runs.saved_thread import SavedThread

_STOP_SECONDS = 30
"""How long a delete waits for a run's code to return, on top of a dead worker's lease."""


async def erase_channel(log: Log, key: str, thread: SavedThread | None) -> None:
    """The thread goes first, so that a delete which is cut short leaves a chat to delete again."""
    while True:
        proof = await _stop_and_hold(log, key)
        if thread:
            await _erase_thread_under_hold(log, key, thread)
        if await log.request(key, partial(transitions.erase_log, proof=proof), EditKind.ERASURE):
            return


async def erase_thread_of_gone_log(log: Log, key: str, thread: SavedThread) -> bool:
    """Returns false, and erases nothing, if the channel has a log."""

    def hold_if_gone(draft: Draft) -> bool:
        return not draft.head and transitions.hold_for_erasure(draft) is not None

    is_gone = await log.request(key, hold_if_gone)
    if is_gone:
        await erase_channel(log, key, thread)
    return is_gone


async def undo_late_write(log: Log, key: str, thread: SavedThread, address: RunnableConfig) -> None:
    """A worker that was suspended inside a write may have brought part of a deleted thread back.

    It has if the checkpoint that the write built on is gone.
    """
    builds_on_one = address["configurable"].get("checkpoint_id")
    if builds_on_one and await thread.saver.aget_tuple(address):
        return
    while True:
        # An outage is the usual reason for a late write, and it may not be over.
        with suppress(StoreUnavailable):
            await erase_thread_of_gone_log(log, key, thread)
            return
        await asyncio.sleep(RETRY_SECONDS)


async def _stop_and_hold(log: Log, key: str) -> Any:
    pause = 0.005
    try:
        async with asyncio.timeout(_STOP_SECONDS + log.leases.seconds):
            while True:
                proof = await log.request(key, transitions.hold_for_erasure, EditKind.ERASURE)
                if proof:
                    return proof
                pause = min(pause * 2, 0.25)
                await asyncio.sleep(pause)
    except TimeoutError:
        raise ChannelBusy("A run on this channel is still stopping. Try again later.") from None


async def _erase_thread_under_hold(log: Log, key: str, thread: SavedThread) -> None:
    erasing = asyncio.create_task(thread.erase())
    while True:
        await asyncio.wait([erasing], timeout=transitions.ERASURE_HOLD_SECONDS / 4)
        if erasing.done():
            return erasing.result()
        await log.request(key, transitions.hold_for_erasure, EditKind.ERASURE)
