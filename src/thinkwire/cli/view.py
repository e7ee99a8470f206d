"""`thinkwire view`: a read-only timeline of everything in a store."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from thinkwire.ids import fresh_id
from thinkwire.log.listing import list_channels
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs.history import read_transcript
from thinkwire.stores import MemoryStore, SQLiteStore, open_store
from thinkwire.web import pages
from thinkwire.web.app import application, route
from thinkwire.web.refusals import json_response, transcript_response
from thinkwire.web.sse import StreamHost, cursor_in, event_stream


def view_app(url: str) -> Starlette:
    store = open_store(url)
    if isinstance(store, MemoryStore):
        raise ValueError("Only its own process can see a memory store. Use sqlite:///chat.db.")
    if isinstance(store, SQLiteStore) and not store.path.exists():
        raise ValueError(f"There is no store at {store.path}.")
    try:
        store.connect(fresh_id(), lambda _: None).close()
    except Exception as error:
        raise ValueError(f"Can't use the store: {error}") from None
    # With no policy for lost runs, since closing one would be a write.
    log = Log(store, lease=20, ttl=None, policy=None)

    async def timeline(request: Request) -> Response:
        return pages.page("thinkwire timeline", "timeline.js", "thinkwire-timeline")

    async def channels(request: Request) -> Response:
        return json_response(await list_channels(log, None, request.query_params.get("before"), 50))

    async def channel(request: Request) -> Response:
        # A channel's full name may hold a slash, so the path alone can't tell the two apart.
        key = request.path_params["key"]
        if "after" not in request.query_params:
            return await transcript_response(await read_transcript(log, key))
        reader = Reader(log, key.removesuffix("/events"), cursor_in(request))
        return await event_stream(request, reader, StreamHost(heartbeat=15))

    return application(
        [
            route("GET", "/", timeline),
            route("GET", "/timeline.js", pages.script),
            route("GET", "/channels", channels),
            route("GET", "/channels/{key:path}", channel),
        ]
    )
