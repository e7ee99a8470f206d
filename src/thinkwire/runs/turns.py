"""Turns that run in the background, and outlive the request that began them."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.calls import is_resume
from thinkwire.capture.handler import active_handler
from thinkwire.errors import NeverStarted, RunCancelled
from thinkwire.futures import result_of
from thinkwire.ids import digest
from thinkwire.log.edits import Draft
from thinkwire.runs import transitions
from thinkwire.runs.erasing import undo_late_write
from thinkwire.runs.handles import Run
from thinkwire.runs.invoking import Job, invoke
from thinkwire.runs.run import LiveRun, Source
from thinkwire.runs.runnables import checkpointer_of
from thinkwire.runs.worker import Worker

MakeInput = Callable[[str], Awaitable[Any]]
"""From the turn's run id to its agent's input."""


@dataclass(frozen=True)
class Begun:
    """A turn that has the channel, and what to call its agent with."""

    found: transitions.Beginning
    make_input: MakeInput


Begin = Callable[[Draft, str], Begun | None]
"""The edit that begins a turn with this run id, or decides that there is none to begin."""


def given(value: Any) -> MakeInput:
    async def make_input(run_id: str) -> Any:
        return value

    return make_input


async def start_turn(
    worker: Worker,
    key: str,
    job: Job,
    begin: Begin,
    *,
    run_id: str | None = None,
    is_retried: bool = False,
) -> Run:
    """The one way to start a turn in the background.

    The store may take the turn although the caller gets an error, or has left. If `is_retried`,
    the caller's retry will find it stored, so it runs. Otherwise a retry makes another, so it ends.
    """
    live = LiveRun(
        worker,
        key,
        Source.BACKGROUND,
        job.guardrails,
        is_turn=True,
        resumes_itself=job.resumes_itself,
        run_id=run_id,
    )
    worker.admit(live, job.max_turns_per_user)
    run = Run(live)
    opened = live.open(lambda draft: begin(draft, live.id))
    if is_retried:
        _launch(live, run, job)
        await result_of(opened)
    else:
        with ending_if_left(live):
            await result_of(opened)
        _launch(live, run, job)
    return run


@contextmanager
def ending_if_left(live: LiveRun) -> Iterator[None]:
    """If the wait for a turn to begin fails, the store may take it all the same. So end it."""
    try:
        yield
    except BaseException as failure:
        live.halt(NeverStarted() if isinstance(failure, Exception) else RunCancelled())
        live.finish(None)
        raise


async def start_with_input(
    worker: Worker, key: str, job: Job, value: Any, message: ev.Message | None
) -> Run:
    def begin(draft: Draft, run_id: str) -> Begun:
        pause = next(reversed(draft.state.pauses.values()), None) if is_resume(value) else None
        found = transitions.begin_turn(draft, run_id, job.name, message, pause)
        return Begun(found, given(value))

    return await start_turn(worker, key, job, begin)


def run_id_for(key: str, message_id: str) -> str:
    return digest(key, message_id)


async def send_message(
    worker: Worker, key: str, job: Job, make_input: MakeInput, text: str, message_id: str | None
) -> str:
    """Start a turn for a message, unless one with its id has had one. Returns the run's id."""
    known_id = run_id_for(key, message_id) if message_id else None
    if known_id and await worker.log.is_marked(key, known_id):
        return known_id

    def begin(draft: Draft, run_id: str) -> Begun | None:
        if draft.state.last_turn == run_id:
            return None
        message = ev.Message(message_id or run_id, text)
        if message_id:
            draft.mark(run_id)
        return Begun(transitions.begin_turn(draft, run_id, job.name, message), make_input)

    run = await start_turn(worker, key, job, begin, run_id=known_id, is_retried=bool(known_id))
    return run.id


def _launch(live: LiveRun, run: Run, job: Job) -> None:
    context = contextvars.copy_context()
    upstream.leave_enclosing_run(context)
    context.run(active_handler.set, run.handler)
    task = asyncio.create_task(_work(live, run, job), context=context)
    # Not `finally`, which a task skips if it is cancelled before its first step.
    task.add_done_callback(partial(_on_done, live, job))
    live.attach(task)


async def _work(live: LiveRun, run: Run, job: Job) -> str | None:
    begun: Begun | None = await result_of(live.begun)
    if begun is None:
        return None
    live.note_beginning(begun.found)
    value = await begun.make_input(live.id)
    return await invoke(live, job, run.config, value, begun.found)


def _on_done(live: LiveRun, job: Job, task: asyncio.Task[str | None]) -> None:
    exception = asyncio.CancelledError() if task.cancelled() else task.exception()
    live.finish(exception, intact_thread=None if exception else task.result())
    saver = checkpointer_of(job.runnable)
    if saver and live.lease.late_write:
        undo = undo_late_write(live.worker.log, live.key, saver, live.lease.late_write)
        live.worker.start_chore(undo)
