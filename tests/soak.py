"""A bounded soak: workers on one store, with random disconnects, stops and kills.

    python -m tests.soak sqlite:///soak.db

It fails unless every run ends and every reader saw exactly what the log holds.
"""

import argparse
import asyncio
import random
import secrets
import time
from collections import Counter
from contextlib import ExitStack, suppress

import httpx
from httpx_sse import aconnect_sse

from tests.support.logs import logged, of
from tests.support.servers import client_for, free_port, uvicorn_process
from thinkwire import Hub
from thinkwire.events import Delta, decode, encode

LEASE = 4


def flattened(events):
    """The events without their cursors, and deltas by character, since merging may differ."""
    flat = []
    for event in events:
        event.cursor = None
        is_delta = isinstance(event, Delta)
        flat += [(event.step_id, char) for char in event.text] if is_delta else [encode(event)]
    return flat


class Soak:
    def __init__(self, options):
        self.options = options
        self.random = random.Random(options.seed)
        self.ports = [free_port() for _ in range(options.workers)]
        self.stacks = {port: ExitStack() for port in self.ports}
        self.counts = Counter()

    def start_worker(self, port):
        env = {"STORE": self.options.store, "LEASE": str(LEASE)}
        self.stacks[port].enter_context(
            uvicorn_process("tests.support.worker:app", port=port, env=env)
        )

    def url(self, channel, route):
        return f"http://127.0.0.1:{self.random.choice(self.ports)}/channels/{channel}/{route}"

    async def kill_workers(self):
        while time.monotonic() + 4 < self.ends_at:
            await asyncio.sleep(self.random.uniform(2, 4))
            port = self.random.choice(self.ports)
            self.stacks[port].close()
            self.counts["kills"] += 1
            await asyncio.to_thread(self.start_worker, port)

    async def talk(self, channel):
        while time.monotonic() < self.ends_at:
            await asyncio.sleep(self.random.uniform(0, 4))
            route, body = "messages", {"text": f"count {self.random.randint(1, 80)}"}
            if self.random.random() < 0.25:
                route, body = "cancel", {}
            with suppress(httpx.TransportError):
                async with client_for("") as client:
                    response = await client.post(self.url(channel, route), json=body)
                assert response.status_code in (202, 409), response.text

    async def read(self, channel, events):
        cursor = "0"
        async with client_for("") as client:
            while True:
                self.counts["connections"] += 1
                url, headers = self.url(channel, "events"), {"Last-Event-ID": cursor}
                with suppress(httpx.TransportError, TimeoutError):
                    async with (
                        asyncio.timeout(self.random.uniform(0.2, 8)),
                        aconnect_sse(client, "GET", url, headers=headers) as source,
                    ):
                        async for frame in source.aiter_sse():
                            if frame.data:
                                events.append(decode(frame.data.encode()))
                                cursor = frame.id
                await asyncio.sleep(0.1)

    async def verify(self, hub, channel, seen):
        while any(run.status == "running" for run in (await hub.transcript(channel)).runs):
            await asyncio.sleep(0.5)
        stored = await logged(hub, channel)
        while len(of(seen, "run_end")) < len(of(stored, "run_end")):
            await asyncio.sleep(0.2)
        assert flattened(seen) == flattened(stored), channel
        for run in (await hub.transcript(channel)).runs:
            self.counts[run.error.code if run.error else run.status] += 1
            written = "".join(step.text or "" for step in run.steps)
            assert "".join(f"{n} " for n in range(80)).startswith(written), written
            assert run.answer in (None, written)

    async def run(self):
        prefix = secrets.token_hex(3)
        seen = {f"{prefix}-{n}": [] for n in range(self.options.chats)}
        self.ends_at = time.monotonic() + self.options.seconds
        async with (
            asyncio.timeout(self.options.seconds + 90),
            Hub(self.options.store, lease=LEASE) as hub,
            asyncio.TaskGroup() as group,
        ):
            readers = [group.create_task(self.read(*chat)) for chat in seen.items()]
            await asyncio.gather(self.kill_workers(), *map(self.talk, seen))
            await asyncio.gather(*(self.verify(hub, *chat) for chat in seen.items()))
            for reader in readers:
                reader.cancel()
        assert self.counts["completed"] and self.counts["kills"]
        print(dict(self.counts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="a SQLite URL, or that of a Redis on this machine")
    for name, default in {"workers": 3, "chats": 300, "seconds": 60, "seed": 1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    soak = Soak(parser.parse_args())
    with ExitStack() as everything:
        for port, stack in soak.stacks.items():
            everything.enter_context(stack)
            soak.start_worker(port)
        asyncio.run(soak.run())


if __name__ == "__main__":
    main()
