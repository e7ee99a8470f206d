"""A thread's stream. It stays open from turn to turn, and begins with how things stand."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from thinkwire import events as ev
from thinkwire.hub import Batch
from thinkwire.web.protocols.conversation import Conversation
from thinkwire.web.protocols.langgraph.turn import ROOT, Namespace, Turn
from thinkwire.web.protocols.translator import Chunk, frames_of
from thinkwire.web.sse import AccessClock


class Filter(Struct):
    channels: list[str]
    namespaces: list[Namespace] | None = None
    depth: int | None = None

    @property
    def wants_messages(self) -> bool:
        return not {"values", "messages", "tools"}.isdisjoint(self.channels)

    def allows(self, event: Chunk) -> bool:
        channel = event["method"].removesuffix(".requested")
        params = event["params"]
        is_named = channel == "custom" and f"custom:{params['data']['name']}" in self.channels
        return (channel in self.channels or is_named) and self.covers(params["namespace"])

    def covers(self, namespace: Namespace) -> bool:
        return not self.namespaces or any(self._is_under(namespace, p) for p in self.namespaces)

    def _is_under(self, namespace: Namespace, prefix: Namespace) -> bool:
        depth = len(namespace) - len(prefix)
        return 0 <= depth <= (depth if self.depth is None else self.depth) and all(
            wanted in (part, part.partition(":")[0])
            for wanted, part in zip(prefix, namespace, strict=False)
        )


class ThreadStream:
    def __init__(self, conversation: Conversation[Turn], wanted: Filter) -> None:
        self._conversation = conversation
        self._wanted = wanted
        self._access = AccessClock()
        self._is_outdated = False

    def opening(self, *, is_idle: bool) -> bytes:
        """An earlier turn's end is left out, or the client would take it for that of its own."""
        turns = self._conversation.turns
        if not turns:
            return b""
        self._settle(turns[-1], is_idle=is_idle)
        events = []
        for turn in turns:
            turn.changed.update([ROOT] if turn is turns[-1] else [], turn.namespaces)
            if turn is not turns[-1]:
                turn.changed.discard(ROOT)
            events += self._with_values(turn, turn.replay(is_latest=turn is turns[-1]))
        return self._frames(events)

    def encode(self, batches: list[Batch]) -> bytes:
        conversation = self._conversation
        events: list[Chunk] = []
        for batch in batches:
            if not self._access.is_fresh and batch.starts_a_run():
                self._is_outdated = True
                break
            for event in batch.events():
                if isinstance(event, ev.RunStart | ev.Rewind):
                    events += self._news()
                conversation.feed(event)
                if isinstance(event, ev.ClarificationRequest):
                    events += self._news()
                self._is_outdated |= isinstance(event, ev.Reset)
            if conversation.turns:
                self._settle(conversation.turns[-1], is_idle=batch.leaves_idle)
        return self._frames(events + self._news())

    def is_over(self) -> bool:
        """The client waits a second or two before it reconnects, so that had best be while idle."""
        turns = self._conversation.turns
        is_at_rest = not (turns and turns[-1].is_running)
        return self._is_outdated or self._access.is_over or (is_at_rest and self._access.is_aging)

    def has_fresh_access(self) -> bool:
        return self._access.is_fresh

    def send_elsewhere(self) -> bytes:
        return b""

    def _settle(self, turn: Turn, *, is_idle: bool) -> None:
        """A turn that a new message stops gets no end, which that message's sender would take."""
        if is_idle and turn.is_running and not turn.is_moving:
            turn.finish()

    def _news(self) -> list[Chunk]:
        turns = self._conversation.turns
        return self._with_values(turns[-1], turns[-1].take_chunks()) if turns else []

    def _with_values(self, turn: Turn, events: list[Chunk]) -> list[Chunk]:
        """They go before the turn's end, after which the client stops listening."""
        ends = bool(events) and events[-1]["method"] == "lifecycle" and not turn.is_running
        place = len(events) - ends
        return [*events[:place], *self._values(turn), *events[place:]]

    def _values(self, turn: Turn) -> Iterator[Chunk]:
        changed = turn.changed
        withdrawn = turn.withdrawn
        turn.changed = set()
        turn.withdrawn = {}
        for namespace in filter(self._wanted.covers, changed):
            if "values" not in self._wanted.channels:
                return
            messages = turn.messages_in(namespace) if namespace else self._conversation.history()
            # The client drops only a message that the values before these had.
            gone = [key for key, place in withdrawn.items() if place == namespace]
            if gone:
                blanks = [{"type": "ai", "id": key, "content": ""} for key in gone]
                yield turn.event("values", namespace, {"messages": messages + blanks})
            yield turn.event("values", namespace, {"messages": messages})

    def _frames(self, events: Iterable[Chunk]) -> bytes:
        return frames_of(filter(self._wanted.allows, events))
