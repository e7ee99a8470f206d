"""AG-UI, the AI SDK and `useStream`, judged by their own npm clients."""

import json

import pytest
from ag_ui.core import Event
from langchain.agents import middleware
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from pydantic import TypeAdapter

from tests.capture import test_withdrawals as withdrawals
from tests.capture.test_duplicates import flaky
from tests.capture.test_replies import asking, saying
from tests.support.agents import (
    HI,
    Docs,
    agent,
    call_then_echo,
    pipeline,
    search,
    side_by_side,
    speaker,
    versions,
)
from tests.support.dialects.parts import PNG_BASE64
from tests.support.logs import logged, of
from tests.support.node import node
from tests.support.servers import serving
from thinkwire import (
    ToolView,
    allow_all,
    ask_user,
    create_app,
    make_ask_user,
    progress,
)
from thinkwire.testing import ScriptedChatModel, call

SAY = {"say": "hi"}
WORDS = [f"{n} " for n in range(60)]
AG_UI_EVENTS = TypeAdapter(list[Event])


@pytest.fixture
def detail():
    return "steps"


@pytest.fixture
def hub(make_hub, detail):
    return make_hub(detail=detail, tools={"versions": ToolView(summary=", ".join)})


@pytest.fixture(params=["ag-ui", "ai-sdk", "langgraph"])
def play(request, hub):
    async def run(graph, *actions, abandons=False):
        """Also checks that a reload shows the same. Only it tells that a question was abandoned."""
        app = create_app(hub, graph, authorize=allow_all, heartbeat=0.1, **run.options)
        async with serving(app) as client:
            given = {"url": str(client.base_url), "actions": actions, "abandons": abandons}
            result = await node(f"{request.param}.mjs", given=given)
        if request.param == "ag-ui":
            AG_UI_EVENTS.validate_python(result["events"])
        result["results"] = {tool["name"]: tool["results"] for tool in result["tools"]}
        return result

    run.protocol = request.param
    run.options = {}
    return run


def asker(*questions, durable=False):
    script = call_then_echo(lambda: [call("ask_user", question=q) for q in questions or ["Which?"]])
    return agent(script, [make_ask_user(durable=durable)], checkpointer=InMemorySaver())


async def test_two_plain_turns(play, hub):
    thought = AIMessageChunk("", additional_kwargs={"reasoning_content": "Hm."})
    model = ScriptedChatModel([[thought, "One", "."], "Two."])
    result = await play(agent(model), SAY, {"say": "more"})
    assert (result["texts"], result["reasoning"]) == (["One.", "Two."], ["Hm."])
    assert result["endings"] == ["done", "done"]
    assert [start.message.text for start in of(await logged(hub), "run_start")] == ["hi", "more"]
    assert len(model.prompts[1]) == 3


async def test_parallel_tools_complete_even_with_their_results_withheld(play):
    script = [["Looking.", call("search", query="q"), call("versions"), call("unsteady")], "Done."]
    retry = middleware.ToolRetryMiddleware(initial_delay=0, jitter=False)
    result = await play(agent(script, [search, versions, flaky()], middleware=[retry]), SAY)
    assert result["results"] == {"search": [""], "versions": ["7.2, 7.4"], "unsteady": [""]}
    assert {"name": "search", "args": {"query": "q"}, "results": [""]} in result["tools"]
    assert (result["texts"], result["endings"]) == (["Looking.", "Done."], ["done"])


@pytest.mark.parametrize("durable", [False, True])
async def test_a_sub_agent_that_reports_progress_and_asks(play, durable):
    script = [call("ask_user", question="Which?"), "Inner."]
    inner = agent(script, [make_ask_user(durable=durable)], name="helper")

    @tool
    async def delegate() -> str:
        """Delegate."""
        await inner.ainvoke(HI)
        for step in ("half way", "nearly"):
            progress(step)
        return str(await Docs().ainvoke("q"))

    graph = pipeline(InMemorySaver(), node=agent([call("delegate"), "Outer."], [delegate]))
    result = await play(graph, SAY, {"answer": "this"})
    assert (result["texts"], result["progress"]) == (["Outer."], ["nearly"])
    assert result["endings"] == ["question", "done"]
    is_nested = play.protocol == "langgraph"  # It has a tool's inner steps in a namespace.
    assert is_nested or "helper" in json.dumps(result["events"])
    assert [len(tool["results"]) for tool in result["tools"]] == [1] * (1 if is_nested else 3)


@pytest.mark.parametrize("play", ["langgraph"], indirect=True)
@pytest.mark.parametrize("detail", ["results"])
async def test_use_stream_lists_the_sub_agents_of_a_task_tool(play):
    @tool
    async def task(subagent_type: str, description: str) -> str:
        """Delegate."""
        await agent([f"On {description}."], name=subagent_type).ainvoke(HI)
        return "ok"

    calls = [call("task", subagent_type=name, description=name.upper()) for name in "ab"]
    result = await play(agent([calls, "Outer.", "Later."], [task]), SAY, SAY)
    assert result["texts"] == ["Outer.", "Later."]
    assert sorted(
        (entry["name"], entry["status"], entry["texts"]) for entry in result["subagents"]
    ) == [("a", "complete", ["On A."]), ("b", "complete", ["On B."])]


@pytest.mark.parametrize("durable", [False, True])
async def test_a_blocking_question_and_a_pause_look_the_same(play, durable):
    actions = [SAY | {"then": "reload"}, {"answer": "a"}, SAY, {"answer": "b"}]
    result = await play(asker(durable=durable), *actions)
    assert (result["texts"], result["endings"]) == (["a", "b"], ["question", "done"] * 2)
    assert [(tool["args"], len(tool["results"])) for tool in result["tools"]] == [
        ({"question": "Which?"}, 1)
    ] * 2


@pytest.mark.parametrize("play", ["ag-ui", "ai-sdk"], indirect=True)
async def test_parallel_blocking_questions_come_one_after_the_other(play):
    result = await play(asker("A?", "B?"), SAY, {"answer": "x", "then": "reload"}, {"answer": "x"})
    assert (result["texts"], result["endings"]) == (["x | x"], ["question", "question", "done"])


@pytest.mark.parametrize("play", ["langgraph"], indirect=True)
async def test_use_stream_has_parallel_blocking_questions_at_once(play):
    result = await play(asker("A?", "B?"), SAY | {"then": "reload"}, {"answer": "x"})
    assert (result["texts"], result["endings"]) == (["x | x"], ["question", "done"])


async def test_an_apps_own_interrupt_and_an_answer_that_no_model_wrote(play):
    graph = pipeline(InMemorySaver(), n=lambda _: {"messages": [("ai", str(interrupt({"a": 1})))]})
    result = await play(graph, SAY, {"answer": {"ok": True}})
    assert (result["texts"], result["endings"]) == (["{'ok': True}"], ["question", "done"])


@pytest.mark.parametrize("durable", [False, True])
async def test_a_new_message_moves_on_from_an_open_question(play, durable):
    result = await play(asker(durable=durable), SAY, SAY, {"answer": "b"}, abandons=True)
    assert (result["texts"], result["endings"]) == (["b"], ["question", "question", "done"])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("approve", [True, False])
async def test_approvals(play, mode, approve):
    review = middleware.HumanInTheLoopMiddleware({"search": True}, interrupt_mode=mode)
    script = call_then_echo(lambda: [call("search", query=query) for query in "ab"])
    graph = agent(script, [search], middleware=[review], checkpointer=InMemorySaver())
    result = await play(graph, SAY | {"then": "reload"}, {"approve": approve})
    assert result["endings"] == ["question", "done"]
    assert ("found a | found b" if approve else "reason: No.") in result["texts"][0]
    assert [len(tool["results"]) for tool in result["tools"]] == [1, 1]
    assert "failed" not in str(result["results"])


@pytest.mark.parametrize("fails", [False, True])
async def test_a_question_while_another_branch_streams(play, fails):
    model = ScriptedChatModel([[*WORDS, OSError()], "Again."] if fails else [WORDS], delay=0.02)
    talker = agent(model, middleware=[middleware.ModelFallbackMiddleware(model)])
    questioner = agent([[0.2, call("ask_user", question="Which?")], ""], [ask_user])
    result = await play(side_by_side(a=talker, b=questioner), SAY, {"answer": "x"})
    assert "".join(result["texts"]) == ("Again." if fails else "".join(WORDS))
    assert result["endings"] == ["question", "done"]


async def test_a_failed_attempt_leaves_no_text_while_a_sibling_keeps_its_own(play):
    thought = AIMessageChunk("", additional_kwargs={"reasoning_content": "void"})
    model = ScriptedChatModel([[thought, "void", 0.2, OSError()], "Good."])
    retrying = agent(model, middleware=[middleware.ModelFallbackMiddleware(model)])
    steady = agent(ScriptedChatModel([WORDS], delay=0.01))
    result = await play(side_by_side(a=retrying, b=steady), SAY)
    assert (sorted(result["texts"]), result["reasoning"]) == (["".join(WORDS), "Good."], [])


async def test_a_failure(play):
    result = await play(agent([call("unsteady")], [flaky()]), SAY)
    assert result["endings"] == ["error"] and "MARK" not in json.dumps(result)
    assert result["results"]["unsteady"][0].startswith("The tool failed.")


async def test_a_stop(play):
    result = await play(pipeline(node=agent([["Partial", 60]])), SAY | {"then": "stop"})
    assert (result["texts"], result["endings"]) == (["Partial"], ["stopped"])


async def test_a_dropped_connection_stops_nothing_and_the_turn_is_replayed(play):
    model = ScriptedChatModel([call("versions"), WORDS], delay=0.03)
    result = await play(agent(model, [versions]), SAY | {"then": "drop"})
    assert (result["texts"], result["endings"]) == (["".join(WORDS)], ["done"])
    assert len(result["tools"]) == 1


PICTURES = {
    "/ag-ui": {
        "type": "image",
        "source": {"type": "data", "value": PNG_BASE64, "mimeType": "image/png"},
    },
    "/ai-sdk": {
        "type": "file",
        "mediaType": "image/png",
        "filename": "a.png",
        "url": f"data:image/png;base64,{PNG_BASE64}",
    },
    "/langgraph": {"type": "image", "data": PNG_BASE64, "mimeType": "image/png"},
}


async def test_every_reply_is_text_once(play):
    graph = pipeline(
        InMemorySaver(), a=saying("One."), b=speaker(["Two."]), c=asking, d=saying("End.")
    )
    result = await play(graph, SAY | {"then": "reload"}, {"answer": "yes"})
    assert (result["texts"], result["endings"]) == (["One.", "Two.", "End."], ["question", "done"])


@pytest.mark.parametrize("guard", [withdrawals.replacing, withdrawals.raising])
async def test_withdrawn_text_is_taken_back(play, guard):
    def judge_then_guard(state, runtime):
        ScriptedChatModel(["Verdict."]).invoke("x")
        return withdrawals.guarded(guard)(state)

    script = [["Looking.", call("search", query="q")], withdrawals.SECRET]
    graph = agent(script, [search], middleware=[middleware.after_agent(judge_then_guard)])
    result = await play(graph, SAY)
    left = [withdrawals.SORRY] * (guard is withdrawals.replacing)
    assert (result["texts"], result["results"]) == (
        ["Looking.", "Verdict.", *left],
        {"search": [""]},
    )


@pytest.mark.parametrize("draft", [speaker, lambda texts: saying(*texts)])
async def test_a_draft_is_taken_back_after_its_review(play, draft):
    def review(state):
        interrupt("Send it?")
        return {"messages": withdrawals.replacing(state["messages"])}

    graph = pipeline(InMemorySaver(), a=saying("Hi."), b=draft([withdrawals.SECRET]), c=review)
    result = await play(graph, SAY, {"answer": "no"})
    assert (result["texts"], result["endings"]) == (
        ["Hi.", withdrawals.SORRY],
        ["question", "done"],
    )


@pytest.mark.parametrize(
    ("text", "reason", "shown", "ending"),
    [
        ("Take two", "length", "Take two", "length"),
        ("", "content_filter", "content filter", "content-filter"),
        ("", "refusal", "declined", "content-filter"),
        ("", "stop", "without a reply", "other"),
    ],
)
async def test_no_turn_ends_blank_or_falsely_complete(play, text, reason, shown, ending):
    message = AIMessageChunk(text, response_metadata={"finish_reason": reason})
    result = await play(agent([message]), SAY)
    [said] = result["texts"]
    assert shown in said and result["endings"] == [ending]


async def test_sources_files_and_data(play):
    notes = [
        {"type": "citation", "url": "https://example.org/a"},
        {"type": "citation", "title": "B"},
    ]
    cited = AIMessage([{"type": "text", "text": "So.", "annotations": notes}])
    image = AIMessage([{"type": "image", "base64": PNG_BASE64, "mime_type": "image/png"}])
    graph = pipeline(n=saying(cited, image)) | (lambda s: s | {"structured_response": {"n": 7}})
    result = await play(graph, SAY)
    if play.protocol == "ai-sdk":
        _, _, link, document, file, data = [p for p in result["events"] if p["type"] != "data-step"]
        assert (link["url"], document["title"]) == ("https://example.org/a", "B")
        assert (file["url"].rpartition("/")[0], data["data"]) == ("/channels/c/files", {"n": 7})
    elif play.protocol == "langgraph":
        _, cited, image, data = [message["additional_kwargs"] for message in result["events"]]
        assert (len(cited["sources"]), data["data"]) == (2, {"n": 7})
        assert image["files"][0]["url"].startswith("/channels/c/files/")
    else:
        cited, image, data = [e["value"] for e in result["events"] if e.get("name") == "reply"]
        assert (len(cited["sources"]), data["data"]) == (2, {"n": 7})
        assert result["texts"][1] == f"![image.png]({image['files'][0]['url']})"


def echoing():
    """It says what the user has sent so far."""

    def echo(messages):
        sent = [m for m in messages if m.type == "human"]
        return " ".join(b.get("text") or b["base64"] for m in sent for b in m.content_blocks)

    return agent(echo, checkpointer=InMemorySaver())


async def test_an_edit_and_a_regeneration(play, hub):
    actions = [{"say": "hello"}, {"say": "card 4111"}, {"edit": "card X"}, {"regenerate": True}]
    result = await play(echoing(), *actions)
    assert result["texts"] == ["hello", "hello card X"]
    assert [run.message.text for run in (await hub.transcript("c")).runs] == ["hello", "card X"]
    assert len(of(await logged(hub), "rewind")) == 2


async def test_a_failure_is_retried(play):
    result = await play(agent([OSError(), "Fine."]), SAY, {"regenerate": True})
    assert (result["texts"], result["endings"]) == (["Fine."], ["error", "done"])


async def test_a_file_and_the_apps_own_data_arrive(play):
    seen = []
    play.options = {
        "accept": ["image/*"],
        "config": lambda r, *_: seen.append(r.state.message.data),
    }
    picture = PICTURES[f"/{play.protocol}"]
    result = await play(echoing(), SAY | {"file": picture, "data": {"model": "big"}})
    assert (result["texts"], seen) == ([f"{PNG_BASE64} hi"], [{"model": "big"}])
