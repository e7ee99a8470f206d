"""When `ttl` drops a channel, the graph thread that thinkwire began for it goes too.

A turn that finds its thread empty tags the checkpoints that it writes, and stores the tag in a
marker: a record of its own that outlives the log. Once the log has expired, whichever agent finds
that tag in its checkpointer erases the thread and the marker. A thread without the tag is never
touched, since it may be older than thinkwire or belong to another agent.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from thinkwire.errors import ChannelDamaged, StoreUnavailable
from thinkwire.ids import digest
from thinkwire.log.state import ExpiryMarker, decode_state
from thinkwire.runs import transitions
from thinkwire.runs.erasing import erase_thread_of_gone_log
from thinkwire.runs.runnables import Saver
from thinkwire.runs.saved_thread import SavedThread
from thinkwire.runs.worker import Worker
from thinkwire.stores.contract import Listing, Read

logger = logging.getLogger("thinkwire")

TAG = "thinkwire_thread"
"""The key in a checkpoint's metadata."""

_FOLDER = "!expiry"
"""No user's folder has this name, since those are quoted."""
_LONGEST_INTERVAL = 60
_PAGE = 100
_MICROSECONDS = 1_000_000


class Expiry:
    def __init__(self, worker: Worker, ttl: float) -> None:
        self._log = worker.log
        self._thread_id = worker.thread_id
        self._ttl = ttl
        self._interval = min(ttl / 2, _LONGEST_INTERVAL)

    def keep_marker(self, key: str, tags: list[str]) -> None:
        add = partial(transitions.add_to_marker, channel=key, tags=tags, touched=_now())
        self._log.edit(_marker_key(key), add)

    async def before_first_turn(self, key: str, thread: SavedThread) -> list[str]:
        """Erase an earlier log's thread if it is overdue. Returns the tags that are left."""
        marker = await self._marker_of(key)
        if marker is None:
            return []
        found = await _tags_in(thread, marker) if marker.touched <= self._cut_off() else []
        if found:
            await thread.erase()
            await self._remove(key, found)
        return [tag for tag in marker.tags if tag not in found]

    async def after_delete(self, key: str) -> None:
        marker = await self._marker_of(key)
        if marker:
            await self._remove(key, marker.tags)

    async def sweep_for_ever(self, saver: Saver) -> None:
        swept_to = 0
        while True:
            await asyncio.sleep(self._interval)
            cut_off = self._cut_off()
            with suppress(StoreUnavailable):  # The log has said so already.
                if await self._sweep(saver, swept_to, cut_off):
                    # Not quite all the way, as a marker may be written a little late.
                    swept_to = cut_off - _LONGEST_INTERVAL * _MICROSECONDS

    async def _sweep(self, saver: Saver, since: int, before: int) -> bool:
        """Returns whether it has dealt with every marker in that time."""
        is_complete = True
        while True:
            listings = await self._log.channels(_FOLDER, before, _PAGE)
            due = [listing for listing in listings if listing.touched >= since]
            for listing in due:
                try:
                    await self._check(saver, listing)
                except StoreUnavailable:
                    raise
                except Exception:
                    logger.exception("An expired channel's thread could not be erased.")
                    is_complete = False
            if len(due) < _PAGE:
                return is_complete
            before = due[-1].touched

    async def _check(self, saver: Saver, listing: Listing) -> None:
        marker = decode_state(listing.state).expiry_marker
        if marker is None:
            return
        page, state = await self._log.read(Read(marker.channel))
        if page.head:
            is_pinned = state.runs or state.pauses
            touched = _now() if is_pinned else max(page.touched, self._cut_off())
            await self._log.request(
                listing.channel, partial(transitions.postpone_marker, touched=touched)
            )
            return
        thread = SavedThread(saver, self._thread_id(marker.channel))
        found = await _tags_in(thread, marker)
        if found and await erase_thread_of_gone_log(self._log, marker.channel, thread):
            await self._remove(marker.channel, found)

    async def _marker_of(self, key: str) -> ExpiryMarker | None:
        try:
            return (await self._log.state(_marker_key(key))).expiry_marker
        except ChannelDamaged:
            return None

    async def _remove(self, key: str, tags: Iterable[str]) -> None:
        remove = partial(transitions.remove_from_marker, tags=set(tags))
        await self._log.request(_marker_key(key), remove)

    def _cut_off(self) -> int:
        """A channel that was last touched before this has expired."""
        return _now() - int(self._ttl * _MICROSECONDS)


async def _tags_in(thread: SavedThread, marker: ExpiryMarker) -> list[str]:
    return [tag for tag in marker.tags if await thread.checkpoints({TAG: tag}, limit=1)]


def _marker_key(key: str) -> str:
    return f"{_FOLDER}/{digest(key)}"


def _now() -> int:
    return time.time_ns() // 1000
