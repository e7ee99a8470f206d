"""What we lean on in LangChain and LangGraph although their docs don't promise it.

When an upgrade breaks the suite, a failure here names the cause.
"""

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from tests.support.agents import HI, pipeline
from thinkwire.capture.chains import has_checkpointer
from thinkwire.testing import ScriptedChatModel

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

    def on_chain_error(self, error, **_):
        self.errors.append(error)


class Tapping(Recorder):
    tap_output_iter = tap_output_aiter = lambda self, run_id, output: output


def test_two_tap_methods_are_what_switches_streaming_on():
    plain, tapping = Recorder(), Tapping()
    for handler in (plain, tapping):
        ScriptedChatModel(["a b"]).invoke("hi", {"callbacks": [handler]})
    assert (plain.tokens, tapping.tokens[:2]) == ([], ["a", " b"])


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
        return var_child_runnable_config.get()["callbacks"].parent_run_id

    handler = Recorder()
    assert where.invoke({}, {"callbacks": [handler]}) == handler.starts[0]["run_id"]


def test_a_node_keeps_its_namespace_through_a_pause_and_only_then():
    handler, graph = Recorder(), pipeline(InMemorySaver(), node=lambda _: interrupt("?") and None)
    for value in (HI, Command(resume="x"), HI):
        graph.invoke(value, THREAD | {"callbacks": [handler]})
    nodes = [start["metadata"] for start in handler.starts if start["name"] == "node"]
    first, resumed, later = (node["langgraph_checkpoint_ns"] for node in nodes)
    assert first == resumed != later


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_an_interrupts_traceback_says_whether_there_is_a_checkpointer(saver):
    handler = Recorder()
    pipeline(saver, node=lambda _: interrupt("?")).invoke(HI, THREAD | {"callbacks": [handler]})
    assert has_checkpointer(handler.errors[0]) == bool(saver)
