"""A chat model that follows a script."""

import asyncio
import json
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolCall
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import Field, SkipValidation

type Piece = str | ToolCall | AIMessageChunk | BaseException | float
"""A token, a tool call, a raw chunk, an error to raise, or seconds to wait."""
type Reply = Piece | AIMessage | Sequence[Piece]
type Script = Sequence[Reply] | Callable[[list[BaseMessage]], Reply]

_WORD = re.compile(r"\s*\S+|\s+")


def call(name: str, /, **args: Any) -> ToolCall:
    """A tool call, for a script."""
    return ToolCall(name=name, args=args, id=f"call_{secrets.token_hex(6)}", type="tool_call")


class ScriptedChatModel(BaseChatModel):
    """Gives its replies in order, or asks a function of the prompt for each.

    A string streams word by word, and a list piece by piece:
    `ScriptedChatModel([["Let me look.", call("search", query="vpn")], "Found it."])`.
    """

    script: SkipValidation[Script] = Field(exclude=True, repr=False)
    delay: float = 0
    """Seconds before each piece."""
    prompts: list[list[BaseMessage]] = Field(default_factory=list, exclude=True, repr=False)
    """What each call was given."""
    keep_prompts: bool = True

    def __init__(self, script: Script = (), **fields: Any) -> None:
        fields["script"] = script
        super().__init__(**fields)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools: Any, **kwargs: Any) -> Any:
        structured = kwargs.get("ls_structured_output_format")
        return self.bind(ls_structured_output_format=structured) if structured else self

    def _next_pieces(self, messages: list[BaseMessage]) -> Sequence[Piece]:
        if self.keep_prompts or not callable(self.script):
            self.prompts.append(messages)
        if callable(self.script):
            reply = self.script(messages)
        elif len(self.prompts) <= len(self.script):
            reply = self.script[len(self.prompts) - 1]
        else:
            raise IndexError(f"The script has {len(self.script)} replies, and one more was wanted.")
        if isinstance(reply, str):
            return _WORD.findall(reply) or [""]
        if isinstance(reply, AIMessage) and not isinstance(reply, AIMessageChunk):
            return [AIMessageChunk(**reply.model_dump(exclude={"type"}))]
        return reply if isinstance(reply, Sequence) else [reply]

    def _stream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> Iterator[ChatGenerationChunk]:
        for index, piece in enumerate(self._next_pieces(messages)):
            if wait := piece if isinstance(piece, int | float) else self.delay:
                time.sleep(wait)
            if not isinstance(piece, int | float):
                yield _chunk(piece, index)

    async def _astream(
        self, messages: list[BaseMessage], *_: Any, **__: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for index, piece in enumerate(self._next_pieces(messages)):
            await asyncio.sleep(piece if isinstance(piece, int | float) else self.delay)
            if not isinstance(piece, int | float):
                yield _chunk(piece, index)

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return await agenerate_from_stream(self._astream(messages))


def _chunk(
    piece: str | ToolCall | AIMessageChunk | BaseException, index: int
) -> ChatGenerationChunk:
    if isinstance(piece, BaseException):
        raise piece
    if isinstance(piece, str):
        return ChatGenerationChunk(message=AIMessageChunk(content=piece))
    if isinstance(piece, AIMessageChunk):
        return ChatGenerationChunk(message=piece.model_copy(deep=True))
    args = json.dumps(piece["args"])
    fragment = tool_call_chunk(name=piece["name"], args=args, id=piece["id"], index=index)
    return ChatGenerationChunk(message=AIMessageChunk(content="", tool_call_chunks=[fragment]))
