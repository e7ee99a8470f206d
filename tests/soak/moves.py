"""Turns that pay, ask and answer while their workers are replaced."""

import asyncio
import random
import signal
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from itertools import count, cycle
from statistics import median

import httpx
from httpx_sse import aconnect_sse

from tests.support.logs import logged, said
from tests.support.servers import client_for
from tests.support.shop import counting, effects
from tests.support.worker import checkpointer
from thinkwire import Hub
from thinkwire.events import decode

RETRY_SECONDS = 0.25
"""As the TypeScript client's first."""


class Customer:
    """Has a page open. Each request goes to any worker, and is sent again if it fails."""

    def __init__(self, channel, fleet, client):
        self.channel = channel
        self.events = asyncio.Queue()
        self._fleet = fleet
        self._client = client

    async def post(self, route, body, worker=None):
        while True:
            url = f"{worker or self._fleet.any_url()}/channels/{self.channel}/{route}"
            with suppress(httpx.TransportError):
                response = await self._client.post(url, json=body, timeout=60)
                if response.status_code != 503:
                    assert response.is_success or "question_closed" in response.text, response.text
                    return
            await asyncio.sleep(RETRY_SECONDS)

    async def read(self):
        cursor = "0"
        while True:
            url = f"{self._fleet.any_url()}/channels/{self.channel}/events?after={cursor}"
            with suppress(httpx.TransportError):
                async with aconnect_sse(self._client, "GET", url) as source:
                    async for frame in source.aiter_sse():
                        if frame.data:
                            self.events.put_nowait(decode(frame.data.encode()))
                            cursor = frame.id
            await asyncio.sleep(RETRY_SECONDS)

    async def until(self, kind):
        while (event := await self.events.get()).type != kind:
            if event.type == "clarification_request":
                await asyncio.sleep(1)
                await self.post("answers", {"question_id": event.question_id, "answer": "Blue. "})
        return event


class Shop:
    def __init__(self, fleet, options):
        self.fleet = fleet
        self.options = options
        self.random = random.Random(options.seed)
        self.counts = Counter()
        self.orders = count()

    @asynccontextmanager
    async def customer(self, channel):
        # httpx's pool takes time in the square of its connections, so each has its own.
        async with client_for("") as client, asyncio.TaskGroup() as group:
            customer = Customer(channel, self.fleet, client)
            reading = group.create_task(customer.read())
            yield customer
            reading.cancel()

    async def trade_through(self, trouble, most_idle_seconds):
        is_over = asyncio.Event()
        channels = [f"chat-{n}" for n in range(self.options.chats)]
        async with asyncio.timeout(900), asyncio.TaskGroup() as group:
            for channel in channels:
                group.create_task(self.order_until(is_over, channel, most_idle_seconds))
            await trouble()
            is_over.set()
        async with Hub(self.fleet.store) as hub, checkpointer(self.fleet.threads) as saver:
            for channel in channels:
                await self.verify(hub, saver, channel)
        paid = Counter(effects(self.fleet.ledger))
        print(dict(self.counts), f"{len(paid)} payments", flush=True)
        assert set(paid.values()) == {1}, paid.most_common(3)

    async def order_until(self, is_over, channel, most_idle_seconds):
        async with self.customer(channel) as customer:
            while True:
                await asyncio.sleep(self.random.uniform(0, most_idle_seconds))
                if is_over.is_set():
                    return
                order = f"order{next(self.orders)}"
                steps = self.random.choice(["pay:{}", "ask pay:{}", "pay:{}+ask", ""])
                steps = steps.format(self.random.choice([0, 0.05, 0.5]))
                text = f"{order} {steps} {self.random.randint(1, 60)}"
                await customer.post("messages", {"text": text, "id": order, "when_busy": "queue"})
                while (end := await customer.until("run_end")).interrupted:
                    self.counts[f"moves after {end.interrupted}"] += 1

    async def verify(self, hub, saver, channel):
        await logged(hub, channel)  # Every run has ended.
        turns = (await hub.transcript(channel)).runs
        saved = await saver.aget({"configurable": {"thread_id": channel}})
        messages = saved["channel_values"].get("messages", []) if saved else []
        recalled = [message.text for message in messages if message.type != "tool"]
        paid = effects(self.fleet.ledger)
        for turn in turns:
            self.counts[turn.error.code if turn.error else turn.status] += 1
            assert not turn.interrupted
            if turn.status == "completed":
                order, *steps, amount = turn.message.text.split()
                assert turn.answer.removeprefix("Blue. ") == counting(int(amount))
                assert said(turn)[:-1] == [f"Step {n}." for n in range(len(steps))], turn
                assert (order in paid) == ("pay" in turn.message.text)
                start = recalled.index(turn.message.text) + 1
                assert recalled[start : start + len(steps) + 1] == said(turn)
                self.counts["asked twice"] += len(turn.questions) > 1


class Deploys(Shop):
    """Rolling restarts. Every turn must complete."""

    async def run(self):
        await self.trade_through(self.restart_in_turn, most_idle_seconds=20)
        assert self.counts["moves after shutdown"] and not self.counts["asked twice"]
        assert self.counts["completed"] == next(self.orders)

    async def restart_in_turn(self):
        ends_at = time.monotonic() + self.options.seconds
        for port in cycle(self.fleet.ports):
            await asyncio.sleep(2)
            await self.fleet.replace(port, signal.SIGTERM)
            self.counts["restarts"] += 1
            # In a short soak, every restart so far may have found its worker idle.
            if time.monotonic() > ends_at and self.counts["moves after shutdown"]:
                return


class Kills(Shop):
    """No payment may be made twice, and no turn be left open."""

    async def run(self):
        await self.trade_through(self.kill_at_random, most_idle_seconds=1)
        assert self.counts["moves after worker_lost"]
        assert self.counts["completed"] + self.counts["worker_lost"] == next(self.orders)

    async def kill_at_random(self):
        for _ in range(self.options.times):
            await asyncio.sleep(self.random.uniform(0, 0.8))
            await self.fleet.replace()
            self.counts["kills"] += 1


class Takeovers(Shop):
    """How long a page waits from the signal to the first token of another worker."""

    async def run(self):
        for sent in (signal.SIGTERM, signal.SIGKILL):
            seconds = [await self.time(sent) for _ in range(self.options.times)]
            print(f"{sent.name}: median {median(seconds):.2f} s, at most {max(seconds):.2f} s")

    async def time(self, sent):
        order, port = f"order{next(self.orders)}", self.random.choice(self.fleet.ports)
        async with asyncio.timeout(120), self.customer(order) as customer:
            await customer.post("messages", {"text": f"{order} 999"}, f"http://127.0.0.1:{port}")
            await customer.until("token")
            await asyncio.sleep(self.random.uniform(0, min(self.fleet.lease / 4, 5)))
            started = time.monotonic()
            replacing = asyncio.create_task(self.fleet.replace(port, sent))
            await customer.until("run_start")
            await customer.until("token")
            seconds = time.monotonic() - started
            await customer.post("cancel", {})
            await replacing
        return seconds
