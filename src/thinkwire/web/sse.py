"""A channel as a response of server-sent events."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable

import anyio
from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from thinkwire.log.batches import Batch
from thinkwire.log.pump import Pump
from thinkwire.log.reader import Reader
from thinkwire.runs import shutdown

LIFETIME_SECONDS = 600
"""A stream ends after about this long, so that access is checked again on the reconnect."""
STALL_SECONDS = 30
"""A reader that takes no data for this long is dropped. It can resume from its cursor."""

_HEARTBEAT = b":\n\n"
# Some middleware holds the headers back until the first chunk of the body.
_FIRST_FRAME = b"retry: 1000\n\n"

Encode = Callable[[Batch], bytes]


class EventStream(EventSourceResponse):
    """Sends what `encode` makes of each batch, until `is_over`.

    One timer does for heartbeats, stalls and the lifetime. The library's own options would cost
    a task per connection and a timer per send.
    """

    def __init__(
        self,
        reader: Reader,
        first: bytes,
        heartbeat: float,
        grace: float,
        encode: Encode = Batch.frames,
        is_over: Callable[[], bool] | None = None,
    ) -> None:
        self._reader = reader
        self._heartbeat = heartbeat
        self._beat_is_due = self._closing = False
        self._missed_beats = 0
        # A response that is one turn ends by itself, and its client could not reconnect.
        lifetime = LIFETIME_SECONDS * random.uniform(0.8, 1) if is_over is None else float("inf")
        self._ends_at = time.monotonic() + lifetime
        super().__init__(
            self._chunks(_FIRST_FRAME + first, encode, is_over),
            headers={"Cache-Control": "no-store, no-transform"},
            ping=0,
            cleanup_timeout=None,  # Ours awaits nothing.
            shutdown_grace_period=grace + 2,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        shutdown.watch_for_shutdown()
        shutdown.streams.add(self._close)
        try:
            with anyio.CancelScope() as connection:
                self._schedule_beat(connection)
                await super().__call__(scope, receive, send)
        finally:
            shutdown.streams.discard(self._close)
            self._timer.cancel()

    async def _chunks(
        self, chunk: bytes, encode: Encode, is_over: Callable[[], bool] | None
    ) -> AsyncGenerator[bytes]:
        with self._reader as reader:
            while True:
                if chunk or self._beat_is_due:
                    self._beat_is_due = False
                    yield chunk or _HEARTBEAT
                if self._closing or (is_over and is_over()):
                    return
                chunk = b""  # Or an idle connection would hold its whole replay.
                await reader.news()
                chunk = b"".join(map(encode, await reader.take()))

    def _schedule_beat(self, connection: anyio.CancelScope) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._heartbeat, self._beat, connection)

    def _beat(self, connection: anyio.CancelScope) -> None:
        self._schedule_beat(connection)
        self._missed_beats = self._missed_beats + 1 if self._beat_is_due else 0
        if self._missed_beats * self._heartbeat >= STALL_SECONDS:
            connection.cancel()
        self._beat_is_due = True
        self._closing = self._closing or time.monotonic() >= self._ends_at
        self._reader.interrupt()

    def _close(self) -> None:
        self._closing = True
        self._reader.interrupt()


async def event_stream(
    request: Request, pump: Pump, key: str, heartbeat: float, grace: float
) -> EventStream:
    # A browser reconnects to the same URL, so the header is the newer of the two.
    after = request.headers.get("last-event-id") or request.query_params.get("after")
    reader = Reader(pump, key, after)
    # Read before the response starts, while an outage can still be a 503.
    first = b"".join(map(Batch.frames, await reader.read_page()))
    return EventStream(reader, first, heartbeat, grace)
