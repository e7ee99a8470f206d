"""Stop, delete, and their races."""

import asyncio
import gc
import itertools
import threading
import time
import tracemalloc
from contextlib import suppress

import pytest
from langchain.agents.middleware import ModelRetryMiddleware
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import HI, agent, call_then_echo, hang, pipeline, search, speaker
from tests.support.logs import arrival, eventually, live_runs, logged, of, one, stored_bytes, text
from tests.support.providers import completion, openai, provider
from tests.support.servers import listening, send, serving
from thinkwire import (
    ChannelBusy,
    Guardrails,
    QuestionClosed,
    RunCancelled,
    UnknownQuestion,
    aask,
    allow_all,
    create_app,
    make_ask_user,
)
from thinkwire.stores import MemoryStore
from thinkwire.testing import ScriptedChatModel, call

pytestmark = pytest.mark.near_and_far

THREAD = {"configurable": {"thread_id": "c"}}


def endless():
    return ScriptedChatModel(lambda _: ["x"] * 10_000, delay=0.005)


@pytest.mark.parametrize("sync", [False, True])
async def test_stop_hangs_up_on_the_provider(hub, sync):
    with provider(completion(*["x"] * 10_000), pause=0.005) as server:
        model = openai(server)
        run = await hub.start("c", pipeline(node=speaker(model) if sync else agent(model)), HI)
        await arrival(hub, "token")
        await hub.cancel("c")
        assert (await run.wait()).status == "cancelled"
        await eventually(server.hung_up.is_set, 5)


async def test_stop_keeps_the_text_closes_the_steps_and_frees_the_channel(hub):
    model = ScriptedChatModel([[*"12345", 60], "Next."])
    graph = pipeline(InMemorySaver(), outer=agent(model, middleware=[ModelRetryMiddleware()]))
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        async with listening(client) as stream:
            await send(client)
            while text(stream.events) != "12345":
                await stream.until("token")
            for _ in range(2):
                assert (await client.post("/channels/c/cancel", json={})).status_code == 202
            await stream.until("run_end")
            events = await logged(hub)
            await send(client)
            assert (await stream.until("run_end")).answer == "Next."
    assert text(events) == "12345"
    assert [event.status for event in events[-3:]] == ["cancelled"] * 3


async def test_the_turn_after_a_stop_in_a_tool_gets_a_valid_history(hub):
    model = ScriptedChatModel([[call("hang"), call("search", query="q")], "Next."])
    graph = agent(model, [hang, search], checkpointer=InMemorySaver())
    run = await hub.start("c", graph, HI)
    await arrival(hub, "tool_end")
    await asyncio.sleep(0.1)
    await hub.cancel("c")
    await run.wait()
    assert (await (await hub.start("c", graph, HI)).wait()).answer == "Next."
    assert [end.status for end in of(await logged(hub), "tool_end")] == ["ok", "cancelled"]
    _, _, interrupted, finished, _ = model.prompts[1]
    assert (interrupted.status, finished.text) == ("error", "found q")


async def test_a_call_with_only_the_handler_stops_at_its_next_callback(hub, invoke):
    handler = hub.handler("c")
    calling = asyncio.create_task(invoke(hub, agent(endless()), HI, callbacks=[handler]))
    await arrival(hub, "token")
    await hub.cancel("c")
    with pytest.raises(RunCancelled):
        await calling
    await invoke(hub, agent(["Again."]), HI, callbacks=[handler])
    assert [end.status for end in of(await logged(hub), "run_end")] == ["cancelled", "completed"]


async def test_an_async_block_is_interrupted_and_its_task_lives_on(hub):
    async def job():
        with pytest.raises(RunCancelled):
            async with hub.run("c", message="hi"):
                await hang.ainvoke({})
        await asyncio.sleep(0.1)
        return asyncio.current_task().cancelling()

    working = asyncio.create_task(job())
    await arrival(hub, "tool_start")
    await hub.cancel("c")
    assert await working == 0


async def test_a_sync_turn_keeps_the_channel_until_its_code_returns(hub):
    release = threading.Event()

    def job():
        with suppress(RunCancelled), hub.run("c", message="hi"):
            tool("wait", description="d")(lambda: release.wait()).invoke({})

    working = asyncio.create_task(asyncio.to_thread(job))
    await arrival(hub, "tool_start")
    await hub.cancel("c")
    assert (await arrival(hub, "tool_end")).status == "cancelled"
    with pytest.raises(ChannelBusy):
        await hub.start("c", agent(["x"]), HI)
    release.set()
    await working
    assert (await logged(hub))[-1].status == "cancelled"


async def test_a_thread_that_outlives_its_stopped_run_calls_no_model(hub):
    release, done, model = threading.Event(), threading.Event(), ScriptedChatModel(["late"])

    @tool
    def straggler() -> None:
        """Go on regardless."""
        release.wait()
        with suppress(RunCancelled):
            model.invoke("x")
        done.set()

    run = await hub.start("c", agent([call("straggler")], [straggler]), HI)
    await arrival(hub, "tool_start")
    await asyncio.sleep(0.05)
    await hub.cancel("c")
    await run.wait()
    release.set()
    await eventually(done.is_set)
    assert not model.prompts and one(await logged(hub), "run_end")


async def test_a_turn_stopped_before_its_first_step_still_ends(hub):
    run = await hub.start("c", agent(endless()), HI)
    await hub.cancel("c")
    assert (await run.wait()).status == "cancelled"


async def test_a_turn_is_stopped_in_its_first_step_on_a_loop_with_eager_tasks(make_hub):
    async def busy_then_idle(_):
        time.sleep(0.4)
        await asyncio.sleep(60)

    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)  # As hypercorn does.
    hub = make_hub(guardrails=Guardrails(max_duration=0.1))
    run = await hub.start("c", RunnableLambda(busy_then_idle), HI)
    assert (await asyncio.wait_for(run.wait(), 10)).error.code == "max_duration"


async def test_delete_erases_the_log_and_the_thread_for_good(hub):
    graph = agent(endless(), checkpointer=InMemorySaver())
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        await send(client, id="m1")
        await arrival(hub, "token")
        assert (await client.delete("/channels/c")).status_code == 204
        await asyncio.sleep(0.2)
        assert await stored_bytes(hub) == "" and not (await graph.aget_state(THREAD)).values
        await send(client, id="m1")
        await arrival(hub, "token")


async def test_delete_waits_for_code_that_could_still_write_a_checkpoint(hub):
    graph = pipeline(InMemorySaver(), slow=lambda _: time.sleep(0.3))

    def job():
        with suppress(RunCancelled), hub.run("c") as run:
            graph.invoke(HI, run.config)

    working = asyncio.create_task(asyncio.to_thread(job))
    await arrival(hub, "chain_start")
    await hub.delete("c", graph)
    await working
    assert await stored_bytes(hub) == "" and not graph.get_state(THREAD).values


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    "order", list(itertools.permutations(["answer", "expire", "cancel", "delete"]))
)
async def test_every_race_has_one_outcome(make_hub, order, at_once):
    store = MemoryStore()
    owner, other = make_hub(store), make_hub(store)
    script = call_then_echo(lambda: call("ask_user", question="Which?"))
    run = await owner.start("c", agent(script, [make_ask_user()]), HI)
    question_id = (await arrival(owner, "clarification_request")).question_id
    [live], accepted, entries = live_runs(owner), [], []
    write = store._write
    store._write = lambda w, by: (head := write(w, by)) and (entries.extend(w.entries) or head)

    async def act(action):
        if action == "answer":
            with suppress(QuestionClosed, UnknownQuestion):
                accepted.append(await other.answer("c", question_id, "yes"))
        elif action == "expire":
            live.questions.expire(question_id)
        else:
            await getattr(other, action)("c")

    if at_once:
        await asyncio.gather(*(asyncio.to_thread(asyncio.run, act(action)) for action in order))
    else:
        for action in order:
            await act(action)
    await run.wait()
    [resolved] = [entry for entry in entries if b"clarification_resolved" in entry]
    assert (b'"answered"' in resolved) == bool(accepted)
    assert at_once or bool(accepted) == (order[0] == "answer")
    assert sum(b'"run_end"' in entry for entry in entries) == 1
    assert await stored_bytes(owner) == ""


@pytest.mark.parametrize("cleanup", ["delete", "eviction"])
async def test_five_thousand_turns_leave_nothing_behind(make_hub, cleanup):
    hub = make_hub(MemoryStore(max_bytes=100_000 if cleanup == "eviction" else 2**30))
    model = ScriptedChatModel(lambda _: "a b", keep_prompts=False)

    async def unanswered(_):
        with suppress(Exception):
            await aask("Anyone?", timeout=0.001)

    async def turns(numbers):
        for n in numbers:
            runnable = model if n % 10 else RunnableLambda(unanswered)
            await (await hub.start(f"c{n}", runnable, "hi", message="hi")).wait()
            if cleanup == "delete":
                await hub.delete(f"c{n}")
        await asyncio.sleep(0.05)
        gc.collect()
        return len(asyncio.all_tasks()), threading.active_count(), len(gc.get_objects())

    tasks, threads, objects = await turns(range(-200, 0))
    await turns(range(4000))
    tracemalloc.start()
    after = await turns(range(4000, 5000))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert after[0] <= tasks and after[1] <= threads and after[2] < objects + 1000
    assert held < 500_000
