"""Turns that run in the background, and outlive the request that began them."""

import asyncio
import contextvars
import copy
import logging
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.calls import is_resume
from thinkwire.capture.handler import active_handler
from thinkwire.errors import CannotRewind, ChannelBusy, NeverStarted, RunCancelled
from thinkwire.futures import new_future, result_of
from thinkwire.log.edits import Draft
from thinkwire.runs import transitions
from thinkwire.runs.erasing import undo_late_write
from thinkwire.runs.handles import Run
from thinkwire.runs.invoking import Job, invoke
from thinkwire.runs.rewinding import tagged_mark
from thinkwire.runs.run import LiveRun, Source
from thinkwire.runs.worker import Worker

logger = logging.getLogger("thinkwire")

_STOP_SECONDS = 30
"""How long a request waits for a turn to stop, on top of a dead worker's lease."""
_NEVER_BEGAN = "The conversation was stopped before this message could begin."

type MakeInput = Callable[[str], Awaitable[Any]]
"""From the turn's run id to its agent's input."""


@dataclass(frozen=True)
class Begun:
    """A turn that has the channel, and what to call its agent with."""

    found: transitions.Beginning
    make_input: MakeInput


type Begin = Callable[[Draft, str], Begun | InLine | None]
"""The edit that begins a turn with this run id, puts it in line, or decides that there is none."""


@dataclass(frozen=True)
class InLine:
    """A turn that waits for the channel."""

    prepare: Callable[[], Awaitable[Callable[[Draft, str], Begun]]]
    """Called when it is next. Gives the edit that begins it."""
    is_awaited: bool
    """Whether its request stays open until then."""
    is_stored: bool = False
    """Whether the store has all that another worker would need to begin it."""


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
    holder: str = "",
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
        holder=holder,
    )
    worker.admit(live, job.max_turns_per_user)
    run = Run(live)
    first_chance = live.next_chance()
    has_begun: Future[None] = new_future()
    opened = live.open(partial(_signed, live, job, begin))
    launch = partial(_launch, live, run, job, first_chance, has_begun)
    if is_retried:
        launch()
        outcome = await result_of(opened)
    else:
        with ending_if_left(live):
            outcome = await result_of(opened)
        launch()
    if isinstance(outcome, InLine) and outcome.is_awaited:
        await _wait_for_beginning(live, has_begun)
    return run


def _signed[T](live: LiveRun, job: Job, begin: Callable[[Draft, str], T], draft: Draft) -> T:
    """Make the edit, and say on the lease that it takes who holds it and who else could."""
    outcome = begin(draft, live.id)
    if outcome:
        draft.mark(tagged_mark(live.id))
        lease = draft.state.runs[live.id]
        lease.holder = live.holder
        can_outlive_us = outcome.is_stored if isinstance(outcome, InLine) else job.graph
        lease.handover = copy.copy(job.handover) if can_outlive_us else None
    return outcome


async def _wait_for_beginning(live: LiveRun, has_begun: Future[None]) -> None:
    try:
        async with asyncio.timeout(_STOP_SECONDS + live.worker.log.leases.seconds):
            await result_of(has_begun)
    except TimeoutError:
        live.halt(RunCancelled())
        raise ChannelBusy("The last turn is still stopping. Try again later.") from None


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
        transitions.give_up_others(draft, None)
        pause = next(reversed(draft.state.pauses.values()), None) if is_resume(value) else None
        found = transitions.begin_turn(
            draft, run_id, job.name, message, pause, trace_id=job.trace_id
        )
        return Begun(found, given(value))

    return await start_turn(worker, key, job, begin)


def _launch(
    live: LiveRun, run: Run, job: Job, first_chance: Future[None], has_begun: Future[None]
) -> None:
    context = contextvars.copy_context()
    upstream.leave_enclosing_run(context)
    context.run(active_handler.set, run.handler)
    work = _work(live, run, job, first_chance, has_begun)
    # Never eager, whatever the host's loop prefers: a halt before `attach` would cancel nothing.
    task = asyncio.create_task(work, context=context, eager_start=False)
    # Not `finally`, which a task skips if it is cancelled before its first step.
    task.add_done_callback(partial(_on_done, live, job, has_begun))
    live.attach(task)


async def _work(
    live: LiveRun, run: Run, job: Job, first_chance: Future[None], has_begun: Future[None]
) -> str | None:
    begun: Begun | InLine | None = await result_of(live.begun)
    if isinstance(begun, InLine):
        begun = await _wait_in_line(live, job, begun, first_chance, has_begun)
    if begun is None:
        return None
    live.note_beginning(begun.found)
    return await invoke(live, job, run.config, await begun.make_input(live.id))


async def _wait_in_line(
    live: LiveRun, job: Job, waiting: InLine, chance: Future[None], has_begun: Future[None]
) -> Begun:
    def tell_request(attempt: Future[Begun | None]) -> None:
        # Not from this task, which is cancelled at once if the turn is interrupted as it begins.
        if not attempt.exception() and attempt.result():
            with suppress(InvalidStateError):
                has_begun.set_result(None)

    while True:
        await result_of(chance)
        chance = live.next_chance()
        begin = await waiting.prepare()
        attempt = live.edit(partial(_begin_if_next, live, job, begin))
        attempt.add_done_callback(tell_request)
        begun = await result_of(attempt)
        if begun:
            return begun


def _begin_if_next(
    live: LiveRun, job: Job, begin: Callable[[Draft, str], Begun], draft: Draft
) -> Begun | None:
    is_next = transitions.next_in_line(draft.state) == live.id and live.lease_in(draft.state)
    return _signed(live, job, begin, draft) if is_next else None


def _on_done(
    live: LiveRun, job: Job, has_begun: Future[None], task: asyncio.Task[str | None]
) -> None:
    exception = asyncio.CancelledError() if task.cancelled() else task.exception()
    if live.found is None:
        _refuse(live, has_begun, exception)
        live.halt(RunCancelled())
    live.finish(exception, intact_thread=None if exception else task.result())
    thread = live.worker.saved_thread(live.key, job.runnable)
    if thread and live.lease.late_write:
        undo = undo_late_write(live.worker.log, live.key, thread, live.lease.late_write)
        live.worker.start_chore(undo)


def _refuse(live: LiveRun, has_begun: Future[None], exception: BaseException | None) -> None:
    def fail_request(refusal: Exception) -> None:
        with suppress(InvalidStateError):
            has_begun.set_exception(refusal)

    if isinstance(exception, Exception):
        if not live.life.halt_reason:
            fault = None if isinstance(exception, CannotRewind | ChannelBusy) else exception
            logger.warning("A message could not begin: %s", exception, exc_info=fault)
        fail_request(exception)
    else:
        # The store may be taking its beginning right now. If so, the request succeeds first.
        live.ended.add_done_callback(lambda _: fail_request(ChannelBusy(_NEVER_BEGAN)))
