"""What we lean on in LangChain and LangGraph although their docs don't promise it.

When an upgrade breaks the suite, a failure here names the cause.
"""

from contextvars import copy_context
from typing import TypedDict

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command, Send, interrupt
from langgraph_supervisor.handoff import create_handoff_back_messages
from pydantic import BaseModel, ValidationError

from tests.support.agents import HI, agent, pipeline
from thinkwire.capture import upstream
from thinkwire.testing import ScriptedChatModel, call

THREAD = {"configurable": {"thread_id": "t"}}


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.tokens, self.starts, self.errors, self.replies = [], [], [], []

    def on_llm_new_token(self, token, **_):
        self.tokens.append(token)

    def on_llm_end(self, response, **_):
        self.replies.append(response.generations[0][0].message)

    def on_chain_start(self, serialized, inputs, **fields):
        self.starts.append(fields)

    def on_tool_start(self, serialized, input_str, **fields):
        self.starts.append(fields)

    def on_chat_model_start(self, serialized, messages, **fields):
        self.starts.append(fields)

    def on_chain_error(self, error, **_):
        self.errors.append(error)


class Tapping(Recorder, upstream.StreamingSwitch):
    pass


def test_two_tap_methods_are_what_switches_streaming_on():
    plain, tapping = Recorder(), Tapping()
    for handler in (plain, tapping):
        ScriptedChatModel(["a b"]).invoke("hi", {"callbacks": [handler]})
    assert (plain.tokens, tapping.tokens[:2]) == ([], ["a", " b"])


def test_a_handlers_class_is_asked_after_the_model_has_started():
    class Deciding(Recorder):
        has_started = False
        __class__ = property(lambda self: Tapping if self.has_started else Recorder)

        def on_chat_model_start(self, *_, **__):
            self.has_started = True

    ScriptedChatModel(["a b"]).invoke("hi", {"callbacks": [handler := Deciding()]})
    assert handler.tokens


def test_a_nodes_config_says_whether_it_is_a_subgraph_and_what_its_graph_holds():
    class Asking(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name, **_):
            if name == "inner":
                seen.append((upstream.is_subgraph_with_messages(), upstream.graph_lacks_messages()))

    seen, inner = [], pipeline(n=lambda _: None).with_config(run_name="inner")

    class Other(TypedDict):
        x: int

    for graph in (
        pipeline(a=inner),
        pipeline(a=lambda state: inner.invoke(state)),
        pipeline(None, Other, a=inner),
    ):
        graph.invoke(HI | {"x": 1}, {"callbacks": [Asking()]})
    assert seen == [(True, False), (False, False), (True, True)]


def test_a_nodes_triggers_say_whether_its_input_is_the_state():
    given = {}

    def note(state, config):
        given[config["metadata"]["langgraph_node"]] = upstream.is_given_the_state(
            config["metadata"]
        )

    graph = StateGraph(MessagesState).add_node("plain", note).add_node("sent", note)
    graph.add_conditional_edges(START, lambda _: ["plain", Send("sent", {})]).compile().invoke(HI)
    entrypoint()(note).invoke(HI)
    assert given == {"plain": True, "sent": False, "note": False}


def test_a_graph_takes_a_stream_writer_from_its_config():
    written, graph = [], pipeline(n=lambda _: get_stream_writer()("x"))
    graph.invoke(HI, upstream.stream_writer_config(graph, written.append))
    assert written == ["x"]


def test_a_message_says_whether_a_model_or_a_supervisor_wrote_it():
    assert upstream.is_from_a_model(ScriptedChatModel(["a"]).invoke("hi"))
    assert not upstream.is_from_a_model(AIMessageChunk("a"))
    assert upstream.is_hand_back(create_handoff_back_messages("a", "b")[0])


def test_streaming_repairs_a_cut_off_call():
    chunk = AIMessageChunk("", tool_call_chunks=[{"name": "rm", "args": '{"p": "/d', "id": "1"}])
    assert chunk.tool_calls[0]["args"] == {"p": "/d"}


def test_the_end_callback_holds_the_very_message_that_the_caller_gets():
    handler = Tapping()
    assert ScriptedChatModel(["a"]).invoke("hi", {"callbacks": [handler]}) is handler.replies[0]


def test_the_context_names_the_enclosing_tool():
    @tool
    def where():
        """Report."""
        context = copy_context()
        upstream.leave_enclosing_run(context)
        assert context.run(upstream.enclosing_run) is None
        assert handler in upstream.enclosing_handlers()
        return upstream.enclosing_run()

    handler = Recorder()
    assert where.invoke({}, {"callbacks": [handler]}) == handler.starts[0]["run_id"]


def test_a_node_keeps_its_namespace_through_a_pause_and_only_then():
    handler, graph = Recorder(), pipeline(InMemorySaver(), node=lambda _: interrupt("?") and None)
    for value in (HI, Command(resume="x"), HI):
        graph.invoke(value, THREAD | {"callbacks": [handler]})
    nodes = [start["metadata"] for start in handler.starts if start["name"] == "node"]
    first, resumed, later = (upstream.node_namespace(node) for node in nodes)
    assert first == resumed != later


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_an_interrupts_traceback_says_whether_there_is_a_checkpointer(saver):
    handler = Recorder()
    pipeline(saver, node=lambda _: interrupt("?")).invoke(HI, THREAD | {"callbacks": [handler]})
    assert upstream.has_checkpointer(handler.errors[0]) == bool(saver)


def starts_in(runnable, value=HI):
    handler = Recorder()
    runnable.invoke(value, {"callbacks": [handler]})
    return handler.starts


def test_only_a_node_has_the_node_tag():
    starts = starts_in(pipeline(node=lambda _: RunnableLambda(lambda _: None).invoke("")))
    assert [upstream.has_node_tag(start["tags"]) for start in starts] == [False, True, False]


def test_metadata_tells_a_factorys_agent_from_another_graph():
    ours, other = (starts_in(graph)[0] for graph in (agent(["ok"]), pipeline(n=lambda _: None)))
    assert upstream.is_factory_agent(ours["metadata"])
    assert not upstream.is_factory_agent(other["metadata"])


@pytest.mark.parametrize("direct", [True, False])
def test_a_router_of_its_own_reveals_a_direct_tool(direct):
    lookup = tool("lookup", description="d", return_direct=direct)(lambda: "found")
    graph = create_react_agent(ScriptedChatModel([call("lookup"), "ok"]), [lookup])
    assert (upstream.DIRECT_RESULT_ROUTER in [s.get("name") for s in starts_in(graph)]) == direct


def test_a_calls_options_say_that_it_is_for_structured_output():
    class Verdict(BaseModel):
        ok: bool

    model = ScriptedChatModel(lambda _: call("Verdict", ok=True))
    for runnable, structured in [(model, False), (model.with_structured_output(Verdict), True)]:
        [options] = [start["options"] for start in starts_in(runnable, "hi") if "options" in start]
        assert upstream.is_structured_call(options) == structured


def test_a_handlers_error_is_logged_under_its_name_and_so_can_be_silenced(caplog):
    class Loud(BaseCallbackHandler):
        def on_llm_end(self, *_, **__):
            raise ValueError

    class Silenced(Loud):
        pass

    upstream.silence_errors_from(Silenced)
    ScriptedChatModel(["a"]).invoke("hi", {"callbacks": [Loud(), Silenced()]})
    assert "Loud" in caplog.text and "Silenced" not in caplog.text


def test_a_refused_resume_tells_its_interrupt_and_its_answer():
    @entrypoint(checkpointer=InMemorySaver())
    def count(_):
        return interrupt("How many?", response_schema=int)

    config = {"configurable": {"thread_id": "t"}}
    [asked] = count.invoke("", config)["__interrupt__"]
    with pytest.raises(ValidationError) as failure:
        count.invoke(Command(resume="many"), config)
    refused = upstream.refused_answer(failure.value)
    assert (refused.interrupt, refused.answer) == (asked, "many")
