"""What an AG-UI client sends."""

from functools import partial
from itertools import takewhile
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from thinkwire import events as ev
from thinkwire.web.protocols.submissions import (
    Submission,
    decision,
    decode_answer,
    unless_empty,
    unrounded,
    user_message,
)


class Message(Struct, gc=False):
    """The rest of a message stays undecoded, since a body may hold a very long conversation."""

    id: str
    role: str
    content: Raw = Raw(b'""')


class _Resume(Struct, rename="camel", gc=False):
    interrupt_id: str
    status: Literal["resolved", "cancelled"]
    payload: Raw = Raw()


class Request(Struct, rename="camel"):
    thread_id: str
    run_id: str
    messages: Raw
    resume: list[_Resume] | None = None
    forwarded_props: dict[str, Raw] | None = None
    tools: Raw = Raw()
    context: Raw = Raw()
    state: Raw = Raw()

    @property
    def wants_suggestions(self) -> bool:
        """CopilotKit asks for those as a run of its own, on a thread that it makes up."""
        return b'"copilotkitSuggest"' in bytes((self.forwarded_props or {}).get("toolChoice", b""))


decode_messages = msgspec.json.Decoder(list[Message]).decode


def read(request: Request) -> tuple[Submission, list[str]]:
    """Also gives the ids of the client's messages that follow its user's last."""
    messages = decode_messages(request.messages)
    since_user = [m.id for m in takewhile(lambda m: m.role != "user", reversed(messages))]
    resume = request.resume or []
    # The client won't send a new message without also cancelling what is open.
    moves_on = not since_user and all(entry.status == "cancelled" for entry in resume)
    if (resume and not moves_on) or len(since_user) == len(messages):
        answers = {entry.interrupt_id: partial(_answer_in, entry) for entry in resume}
        return Submission(answers=dict(answers)), since_user
    newest = messages[-len(since_user) - 1]
    system = [message.content for message in messages if message.role in ("system", "developer")]
    extras = unless_empty(
        tools=request.tools,
        context=request.context,
        state=request.state,
        system_messages=ev.encode(system),
    )
    return user_message(
        newest.id, newest.content, extras | (request.forwarded_props or {})
    ), since_user


def _answer_in(entry: _Resume) -> Any:
    return decode_answer(entry.payload) if entry.status == "resolved" else None


def answer_to(question: ev.ClarificationRequest, payload: Any) -> Any:
    """An approval may come in this protocol's form, or as LangChain's own decision."""
    if question.kind != "approval" or not isinstance(payload, dict):
        return payload
    if payload.get("approved") is True and payload.get("editedArgs") is not None:
        return {
            "type": "edit",
            "edited_action": {"args": unrounded(payload["editedArgs"], question.data["args"])},
        }
    if isinstance(payload.get("approved"), bool):
        return decision(payload["approved"], payload.get("reason"))
    return payload
