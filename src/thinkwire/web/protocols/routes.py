"""The routes of the foreign protocols: act as the native ones would, then stream the turn."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from thinkwire import events as ev
from thinkwire.errors import QuestionClosed
from thinkwire.log.batches import Batch, Position
from thinkwire.log.reader import Reader
from thinkwire.log.state import State
from thinkwire.runs.turns import run_id_for
from thinkwire.web.access import Grant
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols import ag_ui, ai_sdk
from thinkwire.web.protocols.translator import Submission, Translator
from thinkwire.web.refusals import NO_REWRITING, Refusal, read_json
from thinkwire.web.sse import EventStream

_BODY_BYTES = 16 * 2**20
"""These clients send the whole conversation with every request."""
_STOP_SECONDS = 5

ReadAnswer = Callable[[ev.ClarificationRequest, Any], Any]


class ProtocolRoutes:
    def __init__(self, native: ChannelRoutes) -> None:
        self._native = native
        self._access = native.access
        self._worker = native.hub.worker

    async def ag_ui(self, request: Request) -> Response:
        user = await self._access.identify(request)
        body = await read_json(request, ag_ui.Request, _BODY_BYTES)
        grant = await self._access.grant(request, user, body.thread_id, "read")
        return await self._submit(grant, body.submission(), ag_ui.AgUi(body), ag_ui.answer_to)

    async def ai_sdk(self, request: Request) -> Response:
        user = await self._access.identify(request)
        body = await read_json(request, ai_sdk.Request, _BODY_BYTES)
        grant = await self._access.grant(request, user, body.id, "read")
        return await self._submit(grant, body.submission(), ai_sdk.AiSdk(), lambda _, given: given)

    async def ai_sdk_resume(self, grant: Grant) -> Response:
        if not _is_unfinished(await self._state(grant)):
            return Response(status_code=204)
        return await self._stream(grant, ai_sdk.AiSdk())

    async def _state(self, grant: Grant) -> State:
        return await self._worker.pump.state(grant.key)

    async def _submit(
        self, grant: Grant, given: Submission, translator: Translator, read_answer: ReadAnswer
    ) -> Response:
        if given.message:
            await self._access.require(grant, "send")
            return await self._stream(grant, translator, await self._send(grant, given.message))
        if not given.answers:
            message = "The request has neither a new user message nor an answer to a question."
            raise Refusal(422, "invalid_body", message)
        await self._access.require(grant, "answer")
        for question_id, question in (await self._state(grant)).questions.items():
            # If it has closed, the stream says how, and goes on from there.
            with suppress(QuestionClosed):
                if question_id in given.answers and question.outcome is None:
                    answer = read_answer(question.request, given.answers[question_id])
                    await self._native.take_answer(grant, question_id, answer)
        return await self._stream(grant, translator, answered=set(given.answers))

    async def _send(self, grant: Grant, message: ev.Message) -> str:
        agent, state = self._native.agent, await self._state(grant)
        agent.check(message.text, message.id)
        run_id = run_id_for(grant.key, message.id)
        if state.turn and state.turn.run_id == run_id and _is_unfinished(state):
            return run_id  # A retry after a dropped connection.
        if await self._worker.pump.is_marked(grant.key, run_id):
            raise Refusal(409, "no_rewriting", NO_REWRITING)
        if _is_blocked(state):
            # To this client the turn is over, and so a new message replaces it, as after a pause.
            await self._access.require(grant, "cancel")
            await self._native.hub.cancel(grant.channel_id, user=grant.user)
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    while _is_unfinished(await self._state(grant)):
                        await asyncio.sleep(0.02)
        return await agent.send(grant, message.text, message.id)

    async def _stream(
        self,
        grant: Grant,
        translator: Translator,
        run_id: str | None = None,
        answered: set[str] | None = None,
    ) -> Response:
        pump = self._worker.pump
        channel = pump.channel(grant.key)
        state = await self._state(grant)
        turn = state.turn
        if turn is None:
            raise Refusal(404, "unknown_question", "This channel has no turn to continue.")
        # In the rare case that a later turn has begun already, ours is somewhere before it.
        is_latest = run_id in (None, turn.run_id)
        after = Position(channel.position.epoch, turn.after).cursor if is_latest else None
        reader = Reader(pump, grant.key, after)
        backlog = [event async for event in reader.backlog()]
        # The state is read between two reads of the log, so that a turn which it calls finished
        # is here whole, and one which it doesn't will write more.
        state = await self._state(grant)
        finished = not (is_latest and state.turn == turn and _is_unfinished(state))
        if finished:
            backlog += [event async for event in reader.backlog()]
        asked = [e.question_id for e in backlog if isinstance(e, ev.ClarificationRequest)]
        closed = {e.question_id: e for e in backlog if isinstance(e, ev.ClarificationResolved)}
        last_answered = next((q for q in reversed(asked) if q in (answered or ())), None)
        if answered and last_answered is None:
            raise Refusal(404, "unknown_question", "The latest turn has no question with that id.")
        translator.open(run_id or turn.run_id, last_answered, closed)
        for event in backlog:
            translator.feed(event)
        if finished:
            # It paused, and nothing is going to resume it.
            status: ev.RunStatus = "completed" if state.pauses else "cancelled"
            translator.end(ev.RunEnd(run_id=turn.run_id, status=status))

        def translate(batch: Batch) -> bytes:
            for event in batch.events():
                translator.feed(event)
            return translator.take()

        response = EventStream(
            reader,
            translator.take(),
            self._native.heartbeat,
            self._worker.grace,
            translate,
            lambda: translator.is_over,
        )
        response.headers.update(translator.headers)
        return response


def _waits(state: State) -> bool:
    return any(
        question.outcome is None and question.request.run_id == state.last_turn
        for question in state.questions.values()
    )


def _is_blocked(state: State) -> bool:
    return state.last_turn in state.runs and _waits(state)


def _is_unfinished(state: State) -> bool:
    return state.last_turn in state.runs or _waits(state)
