"""Everything that the agent says reaches the user, once."""

import operator
from typing import Annotated, TypedDict

import pytest
from deepagents import create_deep_agent
from langchain.agents import middleware
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.messages import (
    AIMessage,
    AnyMessage,
    HumanMessage,
    RemoveMessage,
    convert_to_openai_messages,
)
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableLambda
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.graph.message import REMOVE_ALL_MESSAGES, push_message
from langgraph.types import CachePolicy, Command, RetryPolicy, interrupt
from langgraph_supervisor import create_supervisor
from langgraph_supervisor.handoff import create_forward_message_tool
from pydantic import BaseModel

from tests.support.agents import HI, agent, pipeline, search, side_by_side, speaker
from tests.support.logs import arrival, kinds, logged, of, resumed, said, turn, warnings, wire
from tests.support.servers import listening, send, serving
from thinkwire import allow_all, ask_user, create_app, make_ask_user
from thinkwire.testing import ScriptedChatModel, call


def saying(*messages):
    return lambda _: {"messages": [AIMessage(m) if isinstance(m, str) else m for m in messages]}


def asking(_):
    interrupt("Pay?")


def hidden_model(text):
    return ScriptedChatModel(lambda _: text, tags=["nostream"])


async def test_the_total_comes_before_the_question_and_only_once(hub):
    graph = pipeline(InMemorySaver(), a=saying("Total: 480 euros."), b=asking)
    assert said(await turn(hub, graph)) == ["Total: 480 euros."]
    order = kinds(await logged(hub))
    assert order.index("reply") < order.index("clarification_request")
    run = await resumed(hub, graph)
    assert (said(run), run.answer, warnings(run)) == (["Total: 480 euros."], said(run)[0], [])


class Appended(TypedDict):
    messages: Annotated[list, operator.add]


class Replaced(TypedDict):
    messages: list


class Validated(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]


class Formatted(TypedDict):
    """This reducer drops ids."""

    messages: Annotated[list, add_messages(format="langchain-openai")]


FORMS = {
    "object": AIMessage,
    "tuple": lambda text: ("ai", text),
    "dict": lambda text: {"role": "assistant", "content": text},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("state", [MessagesState, Appended, Replaced, Validated, Formatted])
async def test_each_nodes_message_is_a_reply_in_every_turn(hub, state, form):
    def node(text):
        def write(given: state):
            earlier = given["messages"] if state is Replaced else []
            return {"messages": [*earlier, FORMS[form](text)]}

        return write

    graph = pipeline(InMemorySaver(), state, a=node("Ok."), b=node("Ok."), c=node("Bye."))
    for _ in range(2):
        assert said(await turn(hub, graph)) == ["Ok.", "Ok.", "Bye."]
    assert not of(await logged(hub), "withdrawn")


@pytest.mark.parametrize(
    "update",
    [
        {"messages": AIMessage("One.")},
        {"messages": ("ai", "One.")},
        Command(update={"messages": [AIMessage("One.")]}),
        [Command(update=[("messages", [AIMessage("One.")])])],
    ],
)
async def test_an_update_may_take_any_form(hub, update):
    graph = pipeline(InMemorySaver(), a=lambda _: update, b=asking)
    assert said(await turn(hub, graph)) == ["One."]


async def test_a_pushed_message_and_a_cached_nodes_are_replies(hub):
    def push(_):
        push_message(AIMessage("Pushed.", id="p"))

    graph = StateGraph(MessagesState).add_node("push", push).add_node("end", saying("End."))
    graph.add_node("cached", saying("Cached."), cache_policy=CachePolicy(key_func=lambda _: "key"))
    graph.add_edge(START, "push").add_edge("push", "cached").add_edge("cached", "end")
    graph = graph.compile(cache=InMemoryCache())
    for _ in range(2):
        assert sorted(said(await turn(hub, graph))) == ["Cached.", "End.", "Pushed."]


async def test_a_plan_is_a_reply_before_the_question_that_follows_it(hub):
    script = [["My plan.", call("ask_user", question="Good?")], "Enjoy."]
    graph = pipeline(planner=agent(script, [ask_user]))
    run = await hub.start("c", graph, HI)
    question = await arrival(hub, "clarification_request")
    assert said((await hub.transcript("c")).runs[0]) == ["My plan."]
    await hub.answer("c", question.question_id, "Yes")
    await run.wait()
    assert said((await hub.transcript("c")).runs[0]) == ["My plan.", "Enjoy."]
    assert [reply.text for reply in of(await logged(hub), "reply")] == [None, None]


async def test_a_subgraph_repeats_nothing_after_a_pause(hub):
    inner = pipeline(a=saying(("ai", "One.")), b=speaker(["Two."]), c=asking, d=saying("Three."))
    graph = pipeline(InMemorySaver(), inner=pipeline(innermost=inner), last=saying("Four."))
    assert said(await turn(hub, graph)) == ["One.", "Two."]
    assert said(await resumed(hub, graph)) == ["One.", "Two.", "Three.", "Four."]


async def test_a_sibling_that_finished_before_a_pause_is_said_once(hub):
    graph = side_by_side(InMemorySaver(), a=saying("One."), b=asking)
    await turn(hub, graph)
    assert said(await resumed(hub, graph)) == ["One."]


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_an_approval_repeats_nothing(hub, mode):
    review = middleware.HumanInTheLoopMiddleware({"search": True}, interrupt_mode=mode)
    script = [["I'll look.", call("search", query="q")], "Done."]
    graph = agent(script, [search], middleware=[review], checkpointer=InMemorySaver())
    assert said(await turn(hub, graph)) == ["I'll look."]
    edit = {"type": "edit", "edited_action": {"name": "search", "args": {"query": "r"}}}
    assert said(await resumed(hub, graph, edit)) == ["I'll look.", "Done."]


async def test_a_graph_that_a_node_calls_speaks_only_through_that_node(hub, invoke):
    inner = pipeline(a=saying("MARK"), b=speaker(["Working."]), c=speaker(["Result."]))
    graph = pipeline(n=lambda state: {"messages": inner.invoke(state)["messages"][-1:]})
    await invoke(hub, graph, HI)
    assert said((await hub.transcript("c")).runs[0]) == ["Result."]
    assert "MARK" not in wire(await logged(hub))


async def test_a_subgraphs_private_messages_are_no_replies(hub):
    class Inner(MessagesState):
        output: str

    class Outer(TypedDict):
        output: str

    inner = pipeline(None, Inner, a=saying("MARK"), b=lambda _: {"output": "Result."})
    assert said(await turn(hub, pipeline(None, Outer, inner=inner), {"output": ""})) == ["Result."]
    assert "MARK" not in wire(await logged(hub))


async def test_a_wrapped_graph_says_each_message_once(hub):
    graph = pipeline(InMemorySaver(), a=saying("One."), b=speaker(["Two."]), c=asking)
    wrapped = graph.with_fallbacks([RunnableLambda(str)])
    assert said(await turn(hub, wrapped)) == ["One.", "Two."]
    assert said(await resumed(hub, wrapped)) == ["One.", "Two."]


async def test_the_functional_api_repeats_no_earlier_turn(hub):
    model = ScriptedChatModel(["One.", "Two."])

    @entrypoint(checkpointer=InMemorySaver())
    def chat(state, previous):
        messages = add_messages(previous["messages"] if previous else [], state["messages"])
        return {"messages": [*messages, model.invoke(messages), AIMessage("More?")]}

    assert said(await turn(hub, chat)) == ["One.", "More?"]
    assert said(await turn(hub, chat)) == ["Two.", "More?"]


async def test_a_message_that_code_copied_from_a_model_is_that_models_reply(hub):
    model = ScriptedChatModel(["Hello there."])
    run = await turn(hub, pipeline(n=lambda s: saying(model.invoke(s["messages"]).content)(s)))
    assert [(r.text, r.step_id) for r in run.replies] == [("Hello there.", run.steps[-1].id)]


def team(supervisor_script, specialist_script, tools=(), **options):
    ask = make_ask_user(durable=True)
    specialist = agent(specialist_script, [search, ask], name="specialist")
    model = ScriptedChatModel(supervisor_script)
    graph = create_supervisor([specialist], model=model, tools=list(tools), **options)
    return graph.compile(InMemorySaver())


@pytest.mark.parametrize("mode", ["last_message", "full_history"])
async def test_a_supervisor_and_its_specialist_are_both_heard(hub, mode):
    graph = team(
        [["One moment.", call("transfer_to_specialist")], "Anything else?"],
        [["Looking.", call("ask_user", question="Which?")], "It is 42."],
        output_mode=mode,
    )
    assert said(await turn(hub, graph)) == ["One moment."]
    looking = ["Looking."] * (mode == "full_history")
    expected = ["One moment.", *looking, "It is 42.", "Anything else?"]
    assert said(await resumed(hub, graph)) == expected
    assert not of(await logged(hub), "withdrawn")


async def test_a_forwarded_message_is_not_repeated(hub):
    script = [call("transfer_to_specialist"), call("forward_message", from_agent="specialist")]
    run = await turn(hub, team(script, ["It is 42."], [create_forward_message_tool()]))
    assert said(run) == [run.answer] == ["It is 42."]


async def test_a_parallel_hand_off_repeats_nothing(hub):
    script = [["Both of you.", call("transfer_to_a"), call("transfer_to_b")], "Done."]
    workers = [agent(["Mine."], name=name) for name in "ab"]
    graph = create_supervisor(workers, model=ScriptedChatModel(script), output_mode="full_history")
    replies = said(await turn(hub, graph.compile()))
    assert [text for text in replies if text != "Mine."] == ["Both of you.", "Done."]
    assert "Mine." in replies


async def test_a_deep_agent_speaks_and_its_sub_agents_do_not(make_hub):
    hub = make_hub(detail="results")
    task = call("task", description="Look.", subagent_type="general-purpose")
    model = ScriptedChatModel([["I'll delegate.", task], "Inner.", "Outer.", "Again."])
    graph = create_deep_agent(model, checkpointer=InMemorySaver())
    assert said(await turn(hub, graph)) == ["I'll delegate.", "Outer."]
    assert said(await turn(hub, graph)) == ["Again."]
    assert not of(await logged(hub), "withdrawn")


async def test_what_is_hidden_as_text_is_hidden_as_a_reply_unless_it_is_the_answer(make_hub):
    def copying(state):
        return saying(f"Draft: {hidden_model('MARK').invoke('x').text}")(state)

    graph = StateGraph(MessagesState)
    graph.add_sequence(
        [
            ("model's", speaker(hidden_model("MARK"))),
            ("copy", copying),
            ("unnamed", saying("MARK")),
            ("tagged", RunnableLambda(saying("MARK")).with_config(tags=["nostream"])),
            ("shown", saying("Shown.")),
            ("last", speaker(hidden_model("Answer."))),
        ]
    )
    hub = make_hub(text_from=["model's", "copy", "tagged", "shown", "last"])
    run = await turn(hub, graph.add_edge(START, "model's").compile())
    assert said(run) == ["Shown.", "Answer."] and "MARK" not in wire(await logged(hub))


async def test_a_hidden_message_from_before_a_pause_stays_hidden(hub):
    def copying(state):
        return saying(hidden_model("MARK").invoke("x").content + "!")(state)

    inner = pipeline(a=speaker(hidden_model("MARK")), b=copying, c=asking, d=speaker(["Done."]))
    graph = pipeline(InMemorySaver(), n=lambda state: inner.invoke(state))
    await turn(hub, graph)
    assert said(await resumed(hub, graph)) == ["Done."]
    assert "MARK" not in wire(await logged(hub))


async def test_retry_middlewares_exception_text_stays_out(hub):
    retry = middleware.ModelRetryMiddleware(max_retries=0)
    run = await turn(
        hub, pipeline(a=agent([OSError("MARK")], middleware=[retry]), b=saying("Bye."))
    )
    assert said(run)[0].startswith("The model call failed.") and len(run.replies) == 2
    assert "MARK" not in wire(await logged(hub))


class Forecast(BaseModel):
    city: str
    degrees: int


@pytest.mark.parametrize(
    ("strategy", "output"),
    [
        (ToolStrategy, call("Forecast", city="Oslo", degrees=3)),
        (ProviderStrategy, '{"city": "Oslo", "degrees": 3}'),
    ],
)
async def test_a_structured_response_is_a_reply(hub, strategy, output):
    class Model(ScriptedChatModel):
        def bind_tools(self, tools, **options):
            return self.bind(response_format=options.get("response_format"))

    run = await turn(hub, agent(Model([output]), response_format=strategy(Forecast)))
    assert [reply.data for reply in run.replies] == [{"city": "Oslo", "degrees": 3}]
    assert not warnings(run)


async def test_only_a_turn_with_a_message_owes_a_reply(hub):
    silent = pipeline(n=lambda _: None)
    assert warnings(await turn(hub, silent)) == ["no_reply"]
    await (await hub.start("job", silent, HI)).wait()
    assert not of(await logged(hub, "job"), "warning")


async def test_a_helpers_cut_off_text_is_no_warning(hub):
    title = AIMessage("A tit", response_metadata={"finish_reason": "length"})
    helper = ScriptedChatModel([title])
    run = await turn(hub, pipeline(a=speaker(["Hello."]), b=lambda _: helper.invoke("x") and None))
    assert (said(run), warnings(run)) == (["Hello."], [])


async def test_an_agent_with_no_memory_is_given_all_of_its_replies(hub):
    model = ScriptedChatModel(lambda _: "<think>hm</think>Two.")
    graph = pipeline(a=saying("One."), b=speaker(model))
    async with serving(create_app(hub, graph, authorize=allow_all)) as client:
        async with listening(client) as stream:
            for text in "abc":
                await send(client, text)
                await stream.until("run_end")
    expected = ["a", "One.\n\nTwo.", "b", "One.\n\nTwo.", "c", "One."]
    assert [message.text for message in model.prompts[-1]] == expected


async def test_the_callers_own_events_are_all_there(hub):
    async def events(config):
        chain = ScriptedChatModel(["a b"]) | StrOutputParser()
        return [event["event"] async for event in chain.astream_events("hi", config)]

    assert await events({"callbacks": [hub.handler("c")]}) == await events(None)
    async with hub.run("c"):
        assert "on_parser_stream" in await events(None)


async def test_a_rebuilt_history_with_examples_is_neither_repeated_nor_leaked(hub):
    def rebuild(state):
        *earlier, asked = state["messages"]
        examples = [HumanMessage("An example?"), AIMessage("MARK")]
        copies = convert_to_openai_messages(earlier)
        return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *examples, *copies, asked]}

    thinker = speaker(hidden_model("MARK!"))
    graph = pipeline(InMemorySaver(), n=rebuild, a=thinker, b=speaker(["One.", "Two."]))
    assert [said(await turn(hub, graph)) for _ in range(2)] == [["One."], ["Two."]]
    assert "MARK" not in wire(await logged(hub))


async def test_a_message_that_code_builds_from_structured_output_is_shown(hub):
    model = ScriptedChatModel([call("Forecast", city="Oslo", degrees=3)])

    def report(state):
        return saying(f"{model.with_structured_output(Forecast).invoke('x').degrees} degrees.")(
            state
        )

    assert said(await turn(hub, pipeline(InMemorySaver(), a=report, b=asking))) == ["3 degrees."]


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
async def test_a_subgraph_that_is_retried_is_heard_once(hub, saver):
    model = ScriptedChatModel([ConnectionError(), "Done."])
    inner = pipeline(a=saying("Total."), b=speaker(model))
    graph = StateGraph(MessagesState)
    graph.add_node("inner", inner, retry_policy=RetryPolicy(initial_interval=0, jitter=False))
    run = await turn(hub, graph.add_edge(START, "inner").compile(saver))
    assert said(run) == ["Total.", "Done."]
