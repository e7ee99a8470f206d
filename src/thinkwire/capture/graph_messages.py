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
from thinkwire.capture.spans import Span, Start, status_of
from thinkwire.capture.speech import spoken_text

type Mutes = Callable[[AIMessage], bool]
"""Whether a message that no model of this run wrote makes no reply, being hidden or a repeat."""

_GUARDRAIL_NODES = re.compile(r".*\.after_(model|agent)|post_model_hook")


class GraphMessages:
    def __init__(self, graph: Span, outer: NodeMessages | None) -> None:
        """`outer` is the node of another graph that this one runs inside."""
        self.can_reply: bool = graph.parent is None or bool(outer and outer.shares_with(graph))
        self.exists = True
        """False once the graph is known to have no `messages`."""
        self._graph = graph
        self._tree = graph.tree
        self._outer = outer
        self._list = MessageList()
        self._seen_step: Any = None
        self._written_here: set[Utterance] = set()
        self._failed_attempts: dict[str | None, list[Utterance]] = {}

    def start_node(self, node: Span, start: Start) -> NodeMessages | None:
        if node.name == "__start__":
            return None
        writes = NodeMessages(self, node, start, self._failed_attempts.pop(node.namespace, []))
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
        if self._outer and not self._list.is_whole:
            self._outer.on_inner_start(messages)

        def mutes(message: AIMessage) -> bool:
            return self._graph.mutes_code or is_resuming or upstream.is_from_a_model(message)

        self._take(self._list.replace(messages), mutes)

    def on_update(self, written: Sequence[Any], mutes: Mutes) -> None:
        self._take(self._list.update(written), mutes)

    def on_hook_failure(self) -> None:
        """A guardrail has refused the newest AI message, which stays in the checkpoint."""
        blocked = self._list.newest_of_this_turn()
        if blocked:
            self._withdraw(blocked.text, None)
            self._tree.replies.drop_extras()
            self._correct_thread(blocked.message, None)

    def note_failed_attempt(self, namespace: str | None, said: list[Utterance]) -> None:
        self._failed_attempts[namespace] = said

    def _take(self, change: Change, mutes: Mutes) -> None:
        fresh = [message for message in change.unsure if self._tree.replies.is_fresh(message)]
        if change.retraction:
            self._retract(change.retraction, mutes, fresh)
        for message in (*fresh, *change.added):
            self._add(message, is_muted=mutes(message))

    def _retract(self, gone: Retraction, mutes: Mutes, fresh: list[AIMessage]) -> None:
        replacement = gone.replacement
        if replacement is None or any(message is replacement for message in fresh):
            self._withdraw(gone.text, None)
            return
        text = spoken_text(replacement)
        # Only its text is judged, since it may have kept the metadata of the model's message.
        is_muted = mutes(AIMessage(text))
        withdrawn = self._withdraw(gone.text, None if is_muted else text)
        if withdrawn or self._tree.calls.resuming:
            self._add(replacement, is_muted=is_muted or not withdrawn or withdrawn.is_hidden)
        if replacement is gone.message and (withdrawn or self._outer is None):
            # It was edited in place, which a checkpointer does not notice.
            self._correct_thread(replacement, text)

    def _withdraw(self, text: str, replacement: str | None) -> Utterance | None:
        """An inner graph works on a copy, so it can take back only what was written inside it."""
        replies = self._tree.replies
        known = replies.latest_in_a_list(text)
        if known is None:
            replies.withdraw_recalled(text, replacement)
        elif self._outer is None or known in self._written_here:
            replies.withdraw(known)
            return known
        return None

    def _add(self, message: AIMessage, *, is_muted: bool) -> None:
        utterance = self._tree.replies.utterance_for(message, is_muted=is_muted)
        self._written_here.add(utterance)
        if self._outer and not (utterance.by_model or utterance.is_hidden):
            self._outer.note_showable(utterance.text)
        if self.can_reply and not upstream.is_hand_back(message):
            self._tree.replies.say(utterance)
            if self._outer:
                self._outer.note_said(utterance)

    def _correct_thread(self, message: AIMessage, text: str | None) -> None:
        if message.id:
            self._tree.outlet.correct_thread(message.id, text)


class NodeMessages:
    """What one node writes to its graph's messages."""

    def __init__(
        self, graph: GraphMessages, node: Span, start: Start, said_before: list[Utterance]
    ) -> None:
        """`said_before` is what its subgraph said in an attempt that failed."""
        self._said = said_before
        self._graph = graph
        self._node = node
        self._is_agents_model = node.name == "model" and upstream.is_factory_agent(start.metadata)
        self._is_subgraph = False
        self._has_begun = False
        self._given: list[Any] = []
        self._model_outputs: list[Utterance] = []
        self._showable: set[str] = set()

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

    def note_said(self, utterance: Utterance) -> None:
        self._said.append(utterance)

    def note_showable(self, text: str) -> None:
        """Code in an inner graph wrote it, unhidden. Kept as text, since a tuple has no id."""
        self._showable.add(text)

    def on_inner_start(self, messages: Sequence[Any]) -> None:
        """A graph inside this node has these messages to begin with."""
        tree = self._node.tree
        if tree.calls.resuming:
            self.note_given(messages)
        if self._said and not self._has_begun:
            # With no checkpoint to go on from, this attempt will say it all again.
            kept = {getattr(message, "id", None) for message in messages} - {None}
            for utterance in self._said:
                if utterance.message.id not in kept:
                    tree.replies.withdraw(utterance)
        self._has_begun = True

    def note_model_output(self, utterance: Utterance) -> None:
        if self._is_agents_model:
            self._model_outputs.append(utterance)

    def on_output(self, output: Any, *, is_hand_off: bool = False) -> None:
        written = messages_written(output)
        if not self._graph.exists:
            return
        replies = self._node.tree.replies
        given_ids = {getattr(message, "id", None) for message in self._given} - {None}

        def mutes(message: AIMessage) -> bool:
            return (
                (_is_muted_in(self._node, message) and spoken_text(message) not in self._showable)
                or self._is_speaking_subgraph  # Its own nodes have spoken.
                or message.id in given_ids
                or (is_hand_off and replies.has_said(spoken_text(message)))
            )

        self._graph.on_update(written, mutes)
        for utterance in self._model_outputs if written else ():
            if not utterance.is_in_a_list:  # Middleware gave something else in its place.
                replies.withdraw(utterance)

    def on_failure(self, exception: BaseException) -> None:
        if isinstance(exception, ParentCommand):
            self.on_output(exception.args[0], is_hand_off=True)
        elif status_of(exception) == "error" and _GUARDRAIL_NODES.fullmatch(self._node.name):
            self._graph.on_hook_failure()
        elif self._said:
            self._graph.note_failed_attempt(self._node.namespace, self._said)


def say_returned(chain: Span, messages: Sequence[Any]) -> None:
    """A top-level chain may change what a graph inside it wrote, so only its result counts."""
    replies = chain.tree.replies
    for message in messages:
        if isinstance(message, AIMessage) and not upstream.is_hand_back(message):
            utterance = replies.utterance_for(message, is_muted=_is_muted_in(chain, message))
            replies.say(utterance, may_be_said=True)


def _is_muted_in(span: Span, message: AIMessage) -> bool:
    """A model's message that this run didn't see may be a hidden one from before a pause."""
    return span.mutes_code or (span.tree.calls.resuming and upstream.is_from_a_model(message))
