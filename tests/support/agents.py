"""Real agents around a scripted model."""

import asyncio

from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_react_agent, create_tool_calling_agent
from langchain_core.documents import Document
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate, PromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from thinkwire.testing import ScriptedChatModel

HI = {"messages": [("user", "hi")]}


@tool
def search(query: str) -> str:
    """Search."""
    return f"found {query}"


@tool
def versions() -> list[str]:
    """List the versions."""
    return ["7.2", "7.4"]


@tool
async def hang() -> str:
    """Never return."""
    await asyncio.Event().wait()


class Docs(BaseRetriever):
    def _get_relevant_documents(self, query):
        return [Document("retrieved text", metadata={"title": "T", "acl": "MARK-metadata"})]


def agent(script, tools=(), **options):
    return create_agent(as_model(script), list(tools), **options)


def as_model(script):
    return script if hasattr(script, "invoke") else ScriptedChatModel(script)


def speaker(script):
    """A node that calls a model, and passes it no config."""
    model = as_model(script)
    return lambda state: {"messages": [model.invoke(state["messages"])]}


def tool_node_graph(script, tools, checkpointer=None, **options):
    graph = StateGraph(MessagesState)
    graph.add_node("agent", speaker(script)).add_node("tools", ToolNode(tools, **options))
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition).compile(checkpointer)


def pipeline(checkpointer=None, state=MessagesState, **nodes):
    graph = StateGraph(state).add_sequence(list(nodes.items()))
    return graph.add_edge(START, next(iter(nodes))).compile(checkpointer)


def side_by_side(checkpointer=None, **nodes):
    graph = StateGraph(MessagesState)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph.compile(checkpointer)


def react_executor(script, tools, **options):
    prompt = PromptTemplate.from_template("{tools} {tool_names}\n{input}\n{agent_scratchpad}")
    planner = create_react_agent(as_model(script), tools, prompt)
    return AgentExecutor(agent=planner, tools=tools, **options)


def tool_calling_executor(script, tools, **options):
    prompt = ChatPromptTemplate(
        [
            ("placeholder", "{chat_history}"),
            ("user", "{input}"),
            ("placeholder", "{agent_scratchpad}"),
        ]
    )
    planner = create_tool_calling_agent(as_model(script), tools, prompt)
    return AgentExecutor(agent=planner, tools=tools, **options)


def call_then_echo(make_calls):
    """A script for any number of turns: call tools, then reply with their results."""

    def script(messages):
        if isinstance(messages[-1], HumanMessage):
            return make_calls()
        start = max(i for i, message in enumerate(messages) if isinstance(message, HumanMessage))
        return " | ".join(m.text for m in messages[start:] if isinstance(m, ToolMessage))

    return script
