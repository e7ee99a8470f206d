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
from thinkwire.runs.checkpoints import erase_thread
from thinkwire.runs.runnables import Saver
from thinkwire.transcript import Fold, FoldedRun

TURN_TAG = "thinkwire_turn"
CORRECTIONS_TAG = "thinkwire_corrections"


def tagged_mark(run_id: str) -> str:
    """On a turn that is sure to have tagged whatever checkpoints it wrote."""
    return f"tagged:{run_id}"


class Replacement:
    """A turn that is to be replaced, together with all that follow it."""

    def __init__(self, log: Log, key: str, message_id: str, saver: Saver | None) -> None:
        self._log = log
        self._key = key
        self._message_id = message_id
        self._saver = saver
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
            first_in_thread=await self._first_in_thread(self._saver) if self._saver else None,
        )

    async def _first_in_thread(self, saver: Saver) -> str | None:
        """`None` if the thread has none of the turns.

        Raises if it may have one that we can't find, since the page alone must never be rewound.
        """
        for turn in self.turns:
            if await start_of(saver, self._key, turn.id):
                return turn.id
            wrote_nothing = (
                turn.status not in ("completed", "paused")
                and await self._log.is_marked(self._key, tagged_mark(turn.id))
                and not await checkpoint_of(saver, self._key, turn.id)
            )
            if not wrote_nothing and await saver.aget_tuple(_thread(self._key)):
                raise CannotRewind(
                    "The assistant's memory can't be taken back to this message. Send a new one."
                )
        return None


async def rewind_thread(graph: Any, key: str, turn_ids: Sequence[str]) -> dict[str, str | None]:
    """Go back to before the earliest of some turns. Returns the corrections that this undoes."""
    saver = graph.checkpointer
    starts = [await start_of(saver, key, turn_id) for turn_id in turn_ids]
    start = min(filter(None, starts), key=lambda saved: saved.checkpoint["id"], default=None)
    if start is None:
        return {}
    if start.parent_config:
        for namespace, subgraph in graph.get_subgraphs(recurse=True):
            if subgraph.checkpointer is True:
                await _rewind_subgraph(graph, _thread(key, namespace), start.checkpoint["id"])
        await graph.aupdate_state(start.parent_config, None, as_node="__copy__")
    else:
        await erase_thread(saver, key)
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
    saver: Saver, key: str, turn_id: str, **metadata: Any
) -> CheckpointTuple | None:
    """The turn's latest checkpoint."""
    found = saver.alist(_thread(key), filter={TURN_TAG: turn_id, **metadata}, limit=1)
    return next(iter([saved async for saved in found]), None)


async def start_of(saver: Saver, key: str, turn_id: str) -> CheckpointTuple | None:
    """The earliest, since a retry or a fallback gives the graph its input again."""
    found = saver.alist(_thread(key), filter={TURN_TAG: turn_id, "source": "input"})
    starts = [saved async for saved in found]
    start = min(starts, key=lambda saved: saved.checkpoint["id"], default=None)
    is_pruned = start and start.parent_config and not await saver.aget_tuple(start.parent_config)
    return None if is_pruned else start


def _thread(key: str, namespace: str = "") -> RunnableConfig:
    return {"configurable": {"thread_id": key, "checkpoint_ns": namespace}}


def _files_of(runs: Iterable[FoldedRun]) -> Iterator[ev.File]:
    for run in runs:
        for holder in (run.message, *run.replies):
            yield from (holder.files or ()) if holder else ()
