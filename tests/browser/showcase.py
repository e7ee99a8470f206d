"""An agent that can put the chat into each of its states, and a check of how a state looks."""

import asyncio
import os
from pathlib import Path
from typing import Literal

from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, Field

from tests.support.agents import Docs, agent, search
from tests.support.node import package
from thinkwire import aask, ask_user, progress
from thinkwire.testing import ScriptedChatModel, call

MARKDOWN = """## Fixing dropped connections

Set **Keep-alive** to `25` seconds, as the [guide](https://example.com/guide) says.

1. Open *Settings*
2. Choose a protocol:
   - TCP
   - UDP

| Version | Keep-alive | Price |
|---|---|--:|
| 7.2 | none | 0 |
| 7.4 | by hand | 12 |

```sh
larkspur set keepalive 25
```

> Restart the app afterwards.
"""

LESSON = r"""The roots of $ax^2 + bx + c$ depend on \(\Delta = b^2 - 4ac\):

$$
x = \frac{-b \pm \sqrt{b^2 - 4ac}}{2a}
$$

\[ \begin{aligned} \sum_{i=1}^n i &= \frac{n(n+1)}{2} \\
A &= \begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix} \end{aligned} \]

```python
def roots(a: float, b: float, c: float) -> tuple[float, float]:
    # Real roots only.
    root = math.sqrt(b**2 - 4 * a * c)
    print(f"found {root:.2f}")
    return (-b + root) / (2 * a), (-b - root) / (2 * a)
```

- [x] Check that $a \neq 0$
- [ ] Handle $\Delta < 0$

**提醒：**明天下雨。

استخدم الخيار --force مع `git push` بحذر.
"""


class Order(BaseModel):
    name: str = Field(description="As it is on the account.")
    seats: int = Field(ge=1)
    plan: Literal["monthly", "yearly"]
    extras: list[Literal["router", "static IP"]] = []
    invoice: bool = False
    note: str | None = None


@tool
async def take_order() -> str:
    """Show a form."""
    return str(await aask("A few details, please.", schema=Order.model_json_schema()))


@tool
async def crawl(site: str) -> str:
    """Take a long time."""
    await Docs().ainvoke(site)
    progress("Reading page 3 of 12")
    await asyncio.Event().wait()


@tool
def send_email(to: str, body: str, urgent: bool, api_key: str) -> str:
    """Needs approval."""
    return f"sent to {to}, urgent={urgent}, key length {len(api_key)}"


@tool
def explode() -> str:
    """Fail."""
    raise OSError("disk on fire")


def script(messages):
    text = next(m.text for m in reversed(messages) if isinstance(m, HumanMessage))
    if text == "loop":
        usage = {"input_tokens": 1200, "output_tokens": 18, "total_tokens": 1218}
        return AIMessage("", tool_calls=[call("search", query="again")], usage_metadata=usage)
    if not isinstance(messages[-1], HumanMessage):
        return MARKDOWN if text == "markdown" else f"Got: {messages[-1].text}"
    email = {
        "to": "billing@example.com",
        "body": "Please refund\nMay.",
        "urgent": False,
        "api_key": "k3y",
    }
    return {
        "markdown": ["Let me look.", call("search", query="VPN drops")],
        "lesson": LESSON,
        "choose": call("ask_user", question="Which version?", choices=["7.2", "7.4"]),
        "ask": call("ask_user", question="What is your name?"),
        "form": call("take_order"),
        "approve": call("send_email", **email),
        "work": ["I should check.", call("search", query="VPN drops"), call("crawl", site="docs")],
        "fail": call("explode"),
        "count": [piece for n in range(150) for piece in (0.02, f"{n} ")],
        "lines": [piece for n in range(3000) for piece in (0.01, f"Line {n}\n\n")],
    }.get(text, list(text))


def showcase():
    tools = [search, ask_user, take_order, crawl, send_email, explode]
    review = HumanInTheLoopMiddleware({"send_email": True})
    return agent(
        ScriptedChatModel(script), tools, middleware=[review], checkpointer=InMemorySaver()
    )


async def inspect(page, name):
    """Run axe in both themes. With SCREENSHOTS set to a folder, also take pictures."""
    await page.evaluate((package("axe-core") / "axe.min.js").read_text())
    for theme in ("dark", "light"):
        await page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{name}-{theme}.png"))
        found = await page.evaluate("axe.run({preload: false}).then((result) => result.violations)")
        serious = [v for v in found if v["impact"] in ("serious", "critical")]
        assert not serious, [(v["id"], v["nodes"][0]["html"]) for v in serious]
    await page.emulate_media(reduced_motion="no-preference")
