"""What a run says, where that has to be stored with more than an event."""

from thinkwire import events as ev
from thinkwire.capture.recall import Decision
from thinkwire.log.edits import Draft
from thinkwire.log.voiding import void
from thinkwire.stores.contract import Blob

_MOST_CORRECTIONS = 8
"""The next turn applies them. They pile up only where no turn ever does."""


def decide(draft: Draft, run_id: str, decision: Decision) -> None:
    if draft.state.is_writing(run_id):
        for event in decision(draft.state.runs[run_id]):
            if isinstance(event, ev.Withdrawn):
                withdraw_text(draft, event)
            else:
                draft.emit(event)


def withdraw_text(draft: Draft, event: ev.Withdrawn) -> None:
    if draft.state.is_writing(event.run_id):
        for content_id in dict.fromkeys(filter(None, (event.step_id, event.reply_id))):
            void(draft, content_id)
        draft.emit(event)


def store_blob(draft: Draft, run_id: str, blob: Blob) -> None:
    if draft.state.is_writing(run_id):
        draft.store_blob(blob)


def note_correction(draft: Draft, run_id: str, message_id: str, text: str | None) -> None:
    if draft.state.lease_of(run_id):
        corrections = draft.state.corrections | {message_id: text}
        draft.state.corrections = dict(list(corrections.items())[-_MOST_CORRECTIONS:])


def forget_corrections(draft: Draft, corrections: dict[str, str | None]) -> None:
    left = draft.state.corrections.items()
    draft.state.corrections = dict(item for item in left if item not in corrections.items())
