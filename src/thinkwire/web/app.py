"""The Starlette app."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from langchain_core.runnables import Runnable
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route
from starlette.types import ASGIApp, Lifespan, Receive, Scope, Send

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
from thinkwire.web.channels import ChannelRoutes
from thinkwire.web.protocols.routes import ProtocolRoutes
from thinkwire.web.refusals import refuse

Endpoint = Callable[[Request], Awaitable[Response]]


def create_app(
    hub: Hub,
    agent: Runnable[Any, Any] | None = None,
    *,
    user: UserHook | None = None,
    authorize: AuthorizeHook | None = None,
    input: TurnHook | None = None,
    config: TurnHook | None = None,
    context: TurnHook | None = None,
    page: bool = True,
    heartbeat: float = 15,
) -> Starlette:
    """The routes for a hub's channels, to mount in another app or to serve as they are.

    It needs `user`, `authorize` or both. `input`, `config` and `context` are functions of
    `(request, channel_id, text)`. Every hook may be sync or async.
    """
    if not isinstance(hub, Hub):
        raise TypeError("The hub comes first: create_app(Hub(...), agent, user=...).")
    if not heartbeat > 0:
        raise ValueError(f"heartbeat must be a positive number of seconds, not {heartbeat!r}.")
    access = Access(hub, user, authorize)
    hub.apps_have_users.append(user is not None)
    caller = None if agent is None else Agent(hub, agent, input, config, context)
    channels = ChannelRoutes(hub, access, caller, heartbeat)
    protocols = ProtocolRoutes(channels)

    def guarded(action: Action, endpoint: Callable[[Grant], Awaitable[Response]]) -> Endpoint:
        async def check_access(request: Request) -> Response:
            who, channel_id = await access.identify(request), request.path_params["id"]
            return await endpoint(await access.grant(request, who, channel_id, action))

        return check_access

    async def chat_page(request: Request) -> Response:
        if user is browser_session:
            browser_session(request)  # Or the page's first requests would each get a cookie.
        return pages.chat_page("Chat", **({"listed": ""} if user else {}))

    routes = [
        route("GET", "/channels/{id}/events", guarded("read", channels.events)),
        route("POST", "/channels/{id}/messages", guarded("send", channels.send)),
        route("POST", "/channels/{id}/answers", guarded("answer", channels.answer)),
        route("POST", "/channels/{id}/cancel", guarded("cancel", channels.cancel)),
        route("GET", "/channels/{id}", guarded("read", channels.transcript)),
        route("DELETE", "/channels/{id}", guarded("delete", channels.delete)),
        route("GET", "/channels", channels.list),
        route("POST", "/ag-ui", protocols.ag_ui),
        route("POST", "/ai-sdk", protocols.ai_sdk),
        route("GET", "/ai-sdk/{id}/stream", guarded("read", protocols.ai_sdk_resume)),
        route("GET", "/thinkwire.js", pages.script),
        route("GET", "/client.js", pages.script),
    ]

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with hub:
            yield

    if page:
        routes.append(route("GET", "/", chat_page))
    return application(routes, lifespan)


@dataclass(frozen=True)
class _Responder:
    """An ASGI app, since Starlette would wrap a function in one more layer for every send."""

    endpoint: Endpoint

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self.endpoint(request)
        except Exception as exception:
            response = refuse(exception)
        set_session_cookie(request, response)
        del request  # A stream may last for minutes.
        await response(scope, receive, send)


def route(method: str, path: str, endpoint: Endpoint) -> Route:
    return Route(path, _Responder(endpoint), methods=[method], name=f"{method} {path}")


def _is_ours(route: BaseRoute) -> bool:
    return isinstance(route, Route) and isinstance(route.app, _Responder)


class _Application(Starlette):
    def build_middleware_stack(self) -> ASGIApp:
        """Our routes answer for their own errors, so they skip Starlette's two layers for that.

        A stream would keep those alive, and pass through both on every send.
        """
        layers = super().build_middleware_stack()
        ours = list(takewhile(_is_ours, self.routes))  # Any other may shadow those after it.

        def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
            is_direct = any(route.matches(scope)[0] is Match.FULL for route in ours)
            return (self.router if is_direct else layers)(scope, receive, send)

        return layers if self.user_middleware else dispatch


def application(routes: list[Route], lifespan: Lifespan[Starlette] | None = None) -> Starlette:
    async def no_route(request: Request, exception: Exception) -> Response:
        return refuse(exception)

    return _Application(
        routes=routes, lifespan=lifespan, exception_handlers={HTTPException: no_route}
    )
