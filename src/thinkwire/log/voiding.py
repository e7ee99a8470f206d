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
_CONTENT_ID = re.compile(
    rb'{"type":"(?:token|reasoning)","step_id":"(\w+)"'
    rb'|{"type":"reply","run_id":"\w+","ts":\d+,"reply_id":"(\w+)"'
)


def void(draft: Draft, content_id: str) -> None:
    """Void the text of a step, or a reply."""
    draft.mark(_mark(content_id))
    draft.state.voided_to = draft.head


async def without_void(log: Log, key: str, entries: Sequence[bytes]) -> Sequence[bytes]:
    marks = list(map(_mark_of, entries))
    page, _ = await log.read(Read(key, marks=tuple(set(filter(None, marks)))))
    return [
        BLANK if mark in page.marks else entry for entry, mark in zip(entries, marks, strict=True)
    ]


def _mark_of(entry: bytes) -> str:
    found = _CONTENT_ID.match(entry)
    return _mark((found[1] or found[2]).decode()) if found else ""


def _mark(content_id: str) -> str:
    return f"void:{content_id}"
