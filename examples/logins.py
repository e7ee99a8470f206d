"""FastAPI with logins: each user has their own conversations, which survive a restart.

uvicorn examples.logins:app --workers 2
"""

import os

from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage
from starlette.middleware.sessions import SessionMiddleware

from thinkwire import Hub, ask_user, create_app
from thinkwire.testing import Reply, ScriptedChatModel, call


def script(messages: list[BaseMessage]) -> Reply:
    if messages[-1].type == "tool":
        return f"Noted: {messages[-1].text}."
    return call("ask_user", question="How urgent is it?", choices=["Today", "This week"])


def current_user(request: Request) -> str | None:
    return request.session.get("user_id")


agent = create_agent(ScriptedChatModel(script, delay=0.05), [ask_user])
app = FastAPI()
app.add_middleware(SessionMiddleware, secret_key=os.environ.get("SECRET_KEY", "example only"))
app.mount("/chat", create_app(Hub("sqlite:///chat.db"), agent, user=current_user))


@app.get("/")
def home() -> HTMLResponse:
    return HTMLResponse('<form action="/login"><input name="name"> <button>Log in</button></form>')


@app.get("/login")
def login(request: Request, name: str) -> RedirectResponse:
    request.session["user_id"] = name  # A real app checks a password first.
    return RedirectResponse("/chat/")
