import pytest
from playwright.async_api import async_playwright

from tests.support.servers import program

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture
async def browser():
    """A browser context. Any script error in it fails the test."""
    path = program("chromium", "apt-get install chromium")
    async with async_playwright() as playwright:
        chromium = await playwright.chromium.launch(executable_path=path, args=_QUIET)
        context = await chromium.new_context()
        context.set_default_timeout(20_000)
        errors = []
        context.on("weberror", lambda error: errors.append(error.error))
        yield context
        await chromium.close()
    assert not errors
