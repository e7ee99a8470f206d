"""An agent that an app serves: how a request becomes its turn."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig

from thinkwire import events as ev
from thinkwire import servers
from thinkwire.errors import CannotRewind, FileNotAccepted, UnknownFile
from thinkwire.ids import fresh_id
from thinkwire.log.files import describe
from thinkwire.log.state import Handover
from thinkwire.runs import inputs, transitions
from thinkwire.runs.contents import content_of, is_text
from thinkwire.runs.expiry import Expiry
from thinkwire.runs.history import Histories
from thinkwire.runs.invoking import Job
from thinkwire.runs.ledgers import Ledgers
from thinkwire.runs.messages import (
    LateInput,
    TurnMessage,
    TurnRequest,
    WhenBusy,
    latest_message,
    run_id_for,
    send,
    stored_message,
)
from thinkwire.runs.moving.graphs import GraphMap
from thinkwire.runs.moving.takeover import Orphans, Prepared
from thinkwire.runs.replacement import Replacement
from thinkwire.runs.runnables import checkpointer_of, needs_async_twin, refuse_if_remote
from thinkwire.runs.turns import MakeInput
from thinkwire.runs.uploads import Uploads
from thinkwire.runs.worker import Worker
from thinkwire.stores.contract import Read


@dataclass(frozen=True)
class Arguments:
    """What an app's hooks made of a request."""

    config: RunnableConfig | None = None
    context: Any = None
    input: Any = None
    late_input: LateInput | None = None
    """In place of `input`, to be called just before the turn begins."""
    mount: str | None = None
    """Where the app that got the request is mounted."""
    reconnects: bool = True
    """Whether the client would find a turn that has moved to another worker."""


type CallHooks = Callable[[TurnMessage], Awaitable[Arguments]]


@dataclass(frozen=True)
class SentMessage:
    """A message as any route receives it."""

    text: str | None = None
    request_id: str | None = None
    """The same one again gives the same run."""
    message_id: str | None = None
    """If it is not the request's id."""
    file_ids: Sequence[str] = ()
    data: dict[str, Any] | None = None
    replaces: str | None = None
    when_busy: WhenBusy = "reject"

    @property
    def is_repeat(self) -> bool:
        """Whether it sends the message that it replaces again."""
        return self.replaces is not None and self.text is None and not self.file_ids


class ServedAgent:
    def __init__(
        self,
        worker: Worker,
        histories: Histories,
        runnable: Runnable[Any, Any],
        *,
        has_input_hook: bool,
        resumes_without_request: bool,
        knows_senders: bool,
        max_turns_per_user: int | None,
        accept: Iterable[str],
    ) -> None:
        if not isinstance(runnable, Runnable):
            hint = " Call .compile() on it." if hasattr(runnable, "compile") else ""
            raise TypeError(f"The agent must be a Runnable, not {type(runnable).__name__}.{hint}")
        refuse_if_remote(runnable)
        if needs_async_twin(saver := checkpointer_of(runnable)):
            saver_name = type(saver).__name__
            raise TypeError(
                f"The routes call the agent with ainvoke, so it needs Async{saver_name}. Open that "
                "in your app's lifespan, and compile and mount the agent there."
            )
        self.runnable = runnable
        self.resumes_without_request = resumes_without_request
        self.uploads = Uploads(worker.log, accept)
        self._worker = worker
        self._log = worker.log
        self._histories = histories
        self._shape = None if has_input_hook else inputs.default_shape(runnable)
        self._remembers = inputs.remembers(runnable)
        self._max_turns_per_user = max_turns_per_user
        self._graph = GraphMap(runnable, worker.rerun)
        self._turns_outlive_worker = knows_senders and worker.log.is_shared
        self._sweepers: list[asyncio.Task[None]] = []

    def job(self, key: str, arguments: Arguments) -> Job:
        config = arguments.config
        if config is not None:
            # The thread is what keeps users apart, so no hook may choose it.
            thread_id = self._worker.thread_id(key)
            configurable = {**config.get("configurable", {}), "thread_id": thread_id}
            config = {**config, "configurable": configurable}
        handover = self._handover(arguments.mount)
        return Job(
            self.runnable,
            config,
            arguments.context,
            resumes_itself=True,
            max_turns_per_user=self._max_turns_per_user,
            takes_plain_messages=self._shape is not None,
            handover=handover,
            graph=self._graph if handover and self._graph.can_move else None,
            lingers=not arguments.reconnects,
        )

    def _handover(self, mount: str | None) -> Handover | None:
        if mount is None or not self._turns_outlive_worker:
            return None
        return Handover(mount, self._graph.identity, self._graph.repeatable_tools)

    async def orphans(self, key: str, mount: str) -> Orphans | None:
        servers.close_at_exit(self._worker)  # A worker with no run yet must know of its exit too.
        app = self._handover(mount)
        return await Orphans.find(self._worker, key, self._graph, app) if app else None

    async def take_over(
        self, key: str, orphans: Orphans, call_hooks: CallHooks, *, only_queued: bool
    ) -> None:
        async def prepare(message: TurnMessage) -> Prepared:
            arguments = await call_hooks(await self._with_content(key, message))
            job = replace(self.job(key, arguments), max_turns_per_user=None)  # It was let in once.
            return Prepared(job, self._input_for(key, message, arguments), arguments.late_input)

        await orphans.take_over(prepare, only_queued=only_queued)

    async def known_run(self, key: str, request_id: str | None) -> str | None:
        """The run that a request with this id has had already."""
        if request_id is None:
            return None
        run_id = run_id_for(key, request_id)
        page, state = await self._log.read_settled(Read(key, marks=(run_id,)))
        return run_id if page.marks or run_id in state.places() else None

    async def would_wait(self, key: str) -> bool:
        state = await self._log.state(key)
        return bool(state.pauses) or not transitions.is_free(state)

    async def request_for(self, key: str, sent: SentMessage) -> TurnRequest:
        """Look up its files, and the message that it replaces. This changes nothing."""
        run_id = run_id_for(key, sent.request_id) if sent.request_id else fresh_id()
        replacement = await self._replacement(key, sent.replaces) if sent.replaces else None
        if replacement and sent.when_busy != "reject":
            await replacement.plan()  # If it can't be done, say so before anything is stopped.
        if replacement and sent.is_repeat:
            turn = replacement.turns[0]
            assert turn.message
            message = await stored_message(self._log, key, turn.id, turn.message)
            message = replace(message, data=message.data if sent.data is None else sent.data)
        else:
            files = [await self._file(key, file_id) for file_id in sent.file_ids]
            message_id = sent.message_id or sent.request_id or run_id
            message = TurnMessage(message_id, sent.text or "", files, sent.data or {})
        message = await self._with_content(key, replace(message, replaces=sent.replaces))
        return TurnRequest(
            run_id=run_id,
            has_senders_id=bool(sent.request_id),
            message=message,
            stored_data=ev.encode(message.data) if message.data else None,
            when_busy=sent.when_busy,
            replacement=replacement,
            retries_a_failure=bool(
                replacement and sent.is_repeat and replacement.is_a_last_turn_that_failed
            ),
        )

    async def send(self, key: str, request: TurnRequest, arguments: Arguments) -> None:
        job = self.job(key, arguments)
        make_input = self._input_for(key, request.message, arguments)
        await send(self._worker, key, job, request, make_input, arguments.late_input)

    async def _with_content(self, key: str, message: TurnMessage) -> TurnMessage:
        """Only an `input` hook needs that."""
        if self._shape is not None:
            return message
        return replace(message, content=await content_of(self._log, key, message.shown()))

    def _input_for(self, key: str, message: TurnMessage, arguments: Arguments) -> MakeInput:
        shape = self._shape

        async def make_input(run_id: str) -> Any:
            if shape is None:
                return arguments.input
            earlier = [] if self._remembers else await self._histories.before(key, run_id)
            return shape(earlier, await content_of(self._log, key, message.shown()))

        return make_input

    async def latest_message(self, key: str) -> TurnMessage:
        return await latest_message(self._log, key)

    async def _replacement(self, key: str, message_id: str) -> Replacement:
        thread = self._worker.saved_thread(key, self.runnable)
        replacement = Replacement(self._log, key, message_id, thread)
        await replacement.catch_up()
        if self._remembers and not thread:
            raise CannotRewind("This assistant's memory can't be taken back. Send a new message.")
        return replacement

    async def _file(self, key: str, file_id: str) -> ev.File:
        file = await describe(self._log, key, file_id)
        if file is None:
            raise UnknownFile(
                "A file is not in this conversation, or has expired. Attach it again."
            )
        if self._shape and inputs.takes_only_text(self._shape) and not is_text(file.media_type):
            raise FileNotAccepted(f"This assistant reads only text, and {file.name} is not text.")
        return file

    def keep_sweeping(self) -> None:
        """Erase expired threads and uploads. Call it on the agent's event loop, again and again."""
        if self._sweepers and not all(map(_has_ended, self._sweepers)):
            return
        ttl = self._log.retention.ttl
        saver = checkpointer_of(self.runnable) if ttl else None
        sweeps = [Expiry(self._worker, ttl).sweep_for_ever(saver)] if ttl and saver else []
        if self.uploads.accept:
            sweeps.append(Ledgers(self._log).sweep_for_ever())
        self._sweepers = list(map(self._worker.start_chore, sweeps))


def _has_ended(task: asyncio.Task[None]) -> bool:
    return task.done() or task.get_loop().is_closed()
