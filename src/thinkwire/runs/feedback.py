"""What a user thinks of a run."""

from functools import partial

from thinkwire import events as ev
from thinkwire.errors import InvalidFeedback, UnknownRun
from thinkwire.log.log import Log
from thinkwire.runs.paging import read_page_of_runs
from thinkwire.runs.transitions.feedback import store_feedback
from thinkwire.transcript import FoldedRun

_LONGEST_COMMENT = 10_000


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
    run = await _find_run(log, key, run_id)
    feedback = ev.Feedback(run_id=run.id, score=score, comment=comment)
    await log.request(key, partial(store_feedback, feedback=feedback))


async def _find_run(log: Log, key: str, run_id: str) -> FoldedRun:
    """From the end, since users mostly rate the latest."""
    count = 1
    before = None
    while True:
        page = await read_page_of_runs(log, key, count, before)
        for run in page.runs:
            if run_id in run.ids:
                return run
        if page.earlier is None:
            raise UnknownRun("This conversation has no run with that id.")
        count = count * 4
        before = page.earlier
