import asyncio
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, closing

import psycopg
import pytest

from tests.support.agents import HI, agent
from tests.support.logs import eventually, text
from tests.support.postgres import PostgresServer, execute, pgbouncer
from tests.support.servers import listening, serving
from thinkwire import Hub, StoreUnavailable, allow_all, create_app
from thinkwire.ids import fresh_id
from thinkwire.stores import Read, open_store, postgres_database
from thinkwire.testing import ScriptedChatModel, check_rules

WORDS = [f"{n} " for n in range(100)]
OURS = "FROM pg_stat_activity WHERE application_name = 'thinkwire' AND datname = current_database()"


async def say(hub, words="ok"):
    return (await (await hub.start("c", agent([words]), HI)).wait()).answer


@pytest.mark.parametrize(
    "spelling",
    [
        "postgres://{}",
        " PostgreSQL://{}\r\n",
        "postgresql+psycopg://{}?sslmode=disable",
        "postgresql+psycopg2://{}",
        "postgresql+asyncpg://{}?ssl=disable&prepared_statement_cache_size=0",
    ],
)
async def test_it_takes_the_urls_that_people_have(make_hub, postgres_url, spelling):
    assert await say(make_hub(spelling.format(postgres_url.partition("://")[2]))) == "ok"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://ann:MARK%zz@host/db", "percent-encoded"),
        ("postgresql://ann:a@MARK@host/db", "%40"),
        ("postgresql://ann:MARK/MARK@host/db", "%2F"),
        ("postgresql://ann:a/b?MARK=c@host/db", "%3F"),
        ("postgresql://ann:MARK@host/db?schema=public", '"schema"'),
    ],
)
def test_a_bad_url_is_explained_without_its_password(url, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        Hub(url)
    assert "MARK" not in str(caught.value)


def test_a_missing_extra_says_what_to_install():
    code = "import sys; sys.modules['psycopg'] = None; import thinkwire as t; t.Hub('postgres://a')"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert b"pip install 'psycopg[binary]'" in failed.stderr


def test_workers_that_start_together_make_the_tables_once_beside_others(postgres_url):
    execute(postgres_url, "CREATE SCHEMA app; CREATE TABLE app.channels AS SELECT 1 AS mine")
    store = open_store(f"{postgres_url}?options=-csearch_path%3Dapp")
    together = threading.Barrier(12)

    def start(_):
        together.wait()
        with closing(store.connect(fresh_id(), lambda _: None)) as connection:
            return connection.read([Read("c")])[0].head

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(start, range(12))) == [0] * 12
    assert execute(postgres_url, "SELECT * FROM app.thinkwire_format, app.channels") == [(2, 1)]


async def test_a_role_that_may_not_create_tables_uses_those_that_are_there(make_hub, postgres_url):
    role = f"role_{fresh_id()}"
    execute(postgres_url, f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    limited = make_hub(postgres_url.replace("test@", f"{role}@"))
    with pytest.raises(StoreUnavailable, match="permission denied for schema public"):
        await limited.transcript("c")
    await make_hub(postgres_url).transcript("c")
    rights = "SELECT, INSERT, UPDATE, DELETE"
    execute(postgres_url, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO {role}")
    assert await say(limited) == "ok"


async def test_a_newer_format_is_refused(make_hub, postgres_url):
    await say(make_hub(postgres_url))
    execute(postgres_url, "UPDATE thinkwire_format SET version = 3")
    with pytest.raises(StoreUnavailable, match=r"format 3.*Upgrade thinkwire"):
        await make_hub(postgres_url).transcript("c")


async def test_behind_pgbouncer_another_worker_gets_tokens_as_they_come(
    make_hub, servers, postgres_server, postgres_url
):
    url = servers.enter_context(pgbouncer(postgres_server, postgres_url))
    async with serving(create_app(make_hub(url), authorize=allow_all)) as client:
        async with listening(client) as stream:
            await make_hub(url).start("c", ScriptedChatModel([WORDS], delay=0.02), "hi")
            await stream.until("run_end")
    assert text(stream.events) == "".join(WORDS)
    assert sum(event.type == "token" for event in stream.events) > 10


async def test_connections_do_not_grow_with_readers_and_go_with_the_hub(make_hub, postgres_url):
    hub = make_hub(postgres_url)
    async with serving(create_app(hub, authorize=allow_all)) as client, AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(listening(client, f"{n}")) for n in range(50)]
        for n, stream in enumerate(streams):
            await hub.start(f"{n}", agent(["ok"]), HI)
            await stream.until("run_end")
        assert execute(postgres_url, f"SELECT count(*) {OURS}") == [(4,)]
    hub.close()
    await eventually(lambda: execute(postgres_url, f"SELECT count(*) {OURS}") == [(0,)])


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_an_answer_arrives_whole_through_a_restart(make_hub, servers, mode):
    server = servers.enter_context(PostgresServer())
    async with serving(create_app(make_hub(server.url), authorize=allow_all)) as client:
        async with listening(client) as stream:
            await make_hub(server.url).start("c", ScriptedChatModel([WORDS], delay=0.03), "hi")
            await stream.until("token", nth=5)
            await asyncio.to_thread(server.stop, mode)
            await asyncio.sleep(1)
            await asyncio.to_thread(server.start)
            assert (await stream.until("run_end")).status == "completed"
    assert text(stream.events) == "".join(WORDS)
    check_rules(stream.events)


def test_a_server_that_stops_answering_is_given_up(postgres_url, monkeypatch):
    monkeypatch.setattr(postgres_database, "_CALL_SECONDS", 0.3)
    with closing(postgres_database.Database.open({"conninfo": postgres_url})) as database:
        backend = database.info.backend_pid
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(TimeoutError, match="no answer"):
                database.row("SELECT 1")
        finally:
            os.kill(backend, signal.SIGCONT)


async def test_a_row_that_another_program_has_locked_fails_only_its_channel(make_hub, postgres_url):
    hub = make_hub(postgres_url)
    await say(hub)
    with psycopg.connect(postgres_url) as other:
        other.execute("SELECT FROM thinkwire_channels WHERE name = 'c' FOR UPDATE")
        locked, free = await asyncio.gather(
            say(hub), hub.start("free", agent(["ok"]), HI), return_exceptions=True
        )
        assert isinstance(locked, StoreUnavailable) and "lock timeout" in str(locked)
        assert (await free.wait()).answer == "ok"
    assert await say(hub, "again") == "again"
