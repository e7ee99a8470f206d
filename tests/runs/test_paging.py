"""A conversation, a page at a time."""

import random
from contextlib import AsyncExitStack

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

from tests.support.agents import HI, agent, hang, pipeline
from tests.support.logs import arrival
from tests.support.servers import listening, send, serving
from thinkwire import allow_all, create_app, progress
from thinkwire.log.log import Log
from thinkwire.stores import MemoryStore
from thinkwire.testing import call


async def pages_of(hub, last):
    pages = [await hub.transcript("c", last=last)]
    while pages[0].earlier:
        pages.insert(0, await hub.transcript("c", last=last, before=pages[0].earlier))
    return pages


async def chatter(hub, count):
    for number in range(count):
        async with hub.run("c", message=str(number)):
            progress("Thinking")


@pytest.mark.parametrize("seed", range(8))
async def test_the_pages_add_up_to_the_transcript(hub, seed):
    def maybe_ask(state):
        asks = state["messages"][-1].text == "ask"
        return {"messages": [("ai", interrupt("Sure?") if asks else "Fine.")]}

    async def say(text, **fields):
        async with listening(client, cursor=(await hub.transcript("c")).cursor) as stream:
            await send(client, text, **fields)
            await stream.until("run_end")

    chance, graph = random.Random(seed), pipeline(InMemorySaver(), reply=maybe_ask)
    app = create_app(hub, graph, authorize=allow_all)
    async with serving(app) as client, AsyncExitStack() as jobs:
        for _ in range(40):
            runs = (await hub.transcript("c")).runs
            turns = [run for run in runs if run.message]
            asked = [q for run in runs for q in run.questions if not q.outcome]
            act = chance.choice(
                ["hi", "hi", "ask", "answer", "rate", "edit", "job", "noise", "end"]
            )
            if act in ("hi", "ask"):
                await say(act)
            elif act == "answer" and asked:
                async with listening(client, cursor=(await hub.transcript("c")).cursor) as stream:
                    await hub.answer("c", asked[0].id, "Yes.")
                    await stream.until("run_end")
            elif act == "rate" and runs:
                await hub.feedback("c", chance.choice(runs).id, chance.choice([1, -1, None]))
            elif act == "edit" and turns:
                await say("hi", replaces=chance.choice(turns[-3:]).message.id)
            elif act == "job":
                await jobs.enter_async_context(hub.run("c", name="Job"))
            elif act == "noise":
                async with hub.run("c"):
                    for number in range(chance.randrange(400)):
                        progress(str(number))
            elif act == "end":
                await jobs.aclose()
            whole, pages = await hub.transcript("c"), await pages_of(hub, chance.randint(1, 4))
            assert [run for page in pages for run in page.runs] == whole.runs
            assert pages[0].runs or not whole.runs
            assert pages[-1].cursor == whole.cursor


async def test_the_newest_page_has_whatever_still_runs_or_waits(hub):
    graph = agent([call("hang")] * 3, [hang])
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        async with hub.run("c", name="Job") as job:
            await chatter(hub, 3)
            assert (await hub.transcript("c", last=1)).runs[0].id == job.id
        await send(client, "first")
        await arrival(hub, "tool_start")
        await send(client, "second", when_busy="queue")
        async with hub.run("c", name="Another"):
            pass
        page = (await client.get("/channels/c?last=1")).json()
        assert [run["status"] for run in page["runs"]] == ["running", "completed"]
        assert [message["text"] for message in page["queued"]] == ["second"]
        await hub.cancel("c")


async def test_a_page_reads_no_more_of_a_long_conversation_than_of_a_short(hub, monkeypatch):
    async def counted(self, read):
        page, state = await real(self, read)
        entries.extend(page.entries)
        return page, state

    real, counts = Log.read, []
    monkeypatch.setattr(Log, "read", counted)
    for turns in (100, 900):
        entries = []
        await chatter(hub, turns)
        entries.clear()
        page = await hub.transcript("c", last=20)
        await hub.feedback("c", page.runs[-1].id, 1)
        assert [run.message.text for run in page.runs] == list(map(str, range(turns - 20, turns)))
        counts.append(len(entries))
    assert counts[0] == counts[1]


async def test_paging_works_on_every_store(make_hub, store_url):
    hub = make_hub(store_url)
    await chatter(hub, 120)
    first = (await hub.transcript("c")).runs[0]
    await hub.feedback("c", first.id, -1, "Wrong")
    pages = await pages_of(hub, 50)
    assert [len(page.runs) for page in pages] == [20, 50, 50]
    assert pages[0].runs[0].feedback.comment == "Wrong"


async def test_the_pages_of_a_trimmed_log_end_where_it_begins(make_hub):
    hub = make_hub(MemoryStore(max_bytes=60_000))
    await chatter(hub, 400)
    whole = await hub.transcript("c")
    assert len(whole.runs) < 400
    assert [run for page in await pages_of(hub, 7) for run in page.runs] == whole.runs


@pytest.mark.parametrize(
    "query", ["last=0", "last=x", "last=", "before=0", "last=1&before=ab-1", "last=1&before=x"]
)
async def test_a_bad_page_is_refused(hub, query):
    await (await hub.start("c", agent(["ok"]), HI)).wait()
    async with serving(create_app(hub, authorize=allow_all)) as client:
        response = await client.get(f"/channels/c?{query}")
        assert (await client.get("/channels/empty?last=5")).json()["runs"] == []
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid_page")
