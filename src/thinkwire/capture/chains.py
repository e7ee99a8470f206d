"""Chains: which are graphs, nodes and agents, and which are plumbing to fold away."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from langchain_core.agents import AgentAction
from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.runnables import Runnable
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from thinkwire import events as ev
from thinkwire.capture import upstream
from thinkwire.capture.answers import answer_in, new_messages, output_in, structured_response_in
from thinkwire.capture.calls import Call, is_resume
from thinkwire.capture.display import TooLarge, display, display_data
from thinkwire.capture.graph_messages import GraphMessages, NodeMessages, say_returned
from thinkwire.capture.messages import messages_in, text_of, trailing_results
from thinkwire.capture.replies import Utterance
from thinkwire.capture.spans import Span, Start
from thinkwire.capture.speech import spoken_text
from thinkwire.capture.tools import ToolSpan, report_unrun_calls, same_input
from thinkwire.ids import digest

_FOLDED_NODES = re.compile(r"model|agent|tools|__start__|.*\.(before|after)_(model|agent)")
_HISTORY_PLUMBING = ("insert_history", "load_history", "check_sync_or_async")


@lru_cache(maxsize=1024)
def is_plumbing(name: str) -> bool:
    """Whether a chain's name is only that of a LangChain class, and so tells a person nothing."""
    if not name or name.startswith(("Runnable", "LangGraph", "<")) or name in _HISTORY_PLUMBING:
        return True
    classes: list[type] = [Runnable]
    seen: set[type] = set()
    while classes:
        cls = classes.pop()
        # `with_retry` names its chain after the model that it wraps, whoever wrote that.
        stock = cls.__module__.startswith("lang") or issubclass(cls, BaseLanguageModel)
        if cls.__name__ == name and stock:
            return True
        classes += set(type.__subclasses__(cls)) - seen
        seen.update(type.__subclasses__(cls))
    return False


class ChainSpan(Span):
    is_graph = False
    """Known only once its first node starts: until then a graph looks like any other chain."""
    _input: Any = None
    _is_factory_agent = _routes_direct_results = _wrote_output = False
    _wrote_structured_response = False
    _messages: GraphMessages | None = None
    """On a graph."""
    _writes: NodeMessages | None = None
    """On a node."""
    _superstep: Any = None
    _siblings = 0
    _ends_on_tools = False
    _is_paused = False
    _last_old_message: BaseMessage | None = None
    _state_is_untouched = True
    _actions: list[tuple[AgentAction, Call]] | None = None

    def open(self, start: Start) -> None:
        tree = self.tree
        parent = self.parent
        metadata = start.metadata
        self._input = start.input
        self._hidden = "langsmith:hidden" in start.tags
        self._is_factory_agent = upstream.is_factory_agent(metadata)
        if self._is_node(start):
            self._open_node(start)
            return
        if parent is None:
            self._note_user_input(start.input)
        elif isinstance(parent, ChainSpan) and parent._writes:
            parent._writes.look_from_inside(is_first_child=self.is_first_child)
        if "nostream" in start.tags and self.quiet:
            self.note_hidden_output()
        graph = self._graph()
        if self.name == upstream.DIRECT_RESULT_ROUTER and isinstance(graph, ChainSpan):
            graph._routes_direct_results = True
        if tree.visibility.debug or self._is_named_chain(start):
            self._show_unless_root()
        elif self.name == "AgentExecutor":
            self._show_as_agent()

    def _is_node(self, start: Start) -> bool:
        if self.name != start.metadata.get("langgraph_node"):
            return False
        if self.parent:
            return self.namespace != self.parent.namespace
        return upstream.has_node_tag(start.tags)

    def _open_node(self, start: Start) -> None:
        tree = self.tree
        graph = self.parent
        # A task of the functional API is a node whose parent is a node.
        if isinstance(graph, ChainSpan) and graph.node is not graph:
            graph._on_node_start(self, start.input)
            self.agent = graph.agent
        if isinstance(graph, ChainSpan) and self.name != "tools":
            self.branch = (*self.branch, graph._next_branch(start.metadata.get("langgraph_step")))
        self.node = self
        if tree.observer:
            tree.observer.on_node(self, start)
        if isinstance(graph, ChainSpan) and graph._messages:
            self._writes = graph._messages.start_node(self, start)
        if tree.calls.resuming:
            tree.calls.recall(start.input)
        folded = self._hidden or _FOLDED_NODES.fullmatch(self.name)
        if tree.visibility.debug or not folded:
            self._show(digest(self.namespace))
        if not folded:
            self.agent = self.name

    def _next_branch(self, superstep: Any) -> int:
        self._siblings = self._siblings + 1 if superstep == self._superstep else 0
        self._superstep = superstep
        return self._siblings

    def _on_node_start(self, node: ChainSpan, state: Any) -> None:
        if not self.is_graph:
            self.is_graph = True
            if self.node is None and self.tool is None:
                self._on_outermost_graph_start()
            outer = self.node._writes if isinstance(self.node, ChainSpan) else None
            self._messages = GraphMessages(self, outer)
            self._show_as_agent()
            if not is_plumbing(self.name):
                self.agent = self.name
        if not node.name.endswith(".after_agent"):
            self._ends_on_tools = node.name == "tools"
        if self._state_is_untouched and (messages := messages_in(state)):
            self._state_is_untouched = False
            if isinstance(messages[-1], BaseMessage) and not self.tree.calls.resuming:
                self._last_old_message = messages[-1]

    def note_model_output(self, utterance: Utterance) -> None:
        if self._writes:
            self._writes.note_model_output(utterance)
        super().note_model_output(utterance)

    def _on_outermost_graph_start(self) -> None:
        tree = self.tree
        # Other input leaves a pause alone, since it may be for another graph on the same thread.
        if is_resume(self._input):
            tree.calls.resume(self._input)
            tree.note_resume(self.thread_id)

    def _graph(self) -> Span | None:
        return self.node.parent if self.node else None

    def _note_user_input(self, value: Any) -> None:
        for message in messages_in(value)[-1:]:
            if isinstance(message, HumanMessage):
                self.tree.calls.note_written(text_of(message.content))
            elif isinstance(message, tuple) and message[0] in ("user", "human"):
                self.tree.calls.note_written(message[1])
            elif isinstance(message, dict) and message.get("role") in ("user", "human"):
                self.tree.calls.note_written(message.get("content"))

    def _is_named_chain(self, start: Start) -> bool:
        if self.node or self._hidden or start.extra.get("run_type") in ("prompt", "parser"):
            return False
        return not self._repeats_a_wrapper(start.input) and not is_plumbing(self.name)

    def _repeats_a_wrapper(self, value: Any) -> bool:
        """`as_tool` and `with_retry` each report the runnable that they wrap a second time."""
        parent = self.parent
        if isinstance(parent, ToolSpan):
            return self.is_first_child and same_input(value, parent.input)
        if isinstance(value, dict) and value.get("type") == "tool_call":
            return True
        return isinstance(parent, ChainSpan) and parent.name == self.name and value is parent._input

    def _show_as_agent(self) -> None:
        is_its_node = self.parent is not None and self.parent is self.node and self.is_first_child
        if self.step_id is None and not is_its_node and not self._hidden:
            self._show_unless_root()

    def _show_unless_root(self) -> None:
        if self.parent or self.tree.roots_are_steps:
            self._show(self.stable_id("chain", self.name))

    def _show(self, step_id: str) -> None:
        shown = display(self._input) if self.tree.visibility.debug else None
        self.show(ev.ChainStart, step_id, name=self.name or "chain", input=shown)

    def on_agent_action(self, action: AgentAction) -> None:
        """A classic agent names its next tool here, and not in the tool's own callback."""
        self._actions = self._actions or []
        if not any(action is known for known, _ in self._actions):
            call_id = getattr(action, "tool_call_id", None)
            call = self.tree.calls.find(call_id, action.tool, action.tool_input)
            if call is None:
                shown = not self.tree.calls.latest_withheld
                self.tree.calls.add(call := Call(action.tool, call_id, action.tool_input, shown))
            self._actions.append((action, call))

    def take_action(self, tool: str, tool_input: Any) -> Call | None:
        waiting = [entry for entry in self._actions or () if entry[0].tool == tool]
        if not (waiting and self._actions):
            return None
        taken = max(waiting, key=lambda entry: same_input(entry[0].tool_input, tool_input))
        self._actions = [entry for entry in self._actions if entry is not taken]
        return taken[1]

    def on_interrupt(self, interrupts: Sequence[Interrupt]) -> None:
        """The graph's own word on what is pending. A static breakpoint has no interrupts."""
        self._pause(interrupts, whole=self._is_paused)

    def _pause(
        self, interrupts: Sequence[Interrupt], *, resumable: bool = True, whole: bool = False
    ) -> None:
        if self.tool is None and self.node is None:
            self._is_paused = True
            self.tree.note_pause(self.thread_id if resumable else "", interrupts, whole=whole)

    def fail(self, exception: BaseException) -> None:
        graph = self.parent if self.node is self else None
        if isinstance(exception, GraphInterrupt) and isinstance(graph, ChainSpan):
            # A handler that came by context, not by config, never gets `on_interrupt`.
            graph._pause(exception.args[0], resumable=upstream.has_checkpointer(exception))
        elif isinstance(graph, ChainSpan) and (refused := upstream.refused_answer(exception)):
            graph._pause([refused.interrupt])
            if self.tree.interrupted:
                self.tree.interrupted.refused[refused.interrupt.id] = refused
        if self._writes:
            self._writes.on_failure(exception)
        super().fail(exception)

    def before_success(self, output: Any) -> None:
        if self.node is self and self.tree.calls.any_unstarted:
            report_unrun_calls(self, output)

    def succeed(self, output: Any) -> None:
        parent = self.parent
        if self.node is self and isinstance(parent, ChainSpan):
            parent._note_node_output(output)
        if self._writes:
            self._writes.on_output(output)
        if self._messages and not self._is_paused:
            self._messages.on_state(output)
        if self.is_graph and self._ends_on_tools:
            self._note_direct_results(output)
        if parent is None:
            self._note_result(output)
        elif isinstance(parent, ChainSpan) and parent.node is None:
            parent._last_old_message = parent._last_old_message or self._last_old_message
        shown = display(output) if self.tree.visibility.debug else None
        self.close("paused" if self._is_paused else "ok", output=shown)

    def close(self, status: ev.StepStatus, **fields: Any) -> None:
        self._input = self._messages = self._writes = None
        super().close(status, **fields)

    def _note_node_output(self, output: Any) -> None:
        self._state_is_untouched = self._state_is_untouched and not messages_in(output)
        self._wrote_output |= output_in(output) is not None
        self._wrote_structured_response |= structured_response_in(output) is not None

    def _note_result(self, output: Any) -> None:
        tree = self.tree
        new = new_messages(messages_in(output), self._last_old_message)
        if not self.is_graph and not self.quiet:
            say_returned(self, new)
        if self.quiet or self._is_paused:
            tree.replies.set_result(None)
            return
        # A checkpointed graph returns what earlier turns left in its state, too.
        answer = answer_in(output, new, tree.calls.direct_results)
        if not (answer and spoken_text(answer)) and (self._wrote_output or not self.is_graph):
            answer = output_in(output) or answer
        is_own = self._wrote_structured_response or tree.calls.resuming or not self.is_graph
        tree.replies.set_result(
            answer, _shown_data(structured_response_in(output) if is_own else None)
        )

    def _note_direct_results(self, state: Any) -> None:
        """Stock agents go from their tools straight to the end for `return_direct`."""
        results = list(trailing_results(messages_in(state)))
        calls = self.tree.calls
        if self._is_factory_agent:
            # It needs all of the calls to be direct, but also ends for structured output.
            are_direct = isinstance(state, dict) and state.get("structured_response") is None
        else:
            are_direct = self._routes_direct_results and len(results) == 1
        if are_direct:
            succeeded = {result.tool_call_id for result in results if result.status != "error"}
            calls.note_direct_results(succeeded)

    def end_event(self, **fields: Any) -> ev.StepEnd:
        return ev.ChainEnd(**fields)


def _shown_data(value: Any) -> Any:
    try:
        return display_data(value)
    except TooLarge:
        return display(value)
