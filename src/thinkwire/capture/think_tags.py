"""Splitting off the thoughts that local models write at the start of their text."""

from collections.abc import Callable

_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>"}


class ThinkSplitter:
    """Holds back only white space, and what may still become a tag."""

    def __init__(self, thought: Callable[[str], None], text: Callable[[str], None]) -> None:
        self._thought = thought
        self._text = text
        self._held = ""
        self._closing_tag = ""
        self.write: Callable[[str], None] = self._at_start

    def close(self) -> None:
        held = self._held
        self._held = ""
        if held and not self._closing_tag:
            self._text(held)

    def _at_start(self, piece: str) -> None:
        self._held += piece
        start = self._held.lstrip()
        opening_tag = next((tag for tag in _TAGS if start.startswith(tag)), None)
        if opening_tag:
            self._held = ""
            self._closing_tag = _TAGS[opening_tag]
            self._go_on_after_space(self._in_thought, start.removeprefix(opening_tag))
        elif not any(tag.startswith(start) for tag in _TAGS):
            self.write = self._text
            self.close()

    def _in_thought(self, piece: str) -> None:
        thought, tag, rest = (self._held + piece).partition(self._closing_tag)
        possible_tag = thought.rfind("<")
        is_unsure = possible_tag >= 0 and self._closing_tag.startswith(thought[possible_tag:])
        sure = (thought[:possible_tag] if is_unsure and not tag else thought).rstrip()
        self._held = "" if tag else thought[len(sure) :]
        if sure:
            self._thought(sure)
        if tag:
            self._go_on_after_space(self._text, rest)

    def _go_on_after_space(self, write: Callable[[str], None], piece: str) -> None:
        if piece.strip():
            self.write = write
            write(piece.lstrip())
        else:
            self.write = lambda following: self._go_on_after_space(write, following)
