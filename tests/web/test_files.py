"""A reply's files and sources."""

import os

import pytest
from langchain.agents import middleware
from langchain_core.documents import Document
from langchain_core.messages import AIMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import agent, pipeline
from tests.support.logs import logged, resumed, said, turn, wire
from tests.support.servers import serving
from thinkwire import allow_all, attach, create_app, make_ask_user
from thinkwire.events import File, Source
from thinkwire.testing import call


def attaching(data=b"a,b\n", name="report.csv", script=None, options=(), **fields):
    @tool
    def report() -> str:
        """Make a report."""
        attach(data, name=name, **fields)
        return "Attached."

    return agent(script or [call("report"), "Here."], [report], **dict(options))


@pytest.mark.parametrize("size", [0, 5, 3_000_001])
async def test_an_attachment_is_served_by_any_worker_and_goes_with_its_channel(
    make_hub, store_url, size
):
    data = os.urandom(size)
    [reply] = (await turn(make_hub(store_url), attaching(data))).replies
    [file] = reply.files
    assert (reply.text, file.name, file.media_type) == ("Here.", "report.csv", "text/csv")
    async with serving(create_app(make_hub(store_url), authorize=allow_all)) as client:
        path = f"/channels/c/files/{file.id}"
        assert (await client.get(path)).content == data
        for wrong in (path.replace("/c/", "/d/"), f"{path}.0", f"{path}0"):
            assert (await client.get(wrong)).json()["error"]["code"] == "unknown_file"
        await client.delete("/channels/c")
        assert (await client.get(path)).status_code == 404


async def test_a_file_is_under_its_channels_access_rules(hub):
    [[file]] = [reply.files for reply in (await turn(hub, attaching())).replies]
    for access, status in [
        ({"user": lambda _: "ann"}, 404),
        ({"authorize": lambda *_: False}, 403),
    ]:
        async with serving(create_app(hub, **access)) as client:
            assert (await client.get(f"/channels/c/files/{file.id}")).status_code == status


@pytest.mark.parametrize(
    ("media_type", "served", "disposition"),
    [
        ("text/html", "text/html", "attachment"),
        ("image/svg+xml", "image/svg+xml", "attachment"),
        ("text/javascript", "text/plain", "attachment"),
        (" Image/PNG; x=y", "image/png", "inline"),
    ],
)
async def test_no_file_is_a_page_and_its_name_stays_text(hub, media_type, served, disposition):
    graph = attaching(name='C:\\tmp/é "a"\r\nX: y.png', media_type=media_type)
    [[file]] = [reply.files for reply in (await turn(hub, graph)).replies]
    async with serving(create_app(hub, authorize=allow_all)) as client:
        headers = (await client.get(f"/channels/c/files/{file.id}")).headers
    assert headers["content-type"].partition(";")[0] == served
    name = "%C3%A9%20%22a%22%20X%3A%20y.png"
    assert headers["content-disposition"] == f"{disposition}; filename*=UTF-8''{name}"
    assert "sandbox" in headers["content-security-policy"]


@pytest.mark.parametrize(
    ("data", "fields", "cause"),
    [("text", {}, "bytes"), (b"", {"name": " "}, "name"), (b"", {"media_type": "png"}, "type")],
)
def test_a_bad_attachment_names_the_cause(data, fields, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        attach(data, **{"name": "a"} | fields)


@pytest.mark.parametrize("ending", ["", OSError()])
async def test_a_file_with_no_reply_after_it_is_one_by_itself(hub, ending):
    [reply] = (await turn(hub, attaching(script=[call("report"), ending]))).replies
    assert (reply.text, len(reply.files)) == ("", 1)


async def test_a_replaced_reply_hands_its_file_on(hub):
    @middleware.after_agent
    def sign(state, runtime):
        return {"messages": [AIMessage("Here. Bye.", id=state["messages"][-1].id)]}

    [reply] = (await turn(hub, attaching(options={"middleware": [sign]}))).replies
    assert (reply.text, len(reply.files)) == ("Here. Bye.", 1)


async def test_an_image_that_lies_elsewhere_is_only_named(hub):
    block = {"type": "image_url", "image_url": {"url": "https://example.org/a.png"}}
    [reply] = (await turn(hub, pipeline(n=lambda _: {"messages": AIMessage([block])}))).replies
    assert reply.files == [File(url="https://example.org/a.png")]


class Library(BaseRetriever):
    def _get_relevant_documents(self, query):
        manual = {"source": "/srv/MARK/manual.pdf", "page": 0, "total_pages": 9, "acl": "MARK"}
        return [
            Document("Press\n the button.", metadata=manual),
            Document("And again.", metadata=manual),
            Document("", metadata={"source": "https://example.org/faq?token=MARK"}),
        ]


@pytest.mark.parametrize("pauses", [False, True])
@pytest.mark.parametrize("wanted", [False, True])
async def test_what_retrievers_found_goes_with_the_next_reply(make_hub, wanted, pauses):
    @tool
    def look() -> str:
        """Look."""
        return f"MARK {Library().invoke('q')}"

    hub = make_hub(sources=wanted)
    script = [call("look"), *[call("ask_user", question="Which?")] * pauses, "Press it.", "Bye."]
    graph = agent(script, [look, make_ask_user(durable=True)], checkpointer=InMemorySaver())
    run = await turn(hub, graph)
    run = await resumed(hub, graph) if pauses else run
    found = [
        Source("manual.pdf", page=1, excerpt="Press the button."),
        Source(url="https://example.org/faq?token=[masked]"),
    ]
    assert (said(run), run.replies[0].sources) == (["Press it."], found if wanted else None)
    assert (await turn(hub, graph)).replies[0].sources is None
    assert "MARK" not in wire(await logged(hub))
