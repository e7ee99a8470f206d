"""Turning the changes to a graph's `messages` into replies and withdrawals.

Every graph can take text back. Only two kinds can reply: the top-level one, and a subgraph that is
a node of such a graph and shares its messages.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.errors import ParentCommand

from thinkwire.capture import upstream
from thinkwire.capture.message_list import (
    Change,
    MessageList,
    Retraction,
    messages_of_state,
    messages_written,
)
from thinkwire.capture.replies import Utterance
from thinkwire.capture.speech import spoken_text
from thinkwire.capture.tree import Span, Start, status_of

HidesCode = Callable[[AIMessage], bool]
"""Whether to hide a message that no model of this run wrote."""

_GUARDRAIL_NODES = re.compile(r".*\.after_(model|agent)|post_model_hook")


class GraphMessages:
    def __init__(self, graph: Span, outer: "NodeMessages | None") -> None:
        """`outer` is the node of another graph that this one runs inside."""
        self.can_reply: bool = graph.parent is None or bool(outer and outer.shares_with(graph))
        self.exists = True
        """False once the graph is known to have no `messages`."""
        self._graph = graph
        self._tree = graph.tree
        self._outer = outer
        self._list = MessageList()
        self._seen_step: Any = None

    def start_node(self, node: Span, start: Start) -> "NodeMessages | None":
        if node.name == "__start__":
            return None
        writes = NodeMessages(self, node, start)
        step = start.metadata.get("langgraph_step")
        if not upstream.is_given_the_state(start.metadata):
            writes.note_given(messages_of_state(start.input) or ())
        # A later sibling's input lacks what an earlier one has written.
        elif step != self._seen_step and messages_of_state(start.input) is not None:
            self._seen_step = step
            self.on_state(start.input)
        return writes

    def on_state(self, state: Any) -> None:
        """What is new here came from a node that we didn't see end, such as a cached one."""
        messages = messages_of_state(state)
        if messages is None:
            return
        is_resuming = self._tree.calls.resuming
        if is_resuming and self._outer and not self._list.is_whole:
            self._outer.note_given(messages)

        def hides_code(message: AIMessage) -> bool:
            return self._graph.hides_code or is_resuming or upstream.is_from_a_model(message)

        self._take(self._list.set(messages), hides_code)

    def on_update(self, written: Sequence[Any], hides_code: HidesCode) -> None:
        self._take(self._list.update(written), hides_code)

    def on_hook_failure(self) -> None:
        """A guardrail has refused the newest AI message, which stays in the checkpoint."""
        blocked = self._list.newest_of_this_turn()
        if blocked:
            self._tree.replies.retract(blocked.text, None, hides_code=True)
            self._tree.replies.drop_extras()
            self._correct_thread(blocked.message, None)

    def _take(self, change: Change, hides_code: HidesCode) -> None:
        replies = self._tree.replies
        fresh = [message for message in change.unsure if replies.is_fresh(message)]
        if change.retraction:
            self._retract(change.retraction, hides_code, fresh)
        for message in (*fresh, *change.added):
            self._add(message, hides_code(message))

    def _retract(self, gone: Retraction, hides_code: HidesCode, fresh: list[AIMessage]) -> None:
        replacement = gone.replacement
        # It is a new message to the user, whatever it has kept of the model's.
        is_hidden = replacement is None or hides_code(AIMessage(spoken_text(replacement)))
        is_shown = self._tree.replies.retract(gone.text, replacement, hides_code=is_hidden)
        if replacement and not any(message is replacement for message in fresh):
            self._add(replacement, not is_shown)
        if replacement is gone.message:
            # It was edited in place, which a checkpointer does not notice.
            self._correct_thread(gone.message, spoken_text(gone.message))

    def _add(self, message: AIMessage, hides_code: bool) -> None:
        utterance = self._tree.replies.utterance_for(message, hides_code=hides_code)
        if self.can_reply and not upstream.is_hand_back(message):
            self._tree.replies.say(utterance)

    def _correct_thread(self, message: AIMessage, text: str | None) -> None:
        if message.id:
            self._tree.host.correct_thread(message.id, text)


class NodeMessages:
    """What one node writes to its graph's messages."""

    def __init__(self, graph: GraphMessages, node: Span, start: Start) -> None:
        self._graph = graph
        self._node = node
        self._is_agents_model = node.name == "model" and upstream.is_factory_agent(start.metadata)
        self._is_subgraph = False
        self._given: list[Any] = []
        self._model_outputs: list[Utterance] = []

    def look_from_inside(self, *, is_first_child: bool) -> None:
        """Only the context of a node's children says what the node and its graph are."""
        if is_first_child:
            self._is_subgraph = upstream.is_subgraph_with_messages()
        if upstream.graph_lacks_messages():
            self._graph.exists = False

    def shares_with(self, graph: Span) -> bool:
        """Whether this node is that graph, and what it says is said to the user."""
        return self._is_speaking_subgraph and graph.parent is self._node

    @property
    def _is_speaking_subgraph(self) -> bool:
        return self._is_subgraph and self._graph.exists and self._graph.can_reply

    def note_given(self, messages: Sequence[Any]) -> None:
        """Messages that it has from a `Send`, or from before a pause, and so did not write."""
        self._given += messages

    def note_model_output(self, utterance: Utterance) -> None:
        if self._is_agents_model:
            self._model_outputs.append(utterance)

    def on_output(self, output: Any, *, is_hand_off: bool = False) -> None:
        written = messages_written(output)
        if not self._graph.exists:
            return
        replies = self._node.tree.replies
        given_ids = {getattr(message, "id", None) for message in self._given} - {None}

        def hides_code(message: AIMessage) -> bool:
            return (
                _hides_code_in(self._node, message)
                or self._is_speaking_subgraph  # Its own nodes have spoken.
                or message.id in given_ids
                or (is_hand_off and replies.has_said(spoken_text(message)))
            )

        self._graph.on_update(written, hides_code)
        for utterance in self._model_outputs if written else ():
            if not utterance.is_in_a_list:  # Middleware gave something else in its place.
                replies.withdraw(utterance)

    def on_failure(self, exception: BaseException) -> None:
        if isinstance(exception, ParentCommand):
            self.on_output(exception.args[0], is_hand_off=True)
        elif status_of(exception) == "error" and _GUARDRAIL_NODES.fullmatch(self._node.name):
            self._graph.on_hook_failure()


def say_returned(chain: Span, messages: Sequence[Any]) -> None:
    """A top-level chain may change what a graph inside it wrote, so only its result counts."""
    replies = chain.tree.replies
    for message in messages:
        if isinstance(message, AIMessage) and not upstream.is_hand_back(message):
            utterance = replies.utterance_for(message, hides_code=_hides_code_in(chain, message))
            replies.say(utterance, may_be_said=True)


def _hides_code_in(span: Span, message: AIMessage) -> bool:
    """A model's message that this run didn't see may be a hidden one from before a pause."""
    return span.hides_code or (span.tree.calls.resuming and upstream.is_from_a_model(message))
