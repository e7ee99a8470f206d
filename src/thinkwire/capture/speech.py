"""A model's content as a person reads it: text and reasoning, in paragraphs.

The same code reads a stream's chunks and a whole message, so that the two agree.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from thinkwire.capture.think_tags import ThinkSplitter

type Block = Mapping[str, Any]

_PARAGRAPH = "\n\n"
_BETWEEN_PARAGRAPHS = ("server_tool_", "tool_call", "image", "file", "audio", "video", "refusal")


def ignore(text: str) -> None:
    pass


class Speech:
    def __init__(self, text: Callable[[str], None], reasoning: Callable[[str], None]) -> None:
        self.has_text = False
        self.has_reasoning = False
        self._write_reasoning = reasoning
        self._splitter = ThinkSplitter(self.add_reasoning, text)
        self._starts_paragraph = False
        self._text_id: object = None
        self._reasoning_index: object = None

    def add_text(self, text: str) -> None:
        """The per-token path."""
        if self._starts_paragraph:
            self._starts_paragraph = False
            text = _PARAGRAPH + text
        self.has_text = True
        self._splitter.write(text)

    def add_reasoning(self, text: str, index: object = 0) -> None:
        if self.has_reasoning and index != self._reasoning_index:
            text = _PARAGRAPH + text
        self.has_reasoning = True
        self._reasoning_index = index
        self._write_reasoning(text)

    def begin_block(self, block: Block) -> None:
        """Text blocks that follow each other stay joined, since a citation splits a sentence."""
        kind = block["type"]
        if kind == "text":
            # OpenAI gives each of a response's messages an id. LangChain's own ids mean nothing.
            text_id = block.get("id")
            if text_id and not str(text_id).startswith("lc_"):
                self._starts_paragraph |= self.has_text and self._text_id not in (None, text_id)
                self._text_id = text_id
        elif kind.startswith(_BETWEEN_PARAGRAPHS) or block.get("reasoning"):
            self._starts_paragraph = self.has_text

    def add_blocks(
        self, blocks: Iterable[Block], *, text: bool = True, reasoning: bool = True
    ) -> None:
        for place, block in enumerate(blocks):
            self.begin_block(block)
            kind = block["type"]
            if text and kind in ("text", "refusal") and block.get(kind):
                self.add_text(block[kind])
            elif reasoning and kind == "reasoning" and block.get(kind):
                self.add_reasoning(block[kind], block.get("index", place))

    def close(self) -> None:
        self._splitter.close()


def blocks_of(message: BaseMessage) -> list[Block]:
    """LangChain's standard blocks, and what some translators leave out."""
    if isinstance(message.content, str) and not (
        message.additional_kwargs or message.response_metadata
    ):
        return [{"type": "text", "text": message.content}]
    if not isinstance(message.content, str) and str in map(type, message.content):
        # Some translators skip a bare string among the blocks.
        content = [{"type": "text", "text": c} if type(c) is str else c for c in message.content]
        message = message.model_copy(update={"content": content})
    blocks: list[Block] = list(message.content_blocks)
    kinds = {block["type"] for block in blocks}
    reasoning = message.additional_kwargs.get("reasoning_content")
    if isinstance(reasoning, str) and "reasoning" not in kinds:
        blocks.insert(0, {"type": "reasoning", "reasoning": reasoning})
    refusal = message.additional_kwargs.get("refusal")
    if isinstance(refusal, str) and refusal and "refusal" not in kinds:
        blocks.append({"type": "refusal", "refusal": refusal})
    return blocks


def spoken_text(said: BaseMessage | str) -> str:
    content = said if isinstance(said, str) else said.content
    has_extras = not isinstance(said, str) and said.additional_kwargs
    if isinstance(content, str) and not has_extras and not content.lstrip().startswith("<"):
        return content  # Each step of a graph asks, and nearly every message is this plain.
    parts: list[str] = []
    speech = Speech(parts.append, ignore)
    speech.add_blocks(
        [{"type": "text", "text": said}] if isinstance(said, str) else blocks_of(said)
    )
    speech.close()
    return "".join(parts)
