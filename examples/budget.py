"""A daily budget of tokens for each user. Stopped and failed calls count too.

uvicorn examples.budget:app
"""

from collections import Counter
from datetime import date

from langchain.agents import create_agent
from starlette.exceptions import HTTPException
from starlette.requests import Request

from thinkwire import Hub, browser_session, create_app
from thinkwire.events import Event, LlmEnd
from thinkwire.testing import ScriptedChatModel

DAILY_TOKENS = 500
spent: Counter[tuple[str | None, date]] = Counter()  # With several workers, use your database.


def bill(event: Event, channel_id: str, user: str | None) -> None:
    if isinstance(event, LlmEnd) and event.usage:
        spent[user, date.today()] += event.usage.total_tokens


def check_budget(request: Request, channel_id: str, text: str) -> None:
    if request.state.resumed:  # A turn that has begun may finish.
        return
    if spent[browser_session(request), date.today()] >= DAILY_TOKENS:
        raise HTTPException(402, "You have used today's budget.")


hub = Hub("memory://", on_event=bill)
agent = create_agent(ScriptedChatModel(lambda _: "Every word has its price. " * 50))
app = create_app(hub, agent, user=browser_session, config=check_budget)
