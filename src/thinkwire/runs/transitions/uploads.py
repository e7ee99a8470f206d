"""Files that no message uses yet.

The channel knows which of its files are unsent. A ledger for each user knows where theirs are, so
that they can be counted and expired. It may also list files that have been sent since.
"""

from collections.abc import Collection

from thinkwire.errors import ChannelBusy, TooManyUploads, UnknownFile
from thinkwire.log.edits import Draft
from thinkwire.log.files import blob_names
from thinkwire.log.state import Upload
from thinkwire.stores.contract import Blob

MOST_UNSENT_FILES = 100
MOST_UNSENT_BYTES = 200 * 2**20
"""One message with the most files of the largest size."""


def begin_upload(draft: Draft, file_id: str, most_bytes: int) -> None:
    if draft.is_being_deleted:
        raise ChannelBusy("This channel is being deleted.")
    draft.state.unsent[file_id] = most_bytes


def store_piece(draft: Draft, file_id: str, blob: Blob) -> None:
    if file_id not in draft.state.unsent:
        raise UnknownFile("The conversation was deleted while the file was on its way.")
    draft.store_blob(blob)


def drop_if_unsent(draft: Draft, file_id: str) -> None:
    state = draft.state
    is_queued = any(file_id in place.file_ids for place in state.places().values())
    if file_id in state.unsent and not is_queued:
        draft.drop_blobs(blob_names(file_id, state.unsent.pop(file_id)))


def add_to_ledger(draft: Draft, file_id: str, upload: Upload) -> None:
    uploads = draft.state.uploads
    uploads[file_id] = upload
    total = sum(known.size for known in uploads.values())
    if len(uploads) > MOST_UNSENT_FILES or total > MOST_UNSENT_BYTES:
        raise TooManyUploads(
            "You have too many files that are uploaded and not sent. Send or remove some first."
        )


def remove_from_ledger(draft: Draft, file_ids: Collection[str]) -> None:
    uploads = draft.state.uploads
    was_listed = bool(uploads)
    for file_id in file_ids:
        uploads.pop(file_id, None)
    if was_listed and not uploads:
        draft.erase_channel()
