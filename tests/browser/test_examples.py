"""Each example, started as its docstring says."""

import asyncio
import socket
import subprocess
import sys

from playwright.async_api import expect

from tests.browser.pages import answer, button, say, visit
from tests.browser.showcase import inspect
from tests.browser.test_commands import command
from tests.support.postgres import PostgresServer
from tests.support.servers import client_for, process, uvicorn_process


async def test_handler_only(browser):
    with uvicorn_process("examples.handler_only:app") as server:
        page = await browser.new_page()
        await page.goto(server.url)
        await button(page, "Forecast").click()
        await expect(page.locator("#log")).to_contain_text("It is raining in Bergen.")


async def test_logins(browser, tmp_path):
    with uvicorn_process("examples.logins:app", cwd=tmp_path) as server:
        page = await visit(browser, f"{server.url}/login?name=ann")
        await say(page, "Help")
        await button(page, "Today").click()
        await expect(answer(page)).to_have_text("Noted: Today.")
        channel = f"/chat/channels/{page.url.partition('?c=')[2]}"
        async with client_for(server.url) as other:
            assert (await other.get(channel)).status_code == 401
            await other.get("/login?name=bob")
            assert (await other.get(channel)).json()["runs"] == []


async def test_production_through_two_deploys_and_a_restart_of_postgres(browser, servers):
    postgres = servers.enter_context(PostgresServer())
    env = {"DATABASE_URL": postgres.url, "SECRET_KEY": "test"}
    with process([sys.executable, "-m", "examples.production"], env=env) as setup:
        assert setup.wait(60) == 0
    listener = servers.enter_context(socket.create_server(("127.0.0.1", 0)))
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "examples.production:app",
        "--fd",
        listener.fileno(),
    ]

    def start_worker():
        return servers.enter_context(process(command, env=env, pass_fds=[listener.fileno()]))

    worker = start_worker()
    page = await visit(browser, f"http://127.0.0.1:{listener.getsockname()[1]}/login?name=ann")
    await say(page, "Help")
    await page.get_by_placeholder("or type").fill("Right")
    worker.terminate()
    worker = start_worker()
    await page.get_by_placeholder("or type").press_sequentially(" now")
    await page.keyboard.press("Enter")
    await expect(answer(page)).to_contain_text("Noted: Right now.")
    worker.terminate()
    await asyncio.to_thread(worker.wait, 10)
    await expect(button(page, "Stop")).to_be_visible()
    await inspect(page, "between-workers")
    start_worker()
    await expect(answer(page)).to_contain_text(
        "shortly. " + "Someone will be with you shortly. " * 2
    )
    await asyncio.to_thread(lambda: (postgres.stop("fast"), postgres.start()))
    await button(page, "Regenerate").wait_for()
    await expect(page.locator(".answer")).to_have_text(
        ["Noted: Right now. " + "Someone will be with you shortly. " * 10]
    )
    await expect(page.locator(".card")).to_have_count(1)
    await expect(page.locator(".notice")).to_have_count(0)


async def test_classic_react(browser):
    with command("serve", "examples.classic_react:agent") as server:
        page = await visit(browser, server.url)
        await say(page, "Book a table")
        await page.get_by_placeholder("Your answer").fill("Oslo")
        await expect(page.locator(".reasoning")).to_have_text("I need the city.")
        await page.keyboard.press("Enter")
        await expect(answer(page)).to_have_text("I booked a table in Oslo.")


async def test_approvals(browser):
    with command("serve", "examples.approvals:agent") as server:
        page = await visit(browser, server.url)
        await say(page, "Refund me")
        await button(page, "Edit").click()
        await page.get_by_label("Euros").fill("20.25")
        await button(page, "Approve with changes").click()
        await expect(answer(page)).to_have_text("Refunded 20.25 euros on order A-1042.")


async def test_guardrails_and_the_timeline_after_the_script_has_exited(browser, tmp_path):
    script = [sys.executable, "-m", "examples.guardrails"]
    with process(script, cwd=tmp_path, stdout=subprocess.PIPE) as child:
        assert b"repeated search 3 times" in child.communicate(timeout=60)[0]
    with command("view", "sqlite:///runs.db", cwd=tmp_path) as viewer:
        page = await browser.new_page()
        await page.goto(viewer.url)
        await expect(page.locator(".head")).to_contain_text("aborted")
        await expect(page.locator("li.looping")).to_have_count(3)


async def test_celery_with_a_prefork_worker(browser, redis_server):
    env = {"REDIS_URL": redis_server.url}
    celery = [sys.executable, "-m", "celery", "-A", "examples.celery_jobs:jobs", "worker"]
    with (
        process([*celery, "--pool=prefork", "--concurrency=2"], env=env),
        uvicorn_process("examples.celery_jobs:app", env=env) as server,
    ):
        page = await visit(browser, server.url)
        await page.get_by_text("How can I help?").wait_for()
        await button(page, "Write a report").click()
        await button(page, "Q4").click()
        await expect(answer(page)).to_have_text("The report for Q4 is ready.")
