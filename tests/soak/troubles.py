"""Users who chat through trouble.

In the first half, channels are damaged, the store fills up and all readers reconnect at once. No
other channel's turn may fail. In the second, workers are suspended and killed. At the end every
reader must have seen exactly what the log holds, and each agent must recall its transcript.
"""

import asyncio
import random
import time
from collections import Counter

from tests.soak.chats import Chat
from tests.support.tampering import DAMAGE
from tests.support.worker import checkpointer
from thinkwire import Hub


class Troubles:
    def __init__(self, fleet, options):
        self.fleet = fleet
        self.seconds = options.seconds
        self.random = random.Random(options.seed)
        self.counts = Counter()
        self.chats = [self.new_chat(f"chat-{n}") for n in range(options.chats)]

    def new_chat(self, channel):
        return Chat(channel, self.fleet, self.random, self.counts)

    async def run(self):
        async with (
            asyncio.timeout(self.seconds + 180),
            Hub(self.fleet.store, lease=self.fleet.lease) as hub,
            checkpointer(self.fleet.threads) as saver,
            asyncio.TaskGroup() as group,
        ):
            readers = [group.create_task(chat.read()) for chat in self.chats]
            await self.talk_through(self.trouble_in_the_store, hub, saver)
            assert self.counts.keys().isdisjoint(["worker_lost", "agent_error"]), self.counts
            await self.talk_through(self.trouble_with_workers, hub, saver)
            for reader in readers:
                reader.cancel()

    async def talk_through(self, trouble, hub, saver):
        self.counts.clear()
        is_over = asyncio.Event()
        ends_at = time.monotonic() + self.seconds / 2
        async with asyncio.TaskGroup() as group:
            for chat in self.chats:
                group.create_task(chat.talk(is_over))
            while time.monotonic() < ends_at:
                await trouble()
            is_over.set()
        await asyncio.gather(*(chat.verify(hub, saver) for chat in self.chats))
        print(trouble.__name__, dict(self.counts), flush=True)
        assert self.counts["completed"]

    async def trouble_in_the_store(self):
        await asyncio.gather(*map(self.damage_a_channel, DAMAGE.values()))
        await asyncio.gather(*(chat.reload() for chat in self.chats))
        self.counts["storms"] += 1
        await asyncio.sleep(3)
        await self.fill_the_store()

    async def damage_a_channel(self, damage):
        victim = self.new_chat(f"victim-{self.random.getrandbits(32)}")
        assert (await victim.request("POST", "/messages", {"text": "count 80"})).is_success
        await asyncio.sleep(0.5)
        await asyncio.to_thread(damage, self.fleet.store, victim.channel)
        await asyncio.sleep(2)
        assert (await victim.request("DELETE")).is_success
        assert (await victim.request("GET")).json()["runs"] == []
        self.counts["damaged"] += 1

    async def fill_the_store(self):
        async with self.fleet.full_store():
            await asyncio.sleep(self.fleet.lease * 1.5)
            for chat in self.random.sample(self.chats, 5):
                assert (await chat.request("GET")).is_success
                deleted = await chat.request("DELETE")
                # Only Redis promises to take a delete while it is full.
                if deleted.status_code == 503 and not self.fleet.store.startswith("redis"):
                    await asyncio.sleep(1)
                    deleted = await chat.request("DELETE")
                deleted.raise_for_status()
        self.counts["fills"] += 1

    async def trouble_with_workers(self):
        await asyncio.sleep(2)
        await self.fleet.suspend_one(self.fleet.lease * 1.5)
        self.counts["suspensions"] += 1
        for _ in range(2):
            await asyncio.sleep(self.random.uniform(1, 3))
            await self.fleet.replace()
            self.counts["kills"] += 1
