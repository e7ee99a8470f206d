"""The files that ship in the package."""

from importlib.resources import files

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response


def static_file(request: Request, name: str) -> Response:
    return HTMLResponse((files("thinkwire.web") / "static" / name).read_bytes())
