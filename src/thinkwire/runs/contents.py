"""A user's message and its files, as a model is given them."""

import base64
import io
from typing import Any

from thinkwire import events as ev
from thinkwire.errors import ChannelDamaged
from thinkwire.log.files import read_pieces
from thinkwire.log.log import Log

type Content = str | list[Any]
"""A string, unless it has files that are not text."""

_TEXT_SUBTYPES = ("json", "xml", "yaml", "x-yaml", "toml", "sql", "javascript", "x-sh", "x-ndjson")


def is_text(media_type: str | None) -> bool:
    kind, _, subtype = (media_type or "").partition("/")
    return kind == "text" or subtype.rpartition("+")[2] in _TEXT_SUBTYPES


async def content_of(log: Log, key: str, message: ev.Message) -> Content:
    """Files come first, which is the order that providers advise."""
    if not message.files:
        return message.text
    blocks = [
        _block(file, b"".join([piece async for piece in read_pieces(log, key, file)]))
        for file in message.files
    ]
    if message.text.strip():
        blocks.append({"type": "text", "text": message.text})
    if all(block["type"] == "text" for block in blocks):
        return "".join(block["text"] for block in blocks)
    return blocks


async def earlier_content_of(log: Log, key: str, message: ev.Message) -> Content:
    """A file that is gone has failed its own turn, and must not fail every later one."""
    try:
        return await content_of(log, key, message)
    except ChannelDamaged:
        return f"[Its files are no longer there.] {message.text}"


def _block(file: ev.File, data: bytes) -> dict[str, Any]:
    if is_text(file.media_type):
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", errors="replace").read()
        return {"type": "text", "text": f'The file "{file.name}":\n\n{text}\n\n'}
    kind = (file.media_type or "").partition("/")[0]
    block = {"type": kind, "base64": base64.b64encode(data).decode(), "mime_type": file.media_type}
    if kind in ("image", "audio", "video"):
        return block
    return block | {"type": "file", "extras": {"filename": file.name}}
