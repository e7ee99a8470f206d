"""Merging deltas."""

import asyncio
import threading
import time

from hypothesis import given
from hypothesis import strategies as st

from tests.support.logs import arrival, logged, stored_bytes, text
from thinkwire import events as ev
from thinkwire.log.batches import Batch
from thinkwire.log.pacer import BUSY_WINDOW, QUIET_WINDOW, Pacer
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


def test_the_window_follows_the_use_of_cpu():
    def after(seconds, share, tokens=1):
        nonlocal now, cpu
        for _ in range(tokens):
            now, cpu = now + seconds / tokens, cpu + seconds / tokens * share
            window = pacer.window(now)
        return window

    cpu = 0
    pacer, now = Pacer(lambda: None, lambda: cpu), time.monotonic()
    assert after(1, 0.5, 50) == QUIET_WINDOW
    assert after(0.3, 1) == QUIET_WINDOW  # A full collection.
    assert QUIET_WINDOW < after(1, 0.94, 50) < BUSY_WINDOW
    assert after(1, 3, 50) == BUSY_WINDOW
    assert after(5, 0) == QUIET_WINDOW


async def test_with_cpu_to_spare_no_token_waits_however_many_chats_there_are(hub):
    hub._worker._pacer._cpu_clock = lambda: 0
    model = ScriptedChatModel(lambda _: list("abcdefghij"), delay=0.02)
    runs = [await hub.start(f"c{number}", model, "hi") for number in range(100)]
    await asyncio.gather(*(run.wait() for run in runs))
    assert (await stored_bytes(hub, "c50")).count('"token"') == 10


async def test_under_load_steps_share_the_window_and_still_arrive(hub):
    hub._worker._pacer._window = BUSY_WINDOW
    await hub.start("c", ScriptedChatModel([[60]]), "hi")
    await arrival(hub, "llm_start")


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
