"""What the agent takes back reaches no later reader, and no later prompt."""

import pytest
from langchain.agents import middleware
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.types import Overwrite, interrupt

from tests.capture.test_replies import Appended
from tests.support.agents import HI, agent, pipeline, search, speaker
from tests.support.logs import logged, of, resumed, said, text, turn, wire
from tests.support.servers import listening, send, serving
from thinkwire import allow_all, create_app
from thinkwire.events import encode
from thinkwire.testing import ScriptedChatModel, call

SECRET = "The door code is MARK."
SORRY = "I can't say."


def replacing(messages):
    return [AIMessage(SORRY, id=messages[-1].id)]


def removing(messages):
    return [RemoveMessage(messages[-1].id), AIMessage(SORRY)]


def rewriting(messages):
    return [RemoveMessage(REMOVE_ALL_MESSAGES), *messages[:-1], AIMessage(SORRY)]


def overwriting(messages):
    return Overwrite([*messages[:-1], AIMessage(SORRY)])


def editing_in_place(messages):
    messages[-1].content = SORRY


def raising(messages):
    raise ValueError("Blocked.")


GUARDS = [replacing, removing, rewriting, overwriting, editing_in_place, raising]


def guarded(guard):
    def check(state, runtime=None):
        update = guard(state["messages"]) if "MARK" in state["messages"][-1].text else None
        return update and {"messages": update}

    return check


@pytest.mark.parametrize("remembers", [True, False])
@pytest.mark.parametrize("hook", [middleware.after_model, middleware.after_agent])
@pytest.mark.parametrize("guard", GUARDS)
async def test_a_guardrails_hook(hub, guard, hook, remembers):
    model = ScriptedChatModel([SECRET, "Fine."])
    saver = InMemorySaver() if remembers else None
    graph = agent(model, middleware=[hook(guarded(guard))], checkpointer=saver)
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        async with listening(client) as stream:
            for message in "ab":
                await send(client, message)
                await stream.until("run_end")
        replay = (await client.get("/channels/c/events?until=idle")).text
    transcript = await hub.transcript("c")
    left = [] if guard is raising else [SORRY]
    assert [said(run) for run in transcript.runs] == [left, ["Fine."]]
    assert [message.text for message in model.prompts[1]] == ["a", *left, "b"]
    assert len(of(stream.events, "withdrawn")) == 1 and "Fine." in replay
    assert "MARK" not in replay + encode(transcript).decode() + wire(await logged(hub))


async def test_a_blocked_message_takes_its_tool_calls_with_it(hub):
    model = ScriptedChatModel([[SECRET, call("search", query="q")], "Fine."])
    hook = middleware.after_model(guarded(raising))
    graph = agent(model, [search], middleware=[hook], checkpointer=InMemorySaver())
    for _ in range(2):
        await turn(hub, graph)
    assert [message.type for message in model.prompts[1]] == ["human", "human"]


async def test_a_block_prepares_its_thread_too(hub):
    model = ScriptedChatModel([SECRET, "Fine."])
    hook = middleware.after_model(guarded(raising))
    graph = agent(model, middleware=[hook], checkpointer=InMemorySaver())
    with pytest.raises(ValueError), hub.run("c", message="hi") as run:
        graph.invoke(HI, run.config)
    with hub.run("c", message="hi") as run:
        graph.invoke(run.prepare(graph, HI), run.config)
    assert [message.text for message in model.prompts[1]] == ["hi", "hi"]


async def test_middleware_that_gives_another_response(hub, invoke):
    @middleware.wrap_model_call
    def swap(request, handler):
        handler(request)
        return AIMessage(SORRY)

    graph = agent([SECRET], middleware=[swap])
    await invoke(hub, pipeline(n=lambda state: graph.invoke(state)), HI)
    assert said((await hub.transcript("c")).runs[0]) == [SORRY]
    assert "MARK" not in wire(await logged(hub))


@pytest.mark.parametrize("guard", [replacing, removing, raising])
async def test_a_guardrail_inside_an_agent_that_a_node_calls(hub, guard):
    inner = agent([SECRET], middleware=[middleware.after_model(guarded(guard))])
    run = await turn(hub, pipeline(n=lambda state: inner.invoke(state)))
    assert said(run) == ([] if guard is raising else [SORRY])
    assert "MARK" not in wire(await logged(hub))


@pytest.mark.parametrize("guard", [replacing, removing, editing_in_place])
async def test_a_draft_that_is_replaced_after_a_pause(make_hub, store_url, guard):
    def review(state):
        interrupt("Send it?")
        return guarded(guard)(state)

    last = speaker(["Bye."])
    graph = pipeline(InMemorySaver(), draft=speaker([SECRET]), review=review, last=last)
    assert said(await turn(make_hub(store_url), graph)) == [SECRET]
    other_worker = make_hub(store_url)
    assert said(await resumed(other_worker, graph)) == [SORRY, "Bye."]
    assert "MARK" not in wire(await logged(other_worker))


async def test_a_long_withdrawn_text_is_gone_from_every_page_and_cursor(make_hub, store_url):
    hub = make_hub(store_url)
    long = [piece for _ in range(12) for piece in ("MARK" * 20_000, 0.02)]
    await turn(hub, agent([long], middleware=[middleware.after_model(guarded(replacing))]))
    events = await logged(hub)
    assert not text(events)
    epoch = events[0].cursor.split("-")[0]
    async with serving(create_app(hub, authorize=allow_all)) as client:
        replay = await client.get(f"/channels/c/events?until=idle&after={epoch}-5")
    assert SORRY in replay.text and "MARK" not in replay.text


@pytest.mark.parametrize(
    "trim",
    [
        lambda messages: [RemoveMessage(message.id) for message in messages[:-1]],
        lambda messages: [RemoveMessage(REMOVE_ALL_MESSAGES), HumanMessage("A summary.")],
        lambda messages: [RemoveMessage(messages[1].id)],
        lambda messages: [RemoveMessage(REMOVE_ALL_MESSAGES)],
    ],
)
async def test_trimming_withdraws_nothing(hub, trim):
    def tidy(state):
        return {"messages": trim(state["messages"])}

    graph = pipeline(a=speaker(["One."]), b=speaker(["Two."]), tidy=tidy)
    assert said(await turn(hub, graph)) == ["One.", "Two."]


async def test_summarising_withdraws_nothing_and_says_nothing(hub):
    summarizer = ScriptedChatModel(lambda _: "MARK")
    summaries = middleware.SummarizationMiddleware(
        summarizer, trigger=("messages", 3), keep=("messages", 1)
    )
    script = [["Looking.", call("search", query="q")], "One.", "Two."]
    graph = agent(script, [search], middleware=[summaries], checkpointer=InMemorySaver())
    assert said(await turn(hub, graph)) == ["Looking.", "One."]
    assert said(await turn(hub, graph)) == ["Two."]
    events = await logged(hub)
    assert summarizer.prompts and not of(events, "withdrawn") and "MARK" not in wire(events)


async def test_any_other_failure_withdraws_nothing(hub):
    run = await turn(hub, pipeline(a=speaker(["One."]), b=raising))
    assert (said(run), run.status) == (["One."], "failed")


async def test_two_redactions_show_only_what_both_have_passed(hub):
    redactions = [middleware.PIIMiddleware(kind, apply_to_output=True) for kind in ("email", "ip")]
    script = [["a@example.org", call("search", query="q")], "a@example.org at 10.1.2.3"]
    run = await turn(hub, agent(script, [search], middleware=redactions))
    assert said(run) == ["[REDACTED_EMAIL] at [REDACTED_IP]"]


@pytest.mark.parametrize("guard", [raising, editing_in_place])
async def test_a_thread_that_only_appends_is_corrected_too(hub, guard):
    model = ScriptedChatModel([SECRET, "Fine."])
    graph = pipeline(InMemorySaver(), Appended, a=speaker(model), post_model_hook=guarded(guard))
    for _ in range(2):
        await turn(hub, graph)
    left = [SORRY] * (guard is editing_in_place)
    assert [message.text for message in model.prompts[1]] == ["hi", *left, "hi"]


@pytest.mark.parametrize("guard", [removing, editing_in_place])
async def test_an_inner_graphs_edit_of_its_own_copy_withdraws_nothing(hub, guard):
    inner = pipeline(edit=guarded(guard))

    def consult(state):
        inner.invoke({"messages": [message.model_copy() for message in state["messages"]]})

    model = ScriptedChatModel([SECRET, "Fine."])
    graph = pipeline(InMemorySaver(), a=speaker(model), b=consult)
    assert [said(await turn(hub, graph)) for _ in range(2)] == [[SECRET], ["Fine."]]
    assert model.prompts[1][1].text == SECRET
