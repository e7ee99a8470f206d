"""thinkwire beside its peers. Each measure returns its rows: a name, a target and a result."""

import asyncio
import json
import secrets
import time
from collections.abc import Sequence
from itertools import batched
from statistics import mean, median

from benchmarks.figures import Row, cpu_samples, estimate, overhead_ratio, percentile, ratio, spread
from benchmarks.harness import NO_PEER_PYTHON, PEER_PYTHON, Server, field, interleave, running
from benchmarks.paced import LEAD, RATE, paced_chats

_TURNS_PER_SAMPLE = 8
"""Enough that a sample has its share of the collector's pauses."""


async def burst(scale: float) -> list[Row]:
    async def turn(server: Server) -> float:
        before = await server.meter()
        stream = await server.turn("1000 0 0")
        return (await server.meter() - before) * 1e6 / len(stream.arrivals(1000))

    def samples(turns: Sequence[float]) -> list[float]:
        return list(map(mean, batched(turns, _TURNS_PER_SAMPLE, strict=True)))

    ours = ["thinkwire", "thinkwire-ag-ui", "thinkwire-ai-sdk", "thinkwire-use-stream"]
    peers = ["recipe", "astream", "langserve", *(["ag-ui-langgraph"] if PEER_PYTHON else [])]
    async with field("floor", *peers, *ours) as servers:
        # Contenders alternate turn by turn, since a machine's speed can change within seconds.
        costs = await interleave(servers, int(25 * scale) * _TURNS_PER_SAMPLE, turn)
    s = cpu_samples["1,000-token burst"] = {name: samples(costs[name]) for name in costs}

    def ag_ui_langgraph_over(name: str) -> str:
        return ratio(s, "ag-ui-langgraph", name) if PEER_PYTHON else NO_PEER_PYTHON

    return [
        ("Overhead, burst: recipe / ours", "4", overhead_ratio(s, "recipe", "thinkwire")),
        ("Overhead, burst: `astream` / ours", "", overhead_ratio(s, "astream", "thinkwire")),
        ("Total CPU, burst: LangServe / ours", "2", ratio(s, "langserve", "thinkwire")),
        ("Total CPU, burst: ag-ui-langgraph / ours", "2", ag_ui_langgraph_over("thinkwire")),
        ("The same, through our `/ag-ui`", "2", ag_ui_langgraph_over("thinkwire-ag-ui")),
        *(
            (
                f"Total CPU, burst: `{route}` / our own routes",
                "at most 1.15",
                ratio(s, name, ours[0]),
            )
            for route, name in zip(("/ag-ui", "/ai-sdk", "/langgraph"), ours[1:], strict=True)
        ),
    ]


async def fan_out(scale: float) -> list[Row]:
    readers, tokens, rate = 500, 600, 200
    delays: dict[str, list[float]] = {"recipe-channels": [], "thinkwire-channels": []}

    async def sample(server: Server) -> float:
        channel = secrets.token_hex(8)
        streams = [await server.listen(channel) for _ in range(readers)]
        before, start = await server.meter(), time.monotonic() + LEAD
        await server.fetch(f"/channels/{channel}/messages", {"text": f"{tokens} {rate} {start}"})
        await asyncio.gather(*(stream.ended.wait() for stream in streams))
        spent = await server.meter() - before
        for stream in streams:
            arrivals = enumerate((await stream.finish()).arrivals(tokens))
            delays[server.name] += [(at - start - index / rate) * 1000 for index, at in arrivals]
        return readers * tokens / spent

    async with field(*delays) as servers:
        samples = await interleave(servers, int(5 * scale), sample)
    theirs, ours = (f"{median(d):.0f} / {percentile(d, 0.99):.0f} ms" for d in delays.values())
    gain = ratio(samples, "thinkwire-channels", "recipe-channels")
    return [
        ("Deliveries per CPU second, 500 readers at 200 tokens/s: ours / recipe", "3", gain),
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
