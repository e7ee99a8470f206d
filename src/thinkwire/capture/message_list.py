"""One graph's `messages`, and how each change affects its AI messages.

Callbacks show the whole list when a node starts, and only an update when it ends. An update is
applied here as `add_messages` would, and the next whole list corrects that for any other reducer.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, takewhile
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Overwrite

from thinkwire.capture.messages import as_message
from thinkwire.capture.speech import spoken_text


@dataclass
class Retraction:
    """The newest AI message was removed, or its text was changed."""

    message: AIMessage
    text: str
    """As it was."""
    replacement: AIMessage | None = None


@dataclass
class Change:
    added: list[AIMessage] = field(default_factory=list)
    unsure: list[AIMessage] = field(default_factory=list)
    """These may be old. They are new only if a model has just written them."""
    retraction: Retraction | None = None


class MessageList:
    def __init__(self) -> None:
        self._items: list[Any] = []
        self._is_whole = False
        """False until the graph's state has been seen, since it may hold earlier turns."""
        self._newest: AIMessage | None = None
        self._newest_text = ""

    @property
    def is_whole(self) -> bool:
        return self._is_whole

    def newest_of_this_turn(self) -> Retraction | None:
        for message in map(as_message, reversed(self._items)):
            if isinstance(message, HumanMessage):
                break
            if isinstance(message, AIMessage):
                return Retraction(message, self._newest_text)
        return None

    def set(self, items: Sequence[Any]) -> Change:
        if not self._is_whole and not self._items:
            self._is_whole = True
            self._keep(list(items))
            return Change()
        change = self._become(list(items))
        if not self._is_whole:
            self._is_whole = True
            return Change([], change.unsure + change.added, change.retraction)
        return change

    def update(self, written: Sequence[Any]) -> Change:
        messages = list(map(as_message, written))
        change = self._become(self._merged(messages))
        if self._is_whole:
            return change
        # The update may hold the whole history, so only what ends it is known to be new.
        ending = {id(message) for message in takewhile(_is_ai, reversed(messages))}
        added = [message for message in change.added if id(message) in ending]
        earlier = [message for message in change.added if id(message) not in ending]
        return Change(added, change.unsure + earlier, change.retraction)

    def _merged(self, messages: list[Any]) -> list[Any]:
        items = list(self._items)
        if self._is_repeated_by(messages):
            messages = messages[len(items) :]
        places = {_id_of(item): place for place, item in enumerate(items)} if messages else {}
        for message in messages:
            message_id = _id_of(message)
            if message_id == REMOVE_ALL_MESSAGES:
                items.clear()
                places.clear()
            elif message_id and message_id in places:
                items[places[message_id]] = message
            else:
                places[message_id] = len(items)
                items.append(message)
        if any(type(message) is RemoveMessage for message in messages):
            return [item for item in items if type(item) is not RemoveMessage]
        return items

    def _is_repeated_by(self, messages: list[Any]) -> bool:
        """A list with no reducer has no ids, and its nodes return all of it."""
        if not 0 < len(self._items) <= len(messages) or _id_of(messages[0]):
            return False
        return bool(messages[0] == as_message(self._items[0]))

    def _become(self, items: list[Any]) -> Change:
        differences = compress(count(), map(operator.is_not, self._items, items))
        common = next(differences, min(len(self._items), len(items)))
        old = list(map(as_message, self._items[common:]))
        items[common:] = map(as_message, items[common:])
        change = Change()
        successors: dict[int, AIMessage] = {}
        for before, after in _pairs(old, items[common:], items[:common]):
            if before is None:
                change.added.append(after)
            elif before is not after:
                change.unsure.append(after)
            successors[id(before)] = after
        newest = self._newest
        if newest:
            has_moved = any(message is newest for message in old)
            successor = successors.get(id(newest)) if has_moved else newest
            if successor is None:
                is_trimmed = common == 0 and not change.added and _is_trimmed(old, items, newest)
                change.retraction = None if is_trimmed else Retraction(newest, self._newest_text)
            elif spoken_text(successor) != self._newest_text:
                change.retraction = Retraction(newest, self._newest_text, successor)
        self._keep(items)
        return change

    def _keep(self, items: list[Any]) -> None:
        self._items = items
        self._newest = None
        for place in reversed(range(len(items))):
            message = as_message(items[place])
            if isinstance(message, AIMessage):
                self._newest = items[place] = message
                self._newest_text = spoken_text(message)
                return


def _pairs(
    old: list[Any], new: list[Any], unchanged: list[Any]
) -> Iterator[tuple[AIMessage | None, AIMessage]]:
    """Each AI message of the new stretch, with the one that it was before."""
    by_id = {message.id: message for message in filter(_is_ai, old)}
    # One that has no id is known by its content, and each can be matched only once.
    anonymous: dict[str, list[AIMessage]] = {}
    for message in filter(_is_ai, reversed(old)):
        if not message.id:
            anonymous.setdefault(str(message.content), []).append(message)
    candidates = list(filter(_is_ai, new))
    earlier_ids = set(map(_id_of, unchanged)) if candidates else set()
    for message in candidates:
        if message.id and message.id in by_id:
            yield by_id[message.id], message
        elif not (message.id and message.id in earlier_ids):
            twins = anonymous.get(str(message.content)) if anonymous else None
            yield twins.pop() if twins else None, message


def _is_trimmed(old: list[Any], remaining: list[Any], removed: AIMessage) -> bool:
    """Trimming and summarising drop all that came before a message too, and leave something."""
    earlier = takewhile(lambda message: message is not removed, old)
    kept_ids = set(map(_id_of, remaining)) - {None}
    return bool(remaining) and kept_ids.isdisjoint(map(_id_of, earlier))


def _is_ai(message: object) -> bool:
    return isinstance(message, AIMessage)


def _id_of(item: object) -> str | None:
    return getattr(item, "id", None)


def messages_of_state(state: Any) -> Sequence[Any] | None:
    found = _value_in(state)
    return found if isinstance(found, list) else None


def messages_written(output: Any) -> list[Any]:
    """What a node's output writes to `messages`."""
    if isinstance(output, Command):
        update = output.update
        return messages_written(dict(update) if isinstance(update, list | tuple) else update)
    if isinstance(output, list | tuple) and any(isinstance(part, Command) for part in output):
        return [message for part in output for message in messages_written(part)]
    written = _value_in(output)
    if isinstance(written, Overwrite):
        return [RemoveMessage(REMOVE_ALL_MESSAGES), *(written.value or ())]
    if isinstance(written, list):
        return written
    return [] if written is None else [written]


def _value_in(state: Any) -> Any:
    return state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
