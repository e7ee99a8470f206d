"""A script whose agent goes in circles. Stop it, then look at what happened.

python -m examples.guardrails
thinkwire view sqlite:///runs.db
"""

from langchain.agents import create_agent

from thinkwire import GuardrailExceeded, Guardrails, Hub
from thinkwire.testing import ScriptedChatModel, call


def search(query: str) -> str:
    """Search the archive."""
    return "No results."


model = ScriptedChatModel(lambda _: ["Once more.", call("search", query="invoice")], delay=0.1)
agent = create_agent(model, [search])
hub = Hub("sqlite:///runs.db", detail="results")
limits = Guardrails(max_llm_calls=20, max_duration=60, stop_on_loop=True)

try:
    with hub.run("nightly", name="Find the invoice", guardrails=limits) as run:
        agent.invoke({"messages": [("user", "Find the invoice.")]}, run.config)
except GuardrailExceeded as reason:
    print(reason)
