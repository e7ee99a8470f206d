"""Beside Aegra, the peer whose turns also outlive a restart. Both checkpoint to Postgres."""

import json
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from benchmarks import workload
from benchmarks.figures import Row, ratio, spread
from benchmarks.harness import NO_PEER_PYTHON, PEER_PYTHON, Server, field, interleave, warmed_up
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer
from tests.support.servers import free_port, process

_OURS = "thinkwire-postgres on postgres"


@asynccontextmanager
async def _aegra(python: str) -> AsyncIterator[Server]:
    """With its Redis broker, which its recovery needs, and no log of requests."""
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        PostgresServer(fsync=True) as postgres,
        RedisServer(folder) as redis,
    ):
        Path(folder, "graph.py").write_text(f"import {workload.__name__} as w\ng = w.make_agent()")
        Path(folder, "aegra.json").write_text(json.dumps({"graphs": {"agent": "./graph.py:g"}}))
        env = {"DATABASE_URL": postgres.url, "REDIS_URL": redis.url, "LOG_LEVEL": "ERROR"}
        env |= {"REDIS_BROKER_ENABLED": "true"}
        command = [python, "-m", "uvicorn", "aegra_api.main:app", "--port", port, "--no-access-log"]
        with process([*command, "--log-level", "error"], port, env, cwd=folder) as child:
            yield await warmed_up("aegra", port, child.pid)


async def aegra(scale: float) -> list[Row]:
    if not PEER_PYTHON:
        return [("Aegra", "", NO_PEER_PYTHON)]

    async def milliseconds(server: Server, tokens: int, turns: int) -> float:
        before = sum(psutil.Process(server.pid).cpu_times()[:2])
        for _ in range(turns):
            (await server.turn(f"{tokens} 0 0")).arrivals(tokens)
        return (sum(psutil.Process(server.pid).cpu_times()[:2]) - before) * 1000 / turns

    rounds = int(9 * scale)
    async with field(_OURS) as ours, _aegra(PEER_PYTHON) as theirs:
        servers = {"aegra": theirs, **ours}
        # A turn of 1,000 tokens takes as many milliseconds as a token takes microseconds.
        tokens = await interleave(servers, rounds, lambda server: milliseconds(server, 1000, 4))
        turns = await interleave(servers, rounds, lambda server: milliseconds(server, 1, 20))
    return [
        (
            f"With a Postgres checkpointer, CPU a {what}: Aegra / ours",
            target,
            f"{ratio(s, *servers)}; {spread(s['aegra'])} and {spread(s[_OURS])} {unit}",
        )
        for what, target, s, unit in [("token", "8", tokens, "µs"), ("turn", "2", turns, "ms")]
    ]
