"""A conversation's newest runs, found by reading its log from the end.

A page begins where no run was under way, so each run lies whole in one page. Only feedback can
come later than that, and it is looked up.
"""

from collections.abc import Iterable

from thinkwire import events as ev
from thinkwire.errors import InvalidPage
from thinkwire.log.batches import Position, parse_cursor
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.log.state import State
from thinkwire.runs.transitions.feedback import feedback_blob
from thinkwire.stores.contract import Read
from thinkwire.transcript import Fold, FoldedRun, Transcript

_FIRST_STRETCH = 256
"""Entries to read at first. Each stretch is twice the one before."""


class _StartFinder:
    """Takes events from the last to the first, until it has passed enough runs, all whole."""

    def __init__(self, runs: int, state: State) -> None:
        self._runs_wanted = runs
        self._queued = {run_id for run_id, place in state.places().items() if place.is_announced}
        self._unstarted = {run_id for run_id, lease in state.runs.items() if not lease.place}
        self._unstarted.update(pause.run_id for pause in state.pauses.values())

    def is_start(self, event: ev.Event) -> bool:
        if isinstance(event, ev.Queued):
            self._queued.discard(event.run_id)
        elif isinstance(event, ev.RunStart):
            self._unstarted.discard(event.run_id)
            if event.resumes:
                self._unstarted.add(event.resumes)
                return False
            self._runs_wanted -= 1
            return self._runs_wanted <= 0 and not (self._unstarted or self._queued)
        elif isinstance(event, ev.RunEvent):
            self._unstarted.add(event.run_id)
        return False


async def read_page_of_runs(log: Log, key: str, last: int | None, before: str | None) -> Transcript:
    if type(last) is not int or last < 1:
        raise InvalidPage("last must be a number of runs, 1 or more.")
    page, state = await log.read_settled(Read(key))
    end = Position(page.epoch, page.head) if before is None else parse_cursor(before)
    if end is None or end.epoch != page.epoch or end.offset > page.head:
        raise InvalidPage("before must be the earlier of a page of this conversation.")
    finder = _StartFinder(last, State() if before else state)
    newest_first: list[ev.Event] = []
    earlier = None
    cursor = before
    size = _FIRST_STRETCH
    while earlier is None and (cursor is None or end.offset >= page.first):
        start = Position(page.epoch, max(end.offset - size, 0))
        reader = Reader(log, key, start.cursor if start.offset >= page.first else None)
        # The newest stretch goes on to the log's end, since that is where a stream will go on.
        stretch = [event async for event in reader.backlog(until=end.offset if cursor else None)]
        if any(type(event) is ev.Reset and event.reason != "trimmed" for event in stretch):
            return await read_page_of_runs(log, key, last, before)  # It was deleted meanwhile.
        cursor = cursor or reader.cursor
        for event in reversed(stretch):
            newest_first.append(event)
            if finder.is_start(event) and _offset_of(event) > page.first:
                earlier = Position(page.epoch, _offset_of(event) - 1).cursor
                break
        end = start
        size *= 2
    fold = Fold()
    for event in reversed(newest_first):
        fold.apply(event)
    transcript = fold.transcript(cursor or "")
    transcript.earlier = earlier
    if before:
        transcript.queued = []
        for feedback in await _feedback_on(log, key, transcript.runs):
            fold.apply(feedback)
    return transcript


async def _feedback_on(log: Log, key: str, runs: Iterable[FoldedRun]) -> list[ev.Event]:
    page, _ = await log.read(Read(key, marks=tuple(feedback_blob(run.id) for run in runs)))
    return [ev.decode(blob) for name in page.marks if (blob := await log.blob(key, name))]


def _offset_of(event: ev.Event) -> int:
    position = parse_cursor(event.cursor)
    assert position, "An event that was read has its cursor."
    return position.offset
