"""The native routes."""

import logging
from typing import Any

from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from thinkwire.hub import MISSING_USER, Hub
from thinkwire.runs.answering import take_answer
from thinkwire.stores import Read
from thinkwire.web.access import Access, Grant
from thinkwire.web.agents import Agent
from thinkwire.web.refusals import Refusal, json_response, read_json
from thinkwire.web.sse import event_stream

logger = logging.getLogger("thinkwire")


class _NewMessage(Struct):
    text: str
    id: str | None = None


class _Answer(Struct):
    question_id: str
    answer: Any


class _Empty(Struct):
    pass


class ChannelRoutes:
    """Each route but the list takes a `Grant`, so none can run without the access check."""

    def __init__(self, hub: Hub, access: Access, agent: Agent | None, heartbeat: float) -> None:
        self.hub = hub
        self.access = access
        self.heartbeat = heartbeat
        self._agent = agent
        self._has_warned = False

    @property
    def agent(self) -> Agent:
        if self._agent is None:
            raise Refusal(404, "no_agent", "This app takes no messages: create_app got no agent.")
        return self._agent

    async def events(self, grant: Grant) -> Response:
        worker = self.hub.worker
        await self._look_for_a_missing_user(grant)
        return await event_stream(
            grant.request, worker.pump, grant.key, self.heartbeat, worker.grace
        )

    async def _look_for_a_missing_user(self, grant: Grant) -> None:
        """A job that forgets `user=` works, and its user sees nothing. Only we can see both."""
        if grant.user is None or self._has_warned:
            return
        reads = [Read(grant.key), Read(grant.channel_id)]
        theirs, unowned = await self.hub.worker.pump.call(lambda store: store.read(reads))
        if unowned.head and not theirs.head:
            self._has_warned = True
            logger.warning(MISSING_USER, grant.channel_id)

    async def transcript(self, grant: Grant) -> Response:
        transcript = await self.hub.transcript(grant.channel_id, user=grant.user)
        if not transcript.runs:
            await self._look_for_a_missing_user(grant)
        return json_response(transcript)

    async def send(self, grant: Grant) -> Response:
        message = await read_json(grant.request, _NewMessage)
        run_id = await self.agent.send(grant, message.text, message.id)
        return json_response({"run_id": run_id}, 202)

    async def answer(self, grant: Grant) -> Response:
        body = await read_json(grant.request, _Answer)
        await self.take_answer(grant, body.question_id, body.answer)
        return Response(status_code=204)

    async def take_answer(self, grant: Grant, question_id: str, answer: Any) -> None:
        resumer = (lambda: self.agent.job(grant)) if self._agent else None
        await take_answer(self.hub.worker, grant.key, question_id, answer, resumer)

    async def cancel(self, grant: Grant) -> Response:
        await read_json(grant.request, _Empty)
        await self.hub.cancel(grant.channel_id, user=grant.user)
        return json_response({}, 202)

    async def delete(self, grant: Grant) -> Response:
        runnable = self._agent.runnable if self._agent else None
        await self.hub.delete(grant.channel_id, runnable, user=grant.user)
        return Response(status_code=204)

    async def list(self, request: Request) -> Response:
        user = await self.access.identify(request)
        if user is None:
            raise Refusal(404, "no_users", "Channels are listed only when create_app has user=.")
        self.hub.thread_id("any", user=user)  # A bad id is the hook's fault, and not a 400.
        before, limit = request.query_params.get("before"), request.query_params.get("limit", "50")
        try:
            size = int(limit) if limit.strip().isdecimal() else 0
            page = await self.hub.channels(user=user, before=before, limit=size)
        except ValueError as error:
            raise Refusal(400, "invalid_page", str(error)) from None
        page.channels = [
            channel
            for channel in page.channels
            if await self.access.allows(request, channel.id, "read")
        ]
        return json_response(page)
