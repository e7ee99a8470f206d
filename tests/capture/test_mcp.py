"""Tools on a real MCP server."""

import sys

from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools

from tests.support.agents import agent
from tests.support.logs import turn
from tests.support.servers import ROOT
from thinkwire import Guardrails, ToolView
from thinkwire.testing import call


async def test_results_are_parsed_and_a_loop_is_seen(make_hub):
    views = {
        "order": ToolView(summary=lambda order: order["status"]),
        "couriers": ToolView(summary=" or ".join),
    }
    hub = make_hub(tools=views, guardrails=Guardrails(stop_on_loop=True))
    script = [call("couriers"), *(call("order", number=7) for _ in range(4)), "Done."]
    server = {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
    client = MultiServerMCPClient({"orders": server | {"transport": "stdio"}})
    async with client.session("orders") as session:
        run = await turn(hub, agent(script, await load_mcp_tools(session)))
    results = [step.result for step in run.steps if step.kind == "tool"]
    assert (results, run.error.code) == (["bike or van", *["packed"] * 3], "loop_detected")
