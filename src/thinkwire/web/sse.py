"""A channel as a response of server-sent events."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

from sse_starlette import EventSourceResponse
from sse_starlette.sse import SendTimeoutError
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
    """Sends what `encode` makes of each batch, until `is_over`."""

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
        self._timer: asyncio.TimerHandle | None = None
        # A response that is one turn ends by itself, and its client could not reconnect.
        lifetime = LIFETIME_SECONDS * random.uniform(0.8, 1) if is_over is None else float("inf")
        self._ends_at = time.monotonic() + lifetime
        super().__init__(
            self._chunks(_FIRST_FRAME + first, encode, is_over),
            headers={"Cache-Control": "no-store, no-transform"},
            ping=0,  # Its pings cost a task per connection, and a timer will do.
            send_timeout=STALL_SECONDS,
            shutdown_grace_period=grace + 2,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(SendTimeoutError):
            await super().__call__(scope, receive, send)

    async def _chunks(
        self, chunk: bytes, encode: Encode, is_over: Callable[[], bool] | None
    ) -> AsyncGenerator[bytes]:
        shutdown.watch_for_shutdown()
        shutdown.streams.add(self._close)
        self._schedule_beat()
        try:
            with self._reader as reader:
                while True:
                    if chunk or self._beat_is_due:
                        self._beat_is_due = False
                        yield chunk or _HEARTBEAT
                    if self._closing or (is_over and is_over()):
                        return
                    chunk = b""  # Or an idle connection would hold its whole replay.
                    chunk = b"".join(map(encode, await reader.next()))
        finally:
            shutdown.streams.discard(self._close)
            if self._timer:
                self._timer.cancel()

    def _schedule_beat(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(self._heartbeat, self._beat)

    def _beat(self) -> None:
        self._schedule_beat()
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
