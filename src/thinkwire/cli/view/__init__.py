"""`thinkwire view`: a read-only timeline of everything in a store."""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from thinkwire.cli.view.catalog import Catalog
from thinkwire.cli.view.onlooker import Onlooker
from thinkwire.ids import fresh_id
from thinkwire.log.log import Log
from thinkwire.log.reader import Reader
from thinkwire.runs.history import read_transcript
from thinkwire.stores import MemoryStore, open_store
from thinkwire.web import pages
from thinkwire.web.app import application, route
from thinkwire.web.native_stream import cursor_in, event_stream
from thinkwire.web.refusals import json_response, transcript_response
from thinkwire.web.sse import StreamHost


def view_app(url: str) -> Starlette:
    store = open_store(url, read_only=True)
    if isinstance(store, MemoryStore):
        raise ValueError("Only its own process can see a memory store. Use sqlite:///chat.db.")
    try:
        store.connect(fresh_id(), lambda _: None).close()
    except Exception as error:
        raise ValueError(f"Can't use the store: {error}") from None
    # With no policy for lost runs, since closing one would be a write.
    log = Log(Onlooker(store), lease=20, ttl=None, policy=None)
    catalog = Catalog(log)

    async def timeline(request: Request) -> Response:
        return pages.page("thinkwire timeline", "timeline.js", "thinkwire-timeline")

    async def channels(request: Request) -> Response:
        given = request.query_params
        filters = {name: given.get(name, "") for name in ("user", "outcome", "text", "current")}
        limit = given.get("limit", "")
        return json_response(
            await catalog.find(**filters, limit=int(limit) if limit.isdecimal() else 50)
        )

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
            route("GET", "/timeline.js", pages.bundle),
            route("GET", "/channels", channels),
            route("GET", "/channels/{key:path}", channel),
        ]
    )
