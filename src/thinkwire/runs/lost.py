"""Closing the runs of a worker that died. Any worker that notices may do it."""

from collections.abc import Generator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged
from thinkwire.futures import Steps
from thinkwire.log.batches import PAGE_BYTES, Batch
from thinkwire.log.log import Log
from thinkwire.runs import transitions
from thinkwire.runs.transitions.lost import Leftovers
from thinkwire.stores.contract import Read


def close_lost_runs(log: Log, key: str, run_ids: Sequence[str]) -> Steps:
    """A run is fenced off before its events are read, so that none can come after the reading."""
    for run_id in run_ids:
        after = yield log.edit(key, partial(transitions.fence_off, run_id=run_id))
        if after is not None:
            left = yield from _left_by(log, key, run_id, after)
            yield log.edit(key, partial(transitions.close_lost_run, run_id=run_id, left=left))


def _left_by(log: Log, key: str, run_id: str, after: int) -> Generator[Future[Any], Any, Leftovers]:
    left = Leftovers()
    with suppress(ChannelDamaged):  # The run has to end all the same.
        while True:
            page = yield log.queries.read(Read(key, after, PAGE_BYTES))
            after = max(after, page.first - 1) + len(page.entries)
            for event in Batch(page.epoch, after, page.entries).events():
                if isinstance(event, ev.RunEvent) and event.run_id == run_id:
                    left.take(event)
            if after >= page.head or not page.entries:
                break
    return left
