"""Edit, regenerate and retry, and what the agent remembers of turns that were cut short."""

import asyncio
import shutil

import pytest
from deepagents import create_deep_agent
from langchain.agents import middleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph

from tests.capture.test_withdrawals import guarded, raising
from tests.stores.formats import recording
from tests.support.agents import HI, agent, pipeline
from tests.support.chats import chatting
from tests.support.logs import logged, wire
from thinkwire.runs import rewinding


@pytest.fixture(params=["none", "memory", "sqlite", "postgres"])
async def saver(request, tmp_path):
    if request.param in ("none", "memory"):
        yield InMemorySaver() if request.param == "memory" else None
        return
    is_sqlite = request.param == "sqlite"
    address = str(tmp_path / "threads.db") if is_sqlite else request.getfixturevalue("postgres_url")
    async with (AsyncSqliteSaver if is_sqlite else AsyncPostgresSaver).from_conn_string(
        address
    ) as s:
        await s.setup()
        yield s


def nested(model, tools, checkpointer):
    return pipeline(checkpointer, inner=agent(model, tools))


def nested_with_its_own_memory(model, tools, checkpointer):
    return pipeline(checkpointer, inner=agent(model, tools, checkpointer=checkpointer and True))


HOSTS = pytest.mark.parametrize(
    "make", [agent, nested, nested_with_its_own_memory, create_deep_agent]
)


@HOSTS
async def test_any_turn_can_be_edited_again_and_again(hub, saver, make):
    async with chatting(hub, saver, make=make) as chat:
        for text in ("a", "search mark", "c"):
            await chat.say(text)
        await chat.say("d", replaces="search mark")
        assert (await chat.texts(), chat.prompt) == (["a", "d"], ["a", "A", "d"])
        await chat.say("e")
        await chat.say(replaces="d")
        assert (await chat.texts(), chat.prompt) == (["a", "d"], ["a", "A", "d"])
        await chat.say("f")
        assert chat.prompt == ["a", "A", "d", "D", "f"]
        await chat.say("g", replaces="a")
        await chat.say("h")
        assert (await chat.texts(), chat.prompt) == (["g", "h"], ["g", "G", "h"])
    assert "mark" not in wire(await logged(hub)).lower()


@HOSTS
@pytest.mark.parametrize("saver", ["memory", "sqlite", "postgres"], indirect=True)
async def test_an_edit_passes_an_open_pause_and_the_new_turn_can_pause(hub, saver, make):
    async with chatting(hub, saver, make=make) as chat:
        for text in ("a", "pause 1"):
            await chat.say(text)
        [question] = (await chat.say("pause 2", replaces="pause 1")).runs[-1].questions
        await hub.answer("c", question.id, "Yes.")
        assert (await chat.settled()).runs[-1].answer == "PAUSE 2"
        assert chat.prompt == ["a", "A", "pause 2"]


@HOSTS
async def test_text_from_before_a_stop_is_in_the_next_prompt_and_stays_there(hub, saver, make):
    async with chatting(hub, saver, make=make) as chat:
        await chat.say("hang 1")
        await chat.stop()
        await chat.say("go on")
        assert chat.prompt == ["hang 1", "HANG 1", "go on"]
        await chat.say("fail", replaces="go on")
        await chat.say("more")
        await chat.say("last")
        assert chat.prompt == ["hang 1", "HANG 1", "more", "MORE", "last"]


@HOSTS
async def test_a_message_that_the_model_failed_on_is_left_out(hub, saver, make):
    async with chatting(hub, saver, make=make) as chat:
        for text in ("fail 1", "a", "fail 2", "search fail", "b"):
            transcript = await chat.say(text)
        assert [run.left_out for run in transcript.runs] == [True, False, True, False, False]
        assert chat.prompt == ["a", "A", "search fail", "b"]
        await chat.say("c", replaces="fail 2")
        assert chat.prompt == ["a", "A", "c"]


async def test_withdrawn_text_stays_out_of_a_thread_that_is_rewound(hub):
    def make(model, tools, checkpointer):
        guard = middleware.after_model(guarded(raising))
        return agent(model, tools, checkpointer=checkpointer, middleware=[guard])

    async with chatting(hub, InMemorySaver(), make=make) as chat:
        for text in ("mark", "a", "b"):
            await chat.say(text)
        await chat.say("c", replaces="a")
        assert chat.prompt == ["mark", "c"]


async def test_the_same_request_again_rewinds_nothing(hub):
    async with chatting(hub, InMemorySaver()) as chat:
        await chat.say("a")
        responses = await asyncio.gather(*(chat.post("b", id="b", replaces="a") for _ in range(5)))
        await chat.settled()
        await chat.say("c")
        responses.append(await chat.post("b", id="b", replaces="a"))
        assert len({response.json()["run_id"] for response in responses}) == 1
        assert await chat.texts() == ["b", "c"]
        assert (await chat.post("d", replaces="a")).json()["error"]["code"] == "unknown_message"


async def test_replacing_needs_delete_unless_it_retries_a_last_turn_that_failed(hub):
    async with chatting(hub, authorize=lambda _, __, action: action != "delete") as chat:
        await chat.say("fail")
        assert (await chat.post("edited", replaces="fail")).status_code == 403
        await chat.say(replaces="fail")
        await chat.say("a")
        for message_id in ("fail", "a"):
            assert (await chat.post(replaces=message_id)).status_code == 403


async def test_other_runs_stay_and_the_title_follows_the_first_message(hub):
    async with chatting(hub, InMemorySaver()) as chat:
        await chat.say("mark")
        with hub.run("c", name="Report"):
            pass
        await (await hub.start("c", agent(["Also a turn."]), HI)).wait()
        runs = (await chat.say("b", replaces="mark")).runs
    assert [(run.name, run.answer) for run in runs] == [("Report", None), (None, "B")]
    assert (await hub._log.state("c")).title == "b"


@pytest.mark.provokes_a_fault
async def test_a_thread_that_failed_to_follow_follows_at_the_next_turn(hub, monkeypatch):
    async def crash(*_):
        raise OSError

    async with chatting(hub, InMemorySaver()) as chat:
        for text in ("a", "mark"):
            await chat.say(text)
        with monkeypatch.context() as patched:
            patched.setattr(rewinding, "rewind_thread", crash)
            assert (await chat.say("b", replaces="mark")).runs[-1].status == "failed"
        await chat.say("c")
        assert chat.prompt == ["a", "A", "b", "c"]


async def test_a_turn_that_the_thread_cannot_be_rewound_to_is_refused(make_hub, tmp_path):
    folder = shutil.copytree(recording.FORMATS / "1-sqlite", tmp_path / "recorded")
    async with recording.chatting(make_hub(f"sqlite:///{folder}/chat.db"), folder) as client:
        before = (await client.get("/channels/c")).json()
        for run in before["runs"]:
            body = {"replaces": run["message"]["id"]}
            response = await client.post("/channels/c/messages", json=body)
            assert response.json()["error"]["code"] == "cannot_rewind"
        assert (await client.get("/channels/c")).json() == before


async def test_an_edit_of_a_live_turn_needs_interrupt(hub):
    async with chatting(hub, InMemorySaver()) as chat:
        await chat.say("hang")
        assert (await chat.post("a", replaces="hang")).status_code == 409
        await chat.say("a", replaces="hang", when_busy="interrupt")
        assert (await chat.texts(), chat.prompt) == (["a"], ["a"])


async def test_a_subgraphs_own_memory_is_emptied_if_it_began_in_a_replaced_turn(hub, saver):
    def make(model, tools, checkpointer):
        inner = agent(model, tools, checkpointer=checkpointer and True)
        graph = StateGraph(MessagesState).add_node("inner", inner)
        graph.add_conditional_edges(
            START, lambda s: END if s["messages"][-1].text == "a" else "inner"
        )
        return graph.compile(checkpointer)

    async with chatting(hub, saver, make=make) as chat:
        for text in ("a", "mark"):
            await chat.say(text)
        await chat.say("b", replaces="mark")
        assert chat.prompt == ["a", "b"]


async def test_an_edit_may_keep_its_messages_id(hub):
    async with chatting(hub) as chat:
        await chat.say("a")
        await chat.say("b", id="a", replaces="a")
        assert await chat.texts() == ["b"]
