"""How a user's message becomes an agent's input, when the app has no `input` hook."""

from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import Runnable
from langgraph.pregel import Pregel

from thinkwire.runs.contents import Content
from thinkwire.runs.runnables import checkpointer_of, entry_of

type Shape = Callable[[list[BaseMessage], Content], Any]
"""From the earlier messages and the new one's content to the input."""


def takes_only_text(shape: Shape) -> bool:
    return shape not in (_as_list, _as_state)


def remembers(runnable: Runnable[Any, Any]) -> bool:
    """Whether the agent keeps the earlier messages itself."""
    return bool(checkpointer_of(runnable) or getattr(entry_of(runnable), "memory", None))


def default_shape(runnable: Runnable[Any, Any]) -> Shape:
    inner = entry_of(runnable)
    if any(base.__name__ == "AgentExecutor" for base in type(inner).__mro__):
        return _as_classic_input
    if isinstance(inner, BaseLanguageModel):
        return _as_list
    if isinstance(inner, Pregel):
        keys = _graph_input_keys(inner)
        if keys is None or "messages" in keys:
            return _as_state
    else:
        schema = inner.get_input_jsonschema()
        keys = list(schema.get("properties", ()))
        if not keys:
            return _as_list if schema.get("type") != "string" else lambda _, text: text
        if "messages" in keys:
            return _as_state
        if "input" in keys:
            return _as_classic_input
        if len(keys) == 1:
            return lambda _, text: {keys[0]: text}
    example = f"lambda request, channel_id, text: {{{next(iter(keys), 'key')!r}: text}}"
    raise TypeError(
        f"The agent takes {', '.join(keys) or 'no keys'}, and not `messages`. "
        f"Say how a message becomes its input: create_app(..., input={example})"
    )


def _graph_input_keys(graph: Any) -> list[str] | None:
    """`None` if the graph does not say. Its JSON schema would, but not every state has one."""
    builder = getattr(graph, "builder", None)
    keys = list(builder.schemas[builder.input_schema]) if builder else ["__root__"]
    return None if keys == ["__root__"] else keys


def _as_list(earlier: list[BaseMessage], content: Content) -> list[BaseMessage]:
    return [*earlier, HumanMessage(content)]


def _as_state(earlier: list[BaseMessage], content: Content) -> dict[str, Any]:
    return {"messages": _as_list(earlier, content)}


def _as_classic_input(earlier: list[BaseMessage], content: Content) -> dict[str, Any]:
    return {"input": content, "chat_history": earlier}
