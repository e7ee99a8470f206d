"""Editing, regenerating, queueing and attaching, in the component."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from playwright.async_api import expect

from tests.browser.pages import answer, button, say, visit
from tests.browser.showcase import inspect
from tests.support.chats import chatting
from tests.support.logs import logged, of
from tests.support.servers import ROOT

PICTURE = ROOT / "docs/screenshot.png"
BRING = """([kind, name, type]) => {
  const carried = new DataTransfer();
  carried.items.add(new File(["From " + kind], name, {type}));
  const box = document.querySelector("thinkwire-page").shadowRoot.querySelector("thinkwire-chat")
    .shadowRoot.querySelector(".dock textarea");
  const options = {bubbles: true, composed: true, cancelable: true};
  box.dispatchEvent(kind === "paste"
    ? new ClipboardEvent(kind, {clipboardData: carried, ...options})
    : new DragEvent(kind, {dataTransfer: carried, ...options}));
}"""


@pytest.fixture
async def page(hub, browser):
    data = []
    options = {
        "accept": ["image/*", "text/*"],
        "config": lambda r, *_: data.append(r.state.message),
    }
    async with chatting(hub, InMemorySaver(), **options) as chat:
        page = await visit(browser, f"{chat.client.base_url}/?c=c")
        page.chat, page.messages = chat, data
        yield page


async def bubbles_are(page, *texts):
    await expect(page.locator(".bubble")).to_have_text([f"You: {text}" for text in texts])


async def test_an_edit_replaces_what_follows(page):
    for text in ("hello", "card 4111", "thanks"):
        await say(page, text)
    await expect(answer(page)).to_have_text("THANKS")
    await button(page, "Edit message").nth(1).click()
    await page.keyboard.press("Escape")
    await expect(button(page, "Edit message").nth(1)).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(page.get_by_label("Your edit")).to_have_value("card 4111")
    await page.keyboard.type(", no: X")
    await inspect(page, "editing")
    await page.keyboard.press("Enter")
    await expect(page.locator(".answer")).to_have_text(["HELLO", "CARD 4111, NO: X"])
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    assert page.chat.prompt == ["hello", "HELLO", "card 4111, no: X"]


async def test_an_edit_that_is_refused_keeps_its_text(page):
    await say(page, "hello")
    await button(page, "Edit message").click()
    await page.get_by_label("Your edit").fill("Much work")
    await page.route("**/messages", lambda route: route.abort())
    await page.keyboard.press("Enter")
    await page.get_by_text("can't be reached").wait_for()
    await expect(page.get_by_label("Your edit")).to_have_value("Much work")


async def test_a_double_click_retries_or_regenerates_once(page, hub):
    await page.locator("thinkwire-chat").evaluate("(chat) => { chat.data = () => ({page: 7}) }")
    await say(page, "hello")
    await say(page, "fail")
    await page.get_by_text("won't remember this message").wait_for()
    await inspect(page, "retry")
    await button(page, "Retry").dblclick(delay=0)
    await expect(button(page, "Retry")).to_be_visible()
    await button(page, "Regenerate").click()
    await bubbles_are(page, "hello")
    await expect(answer(page)).to_have_text("HELLO")
    assert len(of(await logged(hub), "rewind")) == 2
    assert [message.data for message in page.messages] == [{"page": 7}] * 4


async def test_messages_queue_and_come_back_when_they_are_withdrawn(page):
    for text in ("hang", "first", "second"):
        await say(page, text)
    await expect(button(page, "Withdraw")).to_have_count(2)
    await page.reload()
    await bubbles_are(page, "hang", "first", "second")
    await page.set_viewport_size({"width": 375, "height": 720})
    await inspect(page, "queued")
    await button(page, "Withdraw").first.click()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("first")
    await button(page, "Stop").click()
    await expect(page.get_by_label("Message", exact=True)).to_have_value("second\nfirst")
    await bubbles_are(page, "hang")


async def test_files_come_by_button_paste_and_drop(page):
    async with page.expect_file_chooser() as chooser:
        await button(page, "Attach files").click()
    await (await chooser.value).set_files(PICTURE)
    await page.evaluate(BRING, ["paste", "notes.log", ""])
    await page.evaluate(BRING, ["dragover", "a.csv", "text/csv"])
    await page.get_by_text("Drop files").wait_for()
    await page.evaluate(BRING, ["drop", "<b>a.csv", "text/csv"])
    await page.evaluate(BRING, ["drop", "a.zip", "application/zip"])
    await page.get_by_text("takes only image files").wait_for()
    await say(page, "look")
    await page.get_by_text("Remove the files that failed").wait_for()
    await inspect(page, "attaching")
    await button(page, "Remove a.zip").click()
    await button(page, "Send").click()
    await expect(answer(page)).to_contain_text("FROM DROP")
    await expect(page.get_by_role("img", name="screenshot.png")).not_to_have_attribute(
        "height", "0"
    )
    await inspect(page, "attached")
    blocks = page.chat.model.prompts[0][0].content
    assert [block["type"] for block in blocks] == ["image", "text", "text", "text"]

    await button(page, "Edit message").click()
    await button(page, "Remove <b>a.csv").click()
    await page.locator(".editor").get_by_role("button", name="Send").click()
    await expect(page.locator(".message .file")).to_have_count(2)


async def test_a_message_waits_for_its_upload(page):
    may_go = asyncio.Event()

    async def hold(route):
        await may_go.wait()
        await route.continue_()

    await page.route("**/files?*", hold)
    await page.evaluate(BRING, ["drop", "a.txt", "text/plain"])
    await page.get_by_role("progressbar", name="Uploading a.txt").wait_for()
    await say(page, "read")
    await page.keyboard.press("Enter")
    may_go.set()
    await expect(answer(page)).to_contain_text("FROM DROP")
    await bubbles_are(page, "read")
