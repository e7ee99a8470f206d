"""Taking the agent's checkpointer back to before a turn.

Each turn's checkpoints carry its run id in their metadata. So nothing has to be stored to find the
thread as it was before a turn: it is the parent of that turn's first checkpoint.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint

from thinkwire.runs.saved_thread import SavedThread

TURN_TAG = "thinkwire_turn"
CORRECTIONS_TAG = "thinkwire_corrections"


def tagged_mark(run_id: str) -> str:
    """On a turn that is sure to have tagged whatever checkpoints it wrote."""
    return f"tagged:{run_id}"


async def rewind_thread(
    graph: Any, thread: SavedThread, turn_ids: Sequence[str]
) -> dict[str, str | None]:
    """Go back to before the earliest of some turns. Returns the corrections that this undoes."""
    starts = [await start_of(thread, turn_id) for turn_id in turn_ids]
    start = min(filter(None, starts), key=lambda saved: saved.checkpoint["id"], default=None)
    if start is None:
        return {}
    if start.parent_config:
        for namespace, subgraph in graph.get_subgraphs(recurse=True):
            if subgraph.checkpointer is True:
                await _rewind_subgraph(graph, thread.address(namespace), start.checkpoint["id"])
        await graph.aupdate_state(start.parent_config, None, as_node="__copy__")
    else:
        await thread.erase()
    undone = str(start.metadata.get(CORRECTIONS_TAG) or "{}")
    return msgspec.json.decode(undone, type=dict[str, str | None])


async def _rewind_subgraph(graph: Any, thread: RunnableConfig, checkpoint_id: str) -> None:
    """It keeps a memory of its own from turn to turn. Checkpoints' ids are in order of time."""
    saver = graph.checkpointer
    latest = await saver.aget_tuple(thread)
    if latest is None or latest.checkpoint["id"] < checkpoint_id:
        return
    before: RunnableConfig = {"configurable": {"checkpoint_id": checkpoint_id}}
    earlier = [saved async for saved in saver.alist(thread, before=before, limit=1)]
    if earlier:
        await graph.aupdate_state(earlier[0].config, None, as_node="__copy__")
    else:
        empty = empty_checkpoint()
        empty["v"] = latest.checkpoint["v"]
        await saver.aput(thread, empty, {"source": "fork", "step": -1}, {})


async def checkpoint_of(
    thread: SavedThread, turn_id: str, **metadata: Any
) -> CheckpointTuple | None:
    """The turn's latest checkpoint."""
    return next(iter(await thread.checkpoints({TURN_TAG: turn_id, **metadata}, limit=1)), None)


async def start_of(thread: SavedThread, turn_id: str) -> CheckpointTuple | None:
    """The earliest, since a retry or a fallback gives the graph its input again."""
    starts = await thread.checkpoints({TURN_TAG: turn_id, "source": "input"})
    start = min(starts, key=lambda saved: saved.checkpoint["id"], default=None)
    parent = start.parent_config if start else None
    is_pruned = parent and not await thread.saver.aget_tuple(parent)
    return None if is_pruned else start
