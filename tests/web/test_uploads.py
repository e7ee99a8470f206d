"""Files that users attach."""

import asyncio
import base64
import os
import tracemalloc

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from tests.support.agents import tool_calling_executor
from tests.support.chats import chatting
from tests.support.dialects import DIALECTS
from tests.support.dialects.parts import PNG, PNG_BASE64, Part
from tests.support.logs import eventually
from tests.support.providers import provider
from tests.support.servers import send
from thinkwire.runs import ledgers
from thinkwire.runs.transitions import uploads as ledger

ACCEPT = ["image/*", "application/pdf", "text/*"]


async def put(chat, data=PNG, name="a.png", media_type="image/png", channel="c"):
    headers = {"Content-Type": media_type} if media_type else {}
    path = f"/channels/{channel}/files"
    return await chat.client.put(path, params={"name": name}, content=data, headers=headers)


async def upload(chat, *arguments, **fields):
    response = await put(chat, *arguments, **fields)
    assert response.status_code == 201, response.text
    return response.json()["id"]


async def status_of(chat, file_id):
    return (await chat.client.get(f"/channels/c/files/{file_id}")).status_code


async def in_chunks(size):
    for _ in range(size // 2**16):
        yield bytes(2**16)


@pytest.mark.parametrize("saver", [None, InMemorySaver])
async def test_files_reach_the_model_in_their_turn_and_in_later_ones(make_hub, store_url, saver):
    pdf = os.urandom(700_000)
    async with chatting(make_hub(store_url), saver and saver(), accept=ACCEPT) as chat:
        files = [await upload(chat), await upload(chat, pdf, "Q3 ü.pdf", "application/pdf")]
        [run] = (await chat.say(files=files)).runs
        assert [(f.name, f.size) for f in run.message.files] == [
            ("a.png", 70),
            ("Q3 ü.pdf", 700_000),
        ]
        await chat.say("and?")
    picture, document = chat.model.prompts[-1][0].content_blocks
    assert picture == {"type": "image", "base64": PNG_BASE64, "mime_type": "image/png"}
    assert (document["type"], base64.b64decode(document["base64"])) == ("file", pdf)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("dialect", ["openai", "responses", "anthropic", "gemini", "bedrock"])
async def test_each_providers_client_sends_them_on(hub, dialect, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    respond = DIALECTS[dialect].respond
    with provider(lambda *request: respond([Part("text", "Seen.")], "stop", *request)) as server:
        async with chatting(hub, model=DIALECTS[dialect].model(server), accept=ACCEPT) as chat:
            files = [
                await upload(chat),
                await upload(chat, b"%PDF-1.7", "a.pdf", "application/pdf"),
            ]
            assert (await chat.say("look", files=files)).runs[0].answer == "Seen."
    sent = str(server.requests[0]).replace("_", "/").replace("-", "+")
    assert PNG_BASE64.rstrip("=") in sent and "JVBERi0xLjc" in sent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "media_type", ["Text/CSV; charset=utf-8", "application/octet-stream", None]
)
async def test_a_text_file_just_works(hub, encoding, line_end, media_type):
    lines = ["größe,世界"] * 30_000  # Characters straddle the pieces in which it is stored.
    async with chatting(hub, accept=ACCEPT) as chat:
        data = line_end.join(lines).encode(encoding)
        await chat.say("sum", files=[await upload(chat, data, "A.CSV", media_type)])
    assert (
        chat.model.prompts[0][0].content == 'The file "A.CSV":\n\n' + "\n".join(lines) + "\n\nsum"
    )


@pytest.mark.parametrize(
    ("data", "name", "media_type", "status", "cause"),
    [
        ("größe".encode("cp1252"), "a.txt", "text/plain", 415, "UTF-8"),
        ("a".encode("utf-16"), "a.txt", "text/plain", 415, "UTF-8"),
        ("世".encode()[:2], "a.txt", "text/plain", 415, "UTF-8"),
        (b"", "a.txt", "text/plain", 415, "empty"),
        (b"x", "a.zip", "application/zip", 415, "takes only image files"),
        (b"x", "", "text/plain", 415, "name"),
        (bytes(20 * 2**20 + 1), "a.png", "image/png", 413, "20 MB"),
        (None, "a.png", "image/png", 413, "20 MB"),
    ],
    ids=range(8),
)
async def test_a_bad_file_is_refused_and_nothing_is_kept(
    hub, data, name, media_type, status, cause
):
    async with chatting(hub, accept=ACCEPT) as chat:
        response = await put(
            chat, in_chunks(21 * 2**20) if data is None else data, name, media_type
        )
        assert response.status_code == status and cause in response.json()["error"]["message"]
        assert not (await hub._log.state("c")).unsent
    assert hub._log.flusher._store._size < 10_000


async def test_a_file_is_streamed_in_and_holds_up_no_other_channel(make_hub, store_url):
    hub = make_hub(store_url)
    rest = asyncio.Event()

    async def slowly():
        async for chunk in in_chunks(19 * 2**20):
            yield chunk
        await rest.wait()

    async with chatting(hub, accept=ACCEPT) as chat:
        await chat.say("warm up")
        tracemalloc.start()
        uploading = asyncio.create_task(put(chat, slowly(), channel="other"))
        assert (await chat.say("a")).runs[-1].answer == "A"
        rest.set()
        response = await uploading
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert response.json()["size"] == 19 * 2**20 and peak < 8 * 2**20


async def test_a_replaced_turns_files_go_unless_a_message_has_them(make_hub, store_url):
    async with chatting(make_hub(store_url), accept=ACCEPT) as chat:
        earlier, kept, dropped = [await upload(chat) for _ in range(3)]
        await chat.say("a", files=[earlier])
        await chat.say("b", files=[earlier, kept, dropped])
        await chat.say(replaces="b")
        assert await status_of(chat, dropped) == 200
        await chat.say("c", replaces="b", files=[kept])
        await chat.client.delete(f"/channels/c/files/{kept}")  # Only an unsent one can be removed.
        statuses = [await status_of(chat, file_id) for file_id in (earlier, kept, dropped)]
        assert statuses == [200, 200, 404]


async def test_one_users_unsent_files_are_bounded_across_channels(hub, monkeypatch):
    monkeypatch.setattr(ledger, "MOST_UNSENT_BYTES", 3 * len(PNG))
    async with chatting(hub, accept=ACCEPT, user=lambda request: request.headers["x-user"]) as chat:
        chat.client.headers["x-user"] = "ann"
        files = {channel: await upload(chat, channel=channel) for channel in "abc"}
        assert (await put(chat, channel="d")).json()["error"]["code"] == "too_many_uploads"
        assert (await chat.client.get("/channels")).json()["channels"] == []
        await send(chat.client, channel="a", files=[files["a"]])
        await chat.client.delete(f"/channels/b/files/{files['b']}")
        await chat.client.delete("/channels/c")
        assert [(await put(chat)).status_code for _ in range(4)] == [201, 201, 201, 429]
        chat.client.headers["x-user"] = "bob"
        await upload(chat)


async def test_a_file_that_no_message_uses_expires(make_hub, store_url, monkeypatch):
    monkeypatch.setattr(ledgers, "UNSENT_SECONDS", 1)
    monkeypatch.setattr(ledgers, "_SWEEP_SECONDS", 0.2)
    hub = make_hub(store_url)
    async with chatting(hub, accept=ACCEPT) as chat:
        sent, unsent = await upload(chat), await upload(chat)
        await chat.say("a", files=[sent])

        async def ledger_is_gone():
            return not await hub._log.channels("!uploads", None, 1)

        await eventually(ledger_is_gone)
        assert (await status_of(chat, sent), await status_of(chat, unsent)) == (200, 404)


async def test_an_agent_that_reads_only_text_refuses_other_files(hub):
    def make(model, tools, checkpointer):
        return tool_calling_executor(model, [])

    async with chatting(hub, make=make, accept=ACCEPT) as chat:
        assert (await chat.post("a", files=[await upload(chat)])).status_code == 415
        await chat.say("b", files=[await upload(chat, b"Notes.", "a.txt", "text/plain")])
        assert "Notes." in chat.prompt[0]


async def test_an_input_hook_is_given_the_content(hub):
    def build(request, channel_id, text):
        return {"messages": [("user", request.state.message.content)]}

    async with chatting(hub, accept=ACCEPT, input=build) as chat:
        await chat.say("a", files=[await upload(chat)])
    assert [block["type"] for block in chat.model.prompts[0][0].content] == ["image", "text"]


@pytest.mark.parametrize("saver", [None, InMemorySaver])
async def test_a_file_that_is_removed_while_it_is_sent_fails_only_its_own_turn(hub, saver):
    async def remove(request, channel_id, text):
        for file in request.state.message.files:
            await chat.client.delete(f"/channels/c/files/{file.id}")

    async with chatting(hub, saver and saver(), accept=ACCEPT, config=remove) as chat:
        await chat.say("a", files=[await upload(chat)])
        assert [run.status for run in (await chat.say("b")).runs] == ["failed", "completed"]
