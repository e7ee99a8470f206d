"""A channel as a response of server-sent events."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import anyio
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from thinkwire import metrics, servers
from thinkwire.errors import ChannelDamaged
from thinkwire.hub import Batch, Reader

LIFETIME_SECONDS = 600
"""A stream ends after about this long, so that access is checked again on the reconnect."""
ACCESS_SECONDS = 60
"""A stream that is older than this ends in place of carrying a new run, for the same reason."""
STALL_SECONDS = 30
"""A reader that takes no data for this long is dropped. It can resume from its cursor."""

_HEADERS = {"Cache-Control": "no-store, no-transform", "X-Accel-Buffering": "no"}
_HEARTBEAT = b":\n\n"
# Some middleware holds the headers back until the first chunk of the body.
_FIRST_FRAME = b"retry: 1000\n\n"


class Encoder(Protocol):
    """Turns a channel's batches into one response's frames."""

    def encode(self, batches: list[Batch]) -> bytes: ...

    def is_over(self) -> bool: ...

    def has_fresh_access(self) -> bool:
        """Whether this response's request may still stand for its user."""

    def send_elsewhere(self) -> bytes:
        """The last frames, when the channel's turn needs a request that this one can't be."""


@dataclass(frozen=True)
class StreamHost:
    """What a stream needs from the app that serves it."""

    heartbeat: float
    is_draining: Callable[[], bool] = lambda: False
    take_over: Callable[[], Awaitable[None]] | None = None
    """Continues the turns whose worker has gone."""


class EventStream(Response):
    """Starlette's `StreamingResponse` would notice a hang-up only at its next send."""

    media_type = "text/event-stream"

    def __init__(self, reader: Reader, first: bytes, encoder: Encoder, host: StreamHost) -> None:
        self.status_code = 200
        self.background = None
        self.init_headers(_HEADERS)
        self._reader = reader
        self._unsent = _FIRST_FRAME + first
        self._encoder = encoder
        self._host = host
        self._tried_orphans: tuple[str, ...] = ()
        self._beat_is_due = False
        self._missed_beats = 0
        self._is_closing = False
        self._is_complete = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # In a task of its own, or each token would wake the whole stack of middleware above us.
        sender = asyncio.create_task(self._respond(send, has_body=scope["method"] != "HEAD"))
        self._schedule_beat(sender)
        metrics.open_streams.add(1)
        try:
            with servers.open_stream(self._close), anyio.CancelScope() as until_sent:
                sender.add_done_callback(lambda _: until_sent.cancel())
                while (await receive())["type"] != "http.disconnect":
                    pass
        finally:
            metrics.open_streams.add(-1)
            self._timer.cancel()
            # A server also reports a hang-up once it has the last piece, which is then on its way.
            if not self._is_complete:
                sender.cancel()
        await asyncio.wait([sender])
        if not sender.cancelled():
            sender.result()

    async def _respond(self, send: Send, *, has_body: bool) -> None:
        with suppress(OSError):  # Some servers raise it on a send after the client has gone.
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            if has_body:
                # Damage ends the stream, and the reconnect is told why.
                with self._reader, suppress(ChannelDamaged):
                    await self._send_frames(send)
            self._is_complete = True
            await send({"type": "http.response.body", "body": b""})

    async def _send_frames(self, send: Send) -> None:
        reader = self._reader
        encoder = self._encoder
        while True:
            if self._unsent or self._beat_is_due:
                await send(_piece(self._unsent or _HEARTBEAT))
                self._unsent = b""  # Or an idle connection would hold its whole replay.
                self._beat_is_due = False
            if self._is_closing or encoder.is_over():
                return
            if reader.orphans != self._tried_orphans and not await self._take_over():
                await send(_piece(encoder.send_elsewhere()))
                return
            await reader.news()
            self._unsent = encoder.encode(await reader.take())

    async def _take_over(self) -> bool:
        """Returns false if that needs a new request."""
        self._tried_orphans = self._reader.orphans
        if not (self._tried_orphans and self._host.take_over):
            return True
        if self._host.is_draining() or not self._encoder.has_fresh_access():
            return False
        await self._host.take_over()
        return True

    def _schedule_beat(self, sender: asyncio.Task[None]) -> None:
        self._timer = asyncio.get_running_loop().call_later(
            self._host.heartbeat, self._beat, sender
        )

    def _beat(self, sender: asyncio.Task[None]) -> None:
        self._schedule_beat(sender)
        self._missed_beats = self._missed_beats + 1 if self._beat_is_due else 0
        if self._missed_beats * self._host.heartbeat >= STALL_SECONDS:
            sender.cancel()
        self._beat_is_due = True
        self._tried_orphans = ()
        self._reader.interrupt()

    def _close(self) -> None:
        self._is_closing = True
        self._reader.interrupt()


def _piece(frames: bytes) -> Message:
    return {"type": "http.response.body", "body": frames, "more_body": True}


class AccessClock:
    """How long ago a stream's access was checked."""

    def __init__(self) -> None:
        self._checked_at = time.monotonic()
        self._share = random.uniform(0.8, 1)  # So that streams don't all end together.

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._checked_at <= ACCESS_SECONDS

    @property
    def is_aging(self) -> bool:
        return time.monotonic() - self._checked_at > ACCESS_SECONDS * self._share * 0.75

    @property
    def is_over(self) -> bool:
        return time.monotonic() - self._checked_at >= LIFETIME_SECONDS * self._share
