"""Stopping a channel's runs, and erasing the channel, from any worker."""

import asyncio
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from thinkwire.errors import ChannelBusy
from thinkwire.log.pump import Pump
from thinkwire.log.state import Draft
from thinkwire.runs.checkpoints import checkpointer_of

_DELETE_SECONDS = 30
"""How long a delete waits for a run's code to return, on top of a dead worker's lease."""
_HOLD_SECONDS = 5
"""How long new turns are kept out, should the deleting worker itself die."""


def stop_everything(draft: Draft) -> None:
    for lease in draft.state.runs.values():
        lease.stop = True
    for question in draft.state.questions.values():
        draft.resolve(question, "cancelled")
    draft.drop_pauses()


async def delete_channel(pump: Pump, key: str, agent: object) -> None:
    channel = pump.channel(key)

    def stop(draft: Draft) -> bool:
        stop_everything(draft)
        if draft.head and draft.state.deleting_until < draft.now + _HOLD_SECONDS / 2:
            draft.state.deleting_until = draft.now + _HOLD_SECONDS
        return not draft.state.runs

    try:
        async with asyncio.timeout(_DELETE_SECONDS + pump.leases.seconds):
            pause = 0.005
            while not await pump.request(channel, stop):
                await asyncio.sleep(pause := min(pause * 2, 0.25))
    except TimeoutError:
        raise ChannelBusy("A run on this channel is still stopping. Try again later.") from None
    if saver := checkpointer_of(agent):
        erasing = asyncio.create_task(_erase_thread(saver, key))
        while not (await asyncio.wait([erasing], timeout=_HOLD_SECONDS / 4))[0]:
            await pump.request(channel, stop)
        erasing.result()
    await pump.call(lambda connection: connection.delete(key))
    # A store does not report a connection's own changes to it.
    await pump.state(key)


async def _erase_thread(saver: BaseCheckpointSaver[Any], key: str) -> None:
    try:
        await saver.adelete_thread(key)
    except NotImplementedError:  # A sync saver, which job workers use.
        await asyncio.to_thread(saver.delete_thread, key)
