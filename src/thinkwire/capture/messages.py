"""Reading LangChain's messages, in the shapes that providers give them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langgraph.types import Command

from thinkwire.events import ToolCall

_ROLES = {"Human": "user", "AI": "assistant", "System": "system", "Tool": "tool"}
_ROLES |= {name.lower(): role for name, role in _ROLES.items()}
_CALL_BLOCKS = {"tool_use": "input", "tool_call": "args", "function_call": "arguments"}
_RESULT_BLOCKS = ("text", "image", "file", "audio")
_TEXT_KEYS = {"type", "text", "id"}
_PARSE_LIMIT = 1_000_000


def parsed(text: Any) -> Any:
    """The object or list in a JSON text. Anything else comes back as it is."""
    if isinstance(text, str) and len(text) <= _PARSE_LIMIT and text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(text, strict=False)
    return text


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "".join(
        block if isinstance(block, str) else block.get("text", "")
        for block in content
        if isinstance(block, str) or block.get("type") == "text"
    )


def plain_result(result: Any) -> Any:
    """A tool's result without the content blocks that MCP wraps it in, whose ids are random."""
    is_blocks = isinstance(result, list) and all(
        isinstance(block, dict) and block.get("type") in _RESULT_BLOCKS for block in result
    )
    if not (result and is_blocks):
        return result
    parts = [
        parsed(block["text"]) if "text" in block and block.keys() <= _TEXT_KEYS else _no_id(block)
        for block in result
    ]
    return parts[0] if len(parts) == 1 and "text" in result[0] else parts


def _no_id(block: dict[str, Any]) -> dict[str, Any]:
    is_random = str(block.get("id")).startswith("lc_")
    return {key: value for key, value in block.items() if not (key == "id" and is_random)}


def tool_calls_of(fields: Mapping[str, Any]) -> list[ToolCall]:
    """A message's calls, once each. The normalized ones win over their copies elsewhere."""
    normalized = [*(fields.get("tool_calls") or ()), *(fields.get("invalid_tool_calls") or ())]
    calls = [ToolCall(c.get("name") or "", c.get("id"), c.get("args")) for c in normalized]
    if not isinstance(content := fields.get("content", ""), str):
        known = {call.id for call in calls}
        for block in content:
            if isinstance(block, dict) and (args_key := _CALL_BLOCKS.get(block.get("type", ""))):
                call_id = block.get("call_id") or block.get("id")
                if call_id not in known:
                    args = parsed(block.get(args_key))
                    calls.append(ToolCall(block.get("name") or "", call_id, args))
    if not calls and (legacy := (fields.get("additional_kwargs") or {}).get("function_call")):
        calls.append(ToolCall(legacy.get("name") or "", None, parsed(legacy.get("arguments"))))
    return calls


def is_serialized_message(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") == "constructor"
        and "lc" in value
        and "Message" in value["id"][-1]
    )


def message_view(message: Any) -> dict[str, Any]:
    """A live message, or one that `dumpd` serialized, which is read as data and never revived."""
    if isinstance(message, BaseMessage):
        fields = vars(message)
        kind = message.type
    else:
        fields = message["kwargs"]
        kind = message["id"][-1]
    kind = kind.removesuffix("Chunk").removesuffix("Message")
    view = {
        "role": fields.get("role") or _ROLES.get(kind, kind.lower()),
        "text": text_of(fields.get("content", "")),
    }
    if calls := tool_calls_of(fields):
        view["tool_calls"] = [{"id": c.id, "name": c.name, "args": c.args} for c in calls]
    if call_id := fields.get("tool_call_id"):
        view["tool_call_id"] = call_id
    return view


def prompt_view(prompt: Any) -> dict[str, Any]:
    """One item of a model's prompt, which for a completion model is a string."""
    return {"role": "user", "text": prompt} if isinstance(prompt, str) else message_view(prompt)


def messages_in(state: Any) -> Sequence[Any]:
    """The messages in a graph's state, a node's update or a `Command`."""
    if isinstance(state, Command):
        state = state.update
    if isinstance(state, list):
        if state and isinstance(state[0], Command):
            return [*messages_in(update) for update in state]
        return state if state and isinstance(state[-1], BaseMessage) else ()
    found = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
    if isinstance(found, BaseMessage):
        return [found]
    return found if isinstance(found, list | tuple) else ()


def as_message(item: Any) -> Any:
    """An update, or a list with no `add_messages` reducer, may hold dicts and tuples."""
    try:
        return item if isinstance(item, BaseMessage) else convert_to_messages([item])[0]
    except ValueError, TypeError, NotImplementedError:
        return item


def trailing_results(messages: Sequence[Any]) -> Iterator[ToolMessage]:
    """The tool messages at the end of a list, last first."""
    for message in reversed(messages):
        if not isinstance(message, ToolMessage):
            return
        yield message
