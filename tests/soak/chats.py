"""One user of the soak, who talks, stops, deletes and reloads on whichever worker is at hand."""

import asyncio
import time
from contextlib import suppress

import httpx
from httpx_sse import aconnect_sse

from tests.support.logs import logged, of
from tests.support.servers import client_for
from thinkwire.events import Delta, decode, encode

COUNTING = "".join(f"{n} " for n in range(80))


def flattened(events):
    """The events without their cursors, and deltas by character, since merging may differ."""
    flat = []
    withdrawn = {event.step_id for event in of(events, "withdrawn")}
    for event in events:
        if event.type in ("token", "reply") and event.step_id in withdrawn:
            continue  # Only those who were reading at the time have it.
        event.cursor = None
        is_delta = isinstance(event, Delta)
        flat += [(event.step_id, char) for char in event.text] if is_delta else [encode(event)]
    return flat


def is_live(run):
    return run.status == "running" or run.interrupted


class Chat:
    def __init__(self, channel, fleet, random, counts):
        self.channel = channel
        self._fleet = fleet
        self._random = random
        self._counts = counts
        self._seen = []
        self._counted = set()
        self._connection = None

    def _url(self, route):
        return f"{self._fleet.any_url()}/channels/{self.channel}{route}"

    async def request(self, method, route="", body=None):
        async with client_for("") as client:
            return await client.request(method, self._url(route), json=body, timeout=60)

    async def talk(self, is_over):
        while True:
            await asyncio.sleep(self._random.uniform(0, 12))
            if is_over.is_set():
                return
            text = f"count {self._random.randint(1, 80)} {self._random.getrandbits(32)}"
            actions = [("POST", "/messages", {"text": text}), ("POST", "/cancel", {}), ("DELETE",)]
            [action] = self._random.choices(actions, [15, 4, 1])
            asked_at = time.monotonic()
            with suppress(httpx.TransportError):
                response = await self.request(*action)
                allowed = (202, 204, 409, *([503] if asked_at < self._fleet.full_until else []))
                assert response.status_code in allowed, (action, response.text)

    async def reload(self):
        with suppress(RuntimeError):  # It is between two connections.
            self._connection.reschedule(0)
        assert (await self.request("GET")).is_success

    async def read(self):
        cursor = "0"
        async with client_for("") as client:
            while True:
                self._counts["connections"] += 1
                self._connection = asyncio.timeout(self._random.uniform(0.2, 16))
                headers = {"Last-Event-ID": cursor}
                with suppress(httpx.TransportError, TimeoutError):
                    async with (
                        self._connection,
                        aconnect_sse(client, "GET", self._url("/events"), headers=headers) as sse,
                    ):
                        assert sse.response.status_code == 200
                        async for frame in sse.aiter_sse():
                            if frame.data:
                                self._see(decode(frame.data.encode()))
                                cursor = frame.id
                await asyncio.sleep(0.1)

    def _see(self, event):
        if event.type == "reset":
            self._seen.clear()
        else:
            self._seen.append(event)

    async def verify(self, hub, saver):
        while any(is_live(run) for run in (await hub.transcript(self.channel)).runs):
            await asyncio.sleep(0.5)
        stored = await logged(hub, self.channel)
        ends = [end.run_id for end in of(stored, "run_end")]
        while [end.run_id for end in of(self._seen, "run_end")] != ends:
            await asyncio.sleep(0.2)
        assert flattened(self._seen) == flattened(stored), self.channel

        runs = (await hub.transcript(self.channel)).runs
        for run in runs:
            written = "".join(step.text or "" for step in run.steps)
            assert COUNTING.startswith(written), written
            assert run.answer in (None, written)
            if run.id not in self._counted:
                self._counted.add(run.id)
                self._counts[run.error.code if run.error else run.status] += 1
        self._verify_memory(runs, await saver.aget({"configurable": {"thread_id": self.channel}}))

    def _verify_memory(self, runs, checkpoint):
        """What a turn that was cut short has left unsaved, the next one that completes adds."""
        messages = checkpoint["channel_values"].get("messages", []) if checkpoint else []
        recalled = [message.text for message in messages]
        shown, certain = [], 0
        for run in runs:
            shown += [run.message.text, *(step.text for step in run.steps if step.text)]
            certain = len(shown) if run.status == "completed" else certain
        assert recalled == shown[: max(len(recalled), certain)], (self.channel, recalled, shown)
