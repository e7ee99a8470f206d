"""A scripted agent that can search, ask, need approval, fail and take its time."""

from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import tool

from thinkwire import ask_user
from thinkwire.testing import Reply, ScriptedChatModel, call


class Menu(BaseRetriever):
    def _get_relevant_documents(self, query: str) -> list[Document]:
        return [Document("Tea is 3 euros.", metadata={"title": "The menu"})]


@tool
def search(query: str) -> str:
    """Search the menu."""
    return Menu().invoke(query)[0].page_content


@tool
def pay(euros: int) -> str:
    """Pay the bill."""
    return f"Paid {euros} euros."


CALLS = {
    "ask": lambda: call("ask_user", question="Tea or coffee?", choices=["Tea", "Coffee"]),
    "pay": lambda: call("pay", euros=3),
    "search": lambda: call("search", query="tea"),
}
failures: set[str] = set()


def script(messages: list[BaseMessage]) -> Reply:
    text = messages[-1].text.strip()
    if messages[-1].type == "tool":
        return f"Result: {text}"
    if text in CALLS:
        return CALLS[text]()
    if text == "count":
        return [piece for n in range(1, 61) for piece in (0.06, f"{n} ")]
    if text == "fail":
        failures.symmetric_difference_update([text])  # Every other time, so that Retry works.
        if failures:
            return OSError("The model is down.")
    said = [message.text for message in messages if message.type == "human"]
    return f"You said: {' / '.join(said)}"


def make_agent(checkpointer: Any) -> Any:
    approvals = HumanInTheLoopMiddleware({"pay": True})
    model, tools = ScriptedChatModel(script), [ask_user, pay, search]
    return create_agent(model, tools, middleware=[approvals], checkpointer=checkpointer)
