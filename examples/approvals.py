"""Approve, edit or reject a tool call. The agent knows nothing of thinkwire.

thinkwire serve examples.approvals:agent
"""

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import BaseMessage
from langgraph.checkpoint.memory import InMemorySaver

from thinkwire.testing import Reply, ScriptedChatModel, call


def refund(order: str, euros: float) -> str:
    """Refund an order."""
    return f"Refunded {euros:.2f} euros on order {order}."


def script(messages: list[BaseMessage]) -> Reply:
    if messages[-1].type == "tool":
        return messages[-1].text.splitlines()[-1]
    return call("refund", order="A-1042", euros=49.5)


agent = create_agent(
    ScriptedChatModel(script, delay=0.05),
    [refund],
    middleware=[HumanInTheLoopMiddleware({"refund": True})],
    checkpointer=InMemorySaver(),
)
