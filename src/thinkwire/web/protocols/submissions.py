"""All that is taken from a foreign client's request: its newest user message, or answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

import msgspec
from msgspec import Raw, Struct

from thinkwire import events as ev
from thinkwire.hub import WhenBusy
from thinkwire.web.bodies import BODY_BYTES, decode_free_form
from thinkwire.web.refusals import Refusal

_FILE_PARTS = ("file", "image", "audio", "video", "document", "binary", "image_url")
_EMPTY = (b"", b"[]", b"{}", b"null")


class _Source(Struct, rename="camel", gc=False):
    type: str
    value: str = ""
    mime_type: str | None = None


class _ImageUrl(Struct, gc=False):
    url: str


class _PartMetadata(Struct, gc=False):
    filename: str | None = None


class Part(Struct, rename="camel", gc=False):
    """One part of a user's message, in any of the protocols."""

    type: str
    text: str | None = None
    filename: str | None = None
    media_type: str | None = None
    url: str | None = None
    source: _Source | None = None
    metadata: _PartMetadata | None = None
    # AG-UI's `binary`, from before 1.0.
    mime_type: str | None = None
    data: Raw = Raw()
    # LangChain's blocks.
    base64: Raw = Raw()
    snake_mime_type: str | None = msgspec.field(default=None, name="mime_type")
    image_url: str | _ImageUrl | None = msgspec.field(default=None, name="image_url")


@dataclass(frozen=True)
class SentFile:
    name: str | None
    media_type: str | None
    url: str
    """A data URL, unless the file lies elsewhere."""


@dataclass
class Submission:
    message_id: str | None = None
    text: str = ""
    files: list[SentFile] = field(default_factory=list)
    data: dict[str, Any] | None = None
    replaces: str | None = None
    regenerates: bool = False
    when_busy: WhenBusy | None = None
    """By default it stops a live turn."""
    answers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    """By question. Each is decoded only if its question is open."""


def unless_empty(**fields: Raw | bytes) -> dict[str, Raw]:
    """What a client sends that means nothing to us. The app's hooks find it in `data`."""
    return {
        name: Raw(raw) for name, raw in fields.items() if len(raw) > 4 or bytes(raw) not in _EMPTY
    }


def user_message(message_id: str, content: Raw, extras: dict[str, Raw]) -> Submission:
    """`extras` are the app's own fields. Among them, `replaces` is ours."""
    parts, others = _parts_in(content)
    extras = unless_empty(parts=ev.encode(others)) | extras
    if sum(map(len, extras.values())) > BODY_BYTES:
        raise Refusal(413, "too_large", "A message's data may hold 1 MB at most.")
    data = {name: decode_free_form(raw, name) for name, raw in extras.items()}
    if isinstance(data.get("data"), dict):
        data |= data.pop("data")
    replaces = msgspec.convert(data.pop("replaces", None), str | None)
    text = "\n".join(part.text for part in parts if part.type == "text" and part.text is not None)
    return Submission(message_id, text, list(_files_in(parts)), data, replaces)


def _parts_in(content: Raw) -> tuple[list[Part], list[Raw]]:
    """Its text and files, and its other parts."""
    parts = msgspec.json.decode(content, type=str | list[Part])
    if isinstance(parts, str):
        return [Part("text", parts)], []
    raws = msgspec.json.decode(content, type=list[Raw])
    pairs = zip(parts, raws, strict=True)
    return parts, [raw for part, raw in pairs if part.type not in ("text", *_FILE_PARTS)]


def _files_in(parts: list[Part]) -> Iterable[SentFile]:
    for part in parts:
        if part.type in _FILE_PARTS:
            image = part.image_url.url if isinstance(part.image_url, _ImageUrl) else part.image_url
            source = part.source or _Source("url", part.url or image or "")
            if encoded := max(part.data, part.base64, key=len):
                source = _Source("data", msgspec.json.decode(encoded, type=str))
            name = part.filename or (part.metadata.filename if part.metadata else None)
            media_type = (
                source.mime_type or part.media_type or part.mime_type or part.snake_mime_type
            )
            url = f"data:;base64,{source.value}" if source.type == "data" else source.value
            yield SentFile(name, media_type, url)


def decode_answer(raw: Raw) -> Any:
    return decode_free_form(raw, "An answer")


def decision(approved: bool, reason: Any) -> dict[str, Any]:
    """An approval's yes or no as LangChain's decision object."""
    return {"type": "approve"} if approved else {"type": "reject", "message": reason or None}


def unrounded(edited: Any, original: Any) -> Any:
    """Clients round a long integer as they read it, so what they send back is no edit."""
    if isinstance(edited, dict) and isinstance(original, dict):
        return {key: unrounded(value, original.get(key)) for key, value in edited.items()}
    if isinstance(edited, list) and isinstance(original, list):
        return list(map(unrounded, edited, chain(original, repeat(None)), strict=False))
    is_long = isinstance(original, int) and abs(original) > 2**53
    is_echo = (
        is_long
        and type(edited) in (int, float)
        and Decimal(repr(float(original))) == Decimal(repr(edited))
    )
    return original if is_echo else edited
