"""Forms and approvals, used as a person would, on a desktop and on a phone."""

import asyncio
import datetime as dt
import json
import random
import re
from contextlib import AsyncExitStack
from decimal import Decimal
from typing import Annotated

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from playwright.async_api import expect
from pydantic import BaseModel, Field, PositiveFloat, SecretStr

from tests.browser.pages import answer, button, say, visit
from tests.browser.random_models import LONG_ID, draw_model
from tests.browser.showcase import inspect
from tests.runs.test_forms import Booking, Cat, Dog
from tests.runs.test_pauses import asks, says
from tests.support.agents import agent, pipeline
from tests.support.logs import eventually
from tests.support.servers import serving
from thinkwire import Guardrails, aask, allow_all, create_app
from thinkwire.testing import ScriptedChatModel, call

SIZES = {"desktop": {"width": 1000, "height": 720}, "phone": {"width": 375, "height": 667}}


@pytest.fixture(params=SIZES)
async def start(request, make_hub, browser):
    """Serves an agent, and gives its page once a first message is sent."""

    async def start(runnable):
        hub = make_hub(guardrails=Guardrails(max_tool_calls=None))
        client = await stack.enter_async_context(
            serving(create_app(hub, runnable, authorize=allow_all))
        )
        stack.push_async_callback(hub.cancel, "c")
        page = await visit(browser, f"{client.base_url}/?c=c")
        await page.set_viewport_size(SIZES[request.param])
        page.look = lambda name: inspect(page, f"{name}-{request.param}")
        await say(page, "go")
        return page

    async with AsyncExitStack() as stack:
        yield start


def asking(got, *schemas, text="Some details, please.", after=None):
    async def ask_each(_):
        if after:
            await after.wait()
        for schema in schemas:
            got.append(await aask(text, schema=schema))
        return "Thanks."

    return RunnableLambda(ask_each)


def gated(ran, *calls, allowed=True):
    def act(**args):
        ran.append(args)
        return "done"

    tool = StructuredTool(name="act", description="Act.", func=act, args_schema={"type": "object"})
    message = AIMessage("", tool_calls=[call("act", **args) for args in calls])
    model = ScriptedChatModel([message, "Finished."])
    review = HumanInTheLoopMiddleware({"act": allowed})
    return agent(model, [tool], middleware=[review], checkpointer=InMemorySaver())


def field(page, label):
    return page.locator(".card.open").get_by_label(label, exact=True)


async def test_an_edit_changes_only_what_was_changed_and_enter_approves_nothing(start):
    ran = []
    args = {"id": LONG_ID, "cc": "team@example.org", "body": "a\r\nb", "rate": 1.0, "token": "ETH"}
    page = await start(gated(ran, args))
    await expect(page.locator(".facts dd")).to_contain_text([str(LONG_ID), "ETH"])
    await page.keyboard.press("Enter")
    await button(page, "Edit").click()
    await field(page, "Id").press("Enter")
    await field(page, "Cc").clear()
    await field(page, "Body").press("Control+End")
    await page.keyboard.type("\nc")
    await page.reload()
    await expect(field(page, "Body")).to_have_value("a\nb\nc")
    await page.look("edit")
    await button(page, "Approve with changes").click()
    await expect(page.locator(".outcome")).to_have_text("Approved with changes · done")
    assert repr(ran) == repr([args | {"cc": "", "body": "a\r\nb\r\nc"}])


async def test_cards_say_which_calls_ran(start):
    ran = []
    page = await start(gated(ran, {"to": "a"}, {"to": "b"}, {"to": "c"}))
    await button(page, "Approve").first.dblclick(delay=100)
    await expect(page.locator(".outcome")).to_have_text([re.compile("^\\s*Not run yet")])
    await button(page, "Reject").first.click()
    await page.keyboard.press("Enter")
    await expect(page.locator(".card.open")).to_have_count(1)
    await button(page, "Approve").click()
    await expect(page.locator(".outcome")).to_have_text(
        ["Approved · done", "Rejected", "Approved · done"]
    )
    await expect(page.locator(".card dd")).to_have_text(["a", "b", "c"])
    await page.locator(".fold").click()
    await expect(page.locator(".row", has_text="Rejected")).to_have_count(1)
    await expect(page.locator(".row", has_text="Failed")).to_have_count(0)
    await page.look("decided")
    assert sorted(args["to"] for args in ran) == ["a", "c"]


async def test_approved_calls_that_a_message_overtook_say_that_they_did_not_run(start):
    ran = []
    page = await start(gated(ran, {"to": "a"}, {"to": "b"}, {"to": "c"}))
    for left in (2, 1):
        await button(page, "Approve").first.click()
        await expect(page.locator(".card.open")).to_have_count(left)
    await say(page, "never mind")
    await expect(answer(page)).to_have_text("Finished.")
    await expect(page.locator(".outcome")).to_have_text([re.compile("id not run")] * 3)
    assert not ran


async def test_an_approval_that_allows_no_rejection_can_be_declined(start):
    ran = []
    page = await start(gated(ran, {"to": "a"}, allowed={"allowed_decisions": ["approve"]}))
    await button(page, "Decline").click()
    await expect(page.locator(".outcome")).to_have_text("Declined. It did not run")
    assert not ran


class Traveller(BaseModel):
    name: str
    born: dt.date | None = None


class Trip(BaseModel):
    title: str = Field(description="What to call it.")
    nights: int = Field(ge=1, le=30)
    budget: Decimal = Field(gt=0)
    leaves: dt.datetime
    travellers: list[Traveller] = Field(min_length=1)
    pet: Annotated[Cat | Dog, Field(discriminator="kind")] | None = None
    tips: dict[str, PositiveFloat] = {}
    contact: Traveller | None = None
    insured: bool | None = None
    wishes: list[str] | None = None
    seat: str | None = "window"
    pin: SecretStr


async def test_a_realistic_form(start):
    got = []
    page = await start(asking(got, Trip, text="Plan **your** trip"))
    await expect(page.locator(".prompt strong")).to_be_in_viewport()
    await expect(page.locator(".deadline")).to_contain_text("Expires at")
    await page.look("form")
    await field(page, "Nights").fill("many")
    await button(page, "Submit").click()
    await expect(field(page, "Title")).to_be_focused()
    await expect(field(page, "Title")).to_be_in_viewport()
    await expect(field(page, "Title")).to_have_accessible_description(
        "What to call it. This is required."
    )
    await expect(field(page, "Nights")).to_have_accessible_description(
        "From 1 to 30. Enter a number."
    )
    await expect(page.locator(".problem:visible")).to_have_count(6)
    await page.look("errors")

    typed = {
        "Title": "Oslo",
        "Nights": " １２ ",
        "Budget": "1 234,50",
        "Leaves": "2030-05-01T09:30",
    }
    for label, text in (typed | {"Pin": "4321", "Seat": ""}).items():
        await field(page, label).fill(text)
    for name in ("first", "second"):
        await button(page, "Add to Travellers").click()
        await page.keyboard.type(name)
    await button(page, "Remove Travellers 1").click()
    await field(page, "Pet").select_option(label="Cat")
    await field(page, "Lives").fill("9")
    await button(page, "Add to Tips").click()
    await page.keyboard.type("guide")
    await field(page, "Value").fill("-1")
    await page.look("filled")
    assert "4321" not in await page.evaluate("JSON.stringify(sessionStorage)")
    await page.reload()
    await field(page, "Pin").fill("4321")
    await button(page, "Submit").click()
    await expect(field(page, "Value")).to_be_focused()
    await field(page, "Value").fill("2,5")
    await button(page, "Submit").click()
    await expect(answer(page)).to_have_text("Thanks.")
    assert got == [
        Trip(
            title="Oslo",
            nights=12,
            budget="1234.5",
            leaves=dt.datetime(2030, 5, 1, 9, 30).astimezone(),
            travellers=[Traveller(name="second")],
            pet=Cat(kind="cat", lives=9),
            tips={"guide": 2.5},
            seat=None,
            pin="4321",
        )
    ]
    await expect(page.locator(".card dd").last).to_have_text("[masked]")
    assert await page.evaluate("sessionStorage.length") == 0
    await page.look("submitted")


async def test_a_validators_reason_stands_beside_its_field_in_the_one_card(start):
    def book(_):
        booking = interrupt("Book?", response_schema=Booking)
        return says((booking.seats, booking.pin.get_secret_value()))

    page = await start(pipeline(InMemorySaver(), ask=book))
    await field(page, "Pin").fill("4321")
    seats = field(page, "Seats")
    for typed, reason in [(str(2**64), "too large"), ("1,000", "thousands"), ("3", "in pairs")]:
        await seats.fill(typed)
        await seats.press("Enter")
        await expect(seats).to_have_accessible_description(re.compile(reason))
        await expect(seats).to_have_value(typed)
        await expect(seats).to_be_focused()
    await expect(page.locator(".card")).to_have_count(1)
    await seats.fill("4")
    await seats.press("Enter")
    await expect(answer(page)).to_have_text("(4, '4321')")


async def test_a_hidden_value_that_lost_its_row_has_to_be_entered(start):
    ran, users = [], [{"name": name, "password": f"P{name}"} for name in "ab"]
    page = await start(gated(ran, {"users": users, "api_key": None}))
    await button(page, "Edit").click()
    await button(page, "Remove Users 1").click()
    await field(page, "Name").fill("c")
    await button(page, "Approve with changes").click()
    await expect(field(page, "Password")).to_be_focused()
    await field(page, "Password").fill("Pc")
    await button(page, "Approve with changes").click()
    await expect(answer(page)).to_have_text("Finished.")
    assert ran == [{"users": [{"name": "c", "password": "Pc"}], "api_key": None}]


class Card(BaseModel):
    number: str = "0000"


class Bank(BaseModel):
    iban: str


class Account(BaseModel):
    pay: Card | Bank = Bank(iban="DE1")
    usual: Booking = Booking(seats=2, pin="real")
    age: int = None
    code: str = Field("", min_length=3)
    accept_cookies: bool = False
    credentials: Booking | None = None


async def test_awkward_defaults_and_masked_groups_come_through_a_refusal(start):
    got = []
    page = await start(asking(got, Account))
    await button(page, "Add to Credentials").click()
    await page.keyboard.type("3\n")
    await expect(page.locator(".problem:visible")).to_have_text("Seats come in pairs.")
    await expect(field(page, "Accept Cookies")).not_to_be_checked()
    await field(page, "Seats").last.fill("4")
    await button(page, "Submit").click()
    await expect(answer(page)).to_have_text("Thanks.")
    assert got == [Account(credentials=Booking(seats=4))]


async def test_a_yes_or_no_question_has_two_buttons(start):
    page = await start(pipeline(InMemorySaver(), ask=asks(response_schema=bool)))
    await button(page, "No").click()
    await expect(answer(page)).to_have_text("False")
    await expect(page.locator(".outcome")).to_have_text("No")


async def test_the_main_box_answers_but_not_with_what_was_begun_before_the_question(start):
    got, is_typing = [], asyncio.Event()
    page = await start(asking(got, None, None, after=is_typing))
    await page.keyboard.type("Also, please ")
    is_typing.set()
    await expect(page.locator(".purpose")).to_contain_text("is a new message")
    await page.keyboard.type("hurry\n")
    await expect(page.locator(".queued")).to_contain_text("Also, please hurry")
    await expect(page.locator(".purpose")).to_contain_text("answers the question")
    await page.look("answering")
    await button(page, "Withdraw").click()
    await expect(page.locator(".purpose")).to_contain_text("is a new message")
    await page.get_by_label("Message", exact=True).clear()
    await page.keyboard.type("Oslo\n")
    await expect(page.locator(".outcome")).to_have_text("Oslo")
    assert got == ["Oslo"]


async def test_numbers_as_people_type_them(start):
    typed = {
        "1.234,5": 1234.5,
        "1,234,567": 1234567,
        "\u22120,25": -0.25,
        "٣٫٥": 3.5,
        ".5": 0.5,
        "1'000": 1000,
    }
    got = []
    page = await start(asking(got, *[{"type": "number"}] * len(typed)))
    for count, text in enumerate(typed, 1):
        await field(page, "Your answer").fill(text)
        await page.keyboard.press("Enter")
        await expect(page.locator(".outcome")).to_have_count(count)
    await expect(answer(page)).to_have_text("Thanks.")
    assert got == list(typed.values())


async def test_an_untouched_form_gives_back_its_defaults(start, request):
    rng = random.Random(request.node.name)
    models, got = [draw_model(rng, 2)[0] for _ in range(25)], []
    page = await start(asking(got, *(model.model_json_schema() for model in models)))
    for count in range(1, len(models) + 1):
        await button(page, "Submit").click()
        await expect(page.locator(".card.closed")).to_have_count(count)
    await eventually(lambda: len(got) == len(models))
    assert got == [model().model_dump(mode="json") for model in models]
    assert [m(**given) for m, given in zip(models, got, strict=True)] == [m() for m in models]


async def test_an_untouched_edit_gives_back_its_arguments(start, request):
    rng = random.Random(request.node.name)
    calls = [{"n": n} | draw_model(rng, 2)[1]().model_dump(mode="json") for n in range(20)]
    ran = []
    page = await start(gated(ran, *calls))
    for count in range(1, len(calls) + 1):
        await button(page, "Edit").first.click()
        await button(page, "Approve with changes").click()
        await expect(page.locator(".card.closed")).to_have_count(count)
    await expect(answer(page)).to_have_text("Finished.")
    ran.sort(key=lambda args: args["n"])
    assert json.dumps(ran, sort_keys=True) == json.dumps(calls, sort_keys=True)
