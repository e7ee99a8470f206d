"""Storing what a user thinks of a run."""

from thinkwire import events as ev
from thinkwire.errors import UnknownRun
from thinkwire.log.edits import Draft
from thinkwire.stores.contract import Blob


def feedback_blob(run_id: str) -> str:
    """A copy of the run's latest feedback, for a reader who stops short of the log's end."""
    return f"feedback:{run_id}"


def store_feedback(draft: Draft, feedback: ev.Feedback) -> None:
    if not draft.head:
        raise UnknownRun("This conversation has been deleted.")
    name = feedback_blob(feedback.run_id)
    draft.emit(feedback)
    draft.store_blob(Blob(name, ev.encode(feedback)))
    draft.mark(name)  # Unlike blobs, marks can be looked up many at a time. They are never dropped.
