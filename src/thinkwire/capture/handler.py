# mypy: disable-error-code="override"
"""The callback handler: a thin shell that routes LangChain's callbacks to their spans.

Its hooks are plain functions although the base class is async. Run inline, those work on every
path; a coroutine would cost an event loop per callback in sync code, and could not raise there.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Mapping
from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.agents import AgentAction
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent

from thinkwire.capture import upstream
from thinkwire.capture.chains import ChainSpan
from thinkwire.capture.custom_events import send_custom
from thinkwire.capture.hosts import Observer
from thinkwire.capture.models import ModelSpan, latest_model_call
from thinkwire.capture.spans import Span, Start
from thinkwire.capture.tools import RetrieverSpan, ToolSpan
from thinkwire.capture.tree import OpenSpans, Tree
from thinkwire.capture.visibility import Visibility
from thinkwire.errors import GuardrailExceeded, RunHalted
from thinkwire.futures import result_of

logger = logging.getLogger("thinkwire")

_RECENT_TREES = 8

active_handler: ContextVar[StreamHandler | None] = ContextVar("thinkwire_handler", default=None)
"""LangChain adds this handler to every call that is made while it is set."""
register_configure_hook(active_handler, inheritable=True)


class _Done:
    """Lets code that awaits a hook directly do so."""

    def __await__(self) -> Generator[None]:
        yield from ()


_DONE = _Done()


class StreamHandler(AsyncCallbackHandler, GraphCallbackHandler):
    """Reports the calls that carry it to one channel. Get one from `Hub.handler`."""

    run_inline = True
    raise_error = True

    def __init__(
        self, open_spans: OpenSpans, visibility: Visibility, source: Tree | Callable[[Start], Tree]
    ) -> None:
        """`source` is the one run to report to, or begins a run for a top-level call."""
        self._open_spans = open_spans
        self._spans = open_spans.by_run_id
        self._has_summaries = visibility.has_summaries
        self._source = source
        self._trees: deque[Tree] = deque(maxlen=_RECENT_TREES)
        self._forgiven: GuardrailExceeded | None = None
        self._faults: set[type] = set()
        if isinstance(source, Tree):
            self._trees.append(source)

    @property
    def abort_exception(self) -> GuardrailExceeded | None:
        """The guardrail that fired. Until `reset`, it fails every call with this handler."""
        if self._trees and isinstance(
            halted := self._trees[-1].life.halt_reason, GuardrailExceeded
        ):
            return None if halted is self._forgiven else halted
        return None

    def raise_if_aborted(self) -> None:
        """For after a call, since retry middleware can swallow the abort and return normally."""
        if abort := self.abort_exception:
            raise abort

    def reset(self) -> None:
        self._forgiven = self.abort_exception or self._forgiven

    def __deepcopy__(self, memo: dict[int, Any]) -> StreamHandler:
        return self

    def on_chain_start(self, serialized: Any, inputs: Any, **kwargs: Any) -> _Done:
        return self._start(ChainSpan, serialized, inputs, kwargs)

    @property
    def on_chat_model_start(self) -> Callable[..., Awaitable[None]]:
        observer, node = self._observed_node()
        # Other nodes may call their model in sync code on the loop, where a coroutine can't work.
        if observer and node and observer.is_model_node(node):
            return _then_waiting_for(observer, self._on_model_start)
        return self._on_model_start

    @property
    def on_tool_start(self) -> Callable[..., Awaitable[None]]:
        observer, node = self._observed_node()
        if observer and node and observer.looks_repeatable(node):
            return _then_waiting_for(observer, self._on_tool_start)
        return self._on_tool_start

    def _observed_node(self) -> tuple[Observer | None, Span | None]:
        observer = self._source.observer if isinstance(self._source, Tree) else None
        enclosing = self._known(upstream.enclosing_run()) if observer else None
        return observer, enclosing.node if enclosing else None

    def _on_model_start(self, serialized: Any, messages: list[Any], **kwargs: Any) -> _Done:
        kwargs["serialized"] = serialized
        return self._start(ModelSpan, serialized, messages[0] if messages else [], kwargs)

    def on_llm_start(self, serialized: Any, prompts: list[str], **kwargs: Any) -> _Done:
        return self._start(ModelSpan, serialized, prompts, kwargs)

    def _on_tool_start(self, serialized: Any, input_str: str, **kwargs: Any) -> _Done:
        inputs = kwargs.get("inputs")
        # The model calls a tool by its own name, not by a run name.
        kwargs["name"] = (serialized or {}).get("name") or kwargs.get("name")
        return self._start(ToolSpan, None, input_str if inputs is None else inputs, kwargs)

    def on_retriever_start(self, serialized: Any, query: str, **kwargs: Any) -> _Done:
        return self._start(RetrieverSpan, serialized, query, kwargs)

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> _Done:
        span = self._spans.get(run_id.int)
        if type(span) is ModelSpan and span.owner is self:
            if span.tree.life.halt_reason:
                span.tree.host.raise_if_halted()
            try:
                with self._open_spans.lock:
                    if span.status is None:
                        span.on_token(token, chunk)
            except Exception as fault:
                self._report(fault)
        elif span is None:
            # A model on a thread can outlive its stopped run.
            with self._open_spans.lock:
                if span := self._known(run_id):
                    span.tree.host.raise_if_halted()
        return _DONE

    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> _Done:
        if isinstance(span := self._own(run_id), ModelSpan):
            span.tree.host.raise_if_halted()
            self._while_open(span, span.on_stream_event, event)
        return _DONE

    @property
    def on_chain_end(self) -> Callable[..., Awaitable[None]]:
        """A coroutine function only if it may have to wait for a summary on an event loop."""
        if self._has_summaries and asyncio._get_running_loop():
            return self._on_success_async
        return self._on_success

    on_llm_end = on_tool_end = on_retriever_end = on_chain_end  # type: ignore[assignment]

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> _Done:
        with self._open_spans.lock:
            if span := self._own(run_id):
                self._while_open(span, span.fail, error)
                span.close("error")
                span.tree.leave(span, error)
        return _DONE

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error  # type: ignore[assignment]

    def on_agent_action(self, action: AgentAction, *, run_id: UUID, **_: Any) -> _Done:
        if isinstance(span := self._own(run_id), ChainSpan):
            self._while_open(span, span.on_agent_action, action)
        return _DONE

    def on_interrupt(self, event: GraphInterruptEvent) -> _Done:
        if event.run_id and isinstance(span := self._spans.get(event.run_id.int), ChainSpan):
            self._while_open(span, span.on_interrupt, event.interrupts)
        return _DONE

    def on_custom_event(self, name: str, data: Any, *, run_id: UUID, **_: Any) -> _Done:
        if span := self._own(run_id):
            send_custom(span.tree, span, name, data)
        return _DONE

    def on_text(self, *args: Any, **kwargs: Any) -> _Done:
        return _DONE

    on_retry = on_agent_finish = on_resume = on_text  # type: ignore[assignment]

    def _own(self, run_id: UUID) -> Span | None:
        span = self._spans.get(run_id.int)
        return span if span and span.owner is self else None

    def _while_open(self, span: Span, method: Callable[[Any], None], argument: Any) -> None:
        try:
            with self._open_spans.lock:
                if span.status is None:
                    method(argument)
        except RunHalted:
            pass  # The next start raises it. Raising in an end would skip other handlers' ends.
        except Exception as fault:
            self._report(fault)

    def _start(
        self, kind: type[Span], serialized: Any, value: Any, kwargs: Mapping[str, Any]
    ) -> _Done:
        try:
            with self._open_spans.lock:
                key = kwargs["run_id"].int
                if known := self._spans.get(key):
                    if known.owner is self:
                        known.attach_again()
                    return _DONE
                name = kwargs.get("name") or _name_in(serialized)
                tags = kwargs.get("tags") or ()
                metadata = kwargs.get("metadata") or {}
                start = Start(str(name), value, tags, metadata, kwargs)
                self._open(kind, key, self._parent(kwargs.get("parent_run_id")), start)
        except RunHalted:
            raise
        except Exception as fault:
            self._report(fault)
        return _DONE

    def _open(self, kind: type[Span], key: int, parent: Span | None, start: Start) -> None:
        tree = parent.tree if parent else self._tree_for_root(start)
        tree.host.raise_if_halted()
        if tree.life.has_returned:
            if parent:
                tree.remember(key, parent)
            return
        span = kind(tree, parent, key, self, start)
        tree.enter(span)
        try:
            span.open(start)
        except RunHalted:
            # LangChain sends no end for a start that was refused.
            tree.leave(span)
            raise

    def _parent(self, reported: UUID | None) -> Span | None:
        """The reported parent, unless the context knows better.

        A call that lists its own callbacks has no parent, and one that forwards a tool's
        injected config names the tool's node.
        """
        parent = self._known(reported)
        enclosing = self._known(upstream.enclosing_run())
        if parent is None:
            return enclosing
        if enclosing and enclosing.tool and enclosing.tool is not parent.tool:
            return enclosing if enclosing.is_inside(parent) else parent
        return parent

    def _known(self, run_id: UUID | None) -> Span | None:
        if run_id is None:
            return None
        if span := self._spans.get(key := run_id.int):
            return span
        return next(filter(None, (tree.remembered(key) for tree in self._trees)), None)

    def _tree_for_root(self, start: Start) -> Tree:
        if isinstance(self._source, Tree):
            return self._source
        block = active_handler.get()
        if (
            block
            and block._open_spans is self._open_spans
            and not block._trees[0].life.has_returned
        ):
            return block._trees[0]
        self.raise_if_aborted()
        latest = self._trees[-1].life if self._trees else None
        if latest is None or latest.has_returned or latest.halt_reason:
            self._trees.append(self._source(start))
        return self._trees[-1]

    def _on_success(self, output: Any, *, run_id: UUID, **_: Any) -> _Done:
        if span := self._own(run_id):
            self._while_open(span, span.before_success, output)
            for summary in span.summaries:
                summary.result()
            self._succeed(span, output)
        return _DONE

    async def _on_success_async(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        if span := self._own(run_id):
            self._while_open(span, span.before_success, output)
            try:
                for summary in span.summaries:
                    await result_of(summary)
            finally:
                self._succeed(span, output)

    def _succeed(self, span: Span, output: Any) -> None:
        with self._open_spans.lock:
            if self._spans.get(span.key) is not span:
                return
            thread_id = span.thread_id if span.node else None
            self._while_open(span, span.succeed, output)
            span.close("ok")
            span.tree.leave(span)
        if thread_id:
            span.tree.host.before_checkpoint(thread_id)

    def _report(self, fault: Exception) -> None:
        """A fault of ours must neither fail the agent nor flood the log."""
        if type(fault) not in self._faults:
            self._faults.add(type(fault))
            logger.error("A callback could not be turned into an event.", exc_info=fault)


class TokenStreamHandler(StreamHandler):
    """Also switches a model's streaming on, where that leaves its result the same.

    LangChain asks `isinstance`, and offers no other way to decide call by call. A handler that
    always said yes would also take the place of the one that `astream_events` relies on.
    """

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        call = latest_model_call(self._open_spans)
        return _Streaming if call and call.wants_to_stream else TokenStreamHandler


class _Streaming(TokenStreamHandler, upstream.StreamingSwitch):
    pass


upstream.silence_errors_from(StreamHandler, TokenStreamHandler, _Streaming)


def _then_waiting_for(observer: Observer, hook: Callable[..., _Done]) -> Callable[..., Any]:
    """Holds a call back until the store knows that it can't be repeated, if it can't."""

    async def on_the_loop(*args: Any, **kwargs: Any) -> None:
        hook(*args, **kwargs)
        if observer.effects_noted:
            await result_of(observer.effects_noted)

    def on_a_thread(*args: Any, **kwargs: Any) -> None:
        hook(*args, **kwargs)
        if observer.effects_noted:
            observer.effects_noted.result()

    return on_the_loop if asyncio._get_running_loop() else on_a_thread


def _name_in(serialized: Any) -> str:
    if not isinstance(serialized, dict):
        return ""
    return str(serialized.get("name") or (serialized.get("id") or [""])[-1])


def whereabouts() -> dict[Tree, Span | None]:
    """The runs that the calling code is part of, each with the span that the code is in."""
    found: dict[Tree, Span | None] = {}
    for handler in (*upstream.enclosing_handlers(), active_handler.get()):
        if isinstance(handler, StreamHandler):
            with handler._open_spans.lock:
                if span := handler._known(upstream.enclosing_run()):
                    found[span.tree] = span
                elif isinstance(handler._source, Tree):
                    found.setdefault(handler._source, None)
    return found
