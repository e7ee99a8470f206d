"""A served agent whose behaviour each message chooses, and a user who waits for it."""

import asyncio
from contextlib import asynccontextmanager

from langchain_core.messages import HumanMessage

from tests.support.agents import agent, search
from tests.support.logs import eventually
from tests.support.servers import serving
from thinkwire import allow_all, create_app, make_ask_user
from thinkwire.testing import ScriptedChatModel, call

TOOLS = [search, make_ask_user(durable=True)]


def obedient_model():
    """The message's first word says what it does. It replies in capitals."""

    def script(messages):
        text = next(m.text for m in reversed(messages) if isinstance(m, HumanMessage))
        order, is_first = text.partition(" ")[0], isinstance(messages[-1], HumanMessage)
        if order == "hang":
            return [text.upper(), 600]
        if order == "pause" and is_first:
            return call("ask_user", question="Go on?")
        if order == "search" and is_first:
            return call("search", query="q")
        return OSError() if order == "fail" or text == "search fail" else text.upper()

    return ScriptedChatModel(script)


def spoken(prompt):
    return [m.text for m in prompt if m.type in ("human", "ai") and m.text]


class Chatter:
    def __init__(self, hub, client, model):
        self.hub, self.client, self.model = hub, client, model

    async def post(self, text=None, **fields):
        return await self.client.post("/channels/c/messages", json={"text": text, **fields})

    async def say(self, text=None, **fields):
        """Send, with the text as its id, and wait until the turn has got as far as it will."""
        response = await self.post(text, **{"id": text} | fields)
        assert response.status_code == 202, response.text
        return await self.settled()

    async def stop(self, **body):
        assert (await self.client.post("/channels/c/cancel", json=body)).status_code == 202

    async def settled(self):
        async def if_settled():
            transcript = await self.hub.transcript("c")
            last = transcript.runs[-1] if transcript.runs else None
            if last and last.status == "running":
                is_hanging = last.message.text.startswith("hang")
                return is_hanging and any(step.text for step in last.steps) and transcript
            return (not transcript.queued or (last and last.status == "paused")) and transcript

        return await eventually(if_settled)

    async def texts(self):
        return [run.message.text for run in (await self.settled()).runs]

    @property
    def prompt(self):
        return spoken(self.model.prompts[-1])


@asynccontextmanager
async def chatting(hub, saver=None, *, model=None, make=agent, **options):
    model = model or obedient_model()
    graph = make(model, TOOLS, checkpointer=saver)
    async with serving(create_app(hub, graph, **{"authorize": allow_all} | options)) as client:
        yield Chatter(hub, client, model)
        await hub.cancel("c")
        await asyncio.sleep(0.02)
