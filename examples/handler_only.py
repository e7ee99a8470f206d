"""Your own endpoint calls the agent. thinkwire adds only a handler, and the stream to read.

uvicorn examples.handler_only:app
"""

from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from langchain.agents import create_agent
from langchain_core.messages import BaseMessage

from thinkwire import Hub, allow_all, create_app
from thinkwire.testing import Reply, ScriptedChatModel, call

PAGE = """<!doctype html>
<button onclick="fetch('/forecast', {method: 'POST'})">Forecast</button><pre id="log"></pre>
<script>
  new EventSource("/chat/channels/weather/events").onmessage = ({ data }) => {
    const event = JSON.parse(data);
    log.append(event.type === "token" ? event.text : `\\n[${event.type}] ${event.name ?? ""}`);
  };
</script>"""


def weather(city: str) -> str:
    """Look up the weather."""
    return f"It is raining in {city}."


def script(messages: list[BaseMessage]) -> Reply:
    return messages[-1].text if messages[-1].type == "tool" else call("weather", city="Bergen")


agent = create_agent(ScriptedChatModel(script, delay=0.1), [weather])
hub = Hub("memory://")
app = FastAPI()
app.mount("/chat", create_app(hub, authorize=allow_all, page=False))


@app.get("/")
def page() -> HTMLResponse:
    return HTMLResponse(PAGE)


@app.post("/forecast")
async def forecast() -> None:
    question = {"messages": [("user", "How is the weather?")]}
    await agent.ainvoke(question, {"callbacks": [hub.handler("weather")]})
