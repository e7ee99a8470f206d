"""Answers that don't fit a schema, or that the agent's own validators refuse."""

import asyncio
import datetime as dt
from typing import Annotated, Literal

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    HttpUrl,
    SecretStr,
    create_model,
    field_validator,
)

from tests.runs.test_pauses import asks, paused, says
from tests.support.agents import agent, pipeline, side_by_side
from tests.support.logs import arrival, logged, of, stored_bytes
from tests.support.servers import reply
from thinkwire import aask, ask
from thinkwire import events as ev
from thinkwire.capture.masking import unmask
from thinkwire.runs import schemas
from thinkwire.testing import ScriptedChatModel, call
from thinkwire.web.protocols.ag_ui_requests import answer_to


def even(number):
    if number % 2:
        raise ValueError("Seats come in pairs.")
    return number


class Booking(BaseModel):
    seats: Annotated[int, AfterValidator(even)] | None
    pin: SecretStr = SecretStr("0000")

    @field_validator("pin")
    @classmethod
    def is_not_a_year(cls, pin):
        if pin.get_secret_value().startswith("19"):
            raise ValueError(f"{pin.get_secret_value()} is too easy to guess.")
        return pin


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int = Field(le=9)


class Dog(BaseModel):
    kind: Literal["dog"]


def schema_of(**fields):
    return create_model("Form", **fields).model_json_schema()


def errors_in(schema, answer):
    return {tuple(error.path): error.message for error in schemas.errors_in(schema, answer)}


def test_every_wrong_field_is_named_at_once():
    schema = schema_of(
        name=str,
        age=(int | None, Field(ge=18)),
        start=dt.datetime,
        pets=list[Annotated[Dog | Cat, Field(discriminator="kind")]],
    )
    answer = {"age": 3, "start": "tomorrow", "pets": [{"kind": "cat", "lives": 10}]}
    assert errors_in(schema, answer) == {
        ("name",): "This is required.",
        ("age",): "Enter 18 or more.",
        ("start",): "Enter a date and a time, such as 2030-12-31T09:30.",
        ("pets", 0, "lives"): "Enter 9 or less.",
    }


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        (schema_of(tags=set[str]), {"tags": [{"n": n} for n in range(20_000)]}),
        ({"pattern": r"^(\w+\s?)*$"}, "A sentence that goes on for quite some time. " * 9),
        ({"pattern": r"^(?=A)(\w+\s?)*\b$"}, "A sentence that goes on for quite some time, " * 9),
    ],
    ids=["unique", "nested repeats", "lookahead"],
)
def test_answers_that_take_other_validators_hours_are_refused(schema, answer):
    assert 0 < len(errors_in(schema, answer)) <= 100


def test_any_script_fits_where_pydantic_takes_it():
    schema = schema_of(name=(str, Field(pattern=r"^\w[\w -]+\d$")), site=HttpUrl)
    schema["properties"]["mail"] = {"format": "email"}
    answer = {"name": "Éte-是 ٣", "site": "https://example.org/München", "mail": "ü@bücher.example"}
    assert not errors_in(schema, answer)
    assert len(errors_in(schema, dict.fromkeys(answer, "!"))) == 3


@pytest.mark.parametrize(
    ("names", "passwords"),
    [
        ("b", ["PB"]),
        ("ba", ["PB", "PA"]),
        ("ax", ["PA", "PB"]),
        ("x", ["[masked]"]),
        ("xy", ["[masked]"] * 2),
    ],
)
def test_a_secret_never_moves_to_another_row(names, passwords):
    original = [{"name": "a", "password": "PA"}, {"name": "b", "password": "PB"}]
    edited = [{"name": name, "password": "[masked]"} for name in names]
    assert [row["password"] for row in unmask(edited, original)] == passwords


def test_secrets_are_found_wherever_the_schema_puts_them():
    schema = schema_of(a=list[Booking], b=dict[str, SecretStr | None], c=tuple[int, SecretStr])
    answer = {"a": [{"seats": 2, "pin": "1"}], "b": {"x": "2", "y": None}, "c": [3, "4"]}
    assert schemas.mask_by_schema(schema, answer) == {
        "a": [{"seats": 2, "pin": "[masked]"}],
        "b": {"x": "[masked]", "y": None},
        "c": [3, "[masked]"],
    }


@pytest.mark.parametrize("is_sync", [False, True])
async def test_a_model_asks_again_until_its_validators_agree(hub, is_sync):
    async def book(_):
        if is_sync:
            return await asyncio.to_thread(ask, "Book?", schema=Booking)
        return await aask("Book?", schema=Booking)

    got = []
    run = await hub.start("c", RunnableLambda(book) | got.append, "")
    answers = [{"seats": 3, "pin": "19PIN"}, {"seats": 3, "pin": "4PIN"}]
    for nth, answer in enumerate([*answers, {"seats": 4, "pin": "[masked]"}], 1):
        await hub.answer(
            "c", (await arrival(hub, "clarification_request", nth=nth)).question_id, answer
        )
    await run.wait()
    first, second, _ = of(await logged(hub), "clarification_request")
    assert got == [Booking(seats=4, pin="4PIN")]
    assert (second.replaces, second.draft) == (first.question_id, {"seats": 3, "pin": "[masked]"})
    assert second.errors == [
        ev.FieldError(["seats"], "Seats come in pairs."),
        ev.FieldError(["pin"], "[masked] is too easy to guess."),
    ]
    [card] = (await hub.transcript("c")).runs[0].questions
    assert card.answer == {"seats": 4, "pin": "[masked]"}
    assert "4PIN" not in await stored_bytes(hub)


def books(_):
    return says(interrupt("Book?", response_schema=Booking).seats)


def books_second(_):
    interrupt("Ready?")
    return books(_)


@pytest.mark.parametrize("node", [books, books_second, pipeline(inner=books)])
async def test_a_refused_resume_pauses_again(hub, node):
    async with paused(hub, pipeline(InMemorySaver(), outer=node)) as (
        client,
        stream,
        [asked],
    ):
        if node is books_second:
            await reply(client, asked, "yes")
            asked = await stream.until("clarification_request")
            await stream.until("run_end")
        huge = await reply(client, asked, {"seats": 2**64})
        assert huge.json()["error"]["fields"] == [
            {"path": ["seats"], "message": "This number is too large."}
        ]
        for seats in (3, 5):
            await reply(client, asked, {"seats": seats})
            again = await stream.until("clarification_request")
            assert (await stream.until("run_end")).status == "paused"
            assert (again.replaces, again.draft) == (asked.question_id, {"seats": seats})
            assert again.errors == [ev.FieldError(["seats"], "Seats come in pairs.")]
            asked = again
        await reply(client, asked, {"seats": 4})
        assert (await stream.until("run_end")).answer == "4"
    [run] = (await hub.transcript("c")).runs
    assert [question.kind for question in run.questions].count("form") == 1
    assert {step.status for step in run.steps} <= {"ok"}


async def test_only_the_refused_one_of_two_questions_is_asked_again(hub):
    graph = side_by_side(InMemorySaver(), one=books, other=asks())
    async with paused(hub, graph) as (client, stream, questions):
        for question in questions:
            await reply(client, question, {"seats": 3} if question.schema else "Sure.")
        await stream.until("run_end")
        [again] = of(stream.events, "clarification_request")[2:]
        await reply(client, again, {"seats": 2})
        assert (await stream.until("run_end")).status == "completed"
    assert sorted(reply.text for reply in (await hub.transcript("c")).runs[0].replies) == [
        "2",
        "Sure.",
    ]


async def test_approvals_come_in_the_models_order_and_a_refused_edit_comes_back(hub):
    paid = []

    @tool
    def pay(seats: Annotated[int, AfterValidator(even)], token: str) -> str:
        """Pay."""
        paid.append((seats, token))
        return "paid"

    tokens = ["ETH", "tok_0123456789", "BTC"]
    calls = [call("pay", seats=2, token=token) for token in tokens]
    review = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
    model = ScriptedChatModel([AIMessage("", tool_calls=calls), "Done."])
    graph = agent(model, [pay], middleware=[review], checkpointer=InMemorySaver())

    def edit(seats):
        return {"type": "edit", "edited_action": {"args": {"seats": seats, "token": "[masked]"}}}

    async with paused(hub, graph) as (client, stream, questions):
        assert [q.data["args"]["token"] for q in questions] == ["ETH", "[masked]", "BTC"]
        for question, answer in zip(questions, [{"type": "approve"}, edit(3), None], strict=True):
            await reply(client, question, answer)
        again = await stream.until("clarification_request")
        assert [error.path for error in again.errors] == [["edited_action", "args", "seats"]]
        await reply(client, again, edit(4))
        await stream.until("reply")
    assert paid == [(2, "ETH"), (4, "tok_0123456789")]


def test_an_ag_ui_edit_keeps_an_id_that_javascript_rounded():
    args = {"ids": [1234567890123456789, 1234567890123456789], "why": "spam"}
    question = ev.ClarificationRequest(
        run_id="r", question_id="q", kind="approval", text="Delete?", data={"args": args}
    )
    edited = {"ids": [1234567890123456800, 7, 8], "why": "old"}
    answer = answer_to(question, {"approved": True, "editedArgs": edited})
    assert answer["edited_action"]["args"] == {"ids": [1234567890123456789, 7, 8], "why": "old"}
