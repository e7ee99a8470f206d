"""The channel's latest turn, for clients that get one turn to a response."""

from dataclasses import dataclass

from thinkwire import events as ev
from thinkwire.log.batches import Position
from thinkwire.log.log import Log
from thinkwire.stores.contract import Read


@dataclass(frozen=True)
class LatestTurn:
    run_id: str | None
    """Its first run, or `None` if the channel has had no turn."""
    cursor: str | None
    """A place before all of its events."""
    is_live: bool
    is_asking: bool
    is_paused: bool
    open_questions: list[ev.ClarificationRequest]
    """All of the channel's."""

    @property
    def is_unfinished(self) -> bool:
        return self.is_live or self.is_asking


async def latest_turn(log: Log, key: str) -> LatestTurn:
    page, state = await log.read_settled(Read(key))
    questions = [q.request for q in state.questions.values() if q.outcome is None]
    return LatestTurn(
        run_id=state.turn.run_id if state.turn else None,
        cursor=Position(page.epoch, state.turn.after).cursor if state.turn else None,
        is_live=state.last_turn in state.runs,
        is_asking=any(question.run_id == state.last_turn for question in questions),
        is_paused=bool(state.pauses),
        open_questions=questions,
    )
