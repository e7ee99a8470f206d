"""The Starlette app."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import Any

from langchain_core.runnables import Runnable
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Lifespan

from thinkwire.hub import Hub
from thinkwire.web import pages
from thinkwire.web.access import (
    Access,
    Action,
    AuthorizeHook,
    Grant,
    UserHook,
    browser_session,
    set_session_cookie,
)
from thinkwire.web.agents import Agent, TurnHook
from thinkwire.web.bodies import BODY_BYTES, ChatRequest
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols.langgraph.routes import LangGraphRoutes
from thinkwire.web.protocols.routes import ProtocolRoutes
from thinkwire.web.refusals import Refusal, refuse

type Endpoint = Callable[[ChatRequest], Awaitable[Response]]

_BUNDLES = ("thinkwire.js", "client.js", "highlight.js", "typeset.js", "maths.woff2")
_MESSAGE_BYTES = 3 * BODY_BYTES
"""Its text and its data, with room for the escapes."""


def create_app(
    hub: Hub,
    agent: Runnable[Any, Any] | None = None,
    *,
    user: UserHook | None = None,
    authorize: AuthorizeHook | None = None,
    input: TurnHook | None = None,
    config: TurnHook | None = None,
    context: TurnHook | None = None,
    accept: Iterable[str] = (),
    page: bool = True,
    heartbeat: float = 15,
    max_turns_per_user: int | None = 20,
) -> Starlette:
    """The routes for a hub's channels, to mount in another app or to serve as they are.

    It needs `user`, `authorize` or both. `input`, `config` and `context` are functions of
    `(request, channel_id, text)`. Every hook may be sync or async. `accept` lists the media
    types of the files that users may upload, such as `"image/*"`.
    """
    if not isinstance(hub, Hub):
        raise TypeError("The hub comes first: create_app(Hub(...), agent, user=...).")
    if not heartbeat > 0:
        raise ValueError(f"heartbeat must be a positive number of seconds, not {heartbeat!r}.")
    if max_turns_per_user is not None and not (
        type(max_turns_per_user) is int and max_turns_per_user > 0
    ):
        raise ValueError(
            f"max_turns_per_user must be 1 or more, or None, not {max_turns_per_user!r}."
        )
    access = Access(user, authorize)
    hooks = {"input": input, "config": config, "context": context}
    turn_limit = max_turns_per_user if user else None
    caller = None
    if agent is not None:
        caller = Agent(hub, access, agent, hooks, max_turns_per_user=turn_limit, accept=accept)
    hub.note_app(has_users=user is not None)
    channels = ChannelRoutes(hub, access, caller, heartbeat)
    protocols = ProtocolRoutes(channels)
    langgraph = LangGraphRoutes(channels)

    def start_upkeep() -> None:
        if caller:
            caller.served.keep_sweeping()

    def with_upkeep(endpoint: Endpoint) -> Endpoint:
        """A mounted app gets no lifespan, so a request may be its first sight of the event loop."""

        def respond(request: ChatRequest) -> Awaitable[Response]:
            if asyncio._get_running_loop() is None:
                raise Refusal(500, "server_error", "thinkwire needs a server that runs asyncio.")
            start_upkeep()
            return endpoint(request)

        return respond

    def guarded(
        action: Action, endpoint: Callable[[Grant], Awaitable[Response]], limit: int = BODY_BYTES
    ) -> Endpoint:
        async def check_access(request: ChatRequest) -> Response:
            request.limit = limit
            who = await access.identify(request)
            return await endpoint(
                await access.grant(request, who, request.path_params["id"], action)
            )

        return check_access

    async def chat_page(request: Request) -> Response:
        if user is browser_session:
            browser_session(request)  # Or the page's first requests would each get a cookie.
        return pages.chat_page("Chat", **({"listed": ""} if user else {}))

    endpoints: list[tuple[str, str, Endpoint]] = [
        ("GET", "/channels/{id}/events", guarded("read", channels.events)),
        ("POST", "/channels/{id}/messages", guarded("send", channels.send, _MESSAGE_BYTES)),
        ("POST", "/channels/{id}/answers", guarded("answer", channels.answer)),
        ("POST", "/channels/{id}/cancel", guarded("cancel", channels.cancel)),
        ("GET", "/channels/{id}", guarded("read", channels.transcript)),
        ("GET", "/channels/{id}/files/{file_id}", guarded("read", channels.download)),
        ("PUT", "/channels/{id}/files", guarded("send", channels.upload)),
        ("DELETE", "/channels/{id}/files/{file_id}", guarded("send", channels.discard)),
        ("POST", "/channels/{id}/feedback", guarded("answer", channels.feedback)),
        ("PATCH", "/channels/{id}", guarded("send", channels.rename)),
        ("DELETE", "/channels/{id}", guarded("delete", channels.delete)),
        ("GET", "/channels", channels.list),
        *(("GET", f"/{name}", pages.bundle) for name in _BUNDLES),
    ]

    thread = "/langgraph/threads/{id}"
    foreign: list[tuple[str, str, Endpoint]] = [
        ("POST", "/ag-ui", protocols.ag_ui),
        ("GET", "/ag-ui/{id}/messages", guarded("read", protocols.ag_ui_messages)),
        ("GET", "/ag-ui/{id}/stream", guarded("read", protocols.ag_ui_resume)),
        ("POST", "/ai-sdk", protocols.ai_sdk),
        ("GET", "/ai-sdk/{id}/messages", guarded("read", protocols.ai_sdk_messages)),
        ("GET", "/ai-sdk/{id}/stream", guarded("read", protocols.ai_sdk_resume)),
        ("POST", f"{thread}/commands", guarded("read", langgraph.command, langgraph.body_limit)),
        ("POST", f"{thread}/stream/events", guarded("read", langgraph.events)),
        ("GET", f"{thread}/state", guarded("read", langgraph.state)),
        ("POST", f"{thread}/history", guarded("read", langgraph.history)),
        ("POST", f"{thread}/runs/{{run_id}}/cancel", guarded("cancel", langgraph.cancel)),
    ]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        start_upkeep()
        async with hub:
            yield

    if page:
        endpoints.append(("GET", "/", chat_page))
    if asyncio._get_running_loop():
        start_upkeep()
    routes = [route(method, path, with_upkeep(endpoint)) for method, path, endpoint in endpoints]
    routes += [
        route(m, path, with_upkeep(endpoint), is_foreign=True) for m, path, endpoint in foreign
    ]
    return application(routes, lifespan)


def route(method: str, path: str, endpoint: Endpoint, *, is_foreign: bool = False) -> Route:
    async def respond(request: Request) -> Response:
        try:
            response = await endpoint(ChatRequest(request.scope, request.receive))
        except Exception as exception:
            response = refuse(exception, as_sentence=is_foreign and _is_a_plain_fetch(request))
        set_session_cookie(request, response)
        return response

    return Route(path, respond, methods=[method], name=f"{method} {path}")


def _is_a_plain_fetch(request: Request) -> bool:
    """The foreign clients make those, and show a refusal's body to the user as it is."""
    headers = request.headers
    is_fetch = "sec-fetch-mode" in headers or "origin" in headers
    return is_fetch and "application/json" not in headers.get("accept", "")


def application(routes: list[Route], lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    async def no_route(request: Request, exception: Exception) -> Response:
        return refuse(exception)

    return Starlette(routes=routes, lifespan=lifespan, exception_handlers={HTTPException: no_route})
