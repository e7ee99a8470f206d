"""The little that a turn needs to know about a graph's saved thread."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig, RunnableSequence, RunnableWithFallbacks
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import StateSnapshot

from thinkwire.capture.messages import messages_in, trailing_results

_NO_RESULT = "This call was interrupted, and has no result."


def _parts(runnable: Any) -> Iterator[Any]:
    """What a runnable calls, in order, inside any `with_config`, `with_fallbacks` or `|`."""
    if isinstance(runnable, RunnableSequence):
        for step in runnable.steps:
            yield from _parts(step)
    elif isinstance(runnable, RunnableWithFallbacks):
        yield from _parts(runnable.runnable)
    elif (inner := getattr(runnable, "bound", None)) is not None:
        yield from _parts(inner)
    else:
        yield runnable


def entry_of(runnable: object) -> Any:
    """The part that gets the input."""
    return next(_parts(runnable))


def checkpointer_of(runnable: object) -> BaseCheckpointSaver[Any] | None:
    savers = (getattr(part, "checkpointer", None) for part in _parts(runnable))
    return next((saver for saver in savers if isinstance(saver, BaseCheckpointSaver)), None)


def may_need_mending(runnable: object, value: Any) -> bool:
    return isinstance(value, dict) and checkpointer_of(entry_of(runnable)) is not None


def mend(runnable: object, config: RunnableConfig, value: Any) -> Any:
    if not may_need_mending(runnable, value):
        return value
    graph = entry_of(runnable)
    seen = graph.get_state(config)
    kept = graph.get_state(merge_configs(config, seen.config)) if seen.tasks else seen
    return _with_missing_results(value, seen, kept)


async def mend_async(runnable: object, config: RunnableConfig, value: Any) -> Any:
    if not may_need_mending(runnable, value):
        return value
    graph = entry_of(runnable)
    seen = await graph.aget_state(config)
    kept = await graph.aget_state(merge_configs(config, seen.config)) if seen.tasks else seen
    return _with_missing_results(value, seen, kept)


def _with_missing_results(
    value: dict[str, Any], latest: StateSnapshot, state: StateSnapshot
) -> Any:
    """The input, led by an error for each call that the thread has left without a result.

    Providers reject such a history, so one stop would break the conversation for good. `latest`
    also has the results of finished siblings, which new input would discard.
    """
    seen = messages_in(latest.values)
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
