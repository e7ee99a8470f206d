"""The routes under `/langgraph/threads/{id}`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct
from starlette.responses import Response

from thinkwire import events as ev
from thinkwire.hub import WhenBusy
from thinkwire.ids import fresh_id
from thinkwire.web.access import Grant
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols.conversation import Conversation
from thinkwire.web.protocols.langgraph.stream import Filter, ThreadStream
from thinkwire.web.protocols.langgraph.turn import Turn, interrupt_value
from thinkwire.web.protocols.submissions import (
    Submission,
    decode_answer,
    unless_empty,
    unrounded,
    user_message,
)
from thinkwire.web.protocols.submitting import Submitter, files_url
from thinkwire.web.refusals import Refusal, as_refusal, json_response
from thinkwire.web.sse import EventStream

_STOP_SECONDS = 2
_POLL_SECONDS = 0.02
_WHEN_BUSY: dict[str | None, WhenBusy] = {"reject": "reject", "enqueue": "queue"}


class _Command(Struct):
    id: int
    method: str
    params: Raw = Raw(b"{}")


class _Message(Struct, gc=False):
    content: Raw = Raw(b'""')
    id: str | None = None
    type: str | None = None
    role: str | None = None
    additional_kwargs: Raw = Raw()


class _Start(Struct):
    input: dict[str, Raw] | None = None
    config: dict[str, Any] | None = None
    metadata: Raw = Raw()
    strategy: str | None = msgspec.field(default=None, name="multitaskStrategy")


class _Response(Struct):
    interrupt_id: str | None = None
    response: Raw = Raw()
    responses: list[_Response] | None = None
    update: Any = None
    goto: Any = None


class LangGraphRoutes:
    def __init__(self, native: ChannelRoutes) -> None:
        self._native = native
        self._hub = native.hub
        self._submitter = Submitter(native)
        self.body_limit = self._submitter.body_limit

    async def command(self, grant: Grant) -> Response:
        command = await grant.request.parse(_Command)
        try:
            run_id = await self._obey(grant, command)
        except Exception as exception:
            refusal = as_refusal(exception)
            if refusal.status in (401, 403):
                raise
            # With any other status, the client would try again for half a minute.
            error = {"error": refusal.code, "message": str(refusal)}
            return json_response({"type": "error", "id": command.id, **error})
        return json_response({"type": "success", "id": command.id, "result": {"run_id": run_id}})

    async def events(self, grant: Grant) -> Response:
        wanted = await grant.request.parse(Filter)
        await self._native.take_over(grant)
        after = None if wanted.wants_messages else (await self._submitter.latest_turn(grant)).cursor
        reader = self._hub.reader(grant.channel_id, user=grant.user, after=after)
        conversation = Conversation(Turn, files_url(grant))
        await conversation.read(reader.backlog())
        stream = ThreadStream(conversation, wanted)
        opening = stream.opening(is_idle=reader.is_idle)
        return EventStream(reader, opening, stream, self._native.stream_host(grant))

    async def state(self, grant: Grant) -> Response:
        latest = await self._submitter.latest_turn(grant)
        conversation = Conversation(Turn, files_url(grant))
        await conversation.read(
            self._hub.reader(grant.channel_id, user=grant.user, after=None).backlog()
        )
        if not conversation.turns:
            raise Refusal(404, "unknown_channel", "This thread has no messages yet.")
        questions = conversation.turns[-1].open_questions.values()
        interrupts = [{"id": q.question_id, "value": interrupt_value(q)} for q in questions]
        # The client would take these for finished, and add nothing to them. The stream has them.
        left_out = conversation.turns[-1].being_written if latest.is_unfinished else set()
        messages = [message for message in conversation.history() if message["id"] not in left_out]
        return json_response(
            {
                "values": {"messages": messages},
                "next": ["agent"] if latest.is_unfinished else [],
                "tasks": [{"id": latest.run_id, "name": "agent", "interrupts": interrupts}]
                if interrupts
                else [],
            }
        )

    async def history(self, grant: Grant) -> Response:
        """Of checkpoints, which never leave the server."""
        return json_response([])

    async def cancel(self, grant: Grant) -> Response:
        """With no body, it could come from another site's form. That can't know a run's id."""
        latest = await self._submitter.latest_turn(grant)
        if grant.request.path_params["run_id"] == latest.run_id:
            await self._hub.cancel(grant.channel_id, user=grant.user)
            # An end that came after the client's next message would be taken for that one's.
            with suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    while (await self._submitter.latest_turn(grant)).is_live:
                        await asyncio.sleep(_POLL_SECONDS)
        return Response(status_code=204)

    async def _obey(self, grant: Grant, command: _Command) -> str | None:
        if command.method == "run.start":
            start = msgspec.json.decode(command.params, type=_Start)
            return await self._submitter.send(grant, _submission_in(start))
        if command.method != "input.respond":
            raise Refusal(
                422, "not_supported", "This server takes only run.start and input.respond."
            )
        given = msgspec.json.decode(command.params, type=_Response)
        if given.update is not None or given.goto is not None:
            raise Refusal(422, "not_supported", "An answer can't come with an update or a goto.")
        answers: dict[str, Callable[[], Any]] = {
            entry.interrupt_id: partial(decode_answer, entry.response)
            for entry in given.responses or [given]
            if entry.interrupt_id
        }
        latest = await self._submitter.latest_turn(grant)
        await self._submitter.answer(grant, Submission(answers=answers), _answer_to)
        if answers.keys().isdisjoint(question.question_id for question in latest.open_questions):
            raise Refusal(409, "question_closed", "This question is already closed.")
        return latest.run_id


def _submission_in(start: _Start) -> Submission:
    """A fork is an edit or a regeneration. Its checkpoint's id is that of the user's message."""
    fields = dict(start.input or {})
    config = dict(start.config or {})
    configurable = dict(config.pop("configurable", None) or {})
    configurable.pop("thread_id", None)
    fork = msgspec.convert(configurable.pop("checkpoint_id", None), str | None)
    config |= {"configurable": configurable} if configurable else {}
    messages = _messages_in(fields.pop("messages", Raw(b"[]")))
    message = _message_in(messages[-1]) if messages else _Message(type="human")
    if (message.type or message.role) not in ("human", "user"):
        raise Refusal(422, "invalid_body", "The last of the input's messages must be the user's.")
    extras = unless_empty(
        messages=ev.encode(messages[:-1]),
        config=ev.encode(config),
        metadata=start.metadata,
        message_metadata=message.additional_kwargs,
    )
    sent = user_message(message.id or fresh_id(), message.content, extras | fields)
    sent.replaces = sent.replaces or fork
    sent.when_busy = _WHEN_BUSY.get(start.strategy)
    if sent.replaces and not messages:
        sent.message_id = sent.replaces
        sent.replaces = None
        sent.regenerates = True
    return sent


def _messages_in(raw: Raw) -> list[Raw]:
    return msgspec.json.decode(raw, type=list[Raw]) if bytes(raw)[:1] == b"[" else [raw]


def _message_in(raw: Raw) -> _Message:
    message: str | _Message = msgspec.json.decode(raw, type=str | _Message)
    return _Message(raw, type="human") if isinstance(message, str) else message


def _answer_to(question: ev.ClarificationRequest, answer: Any) -> Any:
    """Each approval is an interrupt of its own, so its list has one decision."""
    if question.kind != "approval" or not isinstance(answer, dict):
        return answer
    decisions = answer.get("decisions")
    decision = decisions[0] if isinstance(decisions, list) and len(decisions) == 1 else answer
    return unrounded(decision, {"edited_action": {"args": question.data["args"]}})
