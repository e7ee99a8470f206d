"""Finding a run's final reply in what its top-level call returned."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langgraph.types import Command

from thinkwire.capture.messages import messages_in, text_of, trailing_results


def answer_in(output: Any, last_old: BaseMessage | None, direct: Collection[str]) -> str | None:
    """`last_old` is the last message that the state held before the run added any."""
    if isinstance(output, str):
        return str(output)
    if isinstance(output, AIMessage):
        return text_of(output.content)
    new = _new_messages(messages_in(output), last_old)
    for result in trailing_results(new):
        if result.tool_call_id in direct:
            return text_of(result.content)
    reply = next((message for message in reversed(new) if isinstance(message, AIMessage)), None)
    return text_of(reply.content) if reply and not reply.tool_calls else None


def output_in(value: Any) -> str | None:
    """The text under the `output` key of a result, a node's update or a `Command`."""
    update = value.update if isinstance(value, Command) else value
    output = update.get("output") if isinstance(update, dict) else None
    return str(output) if isinstance(output, str) else None


def _as_message(item: Any) -> Any:
    """A list with no `add_messages` reducer may hold dicts and tuples."""
    try:
        return item if isinstance(item, BaseMessage) else convert_to_messages([item])[0]
    except (ValueError, NotImplementedError):
        return item


def _new_messages(messages: Sequence[Any], last_old: BaseMessage | None) -> Sequence[Any]:
    newest_first: list[Any] = []
    since_human = None
    for message in map(_as_message, reversed(messages)):
        if last_old and (message is last_old or getattr(message, "id", "") == (last_old.id or 0)):
            return newest_first[::-1]
        if since_human is None and isinstance(message, HumanMessage):
            since_human = len(newest_first)
            if last_old is None:
                break
        newest_first.append(message)
    return newest_first[:since_human][::-1]
