"""The routes of AG-UI and the AI SDK: act as the native ones would, then stream the turn."""

import logging
from collections.abc import Callable
from dataclasses import replace

from msgspec import Raw
from starlette.responses import Response

from thinkwire import events as ev
from thinkwire.hub import Batch
from thinkwire.ids import fresh_id
from thinkwire.web.access import Grant, has_new_session
from thinkwire.web.bodies import ChatRequest
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols import ag_ui_requests, ai_sdk
from thinkwire.web.protocols.ag_ui import AgUi
from thinkwire.web.protocols.conversation import Conversation, closed_questions
from thinkwire.web.protocols.submissions import Submission
from thinkwire.web.protocols.submitting import ReadAnswer, Submitter, files_url
from thinkwire.web.protocols.translator import Translator
from thinkwire.web.refusals import Refusal, json_response
from thinkwire.web.sse import EventStream

logger = logging.getLogger("thinkwire")

_MOVED = ev.Error("shutdown", "The server is restarting. Reload to get the rest of the answer.")
_NO_COOKIE = (
    "A request to /ag-ui came from no browser and had no cookie, so browser_session made it a new "
    "user, with no history. Have CopilotKit's runtime pass the browser's Cookie header on."
)


class ProtocolRoutes:
    def __init__(self, native: ChannelRoutes) -> None:
        self._native = native
        self._access = native.access
        self._hub = native.hub
        self._submitter = Submitter(native)
        self._latest_turn = self._submitter.latest_turn
        self._has_warned_of_cookie = False

    async def ag_ui(self, request: ChatRequest) -> Response:
        request.limit = self._submitter.body_limit
        user = await self._access.identify(request)
        is_relayed = has_new_session(request) and "origin" not in request.headers
        if is_relayed and not self._has_warned_of_cookie:
            self._has_warned_of_cookie = True
            logger.warning(_NO_COOKIE)
        body = await request.parse(ag_ui_requests.Request)
        if body.wants_suggestions:
            return _empty_run(AgUi(body.thread_id, body.run_id))
        grant = await self._access.grant(request, user, body.thread_id, "read")
        submission, since_user = ag_ui_requests.read(body)
        translator = AgUi(body.thread_id, body.run_id, body.messages, since_user)
        return await self._submit(grant, submission, translator, ag_ui_requests.answer_to)

    async def ag_ui_messages(self, grant: Grant) -> Response:
        return json_response((await self._conversation(grant, AgUi)).history())

    async def ag_ui_resume(self, grant: Grant) -> Response:
        """One run that gives the client all earlier messages, and the turn that is unfinished."""
        grant = replace(grant, reconnects=False)
        latest = await self._latest_turn(grant)
        conversation = await self._conversation(grant, AgUi)
        is_resumed = latest.is_unfinished and bool(conversation.turns)
        last = conversation.turns.pop() if is_resumed else None
        given = conversation.history() + (last.history()[:1] if last and last.message else [])
        translator = AgUi(grant.channel_id, fresh_id(), Raw(ev.encode(given)), sends_given=True)
        return (
            await self._stream(grant, translator, last.run_id) if last else _empty_run(translator)
        )

    async def ai_sdk(self, request: ChatRequest) -> Response:
        request.limit = self._submitter.body_limit
        user = await self._access.identify(request)
        body = await request.parse(ai_sdk.Request)
        grant = await self._access.grant(request, user, body.id, "read")
        submission = body.submission(await request.parse(dict[str, Raw]))
        return await self._submit(grant, submission, ai_sdk.AiSdk(), lambda _, given: given)

    async def ai_sdk_messages(self, grant: Grant) -> Response:
        return json_response((await self._conversation(grant, ai_sdk.AiSdk)).history())

    async def ai_sdk_resume(self, grant: Grant) -> Response:
        latest = await self._latest_turn(grant)
        # It may have ended since the client loaded the history, which then has only part of it.
        is_wanted = latest.run_id and latest.run_id == grant.request.query_params.get("turn")
        if not (latest.is_unfinished or is_wanted):
            return Response(status_code=204)
        return await self._stream(replace(grant, reconnects=False), ai_sdk.AiSdk())

    async def _conversation[Turn: Translator](
        self, grant: Grant, new: Callable[[], Turn]
    ) -> Conversation[Turn]:
        conversation = Conversation(new, files_url(grant))
        reader = self._hub.reader(grant.channel_id, user=grant.user, after=None)
        await conversation.read(reader.backlog())
        return conversation

    async def _submit(
        self, grant: Grant, given: Submission, translator: Translator, read_answer: ReadAnswer
    ) -> Response:
        grant = replace(grant, reconnects=False)
        if given.message_id is not None:
            return await self._stream(grant, translator, await self._submitter.send(grant, given))
        await self._submitter.answer(grant, given, read_answer)
        return await self._stream(grant, translator, answered=set(given.answers))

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
        last_answered = next((q for q in reversed(asked) if q in (answered or ())), None)
        if answered and last_answered is None:
            raise Refusal(404, "unknown_question", "The latest turn has no question with that id.")
        translator.open(
            run_id or turn.run_id, last_answered, closed_questions(backlog), files_url(grant)
        )
        for event in backlog:
            translator.feed(event)
        if is_finished:
            # It paused, and nothing is going to resume it.
            status: ev.RunStatus = "completed" if now.is_paused else "cancelled"
            translator.end(ev.RunEnd(run_id=turn.run_id, status=status))
        # A body may hold every file of the conversation.
        host = self._native.stream_host(replace(grant, request=grant.request.without_body()))
        response = EventStream(reader, translator.take(), _Translating(translator), host)
        response.headers.update(translator.headers)
        return response


def _empty_run(translator: AgUi) -> Response:
    translator.say_nothing()
    return Response(translator.take(), 200, {"Cache-Control": "no-store"}, "text/event-stream")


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
