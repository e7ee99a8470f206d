"""`<thinkwire-chat>` and its page, in Chromium."""

import re

import pytest
from playwright.async_api import expect
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import HTMLResponse

from tests.browser.pages import answer, button, mounted, say, visit
from tests.browser.showcase import MARKDOWN, inspect
from tests.support.logs import arrival, eventually, live_runs, logged, of, readers
from tests.support.servers import free_port, serving
from tests.support.tampering import DAMAGE
from thinkwire import browser_session
from thinkwire.web import sse

COUNT = " ".join(map(str, range(150)))


async def test_markdown_and_folded_work(page):
    await inspect(page, "empty")
    await say(page, "markdown")
    fold = page.get_by_role("button", name=re.compile(r"Worked for [\d.]+ s · 1 step$"))
    await expect(fold).to_have_attribute("aria-expanded", "false")
    await expect(answer(page).locator("td").first).to_have_text("7.2")
    await expect(page.locator(".answer").first).to_have_text("Let me look.")
    await fold.click()
    await expect(page.locator(".work")).to_contain_text("VPN drops")
    await inspect(page, "markdown")
    for nth, copied in enumerate(["larkspur set keepalive 25\n", f"Let me look.\n\n{MARKDOWN}"]):
        await page.locator(".copy").nth(nth).click()
        assert await page.evaluate("navigator.clipboard.readText()") == copied
    await page.set_viewport_size({"width": 375, "height": 720})
    await inspect(page, "phone")
    assert await page.locator(".scroller").evaluate("e => e.scrollWidth <= e.clientWidth")


async def test_a_reload_in_mid_answer_and_a_second_tab_show_the_same(page, browser):
    await say(page, "count")
    await expect(answer(page)).to_contain_text("0 1 2")
    second = await visit(browser, page.url)
    await page.reload()
    for tab in (page, second):
        await expect(answer(tab)).to_have_text(COUNT)
        await expect(tab.locator(".bubble")).to_have_count(1)


async def test_a_question_survives_a_reload_and_closes_in_every_tab(page, browser):
    second = await visit(browser, page.url)
    await say(page, "choose")
    await button(page, "7.4").wait_for()
    await page.reload()
    await expect(page.get_by_placeholder("Answer the question")).to_be_focused()
    await inspect(page, "choice")
    await page.keyboard.type("7.6 ")
    await page.keyboard.press("Enter")
    for tab in (page, second):
        await expect(tab.locator(".outcome")).to_have_text("7.6")
        await expect(answer(tab)).to_have_text("Got: 7.6")
    await expect(page.get_by_label("Message", exact=True)).to_be_focused()
    await say(page, "ask")
    await page.get_by_placeholder("Your answer").wait_for()
    [run] = live_runs(page.hub)
    run.questions.expire((await page.hub.transcript("c", user="ann")).runs[-1].questions[-1].id)
    await expect(second.locator(".outcome").last).to_have_text("Expired")
    await inspect(page, "answered")


async def test_a_form(page):
    await say(page, "form")
    await page.get_by_label(re.compile("^Name")).fill("Example Ltd")
    await page.get_by_label("Seats").fill("3")
    await page.get_by_label("Plan").select_option("yearly")
    await page.get_by_label("static IP").check()
    await inspect(page, "form")
    await button(page, "Submit").click()
    await expect(answer(page)).to_have_text(
        "Got: {'name': 'Example Ltd', 'seats': 3, 'plan': 'yearly', "
        "'extras': ['static IP'], 'invoice': False, 'note': None}"
    )


async def test_approvals(page):
    await say(page, "approve")
    await button(page, "Approve").wait_for()
    await inspect(page, "approval")
    await button(page, "Approve").click()
    await expect(answer(page)).to_contain_text("sent to billing@example.com")

    await say(page, "approve")
    await button(page, "Edit").click()
    await page.get_by_role("textbox", name="To", exact=True).fill("help@example.com")
    await page.get_by_label("Urgent").check()
    await inspect(page, "edit")
    await button(page, "Approve with changes").click()
    await expect(answer(page)).to_contain_text("help@example.com, urgent=True, key length 3")

    await say(page, "approve")
    await button(page, "Reject").click()
    await page.get_by_label("Reason").fill("Not now")
    await page.keyboard.press("Enter")
    await expect(answer(page)).to_contain_text("with reason: Not now")
    outcomes = ["Approved · done", "Approved with changes · done", "Rejected: Not now"]
    await expect(page.locator(".outcome")).to_have_text(outcomes)


async def test_stop_failure_and_a_guardrail_are_said_in_plain_words(page):
    await say(page, "work")
    await page.get_by_text("Reading page 3 of 12").wait_for()
    await inspect(page, "working")
    await button(page, "Stop").click()
    await expect(page.locator(".notice")).to_have_text("Stopped")
    await say(page, "count")
    await expect(answer(page)).to_contain_text("0 1 2")
    await button(page, "Stop").click()
    await expect(page.locator(".notice")).to_have_count(2)
    await expect(answer(page)).to_contain_text("0 1 2")
    await say(page, "fail")
    await expect(page.locator(".notice").last).to_contain_text("The tool failed.")
    await say(page, "loop")
    await expect(page.locator(".notice").last).to_have_text("The assistant was going in circles.")
    await inspect(page, "endings")


async def test_scrolling_follows_only_a_reader_who_is_at_the_bottom(page):
    await say(page, "lines")
    at_bottom = "e => e.scrollTop > 0 && e.scrollHeight - e.scrollTop - e.clientHeight < 2"
    scroller = page.locator(".scroller")
    await page.get_by_text("Line 60", exact=True).wait_for()
    await eventually(lambda: scroller.evaluate(at_bottom))
    await scroller.hover()
    await page.mouse.wheel(0, -100_000)
    await button(page, "Jump to the latest").wait_for()
    lines = await answer(page).locator("p").count()
    await answer(page).locator("p").nth(lines + 50).wait_for()
    await expect(page.get_by_text("Line 0", exact=True)).to_be_in_viewport()
    await button(page, "Jump to the latest").click()
    await eventually(lambda: scroller.evaluate(at_bottom))


async def test_enter_in_an_input_method_does_not_send(page):
    box = page.get_by_label("Message", exact=True)
    await box.focus()
    ime = await page.context.new_cdp_session(page)
    await ime.send(
        "Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3}
    )
    await ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
    await ime.send("Input.insertText", {"text": "日本"})
    await page.keyboard.press("Shift+Enter")
    await expect(box).to_have_value("日本\n")
    await page.keyboard.press("Enter")
    await expect(answer(page)).to_have_text("日本")


async def test_ten_tabs_do_not_block_an_answer(page, browser):
    # Headless tabs never hide by themselves.
    set_hidden = """(value) => {
        Object.defineProperty(document, "hidden", { value, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    await say(page, "choose")
    tabs = [page]
    for _ in range(9):
        await button(tabs[-1], "7.2").wait_for()
        await tabs[-1].evaluate(set_hidden, True)
        tabs.append(await visit(browser, page.url))
    await button(tabs[-1], "7.2").click()
    await expect(answer(tabs[-1])).to_have_text("Got: 7.2")
    await eventually(lambda: readers(page.hub, "ann/c") == 1)
    await page.evaluate(set_hidden, False)
    await expect(answer(page)).to_have_text("Got: 7.2")


async def test_a_server_restart_loses_neither_the_history_nor_an_unsent_message(
    make_hub, browser, tmp_path
):
    url, port = f"sqlite:///{tmp_path}/chat.db", free_port()
    async with serving(mounted(make_hub(url), user=browser_session), port) as client:
        page = await visit(browser, f"{client.base_url}/chat/")
        await say(page, "one")
        await expect(answer(page)).to_have_text("one")
        await page.locator(".copy").wait_for()
    await page.get_by_text("Reconnecting").wait_for()
    await say(page, "two")
    await page.get_by_text("Not sent.").wait_for()
    await inspect(page, "offline")
    async with serving(mounted(make_hub(url), user=browser_session), port):
        await button(page, "Retry").click()
        await expect(page.locator(".answer")).to_have_text(["one", "two"])
        await expect(page.locator(".bubble")).to_have_count(2)
        await expect(page.locator(".banner")).to_have_count(0)


async def test_an_expired_login_is_said_and_the_stream_resumes_after_the_next(hub, browser):
    logins, port = ["ann"], free_port()
    app = mounted(hub, user=lambda _: logins[-1])
    async with serving(app, port) as client:
        page = await visit(browser, f"{client.base_url}/chat/?c=c")
        await say(page, "count")
        await expect(answer(page)).to_contain_text("0 1 2")
        logins.append(None)
    async with serving(app, port):
        await page.get_by_text("You are signed out").wait_for()
        await inspect(page, "signed-out")
        logins.append("ann")
        await expect(answer(page)).to_have_text(COUNT)
    assert len(of(await logged(hub, user="ann"), "run_start")) == 1


async def test_earlier_conversations_are_listed_opened_and_deleted(page):
    await say(page, "first")
    await arrival(page.hub, "run_end", user="ann")
    await button(page, "New chat").click()
    await say(page, "second")
    await expect(page.locator("nav a")).to_have_text(["second", "first"])
    await page.get_by_role("link", name="first").click()
    await expect(answer(page)).to_have_text("first")
    await page.go_back()
    await expect(answer(page)).to_have_text("second")
    page.on("dialog", lambda dialog: dialog.accept())
    await button(page, "Delete: second").click()
    await expect(page.locator("nav a")).to_have_text(["first"])
    await page.set_viewport_size({"width": 375, "height": 720})
    await button(page, "Conversations").click()
    await inspect(page, "phone-menu")


async def test_embedded_on_another_origin_under_a_strict_policy_themed_and_translated(hub, browser):
    port = free_port()
    api = mounted(hub, user=lambda request: request.headers.get("authorization"))
    api = CORSMiddleware(api, [f"http://127.0.0.1:{port}"], ["*"], ["Authorization"])
    async with serving(api) as client:
        origin = str(client.base_url)
        host = HTMLResponse(
            f"""<script src="{origin}/chat/thinkwire.js"></script>
            <thinkwire-chat channel="c" strings='{{"send": "Senden"}}'></thinkwire-chat>""",
            headers={
                "Content-Security-Policy": f"default-src 'none'; script-src {origin}; "
                f"connect-src {origin}; require-trusted-types-for 'script'"
            },
        )
        async with serving(host, port) as site:
            page = await visit(browser, site.base_url)
            await page.locator("thinkwire-chat").evaluate("""(chat) => {
                chat.headers = () => ({ Authorization: "ann" });
                chat.style.setProperty("--thinkwire-accent", "rgb(1, 2, 3)");
            }""")
            await page.get_by_label("Message", exact=True).fill("markdown")
            await button(page, "Senden").click()
            await expect(answer(page).locator("table")).to_be_visible()
            await expect(answer(page).locator("a")).to_have_css("color", "rgb(1, 2, 3)")
            await say(page, "lesson")
            await expect(answer(page).locator("math")).to_have_count(6)
            await answer(page).locator(".hljs-keyword").first.wait_for()


@pytest.mark.parametrize("sign", ["a new turn", "a refused message", "a refused list"])
async def test_a_page_that_was_signed_out_sees_no_more(hub, browser, monkeypatch, sign):
    logins = ["ann"]
    async with serving(mounted(hub, user=lambda _: (logins and logins[0]) or None)) as client:
        page = await visit(browser, f"{client.base_url}/chat?c=c")
        await eventually(lambda: readers(hub, "ann/c"))
        logins.clear()
        if sign == "a new turn":
            monkeypatch.setattr(sse, "ACCESS_SECONDS", 0)
        else:
            await (
                say(page, "hi")
                if "message" in sign
                else page.evaluate("dispatchEvent(new Event('focus'))")
            )
            await eventually(lambda: not readers(hub, "ann/c"))
        async with hub.run("c", user="ann", message="from a phone"):
            pass
        await page.locator(".banner", has_text="You are signed out").wait_for()
        await expect(page.locator("thinkwire-turn")).to_have_count(0)
        monkeypatch.undo()
        logins.append("ann")
        await expect(page.locator("thinkwire-turn")).to_contain_text("from a phone")


async def test_a_damaged_conversation_says_so_and_can_be_deleted(make_hub, browser, tmp_path):
    hub = make_hub(url := f"sqlite:///{tmp_path}/chat.db")
    async with serving(mounted(hub)) as client:
        page = await visit(browser, f"{client.base_url}/chat?c=c")
        await say(page, "first")
        await expect(answer(page)).to_have_text("first")
        DAMAGE["state is no JSON"](url, "ann/c")
        await page.get_by_text("This conversation is damaged").wait_for()
        await page.reload()
        await page.get_by_text("This conversation is damaged").wait_for()
        await inspect(page, "damaged")
        page.on("dialog", lambda dialog: dialog.accept())
        await button(page, "Delete: Untitled").click()
        await expect(page.locator("nav a")).to_have_count(0)
