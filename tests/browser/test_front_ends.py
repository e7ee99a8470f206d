"""One list of scenarios, against each of the React examples."""

import asyncio
import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest
from playwright.async_api import expect

from tests.browser.pages import button
from tests.support.logs import eventually
from tests.support.node import BUNDLES, NODE, package
from tests.support.servers import ROOT, free_port, process, uvicorn_process

FRONT_ENDS = ["use-stream", "assistant-ui", "copilotkit", "use-chat"]
COUNT = " ".join(map(str, range(1, 61)))


class Site:
    def __init__(self, folder):
        self._folder = folder
        self._ports = {"site": free_port(), "runtime": free_port()}
        self.url = f"http://127.0.0.1:{self._ports['site']}"
        self.processes = ExitStack()
        self._env = {
            "DIST": str(folder / "dist"),
            "RUNTIME_PORT": str(self._ports["runtime"]),
            "SITE": self.url,
            "COPILOTKIT_TELEMETRY_DISABLED": "true",
        }

    def start_runtime(self):
        runtime = process(
            ["node", "runtime.mjs"], self._ports["runtime"], self._env, cwd=self._folder
        )
        self.processes.enter_context(runtime)

    def start_worker(self):
        options = {"port": self._ports["site"], "env": self._env, "cwd": self._folder}
        self._worker = self.processes.enter_context(
            uvicorn_process("examples.react.server:app", **options)
        )

    def replace_worker(self):
        self._worker.terminate()
        self._worker.wait(20)
        self.start_worker()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("react")
    ignored = shutil.ignore_patterns("node_modules", "dist")
    shutil.copytree(ROOT / "examples/react", folder, dirs_exist_ok=True, ignore=ignored)
    (folder / "node_modules").symlink_to(NODE / "node_modules")
    _, *arguments = shlex.split(
        json.loads((folder / "package.json").read_text())["scripts"]["build"]
    )
    alias = f"--alias:thinkwire-client={BUNDLES / 'client.js'}"
    subprocess.run(
        [package(".bin/esbuild"), *arguments, alias, "--log-level=error"], cwd=folder, check=True
    )
    site = Site(folder)
    with site.processes:
        site.start_worker()
        site.start_runtime()
        yield site


class FrontEnd:
    """What a user does, in the words of each page."""

    def __init__(self, name, page):
        self.name, self.page = name, page
        self.is_copilotkit = name == "copilotkit"
        self.root = page.locator("#root")

    async def say(self, text):
        await self.idle()
        await self.page.get_by_role("textbox").last.fill(text)
        await self.page.keyboard.press("Enter")

    async def idle(self):
        await expect(self.stop_button).to_have_count(0)

    @property
    def stop_button(self):
        square = self.page.locator("button:has(.lucide-square)")
        return square if self.is_copilotkit else button(self.page, "Stop")

    async def sees(self, text, count=1):
        await expect(self.root.get_by_text(text)).to_have_count(count)

    async def attach(self, file):
        if self.name == "assistant-ui":
            async with self.page.expect_file_chooser() as chooser:
                await button(self.page, "Attach").click()
            await (await chooser.value).set_files(file)
        else:
            await self.page.locator("input[type=file]").set_input_files(file)
        if self.name in ("assistant-ui", "copilotkit"):
            await self.sees(file["name"])

    async def edit_last(self, text):
        await self.idle()
        self.page.once("dialog", lambda dialog: dialog.accept(text))
        await self.page.get_by_role("button", name="Edit", include_hidden=True).last.dispatch_event(
            "click"
        )
        if self.name == "assistant-ui":
            await self.page.get_by_label("Your edit").fill(text)
            await button(self.page, "Save").click()

    async def regenerate_last(self):
        await self.idle()
        await self.page.get_by_role("button", name="Regenerate").last.click()

    async def turns(self):
        return (
            await (
                await self.page.request.get(
                    self.page.url.partition("?")[0] + f"chat/channels/{self.name}"
                )
            ).json()
        )["runs"]

    async def is_the_same_after_a_reload(self):
        await self.idle()
        before = None
        # Some of them go on drawing text for a moment after it has all come.
        while before != (before := (await self.root.inner_text()).split()):
            await asyncio.sleep(0.5)
        await self.page.reload()
        pattern = r"\s*".join(["^", *map(re.escape, before), "$"])
        await expect(self.root).to_have_text(re.compile(pattern), use_inner_text=True)


@pytest.fixture(params=FRONT_ENDS)
async def ui(request, site, browser):
    page = await browser.new_page()
    await page.goto(f"{site.url}/?page={request.param}")
    await page.get_by_role("textbox").last.wait_for()
    await page.wait_for_load_state("networkidle")
    return FrontEnd(request.param, page)


async def test_a_tool_with_sources_a_question_an_approval_and_a_file(ui):
    await ui.say("search")
    await ui.sees("Result: Tea is 3 euros.")
    await ui.sees("Tool: search")
    await expect(ui.page.locator("cite")).to_have_text("The menu")

    await ui.say("ask")
    await button(ui.page, "Tea").wait_for()
    await ui.page.reload()
    await button(ui.page, "Coffee").click()
    await ui.sees("Result: Coffee")

    await ui.say("pay")
    await button(ui.page, "Approve").click()
    await ui.sees("Result: Paid 3 euros.")
    await ui.say("pay")
    await button(ui.page, "Reject").click()
    await ui.sees(re.compile("Result: User rejected"))

    await ui.idle()
    await ui.attach({"name": "note.txt", "mimeType": "text/plain", "buffer": b"No sugar."})
    await ui.say("read it")
    await ui.sees(re.compile(r"You said: .*No sugar\.", re.S))
    await ui.is_the_same_after_a_reload()


SLOW_REPLAY = """
    const realFetch = fetch;
    const late = { start: () => new Promise((resolve) => setTimeout(resolve, 2000)) };
    window.fetch = async (url, options) => {
        const response = await realFetch(url, options);
        if (!String(url).includes("/stream") || !response.body) return response;
        return new Response(response.body.pipeThrough(new TransformStream(late)), response);
    };
"""


@pytest.mark.parametrize("ui", ["assistant-ui", "use-chat"], indirect=True)
@pytest.mark.parametrize(
    ("text", "choice", "result"), [("ask", "Coffee", "Coffee"), ("pay", "Approve", "Paid 3 euros.")]
)
async def test_an_answer_right_after_a_reload_is_not_lost_to_a_slow_replay(
    ui, text, choice, result
):
    await ui.say(text)
    await button(ui.page, choice).wait_for()
    await ui.page.add_init_script(SLOW_REPLAY)
    await ui.page.reload()
    await button(ui.page, choice).wait_for()
    await asyncio.sleep(0.5)  # By now a replay would have its headers, but not its body.
    await button(ui.page, choice).click()
    await ui.sees(f"Result: {result}")


async def test_retry_edit_and_regenerate(ui):
    await ui.say("one")
    await ui.sees("You said: one")
    await ui.say("fail")
    await expect(ui.page.get_by_role("alert")).to_contain_text("The model call failed.")
    await (ui.edit_last("fail") if ui.is_copilotkit else ui.regenerate_last())
    await ui.sees("You said: one / fail")
    await expect(ui.page.get_by_role("alert")).to_have_count(0)
    await ui.edit_last("two")
    await ui.sees("You said: one / two")
    await ui.sees("fail", 0)
    before = (await ui.turns())[-1]["id"]
    await ui.regenerate_last()

    async def is_regenerated():
        return [(turn["id"] != before, turn["status"]) for turn in await ui.turns()] == [
            (True, "completed")
        ] * 2

    await eventually(is_regenerated)
    await ui.sees("You said: one / two")
    await ui.is_the_same_after_a_reload()


async def test_a_reload_in_mid_answer_and_a_stop(ui):
    async def is_stopped():
        return (await ui.turns())[-1]["status"] == "cancelled"

    await ui.say("count")
    await ui.sees("1 2 3")
    await ui.page.reload()
    await expect(ui.root.get_by_text("1 2 3")).to_have_text(COUNT)
    await ui.say("count")
    await ui.sees("1 2 3", 2)
    await ui.stop_button.click()
    await eventually(is_stopped)
    await ui.say("next")
    await ui.sees("You said: count / count / next")
    await ui.page.reload()
    await ui.sees("1 2 3", 2)


async def test_a_refusal_is_a_sentence(ui):
    await ui.attach({"name": "a.pdf", "mimeType": "application/pdf", "buffer": b"%PDF"})
    await ui.say("read it")
    await expect(ui.page.get_by_role("alert")).to_have_text(re.compile(r"^[^{}]*a\.pdf[^{}]*\.$"))


async def test_a_change_of_worker(ui, site):
    await ui.say("count")
    await ui.sees("1 2 3")
    await asyncio.to_thread(site.replace_worker)
    if ui.name != "use-stream":  # Only that one reconnects by itself.
        await ui.page.get_by_role("alert").filter(has_text="Reload").wait_for()
        await ui.page.reload()
    await expect(ui.root.get_by_text("1 2 3")).to_have_text(COUNT)
    assert [turn["status"] for turn in await ui.turns()] in (["completed"], ["running"])


async def test_our_own_client_under_react(site, browser):
    page = await browser.new_page()
    await page.goto(f"{site.url}/?page=own-client")
    await page.wait_for_timeout(300)
    await FrontEnd("own-client", page).say("hi")
    await expect(page.locator("p")).to_have_text("hi (completed): You said: hi")
