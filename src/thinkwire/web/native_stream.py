"""The stream of a channel's own events, as opposed to another protocol's."""

from contextlib import suppress

from starlette.requests import Request

from thinkwire.errors import StoreUnavailable
from thinkwire.hub import Batch, Reader
from thinkwire.web.refusals import Refusal
from thinkwire.web.sse import AccessClock, EventStream, StreamHost

_RECONNECT_AT_ONCE = b"retry: 20\n\n"
_RECONNECT_SOON = b"retry: 250\n\n"
"""An `EventSource` keeps to this for as long as no server answers."""


class _NativeEncoder:
    """The log's own events, for as long as the check of access is fresh enough."""

    def __init__(self, reader: Reader, *, until_idle: bool) -> None:
        self._reader = reader
        self._until_idle = until_idle
        self._access = AccessClock()
        self._is_outdated = False

    def encode(self, batches: list[Batch]) -> bytes:
        is_fresh = self._access.is_fresh
        frames = []
        for batch in batches:
            if not is_fresh and batch.starts_a_run():
                self._is_outdated = True
                frames.append(_RECONNECT_AT_ONCE)
                break
            frames.append(batch.frames())
        return b"".join(frames)

    def is_over(self) -> bool:
        return (
            self._is_outdated or self._access.is_over or (self._until_idle and self._reader.is_idle)
        )

    def has_fresh_access(self) -> bool:
        return self._access.is_fresh

    def send_elsewhere(self) -> bytes:
        return _RECONNECT_SOON


def cursor_in(request: Request) -> str | None:
    # A browser reconnects to the same URL, so the header is the newer of the two.
    return request.headers.get("last-event-id") or request.query_params.get("after")


async def event_stream(
    request: Request, reader: Reader, host: StreamHost, viewer: str | None = None
) -> EventStream:
    until = request.query_params.get("until", "").strip().lower()
    if until not in ("", "idle"):
        raise Refusal(400, "invalid_query", "The only value that until takes is idle.")
    encoder = _NativeEncoder(reader, until_idle=bool(until))
    first = f": viewer={viewer}\n\n".encode() if viewer else b""
    # Any status but 200 ends an `EventSource` for good, so an outage is waited out in the stream.
    with suppress(StoreUnavailable):
        first += encoder.encode(await reader.read_page(settled=True))
    return EventStream(reader, first, encoder, host)
