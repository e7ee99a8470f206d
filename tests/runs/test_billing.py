"""`on_event`, and the usage that it can bill, and the trace that explains it."""

import asyncio
import threading
from uuid import uuid4

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler

from examples import budget
from tests.support.agents import HI, agent
from tests.support.logs import arrival, eventually, logged, of
from tests.support.servers import serving
from thinkwire.events import Usage
from thinkwire.testing import ScriptedChatModel


async def test_each_stored_event_but_deltas_is_told_once_by_the_worker_that_stored_it(
    make_hub, store_url
):
    told = {"owner": [], "other": []}
    owner, other = (
        make_hub(store_url, on_event=lambda *call, name=name: told[name].append(call))
        for name in told
    )
    run = await owner.start("c", agent(["One two."]), HI, user="a/b ü")
    await run.wait()
    stored = [event for event in await logged(other, user="a/b ü") if event.type != "token"]
    await owner.aclose()
    assert told == {"owner": [(event, "c", "a/b ü") for event in stored], "other": []}


async def test_an_async_hook_runs_on_the_apps_loop_and_has_caught_up_after_aclose(make_hub):
    told = []

    async def on_event(event, channel_id, user):
        await asyncio.sleep(0.02)
        told.append((event.type, user, asyncio.get_running_loop()))

    async with make_hub(on_event=on_event) as hub, hub.run("c"):
        pass
    loop = asyncio.get_running_loop()
    assert told == [("run_start", None, loop), ("run_end", None, loop)]


def test_an_async_hook_works_in_a_program_with_no_loop(make_hub):
    told = []

    async def on_event(event, *_):
        told.append(event.type)

    hub = make_hub(on_event=on_event)
    with hub.run("c"):
        pass
    hub.close()
    assert told == ["run_start", "run_end"]


@pytest.mark.provokes_a_fault
async def test_a_hook_that_hangs_or_raises_holds_up_no_run(make_hub, caplog):
    release = threading.Event()

    def on_event(*_):
        release.wait(10)
        raise OSError("Billing is down.")

    hub = make_hub(on_event=on_event)
    run = await hub.start("c", agent(["Hi."]), HI)
    assert (await asyncio.wait_for(run.wait(), 5)).answer == "Hi."
    release.set()
    await eventually(lambda: "on_event failed on a run_end" in caplog.text)


@pytest.mark.parametrize(
    "details",
    [
        {"cache_read": 40, "cache_creation": 10},
        {"flex_cache_read": 40, "flex": 60, "cache_creation": 10},
        {"cache_read": 40, "cache_creation": 0, "ephemeral_1h_input_tokens": 10},
    ],
)
async def test_cache_and_reasoning_tokens_are_counted(hub, details):
    usage = {"input_tokens": 100, "output_tokens": 9, "total_tokens": 109}
    usage |= {"input_token_details": details, "output_token_details": {"reasoning": 5}}
    graph = agent(lambda _: AIMessage("Hi.", usage_metadata=usage))
    async with hub.run("c"):
        await graph.ainvoke(HI)
        await graph.ainvoke(HI)
    assert (await logged(hub))[-1].usage == Usage(200, 18, 218, 80, 20, 10)


@pytest.mark.parametrize("last", [60, OSError(), ""], ids=["stopped", "failed", "unreported"])
async def test_a_call_with_no_report_is_estimated(hub, last):
    run = await hub.start("c", agent([["four" * 50, last]], system_prompt="four" * 100), HI)
    await arrival(hub, "token")
    if last == 60:
        await hub.cancel("c")
    usage = (await run.wait()).usage
    assert usage.estimated and usage == of(await logged(hub), "llm_end")[0].usage
    assert 100 <= usage.input_tokens < 120 and 50 <= usage.output_tokens < 55


async def test_a_call_that_fails_at_once_costs_nothing(hub):
    assert (await (await hub.start("c", agent([OSError()]), HI)).wait()).usage is None


async def test_a_reply_from_the_cache_costs_nothing(hub):
    usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
    model = ScriptedChatModel([AIMessage("Hi.", usage_metadata=usage)], cache=InMemoryCache())
    ends = [await (await hub.start("c", model, "hi")).wait() for _ in range(2)]
    assert [(end.answer, end.usage) for end in ends] == [("Hi.", Usage(9, 1, 10)), ("Hi.", None)]


async def test_a_job_with_a_loop_of_its_own_leaves_the_hook_on_the_apps(make_hub):
    async def on_event(*_):
        loops.append(asyncio.get_running_loop())

    async def job():
        async with hub.run("c"):
            pass

    loops, hub = [], make_hub(on_event=on_event)
    await job()
    await asyncio.to_thread(asyncio.run, job())
    await hub.aclose()
    assert loops == [asyncio.get_running_loop()] * 4


async def test_the_budget_example():
    async with budget.hub, serving(budget.app) as client:
        statuses = []
        for channel in "abc":
            before = budget.spent.total()
            response = await client.post(f"/channels/{channel}/messages", json={"text": "hi"})
            statuses.append(response.status_code)
            if response.is_success:
                await eventually(lambda before=before: budget.spent.total() > before)
        client.cookies.clear()
        assert (await client.post("/channels/a/messages", json={"text": "hi"})).is_success
    assert statuses == [202, 202, 402] and "today's budget" in response.text


@pytest.mark.parametrize("own_id", [None, uuid4()], ids=["ours", "the app's own"])
async def test_a_turn_and_its_trace_name_each_other(hub, own_id):
    tracer = RunCollectorCallbackHandler()
    config = {"callbacks": [tracer], "run_id": own_id}
    run = await hub.start("c", agent(["Hi."]), HI, config=config)
    await run.wait()
    [trace], [turn] = tracer.traced_runs, (await hub.transcript("c")).runs
    assert turn.trace_id == str(trace.id) == str(own_id or trace.id)
    assert trace.metadata["thinkwire_run_id"] == run.id
