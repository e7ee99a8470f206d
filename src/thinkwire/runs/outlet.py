"""What a run's tree sends, as events and as edits of the channel's state."""

from functools import partial

from thinkwire import events as ev
from thinkwire.capture.recall import Decision
from thinkwire.log.files import blobs_of
from thinkwire.log.writer import Writer
from thinkwire.runs import transitions


class RunOutlet(Writer):
    def decide(self, decision: Decision) -> None:
        self.edit(partial(transitions.decide, run_id=self.run_id, decision=decision))

    def withdraw(self, event: ev.Withdrawn) -> None:
        self.edit(partial(transitions.withdraw_text, event=event))

    def store_file(self, file: ev.File, data: bytes) -> None:
        for blob in blobs_of(file, data):
            self.edit(partial(transitions.store_blob, run_id=self.run_id, blob=blob))

    def correct_thread(self, message_id: str, text: str | None) -> None:
        note = transitions.note_correction
        self.edit(partial(note, run_id=self.run_id, message_id=message_id, text=text))
