"""The three ways to feed a channel."""

import asyncio
import gc
import multiprocessing

import pytest
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.tools import tool

from tests.support.agents import HI, agent, search, versions
from tests.support.logs import arrival, kinds, logged, of, one, outline, text
from tests.support.providers import completion, openai, provider
from thinkwire import ChannelBusy, Hub
from thinkwire.testing import ScriptedChatModel, call


def two_tools():
    return agent([[call("search", query="vpn"), call("versions")], "All done."], [search, versions])


async def test_a_two_tool_turn_is_eleven_events(hub, invoke):
    await invoke(hub, two_tools(), HI)
    events = await logged(hub)
    assert len(kinds(events)) == 11
    assert sorted(outline(events)) == ["llm", "llm", "search", "versions"]
    assert text(events) == events[-1].answer == "All done."


async def test_the_handler_alone_makes_a_model_stream(hub, invoke):
    async def tokens():
        seen = []
        async for event in hub.events("c"):
            seen += [event.text] if event.type == "token" else []
            if event.type == "run_end":
                return seen
        return None

    reading = asyncio.create_task(tokens())
    await invoke(hub, agent(ScriptedChatModel(["one two three"], delay=0.1)), HI)
    assert await reading == ["one", " two", " three"]
    assert isinstance(hub.handler("c"), AsyncCallbackHandler)


async def test_the_real_openai_class_streams_too(hub, invoke):
    with provider(completion("Hel", "lo"), pause=0.05) as server:
        calling = asyncio.create_task(invoke(hub, openai(server), "hi"))
        assert (await arrival(hub, "token")).text == "Hel"
        assert (await calling).content == text(await logged(hub)) == "Hello"
    assert server.requests[0]["stream"] is True


async def test_without_stream_tokens_the_text_comes_whole(make_hub, invoke):
    hub = make_hub(stream_tokens=False)
    calling = asyncio.create_task(invoke(hub, ScriptedChatModel(["a b c"], delay=0.05), "hi"))
    assert (await arrival(hub, "token")).text == "a b c"
    await calling


async def test_a_reused_handler_makes_a_run_per_call(hub, invoke):
    handler = hub.handler("c")
    for reply in ("one", "two"):
        await invoke(hub, ScriptedChatModel([reply]), "hi", callbacks=[handler])
    assert [end.answer for end in of(await logged(hub), "run_end")] == ["one", "two"]


async def test_every_call_in_a_sync_block_is_one_run(hub):
    def job():
        with hub.run("c", name="nightly") as run:
            ScriptedChatModel(["first"]).invoke("hi")
            two_tools().invoke(HI, run.config)
        ScriptedChatModel(["outside"]).invoke("hi")
        return run

    run = await asyncio.to_thread(job)
    events = await logged(hub)
    assert (events[0].run_id, events[0].name) == (run.id, "nightly")
    assert outline(events)[:3] == ["llm", "LangGraph", "LangGraph/llm"]
    assert (text(events), one(events, "run_end").answer) == ("firstAll done.", "All done.")


async def test_an_async_block_fails_with_its_exception(hub):
    with pytest.raises(KeyError):
        async with hub.run("c", message="hi"):
            await ScriptedChatModel(["first"]).ainvoke("hi")
            raise KeyError("MARK")
    events = await logged(hub)
    assert events[0].message.text == "hi"
    assert (events[-1].status, events[-1].answer) == ("failed", None)


async def test_a_background_turn_is_exclusive_and_other_runs_are_not(hub):
    run = await hub.start("c", agent([["slow", 0.2]]), HI, message="hi")
    with pytest.raises(ChannelBusy):
        await hub.start("c", two_tools(), HI)
    with pytest.raises(ChannelBusy):
        async with hub.run("c", message="again"):
            pass
    async with hub.run("c"):
        await ScriptedChatModel(["aside"]).ainvoke("hi")
    assert (await run.wait()).answer == "slow"
    assert (await (await hub.start("c", two_tools(), HI)).wait()).status == "completed"
    assert len(of(await logged(hub), "run_end")) == 3


async def test_a_turn_started_inside_a_run_is_no_part_of_it(hub):
    @tool
    async def delegate() -> str:
        """Start a turn elsewhere."""
        return (await (await hub.start("other", agent(["private"]), HI)).wait()).status

    async with hub.run("c"):
        await delegate.ainvoke({})
    assert outline(await logged(hub)) == ["delegate"]
    assert text(await logged(hub, "other")) == "private"


async def test_a_turn_outlives_its_starter_and_its_waiter(hub):
    run = await hub.start("c", agent([[0.1, "done"]]), HI)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(run.wait(), 0.01)
    del run
    gc.collect()
    assert (await arrival(hub, "run_end")).answer == "done"


def test_a_hub_works_under_successive_event_loops(hub):
    async def turn():
        await (await hub.start("c", agent(["a b c"]), HI)).wait()
        return await logged(hub)

    asyncio.run(turn())
    assert text(asyncio.run(turn())) == "a b ca b c"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_hub_works_after_a_fork(hub):
    def turn():
        with hub.run("c", message="hi"):
            ScriptedChatModel(["a b c"]).invoke("hi")
        return text(asyncio.run(logged(hub)))

    turn()
    child = multiprocessing.get_context("fork").Process(target=lambda: exit(turn() != "a b ca b c"))
    child.start()
    child.join(20)
    child.kill()
    assert child.exitcode == 0
    assert turn() == "a b ca b c"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_turn_whose_loop_has_closed_frees_its_channel(make_hub):
    hub, loop = make_hub(lease=0.5), asyncio.new_event_loop()
    loop.run_until_complete(hub.start("c", ScriptedChatModel([[60]]), "hi"))
    loop.close()
    assert asyncio.run(arrival(hub, "run_end")).status == "cancelled"
    gc.collect()  # Python complains of the abandoned task here, and not in a later test.


async def test_a_name_may_be_a_jobs_id(hub):
    with hub.run("c", name=123):
        pass
    assert (await logged(hub))[0].name == "123"


async def test_a_consumer_that_stops_early_cancels_the_run(hub):
    stream = ScriptedChatModel(["a b c"]).stream("hi", {"callbacks": [hub.handler("c")]})
    next(stream)
    stream.close()
    assert (await logged(hub))[-1].status == "cancelled"


@pytest.mark.parametrize("channel", ["", "a/b", "a b", "é", "a\n", "x" * 129, 42, None])
def test_a_bad_channel_id_is_refused(hub, channel):
    with pytest.raises(ValueError, match="1 to 128"):
        hub.handler(channel)


def test_no_two_pairs_of_user_and_channel_share_a_thread(hub):
    users = [None, "a", "a/b", "a%2Fb", "a:b", "A", "é", "\ud800", "{a}", 1]
    threads = [hub.thread_id(c, user=user) for user in users for c in ("a", "b", "a:b", "b:a")]
    assert len(set(threads)) == len(threads)
    assert hub.thread_id("42") == "42"


@pytest.mark.parametrize(
    "option",
    [{"detail": "all"}, {"lease": 0}, {"ttl": "1h"}, {"max_turns": -1}, {"tools": {"a": 1}}],
)
def test_a_bad_option_is_named(option):
    with pytest.raises((ValueError, TypeError), match=next(iter(option))):
        Hub("memory://", **option)
