"""`hub.close()`, which does not wait."""

import asyncio

from tests.support.agents import HI, agent, hang
from tests.support.logs import arrival, eventually
from thinkwire.testing import call


async def test_closing_on_the_loop_leaves_no_task_running(hub):
    before = asyncio.all_tasks()
    await hub.start("c", agent([call("hang")], [hang]), HI)
    await arrival(hub, "tool_start")
    hub.close()
    await eventually(lambda: asyncio.all_tasks() <= before)
