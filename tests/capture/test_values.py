"""Odd values and odd callbacks."""

import asyncio
import dataclasses
import datetime
import json
import logging
from decimal import Decimal
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, tool
from langgraph.config import get_store, get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, Field, SecretStr

from tests.support.agents import HI, agent, call_then_echo, search
from tests.support.logs import kinds, logged, one, outline, turn
from thinkwire import emit
from thinkwire.capture import models, tools
from thinkwire.capture.display import CUT, FIELD_BYTES, display
from thinkwire.capture.masking import is_secret, mask_text, unmask
from thinkwire.capture.react import ReActSplitter
from thinkwire.events import encode
from thinkwire.testing import ScriptedChatModel, call


def strict(value):
    return json.loads(encode(value), parse_constant=pytest.fail)


class Hostile(dict):
    def items(self):
        raise RuntimeError("MARK")


class Account(BaseModel):
    name: str = "a"
    pin: SecretStr = SecretStr("MARK")
    internal: str = Field("MARK", repr=False)


@dataclasses.dataclass
class Point:
    x: int = 1


async def test_whatever_a_tool_returns_is_strict_json(make_hub, invoke):
    hub = make_hub(detail="results")
    odd = {
        "numbers": [float("nan"), float("inf"), Decimal("1.5"), 10**5000],
        "things": [b"MARK", datetime.date(2020, 1, 2), {1}, asyncio.Event(), Hostile(a=1)],
        "records": [Account(), Point()],
        (1, 2): "\ud800",
    }
    odd["self"] = odd
    await invoke(hub, StructuredTool.from_function(lambda: odd, name="odd", description="d"), {})
    assert strict(one(await logged(hub), "tool_end").result) == {
        "numbers": ["nan", "inf", "1.5", "<int>"],
        "things": ["<bytes>", "2020-01-02", [1], "<Event>", "<Hostile>"],
        "records": [{"name": "a", "pin": "<SecretStr>"}, {"x": 1}],
        "[1, 2]": "?",
        "self": "<dict>",
    }


def test_deep_wide_and_explosive_values_are_bounded():
    deep = explosive = []
    for _ in range(1000):
        deep, explosive = [deep], [explosive, explosive]
    for value in (deep, explosive, [[]] * 10**6, {n: n for n in range(10**5)}, '"a":' * 10**6):
        assert len(encode(display(value))) < 2 * FIELD_BYTES


anything = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.binary()
    | st.text(st.characters()),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.floats() | st.none(), inner),
)


@given(anything)
def test_any_value_survives_the_wire(value):
    assert strict(display(value)) == display(value)


SECRET = """
    X-Api-Key apiKey OPENAI_API_KEY APIKEY password Passwd client_secret accessToken token
    Authorization Set-Cookie private_key credentials auth aws_secret_access_key
"""
HARMLESS = "max_tokens token_count total_tokens key keyword author secretary passenger"


def test_secrets_are_told_from_harmless_keys():
    assert list(filter(is_secret, (SECRET + HARMLESS).split())) == SECRET.split()


@pytest.mark.parametrize(
    "value", ["MARK", "a\"b'MARK", {"a": "MARK"}, ["x", "MARK"], b"MARK", Decimal(7), 7007]
)
def test_secrets_are_masked_in_a_printed_dict(value):
    printed = {"user": "visible", "password": value}
    for text in (repr(printed), json.dumps(printed, default=repr), repr(printed)[:-3]):
        assert mask_text(text).replace("'", '"').rstrip("}") == (
            '{"user": "visible", "password": "[masked]"'
        )


def test_a_mask_is_restored_from_the_item_that_it_came_from():
    original = [{"host": "a", "token": "A"}, {"host": "b", "token": "B"}]
    assert unmask(display(original)[1:], original) == original[1:]
    assert unmask(display(original)[::-1], original) == original[::-1]


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Thought: a b\nAction: x\nAction Input: Final Answer: y", ("a b", "")),
        ("a\n\nFinal Answer:  b\n\nThought: c ", ("a", "b\n\nThought: c")),
        ('a\n```json\n{"action": "Final Answer", "action_input": "b"}\n```', ("a", "b")),
        ("<final_answer>b < c</final_answer>", ("", "b < c")),
        ("On AI: x\nAI: b", ("On AI: x", "b")),
        ("a\n```\n1 + 1\n```\nFinal Answer: b", ("a", "b")),
    ],
)
@given(st.data())
def test_react_output_splits_the_same_however_it_is_chunked(output, expected, data):
    thought, answer = [], []
    splitter = ReActSplitter(thought.append, answer.append)
    cuts = sorted(data.draw(st.sets(st.integers(0, len(output)))))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        splitter.write(output[start:end])
    splitter.close()
    assert ("".join(thought), "".join(answer)) == expected


async def test_stray_callbacks_are_harmless_and_quiet(hub, caplog):
    handler, root, child = hub.handler("c"), uuid4(), uuid4()
    with caplog.at_level(logging.INFO):
        await handler.on_llm_new_token("x", run_id=uuid4())
        await handler.on_tool_end("x", run_id=uuid4())
        await handler.on_chain_start(None, {}, run_id=root)
        await handler.on_chain_start(None, {}, run_id=child, parent_run_id=root, name="named")
        await handler.on_chain_end({}, run_id=root)
        await handler.on_tool_start({"name": "late"}, "", run_id=uuid4(), parent_run_id=child)
        await handler.on_chain_end({}, run_id=child)
    events = await logged(hub)
    assert (outline(events), len(events), caplog.records) == (["named"], 4, [])


@pytest.mark.provokes_a_fault
@pytest.mark.parametrize("method", ["open", "succeed", "on_token"])
async def test_a_fault_of_ours_neither_fails_the_agent_nor_loses_the_end(
    hub, invoke, monkeypatch, caplog, method
):
    for kind in (models.ModelSpan, tools.ToolSpan):
        monkeypatch.setattr(kind, method, lambda *_: 1 / 0, raising=False)
    result = await invoke(hub, agent([call("search", query="q"), "a b c"], [search]), HI)
    assert result["messages"][-1].text == "a b c"
    assert kinds(await logged(hub))[-1] == "run_end"
    assert len(caplog.records) == 1


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('curl -H "Authorization: Bearer abc" x', 'curl -H "Authorization: Bearer [masked]" x'),
        ("Authorization: Custom abc123", "Authorization: Custom [masked]"),
        ("Authorization: abc123", "Authorization: [masked]"),
        ("Prior authorization: required for scans", None),
        ("x-api-key:abc\r\nX-Trace: 7", "x-api-key:[masked]\r\nX-Trace: 7"),
        ("Cookie: a=1; b=2\nHost: h", "Cookie: [masked]\nHost: h"),
        ("https://bot:p@w@host/a@b", "https://bot:[masked]@host/a@b"),
        ("redis://:pw@host:6379", "redis://:[masked]@host:6379"),
        ("/find?q=a&api_key=abc&page=2", "/find?q=a&api_key=[masked]&page=2"),
        ("https://h/#access_token=abc", "https://h/#access_token=[masked]"),
        ("https://h/?X-Amz-Signature=abc", "https://h/?X-Amz-Signature=[masked]"),
        ("https://h:8080/a?max_tokens=9 or a@b.org", None),
        ("Token: a unit of text. Cookie: a biscuit.", None),
    ],
)
def test_secrets_in_headers_and_addresses_are_masked(written, shown):
    assert display({"command": written}) == {"command": shown or written}


async def test_emitted_data_is_whole_or_absent(hub):
    points = [{"x": n, "y": n / 7} for n in range(20_000)]
    with hub.run("c"):
        emit("chart", points)
        emit("dump", "x" * 2**20)
    events = await logged(hub)
    assert (one(events, "custom").data, one(events, "warning").code) == (points, "too_large")


async def test_a_long_prompt_keeps_its_system_message_and_its_newest(make_hub):
    hub = make_hub(detail="debug")
    history = [("user", f"{n} " + "x" * 1000) for n in range(36)]
    with hub.run("c"):
        ScriptedChatModel(["Ok."]).invoke([("system", "Be brief."), *history])
    system, *rest = one(await logged(hub), "llm_start").messages
    assert (system["text"], rest[0], rest[-1]["text"]) == ("Be brief.", CUT, history[-1][1])


async def test_a_call_whose_id_is_empty_keeps_its_arguments(hub, invoke):
    await invoke(hub, agent([call("search", query="q") | {"id": ""}, "Ok."], [search]), HI)
    assert one(await logged(hub), "tool_start").args == {"query": "q"}


@pytest.mark.parametrize("wrap", [lambda graph: graph, lambda graph: graph | (lambda out: out)])
async def test_what_the_stream_writer_is_given_arrives(hub, wrap):
    @tool
    def crawl() -> str:
        """Crawl."""
        get_stream_writer()("Reading")
        get_stream_writer()({"status": "page 3 of 12"})
        return type(get_store()).__name__

    inner = agent(call_then_echo(lambda: call("crawl")), [crawl])
    graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    run = await turn(hub, wrap(graph.compile(store=InMemoryStore())))
    events = await logged(hub)
    progress, custom = one(events, "progress"), one(events, "custom")
    assert (progress.text, custom.data) == ("Reading", {"status": "page 3 of 12"})
    assert progress.step_id == custom.step_id == one(events, "tool_start").step_id
    assert run.answer == "InMemoryStore"
