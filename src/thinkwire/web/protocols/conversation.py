"""A whole conversation in a client's format, from the same translators as its live turns."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping

from thinkwire import events as ev
from thinkwire.web.protocols.translator import Chunk, Translator

_EVENTS_AT_A_STRETCH = 2000


class Conversation[Turn: Translator]:
    def __init__(self, new_translator: Callable[[], Turn], files_url: str) -> None:
        self.turns: list[Turn] = []
        self._new_translator = new_translator
        self._files_url = files_url
        self._closed: Mapping[str, ev.ClarificationResolved] = {}

    async def read(self, backlog: AsyncIterator[ev.Event]) -> None:
        events = [event async for event in backlog]
        self._closed = closed_questions(events)
        for number, event in enumerate(events, 1):
            self.feed(event)
            if not number % _EVENTS_AT_A_STRETCH:
                await asyncio.sleep(0)

    def feed(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunStart) and (event.message or event.turn) and not event.resumes:
            self.turns.append(self._new_translator())
            self.turns[-1].open(event.run_id, None, self._closed, self._files_url)
        if isinstance(event, ev.Rewind):
            self.turns = [turn for turn in self.turns if turn.run_id not in event.run_ids]
        elif self.turns:
            self.turns[-1].feed(event)

    def history(self) -> list[Chunk]:
        return [*turn.history() for turn in self.turns]


def closed_questions(events: list[ev.Event]) -> dict[str, ev.ClarificationResolved]:
    return {e.question_id: e for e in events if isinstance(e, ev.ClarificationResolved)}
