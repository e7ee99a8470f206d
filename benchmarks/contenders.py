"""Each way to stream the workload: python -m benchmarks.contenders NAME PORT [STORE]"""

import asyncio
import gc
import json
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Any

import psutil
import uvicorn
from langchain_core.callbacks import AsyncCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from sse_starlette import EventSourceResponse
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from benchmarks.workload import Model, as_input, conversation, make_agent

END = {"type": "run_end"}


class NoOp(AsyncCallbackHandler):
    run_inline = True

    async def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        pass


class Recipe(NoOp):
    """The usual hand-written handler, at its best."""

    def __init__(self, put: Callable[[dict[str, Any]], Awaitable[Any]]) -> None:
        self.put = put

    async def on_llm_new_token(self, token: Any, **_: Any) -> None:
        if token:
            await self.put({"type": "token", "text": token})

    async def on_tool_start(self, serialized: dict[str, Any], input_str: str, **_: Any) -> None:
        await self.put({"type": "tool_start", "name": serialized["name"], "input": input_str})

    async def on_tool_end(self, output: Any, **_: Any) -> None:
        await self.put({"type": "tool_end", "output": output.content})

    async def run(self, runnable: Any, value: Any) -> None:
        await runnable.ainvoke(value, {"callbacks": [self]})
        await self.put(END)


def _chat(respond: Callable[[Any, str], Awaitable[Response]]) -> Starlette:
    agent = make_agent()

    async def chat(request: Request) -> Response:
        return await respond(agent, (await request.json())["text"])

    return Starlette(routes=[Route("/chat", chat, methods=["POST"])])


def floor(store: str, earlier_turns: int = 0) -> ASGIApp:
    earlier = conversation(earlier_turns)

    async def respond(agent: Any, text: str) -> Response:
        result = await agent.ainvoke(as_input(text, earlier), {"callbacks": [NoOp()]})
        whole = {"type": "token", "text": result["messages"][-1].text}
        return Response(f"data: {json.dumps(whole)}\n\ndata: {json.dumps(END)}\n\n")

    return _chat(respond)


async def _drain(queue: asyncio.Queue[Any], task: object = None) -> AsyncIterator[dict[str, str]]:
    while True:
        event = await queue.get()
        yield {"data": json.dumps(event)}
        if event is END:
            return


def recipe(store: str) -> ASGIApp:
    async def respond(agent: Any, text: str) -> Response:
        queue: asyncio.Queue[Any] = asyncio.Queue()
        task = asyncio.create_task(Recipe(queue.put).run(agent, as_input(text)))
        return EventSourceResponse(_drain(queue, task))

    return _chat(respond)


def recipe_channels(store: str) -> ASGIApp:
    """The recipe for many readers: a queue each, under the same routes as ours."""
    channels: dict[str, list[asyncio.Queue[Any]]] = {}
    model, tasks = Model(streaming=True, uses_tools=False), []

    async def events(request: Request) -> Response:
        queue: asyncio.Queue[Any] = asyncio.Queue()
        channels.setdefault(request.path_params["id"], []).append(queue)
        return EventSourceResponse(_drain(queue))

    async def messages(request: Request) -> Response:
        async def put(event: dict[str, Any]) -> None:
            for queue in channels[request.path_params["id"]]:
                queue.put_nowait(event)

        tasks.append(asyncio.create_task(Recipe(put).run(model, (await request.json())["text"])))
        return Response(status_code=202)

    send = Route("/channels/{id}/messages", messages, methods=["POST"])
    return Starlette(routes=[Route("/channels/{id}/events", events), send])


def recipe_redis(store: str) -> ASGIApp:
    import redis.asyncio

    client: Any = redis.asyncio.from_url(store, max_connections=2000, socket_timeout=None)

    async def respond(agent: Any, text: str) -> Response:
        key = f"recipe:{time.monotonic_ns()}"
        handler = Recipe(lambda event: client.xadd(key, {"data": json.dumps(event)}))

        async def follow(task: object) -> AsyncIterator[dict[str, str]]:
            last = b"0"
            while True:
                [(_, entries)] = await client.xread({key: last}, block=0)
                last = entries[-1][0]
                for _, fields in entries:
                    yield {"data": (data := fields[b"data"].decode())}
                if data == json.dumps(END):
                    return

        return EventSourceResponse(follow(asyncio.create_task(handler.run(agent, as_input(text)))))

    return _chat(respond)


def astream(store: str) -> ASGIApp:
    async def respond(agent: Any, text: str) -> Response:
        async def events() -> AsyncIterator[dict[str, str]]:
            async for message, _ in agent.astream(as_input(text), stream_mode="messages"):
                if message.content:
                    kind = "tool_end" if message.type == "tool" else "token"
                    yield {"data": json.dumps({"type": kind, "text": message.content})}
            yield {"data": json.dumps(END)}

        return EventSourceResponse(events())

    return _chat(respond)


def langserve(store: str) -> ASGIApp:
    from fastapi import FastAPI
    from langserve import add_routes

    add_routes(app := FastAPI(), make_agent().with_types(input_type=dict, output_type=dict))
    return app


def ag_ui_langgraph(store: str) -> ASGIApp:
    from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
    from fastapi import FastAPI

    graph = make_agent(checkpointer=InMemorySaver())  # It requires one.
    agent = LangGraphAgent(name="agent", graph=graph, emit_raw_events=False)
    add_langgraph_fastapi_endpoint(app := FastAPI(), agent, "/ag-ui")
    return app


def _thinkwire(store: str, agent: Any) -> ASGIApp:
    from thinkwire import Hub, allow_all, create_app

    return create_app(Hub(store), agent, authorize=allow_all)


def thinkwire_postgres(store: str) -> ASGIApp:
    """Its checkpointer can only be opened on the server's loop."""
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    apps: list[ASGIApp] = []
    resources = AsyncExitStack()

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if not apps:
            saver = await resources.enter_async_context(AsyncPostgresSaver.from_conn_string(store))
            await saver.setup()
            apps.append(_thinkwire(store, make_agent(checkpointer=saver)))
        await apps[0](scope, receive, send)

    return app


CONTENDERS: dict[str, Callable[[str], ASGIApp]] = {
    "floor": floor,
    "floor-1000": lambda store: floor(store, earlier_turns=1000),
    "recipe": recipe,
    "recipe-channels": recipe_channels,
    "recipe-redis": recipe_redis,
    "astream": astream,
    "langserve": langserve,
    "ag-ui-langgraph": ag_ui_langgraph,
    "thinkwire": lambda store: _thinkwire(store, make_agent()),
    "thinkwire-postgres": thinkwire_postgres,
    "thinkwire-ag-ui": lambda store: _thinkwire(store, make_agent(checkpointer=InMemorySaver())),
    "thinkwire-use-stream": lambda store: _thinkwire(store, make_agent()),
    "thinkwire-ai-sdk": lambda store: _thinkwire(store, make_agent()),
    "thinkwire-channels": lambda store: _thinkwire(store, Model(streaming=True, uses_tools=False)),
}


class CollectorMeter:
    """Watches the garbage collector, and changes nothing about it."""

    def __init__(self) -> None:
        self.total = self.longest = self._began = 0.0
        gc.callbacks.append(self._note)

    def _note(self, phase: str, _: object) -> None:
        now = time.thread_time()
        if phase == "stop":
            self.total += now - self._began
            self.longest = max(self.longest, now - self._began)
        self._began = now


def main(name: str, port: str, store: str = "memory://") -> None:
    app, collector = CONTENDERS[name](store), CollectorMeter()

    async def metered(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/tune":
            gc.freeze()
            gc.set_threshold(50_000, 20, 100)
        elif scope["path"] != "/meter":
            return await app(scope, receive, send)
        meter = {"cpu": time.process_time(), "rss": psutil.Process().memory_info().rss}
        meter |= {"gc": collector.total, "pause": collector.longest}
        collector.longest = 0.0  # So each reading has the longest since the one before.
        return await JSONResponse(meter)(scope, receive, send)

    options: dict[str, Any] = {"loop": "uvloop", "http": "httptools", "lifespan": "off"}
    uvicorn.run(metered, port=int(port), log_level="warning", backlog=8192, **options)


if __name__ == "__main__":
    main(*sys.argv[1:])
