"""The turn that every contender serves: two tool calls, then an answer of N tokens.

The user's message is "TOKENS RATE START". A rate of 0 is a burst. Otherwise token i is due at
START + i / RATE on the monotonic clock, which the client shares, so falling behind shows as delay.
"""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.tools import tool

TOKEN_LENGTH = 5
TOOLS = ("search", "lookup")


def token(index: int) -> str:
    return f"w{index % 1000:03} "


def expected_text(tokens: int) -> str:
    return "".join(map(token, range(tokens)))


def schedule(order: str) -> Iterator[tuple[float, str]]:
    """Each token of the answer, with the time that it is due."""
    tokens, rate, start = map(float, order.split())
    return ((start + index / rate if rate else 0, token(index)) for index in range(int(tokens)))


class Model(BaseChatModel):
    streaming: bool = False
    uses_tools: bool = True

    @property
    def _llm_type(self) -> str:
        return "benchmark"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        return self

    def _plan(self, messages: list[BaseMessage]) -> Iterator[tuple[float, AIMessageChunk]]:
        if self.uses_tools and messages[-1].type == "human":
            for index, name in enumerate(TOOLS):
                call_id = f"call_{len(messages)}_{index}"
                call = tool_call_chunk(name=name, args='{"query": "vpn"}', id=call_id, index=index)
                yield 0, AIMessageChunk(content="", tool_call_chunks=[call])
            return
        order = next(message for message in reversed(messages) if message.type == "human")
        for due, text in schedule(order.text):
            yield due, AIMessageChunk(content=text)

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for due, chunk in self._plan(messages):
            await asyncio.sleep(due and max(due - time.monotonic(), 0))
            yield ChatGenerationChunk(message=chunk)

    def _stream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> Iterator[ChatGenerationChunk]:
        return (ChatGenerationChunk(message=chunk) for _, chunk in self._plan(messages))

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))


def _tool(name: str) -> Any:
    def answer(query: str) -> str:
        return f"Found {query}."

    async def answer_async(query: str) -> str:
        return answer(query)

    made: Any = tool(name, description="Look something up.")(answer)
    made.coroutine = answer_async
    return made


def make_agent(**options: Any) -> Any:
    model: BaseChatModel = Model(streaming=True)
    if provider := os.environ.get("BENCHMARK_PROVIDER"):
        from langchain_openai import ChatOpenAI

        model = ChatOpenAI(model="m", base_url=provider, api_key="none", streaming=True)
    return create_agent(model, list(map(_tool, TOOLS)), **options)


def conversation(turns: int) -> list[tuple[str, str]]:
    return [("user", "50 0 0"), ("ai", expected_text(50))] * turns


def as_input(text: str, earlier: Sequence[tuple[str, str]] = ()) -> dict[str, Any]:
    return {"messages": [*earlier, ("user", text)]}
