"""Keeping a checkpointed agent's memory in step with the transcript, around a background turn."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.runnables.config import merge_configs

from thinkwire import events as ev
from thinkwire.capture.messages import messages_in
from thinkwire.futures import result_of
from thinkwire.ids import digest, fresh_id
from thinkwire.log.batches import Position
from thinkwire.runs import checkpoints, expiry, rewinding, transitions
from thinkwire.runs.contents import earlier_content_of
from thinkwire.runs.history import texts_said_in, turns_before
from thinkwire.runs.run import LiveRun
from thinkwire.runs.runnables import (
    checkpointed_graph,
    entry_of,
    has_lasting_checkpointer,
    with_step_before,
)
from thinkwire.runs.saved_thread import SavedThread
from thinkwire.stores.contract import Read
from thinkwire.transcript import FoldedRun

logger = logging.getLogger("thinkwire")

_THIS_PROCESS = fresh_id()


type Repair = Callable[[dict[str, Any]], Any]
"""From a graph's input to one that also puts its thread right."""


class Invocation(NamedTuple):
    runnable: Runnable[Any, Any]
    config: RunnableConfig
    input: Any


class TurnThread:
    """The graph's thread, as one turn needs it."""

    def __init__(self, live: LiveRun, runnable: Runnable[Any, Any], config: RunnableConfig) -> None:
        assert live.found
        self._live = live
        self._log = live.worker.log
        self._runnable = runnable
        self._config = config
        self._graph = checkpointed_graph(runnable)
        self._saved = SavedThread(self._graph.checkpointer, live.thread_id)
        self._found = live.found.state
        self._turn_id = live.found.turn_id
        self._is_resumed = live.found.resumes
        self._corrections = self._found.corrections
        thread_id = str(config["configurable"]["thread_id"])
        self._belongs_to_channel = thread_id == live.thread_id
        ttl = self._log.retention.ttl
        self._expiry = expiry.Expiry(live.worker, ttl) if ttl else None
        # This tells apart the threads of different agents that take turns on one channel.
        entry = entry_of(runnable)
        nodes = sorted(getattr(entry, "nodes", ()))
        # A checkpointer in memory loses its threads with its process, and the log may not.
        self._may_forget = self._log.is_shared and not has_lasting_checkpointer(self._graph)
        process = _THIS_PROCESS if self._may_forget else None
        self._name = digest(getattr(entry, "name", None), nodes, thread_id, process)

    async def prepare(self, value: Any, *, adds_users_text: bool) -> Invocation:
        """Bring it in step with the transcript, and say how to call the agent."""
        found = self._found
        runnable = self._runnable
        tags = await self._expiry_tags()
        if found.pending_rewinds and self._belongs_to_channel:
            await self._take_back(found.pending_rewinds)
        is_empty = False
        # Loading a thread takes as long as the conversation is, so an intact one is left alone.
        if self._corrections or found.intact_thread != self._name:
            if entry_of(runnable) is not self._graph:
                # What comes before the graph may redact the user's text, so we must not add that.
                is_empty, repair = await self._plan_repair(adds_users_text=False)
                runnable = with_step_before(self._graph, _as_step(repair), runnable)
            elif isinstance(value, dict):
                is_empty, repair = await self._plan_repair(adds_users_text=adds_users_text)
                value = repair(value)
            elif self._is_first_turn or found.pending_rewinds:
                is_empty = await self._saved.saver.aget_tuple(self._config) is None
        metadata = self._tag_for_expiry(tags, is_empty) if self._belongs_to_channel else {}
        if self._corrections:
            metadata[rewinding.CORRECTIONS_TAG] = ev.encode(self._corrections).decode()
        return Invocation(runnable, merge_configs(self._config, {"metadata": metadata}), value)

    async def _plan_repair(self, *, adds_users_text: bool) -> tuple[bool, Repair]:
        """Also says whether the thread is empty."""
        thread = await checkpoints.alook_at_thread(self._graph, self._config)
        unsaved = await self._unsaved_messages(thread, adds_users_text=adds_users_text)
        repair = partial(thread.repairing, corrections=self._corrections, unsaved=unsaved)
        return thread.is_empty, repair

    @property
    def _is_first_turn(self) -> bool:
        return self._found.thread_tags is None and self._belongs_to_channel and not self._is_resumed

    async def _expiry_tags(self) -> list[str]:
        if self._is_first_turn and self._expiry:
            return await self._expiry.before_first_turn(self._live.key, self._saved)
        return list(self._found.thread_tags or ())

    def _tag_for_expiry(self, tags: list[str], is_empty: bool) -> dict[str, str]:
        """Returns the metadata by which a thread that begins with this turn is known as ours."""
        metadata = {expiry.TAG: fresh_id()} if is_empty else {}
        tags = [*tags, *metadata.values()]
        if tags != self._found.thread_tags:
            self._live.edit(partial(transitions.note_thread_tags, run_id=self._live.id, tags=tags))
        if tags and self._expiry:
            self._expiry.keep_marker(self._live.key, tags)
        return metadata

    def after(self, output: Any) -> str | None:
        """Returns the thread's name if the turn has left it intact."""
        if self._corrections and not self._is_resumed:
            self._live.edit(partial(transitions.forget_corrections, corrections=self._corrections))
        messages = messages_in(output)
        return self._name if messages and not checkpoints.unanswered_calls(messages) else None

    async def leave_out(self) -> bool:
        """Take this turn out of the thread. Returns whether that could be done."""
        try:
            if not await rewinding.start_of(self._saved, self._turn_id):
                return False
            await self._take_back([self._turn_id])
        except Exception:
            logger.exception("A turn that failed could not be taken out of its thread.")
            return False
        return True

    async def _take_back(self, turn_ids: list[str]) -> None:
        live = self._live
        await live.lease.until_sure()  # It may erase the thread, which the fence does not cover.
        undone = await rewinding.rewind_thread(self._graph, self._saved, turn_ids)
        self._corrections = undone | self._corrections
        note = partial(transitions.note_thread_rewound, run_id=live.id, corrections=undone)
        await result_of(live.edit(note))

    async def _unsaved_messages(
        self, thread: checkpoints.GraphThread, *, adds_users_text: bool
    ) -> list[BaseMessage]:
        """What the user saw of turns that were cut short or forgotten, and the thread lacks."""
        key = self._live.key
        has_forgotten = self._may_forget and thread.is_empty and adds_users_text
        after = 0 if has_forgotten else self._found.unsaved_from
        if after is None or not self._belongs_to_channel or "messages" not in self._graph.channels:
            return []
        page, _ = await self._log.read(Read(key))
        cursor = Position(page.epoch, after).cursor
        unsaved: list[BaseMessage] = []
        for turn in reversed(await turns_before(self._log, key, self._turn_id, cursor)):
            if turn.status == "completed" and not has_forgotten:
                break
            is_saved = not has_forgotten and await self._has_reached_thread(turn)
            saved_texts = checkpoints.texts_since_user(thread.saved) if is_saved else set()
            said = [text for text in texts_said_in(turn) if text.strip() not in saved_texts]
            if said and (is_saved or adds_users_text):
                unsaved.insert(0, AIMessage("\n\n".join(said)))
            if is_saved:
                break  # Its input brought all that was missing before it.
            if turn.message and adds_users_text:
                unsaved.insert(
                    0, HumanMessage(await earlier_content_of(self._log, key, turn.message))
                )
        return unsaved

    async def _has_reached_thread(self, turn: FoldedRun) -> bool:
        key = self._live.key
        return bool(
            turn.status == "paused"
            or await rewinding.checkpoint_of(self._saved, turn.id, source="loop")
            or not await self._log.is_marked(key, rewinding.tagged_mark(turn.id))
        )


def _as_step(repair: Repair) -> Runnable[Any, Any]:
    async def step(value: Any) -> Any:
        return repair(value) if isinstance(value, dict) else value

    return RunnableLambda(step, name="RunnableRepair")  # Such a name is folded away as plumbing.
