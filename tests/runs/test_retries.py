"""What the store took runs, once, although its request was answered with an error."""

import asyncio

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import HI, agent, call_then_echo
from tests.support.logs import arrival, eventually, logged, of
from tests.support.network import Relay
from tests.support.servers import reply, send, serving
from thinkwire import StoreUnavailable, allow_all, create_app, make_ask_user
from thinkwire.log import doubts
from thinkwire.testing import ScriptedChatModel, call


@pytest.fixture
def relay(servers, redis_server, monkeypatch):
    monkeypatch.setattr(doubts, "PATIENCE_SECONDS", 0.3)
    relay = servers.enter_context(Relay(redis_server.port))
    relay.url += "?socket_timeout=0.3"
    return relay


async def until_not_503(post):
    async def attempt():
        response = await post()
        return response.status_code != 503 and response

    return await eventually(attempt)


@pytest.mark.parametrize("retried_on", ["the same worker", "another"])
async def test_a_stored_message_runs_once(make_hub, relay, redis_server, retried_on):
    model = ScriptedChatModel(["ok"])
    hub, other = make_hub(relay.url), make_hub(redis_server.url)
    async with (
        serving(create_app(hub, model, authorize=allow_all)) as first,
        serving(create_app(other, model, authorize=allow_all)) as second,
    ):
        relay.mute_after = b"run_start"
        body = {"text": "hi", "id": "m1"}
        assert (await first.post("/channels/c/messages", json=body)).status_code == 503
        relay.unmute()
        client = second if retried_on == "another" else first
        retried = await until_not_503(lambda: client.post("/channels/c/messages", json=body))
        end = await arrival(other, "run_end")
    assert (retried.json()["run_id"], end.answer) == (end.run_id, "ok")
    assert len(of(await logged(other), "run_start")) == len(model.prompts) == 1


@pytest.mark.parametrize("durable", [False, True])
async def test_a_stored_answer_is_accepted_again_and_its_turn_goes_on(make_hub, relay, durable):
    script = call_then_echo(lambda: call("ask_user", question="Which?"))
    graph = agent(script, [make_ask_user(durable=durable)], checkpointer=InMemorySaver())
    hub = make_hub(relay.url)
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        await send(client)
        question = await arrival(hub, "clarification_request")
        relay.mute_after = b"clarification_resolved"
        assert (await reply(client, question, "this")).status_code == 503
        relay.unmute()
        assert (await until_not_503(lambda: reply(client, question, "this"))).status_code == 204
        assert (await reply(client, question, "that")).status_code == 409
        assert (await arrival(hub, "run_end", nth=1 + durable)).answer == "this"
    await logged(hub)


async def by_start(hub, model):
    await (await hub.start("c", model, "hi")).wait()


async def by_block(hub, model):
    async with hub.run("c", message="hi"):
        await model.ainvoke("hi")


@pytest.mark.parametrize("way", [by_start, by_block])
async def test_a_turn_with_no_id_to_retry_by_is_ended_and_frees_the_channel(make_hub, relay, way):
    hub, model = make_hub(relay.url), ScriptedChatModel(["ok"])
    relay.mute_after = b"run_start"
    with pytest.raises(StoreUnavailable):
        await way(hub, model)
    relay.unmute()
    assert (await arrival(hub, "run_end")).error.code == "store_unavailable"
    await way(hub, model)
    assert (await logged(hub))[-1].answer == "ok" and len(model.prompts) == 1


async def test_a_start_that_is_cancelled_leaves_no_live_turn(make_hub, far_redis):
    hub = make_hub(far_redis.url)
    starting = asyncio.create_task(hub.start("c", agent(["ok"]), HI))
    await asyncio.sleep(0)
    starting.cancel()
    assert (await arrival(hub, "run_end")).status == "cancelled"


async def test_a_messages_text_may_be_a_subclass_of_str(make_hub, store_url):
    hub = make_hub(store_url)
    text = (await ScriptedChatModel(["hi"]).ainvoke("")).text
    assert type(text) is not str
    run = await hub.start(text, agent(["ok"]), HI, message=text, user=text)
    assert (await run.wait()).answer == "ok"
    assert (await hub.transcript("hi", user="hi")).runs[0].message.text == "hi"
