"""Reading a hub's channels from a test."""

import asyncio
import inspect
import time
from contextlib import aclosing

from thinkwire.events import encode
from thinkwire.stores import Read
from thinkwire.testing import check_rules


async def logged(hub, channel="c", *, user=None, finished=True):
    """Everything in the channel. Each test that reads it also checks the event rules."""
    cursor = (await hub.transcript(channel, user=user)).cursor
    events = []
    if cursor != "0":
        async with aclosing(hub.events(channel, user=user)) as stream:
            async for event in stream:
                events.append(event)
                if int(event.cursor.split("-")[1]) >= int(cursor.split("-")[1]):
                    break
    if finished:
        check_rules(events)
    return events


async def arrival(hub, kind, channel="c", *, nth=1, user=None):
    """Wait for the channel's nth event of a type."""
    async with asyncio.timeout(15), aclosing(hub.events(channel, user=user)) as stream:
        async for event in stream:
            nth -= event.type == kind
            if not nth:
                return event
    raise AssertionError("The stream ended.")


async def eventually(check, seconds=15):
    deadline = time.monotonic() + seconds
    while True:
        result = check()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, "It never happened."
        await asyncio.sleep(0.01)


def of(events, kind):
    return [event for event in events if event.type == kind]


def one(events, kind):
    [event] = of(events, kind)
    return event


def kinds(events):
    return [event.type for event in events if event.type not in ("token", "reasoning")]


def text(events, kind="token"):
    return "".join(event.text for event in of(events, kind))


def outline(events):
    """The steps as `parent/child` paths, in the order that they started."""
    paths, found = {}, []
    for event in events:
        if event.type.endswith("_start") and event.type != "run_start":
            name = getattr(event, "name", "llm")
            paths[event.step_id] = f"{paths[event.parent_id]}/{name}" if event.parent_id else name
            found.append(paths[event.step_id])
    return found


def wire(events):
    return b"\n".join(map(encode, events)).decode()


async def stored_bytes(hub, channel="c"):
    """The channel as the store holds it: its state and its entries."""
    page, _ = await hub._log.read_settled(Read(channel, 0, 2**30))
    return b"\n".join([page.state, *page.entries]).decode()


async def turn(hub, runnable, value=None, channel="c"):
    """Run a turn to its end, and give it as the transcript has it."""
    value = {"messages": [("user", "hi")]} if value is None else value
    await (await hub.start(channel, runnable, value, message="hi")).wait()
    await logged(hub, channel)
    return (await hub.transcript(channel)).runs[-1]


async def resumed(hub, runnable, answer="yes", channel="c"):
    """Answer the open questions, and run the turn on."""
    for question in (await hub.transcript(channel)).runs[-1].questions:
        if not question.outcome:
            await hub.answer(channel, question.id, answer)
    await (await hub.start(channel, runnable, await hub.resume_command(channel))).wait()
    await logged(hub, channel)
    return (await hub.transcript(channel)).runs[-1]


def said(run):
    return [reply.text for reply in run.replies]


def warnings(run):
    return [note.code for note in run.notes if note.type == "warning"]


def live_runs(hub):
    return hub._worker.runs


def readers(hub, channel="c"):
    return hub._log.queries.feed(channel).reader_count


def is_stuck(hub, channel="c"):
    """Whether the hub has found that the store won't take the channel's writes."""
    return hub._log.replica(channel).is_stuck
