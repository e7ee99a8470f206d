"""Everything that we lean on in LangChain and LangGraph although their docs don't promise it.

`tests/capture/test_upstream.py` pins each of these, so that a failure there names the cause when
an upgrade breaks the suite.
"""

import logging
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextvars import Context
from typing import Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.errors import GraphInterrupt

T = TypeVar("T")

DIRECT_RESULT_ROUTER = "route_tool_responses"
"""`create_react_agent` has a chain of this name only if one of its tools is `return_direct`."""

_AGENT_FACTORIES = ("langchain_create_agent", "deepagents")


class StreamingSwitch:
    """Chat models stream, even under `invoke`, when a handler has these two methods."""

    def tap_output_iter(self, run_id: UUID, output: Iterator[T]) -> Iterator[T]:
        return output

    def tap_output_aiter(self, run_id: UUID, output: AsyncIterator[T]) -> AsyncIterator[T]:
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


def has_node_tag(tags: Sequence[str]) -> bool:
    """A node has this tag, and the chains inside it don't inherit it."""
    return any(tag.startswith("graph:step:") for tag in tags)


def is_factory_agent(metadata: Mapping[str, Any]) -> bool:
    """Whether a graph came from `create_agent`, or is built on it."""
    return metadata.get("ls_integration") in _AGENT_FACTORIES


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


def silence_errors_from(*handlers: type) -> None:
    """LangChain logs whatever a handler raises as the handler's fault. Ours raise to stop a run."""
    names = [handler.__name__ for handler in handlers]

    def is_from_another(record: logging.LogRecord) -> bool:
        culprit = record.args[0] if isinstance(record.args, tuple) and record.args else None
        return culprit not in names

    logging.getLogger("langchain_core.callbacks.manager").addFilter(is_from_another)
