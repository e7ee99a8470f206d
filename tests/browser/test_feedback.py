"""The component's thumbs."""

from playwright.async_api import expect

from tests.browser.pages import button, say, visit
from tests.support.agents import agent
from tests.support.logs import eventually, logged, of
from tests.support.servers import serving
from thinkwire import allow_all, create_app


async def test_a_rating_with_a_comment_survives_a_reload_and_can_be_taken_back(hub, browser):
    async def given():
        [listing] = await hub._log.channels(None, None, 9)
        return [(e.score, e.comment) for e in of(await logged(hub, listing.channel), "feedback")]

    async def are_given(*expected):
        return await given() == list(expected)

    async with serving(create_app(hub, agent(["Hello."]), authorize=allow_all)) as client:
        page = await visit(browser, client.base_url)
        good, bad = button(page, "Good answer"), button(page, "Bad answer")
        await say(page, "hi")
        await good.click()
        await bad.click()
        await page.keyboard.type("Too short")
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Thanks for your feedback.")).to_be_visible()
        await expect(bad).to_be_focused()
        assert await are_given((1, None), (-1, None), (-1, "Too short"))

        await page.reload()
        await expect(bad).to_have_attribute("aria-pressed", "true")
        await page.route("**/feedback", lambda route: route.abort(), times=1)
        await good.click()
        await expect(page.get_by_role("alert")).to_be_visible()
        await expect(bad).to_have_attribute("aria-pressed", "true")
        await bad.click()
        await eventually(lambda: are_given((1, None), (-1, None), (-1, "Too short"), (None, None)))
        await expect(bad).to_have_attribute("aria-pressed", "false")
