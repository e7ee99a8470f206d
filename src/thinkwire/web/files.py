"""Serving a channel's files, none of which may run script on our origin."""

from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.responses import Response, StreamingResponse

from thinkwire.events import File

_SHOWN_INLINE = ("image/png", "image/jpeg", "image/gif", "image/webp", "image/avif", "text/plain")
_SCRIPTS = ("javascript", "ecmascript", "jscript", "livescript", "css")
"""A page on our origin could load these by their address, whatever their disposition."""


def file_response(file: File, pieces: AsyncIterator[bytes]) -> Response:
    media_type = file.media_type or ""
    is_inline = media_type in _SHOWN_INLINE or media_type.startswith(("audio/", "video/"))
    if any(word in media_type for word in _SCRIPTS):
        media_type = "text/plain"
    disposition = "inline" if is_inline else "attachment"
    name = quote(file.name or "file", safe="")
    headers = {
        "Content-Length": str(file.size),
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{name}",
        "Content-Security-Policy": "sandbox; default-src 'none'; media-src 'self'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return StreamingResponse(pieces, headers=headers, media_type=media_type)
