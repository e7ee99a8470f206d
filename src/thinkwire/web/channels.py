"""The native routes."""

from functools import partial
from typing import Any

from msgspec import Raw, Struct
from starlette.requests import Request
from starlette.responses import Response

from thinkwire.events import Score
from thinkwire.hub import Hub, SentMessage, WhenBusy
from thinkwire.keys import folder_for
from thinkwire.web.access import Access, Grant
from thinkwire.web.agents import Agent
from thinkwire.web.bodies import decode_free_form
from thinkwire.web.files import file_response
from thinkwire.web.native_stream import cursor_in, event_stream
from thinkwire.web.refusals import Refusal, json_response, transcript_response
from thinkwire.web.sse import StreamHost


class _NewMessage(Struct):
    text: str | None = None
    id: str | None = None
    files: list[str] | None = None
    data: Raw = Raw()
    replaces: str | None = None
    when_busy: WhenBusy = "reject"


class _Answer(Struct):
    question_id: str
    answer: Any


class _Rename(Struct):
    title: str


class _Feedback(Struct):
    run_id: str
    score: Score | None
    comment: str | None = None


class _Cancel(Struct):
    message_id: str | None = None


class ChannelRoutes:
    """Each route but the list takes a `Grant`, so none can run without the access check."""

    def __init__(self, hub: Hub, access: Access, agent: Agent | None, heartbeat: float) -> None:
        self.hub = hub
        self.access = access
        self.heartbeat = heartbeat
        self.accept = agent.served.uploads.accept if agent else []
        self._agent = agent

    @property
    def agent(self) -> Agent:
        if self._agent is None:
            raise Refusal(404, "no_agent", "This app takes no messages: create_app got no agent.")
        return self._agent

    async def take_over(self, grant: Grant) -> None:
        if self._agent:
            await self._agent.take_over(grant)

    def stream_host(self, grant: Grant) -> StreamHost:
        return StreamHost(
            self.heartbeat,
            is_draining=lambda: self.hub.is_draining,
            take_over=partial(self.take_over, grant) if self._agent else None,
        )

    async def events(self, grant: Grant) -> Response:
        await self.take_over(grant)
        reader = self.hub.reader(grant.channel_id, user=grant.user, after=cursor_in(grant.request))
        stream = await event_stream(grant.request, reader, self.stream_host(grant), grant.viewer)
        if reader.has_found_nothing:
            await self.hub.look_for_a_missing_user(grant.channel_id, user=grant.user)
        return stream

    async def transcript(self, grant: Grant) -> Response:
        await self.take_over(grant)
        query = grant.request.query_params
        transcript = await self.hub.transcript(
            grant.channel_id,
            user=grant.user,
            last=_count_in(query["last"]) if "last" in query else None,
            before=query.get("before"),
        )
        if not transcript.runs:
            await self.hub.look_for_a_missing_user(grant.channel_id, user=grant.user)
        more = {"accept": self.accept, "viewer": grant.viewer, "earlier": transcript.earlier}
        return await transcript_response(transcript, **{k: v for k, v in more.items() if v})

    async def rename(self, grant: Grant) -> Response:
        body = await grant.request.parse(_Rename)
        await self.hub.rename(grant.channel_id, body.title, user=grant.user)
        return Response(status_code=204)

    async def feedback(self, grant: Grant) -> Response:
        body = await grant.request.parse(_Feedback)
        await self.hub.feedback(
            grant.channel_id, body.run_id, body.score, body.comment, user=grant.user
        )
        return Response(status_code=204)

    async def upload(self, grant: Grant) -> Response:
        request = grant.request
        length = request.headers.get("content-length", "")
        file = await self.agent.served.uploads.take(
            grant.key,
            request.query_params.get("name", ""),
            request.headers.get("content-type"),
            request.stream(),
            int(length) if length.isdecimal() else None,
        )
        return json_response(file, 201)

    async def discard(self, grant: Grant) -> Response:
        await self.agent.served.uploads.discard(grant.key, grant.request.path_params["file_id"])
        return Response(status_code=204)

    async def download(self, grant: Grant) -> Response:
        file_id = grant.request.path_params["file_id"]
        found = await self.hub.open_file(grant.channel_id, file_id, user=grant.user)
        if found is None:
            raise Refusal(404, "unknown_file", "This channel has no file with that id.")
        return file_response(*found)

    async def send(self, grant: Grant) -> Response:
        body = await grant.request.parse(_NewMessage)
        sent = SentMessage(
            text=body.text,
            # An edit may keep its message's id, which then says nothing about this request.
            request_id=None if body.id == body.replaces else body.id,
            message_id=body.id,
            file_ids=list(dict.fromkeys(body.files or ())),
            data=decode_free_form(body.data, "A message's data", dict[str, Any] | None),
            replaces=body.replaces,
            when_busy=body.when_busy,
        )
        return json_response({"run_id": await self.agent.send(grant, sent)}, 202)

    async def answer(self, grant: Grant) -> Response:
        body = await grant.request.parse(_Answer)
        await self.take_answer(grant, body.question_id, body.answer)
        await self.take_over(grant)
        return Response(status_code=204)

    async def take_answer(self, grant: Grant, question_id: str, answer: Any) -> None:
        job = partial(self._agent.resuming_job, grant) if self._agent else None
        await self.hub.answer_and_resume(
            grant.channel_id, question_id, answer, user=grant.user, job=job
        )

    async def cancel(self, grant: Grant) -> Response:
        body = await grant.request.parse(_Cancel)
        await self.hub.cancel(grant.channel_id, user=grant.user, message_id=body.message_id)
        return json_response({}, 202)

    async def delete(self, grant: Grant) -> Response:
        runnable = self._agent.served.runnable if self._agent else None
        await self.hub.delete(grant.channel_id, runnable, user=grant.user)
        return Response(status_code=204)

    async def list(self, request: Request) -> Response:
        user = await self.access.identify(request)
        if user is None:
            raise Refusal(404, "no_users", "Channels are listed only when create_app has user=.")
        folder_for(user)  # A bad id is the hook's fault, and not a 400.
        before = request.query_params.get("before")
        limit = _count_in(request.query_params.get("limit", "50"))
        page = await self.hub.channels(user=user, before=before, limit=limit)
        page.channels = [
            channel
            for channel in page.channels
            if await self.access.allows(request, channel.id, "read")
        ]
        return json_response(page)


def _count_in(text: str) -> int:
    """Anything that is no count gives 0, which the hub refuses with the reason."""
    digits = text.strip()
    return int(digits) if digits.isdecimal() and len(digits) < 10 else 0
