"""`thinkwire demo`."""

import json

from langchain_core.language_models import BaseChatModel
from starlette.applications import Starlette
lazy from langchain.chat_models import init_chat_model

from thinkwire import Hub, ToolView
from thinkwire.cli.chat import local_chat
from thinkwire.cli.demo.graph import support_bot
from thinkwire.cli.demo.script import scripted_models

_VIEWS = {
    "search_docs": ToolView(label='Searching the docs for "{query}"'),
    "list_versions": ToolView(label="Versions", summary=", ".join),
}
_SUGGESTIONS = ["My VPN keeps dropping", "Downloads are slow", "I can't reach my printer"]
_ACCEPT = ["text/*", "image/png", "image/jpeg"]
_SCRIPTED = "The model is scripted; the graph, the search and the question are real."


def _real_model(name: str) -> BaseChatModel:
    try:
        model: BaseChatModel = init_chat_model(name)
    except Exception as error:
        raise ValueError(f"Can't use the model {name}: {error}") from None
    return model


def demo_app(model: str | None) -> Starlette:
    models = (_real_model(model),) * 2 if model else scripted_models()
    hub = Hub("memory://", tools=_VIEWS, sources=True, grace=1)
    notice = f"The model is {model}." if model else _SCRIPTED
    suggestions = json.dumps(_SUGGESTIONS)
    bot = support_bot(*models)
    return local_chat(
        hub, bot, "Larkspur VPN support", _ACCEPT, notice=notice, suggestions=suggestions
    )
