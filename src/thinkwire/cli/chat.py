"""`thinkwire serve`: any agent behind the chat page, for the one user at this machine."""

from collections.abc import Sequence
from typing import Any

from langchain_core.runnables import Runnable
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response

from thinkwire import Hub, create_app
from thinkwire.web.app import route
from thinkwire.web.pages import chat_page


def local_chat(
    hub: Hub, agent: Runnable[Any, Any], title: str, accept: Sequence[str] = (), **attributes: str
) -> Starlette:
    async def local_user(request: Request) -> str:
        return "local"

    async def page(request: Request) -> Response:
        return chat_page(title, listed="", **attributes)

    app = create_app(hub, agent, user=local_user, accept=accept, page=False)
    app.routes.append(route("GET", "/", page))
    return app
