"""The plain page that anyone can paste."""

from playwright.async_api import expect
from starlette.responses import FileResponse
from starlette.routing import Route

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
    assert len(SNIPPET.read_text().splitlines()) < 100
