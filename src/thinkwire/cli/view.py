"""`thinkwire view`: a read-only timeline of everything in a store."""

from collections.abc import Collection

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from thinkwire.log.leases import Leases
from thinkwire.log.listing import list_channels
from thinkwire.log.pump import Pump
from thinkwire.log.state import State
from thinkwire.runs.history import read_transcript
from thinkwire.stores import MemoryStore, SQLiteStore, open_store
from thinkwire.web import pages
from thinkwire.web.app import application, route
from thinkwire.web.refusals import json_response
from thinkwire.web.sse import event_stream


class _Onlooker(Leases):
    """Closing a dead worker's run would be a write."""

    def due(self, state: State, ours: Collection[str]) -> float:
        return float("inf")


def view_app(url: str) -> Starlette:
    store = open_store(url)
    if isinstance(store, MemoryStore):
        raise ValueError("Only its own process can see a memory store. Use sqlite:///chat.db.")
    if isinstance(store, SQLiteStore) and not store.path.exists():
        raise ValueError(f"There is no store at {store.path}.")
    try:
        store.connect(lambda _: None).close()
    except Exception as error:
        raise ValueError(f"Can't use the store: {error}") from None
    pump = Pump(store, _Onlooker(20), ttl=None)

    async def timeline(request: Request) -> Response:
        return pages.page("thinkwire timeline", "timeline.js", "thinkwire-timeline")

    async def channels(request: Request) -> Response:
        return json_response(
            await list_channels(pump, None, request.query_params.get("before"), 50)
        )

    async def channel(request: Request) -> Response:
        # A channel's full name may hold a slash, so the path alone can't tell the two apart.
        key = request.path_params["key"]
        if "after" not in request.query_params:
            return json_response(await read_transcript(pump, key))
        return await event_stream(request, pump, key.removesuffix("/events"), heartbeat=15, grace=0)

    return application(
        [
            route("GET", "/", timeline),
            route("GET", "/timeline.js", pages.script),
            route("GET", "/channels", channels),
            route("GET", "/channels/{key:path}", channel),
        ]
    )
