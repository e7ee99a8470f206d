"""The soak's workers and store, and what can happen to them."""

import asyncio
import multiprocessing
import os
import random
import signal
import sqlite3
import time
from contextlib import ExitStack, asynccontextmanager, closing

from langgraph.checkpoint.postgres import PostgresSaver

from tests.support.postgres import PostgresServer, execute
from tests.support.redis import RedisServer
from tests.support.servers import free_port, listens
from tests.support.tampering import sql
from tests.support.worker import serve

_REFUSE_ENTRIES = """
    CREATE TRIGGER full BEFORE INSERT ON thinkwire_entries
    WHEN NOT EXISTS (
        SELECT 1 FROM thinkwire_channels WHERE id = NEW.channel AND state LIKE '%deleting_until%'
    )
    BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END
"""


_REFUSE_ENTRIES_IN_POSTGRES = """
    CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        PERFORM FROM thinkwire_channels WHERE id = NEW.channel AND state LIKE '%deleting_until%';
        IF NOT FOUND THEN RAISE disk_full; END IF;
        RETURN NEW;
    END $$;
    CREATE CONSTRAINT TRIGGER is_full AFTER INSERT ON thinkwire_entries
    FOR EACH ROW EXECUTE FUNCTION refuse()
"""

# A worker that is forked from a warm process is up in a moment, so kills can come thick and fast.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.support.worker"])


class Fleet:
    def __init__(self, folder, store_kind, workers, seed, lease):
        self.lease = lease
        self.ledger = folder / "ledger"
        self.full_until = 0
        self.ports = [free_port() for _ in range(workers)]
        self._folder = folder
        self._kind = store_kind
        self._random = random.Random(seed)
        self._processes = {}

    def __enter__(self):
        folder = self._folder
        self.ledger.touch()
        self.threads, self.store = f"{folder}/threads.db", f"sqlite:///{folder}/chat.db"
        with ExitStack() as everything:
            if self._kind == "redis":
                self._redis = everything.enter_context(RedisServer(folder))
                self.store = self._redis.url
            elif self._kind == "postgres":
                self.threads = self.store = everything.enter_context(PostgresServer()).url
                with PostgresSaver.from_conn_string(self.threads) as saver:
                    saver.setup()
            everything.callback(lambda: [worker.kill() for worker in self._processes.values()])
            for port in self.ports:
                self._start(port)
            self._everything = everything.pop_all()
        return self

    def __exit__(self, *_):
        self._everything.close()

    def any_url(self):
        return f"http://127.0.0.1:{self._any_port()}"

    async def replace(self, port=None, sent=signal.SIGKILL):
        port = port or self._any_port()
        os.kill(self._processes[port].pid, sent)
        await asyncio.to_thread(self._processes[port].join)
        await asyncio.to_thread(self._start, port)

    async def suspend_one(self, seconds):
        worker = self._processes[self._any_port()]
        await asyncio.to_thread(self._suspend_outside_a_write, worker)
        await asyncio.sleep(seconds)
        os.kill(worker.pid, signal.SIGCONT)

    @asynccontextmanager
    async def full_store(self):
        """Redis is really at its limit. Elsewhere a trigger stands in for the disk."""
        self.full_until = float("inf")
        await asyncio.to_thread(self._set_full, True)
        yield
        await asyncio.to_thread(self._set_full, False)
        self.full_until = time.monotonic() + 1

    def _set_full(self, is_full):
        if self._kind == "redis":
            self._redis.command("CONFIG", "SET", "maxmemory", int(is_full))
        elif self._kind == "postgres":
            execute(
                self.store,
                _REFUSE_ENTRIES_IN_POSTGRES if is_full else "DROP FUNCTION refuse CASCADE",
            )
        else:
            sql(self.store, _REFUSE_ENTRIES if is_full else "DROP TRIGGER full")

    def _any_port(self):
        return self._random.choice(self.ports)

    def _start(self, port):
        env = {"STORE": self.store, "LEASE": str(self.lease), "THREADS": self.threads}
        worker = _FORKS.Process(target=serve, args=[port, env | {"LEDGER": str(self.ledger)}])
        worker.start()
        self._processes[port] = worker
        while not listens(port):
            assert worker.is_alive()
            time.sleep(0.01)

    def _suspend_outside_a_write(self, worker):
        """SQLite has one write lock, which nobody can take from a suspended process."""
        with ExitStack() as locks:
            for path in self._folder.glob("*.db"):
                database = locks.enter_context(closing(sqlite3.connect(path, timeout=30)))
                database.execute("BEGIN IMMEDIATE")
            os.kill(worker.pid, signal.SIGSTOP)
            time.sleep(0.05)
