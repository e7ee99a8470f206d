"""The pages, and the scripts and the font that are bundled into the package."""

import gzip
import hashlib
from functools import cache
from html import escape
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; img-src data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
# Every address is relative, so a page works under any mount and any proxy's prefix.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, interactive-widget=resizes-content">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>{title}</title>
<script src="{script}" defer></script>
<{tag}{attributes}></{tag}>
</html>
"""


def page(title: str, script: str, tag: str, **attributes: str) -> Response:
    written = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items())
    body = _PAGE.format(title=escape(title), script=script, tag=tag, attributes=written)
    return HTMLResponse(
        body, headers={"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"}
    )


def chat_page(title: str, **attributes: str) -> Response:
    return page(title, "thinkwire.js", "thinkwire-page", **attributes)


@cache
def _contents(name: str, *, is_gzipped: bool) -> tuple[bytes, str]:
    body = (files(__package__) / "static" / name).read_bytes()
    body = gzip.compress(body, 6, mtime=0) if is_gzipped else body
    return body, f'"{hashlib.sha256(body).hexdigest()[:16]}"'


async def bundle(request: Request) -> Response:
    """The bundle that the route is named after."""
    name = request.url.path.rpartition("/")[2]
    is_script = name.endswith(".js")
    is_gzipped = is_script and "gzip" in request.headers.get("accept-encoding", "")
    body, tag = _contents(name, is_gzipped=is_gzipped)
    headers = {"ETag": tag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if tag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    if is_gzipped:
        headers["Content-Encoding"] = "gzip"
    return Response(
        body, headers=headers, media_type="text/javascript" if is_script else "font/woff2"
    )
