"""The step tree: which LangChain runs are open, which of them are steps, and how each ends."""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, TypeVar

from langgraph.errors import GraphBubbleUp, GraphDrained, GraphInterrupt
from langgraph.types import Interrupt

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.attempts import Attempt, Attempts
from thinkwire.capture.calls import Call, Calls
from thinkwire.capture.failures import Failures, causes
from thinkwire.capture.guardrails import Budget, Guardrails, Loops
from thinkwire.capture.replies import Outlet, Replies, Utterance
from thinkwire.capture.visibility import Visibility
from thinkwire.errors import RunHalted, TurnMoved
from thinkwire.futures import on_own_thread

Started = TypeVar("Started", bound=ev.StepStart)

_QUIET_TAGS = frozenset({"nostream", "langsmith:hidden"})
_CLOSED_SPANS = 1024
"""How many ended runs are remembered, for callbacks that outlive their parent."""


class OpenSpans:
    """A channel's open spans. Its handlers share them, so that none reports what another has."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_run_id: dict[int, Span] = {}
        """The LangChain runs that have started and not ended."""


class Life(Protocol):
    """Where a run is in its life."""

    @property
    def halt_reason(self) -> RunHalted | None: ...

    @property
    def has_returned(self) -> bool: ...


class Host(Outlet, Protocol):
    """The run that a tree reports to."""

    ends_when_idle: bool

    def correct_thread(self, message_id: str, text: str | None) -> None:
        """The checkpointer holds withdrawn text. The message should have this text, or be gone."""

    def text_writer(self, kind: type[ev.Delta], step_id: str) -> Callable[[str], None]: ...

    def halt(self, reason: RunHalted) -> None: ...

    def raise_if_halted(self) -> None: ...

    def before_checkpoint(self, thread_id: str) -> None:
        """A node, or something inside one, has ended. Raises if its graph must not save that."""

    def on_resume(self, thread_id: str) -> None:
        """A graph has resumed on this thread, which uses up any pause there."""

    def on_idle(self) -> None:
        """The last top-level call has ended."""


class Observer(Protocol):
    """Is told what a run's graph begins, to know what could be done again."""

    def on_node(self, node: "Span", start: "Start") -> None: ...

    def on_tool(self, tool: "Span") -> None: ...

    def on_effect(self, span: "Span") -> None:
        """Something is about to happen in it that can't be repeated."""

    def is_model_node(self, node: "Span") -> bool: ...

    def looks_repeatable(self, node: "Span") -> bool:
        """To another worker, from the checkpoint alone."""

    @property
    def effects_noted(self) -> Future[None] | None:
        """What an effect in such a node has to wait for."""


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
    refused: dict[str, upstream.RefusedAnswer] = field(default_factory=dict)
    """By the id of the interrupt that has to be asked again."""


class Tree:
    """One run's spans, and what they have in common."""

    def __init__(
        self,
        host: Host,
        life: Life,
        open_spans: OpenSpans,
        visibility: Visibility,
        guardrails: Guardrails,
        *,
        roots_are_steps: bool,
    ) -> None:
        self.host = host
        self.life = life
        self.open_spans = open_spans
        self.visibility = visibility
        self.guardrails = guardrails
        self.budget = Budget(guardrails)
        self.failures = Failures(debug=visibility.debug)
        self.calls = Calls()
        self.replies = Replies(host, self.failures)
        self.roots_are_steps = roots_are_steps
        self.attempts = Attempts(host.id)
        self.loops = Loops(guardrails.loop_repetitions)
        self.observer: Observer | None = None
        self.caller: asyncio.Task[Any] | None = None
        """The task that made the latest top-level call."""
        self.failure: BaseException | None = None
        """What the latest top-level call raised."""
        self.interrupted: Interrupted | None = None
        self.usage: ev.Usage | None = None
        self._open_roots = 0
        self._running: dict[Span, None] = {}
        self._closed: OrderedDict[int, Span] = OrderedDict()
        self._last_chunk: object = None
        self._last_speaker: Span | None = None

    def observe(self, observer: Observer) -> None:
        self.observer = observer

    def send(self, event: ev.RunEvent) -> None:
        self.budget.spend("max_events")
        self.host.send(event)

    def send_aside(self, event: ev.RunEvent) -> None:
        """For an event that no open step vouches for, and that may come after the run is over."""
        if not self.life.halt_reason and not self.life.has_returned:
            self.send(event)

    def warn(self, code: str, message: str, step_id: str | None = None) -> None:
        warning = ev.RunWarning(run_id=self.host.id, step_id=step_id, code=code, message=message)
        self.send_aside(warning)

    def check(self, limit: str, wanted: int = 1) -> None:
        """Halt the run if `wanted` more would pass the limit."""
        if overdraft := self.budget.overdraft(limit, wanted):
            self.host.halt(overdraft)

    def enter(self, span: "Span") -> None:
        self.open_spans.by_run_id[span.key] = span
        self._running[span] = None
        if span.parent is None:
            self._open_roots += 1
            self.caller = asyncio.current_task() if asyncio._get_running_loop() else None
            self.failure = None  # This may be the fallback for an attempt that failed.

    def leave(self, span: "Span", error: BaseException | None = None) -> None:
        if self.open_spans.by_run_id.get(span.key) is span:
            del self.open_spans.by_run_id[span.key]
        self._running.pop(span, None)
        self.remember(span.key, span)
        if span.parent is None:
            self.failure = error or self.failure
            self._open_roots -= 1
            if not self._open_roots and not self.life.has_returned:
                self.host.on_idle()

    def remember(self, key: int, span: "Span") -> None:
        self._closed[key] = span
        if len(self._closed) > _CLOSED_SPANS:
            self._closed.popitem(last=False)

    def remembered(self, key: int) -> "Span | None":
        return self._closed.get(key)

    def close_inside(self, ancestor: "Span", status: ev.StepStatus) -> None:
        for span in reversed(list(self._running)):
            if span.status is None and span.is_inside(ancestor):
                span.close(status)

    def close_open_steps(self) -> None:
        """Children first."""
        halt = self.life.halt_reason
        for span in reversed(list(self._running)):
            goes_on = span.is_resumable and isinstance(halt, TurnMoved)
            span.close("paused" if goes_on or (self.interrupted and not halt) else "cancelled")

    def is_passed_on(self, chunk: object, speaker: "Span") -> bool:
        """Whether a model's chunk is one that another model has just given it."""
        if chunk is self._last_chunk and speaker is not self._last_speaker:
            return True
        self._last_chunk = chunk
        self._last_speaker = speaker
        return False

    def add_usage(self, usage: ev.Usage) -> None:
        self.usage = usage.plus(self.usage)

    def note_pause(self, thread_id: str, interrupts: Sequence[Interrupt], *, whole: bool) -> None:
        """With `whole`, these are all that is pending, and replace what was noted before."""
        self.interrupted = self.interrupted or Interrupted(thread_id)
        if whole:
            self.interrupted.interrupts.clear()
        self.interrupted.interrupts |= {interrupt.id: interrupt for interrupt in interrupts}

    def note_resume(self, thread_id: str) -> None:
        if self.interrupted and self.interrupted.thread_id == thread_id:
            self.interrupted = None
        self.replies.note_resume()
        self.host.on_resume(thread_id)

    def note_no_checkpointer(self) -> None:
        if self.interrupted:
            self.interrupted.thread_id = ""

    def release(self) -> None:
        """Let go of everything once the run's code has returned."""
        for span in list(self._running):
            self.leave(span)
        if not self.host.ends_when_idle and not self.life.halt_reason:
            # The run's own handler drops late callbacks without them.
            for span in self._closed.values():
                span.unlink()
            self._closed.clear()
        self.failures.clear()
        self.calls = Calls()
        self.replies = Replies(self.host, self.failures)
        self.loops = Loops(self.guardrails.loop_repetitions)
        self.caller = self.failure = self.interrupted = self.observer = None
        self._last_chunk = self._last_speaker = None


class Span:
    """One LangChain run. It is a step if it has a `step_id`; otherwise it is folded away."""

    error_code: ClassVar[str] = "agent_error"
    is_resumable: ClassVar[bool] = True
    """Whether a later attempt at it is the same step."""

    _attempts: Attempts | None = None
    """On a node, for the steps inside it."""
    _attempt: Attempt | None = None
    _explained: list[BaseException] | None = None
    """Failures that a step below has already carried."""
    _has_hidden_output = False
    summaries: tuple[Future[None], ...] = ()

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
        self._children = 0
        self.is_first_child: bool = parent is not None and parent._adopt() == 1
        self.agent: str | None = parent.agent if parent else None
        self.node: Span | None = parent.node if parent else None
        self.tool: Span | None = parent.tool if parent else None
        """The nearest tool or retriever, whose insides are not the user's to see."""
        self.branch: tuple[int, ...] = parent.branch if parent else ()
        """Tells apart nodes that run side by side, and not those that follow each other."""
        self.thread_id = str(start.metadata.get("thread_id") or "")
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

    def _adopt(self) -> int:
        self._children += 1
        return self._children

    def attach_again(self) -> None:
        self.copies += 1

    def open(self, start: Start) -> None:
        """Admit the run, or raise the reason why it may not start."""
        raise NotImplementedError

    def before_success(self, output: Any) -> None:
        """Report what has to end before this span does."""

    def succeed(self, output: Any) -> None:
        raise NotImplementedError

    def show_result(self, tool: str, result: Any, then: Callable[[Any], None]) -> None:
        """Call `then` with what is shown of a tool's result. This span's end waits for that.

        A summary is the user's code, so it runs on a thread of its own and outside the lock.
        """
        visibility = self.tree.visibility
        if visibility.view(tool).summary is None:
            then(visibility.result_of(tool, result))
            return

        def summarize() -> None:
            shown = visibility.result_of(tool, result)
            with self.tree.open_spans.lock:
                then(shown)

        self.summaries = (*self.summaries, on_own_thread(summarize))

    def end_event(self, **fields: Any) -> ev.StepEnd:
        raise NotImplementedError

    def take_action(self, tool: str, tool_input: Any) -> Call | None:
        """The model's call for a tool that starts under this span, if this is a classic agent."""
        return None

    def note_model_output(self, utterance: Utterance) -> None:
        """A model has written something, in this span or inside it."""
        if self.parent:
            self.parent.note_model_output(utterance)

    def note_hidden_output(self) -> None:
        self._has_hidden_output = True
        if self.parent:
            self.parent.note_hidden_output()

    @property
    def mutes_code(self) -> bool:
        """Whether messages that its own code writes are hidden. They may copy a hidden model's."""
        return self.quiet or not self.speaks or self._has_hidden_output

    def unlink(self) -> None:
        """These may be the span itself, and a cycle would linger."""
        self.node = self.tool = None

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
        self.tree.send(self.start_event(kind, step_id, **fields))

    def start_event(self, kind: type[Started], step_id: str, **fields: Any) -> Started:
        """Make this span a step, unless the run is halted. The caller sends the event."""
        host = self.tree.host
        self.tree.check("max_events")
        host.raise_if_halted()
        parent_id = self.parent.nearest_step() if self.parent else None
        self.step_id = step_id
        return kind(
            run_id=host.id, step_id=step_id, parent_id=parent_id, agent=self.agent, **fields
        )

    def close(self, status: ev.StepStatus, **fields: Any) -> None:
        if self.status is None:
            self.status = status
            if self._attempt and status == "error":
                self._attempt.failed()
            if self.step_id:
                fields |= {"run_id": self.tree.host.id, "step_id": self.step_id}
                self.tree.send(self.end_event(status=status, **fields))

    def fail(self, exception: BaseException) -> None:
        status = "cancelled" if self.tree.life.halt_reason else status_of(exception)
        error = None
        if status == "error":
            error = self.tree.failures.of_exception(exception, self.error_code)
            explained = self._explained or ()
            if any(cause is known for cause in causes(exception) for known in explained):
                error = None
            if self.parent and (self.step_id or error is None):
                self.parent._explained = self.parent._explained or []
                self.parent._explained.append(exception)
        if self._children and status != "ok":
            self.tree.close_inside(self, "paused" if status == "paused" else "cancelled")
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
    if isinstance(exception, GraphInterrupt) or upstream.refused_answer(exception):
        return "paused"
    stops = (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, GraphDrained, RunHalted)
    if isinstance(exception, stops):
        return "cancelled"
    return "ok" if isinstance(exception, GraphBubbleUp) else "error"
