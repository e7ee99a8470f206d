"""The little that a turn needs to know about a graph's saved thread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.channels import BinaryOperatorAggregate
from langgraph.graph import add_messages
from langgraph.types import Overwrite, StateSnapshot

from thinkwire.capture.messages import as_message, messages_in, trailing_results
from thinkwire.capture.speech import spoken_text
from thinkwire.runs.runnables import checkpointer_of, entry_of

type Corrections = Mapping[str, str | None]

_NO_RESULT = "This call was interrupted, and has no result. It may have taken effect all the same."


@dataclass(frozen=True)
class GraphThread:
    saved: StateSnapshot
    latest: StateSnapshot
    """Also has the results of an unfinished step's finished tasks, which new input discards."""

    graph: Any

    @property
    def is_empty(self) -> bool:
        return self.latest.created_at is None

    def repairing(
        self, value: dict[str, Any], corrections: Corrections, unsaved: Sequence[BaseMessage] = ()
    ) -> Any:
        """The input, led by the messages that put the thread right."""
        given = value.get("messages", [])
        given = given if isinstance(given, list) else [given]
        corrected = self._corrected(corrections)
        repairs = list(corrected)
        removed = {repair.id for repair in repairs if type(repair) is RemoveMessage}
        newest = messages_in(self.saved.values)[-1:]
        if not (newest and getattr(newest[0], "id", None) in removed):
            repairs += self._missing_results(given)
        repairs += unsaved
        if corrected and not _merges_by_id(self.graph):
            whole = add_messages(list(messages_in(self.saved.values)), [*repairs, *given])
            return {**value, "messages": Overwrite(whole)}
        return {**value, "messages": [*repairs, *given]} if repairs else value

    def _corrected(self, corrections: Corrections) -> list[BaseMessage]:
        """Withdrawn text must not be in the next prompt."""
        messages = messages_in(self.saved.values) if corrections else ()
        repairs: list[BaseMessage] = []
        for place, message in enumerate(messages):
            if isinstance(message, AIMessage) and message.id and message.id in corrections:
                text = corrections[message.id]
                has_results = message.tool_calls and place + 1 < len(messages)
                if text is None and not has_results:
                    repairs.append(RemoveMessage(message.id))
                else:
                    repairs.append(message.model_copy(update={"content": text or ""}))
        return repairs

    def _missing_results(self, given: Sequence[Any]) -> list[ToolMessage]:
        """An error for each call that the thread has left without a result.

        Providers reject such a history, so one stop would break the conversation for good.
        """
        answered = {message.tool_call_id for message in given if isinstance(message, ToolMessage)}
        finished = {m.tool_call_id: m for m in trailing_results(messages_in(self.latest.values))}
        return [
            finished.get(call_id)
            or ToolMessage(_NO_RESULT, tool_call_id=call_id, name=name, status="error")
            for call_id, name in unanswered_calls(messages_in(self.saved.values)).items()
            if call_id not in answered
        ]


def texts_since_user(state: StateSnapshot) -> set[str]:
    messages = map(as_message, reversed(messages_in(state.values)))
    since_user = takewhile(lambda message: not isinstance(message, HumanMessage), messages)
    return {spoken_text(m).strip() for m in since_user if isinstance(m, AIMessage)}


def unanswered_calls(messages: Sequence[Any]) -> dict[str, str | None]:
    """The tools' names, by id, of the calls at the end of a history that have no result."""
    results = list(trailing_results(messages))
    caller = messages[-len(results) - 1] if len(messages) > len(results) else None
    if not isinstance(caller, AIMessage):
        return {}
    answered = {result.tool_call_id for result in results}
    return {
        call["id"]: call["name"]
        for call in (*caller.tool_calls, *caller.invalid_tool_calls)
        if call["id"] and call["id"] not in answered
    }


def can_take_results(runnable: object, value: Any) -> bool:
    """Whether the input goes straight to a graph with a checkpointer, and can carry messages."""
    return isinstance(value, dict) and checkpointer_of(entry_of(runnable)) is not None


def look_at_thread(runnable: object, config: RunnableConfig) -> GraphThread:
    graph = entry_of(runnable)
    latest = graph.get_state(config)
    saved = graph.get_state(merge_configs(config, latest.config)) if latest.tasks else latest
    return GraphThread(saved, latest, graph)


async def alook_at_thread(runnable: object, config: RunnableConfig) -> GraphThread:
    graph = entry_of(runnable)
    latest = await graph.aget_state(config)
    saved = await graph.aget_state(merge_configs(config, latest.config)) if latest.tasks else latest
    return GraphThread(saved, latest, graph)


def _merges_by_id(graph: Any) -> bool:
    """Whether its reducer replaces and removes messages, or only appends them."""
    channel = graph.channels.get("messages")
    if not isinstance(channel, BinaryOperatorAggregate):
        return True
    probe = AIMessage("", id="probe")
    return len(channel.operator([probe], [probe])) < 2
