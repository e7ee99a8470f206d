"""Random things that people do in a chat, from two workers.

After each, the transcript must be what a simple model of the rules expects. So must the TypeScript
fold of the live events, and every prompt must hold what the transcript holds before it.
"""

import asyncio
import itertools
import json
import random
from contextlib import aclosing
from dataclasses import dataclass

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.chats import chatting, obedient_model, spoken
from tests.support.logs import eventually, logged
from tests.support.node import node
from thinkwire.events import encode

ENDS_AS = {"say": "completed", "search": "completed", "hang": "running", "fail": "failed"}
ENDS_AS["pause"] = "paused"
ACTIONS = {"send": 4, "queue": 3, "interrupt": 2, "edit": 3, "regenerate": 2, "answer": 3}
ACTIONS |= {"stop": 1, "withdraw": 1, "delete": 0.5}


@dataclass
class Turn:
    text: str
    status: str


class Rules:
    def __init__(self):
        self.turns, self.queue, self.is_paused = [], [], False

    @property
    def is_live(self):
        return bool(self.turns) and self.turns[-1].status == "running"

    def begin(self, text):
        self.turns.append(Turn(text, ENDS_AS[text.split()[0]]))
        self.is_paused = text.startswith("pause")
        self.go_on()

    def go_on(self):
        if self.queue and not self.is_live and not self.is_paused:
            self.begin(self.queue.pop(0))

    def stop_turn(self):
        if self.is_live:
            self.turns[-1].status = "cancelled"


class Session:
    def __init__(self, seed, chats, orders):
        self.random, self.chats, self.orders = random.Random(seed), chats, orders
        self.rules, self.numbers = Rules(), itertools.count()

    async def act(self):
        [action] = self.random.choices(list(ACTIONS), list(ACTIONS.values()))
        text = f"{self.random.choice(self.orders)} {next(self.numbers)}"
        await getattr(self, action)(self.random.choice(self.chats), text)

    async def post(self, chat, is_taken, text, **fields):
        response = await chat.post(text, **{"id": text} | fields)
        assert response.status_code == (202 if is_taken else 409), response.text
        return is_taken

    async def send(self, chat, text):
        if await self.post(chat, not self.rules.is_live, text):
            self.rules.begin(text)

    async def queue(self, chat, text):
        if await self.post(chat, len(self.rules.queue) < 10, text, when_busy="queue"):
            self.rules.queue.append(text)
            self.rules.go_on()

    async def interrupt(self, chat, text):
        await self.post(chat, True, text, when_busy="interrupt")
        self.rules.stop_turn()
        self.rules.begin(text)

    async def edit(self, chat, text):
        turns = self.rules.turns
        if turns:
            place = self.random.randrange(len(turns))
            replaced, when_busy = turns[place].text, self.random.choice(["reject", "interrupt"])
            is_taken = when_busy == "interrupt" or not self.rules.is_live
            if await self.post(chat, is_taken, text, replaces=replaced, when_busy=when_busy):
                del turns[place:]
                self.rules.begin(text or replaced)

    async def regenerate(self, chat, text):
        await self.edit(chat, None)

    async def answer(self, chat, text):
        if self.rules.is_paused:
            [question] = (await chat.hub.transcript("c")).runs[-1].questions
            body = {"question_id": question.id, "answer": "Yes."}
            assert (await chat.client.post("/channels/c/answers", json=body)).status_code == 204
            self.rules.turns[-1].status, self.rules.is_paused = "completed", False
            self.rules.go_on()

    async def stop(self, chat, text):
        await chat.stop()
        self.rules.stop_turn()
        self.rules.queue, self.rules.is_paused = [], False

    async def withdraw(self, chat, text):
        queue = self.rules.queue
        await chat.stop(message_id=queue.pop(self.random.randrange(len(queue))) if queue else text)

    async def delete(self, chat, text):
        assert (await chat.client.delete("/channels/c")).status_code == 204
        self.rules = Rules()

    async def transcript_once_as_expected(self):
        seen = None

        async def if_expected():
            nonlocal seen
            transcript = await self.chats[0].hub.transcript("c")
            turns = [Turn(run.message.text, run.status) for run in transcript.runs]
            seen = turns, [message.text for message in transcript.queued]
            is_writing = self.rules.is_live and turns and not shown_of(transcript.runs[-1])
            return seen == (self.rules.turns, self.rules.queue) and not is_writing and transcript

        try:
            return await eventually(if_expected)
        except AssertionError:
            assert seen == (self.rules.turns, self.rules.queue)
            raise


def shown_of(run):
    return [step.text for step in run.steps if step.text]


def check_prompts(transcript, model):
    latest = {spoken(prompt)[-1]: spoken(prompt)[:-1] for prompt in model.prompts}
    earlier = []
    for run in transcript.runs:
        assert latest[run.message.text] == earlier, run.message.text
        assert run.left_out == (run.status == "failed")
        earlier += [] if run.left_out else [run.message.text, *shown_of(run)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("remembers", [True, False])
async def test_the_transcript_the_page_and_the_prompt_agree(make_hub, store_url, remembers, seed):
    saver, model = InMemorySaver() if remembers else None, obedient_model()
    orders = [order for order in ENDS_AS if remembers or order != "pause"]
    live, snapshots = [], []

    async def follow(hub):
        async with aclosing(hub.events("c")) as events:
            async for event in events:
                live.append(event)

    async with (
        chatting(make_hub(store_url), saver, model=model) as one,
        chatting(make_hub(store_url), saver, model=model) as other,
    ):
        follower = asyncio.create_task(follow(other.hub))
        session = Session(f"{seed} {store_url[:5]}", [one, other], orders)
        for _ in range(60):
            await session.act()
            transcript = await session.transcript_once_as_expected()
            check_prompts(transcript, model)
            await eventually(lambda t=transcript: (live[-1].cursor if live else "0") == t.cursor)
            snapshots.append((len(live), json.loads(encode(transcript))))
        follower.cancel()
        await one.stop()
        await one.say("say goodbye")
        await logged(one.hub)
    events = json.loads(encode(live))
    cases = [{"events": events[:count]} for count, _ in snapshots]
    assert await node("fold.mjs", given=cases) == [transcript for _, transcript in snapshots]
