"""Replies, withdrawn text, endings, sources and files, in the component and the pasted page."""

import asyncio
import shutil
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
from langchain.agents.middleware import after_model
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from playwright.async_api import expect
from starlette.responses import FileResponse
from starlette.routing import Route

from tests.browser.pages import say, visit
from tests.browser.showcase import inspect
from tests.browser.test_snippet import SNIPPET
from tests.capture.test_replies import Forecast, asking, saying
from tests.capture.test_withdrawals import SECRET, SORRY, replacing
from tests.stores.formats.recording import FORMATS
from tests.support.agents import agent, pipeline
from tests.support.servers import ROOT, serving
from thinkwire import attach, create_app
from thinkwire.testing import call


@pytest.fixture(params=["component", "pasted"])
async def open_chat(request, hub, browser):
    async def open_page(graph, hub=hub):
        app = create_app(hub, graph, user=lambda _: "ann")
        app.routes.append(Route("/pasted", lambda _: FileResponse(SNIPPET)))
        client = await stack.enter_async_context(serving(app))
        path = "/?c=c" if request.param == "component" else "/pasted#c"
        return await visit(browser, client.base_url.join(path))

    async with AsyncExitStack() as stack:
        open_page.kind = request.param
        yield open_page


def conversation(page):
    return page.locator(".answer, .prompt, .reply, .question")


async def test_replies_and_questions_stand_in_order(open_chat):
    graph = pipeline(InMemorySaver(), a=saying("Total: 480 euros."), b=asking, c=saying("Paid."))
    page = await open_chat(graph)
    await say(page, "hi")
    await page.get_by_role("textbox", name="Pay?").fill("yes")
    await page.keyboard.press("Enter")
    for _ in range(2):
        await expect(conversation(page)).to_contain_text(["Total: 480 euros.", "Pay?", "Paid."])
        await expect(conversation(page)).to_have_count(3)
        await page.reload()


async def test_withdrawn_text_leaves_the_page(open_chat):
    was_seen = asyncio.Event()

    @after_model
    async def guard(state, runtime):
        await was_seen.wait()
        return {"messages": replacing(state["messages"])}

    page = await open_chat(agent([SECRET], middleware=[guard]))
    await say(page, "hi")
    await page.get_by_text(SECRET).wait_for()
    was_seen.set()
    await expect(conversation(page)).to_have_text([SORRY])
    await expect(page.get_by_text("MARK")).to_have_count(0)


async def test_each_ending_is_said(open_chat):
    endings = [("Take two of the", "length"), ("", "content_filter"), ("", "stop")]
    script = [AIMessage(text, response_metadata={"finish_reason": why}) for text, why in endings]
    page = await open_chat(agent(script))
    for words in ("was cut off", "content filter", "without a reply"):
        await say(page, "hi")
        await page.locator(".notice, .error").get_by_text(words).wait_for()
    if open_chat.kind == "component":
        await inspect(page, "cut-off")


async def test_a_structured_response_is_shown(open_chat):
    script = [call("Forecast", city="Oslo", degrees=3)]
    page = await open_chat(agent(script, response_format=ToolStrategy(Forecast)))
    await say(page, "hi")
    await expect(page.locator(".facts, .reply")).to_contain_text("Oslo")
    if open_chat.kind == "component":
        await inspect(page, "data")


async def test_sources_and_files_load_nothing_from_other_hosts(open_chat):
    @tool
    def report() -> str:
        """Make a report."""
        attach((ROOT / "docs/screenshot.png").read_bytes(), name="chart.png")
        attach(b"<script>alert(1)</script>", name="<b>report.html")
        return "Attached."

    notes = [
        {"url": "https://example.org/tides", "title": "Tides", "cited_text": "Twice daily. " * 20},
        {"url": "javascript:alert(1)", "title": "<i>Almanac", "extras": {"start_page_number": 4}},
    ]
    text = {
        "type": "text",
        "text": "Here.",
        "annotations": [n | {"type": "citation"} for n in notes],
    }
    elsewhere = {"type": "image", "url": "http://127.0.0.1:9/moon.png"}
    page = await open_chat(agent([call("report"), AIMessage([text, elsewhere])], [report]))
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    await say(page, "hi")
    await expect(page.get_by_role("link", name="Tides")).to_have_attribute("href", notes[0]["url"])
    await expect(page.get_by_text("<i>Almanac")).to_be_visible()
    await expect(page.locator("[href^=javascript]")).to_have_count(0)
    async with page.expect_download() as download:
        await page.get_by_text("<b>report.html").click()
    assert Path(await (await download.value).path()).read_bytes() == b"<script>alert(1)</script>"
    assert not any("moon" in url for url in requested)
    if open_chat.kind == "component":
        await expect(page.get_by_role("img", name="chart.png")).not_to_have_attribute("height", "0")
        await page.set_viewport_size({"width": 1000, "height": 900})
        await inspect(page, "files")
        await page.set_viewport_size({"width": 375, "height": 900})
        await inspect(page, "files-phone")


async def test_format_1_shows_its_answers(open_chat, make_hub, tmp_path):
    hub = make_hub(f"sqlite:///{shutil.copy(FORMATS / '1.db', tmp_path)}")
    page = await open_chat(None, hub)
    await expect(page.get_by_text('Use "TCP".')).to_have_count(1)
