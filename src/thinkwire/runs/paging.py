"""A conversation's newest runs, found by reading its log from the end.

A page begins where no run was under way, so each run lies whole in one page. Only feedback can
come later than that, and it is looked up.
"""

from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress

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


class _LogReplaced(Exception):
    """The channel was deleted while it was being read."""


async def read_page_of_runs(log: Log, key: str, last: int | None, before: str | None) -> Transcript:
    if type(last) is not int or last < 1:
        raise InvalidPage("last must be a number of runs, 1 or more.")
    while True:
        with suppress(_LogReplaced):
            return await _read_page(log, key, last, before)


async def _read_page(log: Log, key: str, last: int, before: str | None) -> Transcript:
    page, state = await log.read_settled(Read(key))
    end = Position(page.epoch, page.head) if before is None else parse_cursor(before)
    if end is None or end.epoch != page.epoch or end.offset > page.head:
        raise InvalidPage("before must be the earlier of a page of this conversation.")
    finder = _StartFinder(last, State() if before else state)
    newest_first: list[ev.Event] = []
    start = earlier = None
    async with aclosing(_backwards(log, key, end, page.first)) as events:
        async for event in events:
            if start is None:
                newest_first.append(event)
                start = _position_before(event) if finder.is_start(event) else None
            elif isinstance(event, ev.RunEvent):  # So the previous page won't be empty.
                earlier = start.cursor
                break
    fold = Fold()
    for event in reversed(newest_first):
        fold.apply(event)
    if before is None:
        newest = fold.transcript(end.cursor)
        return Transcript(end.cursor, newest.runs, newest.queued, earlier)
    for feedback in await _feedback_on(log, key, fold.transcript(before).runs):
        fold.apply(feedback)
    return Transcript(before, fold.transcript(before).runs, [], earlier)


async def _backwards(log: Log, key: str, end: Position, first: int) -> AsyncGenerator[ev.Event]:
    """From `end` to the oldest entry that is retained, whose number is `first`."""
    size = _FIRST_STRETCH
    while end.offset >= first:
        start = Position(end.epoch, end.offset - size)
        reader = Reader(log, key, start.cursor if start.offset >= first else None)
        stretch = [event async for event in reader.backlog(until=end.offset)]
        for event in reversed(stretch):
            if isinstance(event, ev.Reset) and event.reason != "trimmed":
                raise _LogReplaced
            yield event
        end = start
        size *= 2


async def _feedback_on(log: Log, key: str, runs: Iterable[FoldedRun]) -> list[ev.Event]:
    page, _ = await log.read(Read(key, marks=tuple(feedback_blob(run.id) for run in runs)))
    return [ev.decode(blob) for name in page.marks if (blob := await log.blob(key, name))]


def _position_before(event: ev.Event) -> Position:
    position = parse_cursor(event.cursor)
    assert position, "An event that was read has its cursor."
    return Position(position.epoch, position.offset - 1)
