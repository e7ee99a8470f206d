"""The message that the AI SDK's client builds from a turn's chunks."""

from collections.abc import Iterable
from typing import Any

from thinkwire.web.protocols.translator import Chunk, present

_TOOL_STATES = {
    "tool-approval-request": "approval-requested",
    "tool-approval-response": "approval-responded",
    "tool-output-available": "output-available",
    "tool-output-error": "output-error",
    "tool-output-denied": "output-denied",
}


def message_from(chunks: Iterable[Chunk]) -> Chunk:
    message = _Message()
    for chunk in chunks:
        message.add(**chunk)
    return message.whole()


class _Message:
    def __init__(self) -> None:
        self._fields: Chunk = {"role": "assistant"}
        self._parts: list[Chunk] = []
        self._step_starts_at = 0
        self._by_id: dict[tuple[str, str], Chunk] = {}

    def whole(self) -> Chunk:
        for part in self._parts:
            if part["type"] in ("text", "reasoning"):
                part["text"] = "".join(part["text"])
        return self._fields | {"parts": self._parts}

    def add(self, type: str, **fields: Any) -> None:
        kind, _, phase = type.partition("-")
        if type == "start":
            self._fields["id"] = fields["messageId"]
        elif type == "message-metadata":
            self._fields["metadata"] = fields["messageMetadata"]
        elif type == "start-step":
            self._parts.append({"type": "step-start"})
            self._step_starts_at = len(self._parts)
        elif type == "reset-step":
            dropped = {id(part) for part in self._parts[self._step_starts_at :]}
            self._by_id = {key: p for key, p in self._by_id.items() if id(p) not in dropped}
            del self._parts[self._step_starts_at :]
        elif kind in ("text", "reasoning"):
            self._add_text(kind, phase, fields)
        elif kind == "tool":
            self._add_to_call(type, fields)
        elif kind == "data" and "id" in fields:
            self._part(type, fields["id"]).update(fields)
        elif kind in ("data", "source", "file"):
            self._parts.append({"type": type, **fields})

    def _part(self, kind: str, key: str) -> Chunk:
        if (kind, key) not in self._by_id:
            self._parts.append(self._by_id.setdefault((kind, key), {"type": kind}))
        return self._by_id[kind, key]

    def _add_text(self, kind: str, phase: str, fields: Chunk) -> None:
        part = self._part(kind, fields["id"])
        part.setdefault("text", []).append(fields.get("delta", ""))
        part["state"] = "done" if phase == "end" else "streaming"
        if kind == "reasoning":
            part["id"] = fields["id"]

    def _add_to_call(self, type: str, fields: Chunk) -> None:
        # An approval has the id of its call.
        part = self._part("tool", fields.get("toolCallId") or fields["approvalId"])
        part["state"] = _TOOL_STATES.get(type, "input-available")
        if type == "tool-approval-request":
            part["approval"] = {"id": fields["approvalId"], "requestReason": fields["reason"]}
        elif type == "tool-approval-response":
            part["approval"] |= present({key: fields.get(key) for key in ("approved", "reason")})
        elif "toolName" in fields:
            part["type"] = f"tool-{fields.pop('toolName')}"
            part |= fields
        else:
            part.pop("errorText", None)
            part |= fields
