"""The showcase behind the chat page, and what a user does there."""

from starlette.applications import Starlette

from tests.browser.showcase import showcase
from thinkwire import create_app


def mounted(hub, **access):
    app = Starlette()
    app.mount("/chat", create_app(hub, showcase(), **access or {"user": lambda _: "ann"}))
    return app


async def visit(browser, url):
    page = await browser.new_page()
    await page.goto(str(url))
    await page.get_by_label("Message", exact=True).wait_for()
    return page


async def say(page, text):
    await page.get_by_label("Message", exact=True).fill(text)
    await page.keyboard.press("Enter")


def answer(page):
    return page.locator(".answer").last


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def box(page):
    return page.get_by_label("Message", exact=True)
