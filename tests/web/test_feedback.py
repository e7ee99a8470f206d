"""Rating a run."""

import pytest

from tests.support.agents import HI, agent
from tests.support.logs import logged, of
from tests.support.servers import serving
from thinkwire import allow_all, create_app


@pytest.fixture
async def rate(hub):
    run = await hub.start("c", agent(["Hi."]), HI)
    await run.wait()
    async with serving(create_app(hub, authorize=allow_all)) as client:

        async def post(**body):
            response = await client.post("/channels/c/feedback", json={"run_id": run.id} | body)
            return response, (await client.get("/channels/c")).json()["runs"][0].get("feedback")

        yield post


async def test_the_latest_counts_and_can_be_taken_back(rate, hub):
    for body, stored in [
        ({"score": 1, "comment": " \r\n"}, {"score": 1}),
        ({"score": -1, "comment": " <b>غلط</b>\n"}, {"score": -1, "comment": "<b>غلط</b>"}),
        ({"score": None}, None),
    ]:
        response, feedback = await rate(**body)
        assert (response.status_code, feedback) == (204, stored)
    assert [event.score for event in of(await logged(hub), "feedback")] == [1, -1, None]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({}, "invalid_body"),
        ({"score": 0}, "invalid_body"),
        ({"score": True}, "invalid_body"),
        ({"score": None, "comment": "Hm."}, "invalid_body"),
        ({"score": 1, "comment": "x" * 10_001}, "invalid_body"),
        ({"score": 1, "run_id": "other"}, "unknown_run"),
    ],
)
async def test_refusals(rate, body, code):
    response, feedback = await rate(**body)
    assert (response.json()["error"]["code"], feedback) == (code, None)
