"""Long conversations, feedback, billing and users' data, at one size and at a larger one."""

import shutil
import tempfile
import time
from functools import partial
from statistics import median
from typing import Any

from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from playwright.async_api import async_playwright

from benchmarks.browser import OPENED
from benchmarks.figures import Row, growth_row, ratio, timed
from benchmarks.workload import as_input, conversation, make_agent
from tests.browser.showcase import MARKDOWN
from tests.support.servers import serving
from thinkwire import Hub, allow_all, create_app
from thinkwire.testing import ScriptedChatModel


async def _converse(hub: Hub, channel: str, turns: int, user: str | None = None) -> None:
    model = ScriptedChatModel(lambda _: [MARKDOWN], keep_prompts=False)
    for _ in range(turns):
        async with hub.run(channel, user=user, message="How do I fix it?"):
            await model.ainvoke("hi")


async def last_turns(scale: float) -> list[Row]:
    channels = {"100": 100, "10,000": 10_000}
    route, rating, page = ({name: [] for name in channels} for _ in range(3))
    with tempfile.TemporaryDirectory() as folder:
        hub = Hub(f"sqlite:///{folder}/chat.db")
        for turns in channels.values():
            await _converse(hub, str(turns), turns)
        app = create_app(hub, RunnableLambda(str), authorize=allow_all, input=lambda *_: "")
        async with hub, serving(app) as client, async_playwright() as playwright:
            chromium = await playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            tab = await chromium.new_page()
            for name, turns in list(channels.items()) * max(int(25 * scale), 3):
                path = f"/channels/{turns}"
                latest = (await client.get(f"{path}?last=1")).json()["runs"][0]["id"]
                thumb = {"run_id": latest, "score": 1}
                route[name].append(await timed(partial(client.get, f"{path}?last=20")))
                rate = partial(client.post, f"{path}/feedback", json=thumb)
                rating[name].append(await timed(rate, 1))
                await tab.goto(f"{client.base_url}/?c={turns}", wait_until="commit")
                page[name].append(await tab.evaluate(OPENED, 20))
                await tab.goto("about:blank")
            await chromium.close()
    return [
        (
            f"{what} of 10,000 turns / of 100",
            "at most 2",
            f"{ratio(s, '10,000', '100')}; {median(s['10,000']):.1f} ms",
        )
        for what, s in [
            ("The route, for the last 20", route),
            ("The page, for the last 20", page),
            ("Rating the last", rating),
        ]
    ]


async def _with_on_event() -> Row:
    async def bill(*_: Any) -> None:
        pass

    agent = make_agent()
    hubs = {"with": Hub("memory://", on_event=bill), "without": Hub("memory://")}
    costs: dict[str, list[float]] = {name: [] for name in hubs}
    for name, hub in list(hubs.items()) * 15:
        before = time.process_time()
        for _ in range(5):
            await (await hub.start("c", agent, as_input("300 0 0"))).wait()
        await hub.aclose()
        costs[name].append(time.process_time() - before)
    return "CPU of a 300-token turn, with an async `on_event` / without", ratio(costs, *hubs), ""


async def users_data(scale: float) -> list[Row]:
    exports, erasures, adoptions = [], [], []
    agent = make_agent(checkpointer=InMemorySaver())
    with tempfile.TemporaryDirectory() as folder:
        async with Hub(f"sqlite:///{folder}/chat.db") as hub:
            for size in (100, 1000):
                for number in range(size):
                    await _converse(hub, f"c{number}", 3, "ann")
                exports.append(await timed(lambda: hub.export(user="ann"), 3))
                erasures.append(await timed(lambda: hub.erase(agent, user="ann"), 1))
                thread = {"configurable": {"thread_id": str(size)}}
                await agent.ainvoke(as_input("1 0 0", conversation(size)), thread)
                adoptions.append(await timed(lambda n=size: hub.adopt(str(n), agent), 1))
    return [
        growth_row("Exporting a user with 100 and 1,000 conversations (SQLite)", *exports),
        growth_row("Erasing them", *erasures),
        growth_row("Adopting a thread of 100 and 1,000 turns", *adoptions),
        await _with_on_event(),
    ]
