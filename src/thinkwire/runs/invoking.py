"""Calling a background turn's agent, with what its checkpointer needs before and after."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any
from uuid import UUID

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.utils.uuid import uuid7
from langgraph.pregel import Pregel
from langgraph.types import Command

from thinkwire.capture import upstream
from thinkwire.capture.chains import is_plumbing
from thinkwire.capture.custom_events import send_written
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import whereabouts
from thinkwire.log.state import Handover
from thinkwire.runs.fence import FencedSaver
from thinkwire.runs.memory import TurnThread
from thinkwire.runs.moving.graphs import GraphMap
from thinkwire.runs.moving.mobility import Mobility
from thinkwire.runs.moving.saving import ReportingSaver
from thinkwire.runs.rewinding import TURN_TAG
from thinkwire.runs.run import LiveRun
from thinkwire.runs.runnables import (
    checkpointer_of,
    entry_of,
    has_lasting_checkpointer,
    with_graphs,
)

_MODEL_FAILURES = ("model_error", "context_overflow", "refused")


@dataclass
class Job:
    """What a turn will call."""

    runnable: Runnable[Any, Any]
    config: RunnableConfig | None = None
    context: Any = None
    guardrails: Guardrails | None = None
    resumes_itself: bool = False
    max_turns_per_user: int | None = None
    takes_plain_messages: bool = False
    """Whether the agent gets a user's message as it is, with no hook that might redact it."""
    handover: Handover | None = None
    """Set if it can outlive this worker while it is queued."""
    graph: GraphMap | None = None
    """Set if it can do so once it has begun, too."""
    lingers: bool = False
    """Its client does not reconnect by itself, so at shutdown it had better finish here."""

    @cached_property
    def trace_id(self) -> str:
        return str((self.config or {}).get("run_id") or uuid7())

    @property
    def name(self) -> str | None:
        name = getattr(self.runnable, "name", None)
        return name if isinstance(name, str) and not is_plumbing(name) else None


async def invoke(live: LiveRun, job: Job, config: RunnableConfig, value: Any) -> str | None:
    """Returns the thread's name if the turn has left it intact."""
    assert live.found
    mobility = _let_move(live, job.graph, value, lingers=job.lingers) if job.graph else None
    runnable = with_graphs(job.runnable, partial(_changes_for, live, mobility))
    metadata = {TURN_TAG: live.found.turn_id, "thinkwire_run_id": live.id}
    config = merge_configs(config, job.config, {"metadata": metadata})
    thread = TurnThread(live, runnable, config) if checkpointer_of(runnable) else None
    if thread:
        runnable, config, value = await thread.prepare(
            value, adds_users_text=job.takes_plain_messages
        )
    live.raise_if_halted()
    options = {} if job.context is None else {"context": job.context}
    if has_lasting_checkpointer(entry_of(runnable)):
        upstream.allow_sync_durability()
        options["durability"] = "sync"  # Or after a crash the thread may not know of a tool call.
    try:
        output = await runnable.ainvoke(value, config | {"run_id": UUID(job.trace_id)}, **options)
    except Exception as failure:
        if _failed_on_its_message(live, failure) and (not thread or await thread.leave_out()):
            live.leave_out()
        raise
    graph = entry_of(runnable)
    if isinstance(graph, Pregel) and not graph.checkpointer:
        live.tree.note_no_checkpointer()
    return thread.after(output) if thread else None


def _let_move(live: LiveRun, graph: GraphMap, value: Any, *, lingers: bool) -> Mobility:
    mobility = Mobility(live, graph, has_unsaved_answers=isinstance(value, Command))
    live.tree.observe(mobility)
    live.allow_moving(mobility.can_move, lingers=lingers)
    if value is None:  # The graph may have no node left, by whose start the tree would know.
        live.tree.calls.resume(None)
        live.tree.replies.note_resume()
    return mobility


def _failed_on_its_message(live: LiveRun, failure: Exception) -> bool:
    """If it stayed in the prompt, one bad paste or file would break every later turn."""
    tree = live.tree
    if live.life.halt_reason or not (live.found and live.found.message):
        return False
    is_models = tree.failures.of_exception(failure).code in _MODEL_FAILURES
    return is_models and not tree.budget.has_spent("max_tool_calls") and not tree.replies.has_any


def _changes_for(live: LiveRun, mobility: Mobility | None, graph: Any) -> dict[str, Any]:
    """Fence the graph's checkpointer, and take what its nodes give to the stream writer."""

    def write(data: Any) -> None:
        send_written(live.tree, whereabouts().get(live.tree), data)

    changes: dict[str, Any] = {}
    if isinstance(graph, Pregel):
        changes["config"] = merge_configs(graph.config, upstream.stream_writer_config(graph, write))
    saver = checkpointer_of(graph)
    if saver and mobility:
        changes["checkpointer"] = ReportingSaver(saver, live.lease, mobility)
    elif saver:
        changes["checkpointer"] = FencedSaver(saver, live.lease)
    return changes
