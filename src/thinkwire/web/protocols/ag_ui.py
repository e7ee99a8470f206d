"""AG-UI 1.0. Each response is one of its runs, and a question ends it with an interrupt."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Raw

from thinkwire import events as ev
from thinkwire.web.protocols.ag_ui_requests import decode_messages
from thinkwire.web.protocols.translator import (
    Chunk,
    TranslatedStep,
    Translator,
    call_of,
    failure_message,
    failure_of,
    output_of,
    present,
)

_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "editedArgs": {"type": "object"},
        "reason": {"type": "string"},
    },
    "required": ["approved"],
}


class AgUi(Translator):
    """The only way to take a message back is a snapshot of all the others, so it keeps a copy."""

    def __init__(
        self,
        thread_id: str = "",
        run_id: str = "",
        given: Raw = Raw(b"[]"),
        since_user: Sequence[str] = (),
        *,
        sends_given: bool = False,
    ) -> None:
        """With `sends_given`, the client holds nothing yet.

        `since_user` has the ids of the client's messages that follow its user's last.
        """
        super().__init__()
        self._ids = {"threadId": thread_id, "runId": run_id}
        self._sends_given = sends_given
        self._given = given.copy()
        """What the client held when it sent the request. Decoded only to take something back."""
        self._since_user = since_user
        self._taken_back: set[str] = set()
        self._messages: dict[str, dict[str, Any]] = {}
        """What this response has added to that."""
        self._streaming: dict[tuple[str, type[ev.Delta]], dict[str, Any]] = {}
        self._chains: dict[str, tuple[TranslatedStep, str]] = {}
        """The open ones, each with its name on the wire."""
        self._awaiting_result: dict[str, str | None] = {}
        self._cuts = 0

    def history(self) -> list[Chunk]:
        ours = []
        for key, message in self._messages.items():
            if message["role"] != "tool":
                ours.append(_joined(message))
            # The client puts a result right after its call.
            if result := self._messages.get(f"{key.removesuffix('-call')}-result"):
                ours.append(result)
        if self.message is None:
            return ours
        content: str | list[Chunk] = self.message.text
        if files := self.users_files():
            content = [{"type": "text", "text": self.message.text}, *map(_file_part, files)]
        return [{"id": self.message.id, "role": "user", "content": content}, *ours]

    def say_nothing(self) -> None:
        """Be a whole run that adds no message."""
        self.on_response_start()
        self.end(ev.RunEnd(run_id="", status="completed"))

    def on_response_start(self) -> None:
        self.send({"type": "RUN_STARTED", **self._ids, "protocolVersion": "1.0"})
        if self._sends_given:
            self.send({"type": "MESSAGES_SNAPSHOT", "messages": self._given})
        self._messages = {}
        self._taken_back = set()
        if not self._cuts:
            # After a dropped connection, the client holds part of what is about to be replayed.
            self._take_back(self._since_user)

    def _take_back(self, message_ids: Sequence[str]) -> None:
        if not message_ids or self.is_silent:
            return
        given = zip(
            decode_messages(self._given),
            msgspec.json.decode(self._given, type=list[Raw]),
            strict=True,
        )
        held: dict[str, tuple[str, Any]] = {
            head.id: (head.role, whole) for head, whole in given if head.id not in self._taken_back
        }
        held |= {key: (ours["role"], _joined(ours)) for key, ours in self._messages.items()}
        taken = {key: held.pop(key) for key in message_ids if key in held}
        for key in taken:
            self._taken_back.add(key)
            self._messages.pop(key, None)
            if taken[key][0] == "activity":
                self._send_activity(key, "withdrawn", {})
        if taken:
            # The client keeps the activities and the reasoning that a snapshot merely leaves out.
            blanked = [
                {"id": key, "role": role, "content": ""}
                for key, (role, _) in taken.items()
                if role == "reasoning"
            ]
            kept = [_on_one_line(message) for role, message in held.values() if role != "activity"]
            self.send({"type": "MESSAGES_SNAPSHOT", "messages": kept + blanked})

    def _keep(self, message_id: str, role: str, agent: str | None, **fields: Any) -> dict[str, Any]:
        owner = {"subagentRunId": agent} if agent else {}
        message = self._messages[message_id] = {"id": message_id, "role": role, **owner, **fields}
        return message

    def on_step_start(self, step: TranslatedStep) -> None:
        if isinstance(step.start, ev.ChainStart):
            # Two open steps of one name are fatal to the client.
            taken = any(name == step.start.name for _, name in self._chains.values())
            name = f"{step.start.name} {step.call_id}" if taken else step.start.name
            self._chains[step.call_id] = step, name
            self._open_chain(step, name)
        elif (call := call_of(step.start)) and step.attempts == 1:
            self._send_call(step.call_id, *call, _agent_of(step.parent))
        elif call:
            self._take_back([f"{step.call_id}-result"])
            self._awaiting_result.setdefault(step.call_id, _agent_of(step.parent))

    def _open_chain(self, step: TranslatedStep, name: str) -> None:
        assert isinstance(step.start, ev.ChainStart)
        owner = _agent_of(step.parent)
        if step.parent and _is_agent(step):
            ids = {"subagentRunId": step.call_id, "parentSubagentRunId": owner}
            ids["parentToolCallId"] = step.parent.call_id
            self.send({"type": "SUBAGENT_STARTED", **ids, "name": step.start.name})
        else:
            self.send({"type": "STEP_STARTED", "stepName": name, "subagentRunId": owner})

    def _close_chain(
        self, step: TranslatedStep, name: str, failure: str | None, outcome: str
    ) -> None:
        if not _is_agent(step):
            owner = _agent_of(step.parent)
            self.send({"type": "STEP_FINISHED", "stepName": name, "subagentRunId": owner})
        elif failure:
            self.send({"type": "SUBAGENT_ERROR", "subagentRunId": step.call_id, "message": failure})
        else:
            ending = {"subagentRunId": step.call_id, "outcome": {"type": outcome}}
            self.send({"type": "SUBAGENT_FINISHED", **ending})

    def _send_call(self, call_id: str, name: str, args: Any, agent: str | None) -> None:
        arguments = ev.encode(args).decode()
        ids = {"toolCallId": call_id, "subagentRunId": agent}
        function = {"name": name, "arguments": arguments}
        call = {"id": call_id, "type": "function", "function": function}
        holder = self._keep(f"{call_id}-call", "assistant", agent, toolCalls=[call])["id"]
        self.send(
            {"type": "TOOL_CALL_START", **ids, "toolCallName": name, "parentMessageId": holder}
        )
        self.send({"type": "TOOL_CALL_ARGS", **ids, "delta": arguments})
        self.send({"type": "TOOL_CALL_END", **ids})
        self._awaiting_result[call_id] = agent

    def _send_result(self, call_id: str, result: Any) -> None:
        agent = self._awaiting_result.pop(call_id)
        content = result if isinstance(result, str) else ev.encode(result).decode()
        fields = {"toolCallId": call_id, "content": content}
        message_id = self._keep(f"{call_id}-result", "tool", agent, **fields)["id"]
        ids = {"messageId": message_id, "subagentRunId": agent}
        self.send({"type": "TOOL_CALL_RESULT", **ids, **fields, "role": "tool"})

    def on_delta(self, step: TranslatedStep, delta: ev.Delta) -> None:
        self._write(
            delta.step_id, type(delta), delta.text, _agent_of(step) if step.in_tool else None
        )

    def _write(self, model: str, kind: type[ev.Delta], text: str, agent: str | None) -> None:
        prefix, role = _KINDS[kind]
        message = self._streaming.get((model, kind))
        if message is None:
            message = self._keep(f"{model}-{role}-{self._cuts}", role, agent, content=_Parts())
            self._streaming[model, kind] = message
            ids = {"messageId": message["id"], "subagentRunId": agent}
            if kind is ev.Reasoning:
                self.send({"type": "REASONING_START", **ids})
            self.send({"type": f"{prefix}_START", **ids, "role": role})
        message["content"].append(text)
        ids = {"messageId": message["id"], "subagentRunId": agent}
        self.send({"type": f"{prefix}_CONTENT", **ids, "delta": text})

    def _stop_writing(self, model: str) -> None:
        for kind, (prefix, _) in _KINDS.items():
            if message := self._streaming.pop((model, kind), None):
                ids = {"messageId": message["id"], "subagentRunId": message.get("subagentRunId")}
                self.send({"type": f"{prefix}_END", **ids})
                if kind is ev.Reasoning:
                    self.send({"type": "REASONING_END", **ids})

    def on_step_end(self, step: TranslatedStep, end: ev.StepEnd) -> None:
        if isinstance(end, ev.LlmEnd):
            self._stop_writing(end.step_id)
            if end.status == "error":
                self._take_back_text_of({end.step_id})
        elif isinstance(end, ev.ChainEnd):
            outcome = "suspended" if end.status == "paused" else "success"
            self._close_chain(*self._chains.pop(step.call_id), failure_of(end), outcome)
        elif end.status != "paused":
            self._send_result(step.call_id, failure_of(end) or output_of(end))

    def on_aside(
        self, step: TranslatedStep | None, event: ev.Progress | ev.Custom | ev.RunWarning
    ) -> None:
        if isinstance(event, ev.Progress):
            self._add_activity(step.call_id if step else self.run_id, "progress", text=event.text)
        elif isinstance(event, ev.Custom):
            self._send_custom(event.name, {} if event.data is None else event.data)
        else:
            self._send_custom("warning", ev.Error(event.code, event.message))

    def _add_activity(self, owner: str, kind: str, **content: Any) -> None:
        """Unlike a custom event, it is a message, and so is there after a reload."""
        self._keep(f"{owner}-{kind}", "activity", None, activityType=kind, content=content)
        self._send_activity(f"{owner}-{kind}", kind, content)

    def _send_activity(self, message_id: str, kind: str, content: Chunk) -> None:
        activity = {"messageId": message_id, "activityType": kind, "content": content}
        self.send({"type": "ACTIVITY_SNAPSHOT", **activity})

    def _send_custom(self, name: str, value: Any) -> None:
        self.send({"type": "CUSTOM", "name": name, "value": value})

    def on_questions(self, questions: list[ev.ClarificationRequest]) -> None:
        for model, _ in list(self._streaming):
            self._stop_writing(model)
        for step, name in reversed(self._chains.values()):
            self._close_chain(step, name, None, "suspended")
        self._cuts += 1
        for asked in questions:
            if asked.kind == "approval":
                self._send_call(asked.question_id, asked.data["name"], asked.data["args"], None)

    def on_waiting(self, questions: list[ev.ClarificationRequest]) -> None:
        outcome = {"type": "interrupt", "interrupts": list(map(_interrupt, questions))}
        self.send({"type": "RUN_FINISHED", **self._ids, "outcome": outcome})

    def on_continue(self) -> None:
        for step, name in self._chains.values():
            self._open_chain(step, name)

    def on_resolved(
        self, question: ev.ClarificationRequest, resolved: ev.ClarificationResolved
    ) -> None:
        # It may have expired, or been answered elsewhere, before this client's answer came.
        self._send_custom(resolved.type, msgspec.structs.replace(resolved, cursor=None))

    def on_text(self, reply_id: str, text: str) -> None:
        self._write(f"{reply_id}-whole", ev.Token, text, None)
        self._stop_writing(f"{reply_id}-whole")

    def on_extras(self, reply: ev.Reply) -> None:
        if not reply.text:  # Stock front ends show no custom events, and the turn would be blank.
            self.on_text(reply.reply_id, _as_markdown(reply))
        if reply.sources:
            self._add_activity(reply.reply_id, "sources", sources=reply.sources)
        self._send_custom(reply.type, msgspec.structs.replace(reply, cursor=None, text=None))

    def on_withdrawn(self, ids: set[str]) -> None:
        self._take_back_text_of(ids)
        self._send_custom("withdrawn", {"ids": sorted(ids)})

    def _take_back_text_of(self, ids: set[str]) -> None:
        held = (*self._since_user, *self._messages)
        self._take_back([key for key in held if key.partition("-")[0] in ids])

    def on_run_end(self, end: ev.RunEnd) -> None:
        if end.error:
            self._add_activity(self.run_id, "error", message=failure_message(end))
            self.send(
                {"type": "RUN_ERROR", "message": failure_message(end), "code": end.error.code}
            )
            return
        completed = end.status == "completed"
        for call_id in list(self._awaiting_result):
            self._awaiting_result[call_id] = None
            self._send_result(call_id, "" if completed else "Stopped.")
        outcome = {"type": "success" if completed else "cancelled"}
        metadata = {"finishReason": self.finish_reason} if completed else None
        self.send({"type": "RUN_FINISHED", **self._ids, "outcome": outcome, "metadata": metadata})


_KINDS: dict[type[ev.Delta], tuple[str, str]] = {
    ev.Reasoning: ("REASONING_MESSAGE", "reasoning"),
    ev.Token: ("TEXT_MESSAGE", "assistant"),
}


def _is_agent(step: TranslatedStep) -> bool:
    """A sub-agent is a chain that a tool runs."""
    called = step.parent is not None and isinstance(step.parent.start, ev.ToolStart)
    return called and isinstance(step.start, ev.ChainStart)


def _agent_of(step: TranslatedStep | None) -> str | None:
    while step and not _is_agent(step):
        step = step.parent
    return step.call_id if step else None


def _file_part(file: ev.File) -> Chunk:
    kind = (file.media_type or "").partition("/")[0]
    return {
        "type": kind if kind in ("image", "audio", "video") else "document",
        "source": {"type": "url", "value": file.url, "mimeType": file.media_type},
        "metadata": {"filename": file.name},
    }


def _as_markdown(reply: ev.Reply) -> str:
    parts = [_markdown_link(file) for file in reply.files or ()]
    if reply.data is not None:
        parts.append(f"```json\n{msgspec.json.format(ev.encode(reply.data)).decode()}\n```")
    return "\n\n".join(parts)


def _markdown_link(file: ev.File) -> str:
    name = re.sub(r"[^\w .-]", "_", file.name or "file")
    is_own_image = file.id and (file.media_type or "").startswith("image/")
    return f"{'!' if is_own_image else ''}[{name}]({quote(file.url or '', safe='/:?&=%#@')})"


def _on_one_line(message: Any) -> Any:
    """A body may be printed over many lines, which a frame can't hold."""
    return Raw(msgspec.json.format(message, indent=-1)) if isinstance(message, Raw) else message


def _joined(message: dict[str, Any]) -> dict[str, Any]:
    is_streamed = isinstance(message.get("content"), _Parts)
    return message | {"content": "".join(message["content"])} if is_streamed else message


class _Parts(list[str]):
    """Streamed text, as opposed to the list of content blocks that a user's message may be."""


def _interrupt(question: ev.ClarificationRequest) -> dict[str, Any]:
    # Not `expiresAt`: past it the client can neither answer nor go on without answering.
    details = {
        name: getattr(question, name)
        for name in ("kind", "choices", "data", "expires_at", "errors", "draft")
    }
    interrupt: dict[str, Any] = {
        "id": question.question_id,
        "reason": "input_required",
        "message": question.text,
        "metadata": present(details),
    }
    if question.kind == "approval":
        approval = {"toolCallId": question.question_id, "responseSchema": _APPROVAL_SCHEMA}
        return interrupt | {"reason": "tool_call"} | approval
    return interrupt | ({"responseSchema": question.schema} if question.schema else {})
