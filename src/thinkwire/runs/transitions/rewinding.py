"""Taking turns out of the conversation."""

from dataclasses import dataclass

from thinkwire import events as ev
from thinkwire.log.edits import Draft
from thinkwire.log.files import blob_names
from thinkwire.log.voiding import void
from thinkwire.runs.transitions.feedback import feedback_blob
from thinkwire.runs.transitions.questions import drop_all_pauses
from thinkwire.runs.transitions.queue import data_blob


@dataclass(frozen=True)
class Rewind:
    run_ids: list[str]
    model_steps: list[str]
    files: list[ev.File]
    """Those that no message which stays has."""
    takes_first_message: bool
    first_in_thread: str | None
    """The earliest of the turns that the agent's checkpointer holds."""


def rewind(draft: Draft, plan: Rewind) -> None:
    state = draft.state
    drop_all_pauses(draft)
    for content_id in (*plan.run_ids, *plan.model_steps):
        void(draft, content_id)
    wanted = {*place.file_ids for place in state.places().values()}
    for file in plan.files:
        if file.id and file.id in wanted:
            state.unsent[file.id] = file.size or 0  # Until that message begins.
        elif file.id:
            draft.drop_blobs(blob_names(file.id, file.size or 0))
    draft.drop_blobs(map(data_blob, plan.run_ids))
    draft.drop_blobs(map(feedback_blob, plan.run_ids))
    if plan.takes_first_message and not state.is_renamed:
        state.title = None
    if plan.first_in_thread:
        state.pending_rewinds.append(plan.first_in_thread)
    state.intact_thread = None
    state.unsaved_from = 0
    draft.emit(ev.Rewind(run_ids=plan.run_ids))


def note_thread_rewound(draft: Draft, run_id: str, corrections: dict[str, str | None]) -> None:
    """The thread is back before the turn that made these corrections, so they are due again."""
    if draft.state.lease_of(run_id):
        draft.state.pending_rewinds = []
        draft.state.corrections = corrections | draft.state.corrections
