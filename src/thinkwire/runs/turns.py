"""Turns that run in the background, and outlive the request that began them."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.calls import is_resume
from thinkwire.capture.chains import is_plumbing
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import active_handler
from thinkwire.ids import digest
from thinkwire.log.state import Draft
from thinkwire.runs.blocks import Run, confirm, new_turn
from thinkwire.runs.checkpoints import entry_of, may_need_mending, mend_async
from thinkwire.runs.run import LiveRun
from thinkwire.runs.shared_read import sharing_first_read
from thinkwire.runs.shutdown import watch_for_shutdown
from thinkwire.runs.worker import Worker


@dataclass
class Job:
    """What a turn will call."""

    runnable: Runnable[Any, Any]
    config: RunnableConfig | None = None
    context: Any = None
    guardrails: Guardrails | None = None
    resumes_itself: bool = False

    @property
    def name(self) -> str | None:
        name = getattr(self.runnable, "name", None)
        return name if isinstance(name, str) and not is_plumbing(name) else None


async def start_turn(
    worker: Worker, key: str, job: Job, value: Any, message: ev.Message | None
) -> Run:
    live = new_turn(worker, key, job.guardrails)

    def begin(draft: Draft) -> None:
        pause = next(reversed(draft.state.pauses.values()), None) if is_resume(value) else None
        live.begin(draft, job.name, message, pause)

    async def given() -> Any:
        return value

    await confirm(live, live.open(begin))
    return launch(live, job, given)


def run_id_for(key: str, message_id: str) -> str:
    return digest(key, message_id)


async def send_message(
    worker: Worker,
    key: str,
    job: Job,
    make_input: Callable[[str], Awaitable[Any]],
    text: str,
    message_id: str | None,
) -> str:
    """Start a turn for a message, unless one with its id has had one. Returns the run's id."""
    run_id = run_id_for(key, message_id) if message_id else None
    if run_id and await worker.pump.is_marked(key, run_id):
        return run_id
    live = new_turn(worker, key, job.guardrails, run_id)

    def begin(draft: Draft) -> None:
        if draft.state.last_turn != live.id:
            live.begin(draft, job.name, ev.Message(message_id or live.id, text))
            draft.mark = run_id

    if await confirm(live, live.open(begin)):
        launch(live, job, partial(make_input, live.id))
    return live.id


def launch(live: LiveRun, job: Job, make_input: Callable[[], Awaitable[Any]]) -> Run:
    """Run a turn that has begun."""
    run = Run(live)
    live.resumes_itself = job.resumes_itself
    context = contextvars.copy_context()
    # A turn that is started from inside another run is no part of it.
    upstream.leave_enclosing_run(context)
    context.run(active_handler.set, run.handler)
    task = asyncio.create_task(_invoke(live, run, job, make_input), context=context)
    # Not `finally`, which a task skips if it is cancelled before its first step.
    task.add_done_callback(lambda _: live.finish(_exception_of(task)))
    live.task = task
    watch_for_shutdown(live.worker)
    return run


async def _invoke(
    live: LiveRun, run: Run, job: Job, make_input: Callable[[], Awaitable[Any]]
) -> None:
    config = merge_configs(run.config, job.config)
    runnable, value = job.runnable, await make_input()
    if may_need_mending(runnable, value):
        runnable = sharing_first_read(runnable)
        value = await mend_async(runnable, config, value)
    live.tree.raise_if_halted()
    options = {} if job.context is None else {"context": job.context}
    await runnable.ainvoke(value, config, **options)
    graph = entry_of(job.runnable)
    if live.tree.interrupted and isinstance(graph, Pregel) and not graph.checkpointer:
        live.tree.interrupted.thread_id = ""


def _exception_of(task: asyncio.Task[None]) -> BaseException | None:
    return asyncio.CancelledError() if task.cancelled() else task.exception()
