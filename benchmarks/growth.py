"""Everything else, at one size and at ten times it. Nothing should grow faster than its input."""

import asyncio
import compileall
import random
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph

import thinkwire
from benchmarks.contenders import NoOp
from benchmarks.figures import Action, Row, growth_row, spread, timed
from benchmarks.harness import Server, field, running
from benchmarks.peers import converse
from benchmarks.workload import as_input, conversation, make_agent
from thinkwire import Hub

_HISTORIES = {
    "The transcript": "/channels/{}",
    "The AG-UI history": "/ag-ui/{}/messages",
    "The AI SDK history": "/ai-sdk/{}/messages",
    "The `useStream` state": "/langgraph/threads/{}/state",
}


class _SyncNoOp(NoOp):
    """With plain functions, as an async one costs an event loop per callback in sync code."""

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass


for _hook in (name for name in dir(NoOp) if name.startswith("on_")):
    setattr(_SyncNoOp, _hook, _SyncNoOp._ignore)


def _beside_no_op(name: str, call: Callable[[int, Any], object], size: int) -> Row:
    hub, costs = Hub("memory://", detail="results"), []
    for amount in (size, size * 10):
        ours, floor = [], []
        for _ in range(9):
            for times, handler in [(ours, hub.handler("c")), (floor, _SyncNoOp())]:
                start = time.process_time()
                call(amount, {"callbacks": [handler], "recursion_limit": amount + 9})
                times.append((time.process_time() - start) * 1000)
        costs.append((median(ours), median(floor)))
    (small, _), (large, bare) = costs
    _, result, growth = growth_row(name, small, large)
    return name, f"{result} ({bare:.2f} with a no-op handler)", growth


async def in_process(scale: float) -> list[Row]:
    agent, graph = make_agent(), StateGraph(int)
    graph.add_node("step", lambda left: left - 1).add_edge(START, "step")
    countdown = graph.add_conditional_edges("step", lambda left: "step" if left else END).compile()
    dump = tool("dump", description="d")(
        lambda size: {"rows": [{"text": "x" * 88}] * (size // 100)}
    )

    def big_result(size: int, config: Any) -> object:
        return dump.invoke(
            {"type": "tool_call", "id": "1", "name": "dump", "args": {"size": size}}, config
        )

    def sync_turn(tokens: int, config: Any) -> object:
        return agent.invoke(as_input(f"{tokens} 0 0"), config)

    return [
        _beside_no_op("Sync `invoke`, 1,000 and 10,000 tokens", sync_turn, 1000),
        _beside_no_op("A graph of 100 and 1,000 steps", countdown.invoke, 100),
        _beside_no_op("A tool result of 0.5 and 5 MB", big_result, 500_000),
    ]


async def long_answers(scale: float) -> list[Row]:
    async def answer(server: Server, tokens: int) -> float:
        async def turn() -> None:
            (await server.turn(f"{tokens} 0 0")).arrivals(tokens)

        return await timed(turn, 3)

    rows = []
    for label, name in [
        ("a no-op handler", "floor"),
        ("our routes", "thinkwire"),
        ("`/ai-sdk`", "thinkwire-ai-sdk"),
    ]:
        async with running(name) as server:
            times = [await answer(server, tokens) for tokens in (10_000, 100_000)]
        rows.append(growth_row(f"An answer of 10,000 and 100,000 tokens, {label}", *times))
    return rows


async def _beside_floor(
    name: str, first: tuple[Action, Action], later: tuple[Action, Action]
) -> Row:
    """Each pair is ours, then the same turn with a no-op handler."""
    times: dict[Action, list[float]] = {action: [] for action in (*first, *later)}
    for number in range(31):
        for action in random.Random(number).sample(list(times), len(times)):
            times[action].append(await timed(action, 1))
    small, small_floor, large, large_floor = map(median, times.values())
    _, result, growth = growth_row(name, small, large)
    return name, f"{result} ({small_floor:.2f} and {large_floor:.2f} with a no-op handler)", growth


async def _without_checkpointer() -> list[Row]:
    async def next_turn() -> None:
        nonlocal cursor
        cursor = await converse(server, "long", 1, 50, cursor)

    async with field("thinkwire", "floor", "floor-1000") as servers:
        server, *floors = servers.values()
        await converse(server, "short", 100, 50)
        cursor = await converse(server, "long", 1000, 50)
        reads = []
        for label, path in _HISTORIES.items():
            times = [await timed(partial(server.fetch, path.format(c))) for c in ("short", "long")]
            reads.append(growth_row(f"{label} of 100 and 1,000 turns", *times))
        first, first_floor, later_floor = (partial(s.turn, "50 0 0") for s in (server, *floors))
        name = "A turn, 1st and 1,000th, given all earlier messages"
        return [
            *reads,
            await _beside_floor(name, (first, first_floor), (next_turn, later_floor)),
        ]


async def _with_checkpointer() -> Row:
    hub, agent = Hub("memory://"), make_agent(checkpointer=InMemorySaver())

    async def ours(thread: str = "") -> None:
        run = await hub.start(thread or secrets.token_hex(8), agent, as_input("50 0 0"))
        assert (await run.wait()).status == "completed"

    async def floor(thread: str = "", earlier_turns: int = 0) -> None:
        config = {"configurable": {"thread_id": thread or secrets.token_hex(8)}}
        value = as_input("50 0 0", conversation(earlier_turns))
        await agent.ainvoke(value, {"callbacks": [NoOp()], **config})

    for thread in ("ours", "floor"):
        await floor(thread, earlier_turns=1000)
    later = partial(ours, "ours"), partial(floor, "floor")
    name = "A turn with a checkpointer that holds no messages, and 2,000"
    return await _beside_floor(name, (ours, floor), later)


async def long_conversations(scale: float) -> list[Row]:
    rows = [*await _without_checkpointer(), await _with_checkpointer()]

    async def own_turn(hub: Hub, channel: str) -> None:
        await (await hub.start(channel, agent, as_input("50 0 0"), message="hi")).wait()

    agent = make_agent()
    with tempfile.TemporaryDirectory() as folder:
        async with Hub(f"sqlite:///{folder}/chat.db") as hub:
            await timed(lambda: own_turn(hub, "long"), 1000)
            times = [await timed(lambda c=c: own_turn(hub, c), 30) for c in ("new", "long")]
    return [*rows, growth_row("A turn, 1st and 1,000th, given only its own (SQLite)", *times)]


async def many_channels(scale: float) -> list[Row]:
    async def touch(hub: Hub, numbers: range) -> None:
        for number in numbers:
            async with hub.run(f"c{number}", user="ann", message="hi"):
                pass

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for label, url in [("memory", "memory://"), ("SQLite", f"sqlite:///{folder}/chat.db")]:
            lists, turns = [], []
            async with Hub(url) as hub:
                for numbers in (range(1000), range(1000, 10_000)):
                    await touch(hub, numbers)
                    lists.append(await timed(lambda hub=hub: hub.channels(user="ann")))
                    turns.append(await timed(lambda hub=hub: touch(hub, range(1)), 50))
            rows.append(
                growth_row(f"A page of the list, among 1,000 and 10,000 channels ({label})", *lists)
            )
            rows.append(growth_row(f"An empty turn, among the same ({label})", *turns))
    return rows


async def odds_and_ends(scale: float) -> list[Row]:
    def import_time(prelude: str) -> float:
        code = f"import time; {prelude}; t = time.time(); import thinkwire; print(time.time() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code])) * 1000

    compileall.compile_dir(thinkwire.__path__[0], quiet=1)  # As an install does.
    alone, added = (
        median(import_time(p) for _ in range(5))
        for p in ("pass", "import langchain.agents, fastapi, uvicorn")
    )
    stops, growth = [], []
    async with running("thinkwire") as server:
        for number in range(20):
            stream = await server.listen(f"stop{number}")
            await server.fetch(
                f"/channels/stop{number}/messages", {"text": f"9999 50 {time.monotonic()}"}
            )
            await asyncio.sleep(0.1 + number / 1000)
            stop = await (await server.request(f"/channels/stop{number}/cancel", {})).finish()
            stops.append(((await stream.finish()).pieces[-1][0] - stop.sent_at) * 1000)
    for stalled in (0, 20):
        async with running("thinkwire") as server:
            readers = [await server.listen("big") for _ in range(stalled)]
            for reader in readers:
                reader.transport.pause_reading()
            before = await server.meter("rss")
            for _ in range(50):
                await server.fetch("/channels/big/messages", {"text": "1 0 0" + " " * 10**6})
                await asyncio.sleep(0.1)
            growth.append((await server.meter("rss") - before) / 1e6)
            for reader in readers:
                reader.transport.close()
    return [
        ("Import, alone and after LangChain and FastAPI", f"{alone:.0f} and {added:.0f} ms", ""),
        (
            "From the stop request to `run_end`",
            f"{spread(stops, 1)} ms, at most {max(stops):.0f}",
            "",
        ),
        growth_row("Memory for 50 MB of events, with no reader and 20 stalled ones", *growth, "MB"),
    ]
