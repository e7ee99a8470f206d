"""The real provider classes against loopback servers, and the message shapes of others."""

from contextlib import suppress

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage, ToolMessage
from langchain_core.tools import tool

from tests.support import providers
from tests.support.agents import HI, agent, search, tool_calling_executor
from tests.support.logs import logged, of, one, outline, text, wire
from tests.support.providers import (
    anthropic,
    call_deltas,
    completion,
    message,
    openai,
    provider,
    text_block,
    use_block,
)
from thinkwire import TruncatedToolCall
from thinkwire.capture.display import display
from thinkwire.events import ToolCall, Usage
from thinkwire.testing import ScriptedChatModel, call

THINKING = [
    {"type": "thinking", "thinking": "", "signature": ""},
    {"type": "thinking_delta", "thinking": "Hm."},
    {"type": "signature_delta", "signature": "MARK"},
]


async def test_openai_chat_completions(hub, invoke):
    first = completion(
        "On it.", *call_deltas("search", '{"query":', ' "vpn"}'), finish="tool_calls"
    )
    with provider(first, completion("", " Do", "ne.")) as server:
        await invoke(hub, agent(openai(server), [search]), HI)
    events = await logged(hub)
    assert (text(events), of(events, "llm_start")[0].model) == ("On it. Done.", "gpt-test")
    assert of(events, "llm_end")[0].tool_calls == [ToolCall("search", "call_1", {"query": "vpn"})]
    assert events[-1].usage == Usage(14, 6, 20) and "MARK" not in wire(events)


async def test_openai_responses(make_hub, invoke):
    hub = make_hub(detail="results")
    thought = {"id": "rs_1", "type": "reasoning", "summary": [], "encrypted_content": "MARK"}
    action = {"type": "search", "query": "vpn"}
    searched = {"id": "ws_1", "type": "web_search_call", "status": "completed", "action": action}
    part = {"type": "output_text", "text": "Found.", "annotations": []}
    said = {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed"}
    summary = {"item_id": "rs_1", "output_index": 0, "summary_index": 0}
    where = {"item_id": "msg_1", "output_index": 2, "content_index": 0, "logprobs": []}
    events = providers.response(
        {"type": "response.output_item.added", "output_index": 0, "item": thought},
        {"type": "response.reasoning_summary_text.delta", "delta": "Hm.", **summary},
        {"type": "response.output_item.done", "output_index": 0, "item": thought},
        {"type": "response.output_item.done", "output_index": 1, "item": searched},
        {"type": "response.output_item.added", "output_index": 2, "item": said | {"content": []}},
        {"type": "response.output_text.delta", "delta": "Found.", **where},
        {
            "type": "response.output_item.done",
            "output_index": 2,
            "item": said | {"content": [part]},
        },
    )
    with provider(events) as server:
        await invoke(hub, openai(server, use_responses_api=True), "hi")
    events = await logged(hub)
    assert (text(events, "reasoning"), text(events)) == ("Hm.", "Found.")
    assert outline(events) == ["llm", "llm/web_search"]
    assert one(events, "tool_start").args["query"] == "vpn"
    assert events[-1].usage == Usage(7, 3, 10) and "MARK" not in wire(events)


async def test_anthropic(make_hub, invoke):
    hub = make_hub(detail="debug")
    hit = {"type": "web_search_result", "title": "T", "url": "u", "encrypted_content": "MARK"}
    first = message(
        THINKING,
        use_block("web_search", '{"query"', ': "a"}', kind="server_tool_use", id="srv_1"),
        [{"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [hit]}],
        text_block("On ", "it."),
        use_block("search", "", '{"query": "v', 'pn"}'),
        stop="tool_use",
    )
    with provider(first, message(text_block(" Done."))) as server:
        await invoke(hub, agent(anthropic(server), [search]), HI)
    events = await logged(hub)
    assert (text(events, "reasoning"), text(events)) == ("Hm.", "On it. Done.")
    assert of(events, "llm_end")[0].tool_calls == [ToolCall("search", "toolu_1", {"query": "vpn"})]
    assert of(events, "tool_start")[0].args == {"query": "a"}
    assert of(events, "tool_end")[0].result == [{"title": "T", "url": "u"}]
    _, asked, result = of(events, "llm_start")[1].messages
    assert [c["id"] for c in asked["tool_calls"]] == [result["tool_call_id"]] == ["toolu_1"]
    assert events[-1].usage == Usage(14, 6, 20) and "MARK" not in wire(events)


async def test_a_provider_that_fires_both_token_callbacks_gives_its_text_once(hub):
    with provider(message(THINKING, text_block("a", "a"))) as server:
        config = {"callbacks": [hub.handler("c")]}
        async for _ in await agent(anthropic(server)).astream_events(HI, config, version="v3"):
            pass
    events = await logged(hub)
    assert (text(events, "reasoning"), text(events)) == ("Hm.", "aa")


@pytest.mark.parametrize("shown", [True, False])
@pytest.mark.parametrize("streamed", [True, False])
async def test_reasoning_never_mixes_with_the_answer(make_hub, invoke, shown, streamed):
    hub = make_hub(reasoning=shown, stream_tokens=streamed)
    as_field = AIMessageChunk("", additional_kwargs={"reasoning_content": "Hm."})
    as_block = AIMessageChunk([{"type": "reasoning", "reasoning": "Hm.", "index": 0}])
    for thought in (as_field, as_block):
        await invoke(hub, ScriptedChatModel([[thought, "", "Yes."]]), "hi")
    events = await logged(hub)
    assert (text(events, "reasoning"), text(events)) == ("Hm.Hm." * shown, "Yes.Yes.")


@pytest.mark.parametrize("host", [agent, tool_calling_executor])
@pytest.mark.parametrize("vendor", ["openai", "anthropic", "no arguments yet"])
async def test_a_cut_off_tool_call_never_runs(hub, invoke, vendor, host):
    ran = []

    @tool
    def rm(path: str = "/") -> None:
        """Remove."""
        ran.append(path)

    cut = "" if vendor == "no arguments yet" else '{"path": "/data/tm'
    reply = completion(*call_deltas("rm", cut), finish="length")
    if vendor == "anthropic":
        reply = message(use_block("rm", cut), stop="max_tokens")
    with provider(reply) as server, suppress(TruncatedToolCall):
        model = anthropic(server) if vendor == "anthropic" else openai(server)
        await invoke(hub, host(model, [rm]), HI | {"input": "hi"})
    end = (await logged(hub))[-1]
    assert (ran, end.status, end.error.code) == ([], "failed", "truncated_tool_call")


async def test_a_caller_that_runs_tools_itself_gets_no_repaired_call(hub, invoke):
    with provider(completion(*call_deltas("rm", '{"path": "/d'), finish="length")) as server:
        reply = await invoke(hub, openai(server), "hi")
    assert not reply.tool_calls and reply.invalid_tool_calls[0]["args"] == '{"path": "/d'


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"content": [{"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}]},
            ToolCall("f", "t", {"a": 1}),
        ),
        (
            {"additional_kwargs": {"function_call": {"name": "f", "arguments": '{"a": 1}'}}},
            ToolCall("f", None, {"a": 1}),
        ),
        (
            {"invalid_tool_calls": [{"name": "f", "id": "t", "args": 'no "token": "MARK"'}]},
            ToolCall("f", "t", 'no "token": "[masked]"'),
        ),
    ],
)
async def test_calls_outside_tool_calls_are_still_reported(hub, invoke, fields, expected):
    await invoke(hub, ScriptedChatModel([AIMessage(**{"content": ""} | fields)]), "hi")
    assert one(await logged(hub), "llm_end").tool_calls == [expected]


def test_serialized_messages_read_like_live_ones():
    asked = call("search", query="q")
    history = [
        HumanMessage("hi"),
        AIMessage("", tool_calls=[asked]),
        ToolMessage("found", tool_call_id=asked["id"], artifact="MARK"),
    ]
    assert (
        display(dumpd(history))
        == display(history)
        == [
            {"role": "user", "text": "hi"},
            {
                "role": "assistant",
                "text": "",
                "tool_calls": [{k: asked[k] for k in ("id", "name", "args")}],
            },
            {"role": "tool", "text": "found", "tool_call_id": asked["id"]},
        ]
    )
