"""Two React front ends on one conversation: the AI SDK's `useChat`, and thinkwire's own client.

From the repository's root, with Node 22:

npm install --prefix frontend-snippet
npm install --prefix examples/react && npm run build --prefix examples/react
uvicorn examples.react.server:app
"""

from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage

from thinkwire import Hub, allow_all, ask_user, create_app
from thinkwire.testing import Reply, ScriptedChatModel, call

PAGE = """<!doctype html><meta charset="utf-8">
<h2>useChat</h2><div id="use-chat"></div><script src="/dist/use-chat.js"></script>
<h2>useSyncExternalStore</h2><div id="own-client"></div><script src="/dist/own-client.js"></script>
"""


def script(messages: list[BaseMessage]) -> Reply:
    if messages[-1].type == "tool":
        return f"One {messages[-1].text.lower()}, coming up."
    return call("ask_user", question="Tea or coffee?", choices=["Tea", "Coffee"])


agent = create_agent(ScriptedChatModel(script, delay=0.1), [ask_user])
app = FastAPI()
app.mount("/chat", create_app(Hub("memory://"), agent, authorize=allow_all))
app.mount("/dist", StaticFiles(directory=Path(__file__).with_name("dist")))


@app.get("/")
def page() -> HTMLResponse:
    return HTMLResponse(PAGE)
