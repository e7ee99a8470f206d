"""A conversation's title: the start of its first message, until someone gives it another."""

from thinkwire import events as ev
from thinkwire.errors import InvalidTitle, UnknownChannel
from thinkwire.log.edits import Draft
from thinkwire.log.state import State

_TAKEN_LENGTH = 80
_LONGEST_GIVEN = 200


def take_title(state: State, message: ev.Message) -> None:
    words = message.text.strip() or " ".join(file.name or "" for file in message.files or ())
    state.title = state.title or " ".join(words[:1000].split())[:_TAKEN_LENGTH]


def rename(draft: Draft, title: str) -> None:
    title = " ".join(title.split())
    if not 0 < len(title) <= _LONGEST_GIVEN:
        raise InvalidTitle(f"A title has 1 to {_LONGEST_GIVEN} characters.")
    if not draft.head:
        raise UnknownChannel("There is no such conversation to rename.")
    draft.state.title = title
    draft.state.is_renamed = True
