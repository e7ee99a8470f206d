"""Finding a run's final reply in what its top-level call returned."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.types import Command

from thinkwire.capture.messages import as_message, text_of, trailing_results


def answer_in(output: Any, new: Sequence[Any], direct: Collection[str]) -> AIMessage | str | None:
    """`new` are the messages that the run added. `direct` are the calls whose result is a reply."""
    if isinstance(output, str | AIMessage):
        return output
    for result in trailing_results(new):
        if result.tool_call_id in direct:
            return text_of(result.content)
    reply = next((message for message in reversed(new) if isinstance(message, AIMessage)), None)
    return reply if reply and not reply.tool_calls else None


def output_in(value: Any) -> str | None:
    """The text under the `output` key of a result, a node's update or a `Command`."""
    output = _field_of(value, "output")
    return str(output) if isinstance(output, str) else None


def structured_response_in(value: Any) -> Any:
    return _field_of(value, "structured_response")


def new_messages(messages: Sequence[Any], last_old: BaseMessage | None) -> Sequence[Any]:
    """`last_old` is the last message that the state held before the run added any."""
    newest_first: list[Any] = []
    since_human = None
    old_id = last_old.id if last_old else None
    for message in map(as_message, reversed(messages)):
        if message is last_old or (old_id and getattr(message, "id", None) == old_id):
            return newest_first[::-1]
        if since_human is None and isinstance(message, HumanMessage):
            since_human = len(newest_first)
            if last_old is None:
                break
        newest_first.append(message)
    return newest_first[:since_human][::-1]


def _field_of(value: Any, key: str) -> Any:
    if isinstance(value, list) and value and isinstance(value[0], Command):
        value = value[0]
    update = value.update if isinstance(value, Command) else value
    return update.get(key) if isinstance(update, dict) else None
