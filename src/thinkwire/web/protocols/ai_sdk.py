"""The Vercel AI SDK's UI message stream. A turn is one assistant message."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw, Struct

from thinkwire import events as ev
from thinkwire.web.protocols.ai_sdk_parts import message_from
from thinkwire.web.protocols.submissions import (
    Submission,
    decision,
    decode_answer,
    unless_empty,
    user_message,
)
from thinkwire.web.protocols.translator import (
    Chunk,
    TranslatedStep,
    Translator,
    asked_in,
    call_of,
    failure_message,
    failure_of,
    output_of,
    present,
)

_OWN_FIELDS = ("id", "messages", "trigger", "messageId")
_ASK = "ask_user"
"""The client-side tool that stands for every question but an approval."""

type _Entry = tuple[str | None, dict[str, Any]]
"""A chunk, with the model call or reply whose content it is."""


class _Message(Struct, gc=False):
    id: str
    role: str
    parts: Raw
    """Undecoded, since a body may hold a very long conversation."""
    metadata: Raw = Raw()


class _Approval(Struct, gc=False):
    id: str
    approved: bool | None = None
    reason: str | None = None


class _ReplyPart(Struct, rename="camel", gc=False):
    type: str
    state: str | None = None
    tool_call_id: str = ""
    approval: _Approval | None = None
    output: Raw = Raw()


class Request(Struct, rename="camel"):
    id: str
    messages: list[_Message]
    trigger: str = "submit-message"
    message_id: str | None = None

    def submission(self, fields: dict[str, Raw]) -> Submission:
        """`fields` are all of the body's, among which the transport puts the app's own."""
        last = self.messages[-1] if self.messages else _Message("", "", Raw(b"[]"))
        if last.role == "user":
            system = [message.parts for message in self.messages if message.role == "system"]
            extras = unless_empty(system_messages=ev.encode(system), message_metadata=last.metadata)
            extras |= {name: raw for name, raw in fields.items() if name not in _OWN_FIELDS}
            sent = user_message(last.id, last.parts, extras)
            sent.regenerates = self.trigger == "regenerate-message" and not sent.replaces
            if not sent.regenerates:
                sent.replaces = sent.replaces or self.message_id
            return sent
        answers: dict[str, Callable[[], Any]] = {}
        for part in msgspec.json.decode(last.parts, type=list[_ReplyPart]):
            approval = part.approval
            if approval and approval.approved is not None:
                answers[approval.id] = partial(decision, approval.approved, approval.reason)
            elif part.type == f"tool-{_ASK}" and part.state in ("output-available", "output-error"):
                answers[part.tool_call_id] = partial(decode_answer, part.output)
        return Submission(answers=answers)


class AiSdk(Translator):
    """The only way to take text back is `reset-step`, which drops the whole current step.

    So a new step begins only where a question needs one. The current step's chunks are kept, to
    send again without what is taken back.
    """

    headers = frozendict({"x-vercel-ai-ui-message-stream": "v1"})

    def __init__(self) -> None:
        super().__init__()
        self._journal: list[_Entry] = []
        self._held: list[_Entry] = []
        self._writing: dict[str, dict[str, str]] = {}
        """The models in flight, each with the kind of every part that it has begun, by id."""
        self._step_has_questions = False
        self._open_calls: set[str] = set()
        self._denied: set[str] = set()
        self._undecided: set[str] = set()

    def take(self) -> bytes:
        frames = super().take()
        return frames + b"data: [DONE]\n\n" if frames and self.is_over else frames

    def history(self) -> list[Chunk]:
        reply = message_from(self.take_chunks())
        if self.message is None:
            return [reply]
        parts: list[Chunk] = [
            {"type": "file", "url": file.url, "mediaType": file.media_type, "filename": file.name}
            for file in self.users_files()
        ]
        parts += [{"type": "text", "text": self.message.text}] if self.message.text else []
        return [{"id": self.message.id, "role": "user", "parts": parts}, reply]

    def _add(self, chunk: dict[str, Any], owner: str | None = None) -> None:
        if owner:
            self._leave_questions()
        self._journal.append((owner, chunk))
        self.send(chunk)

    def _next_step(self) -> None:
        self.send({"type": "finish-step"})
        self.send({"type": "start-step"})
        self._journal = []
        self._step_has_questions = False
        self._open_calls.clear()

    def _leave_questions(self) -> None:
        """While they are in the last step, the client sends their answers again and again.

        It is done late, so that the text before them can still be taken back.
        """
        if self._step_has_questions:
            self._next_step()

    def _take_back(self, owners: set[str]) -> None:
        self._journal = [entry for entry in self._journal if entry[0] not in owners]
        self.send({"type": "reset-step"})
        for _, chunk in self._journal:
            self.send(chunk)

    def on_response_start(self) -> None:
        self.send({"type": "start", "messageId": self.run_id})
        if not self._step_has_questions:
            self.send({"type": "start-step"})

    def on_step_start(self, step: TranslatedStep) -> None:
        start = step.start
        if isinstance(start, ev.LlmStart):
            self._writing[start.step_id] = {}
        elif (call := call_of(start)) is None:
            self._add_chain(step, "running")
        elif step.attempts == 1 and call[0] != _ASK:
            self._leave_questions()
            self._open_calls.add(step.call_id)
            self._add_call(step.call_id, *call, title=getattr(start, "label", None))

    def _add_call(self, call_id: str, name: str, args: Any, title: str | None = None) -> None:
        # Without `providerExecuted`, the client would try to run the tool itself.
        call = {"toolCallId": call_id, "toolName": name, "input": args, "title": title}
        self._add({"type": "tool-input-available", **call, "providerExecuted": True})

    def _add_chain(self, step: TranslatedStep, status: str) -> None:
        assert isinstance(step.start, ev.ChainStart)
        data = {"name": step.start.name, "status": status}
        data |= {"parentId": step.parent.call_id} if step.parent else {}
        self._add({"type": "data-step", "id": step.call_id, "data": data})

    def on_delta(self, step: TranslatedStep, delta: ev.Delta) -> None:
        # What a sub-agent says to its caller is no part of the reply.
        kind = "text" if type(delta) is ev.Token and not step.in_tool else "reasoning"
        parts = self._writing[delta.step_id]
        part_id = f"{delta.step_id}-{kind}"
        if part_id not in parts:
            parts[part_id] = kind
            self._add({"type": f"{kind}-start", "id": part_id}, delta.step_id)
        self._add({"type": f"{kind}-delta", "id": part_id, "delta": delta.text}, delta.step_id)

    def on_step_end(self, step: TranslatedStep, end: ev.StepEnd) -> None:
        if isinstance(end, ev.LlmEnd):
            parts = self._writing.pop(end.step_id)
            for part_id, kind in parts.items():
                self._add({"type": f"{kind}-end", "id": part_id}, end.step_id)
            if parts and end.status == "error":
                self._take_back({end.step_id})
        elif (call := call_of(step.start)) is None:
            self._add_chain(step, end.status)
        elif end.status != "paused" and call[0] != _ASK and step.call_id not in self._denied:
            self._undecided.discard(step.call_id)
            self._add_output(step.call_id, output_of(end), failure_of(end))

    def _add_output(self, call_id: str, output: Any, failure: str | None = None) -> None:
        self._open_calls.discard(call_id)
        if failure:
            self._add({"type": "tool-output-error", "toolCallId": call_id, "errorText": failure})
        else:
            self._add({"type": "tool-output-available", "toolCallId": call_id, "output": output})

    def on_aside(
        self, step: TranslatedStep | None, event: ev.Progress | ev.Custom | ev.RunWarning
    ) -> None:
        if isinstance(event, ev.Progress):
            part_id = step.call_id if step else self.run_id
            self._add({"type": "data-progress", "id": part_id, "data": {"text": event.text}})
        elif isinstance(event, ev.Custom):
            self._add(
                {"type": f"data-{event.name}", "data": {} if event.data is None else event.data}
            )
        else:
            self._add({"type": "data-warning", "data": ev.Error(event.code, event.message)})

    def on_questions(self, questions: list[ev.ClarificationRequest]) -> None:
        # Unfinished text waits for the next response, where it can still be taken back.
        self._held = [entry for entry in self._journal if entry[0] in self._writing]
        if self._held:
            self._take_back(set(self._writing))
        # The client sends its answers once every tool call in the last step is complete.
        if self._open_calls or self._step_has_questions:
            self._next_step()
        self._step_has_questions = True
        for question in questions:
            question_id = question.question_id
            if question.kind == "approval":
                self._undecided.add(question_id)
                self._add_call(question_id, question.data["name"], question.data["args"])
                ids = {"approvalId": question_id, "toolCallId": question_id}
                self._add({"type": "tool-approval-request", **ids, "reason": question.text})
            else:
                call = {"toolCallId": question_id, "toolName": _ASK, "input": asked_in(question)}
                self._add({"type": "tool-input-available", **call})

    def on_waiting(self, questions: list[ev.ClarificationRequest]) -> None:
        self.send({"type": "finish-step"})
        self.send({"type": "finish", "finishReason": "tool-calls"})

    def on_continue(self) -> None:
        for model, chunk in self._held:
            self._add(chunk, model)

    def on_resolved(
        self, question: ev.ClarificationRequest, resolved: ev.ClarificationResolved
    ) -> None:
        question_id = question.question_id
        answer = resolved.answer
        if question.kind != "approval":
            failure = None if resolved.outcome == "answered" else resolved.outcome
            self._add_output(question_id, answer, failure)
            return
        approved = answer is not None and answer["type"] != "reject"
        response = {"approvalId": question_id, "approved": approved}
        reason = answer and answer.get("message")
        self._add({"type": "tool-approval-response", **response, "reason": reason})
        if not approved:
            self._denied.add(question_id)
            self._add({"type": "tool-output-denied", "toolCallId": question_id})

    def on_text(self, reply_id: str, text: str) -> None:
        self._add({"type": "text-start", "id": reply_id}, reply_id)
        self._add({"type": "text-delta", "id": reply_id, "delta": text}, reply_id)
        self._add({"type": "text-end", "id": reply_id}, reply_id)

    def on_extras(self, reply: ev.Reply) -> None:
        reply_id = reply.reply_id
        for number, source in enumerate(reply.sources or ()):
            self._add({"sourceId": f"{reply_id}-{number}", **_source_part(source)}, reply_id)
        for file in reply.files or ():
            media_type = file.media_type or "application/octet-stream"
            self._add({"type": "file", "url": file.url, "mediaType": media_type}, reply_id)
        if reply.data is not None:
            self._add({"type": "data-response", "data": reply.data}, reply_id)

    def on_withdrawn(self, ids: set[str]) -> None:
        self._take_back(ids)

    def on_run_end(self, end: ev.RunEnd) -> None:
        # An approved call whose step is hidden, or that never got to run.
        for call_id in sorted(self._undecided - self._denied):
            self._add_output(call_id, "", None if end.status == "completed" else "Stopped.")
        self._leave_questions()
        self.send({"type": "finish-step"})
        if end.status != "completed":  # Unlike the chunks below, this stays with the message.
            ending = {"status": end.status, "error": end.error and failure_message(end)}
            self.send({"type": "message-metadata", "messageMetadata": present(ending)})
        if end.error:
            self.send({"type": "error", "errorText": failure_message(end)})
        elif end.status == "cancelled":
            self.send({"type": "abort"})
        else:
            self.send({"type": "finish", "finishReason": self.finish_reason})


def _source_part(source: ev.Source) -> dict[str, Any]:
    details = {"providerMetadata": {"thinkwire": source}}
    if source.url:
        return {"type": "source-url", "url": source.url, "title": source.title, **details}
    title = source.title or source.excerpt
    return {"type": "source-document", "mediaType": "text/plain", "title": title, **details}
