"""Doing what a foreign client asks, as the native routes would."""

import base64
import mimetypes
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from thinkwire import events as ev
from thinkwire.errors import FileNotAccepted, QuestionClosed, UnknownMessage
from thinkwire.hub import LatestTurn, SentMessage
from thinkwire.ids import digest
from thinkwire.web.access import Grant
from thinkwire.web.agents import MOST_FILES
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols.submissions import SentFile, Submission
from thinkwire.web.refusals import Refusal

_BODY_BYTES = 16 * 2**20
"""These clients send the whole conversation with every request."""
_BODY_BYTES_WITH_FILES = 64 * 2**20

type ReadAnswer = Callable[[ev.ClarificationRequest, Any], Any]


def files_url(grant: Grant) -> str:
    return f"{quote(grant.mount)}/channels/{grant.channel_id}/files"


class Submitter:
    def __init__(self, native: ChannelRoutes) -> None:
        self.body_limit = _BODY_BYTES_WITH_FILES if native.accept else _BODY_BYTES
        self._native = native

    async def latest_turn(self, grant: Grant) -> LatestTurn:
        return await self._native.hub.latest_turn(grant.channel_id, user=grant.user)

    async def answer(self, grant: Grant, given: Submission, read_answer: ReadAnswer) -> None:
        if not given.answers:
            message = "The request has neither a new user message nor an answer to a question."
            raise Refusal(422, "invalid_body", message)
        await self._native.access.require(grant, "answer")
        for question in (await self.latest_turn(grant)).open_questions:
            if question.question_id in given.answers:
                answer = read_answer(question, given.answers[question.question_id]())
                # If it has closed meanwhile, the stream says how, and goes on from there.
                with suppress(QuestionClosed):
                    await self._native.take_answer(grant, question.question_id, answer)

    async def send(self, grant: Grant, given: Submission) -> str:
        """Returns the id of its run."""
        await self._native.access.require(grant, "send")
        assert given.message_id is not None
        agent = self._native.agent
        # These clients' Stop only hangs up, so to them the last turn is over.
        is_live = (await self.latest_turn(grant)).is_live
        when_busy = given.when_busy or ("interrupt" if is_live else "reject")
        sent = SentMessage(data=given.data or None, when_busy=when_busy)
        if given.regenerates:
            try:
                return await agent.send(grant, replace(sent, replaces=given.message_id))
            except UnknownMessage:  # If it never arrived, this is its first sending.
                if not (given.text or given.files):
                    raise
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
