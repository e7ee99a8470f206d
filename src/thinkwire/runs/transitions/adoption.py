"""Filling an empty channel with turns that took place elsewhere."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from thinkwire import events as ev
from thinkwire.ids import fresh_id
from thinkwire.log.edits import Draft
from thinkwire.runs.transitions.titles import take_title


@dataclass
class PastTurn:
    message: ev.Message | None
    replies: list[str] = field(default_factory=list)


def fill_if_empty(draft: Draft, turns: Iterable[PastTurn]) -> bool:
    """In one write however long, so that no new turn can come between them."""
    if draft.head or draft.is_being_deleted:
        return False
    for turn in turns:
        run_id = fresh_id()
        message = turn.message
        if message:
            take_title(draft.state, message)
        draft.emit(ev.RunStart(run_id=run_id, message=message, turn=not message, adopted=True))
        for text in turn.replies:
            draft.emit(ev.Reply(run_id=run_id, reply_id=fresh_id(), text=text))
        answer = turn.replies[-1] if turn.replies else None
        draft.end_run(ev.RunEnd(run_id=run_id, status="completed", answer=answer))
    return True
