"""Lists of channels."""

import re
import time
from typing import Literal

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged, InvalidPage
from thinkwire.log.log import Log
from thinkwire.log.state import State, decode_state
from thinkwire.stores.contract import Listing

type Status = Literal["idle", "running", "waiting", "lost", "damaged"]

_LARGEST_PAGE = 200


class ChannelInfo(ev.JsonObject):
    id: str
    updated_at: int
    status: Status
    """`waiting` is for an answer. `lost` is a run whose worker died, and that is not closed yet."""
    title: str | None = None
    """The start of its first message."""


class ChannelList(ev.JsonObject):
    channels: list[ChannelInfo]
    next: str | None = None
    """Pass it as `before` for the next page."""


async def list_channels(
    log: Log, folder: str | None, before: str | None, limit: int
) -> ChannelList:
    """The channels in one user's folder, or all of them under their full names."""
    if not 1 <= limit <= _LARGEST_PAGE:
        raise InvalidPage(f"limit must be from 1 to {_LARGEST_PAGE}.")
    if before is not None and not re.fullmatch(r"[0-9]{1,18}", before):
        raise InvalidPage("before must be the `next` of an earlier page.")
    touched = None if before is None else int(before)
    found: list[Listing] = []
    while len(found) <= limit:
        listings = await log.channels(folder, touched, limit + 1)
        # A record with no entries is no conversation: an expiry marker, for one.
        found += [listing for listing in listings if listing.head]
        if len(listings) <= limit:
            break
        touched = listings[-1].touched
    page = [_info(listing, folder) for listing in found[:limit]]
    return ChannelList(page, str(found[limit - 1].touched) if len(found) > limit else None)


async def all_channels(log: Log, folder: str) -> list[ChannelInfo]:
    return [_info(listing, folder) for listing in await _all_listings(log, folder) if listing.head]


async def keys_in(log: Log, folder: str) -> set[str]:
    return {listing.channel for listing in await _all_listings(log, folder)}


async def _all_listings(log: Log, folder: str) -> list[Listing]:
    """A channel that is written to moves to the front, past the pages that have been read."""
    found: dict[str, Listing] = {}
    before = None
    while listings := await log.channels(folder, before, _LARGEST_PAGE):
        found |= {listing.channel: listing for listing in listings}
        before = listings[-1].touched
    newest = await log.channels(folder, None, _LARGEST_PAGE)
    missed = [listing for listing in newest if listing.channel not in found]
    return [*missed, *found.values()]


def _info(listing: Listing, folder: str | None) -> ChannelInfo:
    name = listing.channel.removeprefix(f"{folder}/") if folder else listing.channel
    try:
        state = decode_state(listing.state)
    except ChannelDamaged:
        return ChannelInfo(name, listing.touched // 1000, "damaged")
    return ChannelInfo(name, listing.touched // 1000, status_of(state), state.title)


def status_of(state: State) -> Status:
    if state.runs and all(lease.until < time.time() for lease in state.runs.values()):
        return "lost"
    if any(question.outcome is None for question in state.questions.values()):
        return "waiting"
    return "running" if state.runs else "idle"
