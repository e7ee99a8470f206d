"""Merging deltas."""

import asyncio
import threading
import time
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.logs import arrival, logged, stored_bytes, text
from thinkwire import events as ev
from thinkwire.log import writer
from thinkwire.log.batches import Batch
from thinkwire.log.writer import BUSY_WINDOW, QUIET_WINDOW, Pacer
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


def test_the_window_follows_the_load(hub):
    pacer, now = Pacer(hub.worker.pump), time.monotonic()
    windows = []
    for second, deliveries in [(1, 50), (2, 2000), (3, 1_000_000), (4, 0), (9, 50)]:
        pacer.deliveries = deliveries
        pacer.measure(now + second)
        windows.append(round(pacer.window, 3))
    assert windows == [QUIET_WINDOW, 0.05, BUSY_WINDOW, BUSY_WINDOW / 2, QUIET_WINDOW]


@pytest.mark.parametrize(("stall", "wait"), [(0, 0), (0.01, 0), (0.3, QUIET_WINDOW / 2)])
def test_after_a_stall_held_text_waits_once_for_what_piled_up(hub, monkeypatch, stall, wait):
    now, armed, released = 0, [], []
    monkeypatch.setattr(writer, "time", SimpleNamespace(monotonic=lambda: now))
    monkeypatch.setattr(writer, "timers", SimpleNamespace(call_later=lambda *t: armed.append(t)))
    holder = SimpleNamespace(release=lambda: released.append(now))
    Pacer(hub.worker.pump).hold(holder, BUSY_WINDOW)
    late = 0
    while armed and now < 5:
        delay, fire = armed.pop()
        now, late = now + delay + stall, late + stall
        fire()
    assert released == [pytest.approx(BUSY_WINDOW + late + wait)]


async def test_under_load_steps_share_the_window_and_still_arrive(hub):
    hub.worker.pacer.window = BUSY_WINDOW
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
