"""The routes of the foreign protocols: act as the native ones would, then stream the turn."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from thinkwire import events as ev
from thinkwire.errors import QuestionClosed
from thinkwire.hub import Batch, LatestTurn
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
        self._hub = native.hub

    async def ag_ui(self, request: Request) -> Response:
        user = await self._access.identify(request)
        body = await read_json(request, ag_ui.Request, _BODY_BYTES)
        grant = await self._access.grant(request, user, body.thread_id, "read")
        submission, translator = ag_ui.read(body)
        return await self._submit(grant, submission, translator, ag_ui.answer_to)

    async def ai_sdk(self, request: Request) -> Response:
        user = await self._access.identify(request)
        body = await read_json(request, ai_sdk.Request, _BODY_BYTES)
        grant = await self._access.grant(request, user, body.id, "read")
        return await self._submit(grant, body.submission(), ai_sdk.AiSdk(), lambda _, given: given)

    async def ai_sdk_resume(self, grant: Grant) -> Response:
        if not (await self._latest_turn(grant)).is_unfinished:
            return Response(status_code=204)
        return await self._stream(grant, ai_sdk.AiSdk())

    async def _latest_turn(self, grant: Grant) -> LatestTurn:
        return await self._hub.latest_turn(grant.channel_id, user=grant.user)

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
        for question in (await self._latest_turn(grant)).open_questions:
            if question.question_id in given.answers:
                answer = read_answer(question, given.answers[question.question_id]())
                # If it has closed meanwhile, the stream says how, and goes on from there.
                with suppress(QuestionClosed):
                    await self._native.take_answer(grant, question.question_id, answer)
        return await self._stream(grant, translator, answered=set(given.answers))

    async def _send(self, grant: Grant, message: ev.Message) -> str:
        agent = self._native.agent
        agent.check(message.text, message.id)
        earlier_run = await self._hub.run_for_message(grant.channel_id, message.id, user=grant.user)
        turn = await self._latest_turn(grant)
        if earlier_run:
            if earlier_run == turn.run_id and turn.is_unfinished:
                return earlier_run  # A retry after a dropped connection.
            raise Refusal(409, "no_rewriting", NO_REWRITING)
        if turn.is_live and turn.is_asking:
            # To this client the turn is over, and so a new message replaces it, as after a pause.
            await self._access.require(grant, "cancel")
            await self._hub.cancel(grant.channel_id, user=grant.user)
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    while (await self._latest_turn(grant)).is_unfinished:
                        await asyncio.sleep(0.02)
        return await agent.send(grant, message.text, message.id)

    async def _stream(
        self,
        grant: Grant,
        translator: Translator,
        run_id: str | None = None,
        answered: set[str] | None = None,
    ) -> Response:
        turn = await self._latest_turn(grant)
        if turn.run_id is None:
            raise Refusal(404, "unknown_question", "This channel has no turn to continue.")
        # In the rare case that a later turn has begun already, ours is somewhere before it.
        is_latest = run_id in (None, turn.run_id)
        after = turn.cursor if is_latest else None
        reader = self._hub.reader(grant.channel_id, user=grant.user, after=after)
        backlog = [event async for event in reader.backlog()]
        # The turn is looked at between two reads of the log, so that one which counts as finished
        # is here whole, and one which doesn't will write more.
        now = await self._latest_turn(grant)
        is_finished = not (is_latest and now.run_id == turn.run_id and now.is_unfinished)
        if is_finished:
            backlog += [event async for event in reader.backlog()]
        asked = [e.question_id for e in backlog if isinstance(e, ev.ClarificationRequest)]
        closed = {e.question_id: e for e in backlog if isinstance(e, ev.ClarificationResolved)}
        last_answered = next((q for q in reversed(asked) if q in (answered or ())), None)
        if answered and last_answered is None:
            raise Refusal(404, "unknown_question", "The latest turn has no question with that id.")
        mount = quote(grant.request.scope.get("root_path", ""))
        files_url = f"{mount}/channels/{grant.channel_id}/files"
        translator.open(run_id or turn.run_id, last_answered, closed, files_url)
        for event in backlog:
            translator.feed(event)
        if is_finished:
            # It paused, and nothing is going to resume it.
            status: ev.RunStatus = "completed" if now.is_paused else "cancelled"
            translator.end(ev.RunEnd(run_id=turn.run_id, status=status))
        encoder = _Translating(translator)
        response = EventStream(
            reader, translator.take(), encoder, self._native.heartbeat, self._hub.grace
        )
        response.headers.update(translator.headers)
        return response


class _Translating:
    """A response that is one turn. It ends with that turn, since its client can't reconnect."""

    def __init__(self, translator: Translator) -> None:
        self._translator = translator

    def encode(self, batches: list[Batch]) -> bytes:
        for batch in batches:
            for event in batch.events():
                self._translator.feed(event)
        return self._translator.take()

    def is_over(self) -> bool:
        return self._translator.is_over
