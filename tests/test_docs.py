"""The Python in the docs runs, and their links lead somewhere."""

import ast
import asyncio
import gc
import inspect
import re
import runpy

import pytest

from tests.support.agents import agent
from tests.support.logs import eventually
from tests.support.servers import ROOT, listening, reply, send, serving
from thinkwire.testing import ScriptedChatModel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.fixture
def run(hub, tmp_path, monkeypatch):
    """Runs a page's blocks in order, with the names that the docs take for granted."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", "postgresql://127.0.0.1/unused")
    monkeypatch.setenv("SECRET_KEY", "secret")
    thresholds = gc.get_threshold()
    model = ScriptedChatModel(lambda _: "Hello.")
    names = {"__name__": "docs", "hub": hub, "model": model, "agent": agent(model)}

    async def run_page(page):
        for block in python_in(page):
            code = compile(block, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.isawaitable(result := eval(code, names)):
                await result
        return names

    yield run_page
    names["hub"].close()
    gc.unfreeze()
    gc.set_threshold(*thresholds)


@pytest.mark.parametrize("page", list(filter(python_in, PAGES[1:])), ids=lambda page: page.name)
async def test_a_pages_python_runs(run, page):
    await run(page)


async def test_the_recipes_for_users_own_tests_pass(run):
    names = await run(ROOT / "docs/testing.md")
    await asyncio.to_thread(names["test_with_test_client"])
    await names["test_with_asgi_transport"]()


async def test_the_quick_start_asks_and_replies(run):
    async with serving((await run(PAGES[0]))["app"]) as client:
        client.base_url = client.base_url.join("/chat")
        async with listening(client) as stream:
            await send(client)
            await reply(client, await stream.until("clarification_request"), "Tea")
            assert "Tea" in (await stream.until("run_end")).answer


async def test_the_guides_whole_program(postgres_url, monkeypatch):
    async def rows(table):
        return await example["execute"](f"SELECT * FROM {table}")

    monkeypatch.setenv("DATABASE_URL", postgres_url)
    monkeypatch.setenv("SECRET_KEY", "secret")
    example = runpy.run_path(ROOT / "examples/support.py", run_name="__main__")
    app = example["app"]
    async with example["lifespan"](app), serving(app) as client:
        assert (await client.get("/health")).status_code == 200
        assert (await client.get("/chat/channels/c")).status_code == 401
        await client.get("/login?name=ann", follow_redirects=False)
        me = client.base_url.join("/me")
        client.base_url = client.base_url.join("/chat")
        async with listening(client) as stream:
            await send(client)
            question = await stream.until("clarification_request")
            await example["execute"]("INSERT INTO spending VALUES ('ann', 100000)")
            await reply(client, question, {"type": "approve"})
            assert (await stream.until("reply")).sources[0].title == "Refunds"
            end = await stream.until("run_end")
        assert (await client.post("/channels/c/messages", json={"text": "hi"})).status_code == 402
        await client.post("/channels/c/feedback", json={"run_id": end.run_id, "score": 1})
        await eventually(lambda: rows("ratings"))
        assert len(await rows("spending")) == 4
        assert "https://example.com/refunds" in (await client.get(me)).text
        await client.delete(me)
        assert not (await client.get(me)).json()["channels"] and not await rows("checkpoints")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
        ], anchor
