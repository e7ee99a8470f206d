"""`with hub.run(...)`: every LangChain call inside the block is part of one run."""

import asyncio
import concurrent.futures
import logging
from contextlib import suppress
from contextvars import Token
from types import TracebackType
from typing import Any

from thinkwire import events as ev
from thinkwire.capture.guardrails import Guardrails
from thinkwire.capture.handler import StreamHandler, active_handler
from thinkwire.futures import result_of
from thinkwire.log.edits import Draft
from thinkwire.runs import transitions
from thinkwire.runs.cancelling import TaskCanceller
from thinkwire.runs.handles import Run
from thinkwire.runs.pauses import resume_command
from thinkwire.runs.run import LiveRun, Source
from thinkwire.runs.turns import ending_if_left
from thinkwire.runs.worker import Worker

logger = logging.getLogger("thinkwire")

FLUSH_SECONDS = 10
"""How long a finished run waits for a store that is down. Its events stay queued after that."""


class RunBlock:
    """For `with` or `async with`."""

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
        self._live = LiveRun(worker, key, Source.BLOCK, guardrails, is_turn=message is not None)
        self._canceller: TaskCanceller | None = None
        self._was_entered = False

    def __enter__(self) -> Run:
        opened = self._open()
        if self._live.is_turn:
            with ending_if_left(self._live):
                self._live.note_beginning(opened.result())
        return self._activate()

    async def __aenter__(self) -> Run:
        opened = self._open()
        if self._live.is_turn:
            with ending_if_left(self._live):
                self._live.note_beginning(await result_of(opened))
        task = asyncio.current_task()
        self._canceller = self._live.attach(task) if task else None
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
        self._finish(exception)
        if self._canceller and self._canceller.take_back():
            exception = None  # The cancellation was ours, and stands for the halt.
        with suppress(TimeoutError):
            await asyncio.wait_for(result_of(self._live.ended), FLUSH_SECONDS)
        self._raise_if_halted(exception)

    def _open(self) -> concurrent.futures.Future[Any]:
        if self._was_entered:
            raise RuntimeError("A block is one run. Call hub.run() again for another.")
        self._was_entered = True
        self._live.worker.admit(self._live)
        return self._live.open(self._begin)

    def _begin(self, draft: Draft) -> transitions.Beginning:
        if self._message:
            return transitions.begin_block_turn(draft, self._live.id, self._name, self._message)
        # What the block will call is not known yet, but an answered pause waits for its owner.
        pause = draft.state.pauses.get(transitions.pause_key(self._live.thread_id))
        answered = pause if pause and resume_command(draft.state, pause) else None
        return transitions.begin_run(draft, self._live.id, self._name, resumes=answered)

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
        halt = self._live.life.halt_reason
        if halt and halt is not exception and isinstance(exception, Exception | None):
            raise halt
