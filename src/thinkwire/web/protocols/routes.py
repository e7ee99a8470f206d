"""The routes of the foreign protocols: act as the native ones would, then stream the turn."""

import base64
import mimetypes
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from msgspec import Raw
from starlette.responses import Response

from thinkwire import events as ev
from thinkwire.errors import FileNotAccepted, QuestionClosed, UnknownMessage
from thinkwire.hub import Batch, LatestTurn, SentMessage
from thinkwire.ids import digest
from thinkwire.web.access import Grant
from thinkwire.web.agents import MOST_FILES
from thinkwire.web.bodies import ChatRequest
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols import ag_ui, ai_sdk
from thinkwire.web.protocols.submissions import SentFile, Submission
from thinkwire.web.protocols.translator import Translator
from thinkwire.web.refusals import Refusal
from thinkwire.web.sse import EventStream

_BODY_BYTES = 16 * 2**20
"""These clients send the whole conversation with every request."""
_BODY_BYTES_WITH_FILES = 64 * 2**20

_MOVED = ev.Error("shutdown", "The server is restarting. Reload to get the rest of the answer.")

ReadAnswer = Callable[[ev.ClarificationRequest, Any], Any]


class ProtocolRoutes:
    def __init__(self, native: ChannelRoutes) -> None:
        self._native = native
        self._access = native.access
        self._hub = native.hub
        self._limit = _BODY_BYTES_WITH_FILES if native.accept else _BODY_BYTES

    async def ag_ui(self, request: ChatRequest) -> Response:
        request.limit = self._limit
        user = await self._access.identify(request)
        body = await request.parse(ag_ui.Request)
        grant = await self._access.grant(request, user, body.thread_id, "read")
        submission, translator = ag_ui.read(body)
        return await self._submit(grant, submission, translator, ag_ui.answer_to)

    async def ai_sdk(self, request: ChatRequest) -> Response:
        request.limit = self._limit
        user = await self._access.identify(request)
        body = await request.parse(ai_sdk.Request)
        grant = await self._access.grant(request, user, body.id, "read")
        submission = body.submission(await request.parse(dict[str, Raw]))
        return await self._submit(grant, submission, ai_sdk.AiSdk(), lambda _, given: given)

    async def ai_sdk_resume(self, grant: Grant) -> Response:
        if not (await self._latest_turn(grant)).is_unfinished:
            return Response(status_code=204)
        return await self._stream(replace(grant, reconnects=False), ai_sdk.AiSdk())

    async def _latest_turn(self, grant: Grant) -> LatestTurn:
        return await self._hub.latest_turn(grant.channel_id, user=grant.user)

    async def _submit(
        self, grant: Grant, given: Submission, translator: Translator, read_answer: ReadAnswer
    ) -> Response:
        grant = replace(grant, reconnects=False)
        if given.message_id is not None:
            await self._access.require(grant, "send")
            return await self._stream(grant, translator, await self._send(grant, given))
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

    async def _send(self, grant: Grant, given: Submission) -> str:
        assert given.message_id is not None
        agent = self._native.agent
        # These clients' Stop only hangs up, so to them the last turn is over.
        is_live = (await self._latest_turn(grant)).is_live
        sent = SentMessage(data=given.data or None, when_busy="interrupt" if is_live else "reject")
        if given.regenerates:
            with suppress(UnknownMessage):  # If it never arrived, this is its first sending.
                return await agent.send(grant, replace(sent, replaces=given.message_id))
        # A request that is sent again gives the same run, and an id with new text a new one.
        contents = [given.text, *(file.url for file in given.files)]
        request_id = (
            None if given.replaces == given.message_id else digest(given.message_id, *contents)
        )
        known_run = await agent.served.known_run(grant.key, request_id)
        if known_run:
            return known_run
        if len(given.files) > MOST_FILES:
            raise Refusal(422, "invalid_body", f"A message may have {MOST_FILES} files at most.")
        file_ids = [await self._file_id(grant, file) for file in given.files]
        sent = replace(sent, text=given.text, file_ids=file_ids, replaces=given.replaces)
        return await agent.send(
            grant, replace(sent, request_id=request_id, message_id=given.message_id)
        )

    async def _file_id(self, grant: Grant, file: SentFile) -> str:
        header, is_inline, encoded = file.url.partition(";base64,")
        if not (is_inline and header.startswith("data:")):
            _, is_ours, file_id = file.url.rpartition(f"/channels/{grant.channel_id}/files/")
            if is_ours:
                return file_id
            raise FileNotAccepted("Send the file itself. The server fetches none from an address.")
        try:
            data = base64.b64decode(encoded)
        except ValueError:
            raise FileNotAccepted("A file's content is not in base64.") from None

        async def chunks() -> AsyncIterator[bytes]:
            yield data

        media_type = file.media_type or header.removeprefix("data:")
        name = file.name or f"file{mimetypes.guess_extension(media_type) or ''}"
        uploads = self._native.agent.served.uploads
        return str((await uploads.take(grant.key, name, media_type, chunks(), len(data))).id)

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
        mount = quote(grant.mount)
        files_url = f"{mount}/channels/{grant.channel_id}/files"
        translator.open(run_id or turn.run_id, last_answered, closed, files_url)
        for event in backlog:
            translator.feed(event)
        if is_finished:
            # It paused, and nothing is going to resume it.
            status: ev.RunStatus = "completed" if now.is_paused else "cancelled"
            translator.end(ev.RunEnd(run_id=turn.run_id, status=status))
        encoder = _Translating(translator)
        response = EventStream(reader, translator.take(), encoder, self._native.stream_host(grant))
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

    def has_fresh_access(self) -> bool:
        return True

    def send_elsewhere(self) -> bytes:
        translator = self._translator
        translator.end(ev.RunEnd(run_id=translator.run_id, status="failed", error=_MOVED))
        return translator.take()
