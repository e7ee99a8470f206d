"""`thinkwire demo`, `serve` and `view`, as real processes in Chromium."""

from playwright.async_api import expect

from tests.browser.showcase import inspect, showcase
from tests.browser.test_chat import answer, button, say, visit
from tests.cli.test_demo import THINKWIRE
from tests.support.logs import stored_bytes
from tests.support.servers import client_for, free_port, process
from thinkwire import Guardrails


def command(*words, **options):
    port = free_port()
    return process([THINKWIRE, *words, "--port", port], port, **options)


async def test_the_demo(browser):
    with command("demo") as demo:
        page = await visit(browser, demo.url)
        await page.get_by_text("The model is scripted").wait_for()
        await inspect(page, "demo-empty")
        await button(page, "My VPN keeps dropping").click()
        await page.get_by_text('Searching the docs for "My VPN keeps dropping"').wait_for()
        await button(page, "7.4").wait_for()
        await inspect(page, "demo-question")
        await page.reload()
        await button(page, "7.4").click()
        await expect(answer(page)).to_contain_text("25 seconds")
        await expect(page.locator(".sources li").first).to_contain_text("The connection drops")
        await page.get_by_text("· 2 steps").wait_for()
        await inspect(page, "demo-done")


async def test_serve_puts_any_agent_behind_the_page(browser, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from thinkwire.testing import ScriptedChatModel\nagent = ScriptedChatModel(['Mine.'])"
    )
    with command("serve", "mine.py:agent", "--store", "sqlite:///chat.db", cwd=tmp_path) as server:
        page = await visit(browser, server.url)
        await say(page, "hi")
        await expect(answer(page)).to_have_text("Mine.")


async def test_the_timeline(browser, make_hub, tmp_path):
    url = f"sqlite:///{tmp_path}/chat.db"
    hub, graph = make_hub(url, detail="results"), showcase()

    async def turn(text, **options):
        value = {"messages": [("user", text)]}
        return await hub.start("events", graph, value, user="ann", message=text, **options)

    for text in ("fail", "markdown", "loop"):
        await (await turn(text, guardrails=Guardrails(max_llm_calls=5))).wait()
    before = await stored_bytes(hub, "ann/events")
    with command("view", url) as viewer:
        page = await browser.new_page()
        await page.goto(viewer.url)
        await expect(page.locator(".head").first).to_contain_text(
            "5 llm · 5 tool · 6,000 in, 90 out"
        )
        await expect(page.locator("li.looping")).to_have_count(5)
        await page.get_by_label("llm").uncheck()
        await expect(page.locator("li.llm")).to_have_count(0)
        await page.get_by_label("llm").check()
        await button(page, "First error").click()
        await expect(page.locator("li.error .stored")).to_contain_text("tool_error")
        await inspect(page, "timeline-error")
        async with client_for(viewer.url) as client:
            assert (await client.delete("/channels/ann%2Fevents")).status_code == 405
        assert await stored_bytes(hub, "ann/events") == before

        await page.reload()
        await turn("work")
        await expect(page.locator("li.tool.running")).to_contain_text("Reading page 3 of 12")
        await expect(page.locator("li.llm").first).to_contain_text("first token")
        await page.locator("li.tool.ok .line").click()
        await expect(page.locator("li.tool.ok .stored")).to_contain_text("found VPN drops")
        await inspect(page, "timeline-live")
