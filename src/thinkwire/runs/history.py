"""A channel's past: its transcript, and its messages for an agent that has no memory."""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from thinkwire import events as ev
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs.contents import earlier_content_of
from thinkwire.transcript import Fold, FoldedReply, FoldedRun, Transcript

_CACHED_CHARACTERS = 16 * 2**20
_CHANNEL_OVERHEAD = 16_384
"""Charged for each channel, so that at most a thousand are held."""


async def read_transcript(log: Log, key: str) -> Transcript:
    fold = Fold()
    reader = Reader(log, key, None)
    async for event in reader.backlog():
        fold.apply(event)
    return fold.transcript(reader.cursor)


async def turns_before(log: Log, key: str, run_id: str, cursor: str | None) -> list[FoldedRun]:
    """The turns between a cursor and a run, but for those that are left out of prompts."""
    fold = Fold()
    async for event in _events_before(log, key, run_id, cursor):
        fold.apply(event)
    return _remembered(fold)


def texts_said_in(turn: FoldedRun) -> list[str]:
    return list(filter(None, [*map(_as_text, turn.replies), *turn.unfinished_text()]))


@dataclass
class _Conversation:
    cursor: str | None = None
    """Just before the latest turn."""
    turns: dict[str, tuple[ev.Message, str]] = field(default_factory=dict)
    """By run: the user's message, and what the agent said to it."""
    size: int = _CHANNEL_OVERHEAD


class Histories:
    """Remembers how far it has read, so that a turn reads only the one before it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._recent: OrderedDict[str, _Conversation] = OrderedDict()
        self._size = 0

    def forget(self, key: str) -> _Conversation | None:
        known = self._recent.pop(key, None)
        if known:
            self._size -= known.size
        return known

    async def before(self, key: str, run_id: str) -> list[BaseMessage]:
        known = await self._caught_up(key, run_id, self.forget(key) or _Conversation())
        self._recent[key] = known
        self._size += known.size
        while self._size > _CACHED_CHARACTERS:
            self.forget(next(iter(self._recent)))
        messages: list[BaseMessage] = []
        for message, said in list(known.turns.values()):
            messages.append(HumanMessage(await earlier_content_of(self._log, key, message)))
            if said:
                messages.append(AIMessage(said))
        return messages

    async def _caught_up(self, key: str, run_id: str, known: _Conversation) -> _Conversation:
        fold = Fold()
        async for event in _events_before(self._log, key, run_id, known.cursor):
            if isinstance(event, ev.Reset):
                known = _Conversation()
            for gone in event.run_ids if isinstance(event, ev.Rewind) else ():
                known.turns.pop(gone, None)
            fold.apply(event)
            known.cursor = event.cursor
        for turn in _remembered(fold):
            if turn.message:
                # One message for all of its replies, since some providers refuse two in a row.
                said = "\n\n".join(texts_said_in(turn))
                known.turns[turn.id] = turn.message, said
                known.size += len(turn.message.text) + len(said)
        return known


async def _events_before(
    log: Log, key: str, run_id: str, cursor: str | None
) -> AsyncIterator[ev.Event]:
    async with aclosing(Reader(log, key, cursor).backlog()) as events:
        async for event in events:
            if isinstance(event, ev.RunStart) and event.run_id == run_id:
                return
            yield event


def _remembered(fold: Fold) -> list[FoldedRun]:
    return [run for run in fold.transcript("").runs if run.is_turn and not run.left_out]


def _as_text(reply: FoldedReply) -> str:
    if reply.text or reply.data is None:
        return reply.text or " ".join(f"[{file.name or file.url}]" for file in reply.files or ())
    return ev.encode(reply.data).decode()
