"""A channel as it was last read or written, and the record that a write would replace it with."""

import secrets
import time
from dataclasses import dataclass, field

from thinkwire.log.state import EMPTY_DOCUMENT, State
from thinkwire.stores.contract import Record

UNSENT_SECONDS = 24 * 3600
"""How long a file is kept that no message uses. A draft may be left overnight."""
_EMPTY_SECONDS = 60
"""How long a record with no entries is kept. It only holds a place, as during a delete."""


@dataclass(slots=True)
class Stored:
    """The defaults describe a channel that does not exist."""

    epoch: str = ""
    version: str = ""
    head: int = 0
    document: bytes = EMPTY_DOCUMENT
    state: State = field(default_factory=State)
    is_idle: bool = field(init=False)

    def __post_init__(self) -> None:
        self.is_idle = self.state.is_idle


@dataclass(frozen=True)
class Retention:
    """How long the store keeps a channel."""

    ttl: float | None
    lease: float

    def record(self, epoch: str, head: int, document: bytes, state: State) -> Record:
        marker = state.expiry_marker
        return Record(
            epoch=epoch or secrets.token_hex(4),
            version=secrets.token_hex(8),
            state=document,
            touched=marker.touched if marker else time.time_ns() // 1000,
            keep=self._keep(head, state),
            pinned=bool(state.runs or state.pauses or state.uploads or marker),
        )

    def _keep(self, head: int, state: State) -> float | None:
        if state.expiry_marker or state.uploads or state.pauses:
            return None
        if head == 0:
            return UNSENT_SECONDS if state.unsent else _EMPTY_SECONDS
        if self.ttl is None:
            return None
        return self.ttl + (self.lease if state.runs else 0)
