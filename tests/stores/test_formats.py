"""What each release stored opens whole."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.stores.formats.recording import FORMATS, chatting
from tests.support.agents import HI, agent
from tests.support.logs import logged
from tests.support.postgres import execute
from tests.support.redis import RedisServer
from tests.support.servers import listening, send, serving
from tests.support.tampering import sql
from thinkwire import StoreUnavailable, create_app
from thinkwire.events import encode


def assert_is_whole(transcript, recorded):
    """Format 1 has no replies, so its answers stand in for them."""
    for run, then in zip(transcript["runs"], recorded["runs"], strict=True):
        if "replies" not in then:
            replies = run.pop("replies")
            said = [(then["answer"], then["steps"][-1]["id"])] if "answer" in then else []
            assert [(reply["text"], reply["step_id"]) for reply in replies] == said
    assert transcript == {"queued": []} | recorded


@pytest.mark.parametrize(
    ("version", "kind"), [(1, "sqlite"), (1, "redis"), (2, "sqlite"), (2, "redis"), (2, "postgres")]
)
async def test_a_recorded_chat_opens_and_its_pause_resumes(
    make_hub, servers, tmp_path, request, version, kind
):
    folder = shutil.copytree(FORMATS / f"{version}-{kind}", tmp_path / "recorded")
    recorded = json.loads((folder / "transcript.json").read_bytes())
    if kind == "redis":
        server = servers.enter_context(RedisServer(folder))
        url = server.url
    elif kind == "postgres":
        url = request.getfixturevalue("postgres_url")
        request.getfixturevalue("postgres_server").client("pg_restore", url, folder / "chat.dump")
    else:
        url = f"sqlite:///{folder}/chat.db"

    def stored_format():
        if kind == "redis":
            return int(server.command("GET", "thinkwire:format"))
        query = execute if kind == "postgres" else sql
        return query(url, "SELECT version FROM thinkwire_format")[0][0]

    hub = make_hub(url)
    async with chatting(hub, folder) as client:
        assert_is_whole((await client.get("/channels/c")).json(), recorded)
        [listed] = (await client.get("/channels")).json()["channels"]
        assert (listed["title"], listed["status"]) == ("héllo 世界", "waiting")
        assert await send(client, "héllo 世界", id="m1") == recorded["runs"][0]["id"]
        assert stored_format() == version

        async with listening(client, cursor=recorded["cursor"]) as stream:
            [question] = recorded["runs"][-1]["questions"]
            action = {"name": "refund", "args": question["data"]["args"] | {"euros": 20}}
            answer = {"type": "edit", "edited_action": action}
            body = {"question_id": question["id"], "answer": answer}
            assert (await client.post("/channels/c/answers", json=body)).status_code == 204
            assert (await stream.until("run_end")).answer.endswith("Paid 20 with hunter2.")
            await send(client, "recall")
            assert (await stream.until("run_end")).answer == "héllo 世界 | wait | refund | recall"
        assert stored_format() == 2
        await logged(hub, user="ann")


@pytest.fixture(params=["sqlite", "redis"])
def format_1(request, tmp_path):
    """A store as the first release wrote it. The files are never regenerated."""
    if request.param == "sqlite":
        return f"sqlite:///{shutil.copy(FORMATS / '1.db', tmp_path)}"
    server = request.getfixturevalue("redis_server")
    for command in json.loads((FORMATS / "1.redis.json").read_text(encoding="utf-8")):
        server.command(*command)
    return server.url


async def test_format_1_opens_whole(make_hub, format_1):
    hub = make_hub(format_1)
    expected = json.loads((FORMATS / "1.transcript.json").read_text(encoding="utf-8"))
    assert_is_whole(json.loads(encode(await hub.transcript("c", user="ann"))), expected)
    assert [channel.title for channel in (await hub.channels(user="ann")).channels] == [
        "héllo 世界"
    ]
    question = expected["runs"][-1]["questions"][0]
    await hub.answer("c", question["id"], {"type": "approve"}, user="ann")
    command = await hub.resume_command("c", user="ann")
    assert list(command.resume.values()) == [{"decisions": [{"type": "approve"}]}]
    async with serving(create_app(hub, agent(["New."]), user=lambda _: "ann")) as client:
        assert await send(client, id="m1") == expected["runs"][0]["id"]
    await (await hub.start("c", agent(["New."]), HI, user="ann")).wait()
    assert (await logged(hub, user="ann"))[-1].answer == "New."


async def test_a_newer_format_is_refused(make_hub, format_1, request):
    if format_1.startswith("sqlite"):
        with closing(sqlite3.connect(format_1.removeprefix("sqlite:///"))) as database, database:
            database.execute("UPDATE thinkwire_format SET version = 3")
    else:
        request.getfixturevalue("redis_server").command("SET", "thinkwire:format", 3)
    with pytest.raises(StoreUnavailable, match=r"format 3.*Upgrade thinkwire"):
        await make_hub(format_1).transcript("c")
