"""Turns that wait for the channel.

Each has a lease, since its worker holds what the hooks made of its request. A turn that was queued
is announced. One whose request is still open, as when it interrupts, is not, and goes first.
"""

from thinkwire import events as ev
from thinkwire.errors import ChannelBusy, QueueFull
from thinkwire.log.edits import Draft
from thinkwire.log.state import Lease, Place, State
from thinkwire.log.voiding import void

MOST_QUEUED = 10

_BUSY = "This channel has a live turn. Wait for its end, or cancel it."


def data_blob(run_id: str) -> str:
    """Names the `data` of the message that began a run."""
    return f"data.{run_id}"


def live_turn(state: State) -> Lease | None:
    return next((lease for lease in state.runs.values() if lease.turn), None)


def next_in_line(state: State) -> str | None:
    """The waiting turn that may begin now."""
    if live_turn(state):
        return None
    for run_id, place in state.places().items():
        return None if place.is_announced and state.pauses else run_id
    return None


def check_nobody_is_ahead(draft: Draft, run_id: str) -> None:
    state = draft.state
    is_deleting = draft.is_being_deleted
    if is_deleting or live_turn(state) or next_in_line(state) not in (None, run_id):
        raise ChannelBusy(_BUSY)


def is_free(state: State) -> bool:
    return not live_turn(state) and next_in_line(state) is None


def enqueue(draft: Draft, run_id: str, message: ev.Message) -> None:
    if len(draft.state.places()) >= MOST_QUEUED:
        raise QueueFull(f"{MOST_QUEUED} messages are waiting already. Withdraw one, or wait.")
    _take_place(draft, run_id, Place(message.id, message.file_ids(), is_announced=True))
    draft.emit(ev.Queued(run_id=run_id, message=message))


def go_first(draft: Draft, run_id: str, message: ev.Message, *, interrupts: bool) -> None:
    """Without `interrupts`, it waits only for a turn that is stopping already."""
    state = draft.state
    live = live_turn(state)
    if live and interrupts:
        live.stop = True
    elif not interrupts:
        has_rival = any(not place.is_announced for place in state.places().values())
        if has_rival or not (live.stop if live else is_free(state)):
            raise ChannelBusy(_BUSY)
    _take_place(draft, run_id, Place(message.id, message.file_ids(), interrupts=interrupts))


def _take_place(draft: Draft, run_id: str, place: Place) -> None:
    if draft.is_being_deleted:
        raise ChannelBusy("This channel is being deleted.")
    draft.state.runs[run_id] = Lease(after=draft.head, until=draft.lease_end, place=place)


def unqueue(draft: Draft, run_id: str, reason: ev.UnqueuedReason) -> None:
    place = draft.state.runs.pop(run_id).place
    assert place
    if reason != "started":
        draft.drop_blobs([data_blob(run_id)])
    if place.is_announced:
        if reason == "withdrawn":
            void(draft, run_id)
            draft.mark(run_id)  # Or a late copy of its request would bring it back.
        draft.emit(ev.Unqueued(message_id=place.message_id, reason=reason))


def withdraw_message(draft: Draft, message_id: str) -> None:
    for run_id, place in draft.state.places().items():
        if place.message_id == message_id:
            unqueue(draft, run_id, "withdrawn")
