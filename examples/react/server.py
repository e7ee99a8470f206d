"""One agent behind four React front ends, and thinkwire's own client.

From the repository's root, with Node 26:

npm install --prefix frontend-snippet
npm install --prefix examples/react && npm run build --prefix examples/react
npm run runtime --prefix examples/react &    # Only CopilotKit needs it.
uvicorn examples.react.server:app

Say "ask", "pay", "search", "fail" or "count", or attach a text file.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from examples.react.agent import make_agent
from thinkwire import Hub, browser_session, create_app

PAGES = ["use-stream", "assistant-ui", "copilotkit", "use-chat", "own-client"]
RUNTIME = f"http://127.0.0.1:{os.environ.get('RUNTIME_PORT', 4000)}/api/copilotkit"


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    hub = Hub("sqlite:///chat.db", sources=True, grace=1)
    async with AsyncSqliteSaver.from_conn_string("threads.db") as saver:
        app.mount(
            "/chat", create_app(hub, make_agent(saver), user=browser_session, accept=["text/*"])
        )
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/dist", StaticFiles(directory=os.environ.get("DIST", Path(__file__).with_name("dist"))))


@app.get("/")
def index(page: str = "") -> HTMLResponse:
    if page not in PAGES:
        return HTMLResponse("".join(f'<p><a href="?page={name}">{name}</a>' for name in PAGES))
    style = '<link rel="stylesheet" href="/dist/copilotkit.css">' if page == "copilotkit" else ""
    return HTMLResponse(
        f'<!doctype html><meta charset="utf-8">{style}'
        f'<div id="root" data-runtime="{RUNTIME}"></div>'
        f'<script type="module" src="/dist/{page}.js"></script>'
    )
