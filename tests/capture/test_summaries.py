"""A `ToolView.summary` is the user's code, and a slow one makes only its own step late."""

import asyncio
import threading

import pytest
from langchain_core.tools import tool

from tests.support.agents import HI, agent, search, versions
from tests.support.logs import arrival, eventually, logged, of, text
from thinkwire import Guardrails, RunCancelled, ToolView
from thinkwire.testing import ScriptedChatModel, call


@pytest.fixture
def slow(make_hub):
    """A hub whose summary of `search` lasts until it is released."""

    def summary(result):
        hub.entered.set()
        return hub.release.wait(20) and result.upper()

    hub = make_hub(tools={"search": ToolView(summary=summary)})
    hub.entered, hub.release = threading.Event(), threading.Event()
    yield hub
    hub.release.set()


def two_tools():
    return agent([[call("search", query="q"), call("versions")], "Done."], [search, versions])


async def test_other_steps_channels_and_timers_go_on(slow, invoke):
    calling = asyncio.create_task(invoke(slow, two_tools(), HI))
    await eventually(slow.entered.is_set)
    assert (await arrival(slow, "tool_end")).result is None
    model, limit = ScriptedChatModel([["a", "b", 60]]), Guardrails(max_duration=0.3)
    other = await slow.start("other", model, "hi", guardrails=limit)
    assert (await asyncio.wait_for(other.wait(), 10)).status == "aborted"
    assert text(await logged(slow, "other")) == "ab" and not calling.done()
    slow.release.set()
    await calling
    assert of(await logged(slow), "tool_end")[1].result == "FOUND Q"


async def test_a_stop_does_not_wait_for_it(slow):
    run = await slow.start("c", two_tools(), HI)
    await eventually(slow.entered.is_set)
    await slow.cancel("c")
    assert (await asyncio.wait_for(run.wait(), 10)).status == "cancelled"
    before = await logged(slow)
    slow.release.set()
    await asyncio.sleep(0.1)
    assert await logged(slow) == before


async def test_no_timer_waits_for_a_channels_lock(make_hub):
    hub, release, entered = make_hub(detail="results"), threading.Event(), threading.Event()

    class Lazy(dict):
        def items(self):
            entered.set()
            release.wait(20)
            return super().items()

    def job():
        with pytest.raises(RunCancelled), hub.run("c"):
            tool("fetch", description="d")(lambda: Lazy(a=1)).invoke({})

    working = asyncio.create_task(asyncio.to_thread(job))
    await eventually(entered.is_set)
    await hub.cancel("c")
    limit = Guardrails(max_duration=0.1)
    other = await hub.start("other", ScriptedChatModel([[60]]), "hi", guardrails=limit)
    assert (await asyncio.wait_for(other.wait(), 10)).status == "aborted"
    release.set()
    await working
