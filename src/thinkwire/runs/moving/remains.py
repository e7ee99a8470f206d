"""What a worker that has gone left of a turn, in the log and in the checkpointer."""

from collections.abc import Iterator
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig
from langgraph.types import PregelTask, StateSnapshot

from thinkwire.capture import upstream
from thinkwire.capture.attempts import is_model_step_of
from thinkwire.capture.messages import messages_in
from thinkwire.capture.recall import ShownBefore, ShownText
from thinkwire.ids import digest
from thinkwire.log.batches import Position
from thinkwire.log.reader import Reader
from thinkwire.runs.checkpoints import unanswered_calls
from thinkwire.runs.moving.graphs import GraphMap, Kind, Path, path_of
from thinkwire.runs.rewinding import TURN_TAG
from thinkwire.runs.worker import Worker
from thinkwire.transcript import Fold, FoldedRun


@dataclass(frozen=True)
class Remains:
    graph: GraphMap
    thread: RunnableConfig
    turn: FoldedRun
    saved: StateSnapshot | None
    """`None` if the thread's latest checkpoint is not this turn's."""

    @classmethod
    async def find(
        cls, worker: Worker, key: str, graph: GraphMap, turn_id: str, after: Position
    ) -> Remains | None:
        if not graph.can_move:
            return None
        fold = Fold()
        reader = Reader(worker.log, key, after.cursor)
        async for event in reader.backlog():
            fold.apply(event)
        turn = next((run for run in fold.transcript("").runs if run.id == turn_id), None)
        thread: RunnableConfig = {"configurable": {"thread_id": worker.thread_id(key)}}
        latest = await graph.graph.aget_state(thread, subgraphs=True)
        is_ours = (latest.metadata or {}).get(TURN_TAG) == turn_id
        return cls(graph, thread, turn, latest if is_ours else None) if turn else None

    @property
    def is_saved_elsewhere(self) -> bool:
        """No step begins before a checkpoint, so the turn had another checkpointer than ours."""
        return self.saved is None and bool(self.turn.steps)

    async def is_safe_after_crash(self) -> bool:
        """Whatever the checkpoint says is next may have begun."""
        harmless = {Kind.START, Kind.SUBGRAPH, Kind.NAMED, Kind.MODEL}
        for path, level, task in self._unfinished_tasks():
            kind = self.graph.kind_of(path)
            is_safe = self._may_repeat_calls(level) if kind is Kind.TOOLS else kind in harmless
            if is_safe and kind in (Kind.TOOLS, Kind.NAMED):
                is_safe = await self._kinds_next_inside(task) <= harmless
            if not is_safe:
                return False
        return True

    def unsaved_texts(self) -> list[ShownText]:
        """What the user has read, and the agent will now write anew."""
        reply_ids = {reply.step_id: reply.id for reply in self.turn.replies}
        task_ids = [task.id for *_, task in self._unfinished_tasks()]
        return [
            ShownText(step.id, reply_ids.get(step.id))
            for step in self.turn.steps
            if step.text or step.reasoning
            if step.status == "cancelled" or any(is_model_step_of(id, step.id) for id in task_ids)
        ]

    def shown(self) -> ShownBefore:
        """What a pause would have recorded."""
        unsaved = {text.step_id for text in self.unsaved_texts()}
        steps = [step for step in self.turn.steps if step.id not in unsaved]
        texts = {digest(step.text): ShownText(step.id) for step in steps if step.text}
        for reply in self.turn.replies:
            if reply.step_id not in unsaved:
                texts[digest(reply.text)] = ShownText(reply.step_id, reply.id)
        calls = [*(step.tool_calls or ()) for step in steps]
        shown_calls = [call.id for call in calls if call.id and call.args is not None]
        return ShownBefore(shown_calls=shown_calls, texts=texts)

    def _levels(self) -> Iterator[tuple[Path, StateSnapshot]]:
        """The graph, and each subgraph that is under way."""
        found: list[tuple[Path, StateSnapshot]] = [((), self.saved)] if self.saved else []
        for inside, level in found:
            yield inside, level
            for task in level.tasks:
                if task.result is None and isinstance(task.state, StateSnapshot):
                    found.append(((*inside, task.name), task.state))

    def _unfinished_tasks(self) -> Iterator[tuple[Path, StateSnapshot, PregelTask]]:
        for inside, level in self._levels():
            for task in level.tasks:
                if task.result is None:
                    yield (*inside, task.name), level, task

    def _may_repeat_calls(self, level: StateSnapshot) -> bool:
        return self.graph.may_repeat_tools(unanswered_calls(messages_in(level.values)).values())

    async def _kinds_next_inside(self, task: PregelTask) -> set[Kind]:
        """Of the graphs that a task's own code was running."""
        saver = self.graph.graph.checkpointer
        kinds: dict[str, set[Kind]] = {}
        async for saved in saver.alist(self.thread, filter={TURN_TAG: self.turn.id}):
            namespace = saved.config["configurable"]["checkpoint_ns"]
            if task.id in namespace and namespace not in kinds:  # The newest come first.
                names = upstream.nodes_after(saved.checkpoint)
                kinds[namespace] = {
                    self.graph.kind_of((*path_of(namespace), name), saved.metadata)
                    for name in (["tools"] if names is None else names)
                }
        return set().union(*kinds.values())
