"""A Celery job feeds a channel, and asks its user a question from another process.

redis-server &
celery -A examples.celery_jobs:jobs worker &
uvicorn examples.celery_jobs:app
"""

import os

from celery import Celery
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage

from thinkwire import Hub, ask_user, browser_session, create_app
from thinkwire.testing import Reply, ScriptedChatModel, call

REDIS_URL = os.environ.get("REDIS_URL", "redis://127.0.0.1:6379")


def script(messages: list[BaseMessage]) -> Reply:
    if messages[-1].type == "tool":
        return f"The report for {messages[-1].text} is ready."
    return call("ask_user", question="For which quarter?", choices=["Q3", "Q4"])


agent = create_agent(ScriptedChatModel(script, delay=0.05), [ask_user])
hub = Hub(REDIS_URL)  # Made before the fork, and opened after it.
jobs = Celery(broker=REDIS_URL)


@jobs.task
def report(user: str) -> None:
    # The same `user` as the routes see, or the job would write to another channel.
    with hub.run("reports", user=user, message="Write a report.") as run:
        agent.invoke({"messages": [("user", "Write a report.")]}, run.config)


app = FastAPI()
app.mount("/chat", create_app(hub, agent, user=browser_session))


@app.get("/")
def home() -> HTMLResponse:
    return HTMLResponse(
        '<form method="post" action="/report"><button>Write a report</button></form>'
        '<script src="/chat/thinkwire.js"></script><thinkwire-chat channel="reports">'
    )


@app.post("/report")
def enqueue(request: Request) -> RedirectResponse:
    report.delay(browser_session(request))
    return RedirectResponse("/", 303)
