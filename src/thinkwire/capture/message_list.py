"""One graph's `messages`, and how each change affects its AI messages.

Callbacks show the whole list when a node starts, and only an update when it ends. An update is
applied here as `add_messages` would, and the next whole list corrects that for any other reducer.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, count, takewhile
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Command, Overwrite

from thinkwire.capture.messages import as_message, text_of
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
        self._ids: set[str | None] = set()
        self._indexed = 0
        """How many of the items are in `_ids` for good. The rest may yet be given an id."""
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

    def replace(self, items: Sequence[Any]) -> Change:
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
        edits_earlier = not self._known_ids().isdisjoint(filter(None, map(_id_of, messages)))
        places = {_id_of(item): place for place, item in enumerate(items)} if edits_earlier else {}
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

    def _known_ids(self) -> set[str | None]:
        """Kept between calls, so that a step costs no more in a long conversation."""
        ids = list(map(_id_of, self._items[self._indexed :]))
        self._ids.update(ids)
        self._indexed += ids.index(None) if None in ids else len(ids)
        return self._ids

    def _is_repeated_by(self, messages: list[Any]) -> bool:
        """A list with no reducer has no ids, and its nodes return all of it."""
        if not 0 < len(self._items) <= len(messages) or _id_of(messages[0]):
            return False
        return bool(messages[0] == as_message(self._items[0]))

    def _become(self, items: list[Any]) -> Change:
        differences = compress(count(), map(operator.is_not, self._items, items, strict=False))
        common = next(differences, min(len(self._items), len(items)))
        old = list(map(as_message, self._items[common:]))
        items[common:] = map(as_message, items[common:])
        pairs = list(_pairs(old, items[common:], self._known_ids()))
        inserted = _before_the_users_message(old, items[common:])
        change = Change()
        for before, after in pairs:
            if before is None and id(after) not in inserted:
                change.added.append(after)
            elif before is not after:
                change.unsure.append(after)
        newest = self._newest
        if newest:
            successor: AIMessage | None = newest
            if any(message is newest for message in old):
                successor = next((after for before, after in pairs if before is newest), None)
            if successor is None:
                is_trimmed = not change.added and _is_trimmed(self._items, items, newest)
                change.retraction = None if is_trimmed else Retraction(newest, self._newest_text)
            elif spoken_text(successor) != self._newest_text:
                change.retraction = Retraction(newest, self._newest_text, successor)
        if common < self._indexed:
            self._ids = set()
            self._indexed = 0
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
    old: list[Any], new: list[Any], earlier_ids: set[str | None]
) -> Iterator[tuple[AIMessage | None, AIMessage]]:
    """Each AI message of the new stretch, with the one that it was before."""
    by_id = {message.id: message for message in filter(_is_ai, old) if message.id}
    new_ids = set(map(_id_of, new))
    # Ids get lost when code or a reducer rebuilds the list. Each text can be matched only once.
    by_text: dict[str, list[AIMessage]] = {}
    for message in filter(_is_ai, reversed(old)):
        if not message.id or message.id not in new_ids:
            by_text.setdefault(text_of(message.content), []).append(message)
    for message in filter(_is_ai, new):
        if message.id in by_id:
            yield by_id[message.id], message
        elif not (message.id and message.id in earlier_ids):
            twins = by_text.get(text_of(message.content))
            yield twins.pop() if twins else None, message


def _before_the_users_message(old: list[Any], new: list[Any]) -> set[int]:
    """The objects that stand there. Any that is new is an example, or history that was loaded."""
    asked = next((message for message in reversed(old) if isinstance(message, HumanMessage)), None)
    place = next((n for n, message in enumerate(new) if message is asked), 0)
    return set(map(id, new[:place]))


def _is_trimmed(old: list[Any], remaining: list[Any], removed: AIMessage) -> bool:
    """Trimming and summarising drop all that came before a message too, but for instructions."""
    earlier = takewhile(lambda message: message is not removed, old)
    kept_ids = set(map(_id_of, remaining)) - {None}
    return all(_id_of(m) not in kept_ids or isinstance(m, SystemMessage) for m in earlier)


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
        return [*messages_written(part) for part in output]
    written = _value_in(output)
    if isinstance(written, Overwrite):
        return [RemoveMessage(REMOVE_ALL_MESSAGES), *(written.value or ())]
    if isinstance(written, list):
        return written
    return [] if written is None else [written]


def _value_in(state: Any) -> Any:
    return state.get("messages") if isinstance(state, dict) else getattr(state, "messages", None)
