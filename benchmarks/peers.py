"""thinkwire beside its peers. Each measure returns its rows: a name, a target and a result."""

import asyncio
import json
import operator
import random
import secrets
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from statistics import median

from benchmarks.figures import Samples, estimate, overhead_ratio, percentile, ratio, spread
from benchmarks.harness import Exchange, Server, running
from tests.support.redis import RedisServer

Row = tuple[str, str, str]

RATE = 50
PACED_TOKENS = 300
_LEAD = 0.05
"""Seconds from a paced request to its first token, in which the tools run."""

cpu_samples: dict[str, Samples] = {}
"""Microseconds per token, by workload, for the plot."""


@asynccontextmanager
async def field(*labels: str) -> AsyncIterator[dict[str, Server]]:
    """Contenders by label. `thinkwire on sqlite` is one on a store."""
    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stores = {"": "memory://", "sqlite": f"sqlite:///{folder}/chat.db"}
        if any("redis" in label for label in labels):
            stores["redis"] = stack.enter_context(RedisServer(folder)).url
        servers = {}
        for label in labels:
            name, _, store = label.partition(" on ")
            servers[label] = await stack.enter_async_context(running(name, stores[store]))
        yield servers


async def interleave(
    servers: dict[str, Server], rounds: int, sample: Callable[[Server], Awaitable[float]]
) -> Samples:
    samples: dict[str, list[float]] = {label: [] for label in servers}
    for number in range(rounds):
        for label in random.Random(number).sample(list(servers), len(servers)):
            samples[label].append(await sample(servers[label]))
    return samples


async def paced_chats(server: Server, chats: int, tokens: int = PACED_TOKENS) -> list[float]:
    """Chats that start within two seconds. Returns each token's delay, in milliseconds."""

    async def chat(start: float) -> tuple[float, Exchange]:
        await asyncio.sleep(start - time.monotonic())
        return start + _LEAD, await server.turn(f"{tokens} {RATE} {start + _LEAD}")

    now = time.monotonic()
    done = await asyncio.gather(*(chat(now + 2 * n / chats) for n in range(chats)))
    return [
        (at - due - index / RATE) * 1000
        for due, stream in done
        for index, at in enumerate(stream.arrivals(tokens))
    ]


async def burst(scale: float) -> list[Row]:
    async def sample(server: Server) -> float:
        before = await server.meter()
        streams = [await server.turn("1000 0 0") for _ in range(8)]
        spent = await server.meter() - before
        return spent * 1e6 / sum(len(stream.arrivals(1000)) for stream in streams)

    ours = ["thinkwire", "thinkwire-ag-ui", "thinkwire-ai-sdk"]
    async with field(
        "floor", "recipe", "astream", "langserve", "ag-ui-langgraph", *ours
    ) as servers:
        s = cpu_samples["1,000-token burst"] = await interleave(servers, int(25 * scale), sample)
    return [
        ("Overhead, burst: recipe / ours", "4", overhead_ratio(s, "recipe", "thinkwire")),
        ("Overhead, burst: `astream` / ours", "", overhead_ratio(s, "astream", "thinkwire")),
        ("Total CPU, burst: LangServe / ours", "2", ratio(s, "langserve", "thinkwire")),
        ("Total CPU, burst: ag-ui-langgraph / ours", "2", ratio(s, "ag-ui-langgraph", "thinkwire")),
        ("The same, through our `/ag-ui`", "2", ratio(s, "ag-ui-langgraph", "thinkwire-ag-ui")),
        ("Total CPU, burst: our `/ai-sdk` / our own routes", "", ratio(s, ours[2], "thinkwire")),
    ]


async def paced(scale: float) -> list[Row]:
    collecting: dict[int, list[float]] = {}

    async def sample(server: Server) -> float:
        before, collected = await server.meter(), await server.meter("gc")
        tokens = len(await paced_chats(server, 200))
        collected = await server.meter("gc") - collected
        collecting.setdefault(server.port, []).append(collected * 1e6 / tokens)
        return (await server.meter() - before) * 1e6 / tokens

    sqlite, redis, peer = "thinkwire on sqlite", "thinkwire on redis", "recipe-redis on redis"
    async with field("floor", "recipe", "thinkwire", sqlite, redis, peer) as servers:
        s = cpu_samples["200 chats at 50 tokens/s"] = await interleave(
            servers, int(9 * scale), sample
        )
        in_gc = {
            label: collecting[servers[label].port] for label in ("floor", "recipe", "thinkwire")
        }
        pauses = [f"{await servers[label].meter('pause') * 1000:.0f}" for label in in_gc]
    rest = {label: list(map(operator.sub, s[label], spent)) for label, spent in in_gc.items()}
    shares = ", ".join(f"{median(spent):.0f}" for spent in in_gc.values())
    return [
        ("Overhead, 200 chats: recipe / ours", "2", overhead_ratio(s, "recipe", "thinkwire")),
        (
            "The same, without garbage collection's time",
            "",
            overhead_ratio(rest, "recipe", "thinkwire"),
        ),
        (
            "Garbage collection: floor, recipe, ours",
            "",
            f"{shares} µs a token; longest pause {', '.join(pauses)} ms",
        ),
        (
            "CPU, 200 chats: ours on SQLite / on memory",
            "at most 1.25",
            ratio(s, sqlite, "thinkwire"),
        ),
        ("CPU, 200 chats: ours on Redis / on memory", "at most 1.25", ratio(s, redis, "thinkwire")),
        ("Overhead on Redis: recipe / ours", "3", overhead_ratio(s, peer, redis)),
    ]


async def capacity(scale: float) -> list[Row]:
    """Climbs in steps of about 10%. A load is held if most of its samples keep the p99."""
    held, tries = {"recipe": 0, "thinkwire": 0}, 3 if scale >= 1 else 1
    async with field(*held) as climbing:
        for chats in (round(80 * 1.1**step) for step in range(25)):
            results: dict[str, list[bool]] = {label: [] for label in climbing}
            for label in list(climbing) * tries:
                if max(map(results[label].count, (True, False))) <= tries // 2:
                    delays = await paced_chats(climbing[label], chats)
                    results[label].append(percentile(delays, 0.99) < 250)
            for label, kept in results.items():
                if kept.count(True) > tries // 2:
                    held[label] = chats
                else:
                    del climbing[label]
            if not climbing:
                break
    figure = held["thinkwire"] / max(held["recipe"], 1)
    result = f"**{figure:.2f}** ({held['thinkwire']} and {held['recipe']} chats)"
    return [("Chats on one core with p99 delay under 250 ms: ours / recipe", "1.2", result)]


async def fan_out(scale: float) -> list[Row]:
    readers, tokens = 500, 150
    delays: dict[str, list[float]] = {"recipe-channels": [], "thinkwire-channels": []}

    async def sample(server: Server) -> float:
        channel = secrets.token_hex(8)
        streams = [await server.listen(channel) for _ in range(readers)]
        before, start = await server.meter(), time.monotonic() + _LEAD
        await server.fetch(f"/channels/{channel}/messages", {"text": f"{tokens} {RATE} {start}"})
        await asyncio.gather(*(stream.ended.wait() for stream in streams))
        spent = await server.meter() - before
        for stream in streams:
            arrivals = enumerate((await stream.finish()).arrivals(tokens))
            delays[server.name] += [(at - start - index / RATE) * 1000 for index, at in arrivals]
        return readers * tokens / spent

    async with field(*delays) as servers:
        samples = await interleave(servers, int(5 * scale), sample)
    theirs, ours = (f"{median(d):.0f} / {percentile(d, 0.99):.0f} ms" for d in delays.values())
    gain = ratio(samples, "thinkwire-channels", "recipe-channels")
    return [
        ("Deliveries per CPU second, 500 readers: ours / recipe", "3", gain),
        ("Their delay, p50 / p99", "", f"ours {ours}, recipe {theirs}"),
    ]


async def lone_chat(scale: float) -> list[Row]:
    async def first_token(server: Server) -> float:
        await asyncio.sleep(0.03)
        stream = await server.turn(f"1 {RATE} 0")
        return (stream.arrivals(1)[0] - stream.sent_at) * 1000

    async def token_delay(server: Server) -> float:
        return median(await paced_chats(server, 1, 50))

    rows = []
    async with field("recipe", "thinkwire") as servers:
        await asyncio.sleep(3)  # The warm-up was a load of its own.
        for what, sample, rounds in [
            ("request to first token", first_token, 60),
            ("median token delay", token_delay, 7),
        ]:
            samples = await interleave(servers, int(rounds * scale), sample)
            lag = estimate(samples, lambda s: median(s["thinkwire"]) - median(s["recipe"]))
            result = f"{lag} ms, on {median(samples['recipe']):.1f}"
            rows.append((f"Lone chat, {what}: ours - recipe", "at most 2 ms", result))
    return rows


async def idle_memory(scale: float) -> list[Row]:
    sizes: dict[str, list[float]] = {"recipe-channels": [], "thinkwire-channels": []}
    for name in list(sizes) * int(3 * scale):
        async with running(name) as server:
            before = await server.meter("rss")
            streams = [await server.listen(f"idle{n}") for n in range(5000)]
            sizes[name].append((await server.meter("rss") - before) / 5000 / 1000)
            for stream in streams:
                stream.transport.close()
    result = f"{ratio(sizes, *sizes)}; ours {spread(sizes['thinkwire-channels'])} kB"
    return [("Memory per idle connection at 5,000: recipe / ours", "1", result)]


async def converse(server: Server, channel: str, turns: int, tokens: int, after: str = "0") -> str:
    """Returns the cursor after the last turn."""
    for _ in range(turns):
        stream = await server.turn(f"{tokens} 0 0", channel, after)
        stream.arrivals(tokens)
        after = stream.body.rpartition(b"\nid: ")[2].partition(b"\n")[0].decode()
    return after


async def reopening(scale: float) -> list[Row]:
    async with running("thinkwire") as server:
        await converse(server, "long", 200, 300)
        transcript = await server.fetch("/channels/long")
        tail = await server.listen("long", json.loads(transcript)["cursor"])
        replay = await server.listen("long")
        while replay.body.count(b'"run_end"') < 200:
            await asyncio.sleep(0.1)
        for stream in (tail, replay):
            stream.transport.close()
    by_client, by_replay = 1 + len(tail.body) / len(transcript), len(replay.body) / len(transcript)
    result = f"**{by_client:.2f}** with the client, **{by_replay:.2f}** by plain replay"
    return [("Bytes to reopen 200 turns / bytes of the transcript", "at most 2", result)]
