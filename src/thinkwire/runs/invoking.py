"""Calling a background turn's agent, with what its checkpointer needs before and after."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel

from thinkwire.capture import upstream
from thinkwire.capture.chains import is_plumbing
from thinkwire.capture.custom_events import send_written
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import whereabouts
from thinkwire.capture.messages import messages_in
from thinkwire.ids import digest, fresh_id
from thinkwire.runs import checkpoints, expiry, transitions
from thinkwire.runs.fence import FencedSaver
from thinkwire.runs.run import LiveRun
from thinkwire.runs.runnables import Saver, checkpointer_of, entry_of, with_graphs


@dataclass
class Job:
    """What a turn will call."""

    runnable: Runnable[Any, Any]
    config: RunnableConfig | None = None
    context: Any = None
    guardrails: Guardrails | None = None
    resumes_itself: bool = False
    max_turns_per_user: int | None = None

    @property
    def name(self) -> str | None:
        name = getattr(self.runnable, "name", None)
        return name if isinstance(name, str) and not is_plumbing(name) else None


async def invoke(
    live: LiveRun, job: Job, config: RunnableConfig, value: Any, found: transitions.Beginning
) -> str | None:
    """Returns the thread's name if the turn has left it intact."""
    runnable = job.runnable
    config = merge_configs(config, job.config)
    saver = checkpointer_of(runnable)
    thread_name = None
    runnable = with_graphs(runnable, partial(_changes_for, live))
    if saver:
        thread_name = _thread_name(runnable, config)
        config, value = await _prepare_thread(live, job, saver, config, value, found)
    live.raise_if_halted()
    options = {} if job.context is None else {"context": job.context}
    output = await runnable.ainvoke(value, config, **options)
    if found.corrections and not found.resumes:
        forget = partial(transitions.forget_corrections, corrections=found.corrections)
        live.worker.log.edit(live.key, forget)
    graph = entry_of(runnable)
    if isinstance(graph, Pregel) and not graph.checkpointer:
        live.tree.note_no_checkpointer()
    messages = messages_in(output)
    return thread_name if messages and not checkpoints.unanswered_calls(messages) else None


def _changes_for(live: LiveRun, graph: Any) -> dict[str, Any]:
    """Fence the graph's checkpointer, and take what its nodes give to the stream writer."""

    def write(data: Any) -> None:
        send_written(live.tree, whereabouts().get(live.tree), data)

    changes: dict[str, Any] = {}
    if isinstance(graph, Pregel):
        changes["config"] = merge_configs(graph.config, upstream.stream_writer_config(graph, write))
    saver = checkpointer_of(graph)
    if saver:
        changes["checkpointer"] = FencedSaver(saver, live.lease)
    return changes


async def _prepare_thread(
    live: LiveRun,
    job: Job,
    saver: Saver,
    config: RunnableConfig,
    value: Any,
    found: transitions.Beginning,
) -> tuple[RunnableConfig, Any]:
    """Loading a thread takes as long as the conversation is, so an intact one is left alone."""
    ttl = live.worker.log.retention.ttl
    is_channels_thread = config["configurable"]["thread_id"] == live.key
    expiring = expiry.Expiry(live.worker.log, ttl) if ttl and is_channels_thread else None
    is_first = found.thread_tags is None and is_channels_thread and not found.resumes
    tags = list(found.thread_tags or ())
    if is_first and expiring:
        tags = await expiring.before_first_turn(live.key, saver)

    is_empty = False
    if found.corrections or found.intact_thread != _thread_name(job.runnable, config):
        if checkpoints.can_take_results(job.runnable, value):
            thread = await checkpoints.alook_at_thread(job.runnable, config)
            is_empty = thread.is_empty
            value = thread.repairing(value, found.corrections)
        elif is_first:
            is_empty = await saver.aget_tuple(config) is None
    if is_empty and is_channels_thread:
        tags.append(fresh_id())
        config = merge_configs(config, {"metadata": {expiry.TAG: tags[-1]}})

    if is_channels_thread and tags != found.thread_tags:
        note = partial(transitions.note_thread_tags, run_id=live.id, tags=tags)
        live.worker.log.edit(live.key, note)
    if tags and expiring:
        expiring.keep_marker(live.key, tags)
    return config, value


def _thread_name(runnable: object, config: RunnableConfig) -> str:
    """Tells apart the threads of different agents that take turns on one channel."""
    graph = entry_of(runnable)
    nodes = sorted(getattr(graph, "nodes", ()))
    return digest(getattr(graph, "name", None), nodes, str(config["configurable"]["thread_id"]))
