"""FastAPI with logins, and Postgres for both the log and the agent's memory.

Any worker serves any request, and a turn goes on through a deploy or a crash.

export DATABASE_URL=postgresql://localhost/chat SECRET_KEY=...
python -m examples.production    # Once, to make the checkpointer's tables.
uvicorn examples.production:app --workers 2
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool as Pool
from starlette.middleware.sessions import SessionMiddleware

from thinkwire import Hub, ask_user, create_app
from thinkwire.testing import Reply, ScriptedChatModel, call


def script(messages: list[BaseMessage]) -> Reply:
    if messages[-1].type == "tool":
        return f"Noted: {messages[-1].text}. " + "Someone will be with you shortly. " * 10
    return call("ask_user", question="How urgent is it?", choices=["Today", "This week"])


model = ScriptedChatModel(script, delay=0.05)

URL = os.environ["DATABASE_URL"]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with Pool(URL, kwargs={"autocommit": True}, check=Pool.check_connection) as pool:
        agent = create_agent(model, [ask_user], name="help", checkpointer=AsyncPostgresSaver(pool))
        app.mount("/chat", create_app(Hub(URL), agent, user=lambda r: r.session.get("user_id")))
        yield


app = FastAPI(lifespan=lifespan)
app.add_middleware(SessionMiddleware, secret_key=os.environ["SECRET_KEY"])


@app.get("/login")
def login(request: Request, name: str) -> RedirectResponse:
    request.session["user_id"] = name  # A real app checks a password first.
    return RedirectResponse("/chat/")


if __name__ == "__main__":
    with PostgresSaver.from_conn_string(URL) as saver:
        saver.setup()
