import asyncio
import shutil

import pytest

from tests.stores.formats.recording import FORMATS
from tests.support.agents import HI, agent
from tests.support.logs import eventually
from tests.support.postgres import execute
from tests.support.servers import listening, serving
from tests.support.tampering import DAMAGE, sql
from thinkwire.cli.view import view_app


async def found(client, **filters):
    listed = (await client.get("/channels", params=filters)).json()
    return [row["id"] for row in listed["channels"]]


async def test_it_filters_and_follows_on_each_store(make_hub, store_url):
    hub = make_hub(store_url)
    for channel, user, reply in [
        ("a", "ann", OSError()),
        ("b", "bob", "Straße"),
        ("d", "ann", "x"),
    ]:
        await (await hub.start(channel, agent([reply]), HI, user=user, message="hi")).wait()
    DAMAGE["state is no JSON"](store_url, "ann/d")
    async with serving(view_app(store_url)) as client:
        assert await found(client, user="Ann", outcome="failed") == ["ann/a"]
        assert await found(client, outcome="damaged") == ["ann/d"]
        assert await eventually(lambda: found(client, text="STRASSE")) == ["bob/b"]
        [rated] = (await hub.transcript("b", user="bob")).runs
        await hub.feedback("b", rated.id, -1, "Too short", user="bob")
        assert await eventually(lambda: found(client, outcome="thumbs down", text="short")) == [
            "bob/b"
        ]
        assert await found(client, outcome="thumbs up") == []
        async with listening(client, "bob/b", params={"after": "0"}) as stream:
            await stream.until("run_end")
            await hub.start("b", agent(["Later."]), HI, user="bob")
            assert (await stream.until("run_end")).answer == "Later."
        assert await eventually(lambda: found(client, text="later")) == ["bob/b"]


async def test_it_writes_nothing(make_hub, store_url, request):
    def contents():
        if store_url.startswith("redis"):
            return request.getfixturevalue("redis_server").command("INFO")[
                "rdb_changes_since_last_save"
            ]
        query = sql if store_url.startswith("sqlite") else execute
        return query(store_url, "SELECT * FROM thinkwire_channels")

    async with make_hub(store_url, ttl=60 if store_url.startswith("redis") else 0.5) as hub:
        await (await hub.start("c", agent(["ok"]), HI)).wait()
    await asyncio.sleep(0.4)  # Its listeners have ended.
    before = contents()
    async with serving(view_app(store_url)) as client:
        async with listening(client, params={"after": "0"}):
            await found(client)
            await asyncio.sleep(1.5)  # Any hub would have expired it by now.
    assert contents() == before


async def test_a_store_of_format_1_has_outcomes_too(tmp_path):
    url = f"sqlite:///{shutil.copy(FORMATS / '1.db', tmp_path)}"
    async with serving(view_app(url)) as client:
        assert await eventually(lambda: found(client, outcome="completed")) == ["ann/c"]
    assert (tmp_path / "1.db").read_bytes() == (FORMATS / "1.db").read_bytes()


def test_some_other_database_is_refused_and_untouched(tmp_path, postgres_url):
    sql(url := f"sqlite:///{tmp_path}/other.db", "CREATE TABLE precious (x)")
    before = (tmp_path / "other.db").read_bytes()
    for other in (url, postgres_url):
        with pytest.raises(ValueError, match="no thinkwire"):
            view_app(other)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
    assert execute(postgres_url, "SELECT to_regclass('thinkwire_channels')") == [(None,)]
