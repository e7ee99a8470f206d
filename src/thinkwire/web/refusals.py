"""Reading requests, and the one shape in which they are refused."""

import logging
import secrets
from typing import TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from thinkwire import errors
from thinkwire import events as ev

T = TypeVar("T")
logger = logging.getLogger("thinkwire")

BODY_BYTES = 2**20
"""A pasted book chapter fits."""

NO_REWRITING = (
    "The server's history is final, so a message can't be regenerated or edited. Send a new one."
)

_STATUSES: dict[type[Exception], tuple[int, str]] = {
    errors.ChannelBusy: (409, "channel_busy"),
    errors.QuestionClosed: (409, "question_closed"),
    errors.UnknownQuestion: (404, "unknown_question"),
    errors.InvalidAnswer: (422, "invalid_answer"),
    errors.TooManyTurns: (503, "too_many_turns"),
}
_HTTP_CODES = {401: "unauthenticated", 403: "forbidden", 404: "not_found", 405: "wrong_method"}


class Refusal(Exception):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


def json_response(value: object, status: int = 200) -> Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(ev.encode(value), status, headers, "application/json")


def refuse(exception: Exception) -> Response:
    headers: dict[str, str] = {}
    if isinstance(exception, Refusal):
        status, code, message = exception.status, exception.code, str(exception)
    elif isinstance(exception, msgspec.ValidationError):
        status, code, message = 422, "invalid_body", f"The body has the wrong shape: {exception}."
    elif isinstance(exception, HTTPException):
        status, message = exception.status_code, str(exception.detail)
        code = _HTTP_CODES.get(status, "refused")
        headers.update(exception.headers or {})
    elif known := _STATUSES.get(type(exception)):
        (status, code), message = known, str(exception)
    elif isinstance(exception, errors.StoreUnavailable):
        # Its own message may name a host or a path.
        status, code, message = 503, "store_unavailable", "The store is down. Try again shortly."
    else:
        reference = secrets.token_hex(4)
        logger.error("A request failed (reference %s).", reference, exc_info=exception)
        status, code = 500, "server_error"
        message = f"Something went wrong. The server's log has the cause (reference {reference})."
    response = json_response({"error": ev.Error(code, message)}, status)
    response.headers.update({"Retry-After": "1"} | headers if status == 503 else headers)
    return response


async def read_json(request: Request, shape: type[T], limit: int = BODY_BYTES) -> T:
    # A form can't send this type, so another site's page has to pass a CORS preflight first.
    media_type = request.headers.get("content-type", "").partition(";")[0]
    if media_type.strip().lower() != "application/json":
        raise Refusal(415, "not_json", "Send the header Content-Type: application/json.")
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise Refusal(413, "too_large", f"The body may hold {limit // 2**20} MB at most.")
        return msgspec.json.decode(body.decode("utf-8-sig").strip() or "{}", type=shape)
    except msgspec.ValidationError:
        raise  # It is a DecodeError too, but the JSON itself was fine.
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, "malformed_json", f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise Refusal(400, "malformed_json", "The body is nested too deeply.") from None
    except ClientDisconnect:
        raise Refusal(400, "malformed_json", "The body was cut short.") from None
