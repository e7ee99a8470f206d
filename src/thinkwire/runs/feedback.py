"""What a user thinks of a run."""

from thinkwire import events as ev
from thinkwire.errors import InvalidFeedback, UnknownRun
from thinkwire.log.edits import Draft
from thinkwire.log.log import Log
from thinkwire.runs.history import read_transcript

_LONGEST_COMMENT = 10_000
_NO_SUCH_RUN = "This conversation has no run with that id."


async def give_feedback(
    log: Log, key: str, run_id: str, score: ev.Score | None, comment: str | None
) -> None:
    comment = (comment or "").strip() or None
    if not (score is None or (type(score) is int and abs(score) == 1)):
        raise InvalidFeedback("A score is 1, -1 or none.")
    if comment and score is None:
        raise InvalidFeedback("A comment needs a score.")
    if comment and len(comment) > _LONGEST_COMMENT:
        raise InvalidFeedback(f"A comment may have {_LONGEST_COMMENT:,} characters at most.")
    runs = (await read_transcript(log, key)).runs
    run = next((run for run in runs if run_id in (run.id, *(run.resumed_as or ()))), None)
    if run is None:
        raise UnknownRun(_NO_SUCH_RUN)

    def store(draft: Draft) -> None:
        if not draft.head:  # It has been deleted meanwhile.
            raise UnknownRun(_NO_SUCH_RUN)
        draft.emit(ev.Feedback(run_id=run.id, score=score, comment=comment))

    await log.request(key, store)
