"""The step tree: which LangChain runs are open, which of them are steps, and how each ends."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

from langgraph.errors import GraphBubbleUp, GraphDrained, GraphInterrupt
from langgraph.types import Interrupt

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.attempts import Attempt, Attempts
from thinkwire.capture.calls import Call, Calls
from thinkwire.capture.failures import Failures, causes
from thinkwire.capture.guardrails import Budget, Guardrails, LoopWatch
from thinkwire.capture.visibility import Visibility
from thinkwire.errors import RunHalted

_QUIET_TAGS = frozenset({"nostream", "langsmith:hidden"})
_CLOSED_SPANS = 1024
"""How many ended runs are remembered, for callbacks that outlive their parent."""


class OpenSpans:
    """A channel's open spans. Its handlers share them, so that none reports what another has."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_run_id: dict[int, Span] = {}
        """The LangChain runs that have started and not ended."""


class Host(Protocol):
    """The run that a tree reports to. It is called with the channel's lock held."""

    id: str
    ends_when_idle: bool

    def send(self, event: ev.RunEvent) -> None: ...

    def text_writer(self, kind: type[ev.Delta], step_id: str) -> Callable[[str], None]: ...

    def halt(self, reason: RunHalted) -> None: ...

    def on_resume(self, thread_id: str) -> None:
        """A graph has resumed on this thread, which uses up any pause there."""

    def on_idle(self) -> None:
        """The last top-level call has ended."""


@dataclass(slots=True)
class Start:
    """A start callback's arguments."""

    name: str
    input: Any
    tags: Sequence[str]
    metadata: Mapping[str, Any]
    extra: Mapping[str, Any]


@dataclass(slots=True)
class Interrupted:
    thread_id: str
    """Empty if the graph has no checkpointer."""
    interrupts: dict[str, Interrupt] = field(default_factory=dict)


class Tree:
    """One run's spans, and what they have in common."""

    def __init__(
        self, host: Host, open_spans: OpenSpans, visibility: Visibility, guardrails: Guardrails
    ) -> None:
        self.host = host
        self.open_spans = open_spans
        self.visibility = visibility
        self.guardrails = guardrails
        self.budget = Budget(guardrails)
        self.failures = Failures(debug=visibility.debug)
        self.calls = Calls()
        self.roots = 0
        self.caller: asyncio.Task[Any] | None = None
        """The task that made the latest top-level call."""
        self.running: dict[Span, None] = {}
        self.closed: OrderedDict[int, Span] = OrderedDict()
        self.attempts = Attempts(host.id)
        self.loops: dict[Span | None, dict[object, LoopWatch]] = {}
        """By enclosing tool, then by branch."""
        self.roots_are_steps = False
        self.sealed = False
        """No more events: the run has ended or was halted."""
        self.released = False
        self.halted: RunHalted | None = None
        self.unwinding = False
        """Whether `halted` has been raised into the agent."""
        self.failure: BaseException | None = None
        self.interrupted: Interrupted | None = None
        self.answer: str | None = None
        self.usage: ev.Usage | None = None
        self.last_chunk: object = None
        """With `last_speaker`, it reveals one model passing on another's chunks."""
        self.last_speaker: Span | None = None

    def send(self, event: ev.RunEvent) -> None:
        if not self.sealed:
            self.budget.spend("max_events")
            self.host.send(event)

    def warn(self, code: str, message: str, step_id: str | None = None) -> None:
        self.send(ev.RunWarning(run_id=self.host.id, step_id=step_id, code=code, message=message))

    def check(self, limit: str, wanted: int = 1) -> None:
        """Halt the run if `wanted` more would pass the limit."""
        if overdraft := self.budget.overdraft(limit, wanted):
            self.host.halt(overdraft)

    def raise_if_halted(self) -> None:
        # Raised again by every later start, since retries and fallbacks swallow any one raise.
        if self.halted:
            self.unwinding = True
            raise self.halted.with_traceback(None)

    def remember(self, key: int, span: "Span") -> None:
        self.closed[key] = span
        if len(self.closed) > _CLOSED_SPANS:
            self.closed.popitem(last=False)

    def seal(self) -> None:
        """End every open step, children first."""
        for span in reversed(list(self.running)):
            span.close("paused" if self.interrupted and not self.halted else "cancelled")
        self.sealed = True

    def release(self) -> None:
        """Let go of everything once the run's code has returned."""
        self.released = True
        for span in list(self.running):
            span.leave()
        self.loops.clear()
        if not self.host.ends_when_idle and not self.halted:
            # The run's own handler drops late callbacks without them.
            for span in self.closed.values():
                span.node = span.tool = None  # They may be the span itself, and a cycle lingers.
            self.closed.clear()
        self.failures.clear()
        self.calls = Calls()
        self.caller = self.failure = self.interrupted = self.last_chunk = self.last_speaker = None


class Span:
    """One LangChain run. It is a step if it has a `step_id`; otherwise it is folded away."""

    error_code: ClassVar[str] = "agent_error"

    _attempts: Attempts | None = None
    """On a node, for the steps inside it."""
    _attempt: Attempt | None = None
    _explained: list[BaseException] | None = None
    """Failures that a step below has already carried."""

    def __init__(
        self, tree: Tree, parent: "Span | None", key: int, owner: object, start: Start
    ) -> None:
        self.tree = tree
        self.parent = parent
        self.key = key
        self.owner = owner
        """The handler whose callbacks count. Any other's are duplicates."""
        self.copies = 1
        """How many times that handler is attached."""
        self.name = start.name
        self.step_id: str | None = None
        self.status: ev.StepStatus | None = None
        self.children = 0
        self.is_first_child: bool = parent is not None and parent.children == 0
        self.agent: str | None = parent.agent if parent else None
        self.node: Span | None = parent.node if parent else None
        self.tool: Span | None = parent.tool if parent else None
        """The nearest tool or retriever, whose insides are not the user's to see."""
        self.branch: tuple[int, ...] = parent.branch if parent else ()
        """Tells apart nodes that run side by side, and not those that follow each other."""
        self.namespace: str | None = upstream.node_namespace(start.metadata)
        visibility = tree.visibility
        self.quiet: bool = not visibility.debug and (
            not _QUIET_TAGS.isdisjoint(start.tags) or bool(parent and parent.quiet)
        )
        self.speaks: bool = (
            visibility.text_from is None
            or bool(parent and parent.speaks)
            or not visibility.text_from.isdisjoint(
                (*start.tags, start.name, start.metadata.get("lc_agent_name"))
            )
        )

    def open(self, start: Start) -> None:
        """Admit the run, or raise the reason why it may not start."""
        raise NotImplementedError

    def succeed(self, output: Any) -> None:
        raise NotImplementedError

    def end_event(self, **fields: Any) -> ev.StepEnd:
        raise NotImplementedError

    def take_action(self, tool: str, tool_input: Any) -> Call | None:
        """The model's call for a tool that starts under this span, if this is a classic agent."""
        return None

    def enter(self) -> None:
        self.tree.open_spans.by_run_id[self.key] = self
        self.tree.running[self] = None
        if self.parent:
            self.parent.children += 1
        else:
            self.tree.roots += 1
            self.tree.caller = asyncio.current_task() if asyncio._get_running_loop() else None

    def leave(self) -> None:
        tree = self.tree
        if tree.open_spans.by_run_id.get(self.key) is self:
            del tree.open_spans.by_run_id[self.key]
        tree.running.pop(self, None)
        tree.remember(self.key, self)
        if self.parent is None:
            tree.roots -= 1
            if not tree.roots and not tree.released:
                tree.host.on_idle()

    def nearest_step(self) -> str | None:
        span: Span | None = self
        while span and (span.step_id is None or span.status):
            span = span.parent
        return span.step_id if span else None

    def is_inside(self, ancestor: "Span") -> bool:
        span = self.parent
        while span and span is not ancestor:
            span = span.parent
        return span is not None

    def show(self, kind: type[ev.StepStart], step_id: str, **fields: Any) -> None:
        tree = self.tree
        tree.check("max_events")
        tree.raise_if_halted()
        parent_id = self.parent.nearest_step() if self.parent else None
        event = kind(
            run_id=tree.host.id, step_id=step_id, parent_id=parent_id, agent=self.agent, **fields
        )
        tree.send(event)
        self.step_id = step_id

    def close(self, status: ev.StepStatus, **fields: Any) -> None:
        if self.status is None:
            self.status = status
            if self._attempt and status == "error":
                self._attempt.failed()
            if self.step_id:
                run_id, step_id = self.tree.host.id, self.step_id
                self.tree.send(
                    self.end_event(run_id=run_id, step_id=step_id, status=status, **fields)
                )

    def fail(self, exception: BaseException) -> None:
        status = "cancelled" if self.tree.halted else status_of(exception)
        error = None
        if status == "error":
            error = self.tree.failures.of_exception(exception, self.error_code)
            explained = self._explained or ()
            if any(cause is known for cause in causes(exception) for known in explained):
                error = None
            if self.parent and (self.step_id or error is None):
                self.parent._explained = self.parent._explained or []
                self.parent._explained.append(exception)
        if self.children and status != "ok":
            for span in reversed(list(self.tree.running)):
                if span.status is None and span.is_inside(self):
                    span.close("paused" if status == "paused" else "cancelled")
        self._explained = None
        self.close(status, error=error)

    def stable_id(self, *identity: object, call: object = None) -> str:
        """An id that the next attempt at this step will get too, even in another process."""
        attempts = self.tree.attempts
        if self.parent and (node := self.parent.node):
            node._attempts = node._attempts or Attempts(node.namespace or self.tree.host.id)
            attempts = node._attempts
        parent_id = self.parent.nearest_step() if self.parent else None
        self._attempt = attempts.begin((parent_id, *identity), call)
        return self._attempt.step_id


def status_of(exception: BaseException) -> ev.StepStatus:
    if isinstance(exception, GraphInterrupt):
        return "paused"
    stops = (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, GraphDrained, RunHalted)
    if isinstance(exception, stops):
        return "cancelled"
    return "ok" if isinstance(exception, GraphBubbleUp) else "error"
