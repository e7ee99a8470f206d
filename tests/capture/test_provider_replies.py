"""What the user gets for each thing that a provider can send, through its real client class."""

from dataclasses import dataclass, field
from functools import partial

import pytest
from langchain_core.output_parsers import StrOutputParser
from langchain_core.tools import tool

from tests.support.agents import HI, agent, pipeline, speaker
from tests.support.dialects import DIALECTS
from tests.support.dialects.parts import PNG, QUOTE, TITLE, URL, Part
from tests.support.logs import logged, of, said, text, turn, warnings, wire
from tests.support.providers import provider
from tests.support.servers import serving
from thinkwire import allow_all, create_app
from thinkwire.events import Source

# These clients leave their connections to the collector, and warn of providers' own tools.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::UserWarning")

EVERYONE = " ".join(DIALECTS)


@dataclass
class Case:
    providers: str
    parts: list
    finish: str = "stop"
    replies: list = field(default_factory=list)
    warnings: list = field(default_factory=list)
    reasoning: str = ""
    sources: list | None = None
    error: str | None = None
    failed_tools: int = 0


def says(words):
    return Part("text", words)


TIDES = [says("The tide turns "), Part("cited", "twice a day"), says(".")]
CASES = {
    "text": Case(EVERYONE, [says("Four, I think.")], replies=["Four, I think."]),
    "nothing": Case(EVERYONE, [], warnings=["no_reply"]),
    "out of tokens": Case(
        EVERYONE, [says("Take two of the")], "length", ["Take two of the"], ["cut_off"]
    ),
    "out of context": Case("anthropic bedrock", [says("Take")], "window", ["Take"], ["cut_off"]),
    "reasoning uses up the tokens": Case(
        "responses anthropic gemini bedrock ollama",
        [Part("thought", "Let me see")],
        "length",
        warnings=["cut_off"],
        reasoning="Let me see",
    ),
    "a filter": Case("openai responses gemini bedrock", [], "filter", warnings=["filtered"]),
    "a filter's own words": Case(
        "bedrock", [says("Blocked.")], "filter", ["Blocked."], ["filtered"]
    ),
    "a refusal in words": Case(
        "responses", [Part("refusal", "I can't.")], "refusal", ["I can't."], ["refused"]
    ),
    "a refusal": Case("anthropic gemini", [], "refusal", warnings=["refused"]),
    "a refused prompt": Case("gemini", [], "blocked prompt", warnings=["refused"]),
    "too long": Case(
        "openai responses anthropic gemini bedrock", [], "too long", error="context_overflow"
    ),
    "a call that was cut off": Case(
        "anthropic bedrock", [Part("call", "rm")], "window", error="truncated_tool_call"
    ),
    "think tags": Case(
        "openai ollama", [says("<think>hm</think>\n\nFour.")], replies=["Four."], reasoning="hm"
    ),
    "two summaries": Case(
        "responses",
        [Part("thought", "One.|Two."), says("Four.")],
        replies=["Four."],
        reasoning="One.\n\nTwo.",
    ),
    "text around a search": Case(
        "responses anthropic",
        [says("Let me search."), Part("search"), says("## Fact")],
        replies=["Let me search.\n\n## Fact"],
    ),
    "code that fails": Case(
        "gemini",
        [says("Let me try."), Part("failed code"), says("No luck.")],
        replies=["Let me try.\n\nNo luck."],
        failed_tools=1,
    ),
    "a quoted page": Case(
        "anthropic",
        TIDES,
        replies=["The tide turns twice a day."],
        sources=[Source(TITLE, URL, excerpt=QUOTE)],
    ),
    "a quoted document": Case(
        "bedrock",
        TIDES,
        replies=["The tide turns twice a day."],
        sources=[Source(TITLE, page=4, excerpt=QUOTE)],
    ),
    "a link": Case(
        "responses gemini",
        [Part("cited", "Twice.")],
        replies=["Twice."],
        sources=[Source(TITLE, URL)],
    ),
}
ROWS = [(name, dialect) for name, case in CASES.items() for dialect in case.providers.split()]


@pytest.fixture(autouse=True)
def no_cloud(monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def model_of(servers):
    def make(dialect, parts, finish="stop", **options):
        respond = partial(DIALECTS[dialect].respond, parts, finish)
        return DIALECTS[dialect].model(servers.enter_context(provider(respond)), **options)

    return make


@tool
def rm(path: str = "/") -> None:
    """Remove."""
    raise AssertionError("It ran.")


@pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize(("name", "dialect"), ROWS)
async def test_what_the_user_gets(make_hub, model_of, name, dialect, streamed):
    hub, case = make_hub(stream_tokens=streamed), CASES[name]
    run = await turn(hub, agent(model_of(dialect, case.parts, case.finish), [rm]))
    events = await logged(hub)
    assert (run.error and run.error.code) == case.error
    assert (said(run), warnings(run)) == (case.replies, case.warnings)
    assert run.answer == (case.replies[-1] if case.replies else None)
    assert (text(events), text(events, "reasoning")) == ("".join(case.replies), case.reasoning)
    assert all(reply.text is None for reply in of(events, "reply")), "It was streamed already."
    assert (run.replies[-1].sources if run.replies else None) == case.sources
    assert sum(end.status == "error" for end in of(events, "tool_end")) == case.failed_tools
    assert "MARK" not in wire(events)


@pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])
@pytest.mark.parametrize("host", [agent, lambda model: (lambda _: "hi") | model])
@pytest.mark.parametrize("dialect", ["responses", "gemini"])
async def test_an_image_becomes_a_file(make_hub, model_of, dialect, host, streamed):
    hub = make_hub(stream_tokens=streamed)
    run = await turn(hub, host(model_of(dialect, [Part("image")])))
    [[file]] = [reply.files for reply in run.replies]
    assert (file.name, file.media_type, file.size) == ("image.png", "image/png", len(PNG))
    assert not warnings(run)
    async with serving(create_app(hub, authorize=allow_all)) as client:
        assert (await client.get(f"/channels/c/files/{file.id}")).content == PNG


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_json_that_a_provider_is_asked_for_is_no_text(hub, model_of, dialect):
    router = model_of(dialect, [says('{"to": "MARK"}')], **DIALECTS[dialect].JSON)
    run = await turn(hub, pipeline(route=speaker(router), reply=speaker(["Hello."])))
    assert said(run) == ["Hello."] and "MARK" not in wire(await logged(hub))


async def test_a_parsers_string_is_the_reply_that_was_streamed(hub, model_of):
    model = model_of("anthropic", [says("Let me search."), Part("search"), says("## Fact")])
    run = await turn(hub, model | StrOutputParser(), "hi")
    assert said(run) == [run.answer] == ["Let me search.\n\n## Fact"]
    assert run.replies[0].step_id == run.steps[0].id


async def test_the_caller_gets_one_of_several_choices(hub, invoke, model_of):
    assert (await invoke(hub, model_of("openai", [says("Red one")], n=2), "hi")).text == "Red one"
    assert text(await logged(hub)) == "Red one"


async def test_the_caller_and_the_user_get_a_refusal_of_structured_output(hub, invoke, model_of):
    refusal = [Part("refusal", "I can't.")]
    model = model_of("openai", refusal, "refusal", **DIALECTS["openai"].JSON)
    result = await invoke(hub, agent(model), HI)
    assert result["messages"][-1].additional_kwargs["refusal"] == "I can't."
    [run] = (await hub.transcript("c")).runs
    assert (said(run), warnings(run)) == (["I can't."], ["refused"])


async def test_a_streamed_chat_refusal_is_said_to_be_one(hub, model_of):
    """The client drops its words from a stream."""
    run = await turn(hub, agent(model_of("openai", [Part("refusal", "I can't.")], "refusal")))
    assert warnings(run) == ["refused"]
