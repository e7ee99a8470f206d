"""Going back to before a turn, in the log and in the agent's checkpointer.

Each turn's checkpoints carry its run id in their metadata. So nothing has to be stored to find the
thread as it was before a turn: it is the parent of that turn's first checkpoint.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, empty_checkpoint

from thinkwire import events as ev
from thinkwire.errors import CannotRewind, UnknownMessage
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs import transitions
from thinkwire.runs.threads import SavedThread
from thinkwire.transcript import Fold, FoldedRun

TURN_TAG = "thinkwire_turn"
CORRECTIONS_TAG = "thinkwire_corrections"


def tagged_mark(run_id: str) -> str:
    """On a turn that is sure to have tagged whatever checkpoints it wrote."""
    return f"tagged:{run_id}"


class Replacement:
    """A turn that is to be replaced, together with all that follow it."""

    def __init__(self, log: Log, key: str, message_id: str, thread: SavedThread | None) -> None:
        self._log = log
        self._key = key
        self._message_id = message_id
        self._thread = thread
        self._reader = Reader(log, key, None)
        self._fold = Fold()
        self._kept: list[FoldedRun] = []
        self.turns: list[FoldedRun] = []

    async def catch_up(self) -> None:
        async for event in self._reader.backlog():
            self._fold.apply(event)
        runs = self._fold.transcript("").runs
        places = [
            n for n, run in enumerate(runs) if run.message and run.message.id == self._message_id
        ]
        if not places:
            raise UnknownMessage("This conversation has no message with that id.")
        self.turns = [run for run in runs[places[-1] :] if run.is_turn]
        self._kept = [run for n, run in enumerate(runs) if n < places[-1] or not run.is_turn]

    @property
    def is_a_last_turn_that_failed(self) -> bool:
        return [turn.status for turn in self.turns] == ["failed"]

    async def plan(self) -> transitions.Rewind:
        kept_files = {file.id for file in _files_of(self._kept)}
        return transitions.Rewind(
            run_ids=[
                run_id for turn in self.turns for run_id in (turn.id, *(turn.resumed_as or ()))
            ],
            model_steps=[
                step.id for turn in self.turns for step in turn.steps if step.kind == "llm"
            ],
            files=[file for file in _files_of(self.turns) if file.id not in kept_files],
            takes_first_message=not any(run.message for run in self._kept),
            first_in_thread=await self._first_in_thread(self._thread) if self._thread else None,
        )

    async def _first_in_thread(self, thread: SavedThread) -> str | None:
        """`None` if the thread has none of the turns.

        Raises if it may have one that we can't find, since the page alone must never be rewound.
        """
        for turn in self.turns:
            if await start_of(thread, turn.id):
                return turn.id
            wrote_nothing = (
                turn.status not in ("completed", "paused")
                and await self._log.is_marked(self._key, tagged_mark(turn.id))
                and not await checkpoint_of(thread, turn.id)
            )
            if not wrote_nothing and not await thread.is_empty():
                raise CannotRewind(
                    "The assistant's memory can't be taken back to this message. Send a new one."
                )
        return None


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


def _files_of(runs: Iterable[FoldedRun]) -> Iterator[ev.File]:
    for run in runs:
        for holder in (run.message, *run.replies):
            yield from (holder.files or ()) if holder else ()
