"""Many chats at a model's pace, on one core."""

import asyncio
import math
import random
import time
from collections import defaultdict
from statistics import median

from benchmarks.figures import (
    Row,
    Samples,
    cpu_samples,
    estimate,
    overhead_ratio,
    percentile,
    ratio,
)
from benchmarks.harness import Exchange, Server, field, interleave, running

RATE = 50
LEAD = 0.05
"""Seconds from a paced request to its first token, in which the tools run."""

_RIVALS = ("recipe", "thinkwire")
_DELAY_LIMIT = 250
_STEP = 1.15


async def paced_chats(server: Server, chats: int, tokens: int = 300) -> list[float]:
    """Chats that start within two seconds. Returns each token's delay, in milliseconds."""

    async def chat(number: int) -> tuple[float, Exchange]:
        # Evenly spaced starts would make all the chats' tokens fall due together.
        start = now + 2 * number / chats + random.Random(number).random() / RATE
        await asyncio.sleep(start - time.monotonic())
        return start + LEAD, await pages[number](f"{tokens} {RATE} {start + LEAD}")

    pages = [await server.open_page() for _ in range(chats)]
    now = time.monotonic()
    return [
        (at - due - index / RATE) * 1000
        for due, stream in await asyncio.gather(*map(chat, range(chats)))
        for index, at in enumerate(stream.arrivals(tokens))
    ]


async def _costs(server: Server, chats: int) -> dict[str, float]:
    """Microseconds of CPU per token, delays in milliseconds, and megabytes of memory."""
    before = await server.meters()
    delays = await paced_chats(server, chats)
    after = await server.meters()
    await asyncio.sleep(0.3)  # Or its closing would share the core with the next contender.
    return {
        "cpu": (after["cpu"] - before["cpu"]) * 1e6 / len(delays),
        "gc": (after["gc"] - before["gc"]) * 1e6 / len(delays),
        "median": median(delays),
        "p99": percentile(delays, 0.99),
        "memory": after["rss"] / 1e6,
    }


async def _at_load(servers: dict[str, Server], chats: int, rounds: float) -> dict[str, Samples]:
    """Each of the costs, by contender."""
    figures: dict[str, dict[str, list[float]]] = defaultdict(lambda: {s: [] for s in servers})
    labels = {server.port: label for label, server in servers.items()}

    async def sample(server: Server) -> float:
        for name, value in (await _costs(server, chats)).items():
            figures[name][labels[server.port]].append(value)
        return 0

    await interleave(servers, int(rounds), sample)
    return dict(figures)


def _each(samples: Samples, unit: str, digits: int = 0) -> str:
    return " and ".join(f"{median(samples[name]):.{digits}f}" for name in _RIVALS) + f" {unit}"


async def _with_cpu_to_spare(load: str, chats: int, scale: float, **options: bool) -> list[Row]:
    async with field(*_RIVALS, **options) as servers:
        s = await _at_load(servers, chats, 9 * scale)
    cpu_samples[load] = s["cpu"]
    lag = estimate(s["median"], lambda d: median(d["thinkwire"]) - median(d["recipe"]))
    return [
        (f"{load}: median delay, ours - recipe", "at most 3 ms", f"{lag} ms"),
        (
            f"{load}: p99 delay, recipe / ours",
            "0.85",
            f"{ratio(s['p99'], *_RIVALS)}; {_each(s['p99'], 'ms')}",
        ),
        (
            f"{load}: CPU, recipe / ours",
            "0.9",
            f"{ratio(s['cpu'], *_RIVALS)}; {_each(s['cpu'], 'µs a token')}",
        ),
    ]


async def quiet(scale: float) -> list[Row]:
    return await _with_cpu_to_spare("100 chats", 100, scale)


async def quiet_openai(scale: float) -> list[Row]:
    """That client costs more than twice as much, so fewer chats make the same load."""
    return await _with_cpu_to_spare("40 chats of `ChatOpenAI`", 40, scale, openai=True)


async def _load_at(server: Server, limit: float, chats: float) -> float:
    """Steps up or down until two loads enclose a p99 delay, and interpolates between them."""

    async def p99(load: float) -> float:
        return (await _costs(server, round(load)))["p99"]

    delay = await p99(chats)
    step = _STEP if delay < limit else 1 / _STEP
    while chats > 1:
        next_delay = await p99(chats * step)
        if (next_delay < limit) != (delay < limit):
            # Delay grows about exponentially with the load there.
            return chats * step ** (math.log(limit / delay) / math.log(next_delay / delay))
        chats, delay = chats * step, next_delay
    return chats


async def _capacity(label: str, target: str, guess: int, scale: float, **options: bool) -> Row:
    latest = dict.fromkeys(_RIVALS, float(guess))

    async def sample(server: Server) -> float:
        latest[server.name] = await _load_at(server, _DELAY_LIMIT, latest[server.name])
        return latest[server.name]

    async with field(*_RIVALS, **options) as servers:
        s = await interleave(servers, int(5 * scale), sample)
    result = f"{ratio(s, 'thinkwire', 'recipe')}; {_each(s, 'chats')}"
    return f"Chats under a p99 of 250 ms, {label}: ours / recipe", target, result


async def capacity(scale: float) -> list[Row]:
    return [await _capacity("default collector", "0.95", 80, scale)]


async def capacity_tuned(scale: float) -> list[Row]:
    return [await _capacity("tuned", "1.15", 150, scale, tuned=True)]


async def capacity_openai(scale: float) -> list[Row]:
    return [
        await _capacity("`ChatOpenAI`", "0.95", 50, scale, openai=True),
        await _capacity("`ChatOpenAI`, tuned", "1.15", 70, scale, openai=True, tuned=True),
    ]


async def _overload(label: str, guess: int, scale: float, **options: bool) -> Row:
    async with field(*_RIVALS, tuned=True, **options) as servers:
        chats = round(await _load_at(servers["recipe"], 1000, guess))
        delays = (await _at_load(servers, chats, 7 * scale))["p99"]
    result = f"{ratio(delays, *_RIVALS)}; {_each(delays, 'ms')} at {chats} chats"
    return f"Overload, {label}: p99 delay, recipe / ours", "2", result


async def overload(scale: float) -> list[Row]:
    return [await _overload("tuned", 180, scale)]


async def overload_openai(scale: float) -> list[Row]:
    return [await _overload("`ChatOpenAI`, tuned", 90, scale, openai=True)]


async def tuning(scale: float) -> list[Row]:
    async with running("thinkwire") as default, running("thinkwire", tuned=True) as tuned:
        s = await _at_load({"default": default, "tuned": tuned}, 100, 9 * scale)
    result = "; ".join(
        f"{name}: {median(s['cpu'][name]):.0f} µs a token, p99 {median(s['p99'][name]):.0f} ms, "
        f"{max(s['memory'][name]):.0f} MB"
        for name in s["cpu"]
    )
    return [("Our 100 chats, by collector", "", result)]


async def stores(scale: float) -> list[Row]:
    sqlite, redis, peer = "thinkwire on sqlite", "thinkwire on redis", "recipe-redis on redis"
    postgres = "thinkwire on postgres"
    async with field("floor", "thinkwire", sqlite, redis, postgres, peer) as servers:
        s = cpu_samples["200 chats, by store"] = (await _at_load(servers, 200, 7 * scale))["cpu"]
    limit = "at most 1.25"
    return [
        ("CPU, 200 chats: ours on SQLite / on memory", limit, ratio(s, sqlite, "thinkwire")),
        ("CPU, 200 chats: ours on Redis / on memory", limit, ratio(s, redis, "thinkwire")),
        ("CPU, 200 chats: ours on Postgres / on memory", limit, ratio(s, postgres, "thinkwire")),
        ("Overhead on Redis: recipe / ours", "3", overhead_ratio(s, peer, redis)),
    ]
