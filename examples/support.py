"""The guide's whole app: logins, approvals, citations, attachments, billing and users' data.

export DATABASE_URL=postgresql://localhost/chat SECRET_KEY=...
python -m examples.support    # Once, to make the tables.
uvicorn examples.support:app --workers 2    # Then open /login?name=ann
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request
from fastapi.responses import RedirectResponse
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool as Pool
from starlette.middleware.sessions import SessionMiddleware

from thinkwire import Guardrails, Hub, ask_user, create_app
from thinkwire.events import Event, Feedback, LlmEnd
from thinkwire.testing import Reply, ScriptedChatModel, call

URL = os.environ["DATABASE_URL"]
DAILY_TOKENS = 100_000
TABLES = [
    "CREATE TABLE IF NOT EXISTS spending (name text, tokens int, day date DEFAULT current_date)",
    "CREATE INDEX IF NOT EXISTS spending_by_day ON spending (name, day)",
    "CREATE TABLE IF NOT EXISTS ratings (run text PRIMARY KEY, name text, score int, comment text)",
]


# The agent.


def script(messages: list[BaseMessage]) -> Reply:
    """It stands in for your model."""
    if messages[-1].type == "human":
        return call("search", query="refunds")
    return call("refund", order=17, euros=20) if messages[-1].name == "search" else "All done."


class HelpPages(BaseRetriever):
    def _get_relevant_documents(self, query: str) -> list[Document]:
        about = {"title": "Refunds", "url": "https://example.com/refunds"}
        return [Document("We refund any order within 30 days.", metadata=about)]


def refund(order: int, euros: float) -> str:
    """Pay money back for an order."""
    return f"Refunded {euros} euros for order {order}."


search = create_retriever_tool(HelpPages(), "search", "Search the help pages.")


# Billing and feedback.

pool = Pool(URL, kwargs={"autocommit": True}, check=Pool.check_connection, open=False)


async def on_event(event: Event, channel_id: str, user: str | None) -> None:
    if isinstance(event, LlmEnd) and event.usage:
        await execute("INSERT INTO spending VALUES (%s, %s)", user, event.usage.total_tokens)
    elif isinstance(event, Feedback):
        rate = """INSERT INTO ratings VALUES (%s, %s, %s, %s) ON CONFLICT (run)
            DO UPDATE SET score = excluded.score, comment = excluded.comment"""
        await execute(rate, event.run_id, user, event.score, event.comment)


async def check_budget(request: Request, channel_id: str, text: str) -> None:
    if request.state.resumed:  # A turn that has begun may finish.
        return
    total = "SELECT coalesce(sum(tokens), 0) FROM spending WHERE name = %s AND day = current_date"
    [(spent,)] = await execute(total, current_user(request))
    if spent >= DAILY_TOKENS:
        raise HTTPException(402, "You have used today's budget.")


async def execute(statement: Any, *values: object) -> list[Any]:
    async with pool.connection() as connection:
        cursor = await connection.execute(statement, values)
        return await cursor.fetchall() if cursor.description else []


# The app.

hub = Hub(
    URL, sources=True, on_event=on_event, guardrails=Guardrails(max_llm_calls=25), rerun=["search"]
)


def current_user(request: Request) -> str:
    if "user_id" not in request.session:
        raise HTTPException(401, "Log in first.")
    return request.session["user_id"]


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with pool, hub:  # The hub closes first, so on_event has the pool to the end.
        app.state.agent = agent = create_agent(
            ScriptedChatModel(script, delay=0.05),
            [ask_user, search, refund],
            middleware=[HumanInTheLoopMiddleware({"refund": True})],
            checkpointer=AsyncPostgresSaver(pool),
            name="support",
        )
        accept = ["image/*", "text/*"]
        chat = create_app(hub, agent, user=current_user, config=check_budget, accept=accept)
        app.mount("/chat", chat)
        yield


app = FastAPI(lifespan=lifespan)
app.add_middleware(SessionMiddleware, secret_key=os.environ["SECRET_KEY"])
User = Annotated[str, Depends(current_user)]


@app.get("/login")
def login(request: Request, name: str) -> RedirectResponse:
    request.session["user_id"] = name  # A real app checks a password first.
    return RedirectResponse("/chat/")


@app.get("/me")
async def export(user: User) -> dict[str, Any]:
    return await hub.export(user=user)


@app.delete("/me")
async def erase(user: User) -> None:
    await hub.erase(app.state.agent, user=user)
    await execute("DELETE FROM ratings WHERE name = %s", user)


@app.get("/health")
async def health() -> None:
    await hub.ping()


if __name__ == "__main__":
    with PostgresSaver.from_conn_string(URL) as saver:
        saver.setup()
        for table in TABLES:
            saver.conn.execute(table)
