"""Serving an app to this machine alone."""

import socket

import uvicorn
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

_EXIT_SECONDS = 8
"""A client that has stopped reading would otherwise keep the process alive."""


async def serve(app: ASGIApp, port: int) -> None:
    if port not in range(2**16):
        raise SystemExit("--port must be from 0 to 65535.")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise SystemExit(
            f"Can't listen on port {port}: {error}. Choose another with --port."
        ) from None
    # Without the Host check, any web page could reach us by pointing its own name at loopback.
    guarded = TrustedHostMiddleware(app, allowed_hosts=["127.0.0.1", "localhost"])
    config = uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=_EXIT_SECONDS)
    print(f"Open http://127.0.0.1:{listener.getsockname()[1]}/ (Ctrl-C stops it)", flush=True)
    with listener:
        await uvicorn.Server(config).serve([listener])
