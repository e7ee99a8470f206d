"""Tool calls that were cut off.

When a model streams, LangChain completes unfinished JSON, so that `{"path": "/data/tm` becomes a
valid call. The handler is what switches streaming on, so it has to undo that.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, ToolCallChunk
from langchain_core.messages.tool import invalid_tool_call

from thinkwire.capture.endings import ending_of


@dataclass(slots=True)
class _Fragments:
    id: str | None
    parts: list[str] = field(default_factory=list)


class StreamedCalls:
    def __init__(self) -> None:
        self._calls: list[_Fragments] = []
        self._by_index: dict[int | None, _Fragments] = {}

    @classmethod
    def of_whole(cls, message: AIMessage) -> StreamedCalls:
        """For a message that was not streamed, where a call that was cut off has no arguments."""
        calls = cls()
        calls._calls = [_Fragments(c["id"]) for c in message.tool_calls[-1:] if not c["args"]]
        return calls

    def add(self, chunks: Iterable[ToolCallChunk]) -> None:
        for chunk in chunks:
            index = chunk.get("index")
            call_id = chunk.get("id")
            call = None if index is None else self._by_index.get(index)
            if call is None or (call_id and call.id and call_id != call.id):
                call = self._by_index[index] = _Fragments(call_id)
                self._calls.append(call)
            call.id = call.id or call_id
            call.parts.append(chunk.get("args") or "")

    def invalidate_cut_off(self, message: AIMessage) -> bool:
        """Turn each repaired call into the invalid one that it is without streaming."""
        out_of_room = ending_of(message) == "cut_off"
        found = False
        for streamed in self._calls:
            text = "".join(streamed.parts).strip()
            if _is_json(text) if text else not (out_of_room and streamed is self._calls[-1]):
                continue
            repaired = [call for call in message.tool_calls if call["id"] == streamed.id]
            for call in repaired[-1:]:
                message.tool_calls.remove(call)
                invalid = invalid_tool_call(name=call["name"], args=text, id=call["id"])
                message.invalid_tool_calls.append(invalid)
            found = found or out_of_room or bool(repaired)
        return found


def _is_json(text: str) -> bool:
    try:
        # Text after a whole object is sloppy, but not cut off.
        json.JSONDecoder(strict=False).raw_decode(text)
    except ValueError:
        return False
    return True
