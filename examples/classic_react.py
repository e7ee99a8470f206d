"""A classic text-format ReAct agent that asks the user. Its thoughts show as reasoning.

thinkwire serve examples.classic_react:agent
"""

from langchain_classic.agents import AgentExecutor, create_react_agent
from langchain_core.messages import BaseMessage
from langchain_core.prompts import PromptTemplate

from thinkwire import make_ask_user
from thinkwire.testing import ScriptedChatModel

PROMPT = PromptTemplate.from_template(
    "You can use: {tools}\nReply with a Thought, and then an Action (one of {tool_names}) and its "
    "Action Input, or a Final Answer.\nQuestion: {input}\nThought:{agent_scratchpad}"
)


def script(messages: list[BaseMessage]) -> str:
    _, asked, observation = messages[-1].text.rpartition("\nObservation: ")
    if not asked:
        return "I need the city.\nAction: ask_user\nAction Input: Which city?"
    city = observation.removesuffix("\nThought: ")
    return f"Now I know.\nFinal Answer: I booked a table in {city}."


tools = [make_ask_user(choices=False)]  # Classic agents pass a tool one string.
planner = create_react_agent(ScriptedChatModel(script, delay=0.05), tools, PROMPT)
agent = AgentExecutor(agent=planner, tools=tools)
