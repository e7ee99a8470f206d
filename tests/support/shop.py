"""An agent whose tool has an effect that can be counted. The message's words say what it does."""

import asyncio
import os
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

from thinkwire import ask_user
from thinkwire.testing import ScriptedChatModel, call


def counting(amount):
    return "".join(f"{n} " for n in range(amount))


def record(effect):
    with open(os.environ["LEDGER"], "a") as ledger:
        print(effect, file=ledger)


def effects(path=None):
    return Path(path or os.environ["LEDGER"]).read_text().split()


@tool
async def pay(order: str, seconds: float = 0) -> str:
    """Pay, which must not happen twice."""
    record(order)
    await asyncio.sleep(seconds)
    return "paid"


@tool
async def look(order: str, seconds: float = 0) -> str:
    """Look something up, which may."""
    record(f"looked:{order}")
    await asyncio.sleep(seconds)
    return "found"


TOOLS = [pay, look, ask_user]


def script(messages):
    """`a1 pay:0.5 look+ask 20` pays for a1, then looks and asks at once, then counts to 20."""
    start = max(n for n, message in enumerate(messages) if isinstance(message, HumanMessage))
    order, *steps, amount = messages[start].text.split()
    done = sum(isinstance(message, AIMessage) for message in messages[start:])
    if done < len(steps):
        return [f"Step {done}.", *(_call(order, part) for part in steps[done].split("+"))]
    told = [m.text for m in messages[start:] if isinstance(m, ToolMessage) and m.name == "ask_user"]
    return [*told, *(piece for n in range(int(amount)) for piece in (0.02, f"{n} "))]


def _call(order, step):
    name, _, seconds = step.partition(":")
    if name == "ask":
        return call("ask_user", question="Which?")
    return call(name, order=order, seconds=float(seconds or 0))


def shop_model(**options):
    return ScriptedChatModel(script, **options)
