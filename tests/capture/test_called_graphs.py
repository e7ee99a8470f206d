"""A graph that a node calls gives the same replies, however its messages are written or kept."""

import pytest
from langchain_core.runnables import RunnableLambda
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph

from tests.capture.test_replies import FORMS, Appended, Formatted, asking, hidden_model, saying
from tests.support.agents import pipeline, speaker
from tests.support.logs import logged, resumed, said, turn, wire

pytestmark = [
    pytest.mark.parametrize("form", FORMS),
    pytest.mark.parametrize("state", [MessagesState, Appended, Formatted]),
]


def calling(state, **nodes):
    builder = StateGraph(state).add_sequence(list(nodes.items()))
    graph = builder.add_edge(START, next(iter(nodes))).compile()
    return lambda given: graph.invoke(given)


async def test_a_hidden_message_stays_hidden(hub, state, form):
    notes = RunnableLambda(saying(FORMS[form]("MARK"))).with_config(tags=["nostream"])
    graph = pipeline(work=calling(state, notes=notes, reply=saying("Done.")))
    assert said(await turn(hub, graph)) == ["Done."]


async def test_replies_beside_a_hidden_model_keep_their_order_across_a_pause(hub, state, form):
    first, second = saying(FORMS[form]("First.")), saying("Second.")
    work = calling(state, a=first, b=speaker(hidden_model("MARK")), c=second)
    graph = pipeline(InMemorySaver(), outer=pipeline(work=work, ask=asking))
    assert said(await turn(hub, graph)) == ["First.", "Second."]
    assert said(await resumed(hub, graph)) == ["First.", "Second."]
    assert "MARK" not in wire(await logged(hub))
