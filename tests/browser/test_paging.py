"""A long conversation opens at its end, and its earlier turns come as the reader scrolls up."""

from playwright.async_api import expect

from tests.browser.pages import button, visit
from tests.support.servers import serving
from thinkwire import allow_all, create_app
from thinkwire.testing import ScriptedChatModel


async def test_earlier_turns_load_without_moving_what_is_being_read(hub, browser):
    model = ScriptedChatModel(lambda _: "One.\n\nTwo.")
    for number in range(50):
        await (await hub.start("c", model, "hi", message=f"Question {number}")).wait()
    async with serving(create_app(hub, model, authorize=allow_all)) as client:
        page = await visit(browser, f"{client.base_url}/?c=c")
        turns, scroller = page.locator("thinkwire-turn"), page.locator(".scroller")
        await expect(turns).to_have_count(20)
        await expect(page.get_by_text("Question 49")).to_be_in_viewport()

        await page.route("**/*before=*", lambda route: route.abort(), times=1)
        await scroller.evaluate("(scroller) => { scroller.scrollTop = 0; }")
        await expect(page.locator(".banner")).to_be_visible()
        place = (await page.get_by_text("Question 30").bounding_box())["y"]
        await button(page, "Show earlier messages").click()
        await expect(turns).to_have_count(40)
        await expect(page.get_by_text("Question 30")).to_be_in_viewport()
        assert abs((await page.get_by_text("Question 30").bounding_box())["y"] - place) < 2
        await expect(page.locator(".banner")).to_be_hidden()

        await scroller.evaluate("(scroller) => { scroller.scrollTop = 0; }")
        await expect(turns).to_have_count(50)
        await expect(page.get_by_text("Question 10")).to_be_in_viewport()
        await expect(button(page, "Show earlier messages")).to_be_hidden()
