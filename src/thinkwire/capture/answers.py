"""Finding a run's final reply in what its top-level call returned."""

from collections.abc import Collection, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from thinkwire.capture.messages import messages_in, text_of, trailing_results


def answer_in(output: Any, last_old: BaseMessage | None, direct: Collection[str]) -> str | None:
    """`last_old` is the last message that the state held before the run added any."""
    if isinstance(output, str):
        return str(output)
    if isinstance(output, AIMessage):
        return text_of(output.content)
    if isinstance(output, dict) and isinstance(output.get("output"), str):
        return str(output["output"])
    new = _new_messages(messages_in(output), last_old)
    for result in trailing_results(new):
        if result.tool_call_id in direct:
            return text_of(result.content)
    reply = next((message for message in reversed(new) if isinstance(message, AIMessage)), None)
    return text_of(reply.content) if reply and not reply.tool_calls else None


def _new_messages(messages: Sequence[Any], last_old: BaseMessage | None) -> Sequence[Any]:
    after_human = None
    for index in range(len(messages) - 1, -1, -1):
        message = messages[index]
        if last_old and (message is last_old or getattr(message, "id", "") == (last_old.id or 0)):
            return messages[index + 1 :]
        if after_human is None and isinstance(message, HumanMessage):
            after_human = index + 1
    return messages[after_human or 0 :]
