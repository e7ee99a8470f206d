"""Continuing the turns of a worker that has gone, with the request that finds them."""

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged, StoreUnavailable, TooManyTurns
from thinkwire.log.batches import Position
from thinkwire.log.edits import Draft
from thinkwire.log.state import Handover, Lease, State
from thinkwire.runs import messages, transitions
from thinkwire.runs.invoking import Job
from thinkwire.runs.messages import LateInput, TurnMessage, TurnRequest
from thinkwire.runs.moving.graphs import GraphMap
from thinkwire.runs.moving.remains import Remains
from thinkwire.runs.turns import Begun, MakeInput, given, start_turn
from thinkwire.runs.worker import Worker
from thinkwire.stores.contract import Page, Read

logger = logging.getLogger("thinkwire")

_PATIENCE_SECONDS = 60
"""How long we leave a turn that is not ours, though it was begun at our address. It may be another
service's, but more likely a deploy has changed the agent."""


@dataclass(frozen=True)
class Prepared:
    """What the app's hooks made of a stored message and the present request."""

    job: Job
    make_input: MakeInput
    late_input: LateInput | None


type Prepare = Callable[[TurnMessage], Awaitable[Prepared]]


class Orphans:
    """The turns of one channel that were begun at this app's address, and have no worker."""

    def __init__(
        self, worker: Worker, key: str, graph: GraphMap, app: Handover, page: Page, state: State
    ) -> None:
        self._worker = worker
        self._log = worker.log
        self._key = key
        self._graph = graph
        self._app = app
        self._page = page
        self._turn = state.turn
        self._leases = {
            run_id: lease
            for run_id, lease in state.orphans().items()
            if lease.handover and lease.handover.mount == app.mount
        }

    @classmethod
    async def find(cls, worker: Worker, key: str, graph: GraphMap, app: Handover) -> Orphans:
        return cls(worker, key, graph, app, *await worker.log.read_settled(Read(key)))

    def __bool__(self) -> bool:
        return bool(self._leases)

    async def take_over(self, prepare: Prepare, *, only_queued: bool) -> None:
        for run_id, lease in self._leases.items():
            try:
                if not (lease.handover and lease.handover.is_for(self._app)):
                    await self._leave_to_another(run_id, lease)
                elif lease.place:
                    await self._take_over_queued(run_id, lease, prepare)
                elif not only_queued:
                    await self._continue(run_id, lease, prepare)
            except TooManyTurns, StoreUnavailable, ChannelDamaged:
                return  # They go on waiting.
            except Exception:
                logger.exception("A turn whose worker has gone could not be continued.")
                await self._give_up(run_id)

    async def _take_over_queued(self, run_id: str, lease: Lease, prepare: Prepare) -> None:
        message = await messages.message_of(self._log, self._key, run_id, self._at(lease.after))
        made = await prepare(message)
        request = TurnRequest(run_id, has_senders_id=True, message=message, stored_data=None)
        await messages.take_over_queued(
            self._worker, self._key, made.job, request, made.make_input, made.late_input
        )

    async def _continue(self, run_id: str, lease: Lease, prepare: Prepare) -> None:
        assert self._turn and lease.handover
        turn_id = self._turn.run_id
        start = self._at(self._turn.after)
        remains = None
        is_safe = False
        try:
            remains = await Remains.find(self._worker, self._key, self._graph, turn_id, start)
            # A worker that shut down knew what it had begun, and moved only if that was safe.
            is_safe = lease.orphaned == "shutdown" or bool(
                remains and await remains.is_safe_after_crash()
            )
        except Exception:
            logger.warning("A waiting turn's checkpoint could not be read.", exc_info=True)
            remains = None
        if remains is None or remains.is_saved_elsewhere:
            await self._leave_to_another(run_id, lease)
        elif is_safe:
            message = await messages.message_of(self._log, self._key, turn_id, start)
            await self._resume(run_id, lease.handover, remains, await prepare(message))
        else:
            await self._give_up(run_id)

    async def _resume(
        self, orphan_id: str, handover: Handover, remains: Remains, made: Prepared
    ) -> None:
        make_input = given(None)
        if remains.saved is None:
            make_input = given(await made.late_input()) if made.late_input else made.make_input
        shown = remains.shown()
        unsaved = remains.unsaved_texts()
        tools = self._graph.repeatable_tools
        job = replace(made.job, handover=msgspec.structs.replace(handover, repeatable_tools=tools))

        def begin(draft: Draft, run_id: str) -> Begun | None:
            found = transitions.continue_turn(
                draft, run_id, job.name, orphan_id, shown, job.trace_id
            )
            if found is None:
                return None
            for text in unsaved:
                event = ev.Withdrawn(run_id=run_id, step_id=text.step_id, reply_id=text.reply_id)
                transitions.withdraw_text(draft, event)
            if remains.saved is None:
                found = replace(found, message=remains.turn.message, resumes=False)
            return Begun(found, make_input)

        await start_turn(self._worker, self._key, job, begin, is_retried=True)

    async def _leave_to_another(self, run_id: str, lease: Lease) -> None:
        waited = transitions.ORPHAN_SECONDS - (lease.until - self._page.now)
        if waited > _PATIENCE_SECONDS:
            await self._give_up(run_id)

    async def _give_up(self, run_id: str) -> None:
        await self._log.request(self._key, partial(transitions.give_up, run_id=run_id))

    def _at(self, offset: int) -> Position:
        return Position(self._page.epoch, offset)
