"""A user's message as a stored request, and the one way in which it becomes a turn.

Its text and files are in the log. Its `data` is in a blob, which no route serves.
"""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import msgspec

from thinkwire import events as ev
from thinkwire.errors import ChannelBusy
from thinkwire.ids import digest, fresh_id
from thinkwire.log.batches import Position
from thinkwire.log.edits import Draft
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs import transitions
from thinkwire.runs.contents import Content
from thinkwire.runs.invoking import Job
from thinkwire.runs.replacement import Replacement
from thinkwire.runs.turns import Begun, InLine, MakeInput, given, start_turn
from thinkwire.runs.worker import Worker
from thinkwire.stores.contract import Blob, Read

type WhenBusy = Literal["reject", "queue", "interrupt"]
type LateInput = Callable[[], Awaitable[Any]]


@dataclass(frozen=True)
class TurnMessage:
    """What hooks find at `request.state.message`."""

    id: str
    text: str
    files: list[ev.File] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    replaces: str | None = None
    content: Content | None = None
    """For the `input` hook: the text and the files, as a `HumanMessage` takes them."""

    def shown(self) -> ev.Message:
        return ev.Message(self.id, self.text, self.files or None)


@dataclass(frozen=True)
class TurnRequest:
    run_id: str
    has_senders_id: bool
    """Whether its run id comes from the sender's id for it, so that it is safe to send twice."""
    message: TurnMessage
    stored_data: bytes | None
    """Its `data`, encoded before any hook could change it."""
    when_busy: WhenBusy = "reject"
    replacement: Replacement | None = None
    retries_a_failure: bool = False
    """It may replace nothing but a last turn that failed."""


def run_id_for(key: str, request_id: str) -> str:
    return digest(key, request_id)


async def stored_message(log: Log, key: str, run_id: str, shown: ev.Message) -> TurnMessage:
    data = await log.blob(key, transitions.data_blob(run_id))
    return TurnMessage(shown.id, shown.text, shown.files or [], msgspec.json.decode(data or b"{}"))


async def latest_message(log: Log, key: str) -> TurnMessage:
    page, state = await log.read(Read(key))
    if state.turn is None:
        return TurnMessage("", "")
    return await message_of(log, key, state.turn.run_id, Position(page.epoch, state.turn.after))


async def message_of(log: Log, key: str, run_id: str, after: Position) -> TurnMessage:
    """The message that began a run, or is queued to."""
    async with aclosing(Reader(log, key, after.cursor).backlog()) as events:
        async for event in events:
            if isinstance(event, ev.RunStart | ev.Queued) and event.run_id == run_id:
                shown = event.message or ev.Message(run_id, "")
                return await stored_message(log, key, run_id, shown)
    return TurnMessage("", "")


async def send(
    worker: Worker,
    key: str,
    job: Job,
    request: TurnRequest,
    make_input: MakeInput,
    late_input: LateInput | None,
) -> None:
    sending = _Sending(request, job, make_input, late_input)
    await start_turn(
        worker, key, job, sending.accept, run_id=request.run_id, is_retried=request.has_senders_id
    )


async def take_over_queued(
    worker: Worker,
    key: str,
    job: Job,
    request: TurnRequest,
    make_input: MakeInput,
    late_input: LateInput | None,
) -> None:
    """Take over a queued message whose worker has gone. It keeps its place."""
    begin = _Sending(request, job, make_input, late_input).take_over_queued
    await start_turn(
        worker, key, job, begin, run_id=request.run_id, is_retried=True, holder=fresh_id()
    )


class _Sending:
    def __init__(
        self,
        request: TurnRequest,
        job: Job,
        make_input: MakeInput,
        late_input: LateInput | None,
    ) -> None:
        self._request = request
        self._message = request.message.shown()
        self._data = request.stored_data
        self._job = job
        self._make_input = make_input
        self._late_input = late_input

    def accept(self, draft: Draft, run_id: str) -> Begun | InLine | None:
        state = draft.state
        request = self._request
        if run_id == state.last_turn or run_id in state.runs:
            return None
        if self._data:
            draft.store_blob(Blob(transitions.data_blob(run_id), self._data))
        transitions.give_up_others(draft, self._job.handover)
        if request.when_busy == "interrupt":
            transitions.stop_orphaned_turn(draft)
        is_free = transitions.is_free(state)
        if request.when_busy == "queue" and (state.pauses or not is_free):
            transitions.enqueue(draft, run_id, self._message)
            return InLine(self._prepare, is_awaited=False, is_stored=not request.replacement)
        if is_free and not (request.replacement or self._late_input):
            return self._begin(None, draft, run_id)
        # A rewind is planned only once it is first in line, when no other turn can come between.
        interrupts = request.when_busy == "interrupt"
        transitions.go_first(draft, run_id, self._message, interrupts=interrupts)
        return InLine(self._prepare, is_awaited=True)

    def take_over_queued(self, draft: Draft, run_id: str) -> InLine | None:
        is_ours = transitions.take_over_queued(draft, run_id)
        return InLine(self._prepare, is_awaited=False, is_stored=True) if is_ours else None

    async def _prepare(self) -> Callable[[Draft, str], Begun]:
        if self._late_input:
            self._make_input = given(await self._late_input())
            self._late_input = None
        replacement = self._request.replacement
        if replacement is None:
            return partial(self._begin, None)
        await replacement.catch_up()
        if self._request.retries_a_failure and not replacement.is_a_last_turn_that_failed:
            raise ChannelBusy("Another message came first, so this one can't be retried.")
        return partial(self._begin, await replacement.plan())

    def _begin(self, plan: transitions.Rewind | None, draft: Draft, run_id: str) -> Begun:
        if plan:
            if draft.state.last_turn not in plan.run_ids:
                raise ChannelBusy("Another message came first. Try again.")
            transitions.rewind(draft, plan)
        if self._request.has_senders_id:
            draft.mark(run_id)
        job = self._job
        found = transitions.begin_turn(
            draft, run_id, job.name, self._message, trace_id=job.trace_id
        )
        return Begun(found, self._make_input)
