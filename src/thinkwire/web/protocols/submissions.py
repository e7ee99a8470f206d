"""All that is taken from a foreign client's request: its newest user message, or answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Raw, Struct

from thinkwire.web.bodies import BODY_BYTES, decode_free_form
from thinkwire.web.refusals import Refusal

_FILE_PARTS = ("file", "image", "audio", "video", "document", "binary")


class _Source(Struct, rename="camel", gc=False):
    type: str
    value: str = ""
    mime_type: str | None = None


class _PartMetadata(Struct, gc=False):
    filename: str | None = None


class Part(Struct, rename="camel", gc=False):
    """One part of a user's message, in either protocol."""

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
    answers: dict[str, Callable[[], Any]] = field(default_factory=dict)
    """By question. Each is decoded only if its question is open."""


def user_message(message_id: str, parts: str | list[Part], extras: dict[str, Raw]) -> Submission:
    """`extras` are the app's own fields. Among them, `replaces` is ours."""
    if isinstance(parts, str):
        parts = [Part("text", parts)]
    if sum(map(len, extras.values())) > BODY_BYTES:
        raise Refusal(413, "too_large", "A message's data may hold 1 MB at most.")
    data = {name: decode_free_form(raw, name) for name, raw in extras.items()}
    if isinstance(data.get("data"), dict):
        data |= data.pop("data")
    replaces = msgspec.convert(data.pop("replaces", None), str | None)
    text = "\n".join(part.text for part in parts if part.type == "text" and part.text is not None)
    return Submission(message_id, text, list(_files_in(parts)), data, replaces)


def _files_in(parts: list[Part]) -> Iterable[SentFile]:
    for part in parts:
        if part.type in _FILE_PARTS:
            source = part.source or _Source("url", part.url or "")
            if len(part.data):
                source = _Source("data", msgspec.json.decode(part.data, type=str))
            name = part.filename or (part.metadata.filename if part.metadata else None)
            media_type = source.mime_type or part.media_type or part.mime_type
            url = f"data:;base64,{source.value}" if source.type == "data" else source.value
            yield SentFile(name, media_type, url)


def decode_answer(raw: Raw) -> Any:
    return decode_free_form(raw, "An answer")


def decision(approved: bool, reason: Any) -> dict[str, Any]:
    """An approval's yes or no as LangChain's decision object."""
    return {"type": "approve"} if approved else {"type": "reject", "message": reason or None}
