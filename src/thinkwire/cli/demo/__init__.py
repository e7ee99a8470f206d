"""`thinkwire demo`."""

from langchain_core.language_models import BaseChatModel
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from thinkwire import Hub, ToolView, browser_session, create_app
from thinkwire.cli.demo.graph import support_bot
from thinkwire.cli.demo.script import scripted_models
from thinkwire.web.app import route
from thinkwire.web.pages import static_file

_VIEWS = {
    "search_docs": ToolView(label='Searching the docs for "{query}"'),
    "list_versions": ToolView(label="Versions", summary=", ".join),
    "ask_user": ToolView(label="Asking you"),
}
_SCRIPTED = "The model is scripted; the graph, the search and the question are real."


def _real_model(name: str) -> BaseChatModel:
    try:
        from langchain.chat_models import init_chat_model
    except ImportError:
        package = f"langchain[{name.partition(':')[0].replace('_', '-')}]"
        raise SystemExit(
            f"--model needs LangChain's integration: pip install '{package}'"
        ) from None
    try:
        model: BaseChatModel = init_chat_model(name)
    except Exception as error:
        raise SystemExit(f"Can't use the model {name}: {error}") from None
    return model


def demo_app(model: str | None) -> Starlette:
    models = (_real_model(model),) * 2 if model else scripted_models()
    hub = Hub("memory://", tools=_VIEWS, grace=1)
    app = create_app(hub, support_bot(*models), user=browser_session, page=False)

    async def page(request: Request) -> Response:
        browser_session(request)
        notice = "" if model else f"<p>{_SCRIPTED}</p>"
        return HTMLResponse(bytes(static_file(request, "chat.html").body) + notice.encode())

    app.routes.append(route("GET", "/", page))
    return app
