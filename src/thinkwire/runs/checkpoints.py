"""The little that a turn needs to know about a graph's saved thread."""

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver

from thinkwire.capture.messages import messages_in, trailing_results

_NO_RESULT = "This call was interrupted, and has no result."


def graph_of(runnable: object) -> Any:
    """The runnable inside any `with_config` or `with_retry`."""
    while (inner := getattr(runnable, "bound", None)) is not None:
        runnable = inner
    return runnable


def checkpointer_of(runnable: object) -> BaseCheckpointSaver[Any] | None:
    saver = getattr(graph_of(runnable), "checkpointer", None)
    return saver if isinstance(saver, BaseCheckpointSaver) else None


async def with_missing_results(runnable: object, config: RunnableConfig, value: Any) -> Any:
    """The input, led by an error for each call that the thread has left without a result.

    Providers reject such a history, so one stop would break the conversation for good.
    """
    if not isinstance(value, dict):
        return value
    graph = graph_of(runnable)
    state = await graph.aget_state({"configurable": config["configurable"]})
    seen = messages_in(state.values)
    if state.tasks:
        # That view includes the results of finished siblings, which new input discards.
        state = await graph.aget_state(state.config)
    saved, given = messages_in(state.values), value.get("messages", [])
    given = given if isinstance(given, list) else [given]
    results = list(trailing_results(saved))
    caller = saved[-len(results) - 1] if len(saved) > len(results) else None
    if not isinstance(caller, AIMessage):
        return value
    answered = {m.tool_call_id for m in (*results, *given) if isinstance(m, ToolMessage)}
    finished = {result.tool_call_id: result for result in trailing_results(seen)}
    missing = [
        finished.get(call_id)
        or ToolMessage(_NO_RESULT, tool_call_id=call_id, name=call["name"], status="error")
        for call in (*caller.tool_calls, *caller.invalid_tool_calls)
        if (call_id := call["id"]) and call_id not in answered
    ]
    return {**value, "messages": [*missing, *given]} if missing else value
