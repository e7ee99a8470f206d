"""Many chats at a model's pace, on one core."""

import asyncio
import operator
import time
from collections import defaultdict
from statistics import median

from benchmarks.figures import Row, cpu_samples, overhead_ratio, percentile, ratio, spread
from benchmarks.harness import Exchange, Server, field, interleave

RATE = 50
LEAD = 0.05
"""Seconds from a paced request to its first token, in which the tools run."""

_CHATS = 200
_DELAY_LIMIT = 250
_STEP = 15


async def paced_chats(server: Server, chats: int, tokens: int = 300) -> list[float]:
    """Chats that start within two seconds. Returns each token's delay, in milliseconds."""

    async def chat(number: int) -> tuple[float, Exchange]:
        start = now + 2 * number / chats
        await asyncio.sleep(start - time.monotonic())
        return start + LEAD, await server.turn(f"{tokens} {RATE} {start + LEAD}")

    now = time.monotonic()
    return [
        (at - due - index / RATE) * 1000
        for due, stream in await asyncio.gather(*map(chat, range(chats)))
        for index, at in enumerate(stream.arrivals(tokens))
    ]


async def _costs(server: Server) -> dict[str, float]:
    """Microseconds per token in all and in the collector, and its longest pause in ms."""
    before = await server.meters()
    tokens = len(await paced_chats(server, _CHATS))
    after = await server.meters()
    await asyncio.sleep(0.3)  # Or its closing would share the core with the next contender.
    spent = {what: (after[what] - before[what]) * 1e6 / tokens for what in ("cpu", "gc")}
    return spent | {"pause": after["pause"] * 1000}


async def paced(scale: float) -> list[Row]:
    collecting: dict[str, list[float]] = defaultdict(list)
    pauses: dict[str, list[float]] = defaultdict(list)

    async def sample(server: Server) -> float:
        costs = await _costs(server)
        collecting[server.name].append(costs["gc"])
        pauses[server.name].append(costs["pause"])
        return costs["cpu"]

    main = "floor", "recipe", "thinkwire"
    s: dict[str, list[float]] = {name: [] for name in main}
    # Several processes each, so that one's luck with its memory does not count in every round.
    for _ in range(max(int(6 * scale), 1)):
        async with field(*main) as servers:
            for name, costs in (await interleave(servers, 7, sample)).items():
                s[name] += costs
    cpu_samples["200 chats at 50 tokens/s"] = s
    rest = {name: list(map(operator.sub, s[name], collecting[name])) for name in main}
    shares, longest = (
        ", ".join(f"{median(by_name[name]):.0f}" for name in main)
        for by_name in (collecting, pauses)
    )
    return [
        ("Overhead, 200 chats: recipe / ours", "2", overhead_ratio(s, "recipe", "thinkwire")),
        (
            "Overhead, 200 chats, less garbage collection",
            "",
            overhead_ratio(rest, "recipe", "thinkwire"),
        ),
        (
            "Garbage collection: floor, recipe, ours",
            "",
            f"{shares} µs a token; a round's longest pause {longest} ms",
        ),
    ]


async def stores(scale: float) -> list[Row]:
    async def sample(server: Server) -> float:
        return (await _costs(server))["cpu"]

    sqlite, redis, peer = "thinkwire on sqlite", "thinkwire on redis", "recipe-redis on redis"
    postgres = "thinkwire on postgres"
    async with field("floor", "thinkwire", sqlite, redis, postgres, peer) as servers:
        s = cpu_samples["200 chats, by store"] = await interleave(servers, int(7 * scale), sample)
    limit = "at most 1.25"
    return [
        ("CPU, 200 chats: ours on SQLite / on memory", limit, ratio(s, sqlite, "thinkwire")),
        ("CPU, 200 chats: ours on Redis / on memory", limit, ratio(s, redis, "thinkwire")),
        ("CPU, 200 chats: ours on Postgres / on memory", limit, ratio(s, postgres, "thinkwire")),
        ("Overhead on Redis: recipe / ours", "3", overhead_ratio(s, peer, redis)),
    ]


async def capacity(scale: float) -> list[Row]:
    latest = dict.fromkeys(("bare", "recipe", "thinkwire"), 8 * _STEP)

    async def sample(server: Server) -> float:
        """Steps up or down until two loads enclose the limit, and interpolates between them."""
        p99, chats = {0: 0.0}, latest[server.name]
        while chats not in p99:
            p99[chats] = percentile(await paced_chats(server, chats), 0.99)
            chats += _STEP if p99[chats] < _DELAY_LIMIT else -_STEP
        held = max(load for load in p99 if p99[load] < _DELAY_LIMIT)
        latest[server.name] = held or _STEP
        return held + _STEP * (_DELAY_LIMIT - p99[held]) / (p99[held + _STEP] - p99[held])

    async with field(*latest) as servers:
        s = await interleave(servers, int(7 * scale), sample)
    return [
        (
            "Chats on one core with p99 delay under 250 ms: ours / recipe",
            "1.2",
            ratio(s, "thinkwire", "recipe"),
        ),
        ("The same: bare writes / recipe", "", ratio(s, "bare", "recipe")),
        ("Those chats: bare writes, recipe, ours", "", ", ".join(map(spread, s.values()))),
    ]
