"""A support bot of two agents: one finds the facts, and the other talks to the user."""

from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from thinkwire import ask_user
from thinkwire.cli.demo.knowledge import VERSIONS, HelpCenter

type Graph = CompiledStateGraph[Any, Any, Any, Any]

_RESEARCH = (
    "You research support requests for Larkspur VPN. Search the docs and list the versions, then "
    "note in one or two sentences what you found. Don't address the user: a colleague will."
)
_CONVERSE = (
    "You are the support agent for Larkspur VPN. Answer from your colleague's research alone. If "
    "the fix depends on a version that the user hasn't named, ask with ask_user first."
)


@tool
async def search_docs(query: str) -> str:
    """Search the Larkspur VPN help center."""
    articles = await HelpCenter().ainvoke(query)
    return "\n\n".join(f"# {a.metadata['title']}\n{a.page_content}" for a in articles)


@tool
async def list_versions() -> list[str]:
    """List the supported versions of the Larkspur VPN app."""
    return VERSIONS


def _agent(
    model: BaseChatModel, prompt: str, tools: Sequence[BaseTool], first_tool: str | None = None
) -> Graph:
    free = model.bind_tools(tools)
    forced = model.bind_tools(tools, tool_choice=first_tool) if first_tool else free

    async def think(state: MessagesState) -> dict[str, Any]:
        messages = state["messages"]
        bound = forced if isinstance(messages[-1], HumanMessage) else free
        return {"messages": [await bound.ainvoke([SystemMessage(prompt), *messages])]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", think).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile()


def support_bot(researcher: BaseChatModel, speaker: BaseChatModel) -> Graph:
    research = _agent(researcher, _RESEARCH, [search_docs, list_versions], "search_docs")

    async def reason(state: MessagesState) -> dict[str, Any]:
        found = await research.ainvoke(state)
        # Some providers would continue a closing assistant message instead of replying.
        return {"messages": found["messages"][:-1]}

    graph = StateGraph(MessagesState)
    graph.add_node("Reasoning", reason)
    graph.add_node("Conversation", _agent(speaker, _CONVERSE, [ask_user]))
    graph.add_edge(START, "Reasoning").add_edge("Reasoning", "Conversation")
    return graph.compile(checkpointer=InMemorySaver())
