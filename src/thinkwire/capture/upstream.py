"""Everything that we lean on in LangChain and LangGraph although their docs don't promise it.

`tests/capture/test_upstream.py` pins each of these, so that a failure there names the cause when
an upgrade breaks the suite.
"""

import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from functools import cache, partial
from traceback import walk_tb
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.messages import BaseMessage
from langchain_core.runnables import RunnableBinding, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import Checkpoint
from langgraph.errors import GraphInterrupt, is_invalid_resume
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop
from langgraph.pregel.protocol import StreamProtocol
from langgraph.runtime import Runtime
from langgraph.types import Interrupt, _interrupt_id, interrupt
from pydantic import ValidationError

DIRECT_RESULT_ROUTER = "route_tool_responses"
"""`create_react_agent` has a chain of this name only if one of its tools is `return_direct`."""

_MODEL_NODES = ("model", "agent", "generate_structured_response")
_AGENT_MODULES = ("langchain.agents.factory", "langgraph.prebuilt.chat_agent_executor")
_AGENT_FACTORIES = ("langchain_create_agent", "deepagents")


class StreamingSwitch:
    """Chat models stream, even under `invoke`, when a handler's `__class__` has these methods."""

    def tap_output_iter[T](self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output

    def tap_output_aiter[T](self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
        return output


def enclosing_run() -> UUID | None:
    """The LangChain run, such as a tool's, that the calling code is inside."""
    manager = _enclosing_manager()
    return manager.parent_run_id if manager else None


def enclosing_handlers() -> Sequence[BaseCallbackHandler]:
    manager = _enclosing_manager()
    return manager.handlers if manager else ()


def _enclosing_manager() -> BaseCallbackManager | None:
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    return callbacks if isinstance(callbacks, BaseCallbackManager) else None


def leave_enclosing_run(context: Context) -> None:
    """Make the calls in this context top-level ones."""
    context.run(var_child_runnable_config.set, None)


def node_namespace(metadata: Mapping[str, Any]) -> str | None:
    """Names one visit to a node. It stays the same through retries and pauses."""
    namespace: str | None = metadata.get("langgraph_checkpoint_ns")
    return namespace


def task_id_in(namespace: str) -> str:
    return namespace.rpartition(":")[2]


def has_node_tag(tags: Sequence[str]) -> bool:
    """A node has this tag, and the chains inside it don't inherit it."""
    return any(tag.startswith("graph:step:") for tag in tags)


def is_given_the_state(metadata: Mapping[str, Any]) -> bool:
    """False for a node whose input is a `Send`'s argument, or the graph's own input."""
    return {"__pregel_push", "__start__"}.isdisjoint(metadata.get("langgraph_triggers") or ())


def is_subgraph_with_messages() -> bool:
    """Whether the running node is itself a graph, and one that returns `messages`.

    To callbacks, a node that calls a graph from its own code looks just the same.
    """
    task = _bound_argument("__pregel_call", 0)
    node = task().proc.steps[0] if task else None
    graph = node.bound if isinstance(node, RunnableBinding) else node
    return isinstance(graph, Pregel) and "messages" in graph.output_channels


def graph_lacks_messages() -> bool:
    """Whether the running node's graph would drop what the node wrote to `messages`."""
    channels = _bound_argument("__pregel_read", 1)
    return channels is not None and "messages" not in channels


def _bound_argument(key: str, place: int) -> Any:
    config = (var_child_runnable_config.get() or {}).get("configurable") or {}
    function = config.get(key)
    return function.args[place] if isinstance(function, partial) else None


def stream_writer_config(graph: Any, writer: Callable[[Any], None]) -> RunnableConfig:
    """Makes a graph take this writer as its parent's, unless its caller streams `custom` data."""
    runtime: Runtime[None] = Runtime(store=graph.store, stream_writer=writer)
    no_stream = StreamProtocol(lambda _: None, set())
    return {"configurable": {"__pregel_runtime": runtime, "__pregel_stream": no_stream}}


def is_from_a_model(message: BaseMessage) -> bool:
    return bool(message.response_metadata) or (message.id or "").startswith("lc_run")


def is_hand_back(message: BaseMessage) -> bool:
    """langgraph-supervisor's "Transferring back to ...", which is written for the models."""
    return bool(message.response_metadata.get("__is_handoff_back"))


def is_factory_agent(metadata: Mapping[str, Any]) -> bool:
    """Whether a graph came from `create_agent`, or is built on it."""
    return metadata.get("ls_integration") in _AGENT_FACTORIES


def is_prebuilt_model_node(name: str, node: object) -> bool:
    """Whether all that a graph's node does is call its agent's model."""
    module = getattr(getattr(node, "afunc", None), "__module__", None)
    return name in _MODEL_NODES and module in _AGENT_MODULES


def is_a_result(writes: Sequence[tuple[str, Any]]) -> bool:
    """Whether a task with these saved writes has finished, and so will not run again."""
    channels = {channel for channel, _ in writes} - {"__resume__"}
    return bool(channels) and channels.isdisjoint(("__error__", "__interrupt__"))


def nodes_after(checkpoint: Checkpoint) -> set[str] | None:
    """The nodes that run next, for a graph that we don't have. `None` if a `Send` names any."""
    updated = checkpoint.get("updated_channels")
    if updated is None or checkpoint["channel_values"].get("__pregel_tasks"):
        return None
    return {name.removeprefix("branch:to:") for name in updated if name.startswith("branch:to:")}


def is_structured_call(options: Mapping[str, Any]) -> bool:
    """Whether a model call came from `with_structured_output`."""
    return bool(options.get("ls_structured_output_format"))


def has_checkpointer(interrupt: GraphInterrupt) -> bool:
    """No callback says so. The config that `interrupt()` saw does, and the traceback has it."""
    traceback = interrupt.__traceback__
    while traceback and traceback.tb_next:
        traceback = traceback.tb_next
    config = traceback.tb_frame.f_locals.get("conf") if traceback else None
    return not isinstance(config, dict) or bool(config.get("__pregel_checkpointer", True))


@dataclass(frozen=True)
class RefusedAnswer:
    interrupt: Interrupt
    answer: Any
    error: ValidationError


def refused_answer(error: BaseException) -> RefusedAnswer | None:
    """An error doesn't say which `interrupt()` refused which answer, but its traceback does."""
    if not (isinstance(error, ValidationError) and is_invalid_resume(error)):
        return None
    frames = (frame for frame, _ in walk_tb(error.__traceback__))
    seen = next((frame.f_locals for frame in frames if frame.f_code is interrupt.__code__), None)
    if seen is None:
        return None
    interrupt_id = _interrupt_id(seen["conf"]["checkpoint_ns"], seen["idx"])
    asked = Interrupt(seen["value"], interrupt_id, response_schema=seen["adapter"].json_schema())
    return RefusedAnswer(asked, seen["v"], error)


class _NothingToSave:
    def result(self) -> None:
        pass

    def __await__(self) -> Iterator[None]:
        yield from ()


@cache
def allow_sync_durability() -> None:
    """An inner graph inherits it. With `checkpointer=False`, it then waits for a save that it never
    began, and raises an `AttributeError`.
    """
    setattr(PregelLoop, "_put_checkpoint_fut", _NothingToSave())  # noqa: B010


def silence_errors_from(*handlers: type) -> None:
    """LangChain logs whatever a handler raises as the handler's fault. Ours raise to stop a run."""
    names = [handler.__name__ for handler in handlers]

    def is_from_another(record: logging.LogRecord) -> bool:
        culprit = record.args[0] if isinstance(record.args, tuple) and record.args else None
        return culprit not in names

    logging.getLogger("langchain_core.callbacks.manager").addFilter(is_from_another)


def is_rejection(result: object) -> bool:
    """Only its wording tells `HumanInTheLoopMiddleware`'s result from a tool's failure."""
    return isinstance(result, str) and result.startswith("User rejected the tool call")
