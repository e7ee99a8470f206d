"""Erasing a channel, and keeping track of the graph thread that has to go with it."""

from collections.abc import Collection

from thinkwire.log.edits import Draft
from thinkwire.log.state import (
    ExpiryMarker,
)
from thinkwire.runs.transitions.runs import stop_everything

ERASURE_HOLD_SECONDS = 5
"""How long a delete keeps new turns out, should the deleting worker itself die."""


def hold_for_erasure(draft: Draft) -> tuple[str, str | None, int] | None:
    """Stop everything and keep new turns out, also of a channel that does not exist yet.

    Once no run can write a checkpoint any more, returns the proof that `erase_log` wants.
    """
    state = draft.state
    stop_everything(draft)
    if state.deleting_until < draft.now + ERASURE_HOLD_SECONDS / 2:
        state.deleting_until = draft.now + ERASURE_HOLD_SECONDS
    return _activity(draft) if all(lease.lost for lease in state.runs.values()) else None


def erase_log(draft: Draft, proof: tuple[str, str | None, int]) -> bool:
    """Returns false if a run has come since the hold, and may have written to the thread."""
    if not draft.state.deleting_until or _activity(draft) != proof:
        return False
    draft.erase_channel()
    return True


def _activity(draft: Draft) -> tuple[str, str | None, int]:
    return draft.epoch if draft.head else "", draft.state.last_turn, draft.head


def note_thread_tags(draft: Draft, run_id: str, tags: list[str]) -> None:
    if draft.state.lease_of(run_id):
        draft.state.thread_tags = tags


def add_to_marker(draft: Draft, channel: str, tags: list[str], touched: int) -> None:
    marker = draft.state.expiry_marker or ExpiryMarker(channel, [], touched)
    if not set(tags) <= set(marker.tags):
        all_tags = list(dict.fromkeys([*marker.tags, *tags]))
        draft.state.expiry_marker = ExpiryMarker(channel, all_tags, touched)


def postpone_marker(draft: Draft, touched: int) -> None:
    if draft.state.expiry_marker:
        draft.state.expiry_marker.touched = touched


def remove_from_marker(draft: Draft, tags: Collection[str]) -> None:
    marker = draft.state.expiry_marker
    if marker:
        marker.tags = [tag for tag in marker.tags if tag not in tags]
        if not marker.tags:
            draft.erase_channel()
