"""`thinkwire serve`: any agent behind the chat page, for the one user at this machine."""

import os
import pkgutil
import sys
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


def load_agent(target: str) -> Any:
    module, _, name = target.strip().rpartition(":")
    if not module or not name:
        raise ValueError(f"Name the agent as module:variable, such as app:agent, not {target!r}.")
    module = module.removesuffix(".py").removeprefix("./").replace(os.sep, ".")
    sys.path.insert(0, os.getcwd())
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except (ImportError, AttributeError) as error:
        raise ValueError(f"Can't load {target}: {error}.") from None
