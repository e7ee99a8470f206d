"""Merging deltas."""

import asyncio
import math
import threading
import time

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import tool

from tests.support.logs import arrival, logged, stored_bytes, text
from thinkwire import Hub
from thinkwire import events as ev
from thinkwire.log.batches import Batch
from thinkwire.log.pacer import BUSY_WINDOW, QUIET_WINDOW, MergeWindow
from thinkwire.testing import ScriptedChatModel


async def test_a_burst_is_merged_and_its_first_token_is_not(hub):
    async with hub.run("c"):
        await ScriptedChatModel([["first", *["x"] * 2000]]).ainvoke("hi")
    stored = [line for line in (await stored_bytes(hub)).split("\n") if '"token"' in line]
    assert stored[0].endswith('"text":"first"}') and len(stored) < 500
    assert text(await logged(hub)) == "first" + "x" * 2000


async def test_held_text_goes_out_although_nothing_follows_it(hub):
    await hub.start("c", ScriptedChatModel([["a", "b", 60]]), "hi")
    await arrival(hub, "token")
    await asyncio.sleep(0.3)
    assert text(await logged(hub, finished=False)) == "ab"


async def slow_passes(count, seconds):
    for _ in range(count):
        time.sleep(seconds)
        await asyncio.sleep(0)


async def test_the_window_widens_while_the_loop_is_behind_and_no_longer():
    window = MergeWindow()
    window.measure()
    await slow_passes(1, 0.3)  # A full collection.
    assert window.seconds < BUSY_WINDOW / 2
    await slow_passes(20, 0.01)
    assert window.seconds > BUSY_WINDOW / 2
    await asyncio.sleep(2 * BUSY_WINDOW)
    window.measure()
    assert window.seconds == QUIET_WINDOW


async def test_text_is_merged_for_a_crowd_of_readers_that_the_loop_cannot_keep_up_with(hub):
    async def crowd():
        async for event in hub.events("c"):
            time.sleep(0.03)
            if event.type == "run_end":
                return

    await hub.start("c", ScriptedChatModel([list("x" * 100)], delay=0.005), "hi")
    await crowd()
    assert (await stored_bytes(hub)).count('"token"') < 50


async def test_with_cpu_to_spare_no_token_waits_however_many_chats_there_are(hub, monkeypatch):
    monkeypatch.setattr("thinkwire.log.pacer._SLOW_PASS_SECONDS", math.inf)
    model = ScriptedChatModel(lambda _: list("abcdefghij"), delay=0.02)
    runs = [await hub.start(f"c{number}", model, "hi") for number in range(100)]
    await asyncio.gather(*(run.wait() for run in runs))
    assert (await stored_bytes(hub, "c50")).count('"token"') == 10


async def test_a_loop_that_is_behind_merges_tokens_even_if_it_uses_no_cpu(hub):
    run = await hub.start("c", ScriptedChatModel([list("x" * 40)], delay=0.005), "hi")
    ended = asyncio.create_task(run.wait())
    while not ended.done():
        await slow_passes(1, 0.003)
    assert (await stored_bytes(hub)).count('"token"') < 25
    assert text(await logged(hub)) == "x" * 40


async def test_steps_go_out_although_their_loop_is_blocked():
    stored = {"llm_start": threading.Event(), "tool_start": threading.Event()}

    @tool
    def wait() -> bool:
        """Blocks until the steps so far are in the store."""
        return all(event.wait(5) for event in stored.values())

    def note(event, *_):
        stored.get(event.type, threading.Event()).set()

    async with Hub("memory://", on_event=note) as hub, hub.run("c"):
        ScriptedChatModel(["Hello."]).invoke("hi")
        assert wait.invoke({})


async def test_threads_that_write_at_once_lose_nothing(hub):
    def speak(letter):
        with hub.run("c"):
            ScriptedChatModel([[f"{letter}{n} " for n in range(1500)]]).invoke("hi")

    threads = [threading.Thread(target=speak, args=[letter]) for letter in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    await logged(hub)
    texts = sorted(run.steps[0].text for run in (await hub.transcript("c")).runs)
    assert texts == ["".join(f"{letter}{n} " for n in range(1500)) for letter in "abcd"]


tricky = st.text('a"\\\n,:{}😀\u2028', min_size=1) | st.just(',"text":"')
deltas = st.builds(
    ev.Token, step_id=st.sampled_from("ab"), text=tricky, cursor=st.none()
) | st.builds(ev.Reasoning, step_id=st.sampled_from("ab"), text=tricky, cursor=st.none())


@given(st.lists(deltas))
def test_splicing_stored_deltas_keeps_every_character_in_its_place(events):
    def characters(deltas):
        return [(delta.type, delta.step_id, char) for delta in deltas for char in delta.text]

    merged = list(Batch("e", len(events), [ev.encode(event) for event in events]).events())
    assert characters(merged) == characters(events)
    assert not events or merged[-1].cursor == f"e-{len(events)}"
