"""Nothing that was typed is lost, and none of it reaches the next user."""

import asyncio

import pytest
from playwright.async_api import expect
from starlette.responses import HTMLResponse
from starlette.routing import Route

from tests.browser.pages import answer, box, button, mounted, say, visit
from tests.browser.showcase import inspect
from tests.support.servers import serving
from thinkwire import allow_all


async def test_a_draft_stays_with_its_chat(page):
    await say(page, "first")
    await box(page).fill("half a thought")
    await button(page, "New chat").click()
    await expect(box(page)).to_have_value("")
    await box(page).fill("another")
    await page.get_by_role("link", name="first").click()
    await expect(box(page)).to_have_value("half a thought")
    await page.reload()
    await expect(box(page)).to_have_value("half a thought")
    await page.keyboard.press("Enter")
    await expect(answer(page)).to_have_text("half a thought")
    await page.reload()
    await expect(answer(page)).to_have_text("half a thought")
    await expect(box(page)).to_have_value("")
    await page.go_back()
    await expect(box(page)).to_have_value("another")


async def test_a_message_that_hangs_or_fails_is_kept_with_its_state(page):
    await page.get_by_text("How can I help?").wait_for()
    await page.route("**/messages", lambda route: None)
    await say(page, "hanging")
    await expect(page.get_by_text("Sending…")).to_be_visible()
    await page.reload()
    await page.route("**/messages", lambda route: route.abort())
    await expect(page.locator(".unsent")).to_contain_text("Not sent.")
    await say(page, "failing")
    await expect(page.locator(".unsent")).to_contain_text(["Not sent.", "can't be reached"])
    await inspect(page, "unsent")
    await button(page, "New chat").click()
    await expect(page.locator(".bubble")).to_have_count(0)
    await page.go_back()
    await page.unroute_all(behavior="ignoreErrors")
    for left in (1, 0):
        await button(page, "Retry").first.click()
        await expect(page.locator(".unsent")).to_have_count(left)
    await expect(page.locator(".answer")).to_have_text(["hanging", "failing"])
    await page.reload()
    await expect(page.locator(".bubble")).to_have_text(["You: hanging", "You: failing"])


@pytest.mark.parametrize("has_users", [True, False])
async def test_the_next_user_of_the_tab_sees_none_of_it(hub, browser, has_users):
    async def log_in(name):
        await browser.add_cookies([{"name": "who", "value": name, "url": str(client.base_url)}])

    access = {"user": lambda r: r.cookies["who"]} if has_users else {"authorize": allow_all}
    async with serving(mounted(hub, **access)) as client:
        await log_in("ann")
        page = await visit(browser, f"{client.base_url}/chat/?c=c")
        await say(page, "ask")
        await page.get_by_placeholder("Your answer").fill("an answer")
        await page.route("**/messages", lambda route: route.abort())
        await button(page, "Send a message instead").click()
        await say(page, "unsent")
        await page.locator(".unsent").wait_for()
        await box(page).fill("a draft")
        await log_in("bob")
        await page.reload()
        await page.locator(".welcome" if has_users else ".card").wait_for()
        assert not any(
            [await field.input_value() for field in await page.locator("textarea").all()]
        )
        await expect(page.locator(".unsent")).to_have_count(0)
        await log_in("ann")
        await page.reload()
        await expect(box(page)).to_have_value("a draft")
        await expect(page.get_by_placeholder("Your answer")).to_have_value("an answer")
        await expect(page.locator(".outgoing .bubble")).to_have_text("You: unsent")


@pytest.fixture
async def embedded(hub, browser):
    """A component that has yet to get its headers."""
    app = mounted(hub, user=lambda request: request.headers.get("authorization"))
    html = '<!doctype html><script src="/chat/thinkwire.js"></script><thinkwire-chat channel="c">'
    app.routes.append(Route("/", lambda _: HTMLResponse(html)))
    async with serving(app) as client:
        page = await browser.new_page()
        async with page.expect_response(lambda response: response.status == 401):
            await page.goto(str(client.base_url))
        yield page


async def set_login(page, name):
    script = "(chat, name) => { chat.headers = () => (name ? { Authorization: name } : {}) }"
    await page.locator("thinkwire-chat").evaluate(script, name)


async def test_headers_may_come_late_and_may_change(embedded):
    page = embedded
    await asyncio.sleep(0.1)
    assert not await page.locator(".banner").count()
    await set_login(page, "ann")
    await say(page, "from ann")
    await expect(answer(page)).to_have_text("from ann")
    await box(page).fill("her draft")
    await answer(page).evaluate("answer => answer.id = 'same'")
    await set_login(page, "ann")
    await asyncio.sleep(0.2)
    await expect(answer(page)).to_have_id("same")
    for other, sign in [("bob", ".welcome"), (None, ".banner")]:
        await set_login(page, other)
        await page.locator(sign).wait_for()
        await expect(page.locator("thinkwire-turn")).to_have_count(0)
        await expect(box(page)).to_have_value("")
        await set_login(page, "ann")
        await expect(box(page)).to_have_value("her draft")


async def test_without_its_attribute_the_channel_is_main(embedded, hub):
    await set_login(embedded, "ann")
    await embedded.locator("thinkwire-chat").evaluate("chat => chat.removeAttribute('channel')")
    await say(embedded, "hello")
    await expect(answer(embedded)).to_have_text("hello")
    assert [channel.id for channel in (await hub.channels(user="ann")).channels] == ["main"]
