"""The soak's workers and store, and what can happen to them."""

import asyncio
import random
import signal
import sqlite3
import time
from contextlib import ExitStack, asynccontextmanager, closing

from tests.support.redis import RedisServer
from tests.support.servers import free_port, uvicorn_process
from tests.support.tampering import sql

LEASE = 4

_REFUSE_ENTRIES = """
    CREATE TRIGGER full BEFORE INSERT ON thinkwire_entries
    WHEN NOT EXISTS (
        SELECT 1 FROM thinkwire_channels WHERE id = NEW.channel AND state LIKE '%deleting_until%'
    )
    BEGIN SELECT RAISE(ABORT, 'database or disk is full'); END
"""


class Fleet:
    def __init__(self, folder, store_kind, workers, seed):
        self.threads = folder / "threads.db"
        self.redis = RedisServer(folder) if store_kind == "redis" else None
        self.store = self.redis.url if self.redis else f"sqlite:///{folder}/chat.db"
        self.full_until = 0
        self._databases = [self.threads] if self.redis else [self.threads, folder / "chat.db"]
        self._random = random.Random(seed)
        self._stacks = {free_port(): ExitStack() for _ in range(workers)}
        self._processes = {}
        self._everything = ExitStack()

    def __enter__(self):
        with ExitStack() as everything:
            if self.redis:
                everything.enter_context(self.redis)
            for port, stack in self._stacks.items():
                everything.enter_context(stack)
                self._start(port)
            self._everything = everything.pop_all()
        return self

    def __exit__(self, *_):
        self._everything.close()

    def any_url(self):
        return f"http://127.0.0.1:{self._any_port()}"

    async def kill_one(self):
        port = self._any_port()
        self._stacks[port].close()
        await asyncio.to_thread(self._start, port)

    async def suspend_one(self, seconds):
        worker = self._processes[self._any_port()]
        await asyncio.to_thread(self._suspend_outside_a_write, worker)
        await asyncio.sleep(seconds)
        worker.send_signal(signal.SIGCONT)

    @asynccontextmanager
    async def full_store(self):
        """Redis is really at its limit. On SQLite a trigger stands in for the disk."""
        self.full_until = float("inf")
        if self.redis:
            self.redis.command("CONFIG", "SET", "maxmemory", 1)
        else:
            await asyncio.to_thread(sql, self.store, _REFUSE_ENTRIES)
        yield
        if self.redis:
            self.redis.command("CONFIG", "SET", "maxmemory", 0)
        else:
            await asyncio.to_thread(sql, self.store, "DROP TRIGGER full")
        self.full_until = time.monotonic() + 1

    def _any_port(self):
        return self._random.choice(list(self._stacks))

    def _start(self, port):
        env = {"STORE": self.store, "LEASE": str(LEASE), "THREADS": str(self.threads)}
        worker = uvicorn_process("tests.support.worker:app", port=port, env=env)
        self._processes[port] = self._stacks[port].enter_context(worker)

    def _suspend_outside_a_write(self, worker):
        """SQLite has one write lock, which nobody can take from a suspended process."""
        with ExitStack() as locks:
            for path in self._databases:
                database = locks.enter_context(closing(sqlite3.connect(path, timeout=30)))
                database.execute("BEGIN IMMEDIATE")
            worker.send_signal(signal.SIGSTOP)
            time.sleep(0.05)
