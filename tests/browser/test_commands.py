"""`thinkwire demo`, `serve` and `view`, as real processes in Chromium."""

from playwright.async_api import expect

from tests.browser.pages import answer, button, say, visit
from tests.browser.showcase import inspect
from tests.cli.test_demo import THINKWIRE
from tests.support.servers import free_port, process


def command(*words, **options):
    port = free_port()
    return process([THINKWIRE, *words, "--port", port], port, **options)


async def test_the_demo(browser):
    with command("demo") as demo:
        page = await visit(browser, demo.url)
        await page.set_viewport_size({"width": 1000, "height": 790})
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
