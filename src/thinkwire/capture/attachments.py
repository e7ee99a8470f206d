"""A reply's files: what a model made, and what a tool attached."""

import base64
import binascii
import logging
import mimetypes
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from thinkwire.capture.display import display_text
from thinkwire.capture.speech import Block
from thinkwire.events import File
from thinkwire.ids import fresh_id

logger = logging.getLogger("thinkwire")

_MEDIA_TYPE = re.compile(r"[a-z0-9][\w!#$&^.+-]{0,126}/[a-z0-9][\w!#$&^.+-]{0,126}", re.ASCII)
_DATA_URL = re.compile(r"data:([^;,]*)[^,]*;base64,", re.IGNORECASE)
_UNKNOWN_TYPE = "application/octet-stream"
_LONGEST_NAME = 255


@dataclass(frozen=True)
class Attachment:
    file: File
    data: bytes | None = None
    """`None` if the file lies elsewhere, or is stored already."""


def new_file(name: str, media_type: str | None, size: int) -> File:
    """Raises `ValueError` for a name or type that can't be used."""
    name = " ".join(re.split(r"[/\\]", name)[-1].split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"A file's name has 1 to {_LONGEST_NAME} characters.")
    given_type = media_type or mimetypes.guess_type(name)[0] or _UNKNOWN_TYPE
    bare_type = given_type.partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(bare_type):
        raise ValueError(f"{given_type!r:.80} is not a media type, such as 'image/png'.")
    return File(id=fresh_id(), name=name, media_type=bare_type, size=size)


def files_in(blocks: Iterable[Block]) -> Iterator[Attachment]:
    for block in blocks:
        if block["type"] in ("image", "file", "audio", "video"):
            try:
                yield from _file_in(block)
            except (binascii.Error, ValueError) as error:
                logger.warning("A message's %s can't be read: %s", block["type"], error)


def _file_in(block: Block) -> Iterator[Attachment]:
    media_type = block.get("mime_type")
    encoded = block.get("base64")
    url = block.get("url") or ""
    inline = _DATA_URL.match(url)
    if inline:
        media_type = inline[1]
        encoded = url[inline.end() :]
    if encoded:
        media_type = media_type or ("image/png" if block["type"] == "image" else _UNKNOWN_TYPE)
        given_name = block.get("filename") or (block.get("extras") or {}).get("filename")
        name = given_name or block["type"] + (mimetypes.guess_extension(media_type) or "")
        data = base64.b64decode(encoded)
        yield Attachment(new_file(name, media_type, len(data)), data)
    elif url:
        yield Attachment(File(url=display_text(url), media_type=media_type))
