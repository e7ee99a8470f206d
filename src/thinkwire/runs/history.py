"""A channel's past: its transcript, and its messages for an agent that has no memory."""

from collections import OrderedDict
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from thinkwire import events as ev
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.transcript import Fold, Transcript

_CACHED_CHARACTERS = 16 * 2**20
_CHANNEL_OVERHEAD = 16_384
"""Charged for each channel, so that at most a thousand are held."""


async def read_transcript(log: Log, key: str) -> Transcript:
    fold = Fold()
    reader = Reader(log, key, None)
    async for event in reader.backlog():
        fold.apply(event)
    return fold.transcript(reader.cursor)


@dataclass
class _Conversation:
    cursor: str | None = None
    turns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """By run: the user's text, then the reply if there was one."""
    size: int = _CHANNEL_OVERHEAD


class Histories:
    """Remembers how far it has read, so that a turn reads only the one before it."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._recent: OrderedDict[str, _Conversation] = OrderedDict()
        self._size = 0

    def forget(self, key: str) -> _Conversation | None:
        if known := self._recent.pop(key, None):
            self._size -= known.size
        return known

    async def before(self, key: str, run_id: str) -> list[BaseMessage]:
        known = self.forget(key) or _Conversation()
        reader = Reader(self._log, key, known.cursor)
        async for event in reader.backlog():
            match event:
                case ev.Reset():
                    known = _Conversation()
                case ev.RunStart(message=ev.Message(text=text)):
                    known.turns[event.run_id] = (text,)
                    known.size += len(text)
                case ev.RunEnd(answer=str(answer)) if event.run_id in known.turns:
                    known.turns[event.run_id] += (answer,)
                    known.size += len(answer)
        known.cursor = reader.cursor
        self._recent[key] = known
        self._size += known.size
        while self._size > _CACHED_CHARACTERS:
            self.forget(next(iter(self._recent)))
        return [
            kind(text)
            for turn, texts in known.turns.items()
            if turn != run_id
            for kind, text in zip((HumanMessage, AIMessage), texts, strict=False)
        ]
