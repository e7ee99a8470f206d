"""What every kind of LangChain run shares: its place in the tree, and how it ends."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar

from langgraph.errors import GraphBubbleUp, GraphDrained, GraphInterrupt

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.attempts import Attempt, Attempts
from thinkwire.capture.calls import Call
from thinkwire.capture.failures import causes
from thinkwire.capture.replies import Utterance
from thinkwire.capture.tree import Tree
from thinkwire.errors import RunHalted
from thinkwire.futures import on_own_thread

_QUIET_TAGS = frozenset({"nostream", "langsmith:hidden"})


@dataclass(slots=True)
class Start:
    """A start callback's arguments."""

    name: str
    input: Any
    tags: Sequence[str]
    metadata: Mapping[str, Any]
    extra: Mapping[str, Any]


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
        self, tree: Tree, parent: Span | None, key: int, owner: object, start: Start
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

    def is_inside(self, ancestor: Span) -> bool:
        span = self.parent
        while span and span is not ancestor:
            span = span.parent
        return span is not None

    def show(self, kind: type[ev.StepStart], step_id: str, **fields: Any) -> None:
        self.tree.send(self.start_event(kind, step_id, **fields))

    def start_event[Started: ev.StepStart](
        self, kind: type[Started], step_id: str, **fields: Any
    ) -> Started:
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
