"""Reading a request's JSON, once and within a limit, for the routes and for the app's hooks."""

from typing import Any

import msgspec
from starlette.requests import ClientDisconnect, Request

from thinkwire.web.refusals import Refusal

BODY_BYTES = 2**20
"""A pasted book chapter fits."""


class ChatRequest(Request):
    """Its body can be read any number of times. A file's bytes are no body to it."""

    limit = BODY_BYTES
    _json_body: bytes | None = None

    @property
    def is_json(self) -> bool:
        media_type = self.headers.get("content-type", "").partition(";")[0]
        return self.method in ("POST", "PATCH") and media_type.strip().lower() == "application/json"

    def without_body(self) -> ChatRequest:
        """A copy with a `state` of its own, for the hooks of a message that came before it."""
        copy = ChatRequest({**self.scope, "state": dict(self.scope.get("state", {}))})
        copy._json_body = b""
        return copy

    async def body(self) -> bytes:
        if self._json_body is None:
            self._json_body = await self._read() if self.is_json else b""
        return self._json_body

    async def json(self) -> Any:
        return _decode(await self.body(), Any)

    async def parse[T](self, shape: type[T]) -> T:
        # A form can't send this type, so another site's page has to pass a CORS preflight first.
        if not self.is_json:
            raise Refusal(415, "not_json", "Send the header Content-Type: application/json.")
        parsed: T = _decode(await self.body(), shape)
        return parsed

    async def _read(self) -> bytes:
        body = bytearray()
        try:
            async for chunk in self.stream():
                body += chunk
                if len(body) > self.limit:
                    message = f"The body may hold {self.limit // 2**20} MB at most."
                    raise Refusal(413, "too_large", message)
        except ClientDisconnect:
            raise Refusal(400, "malformed_json", "The body was cut short.") from None
        return bytes(body)


def decode_free_form(raw: msgspec.Raw, what: str, shape: Any = Any) -> Any:
    """Free-form JSON takes many times its size in memory, so it has a limit of its own."""
    if len(raw) > BODY_BYTES:
        raise Refusal(413, "too_large", f"{what} may hold 1 MB at most.")
    return _decode(bytes(raw), shape) if len(raw) else None


def _decode(body: bytes, shape: Any) -> Any:
    try:
        return msgspec.json.decode(body.decode("utf-8-sig").strip() or "{}", type=shape)
    except msgspec.ValidationError:
        raise  # It is a DecodeError too, but the JSON itself was fine.
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Refusal(400, "malformed_json", f"The body is not JSON in UTF-8: {error}.") from None
    except RecursionError:
        raise Refusal(400, "malformed_json", "The body is nested too deeply.") from None
