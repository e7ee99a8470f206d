"""Keeping void content from later readers.

A log is never rewritten. An id whose content is void gets a mark, and a reader who is before the
place where that happened blanks the entries with marked ids.
"""

import re
from collections.abc import Sequence

from thinkwire.log.batches import BLANK
from thinkwire.log.edits import Draft
from thinkwire.log.log import Log
from thinkwire.stores.contract import Read

# Our encoder writes these ids before any text that a user or a model chose.
_CONTENT_IDS = re.compile(
    rb'{"type":"reply","run_id":"(\w+)","ts":\d+,"reply_id":"(\w+)"'
    rb'|{"type":"\w+","(?:step_id|run_id)":"(\w+)"'
)


def void(draft: Draft, content_id: str) -> None:
    """Void a step's text, a reply, or a whole run but for its steps' text."""
    draft.mark(_mark(content_id))
    draft.state.voided_to = draft.head


async def without_void(log: Log, key: str, entries: Sequence[bytes]) -> Sequence[bytes]:
    marks = list(map(_marks_of, entries))
    page, _ = await log.read(Read(key, marks=tuple(set().union(*marks))))
    return [
        entry if own.isdisjoint(page.marks) else BLANK
        for entry, own in zip(entries, marks, strict=True)
    ]


def _marks_of(entry: bytes) -> set[str]:
    found = _CONTENT_IDS.match(entry)
    ids = filter(None, found.groups()) if found else ()
    return {_mark(content_id.decode()) for content_id in ids}


def _mark(content_id: str) -> str:
    return f"void:{content_id}"
