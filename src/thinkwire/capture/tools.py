"""Tool calls and retrievers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from langchain_core.documents import Document
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.types import Command
from msgspec.structs import replace

from thinkwire import events as ev
from thinkwire.capture import recall, upstream
from thinkwire.capture.calls import Call
from thinkwire.capture.display import display, display_text
from thinkwire.capture.guardrails import Invocation, LoopWatch
from thinkwire.capture.messages import messages_in, parsed, plain_result, trailing_results
from thinkwire.capture.sources import retrieved
from thinkwire.capture.spans import Span, Start, status_of
from thinkwire.errors import LoopDetected


def same_input(one: Any, other: Any) -> bool:
    """Whether a wrapper passed its input on, as it is or with the one key added or dropped."""

    def bare(value: Any) -> Any:
        return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value

    try:
        return bool(bare(one) == bare(other))
    except Exception:  # Arrays, for one, refuse to be compared.
        return False


_DECLINED = ev.Error("declined", "The call was not approved, and did not run.")


class ToolSpan(Span):
    error_code = "tool_error"

    input: Any = None
    call_id: str | None = None
    _invocation: tuple[LoopWatch, Invocation] | None = None
    _is_unknown = False

    def open(self, start: Start) -> None:
        tree = self.tree
        self.input = start.input
        self.call_id = start.extra.get("tool_call_id")
        if tree.observer:
            tree.observer.on_tool(self)
        if not self._is_wrapped():
            call = self._claim_call()
            if self.name == "_Exception":
                tree.warn("parse_error", "The model's output could not be read, so it tries again.")
            else:
                self.admit(call)
        self.tool = self

    def admit(self, call: Call | None) -> None:
        tree = self.tree
        tree.check("max_tool_calls")
        tree.host.raise_if_halted()
        tree.budget.spend("max_tool_calls")
        is_retry = call is not None and call.started
        if not is_retry and self.name not in tree.guardrails.loop_exempt:
            watch = tree.loops.watch(self.tool, self.branch)
            self._invocation = watch, watch.begin(self.name, self.input)
        self._show_call(call)

    def _show_call(self, call: Call | None) -> None:
        visibility = self.tree.visibility
        view = visibility.view(self.name)
        if call:
            self.tree.calls.start(call)
        if view.hide:
            return
        if self.quiet or (call and not call.shown and not call.recalled):
            args = None
        elif call:
            # Not the tool's input, to which middleware may have added.
            args = display(parsed(call.args))
        else:
            args = display(self.input) if visibility.results else None
        step_id = self.stable_id("tool", self.name, self.call_id or display(self.input), call=call)
        start = self.start_event(ev.ToolStart, step_id, name=self.name, tool_call_id=self.call_id)
        shown = replace(start, args=args, label=view.label_for(args))
        if call and call.recalled:
            self.tree.budget.spend("max_events")
            withheld = replace(start, label=view.label_for(None))
            self.tree.outlet.decide(partial(recall.start_call, shown, withheld))
        else:
            self.tree.send(shown)

    def _is_wrapped(self) -> bool:
        """Whether this is the inner half of `Tool(func=inner.invoke)`."""
        outer = self.parent
        return (
            isinstance(outer, ToolSpan)
            and self.is_first_child
            and outer.status is None
            and self.call_id in (None, outer.call_id)
            and same_input(self.input, outer.input)
        )

    def _claim_call(self) -> Call | None:
        if self.name == "invalid_tool" and isinstance(self.input, dict):
            # AgentExecutor's stand-in for a tool that does not exist.
            self._is_unknown = True
            self.name = str(self.input.get("requested_tool_name"))
        if self.parent and (action := self.parent.take_action(self.name, self.input)):
            self.call_id = action.id
            return action
        return self.tree.calls.find(self.call_id, self.name, self.input)

    def before_success(self, output: Any) -> None:
        self._end_with(output, waiter=self)

    def succeed(self, output: Any) -> None:
        if self.parent is None:
            self.tree.replies.set_result(None)

    def report_unrun(self, call: Call, result: ToolMessage) -> None:
        """Be the whole step of a call that no tool ran."""
        assert self.parent
        self.call_id = call.id
        self.input = call.args
        self.admit(call)
        self.tree.enter(self)
        self._end_with(result, waiter=self.parent)

    def _end_with(self, output: Any, waiter: Span) -> None:
        result, failed = self._unwrap(output)

        def end(status: ev.StepStatus, **fields: Any) -> None:
            self.close(status, **fields)
            self._watch_for_loop(result)
            if waiter is not self:
                self.tree.leave(self)

        if self.step_id and failed and upstream.is_rejection(result):
            end("error", error=_DECLINED)
        elif self.step_id and (failed or self._is_unknown):
            end("error", error=self.tree.failures.of_text(str(result), self.error_code))
        elif self.step_id and not self.quiet:
            waiter.show_result(self.name, result, lambda shown: end("ok", result=shown))
        else:
            end("ok")

    def fail(self, exception: BaseException) -> None:
        super().fail(exception)
        failed = status_of(exception) == "error"
        self._watch_for_loop((type(exception), exception.args) if failed else object())

    def _unwrap(self, output: Any) -> tuple[Any, bool]:
        """What the model gets, and whether that is a failure. A `Command` may hold all state."""
        first = output[0] if isinstance(output, list) and output else output
        if isinstance(first, Command) and self.call_id:
            self.tree.calls.note_command(self.call_id)
        if isinstance(first, Command | ToolMessage):
            parts = output if isinstance(output, list) else [output]
            messages = [
                message
                for part in parts
                for message in ([part] if isinstance(part, ToolMessage) else messages_in(part))
            ]
            output = next(trailing_results(messages), None)
        if isinstance(output, ToolMessage):
            return plain_result(output.content), output.status == "error"
        return plain_result(output), False

    def _watch_for_loop(self, result: Any) -> None:
        tree = self.tree
        tree.loops.forget(self)
        if self._invocation:
            watch, invocation = self._invocation
            self._invocation = None
            if cycle := watch.finish(invocation, result):
                names = ["a tool" if tree.visibility.view(name).hide else name for name in cycle]
                loop = LoopDetected(names, tree.guardrails.loop_repetitions)
                tree.warn(loop.code, str(loop), step_id=self.step_id)
                if tree.guardrails.stop_on_loop:
                    tree.host.halt(loop)

    def end_event(self, **fields: Any) -> ev.StepEnd:
        return ev.ToolEnd(tool_call_id=self.call_id, **fields)


def report_unrun_calls(node: Span, output: Any) -> None:
    """A call that was rejected, or names no real tool, shows only as a message in the state."""
    tree = node.tree
    messages = messages_in(output)
    if messages and isinstance(messages[-1], AIMessage) and not messages[-1].tool_calls:
        messages = messages[:-1]  # Middleware that ends the run has the last word.
    for message in reversed(list(trailing_results(messages))):
        call = tree.calls.unstarted(message.tool_call_id)
        if call and call.node is node and message.status != "error":
            tree.calls.start(call)  # Structured output, which poses as a tool.
        elif call:
            start = Start(call.name, call.args, (), {}, {})
            ToolSpan(tree, node, id(message), None, start).report_unrun(call, message)


class RetrieverSpan(Span):
    error_code = "retriever_error"

    def open(self, start: Start) -> None:
        tree = self.tree
        query = str(start.input)
        self.tool = self
        shown = not self.quiet and (tree.visibility.results or tree.calls.was_written(query))
        step_id = self.stable_id("retriever", self.name, query)
        self.show(
            ev.RetrieverStart, step_id, name=self.name, query=display_text(query) if shown else None
        )

    def succeed(self, output: Sequence[Document]) -> None:
        if self.parent is None:
            self.tree.replies.set_result(None)
        # Not a retriever inside another, whose finds may yet be filtered out.
        is_inner = self.parent is not None and isinstance(self.parent.tool, RetrieverSpan)
        if self.tree.visibility.sources and not self.quiet and not is_inner:
            self.tree.replies.add_sources(map(retrieved, output))
        shown = self.tree.visibility.results and not self.quiet
        self.close("ok", count=len(output), documents=display(output) if shown else None)

    def end_event(self, **fields: Any) -> ev.StepEnd:
        return ev.RetrieverEnd(**{"count": 0, **fields})
