"""The page under an impatient mouse, a keyboard alone, and a thumb."""

import asyncio

from playwright.async_api import expect

from tests.browser.pages import answer, box, button, mounted, say, visit
from tests.browser.showcase import inspect, showcase
from tests.support.servers import serving

PHONE = {"width": 375, "height": 720}


async def start(hub, channel, text):
    value = {"messages": [("user", text)]}
    return await hub.start(channel, showcase(), value, user="ann", message=text)


async def tab_to(page, target, key="Tab"):
    for _ in range(40):
        await page.keyboard.press(key)
        if await target.evaluate("element => element.matches(':focus')"):
            return
    raise AssertionError("The keyboard can't reach it.")


async def test_a_double_click_is_one_action(page):
    await box(page).fill("lines")
    await button(page, "Send").dblclick(delay=150)
    await page.get_by_text("Line 30", exact=True).wait_for()
    await box(page).fill("a draft")
    await button(page, "Stop").dblclick(delay=150)
    await expect(page.locator(".notice")).to_have_text("Stopped")
    await expect(box(page)).to_have_value("a draft")
    await expect(page.locator(".bubble")).to_have_count(1)


async def test_the_focus_has_somewhere_to_go_when_a_run_ends(page):
    await say(page, "work")
    step = page.locator("summary.row").first
    await step.focus()
    await page.hub.cancel("c", user="ann")
    await page.locator(".notice").wait_for()
    await expect(step).to_be_focused()
    await say(page, "work")
    await button(page, "Stop").focus()
    await page.hub.cancel("c", user="ann")
    await expect(box(page)).to_be_focused()


async def test_slow_scrolling_up_is_left_alone(page):
    await say(page, "lines")
    await page.get_by_text("Line 60", exact=True).wait_for()
    scroller = page.locator(".scroller")
    await scroller.hover()
    for _ in range(5):
        await page.mouse.wheel(0, -4)
        await asyncio.sleep(0.05)
    await button(page, "Jump to the latest").wait_for()
    top = await scroller.evaluate("e => e.scrollTop")
    await answer(page).locator("p").nth(await answer(page).locator("p").count() + 30).wait_for()
    assert await scroller.evaluate("e => e.scrollTop") <= top


async def test_on_a_phone_enter_makes_a_new_line(hub, browser):
    phone = await browser.browser.new_context(viewport=PHONE, is_mobile=True, has_touch=True)
    async with serving(mounted(hub)) as client:
        page = await visit(phone, f"{client.base_url}/chat/")
        await box(page).press_sequentially("one\ntwo")
        await expect(box(page)).to_have_value("one\ntwo")
        await button(page, "Send").tap()
        await expect(page.locator(".bubble")).to_have_text("You: one\ntwo")
        await button(page, "Conversations").tap()
        await page.get_by_role("link", name="one two").wait_for()
        await inspect(page, "phone-list")


async def test_the_list_is_live_and_marks_what_runs_or_waits(page):
    await say(page, "work")
    await button(page, "New chat").click()
    await page.get_by_role("link", name="work (Running)").wait_for()
    await start(page.hub, "elsewhere", "choose")
    await page.get_by_role("link", name="choose (Waiting for you)").wait_for()
    await inspect(page, "list")
    await page.hub.cancel("c", user="ann")
    await page.get_by_role("link", name="work", exact=True).wait_for()


async def test_all_of_it_by_keyboard(page):
    for n in range(52):
        await (await start(page.hub, f"old{n}", f"old {n}")).wait()
    await page.reload()
    await expect(box(page)).to_be_focused()
    await page.keyboard.type("approve\n")
    await button(page, "Approve").wait_for()
    await tab_to(page, button(page, "Approve"), "Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(answer(page)).to_contain_text("sent to")
    await tab_to(page, button(page, "Show more"), "Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("link", name="old 2", exact=True)).to_be_focused()

    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Title")).to_be_focused()
    await page.keyboard.type("never mind")
    await inspect(page, "renaming")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("link", name="old 2", exact=True)).to_be_focused()
    await page.keyboard.press("Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Title")).to_be_focused()
    await page.keyboard.type(" <b>Taxes</b> \n")
    await expect(page.get_by_role("link", name="<b>Taxes</b>")).to_be_focused()

    page.on("dialog", lambda dialog: dialog.accept())
    await tab_to(page, button(page, "Delete: <b>Taxes</b>"))
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("link", name="approve")).to_be_focused()

    await page.set_viewport_size(PHONE)
    await button(page, "Conversations").press("Enter")
    await expect(button(page, "New chat")).to_be_focused()
    await page.keyboard.press("Escape")
    await expect(button(page, "Conversations")).to_be_focused()
