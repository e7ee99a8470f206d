"""JSON responses, and the one shape in which requests are refused."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import PlainTextResponse, Response, StreamingResponse

from thinkwire import errors
from thinkwire import events as ev
from thinkwire.transcript import Transcript

logger = logging.getLogger("thinkwire")

_STATUSES: dict[type[Exception], tuple[int, str]] = {
    errors.ChannelBusy: (409, "channel_busy"),
    errors.QueueFull: (409, "queue_full"),
    errors.QuestionClosed: (409, "question_closed"),
    errors.UnknownQuestion: (404, "unknown_question"),
    errors.UnknownChannel: (404, "unknown_channel"),
    errors.UnknownRun: (404, "unknown_run"),
    errors.InvalidFeedback: (422, "invalid_body"),
    errors.InvalidPage: (400, "invalid_page"),
    errors.InvalidTitle: (422, "invalid_body"),
    errors.UnknownMessage: (404, "unknown_message"),
    errors.UnknownFile: (404, "unknown_file"),
    errors.CannotRewind: (409, "cannot_rewind"),
    errors.FileTooLarge: (413, "too_large"),
    errors.FileNotAccepted: (415, "file_not_accepted"),
    errors.TooManyUploads: (429, "too_many_uploads"),
    ClientDisconnect: (400, "cut_short"),
    errors.InvalidAnswer: (422, "invalid_answer"),
    errors.TooManyTurns: (503, "too_many_turns"),
    errors.TooManyUserTurns: (429, "too_many_turns"),
}
_JSON_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PIECE_BYTES = 2**20
_HTTP_CODES = {401: "unauthenticated", 403: "forbidden", 404: "not_found", 405: "wrong_method"}


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def json_response(value: object, status: int = 200) -> Response:
    return Response(ev.encode(value), status, _JSON_HEADERS, "application/json")


async def transcript_response(transcript: Transcript, **more: object) -> Response:
    """A long one is encoded and sent in pieces, so that it never holds the event loop for long."""
    pieces = _pieces_of(transcript, more)
    first = await anext(pieces)
    second = await anext(pieces, None)
    if second is None:
        return Response(first, headers=_JSON_HEADERS, media_type="application/json")

    async def all_pieces() -> AsyncIterator[bytes]:
        yield first + second
        async for piece in pieces:
            yield piece

    return StreamingResponse(all_pieces(), headers=_JSON_HEADERS, media_type="application/json")


async def _pieces_of(transcript: Transcript, more: dict[str, object]) -> AsyncIterator[bytes]:
    opening = ev.encode({"cursor": transcript.cursor, "queued": transcript.queued, **more})
    piece = bytearray(opening[:-1] + b',"runs":[')
    for index, run in enumerate(transcript.runs):
        if len(piece) > _PIECE_BYTES:
            yield bytes(piece)
            piece.clear()
            await asyncio.sleep(0)
        piece += b"," * bool(index) + ev.encode(run)
    yield bytes(piece + b"]}")


def refuse(exception: Exception, *, as_sentence: bool = False) -> Response:
    refusal = as_refusal(exception)
    error: dict[str, object] = {"code": refusal.code, "message": str(refusal)}
    if isinstance(exception, errors.InvalidAnswer):
        error["fields"] = exception.fields
    response = json_response({"error": error}, refusal.status)
    if as_sentence:
        headers = _JSON_HEADERS | {"Thinkwire-Error": refusal.code}
        response = PlainTextResponse(str(refusal), refusal.status, headers)
    if refusal.status in (429, 503):
        response.headers["Retry-After"] = "1"
    if isinstance(exception, HTTPException):
        response.headers.update(exception.headers or {})
    return response


def as_refusal(exception: Exception) -> Refusal:
    # What a store says may name a host or a path, so that goes to the log alone.
    match exception:
        case Refusal():
            return exception
        case msgspec.ValidationError():
            return Refusal(422, "invalid_body", f"The body has the wrong shape: {exception}.")
        case HTTPException(status_code=status):
            return Refusal(status, _HTTP_CODES.get(status, "refused"), str(exception.detail))
        case errors.StoreUnavailable():
            return Refusal(503, "store_unavailable", "The store is down. Try again shortly.")
        case errors.ChannelDamaged():
            logger.error("A channel is damaged. %s", exception)
            message = "This conversation is damaged, and can't be read. It can be deleted."
            return Refusal(500, "channel_damaged", message)
    if type(exception) in _STATUSES:
        return Refusal(*_STATUSES[type(exception)], str(exception))
    reference = secrets.token_hex(4)
    logger.error("A request failed (reference %s).", reference, exc_info=exception)
    message = f"Something went wrong. The server's log has the cause (reference {reference})."
    return Refusal(500, "server_error", message)
