"""The two ways to feed a channel from code that the user runs: a handler, and a block."""

import asyncio
import concurrent.futures
import logging
from contextlib import suppress
from contextvars import Token
from types import TracebackType
from typing import Any

from langchain_core.runnables import RunnableConfig

from thinkwire import events as ev
from thinkwire.capture.calls import is_resume
from thinkwire.capture.chains import is_plumbing
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import StreamHandler, TokenStreamHandler, active_handler
from thinkwire.capture.tree import Start, Tree
from thinkwire.errors import TooManyTurns
from thinkwire.ids import digest
from thinkwire.log.pump import result_of
from thinkwire.log.state import Draft
from thinkwire.runs.checkpoints import mend, mend_async
from thinkwire.runs.pauses import resume_command
from thinkwire.runs.run import LiveRun
from thinkwire.runs.shutdown import watch_for_shutdown
from thinkwire.runs.worker import Worker

logger = logging.getLogger("thinkwire")

FLUSH_SECONDS = 10
"""How long a finished run waits for a store that is down. Its events stay queued after that."""


def _handler_class(worker: Worker) -> type[StreamHandler]:
    return TokenStreamHandler if worker.stream_tokens else StreamHandler


def new_handler(worker: Worker, key: str, guardrails: Guardrails | None) -> StreamHandler:
    """A handler whose runs last while a top-level call that carries it is open."""

    def begin_run(start: Start) -> Tree:
        run = LiveRun(worker, key, guardrails)
        run.ends_when_idle = True
        name = None if is_plumbing(start.name) else start.name
        thread = digest(str(start.metadata.get("thread_id"))) if is_resume(start.input) else ""
        run.open(lambda draft: run.begin(draft, name, resumes=draft.state.pauses.get(thread)))
        watch_for_shutdown(worker)
        return run.tree

    return _handler_class(worker)(worker.open_spans(key), begin_run)


def new_turn(
    worker: Worker, key: str, guardrails: Guardrails | None, run_id: str | None = None
) -> LiveRun:
    if worker.draining:
        raise TooManyTurns("This server is shutting down. Try again in a moment.")
    if len(worker.turns) >= worker.max_turns:
        raise TooManyTurns(
            f"This server is at its limit of {worker.max_turns} live turns (max_turns). "
            "Try again in a moment."
        )
    return LiveRun(worker, key, guardrails, turn=True, run_id=run_id)


class Run:
    """A run that has begun."""

    def __init__(self, live: LiveRun) -> None:
        self._live = live
        self.id = live.id
        self.handler = _handler_class(live.worker)(live.tree.open_spans, live.tree)

    @property
    def config(self) -> RunnableConfig:
        """The handler, and the channel's `thread_id`."""
        thread_id = self._live.channel.key
        return {"callbacks": [self.handler], "configurable": {"thread_id": thread_id}}

    def prepare(self, agent: object, input: Any) -> Any:
        """The input for a turn, led by a result for each call that a stop left without one."""
        return mend(agent, self.config, input)

    async def aprepare(self, agent: object, input: Any) -> Any:
        return await mend_async(agent, self.config, input)

    async def wait(self) -> ev.RunEnd:
        """The run's last event, once it is stored. Cancelling the wait leaves the run alone."""
        return await result_of(self._live.ended)


class RunBlock:
    """`with` or `async with`: every LangChain call inside is part of one run."""

    _token: Token[StreamHandler | None]

    def __init__(
        self,
        worker: Worker,
        key: str,
        name: str | None,
        message: ev.Message | None,
        guardrails: Guardrails | None,
    ) -> None:
        self._name = name
        self._message = message
        self._live = (new_turn if message else LiveRun)(worker, key, guardrails)
        self._live.tree.roots_are_steps = True
        self._entered = False

    def __enter__(self) -> Run:
        opened = self._open()
        if self._live.turn:
            opened.result()
        return self._activate()

    async def __aenter__(self) -> Run:
        opened = self._open()
        if self._live.turn:
            await confirm(self._live, opened)
        self._live.task = asyncio.current_task()
        return self._activate()

    def __exit__(
        self, kind: Any, exception: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._finish(exception)
        concurrent.futures.wait([self._live.ended], FLUSH_SECONDS)
        self._raise_if_halted(exception)

    async def __aexit__(
        self, kind: Any, exception: BaseException | None, traceback: TracebackType | None
    ) -> None:
        task = self._live.task
        self._finish(exception)
        if task and self._live.cancelled_task and not task.uncancel():
            exception = None  # The cancellation was ours, and stands for the halt.
        with suppress(TimeoutError):
            await asyncio.wait_for(result_of(self._live.ended), FLUSH_SECONDS)
        self._raise_if_halted(exception)

    def _open(self) -> concurrent.futures.Future[bool]:
        if self._entered:
            raise RuntimeError("A block is one run. Call hub.run() again for another.")
        self._entered = True
        watch_for_shutdown(self._live.worker)
        return self._live.open(self._begin)

    def _begin(self, draft: Draft) -> None:
        # What the block will call is not known yet, but an answered pause waits for its owner.
        pause = draft.state.pauses.get(digest(self._live.channel.key))
        ready = pause and not self._message and resume_command(draft.state, pause)
        self._live.begin(draft, self._name, self._message, pause if ready else None)

    def _activate(self) -> Run:
        run = Run(self._live)
        self._token = active_handler.set(run.handler)
        return run

    def _finish(self, exception: BaseException | None) -> None:
        self._live.finish(exception)
        # A framework may leave the block in another context than it entered it.
        with suppress(ValueError):
            active_handler.reset(self._token)

    def _raise_if_halted(self, exception: BaseException | None) -> None:
        if not self._live.ended.done():
            logger.warning("The store is down, so the end of run %s is queued.", self._live.id)
        halted = self._live.tree.halted
        if halted and halted is not exception and isinstance(exception, Exception | None):
            raise halted


async def confirm(live: LiveRun, opened: concurrent.futures.Future[bool]) -> bool:
    """Whether the turn has begun. If the caller is cancelled meanwhile, so is the turn."""
    try:
        return await result_of(opened)
    except asyncio.CancelledError as cancellation:
        live.finish(cancellation)
        raise
