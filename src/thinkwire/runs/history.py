"""A channel's past: its transcript, and its messages for an agent that has no memory."""

from collections import OrderedDict
from contextlib import aclosing
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from thinkwire import events as ev
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.transcript import Fold, FoldedReply, Transcript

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
    """Just before the latest turn."""
    turns: list[tuple[str, str]] = field(default_factory=list)
    """The user's text, and what the agent said to it."""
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
        known = self.forget(key) or _Conversation()
        fold = Fold()
        async with aclosing(Reader(self._log, key, known.cursor).backlog()) as events:
            async for event in events:
                if isinstance(event, ev.RunStart) and event.run_id == run_id:
                    break
                if isinstance(event, ev.Reset):
                    known = _Conversation()
                fold.apply(event)
                known.cursor = event.cursor
        for run in fold.transcript("").runs:
            if run.message:
                said = "\n\n".join(filter(None, map(_as_text, run.replies)))
                known.turns.append((run.message.text, said))
                known.size += len(run.message.text) + len(said)
        self._recent[key] = known
        self._size += known.size
        while self._size > _CACHED_CHARACTERS:
            self.forget(next(iter(self._recent)))
        messages: list[BaseMessage] = []
        for text, said in known.turns:
            # One message for all of a turn's replies, since some providers refuse two in a row.
            messages += [HumanMessage(text), AIMessage(said)] if said else [HumanMessage(text)]
        return messages


def _as_text(reply: FoldedReply) -> str:
    if reply.text or reply.data is None:
        return reply.text or " ".join(f"[{file.name or file.url}]" for file in reply.files or ())
    return ev.encode(reply.data).decode()
