"""The plain page that anyone can paste."""

from playwright.async_api import expect
from starlette.applications import Starlette
from starlette.responses import FileResponse
from starlette.routing import Route

from tests.browser.pages import button, say
from tests.browser.showcase import inspect, showcase
from tests.support.agents import agent, call_then_echo
from tests.support.servers import ROOT, serving
from thinkwire import allow_all, ask_user, create_app
from thinkwire.testing import call

SNIPPET = ROOT / "frontend-snippet/index.html"


async def test_a_question_survives_a_reload_and_both_tabs_see_the_reply(hub, browser):
    script = call_then_echo(lambda: call("ask_user", question="Which?", choices=["<b>7.2</b>"]))
    app = create_app(hub, agent(script, [ask_user]), authorize=allow_all, page=False)
    app.routes.append(Route("/", lambda _: FileResponse(SNIPPET)))
    async with serving(app) as client:
        first, second = await browser.new_page(), await browser.new_page()
        for tab in (first, second):
            await tab.goto(str(client.base_url))
        await first.get_by_label("Message", exact=True).fill("hello")
        await first.keyboard.press("Enter")
        await first.get_by_text("◌ ask_user").wait_for()
        await first.reload()
        await first.get_by_role("button", name="<b>7.2</b>").click()
        for tab in (first, second):
            rows = ["hello", "✓ ask_user", "Which? → <b>7.2</b>", "<b>7.2</b>"]
            await expect(tab.locator("#log > *")).to_have_text(rows)
    assert len(SNIPPET.read_text().splitlines()) < 110


async def test_there_is_a_way_on_from_an_approval_a_form_and_a_long_turn(hub, browser):
    app = create_app(hub, showcase(), authorize=allow_all, page=False)
    app.routes.append(Route("/", lambda _: FileResponse(SNIPPET)))
    async with serving(app) as client:
        page = await browser.new_page()
        await page.goto(str(client.base_url))
        replies = page.locator(".reply")
        await say(page, "approve")
        await expect(page.locator(".question")).to_contain_text("billing@example.com")
        await button(page, "approve").click()
        await expect(replies.last).to_contain_text("sent to")
        await say(page, "form")
        await page.get_by_label("name").fill("007")
        await button(page, "Answer").click()
        await expect(page.get_by_role("alert")).to_contain_text("seats")
        await inspect(page, "snippet")
        await page.get_by_label("seats").fill("3")
        await page.get_by_label("plan").fill("yearly")
        await page.keyboard.press("Enter")
        await expect(replies.last).to_have_text(
            "Got: {'name': '007', 'seats': 3, 'plan': 'yearly'}"
        )
        await say(page, "ask")
        await button(page, "Skip").click()
        await expect(replies.last).to_contain_text("chose not to answer")
        await say(page, "work")
        await page.get_by_text("◌ crawl").wait_for()
        await button(page, "Stop").click()
        await page.get_by_text("✗ crawl").wait_for()


async def test_a_wrong_mount_is_named(browser):
    async with serving(Starlette(routes=[Route("/", lambda _: FileResponse(SNIPPET))])) as client:
        page = await browser.new_page()
        await page.goto(str(client.base_url))
        await expect(page.get_by_role("alert")).to_contain_text(
            "Nothing answers at ./channels/main"
        )
        await say(page, "kept")
        await expect(page.get_by_label("Message")).to_have_value("kept")
