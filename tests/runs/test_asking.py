"""Blocking questions."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import Tool, tool

from tests.support.agents import HI, agent, call_then_echo, react_executor, search, tool_node_graph
from tests.support.logs import arrival, eventually, live_runs, logged, of, one
from tests.support.servers import listening, reply, send, serving
from thinkwire import (
    InvalidAnswer,
    NoAnswer,
    QuestionClosed,
    UnknownQuestion,
    aask,
    allow_all,
    ask,
    ask_user,
    create_app,
    make_ask_user,
)
from thinkwire.testing import ScriptedChatModel, call

AGE = {"type": "object", "properties": {"age": {"type": "integer"}}, "required": ["age"]}


def asker(*questions, tool=ask_user):
    calls = call_then_echo(lambda: [call("ask_user", question=q) for q in questions or ["Which?"]])
    return agent(calls, [tool])


def asking(**options):
    async def ask_async(_):
        return repr(await aask("Which?", **options))

    return RunnableLambda(lambda _: repr(ask("Which?", **options)), afunc=ask_async)


@pytest.mark.parametrize("host", [agent, tool_node_graph, react_executor])
async def test_a_tool_wrapped_in_a_tool_is_one_step_and_gets_its_answer(hub, host):
    inner = make_ask_user(name="ask_inner", choices=False)
    wrapped = Tool(name="ask_user", description="Ask.", func=inner.invoke)
    script = [call("ask_user", __arg1="Which?"), "Thanks."]
    if host is react_executor:
        script = ["Action: ask_user\nAction Input: Which?", "Final Answer: Thanks."]
    model = ScriptedChatModel(script)
    app = create_app(hub, host(model, [wrapped]), authorize=allow_all)
    async with serving(app) as client, listening(client) as stream:
        await send(client)
        question = await stream.until("clarification_request")
        assert (await reply(client, question, "seven-four")).status_code == 204
        assert (await stream.until("run_end")).answer == "Thanks."
    start, end = one(stream.events, "tool_start"), one(stream.events, "tool_end")
    assert start.step_id == end.step_id == question.step_id
    assert "seven-four" in model.prompts[1][-1].text


async def test_a_choice_is_only_a_suggestion(hub, invoke):
    calling = asyncio.create_task(invoke(hub, asking(choices=["a", "b"]), ""))
    question = await arrival(hub, "clarification_request")
    assert (question.kind, question.choices) == ("choice", ["a", "b"])
    assert question.expires_at == question.ts + 600_000
    await hub.answer("c", question.question_id, " neither 是 ")
    assert await calling == "' neither 是 '"
    assert one(await logged(hub), "clarification_resolved").answer == " neither 是 "


async def test_a_form_is_checked_and_its_secrets_reach_only_the_agent(hub, invoke):
    calling = asyncio.create_task(invoke(hub, asking(schema=AGE), ""))
    question = await arrival(hub, "clarification_request")
    assert (question.kind, question.schema) == ("form", AGE)
    with pytest.raises(InvalidAnswer, match="age does not fit"):
        await hub.answer("c", question.question_id, {"age": "old"})
    await hub.answer("c", question.question_id, {"age": 3, "password": "MARK"})
    assert "MARK" in await calling
    assert one(await logged(hub), "clarification_resolved").answer["password"] == "[masked]"


async def test_a_long_answer_reaches_the_agent_whole(hub):
    run = await hub.start("c", asking(), "")
    await hub.answer("c", (await arrival(hub, "clarification_request")).question_id, "x" * 90_000)
    assert len((await run.wait()).answer) == 90_002


@pytest.mark.parametrize("answer", ["", " \n", 7, ["a"], object()])
async def test_a_text_question_takes_only_text(hub, answer):
    await hub.start("c", asker(), HI)
    question = await arrival(hub, "clarification_request")
    with pytest.raises(InvalidAnswer):
        await hub.answer("c", question.question_id, answer)
    assert not of(await logged(hub, finished=False), "clarification_resolved")


async def test_parallel_questions_each_get_their_own_answer(hub):
    run = await hub.start("c", asker("A?", "B?"), HI)
    for nth in (2, 1):
        question = await arrival(hub, "clarification_request", nth=nth)
        await hub.answer("c", question.question_id, f"to {question.text}")
    assert (await run.wait()).answer == "to A? | to B?"


@pytest.mark.parametrize("outcome", ["answered", "dismissed", "expired", "cancelled"])
async def test_a_question_closes_once_and_then_refuses_answers(hub, outcome):
    tool = make_ask_user(timeout=0.05 if outcome == "expired" else 60)
    run = await hub.start("c", asker(tool=tool), HI)
    question_id = (await arrival(hub, "clarification_request")).question_id
    if outcome == "cancelled":
        await hub.cancel("c")
    elif outcome != "expired":
        await hub.answer("c", question_id, "yes" if outcome == "answered" else None)
    told = {"answered": "yes", "dismissed": "The user chose not", "expired": "Nobody answered"}
    assert ((await run.wait()).answer or "").startswith(told.get(outcome, ""))
    with pytest.raises(QuestionClosed):
        await hub.answer("c", question_id, "late")
    assert one(await logged(hub), "clarification_resolved").outcome == outcome


async def test_ask_raises_when_nobody_answers(hub, invoke):
    with pytest.raises(NoAnswer, match="expired"):
        await invoke(hub, asking(timeout=0.01), "")


async def test_an_asker_that_gives_up_withdraws_its_question(hub):
    async with hub.run("c"):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(aask("Quick?"), 0.01)
        assert (await arrival(hub, "clarification_resolved")).outcome == "cancelled"


async def test_only_the_right_channel_and_id_resolve_a_question(hub):
    app = create_app(hub, asker(), authorize=allow_all)
    async with serving(app) as client:
        await send(client)
        question = await arrival(hub, "clarification_request")
        assert (await client.post("/channels/c/messages", json={"text": "x"})).status_code == 409
        assert (await reply(client, question, "x", channel="other")).status_code == 404
        with pytest.raises(UnknownQuestion):
            await hub.answer("c", "nonsense", "x")
        replies = await asyncio.gather(*(reply(client, question, str(n)) for n in range(5)))
    assert sorted(response.status_code for response in replies) == [204, 409, 409, 409, 409]
    winner = next(n for n, response in enumerate(replies) if response.status_code == 204)
    assert (await arrival(hub, "run_end")).answer == str(winner)


async def test_answers_get_in_while_sync_tools_fill_the_default_pool(hub):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))

    @tool("ask_user")
    def blocking(question: str) -> str:
        """Ask."""
        return ask(question)

    app = create_app(hub, asker("A?", "B?", tool=blocking), authorize=lambda *_: True)
    async with serving(app) as client, listening(client) as stream:
        await send(client)
        await stream.until("clarification_request", nth=2)
        for question in of(stream.events, "clarification_request"):
            assert (await reply(client, question, "ok")).status_code == 204
        assert (await stream.until("run_end")).answer == "ok | ok"


async def test_two_thousand_questions_wait_without_a_thread_each(hub):
    threads = threading.active_count()
    runs = [await hub.start(f"c{n}", asking(), "") for n in range(2000)]
    await eventually(lambda: sum(run.questions.has_any for run in live_runs(hub)) == 2000, 60)
    assert threading.active_count() <= threads + 20  # Earlier tests' hubs may start a few.
    for n in range(2000):
        question = await arrival(hub, "clarification_request", f"c{n}")
        await hub.answer(f"c{n}", question.question_id, str(n))
    assert [(await run.wait()).answer for run in runs] == [repr(str(n)) for n in range(2000)]


async def test_a_classic_agent_may_pass_its_arguments_as_json(hub):
    action = 'Action: ask_user\nAction Input: {"question": "Which?", "choices": [7.2, "7.4"]}'
    await hub.start("c", react_executor([action], [ask_user]), {"input": "hi"})
    question = await arrival(hub, "clarification_request")
    assert (question.text, question.choices) == ("Which?", ["7.2", "7.4"])


def test_asking_outside_a_run_says_how_to_get_inside_one():
    with pytest.raises(RuntimeError, match=r"hub\.run"):
        ask_user.invoke({"question": "Which?"})


async def test_a_sync_question_on_the_event_loop_says_to_use_aask(hub):
    with pytest.raises(RuntimeError, match="aask"), hub.run("c"):
        ask("Which?")


@pytest.mark.parametrize(
    "options",
    [{"schema": {"type": "nonsense"}}, {"choices": "ab"}, {"timeout": -1}, {"schema": int}],
)
async def test_a_bad_question_is_refused_before_it_is_stored(hub, options):
    async with hub.run("c"):
        with pytest.raises(ValueError, match=next(iter(options))):
            await aask("Which?", **options)
    assert not of(await logged(hub), "clarification_request")


async def test_a_schema_never_makes_the_server_fetch_a_url(hub):
    fetched = []

    async def spy(scope, receive, send):
        fetched.append(scope["path"])

    async with serving(spy) as client:
        schema = {"$ref": f"{client.base_url}/schema"}
        with pytest.raises(ValueError, match="not a valid JSON Schema"), hub.run("c"):
            await aask("Which?", schema=schema)
    assert not fetched


async def test_a_question_under_an_invoke_that_blocks_the_loop_says_to_use_ainvoke(hub):
    with pytest.raises(RuntimeError, match="ainvoke"), hub.run("c"):
        asker("A?", "B?").invoke(HI)


@pytest.mark.parametrize("pool", ["the loop's own", "one that the host set"])
async def test_sync_tools_that_wait_all_ask_and_starve_no_other(hub, pool):
    if pool == "one that the host set":
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(2))
    await asyncio.gather(*(asyncio.to_thread(int) for _ in range(200)))  # It has seen use.
    blocking = tool("ask_user", description="Ask.")(lambda question: ask(question))
    runs = [await hub.start(f"c{n}", asker(tool=blocking), HI) for n in range(100)]
    questions = [await arrival(hub, "clarification_request", f"c{n}") for n in range(100)]
    other = await hub.start("other", agent([call("search", query="q"), "ok"], [search]), HI)
    assert (await asyncio.wait_for(other.wait(), 10)).answer == "ok"
    for n, question in enumerate(questions):
        await hub.answer(f"c{n}", question.question_id, str(n))
    assert [(await run.wait()).answer for run in runs] == list(map(str, range(100)))


async def test_a_pool_of_the_users_own_keeps_its_size_while_a_job_waits(hub):
    def job(channel):
        with hub.run(channel):
            return ask("Which?")

    with ThreadPoolExecutor(1) as pool:
        jobs = [pool.submit(job, channel) for channel in "ab"]
        for channel, waiting in zip("ab", jobs, strict=True):
            question = await arrival(hub, "clarification_request", channel)
            await asyncio.sleep(0.1)
            assert [job for job in jobs if job.running()] == [waiting]
            await hub.answer(channel, question.question_id, "x")
