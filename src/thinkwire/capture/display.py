"""Any Python value as strict JSON that is fit to show: masked, and bounded in time and size."""

import dataclasses
import datetime
import enum
import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import takewhile
from pathlib import PurePath
from typing import Any
from uuid import UUID

from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.prompt_values import PromptValue
from langgraph.types import Command
from pydantic import BaseModel

from thinkwire.capture.masking import MASK, is_secret, mask_text
from thinkwire.capture.messages import is_serialized_message, message_view, prompt_view
from thinkwire.events import encode

FIELD_BYTES = 20_000
"""A few screens of text. More would only slow the page down."""
DATA_BYTES = 2**20
CUT = "… [cut]"

_MAX_DEPTH = 64
_TICKER = 10
"""A `token` no longer than this is no credential, but the likes of "ETH"."""
_SOURCE_KEYS = ("title", "source", "url")
_PRINTABLE = (Decimal, UUID, PurePath, datetime.date, datetime.time, datetime.timedelta)
# Their objects are models, runtimes and clients, which hold config and keys.
_FRAMEWORKS = ("langchain", "langgraph", "langsmith", "deepagents")


class TooLarge(Exception):
    pass


def display(value: object) -> Any:
    return _Walk(FIELD_BYTES, mask_text=True).visit(value)


def display_text(text: str) -> str:
    return _Walk(FIELD_BYTES, mask_text=True).text(text)


def display_whole(value: object) -> Any:
    """For what a person approves: nothing is cut, and no text is hidden inside a string."""
    return _WholeWalk(2**62, mask_text=False).visit(value)


def display_data(value: object) -> Any:
    """For the app's own data, which would be wrong if cut. Raises `TooLarge` over `DATA_BYTES`."""
    # The walk's count is a little high, so it only bounds the work.
    walk = _Walk(2 * DATA_BYTES, mask_text=True)
    shown = walk.visit(value)
    if walk.has_run_out or len(encode(shown)) > DATA_BYTES:
        raise TooLarge
    return shown


def display_prompt(prompt: Sequence[Any]) -> list[Any]:
    """If it has to be cut, its system prompt and its newest messages stay."""
    views = list(map(prompt_view, prompt))
    walk = _Walk(FIELD_BYTES, mask_text=True)
    whole = walk.visit(views)
    if not walk.has_run_out or len(views) == 1:
        return list(whole)
    leading = len(list(takewhile(lambda view: view["role"] == "system", views[:-1])))
    system = _Walk(FIELD_BYTES // 2, mask_text=True).visit(views[:leading])
    room = FIELD_BYTES - len(encode(system))
    newest_first = _Walk(room, mask_text=True).visit(views[leading:][::-1])
    return [*system, *reversed(newest_first)]


class _Walk:
    __slots__ = ("_mask_text", "_path", "_room")

    def __init__(self, room: int, *, mask_text: bool) -> None:
        self._room = room
        self._mask_text = mask_text
        self._path: set[int] = set()

    @property
    def has_run_out(self) -> bool:
        return self._room <= 0

    def text(self, text: str) -> str:
        room = max(self._room, 0)
        head = str.encode(text[: room + 1], errors="replace")
        self._room -= len(head) + 3
        shown = head[:room].decode(errors="ignore")
        if self._mask_text and (":" in shown or "=" in shown):
            shown = mask_text(shown)
        return shown + CUT if len(head) > room else shown

    def visit(self, value: object) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if value is None or isinstance(value, bool):
            self._room -= 6
            return value
        if isinstance(value, int) and value.bit_length() < 1000:
            self._room -= len(str(int(value))) + 1
            return int(value)
        if isinstance(value, float):
            self._room -= len(str(value)) + 3
            return float(value) if math.isfinite(value) else str(value)
        if id(value) in self._path or len(self._path) >= _MAX_DEPTH:
            return self._placeholder(value)
        self._path.add(id(value))
        try:
            return self._compound(value)
        except Exception:
            return self._placeholder(value)
        finally:
            self._path.remove(id(value))

    def _compound(self, value: object) -> Any:
        if isinstance(value, BaseMessage) or is_serialized_message(value):
            return self.visit(message_view(value))
        if isinstance(value, Mapping):
            return self._object(value.items())
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._object(zip(value._fields, value, strict=True))
        if isinstance(value, list | tuple | set | frozenset | deque):
            return self._array(value)
        if isinstance(value, _PRINTABLE):
            return self.text(str(value))
        if isinstance(value, enum.Enum):
            return self.visit(value.value)
        if isinstance(value, Document):
            source = [(key, value.metadata[key]) for key in _SOURCE_KEYS if key in value.metadata]
            return self._object([*source, ("text", value.page_content)])
        if isinstance(value, PromptValue):
            return self._array(value.to_messages())
        if isinstance(value, Command):
            return self._object([("update", value.update), ("goto", value.goto)])
        if (names := _public_fields(value)) is not None:
            return self._object((name, getattr(value, name)) for name in names)
        return self._placeholder(value)

    def _array(self, items: Iterable[object]) -> list[Any]:
        shown: list[Any] = []
        self._room -= 3
        for item in items:
            if self._room <= 0:
                shown.append(CUT)
                break
            shown.append(self.visit(item))
        return shown

    def _object(self, items: Iterable[tuple[object, object]]) -> dict[str, Any]:
        shown: dict[str, Any] = {}
        self._room -= 3
        for key, item in items:
            if self._room <= 0:
                shown[CUT] = CUT
                break
            name = str(self.visit(key))
            shown[name] = self.text(MASK) if self._is_secret(name, item) else self.visit(item)
        return shown

    def _is_secret(self, name: str, value: object) -> bool:
        return is_secret(name[:128])

    def _placeholder(self, value: object) -> str:
        name = f"<{type(value).__name__}>"
        self._room -= len(name) + 3
        return name


class _WholeWalk(_Walk):
    def _is_secret(self, name: str, value: object) -> bool:
        is_currency = name.lower() == "token" and isinstance(value, str) and len(value) <= _TICKER
        return not is_currency and super()._is_secret(name, value)


def _public_fields(value: object) -> list[str] | None:
    """The fields of a record that its author would print, or `None` if it isn't a record."""
    if any(base.__module__.startswith(_FRAMEWORKS) for base in type(value).__mro__):
        return None
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return [name for name, field in fields.items() if field.repr and not field.exclude]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [field.name for field in dataclasses.fields(value) if field.repr]
    return None
