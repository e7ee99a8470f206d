"""The settings that decide what may leave the server."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Any, Literal, get_args

from thinkwire.capture.display import display, display_text
from thinkwire.capture.messages import parsed

logger = logging.getLogger("thinkwire")

Detail = Literal["steps", "results", "debug"]


@dataclass(frozen=True, kw_only=True)
class ToolView:
    """How one tool appears to the user."""

    label: str | None = None
    """Such as `"Searching for {query}"`, filled from the arguments that are shown."""
    summary: Callable[[Any], Any] | None = None
    """From the tool's result to what is shown, at every detail level."""
    hide: bool = False
    """No step at all."""

    def __post_init__(self) -> None:
        try:
            list(Formatter().parse(self.label or ""))
        except ValueError as error:
            raise ValueError(f"The label {self.label!r} is not a valid template: {error}") from None

    def label_for(self, args: Any) -> str | None:
        if self.label is None:
            return None
        parts = []
        for literal, name, _, _ in Formatter().parse(self.label):
            parts.append(literal)
            if name is not None:
                # A classic agent passes its one argument bare.
                value = args.get(name) if isinstance(args, dict) else args
                parts.append("…" if value is None else str(value))
        return display_text("".join(parts))


_PLAIN = ToolView()


class Visibility:
    def __init__(
        self,
        detail: Detail,
        tools: Mapping[str, ToolView] | None,
        text_from: Iterable[str] | None,
        reasoning: bool,
        sources: bool,
    ) -> None:
        if detail not in get_args(Detail):
            raise ValueError(f'detail must be "steps", "results" or "debug", not {detail!r}.')
        self._tools = dict(tools or {})
        for name, view in self._tools.items():
            if not isinstance(name, str) or not isinstance(view, ToolView):
                raise TypeError("tools must map each tool's name to a ToolView.")
        self.results = detail != "steps"
        self.debug = detail == "debug"
        self.reasoning = reasoning
        self.sources = sources
        self.has_summaries = any(view.summary for view in self._tools.values())
        names = [text_from] if isinstance(text_from, str) else text_from
        self.text_from = None if names is None else frozenset(names)

    def view(self, tool: str) -> ToolView:
        return self._tools.get(tool, _PLAIN)

    def result_of(self, tool: str, result: Any) -> Any:
        """What is shown of a tool's result."""
        if summary := self.view(tool).summary:
            try:
                return display(summary(parsed(result)))
            except Exception:
                logger.exception("The summary of %s failed, so no result is shown.", tool)
                return None
        return display(parsed(result)) if self.results else None
