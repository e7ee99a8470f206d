"""The chat page in Chromium."""

import shutil
from typing import Any

from playwright.async_api import async_playwright

from benchmarks.figures import Row
from tests.browser.showcase import LESSON, MARKDOWN
from tests.support.servers import serving
from thinkwire import Hub, allow_all, create_app
from thinkwire.testing import ScriptedChatModel

OPENED = """(turns) => new Promise(function check(resolve) {
    const page = document.querySelector("thinkwire-page")?.shadowRoot;
    const chat = page?.querySelector("thinkwire-chat")?.shadowRoot;
    const drawn = chat?.querySelectorAll(".answer table").length === turns;
    const afterPaint = () => setTimeout(() => resolve(performance.now()));
    requestAnimationFrame(() => drawn ? afterPaint() : check(resolve));
})"""
_WATCH_FRAMES = """() => {
    window.long = [];
    const note = (list) => long.push(...list.getEntries().map((frame) => frame.duration));
    new PerformanceObserver(note).observe({ type: "long-animation-frame" });
}"""
_ANSWERS = {
    "Markdown": (MARKDOWN + "\n") * 320,
    "code and maths": (LESSON + "\n") * 160,
    "one list": "1. An item with **bold** and `code`\n" * 2400,
    "one paragraph": "word and " * 11_000,
    "one code block": "```js\n" + "let x = compute(1, 2);\n" * 4400 + "```",
}


def _script(messages: Any) -> Any:
    text = _ANSWERS[messages[-1].text]
    size = len(text) // 20_000 + 1
    tokens = [text[at : at + size] for at in range(0, len(text), size)]
    # About 1,500 tokens a second, which is faster than any model.
    return [piece for at in range(0, len(tokens), 30) for piece in (0.02, *tokens[at : at + 30])]


async def chat_page(scale: float) -> list[Row]:
    hub, model = Hub("memory://"), ScriptedChatModel(_script, keep_prompts=False)
    app = create_app(hub, model, authorize=allow_all)
    async with serving(app) as client, async_playwright() as playwright:
        chromium = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page, rows = await chromium.new_page(), []
        for number, shape in enumerate(_ANSWERS):
            await page.goto(f"{client.base_url}/?c=answer{number}")
            await page.get_by_text("How can I help?").wait_for()
            await page.evaluate(_WATCH_FRAMES)
            await (await hub.start(f"answer{number}", model, shape, message=shape)).wait()
            await page.wait_for_timeout(1500)
            drawn = await page.locator(".answer").evaluate("(answer) => answer.textContent.length")
            assert drawn > len(_ANSWERS[shape]) / 3
            frames = await page.evaluate("long")
            result = f"{len(frames)}" + (f", the longest {max(frames):.0f} ms" if frames else "")
            rows.append((f"Frames over 50 ms in a 20,000-token answer: {shape}", result, ""))
        await chromium.close()
    return rows
