import re

import pytest
from playwright.async_api import async_playwright, expect

from tests.browser.pages import mounted, visit
from tests.support.servers import program, serving
from thinkwire import Guardrails

expect.set_options(timeout=20_000)

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_ELSEWHERE = re.compile(r"^https?://(?!127\.0\.0\.1|localhost)")


@pytest.fixture
async def browser():
    """A browser context. Any script error or CSP violation in it fails the test."""
    path = program("chromium", "apt-get install chromium")
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=path, args=_QUIET)
        context = await chromium.new_context(
            viewport={"width": 1000, "height": 720},
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(20_000)
        # A test's own route needs this too: were it the first, it could miss the next request.
        await context.route(_ELSEWHERE, lambda route: route.abort())
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("console", lambda m: "Content Security" in m.text and errors.append(m.text))
        yield context
        await chromium.close()
    assert not errors


@pytest.fixture
async def page(make_hub, browser):
    hub = make_hub(guardrails=Guardrails(stop_on_loop=True))
    async with serving(mounted(hub)) as client:
        page = await visit(browser, f"{client.base_url}/chat?c=c")
        page.hub = hub
        yield page
