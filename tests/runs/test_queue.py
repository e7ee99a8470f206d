"""Messages that are sent while a turn is live."""

import asyncio
import signal
import time

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.chats import chatting, obedient_model
from tests.support.logs import arrival, eventually, live_runs, logged, of
from tests.support.servers import client_for, send, uvicorn_process
from thinkwire import Guardrails
from thinkwire.log.edits import Plan

pytestmark = pytest.mark.near_and_far


def queued(transcript):
    return [message.text for message in transcript.queued]


async def test_a_queue_across_workers_keeps_its_order_and_waits_behind_a_pause(make_hub, store_url):
    saver, model = InMemorySaver(), obedient_model()
    async with (
        chatting(make_hub(store_url), saver, model=model) as one,
        chatting(make_hub(store_url), saver, model=model) as other,
    ):
        [question] = (await one.say("pause")).runs[0].questions
        for chat, text in zip([one, other] * 2, "abcd", strict=True):
            transcript = await chat.say(text, when_busy="queue")
        assert queued(transcript) == list("abcd")
        assert "queued" in (await one.client.get("/channels/c/events?until=idle")).text
        await other.stop(message_id="c")
        await other.hub.answer("c", question.id, "Yes.")
        assert await one.texts() == ["pause", *"abd"]
        assert one.prompt == ["pause", "PAUSE", *"aAbBd"]


async def test_ten_wait_and_a_stop_withdraws_them_all(hub):
    async with chatting(hub) as chat:
        await chat.say("hang")
        for n in [*range(10), 0]:
            await chat.say(f"mark {n}", when_busy="queue")
        assert (await chat.post("more", when_busy="queue")).json()["error"]["code"] == "queue_full"
        assert (await chat.post("more")).json()["error"]["code"] == "channel_busy"
        await chat.stop()
        assert queued(await chat.say("a")) == [] and await chat.texts() == ["hang", "a"]
        await eventually(lambda: not live_runs(hub))
    events = await logged(hub)
    assert not of(events, "queued") and len(of(events, "unqueued")) == 10


async def test_an_interruption_goes_before_the_queue(hub):
    async with chatting(hub, InMemorySaver()) as chat:
        await chat.say("hang")
        await chat.say("later", when_busy="queue")
        transcript = await chat.say("now", when_busy="interrupt")
        assert [run.status for run in transcript.runs] == ["cancelled", "completed", "completed"]
        assert chat.prompt == ["hang", "HANG", "now", "NOW", "later"]


@pytest.mark.parametrize("lag", [0, 0.02])
async def test_interruptions_that_race_all_arrive_and_the_last_one_runs(hub, lag, monkeypatch):
    # With a lag, a turn hears that it must stop before it hears that it has begun.
    tell = Plan.tell_outcomes
    monkeypatch.setattr(Plan, "tell_outcomes", lambda plan: (time.sleep(lag), tell(plan)))
    async with chatting(hub, InMemorySaver()) as chat:
        await chat.say("hang")
        racing = (chat.post(f"hang {n}", when_busy="interrupt") for n in range(4))
        assert {response.status_code for response in await asyncio.gather(*racing)} == {202}
        texts = await chat.texts()
        assert len(texts) == 5 and [text for text in chat.prompt if text.islower()] == texts


async def test_an_interruption_needs_cancel(hub):
    async with chatting(hub, authorize=lambda _, __, action: action != "cancel") as chat:
        assert (await chat.post("a", when_busy="interrupt")).status_code == 403


async def test_a_message_straight_after_a_stop_is_taken(hub):
    async with chatting(hub) as chat:
        for n in range(5):
            await chat.say(f"hang {n}")
            await chat.stop()
    assert not of(await logged(hub, finished=False), "queued")


async def test_a_queued_turn_counts_against_its_user_and_not_against_its_time(make_hub):
    hub = make_hub(guardrails=Guardrails(max_duration=0.5))
    async with chatting(hub, InMemorySaver(), user=lambda _: "ann", max_turns_per_user=2) as chat:
        await send(chat.client, "pause")
        question = await arrival(hub, "clarification_request", user="ann")
        await eventually(lambda: not live_runs(hub))
        await send(chat.client, "a", when_busy="queue")
        await send(chat.client, "b", when_busy="queue")
        assert (await chat.post("c", when_busy="queue")).status_code == 429
        await asyncio.sleep(0.7)
        await hub.answer("c", question.question_id, "Yes.", user="ann")
        assert (await arrival(hub, "run_end", nth=4, user="ann")).answer == "B"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
async def test_a_queue_that_its_app_has_left_for_good_says_so_and_blocks_nothing(
    make_hub, store_url, ending
):
    hub = make_hub(store_url, lease=2)
    env = {"STORE": store_url, "LEASE": "2", "GRACE": "0.2"}
    with uvicorn_process("tests.support.worker:app", env=env) as worker:
        async with client_for(worker.url) as client:
            await send(client, "sleep 60")
            await send(client, "count 1", id="m", when_busy="queue")
        worker.send_signal(ending)
        await arrival(hub, "run_end")

    async def is_orphaned():
        return (await hub._log.state("c")).orphans()

    await eventually(is_orphaned)  # The message's lease is younger than the turn's.
    async with chatting(hub) as chat:
        await chat.say("first")
        unqueued = await arrival(hub, "unqueued")
        assert (unqueued.message_id, unqueued.reason) == ("m", "lost")
        assert (await chat.say("again", id="m")).runs[-1].answer == "AGAIN"


async def test_an_input_hook_sees_the_turns_that_were_ahead_of_its_message(hub):
    async def build(request, channel_id, text):
        earlier = [run.message.text for run in (await hub.transcript(channel_id)).runs]
        return {"messages": [*earlier, text]}

    async with chatting(hub, input=build) as chat:
        for text in ("hang", "a", "b"):
            await chat.say(text, when_busy="queue")
        await chat.say("c", when_busy="interrupt")
        assert chat.prompt == ["hang", "c", "a", "b"]
