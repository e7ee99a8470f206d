"""`thinkwire view`, as a real process in Chromium."""

from langchain.agents.middleware import ToolRetryMiddleware
from playwright.async_api import expect

from tests.browser.pages import button
from tests.browser.showcase import explode, inspect, showcase
from tests.browser.test_commands import command
from tests.support.agents import HI, agent
from tests.support.logs import stored_bytes
from tests.support.servers import client_for, listening, send, uvicorn_process
from thinkwire import Guardrails
from thinkwire.testing import call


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


async def test_one_users_failure_is_found_among_many_and_can_be_linked(browser, make_hub, tmp_path):
    url = f"sqlite:///{tmp_path}/chat.db"
    hub = make_hub(url, detail="debug")
    forgiving = [ToolRetryMiddleware(max_retries=0)]

    async def turn(channel, user, text, script):
        graph = agent(script, [explode], middleware=forgiving, system_prompt="Be brief.")
        await (await hub.start(channel, graph, HI, user=user, message=text)).wait()

    await turn("c", "Zoë", "Hello", [call("explode"), "I got over it."])
    await turn("c", "Zoë", "Where is my INVOICE?", [call("explode"), OSError("no route")])
    await turn("c", "Zoë", "Thanks anyway", ["Welcome."])
    for n in range(60):
        await turn(f"c{n}", f"user{n % 7}", f"Question {n}", ["ok" if n % 20 else OSError()])
    with command("view", url) as viewer:
        page = await browser.new_page()
        await page.goto(viewer.url)
        rows = page.locator("nav li")
        await expect(rows).to_have_count(50)
        await expect(rows.first).to_contain_text("user3 · completed")
        await page.get_by_label("Text").fill(" invoice ")
        await expect(rows).to_have_count(1)
        await page.get_by_label("Text").fill("")
        await page.get_by_label("Outcome").select_option("failed")
        await expect(rows).to_have_count(4)
        await page.get_by_label("User").fill("ZOE\u0308")
        await expect(rows).to_have_count(1)
        await expect(rows).to_contain_text(["Zoë · completed, failed earlier"])
        await rows.click()
        await expect(page.locator(".head[aria-expanded=true]")).to_contain_text("INVOICE")

        await button(page, "First error").click()
        cause = page.locator("li.llm.error")
        await expect(cause.locator(".prompt b")).to_have_text(
            ["system", "user", "assistant", "tool"]
        )
        await page.goto(page.url)
        await expect(cause.locator(".stored")).to_contain_text("no route")
        await expect(cause.locator(".line")).to_be_focused()
        await inspect(page, "timeline-found")
        await page.set_viewport_size({"width": 375, "height": 720})
        await inspect(page, "timeline-phone")
        for query, missing in [("c=nothing", "nothing"), ("c=user0/c0&run=x", "That run")]:
            await page.goto(f"{viewer.url}/?{query}")
            await page.get_by_text(f"{missing} was not found").wait_for()


async def test_a_killed_workers_run_is_shown_closed_and_left_as_it_is(browser, tmp_path):
    url = f"sqlite:///{tmp_path}/chat.db"
    with uvicorn_process("tests.support.worker:app", env={"STORE": url, "LEASE": "1"}) as worker:
        async with client_for(worker.url) as client, listening(client) as stream:
            await send(client, "sleep 60")
            await stream.until("tool_start")
    before = (tmp_path / "chat.db-wal").read_bytes()
    with command("view", url) as viewer:
        page = await browser.new_page()
        await page.goto(viewer.url)
        await expect(page.locator(".stored")).to_contain_text("worker_lost")
        await expect(page.locator("li.tool.cancelled")).to_have_count(1)
        await expect(page.locator("li.running")).to_have_count(0)
    assert (tmp_path / "chat.db-wal").read_bytes() == before
