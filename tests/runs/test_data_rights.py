"""Export and erasure of one user."""

import base64
import json

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

from tests.support.agents import agent
from tests.support.logs import arrival, stored_bytes
from tests.support.servers import free_port, send, serving
from thinkwire import StoreUnavailable, attach, create_app
from thinkwire.log.files import blob_names


async def test_all_of_a_user_is_exported_and_erased_from_a_shared_store(make_hub, store_url):
    await test_all_of_a_user_is_exported_and_erased_and_nobody_else_is(make_hub(store_url))


async def test_all_of_a_user_is_exported_and_erased_and_nobody_else_is(hub):
    saver = InMemorySaver()
    graph = agent(lambda _: "Noted.", checkpointer=saver)
    app = create_app(hub, graph, user=lambda request: request.headers["user"], accept="text/*")
    files = {}
    async with serving(app) as client:
        for user in ("ann", "ann2"):
            client.headers.update({"user": user, "content-type": "text/plain"})
            for channel in ("first", "unsent"):
                upload = await client.put(f"/channels/{channel}/files?name=SECRET", content=b"FILE")
                files[user, channel] = upload.json()["id"]
            del client.headers["content-type"]
            message = {"text": f"SECRET-{user}.", "files": [files[user, "first"]], "data": {"a": 1}}
            await client.post("/channels/first/messages", json=message)
            await arrival(hub, "run_end", "first", user=user)
    for number in range(210):
        with hub.run(f"c{number}", user="ann", message="SECRET-ann."):
            pass

    exported = json.loads(json.dumps(await hub.export(user="ann")))["channels"]
    assert [channel["id"] for channel in exported] == [
        *(f"c{number}" for number in reversed(range(210))),
        "first",
    ]
    assert exported[-1]["runs"][0]["answer"] == "Noted."
    assert exported[-1]["files"] == {files["ann", "first"]: base64.b64encode(b"FILE").decode()}

    assert list(exported[-1]["data"].values()) == [{"a": 1}]

    await hub.erase(graph, user="ann")
    left = {listing.channel for listing in await hub._log.channels(None, None, 999)}
    ledgers = [listing.state for listing in await hub._log.channels("!uploads", None, 9)]
    assert {key for key in left if key[0] != "!"} == {"ann2/first", "ann2/unsent"}
    assert "ann2/" in str(ledgers) and "ann/" not in str(ledgers)
    assert "SECRET-ann2." in await stored_bytes(hub, "ann2/first")
    assert "SECRET-ann2." in str(saver.blobs) and "SECRET-ann." not in str(vars(saver))
    for (user, channel), file_id in files.items():
        assert bool(await hub.open_file(channel, file_id, user=user)) == (user == "ann2")


async def test_a_dump_of_postgres_has_nothing_of_an_erased_user(make_hub, postgres_url):
    def everything():
        with psycopg.connect(postgres_url) as database:
            tables = database.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
            ).fetchall()
            tables.remove(("thinkwire_changes",))  # It has the last minute's channel names.
            return str([database.execute(f"SELECT * FROM {t}").fetchall() for (t,) in tables])

    hub = make_hub(postgres_url, ttl=3600)
    async with AsyncPostgresSaver.from_conn_string(postgres_url) as saver:
        await saver.setup()
        graph = agent(["SECRET reply"], checkpointer=saver)
        async with serving(create_app(hub, graph, user=lambda _: "SECRET", accept="*/*")) as client:
            file = (await client.put("/channels/c/files?name=a.txt", content=b"SECRET file")).json()
            run_id = await send(client, "SECRET text", files=[file["id"]], data={"a": "SECRET"})
            await arrival(hub, "run_end", user="SECRET")
        await hub.feedback("c", run_id, 1, "SECRET comment", user="SECRET")
        assert all(f"SECRET {what}" in everything() for what in ("file", "text", "comment"))
        await hub.erase(graph, user="SECRET")
    assert "SECRET" not in everything()


async def test_sqlite_keeps_no_id_of_an_erased_user(make_hub, tmp_path):
    hub = make_hub(f"sqlite:///{tmp_path}/chat.db")
    for user in ("SECRET", "KEPT"):
        async with hub.run("c", user=user, message="hi"):
            pass
    await hub.erase(None, user="SECRET")
    await hub.aclose()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("chat.db*"))
    assert b"KEPT" in stored and b"SECRET" not in stored


async def test_a_file_that_is_lost_spoils_only_its_own_channel(hub):
    for channel in ("bad", "good"):
        async with hub.run(channel, user="ann", message="hi"):
            attach(b"1", name="a.txt")
    [file] = (await hub.transcript("bad", user="ann")).runs[0].files()
    await hub._log.request("ann/bad", lambda draft: draft.drop_blobs(blob_names(file.id, 1)))
    channels = (await hub.export(user="ann"))["channels"]
    assert {c["id"]: c["status"] for c in channels} == {"bad": "damaged", "good": "idle"}


async def test_nobody_is_no_user(hub):
    with pytest.raises(ValueError, match="A user is an id"):
        await hub.erase(None, user=None)


async def test_ping_passes_and_stores_nothing(make_hub, store_url):
    hub = make_hub(store_url)
    await hub.ping()
    assert not await hub._log.channels(None, None, 9)


@pytest.mark.provokes_a_fault
async def test_ping_fails_while_the_store_is_away(make_hub):
    with pytest.raises(StoreUnavailable):
        await make_hub(f"redis://127.0.0.1:{free_port()}").ping()
