"""Checking an answer, and typing into a form, at one size and at ten times it."""

import secrets
import shutil
from statistics import median
from typing import Any

import httpx
from playwright.async_api import Page, async_playwright
from pydantic import BaseModel, Field

from benchmarks.figures import Row, growth_row, timed
from tests.support.agents import pipeline
from tests.support.servers import listening, reply, send, serving
from thinkwire import Hub, aask, allow_all, create_app

_TYPE = """async (box) => {
    const start = performance.now();
    box.value += "x";
    box.dispatchEvent(new Event("input"));
    await box.closest("thinkwire-form").updateComplete;
    box.getBoundingClientRect();
    return performance.now() - start;
}"""


class Line(BaseModel):
    name: str = Field(pattern=r"^(\w+\s?)*$")
    count: int = Field(ge=1)


class Order(BaseModel):
    lines: set[Line]


def _lines(count: int) -> list[dict[str, Any]]:
    return [{"name": f"Item number {number}", "count": 1} for number in range(count)]


async def _ask(state: Any) -> None:
    schema = Order.model_json_schema()
    schema["properties"]["lines"]["default"] = _lines(int(state["messages"][-1].text))
    await aask("What will it be?", schema=schema)


async def _refusing(client: httpx.AsyncClient, count: int) -> float:
    answer = {"lines": [*_lines(count), {"name": "One that is wrong, at the very end", "count": 0}]}
    async with listening(client, channel := secrets.token_hex(8)) as stream:
        await send(client, "0", channel)
        question = await stream.until("clarification_request")

    async def refuse() -> None:
        assert (await reply(client, question, answer, channel)).status_code == 422

    return await timed(refuse)


async def _typing(client: httpx.AsyncClient, page: Page, count: int) -> float:
    await send(client, str(count), channel := secrets.token_hex(8))
    await page.goto(f"{client.base_url}/?c={channel}")
    box = page.locator("thinkwire-form textarea").first
    return median([await box.evaluate(_TYPE) for _ in range(15)])


async def forms(scale: float) -> list[Row]:
    app = create_app(Hub("memory://"), pipeline(ask=_ask), authorize=allow_all)
    async with serving(app) as client, async_playwright() as playwright:
        refusals = [await _refusing(client, count) for count in (1_000, 10_000)]
        chromium = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        page = await chromium.new_page()
        keys = [await _typing(client, page, count) for count in (20, 200)]
        await chromium.close()
    return [
        growth_row("Refusing an answer with 1,000 and 10,000 rows", *refusals),
        growth_row("A key press in a form with 20 and 200 rows", *keys),
    ]
