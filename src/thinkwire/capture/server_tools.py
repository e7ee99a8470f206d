"""Tools that the provider runs, such as web search. They fire no callbacks of their own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from thinkwire import events as ev
from thinkwire.capture.display import display
from thinkwire.capture.messages import parsed
from thinkwire.capture.spans import Span
from thinkwire.ids import fresh_id

# Results also carry signatures and encrypted content.
_RESULT_KEYS = ("title", "url", "source", "text", "stdout", "stderr", "logs", "sources", "content")


@dataclass(slots=True)
class _Use:
    id: str
    name: str
    args: Any = ""
    step_id: str | None = None
    has_result: bool = False
    ended: bool = False


class ServerTools:
    """The server-side calls of one model call, as tool steps under it."""

    def __init__(self, model: Span) -> None:
        self._model = model
        self._by_id: dict[str, _Use] = {}
        self._by_index: dict[Any, _Use] = {}
        self._latest: _Use | None = None

    def read(self, block: Mapping[str, Any]) -> None:
        """Take a streamed or final content block. Seeing one twice does no harm."""
        if block["type"] == "server_tool_result":
            # Gemini names no call, and gives each result straight after its own.
            call_id = block.get("tool_call_id")
            use = self._by_id.get(call_id) if call_id else self._latest
            if use:
                self._on_result(use, block)
            return
        if call_id := block.get("id"):
            use = self._by_id.setdefault(call_id, _Use(call_id, block.get("name") or "tool"))
            self._latest = use
            self._by_index[block.get("index")] = use
        if (use := self._by_index.get(block.get("index"))) and use.step_id is None:
            args = block.get("args") or ""
            use.args = args if isinstance(args, dict) else use.args + args
            if isinstance(args, dict) or args.rstrip().endswith("}"):
                use.args = parsed(use.args)
                if isinstance(use.args, dict):
                    self._start(use)

    def close(self, status: ev.StepStatus) -> None:
        for use in self._by_id.values():
            self._end(use, "ok" if status == "ok" else "cancelled")

    def _start(self, use: _Use) -> None:
        model = self._model
        tree = self._model.tree
        view = tree.visibility.view(use.name)
        use.step_id = fresh_id()
        use.ended = view.hide
        if not view.hide:
            args = None if model.quiet else display(use.args or None)
            start = ev.ToolStart(
                run_id=tree.host.id,
                step_id=use.step_id,
                parent_id=model.nearest_step(),
                agent=model.agent,
                name=use.name,
                tool_call_id=use.id,
                args=args,
                label=view.label_for(args),
            )
            tree.send(start)

    def _on_result(self, use: _Use, block: Mapping[str, Any]) -> None:
        if use.has_result:
            return
        use.has_result = True
        if use.step_id is None:
            self._start(use)
        model = self._model
        output = block.get("output")
        if use.ended:
            return
        if block.get("status") == "error":
            self._end(use, "error", error=model.tree.failures.of_text(str(output), "tool_error"))
        elif model.quiet or output is None:
            self._end(use, "ok")
        else:
            model.show_result(
                use.name, _allowed(output), lambda shown: self._end(use, "ok", result=shown)
            )

    def _end(self, use: _Use, status: ev.StepStatus, **fields: Any) -> None:
        if use.step_id is None:
            self._start(use)
        if not use.ended:
            assert use.step_id
            use.ended = True
            tree = self._model.tree
            fields |= {"run_id": tree.host.id, "step_id": use.step_id, "tool_call_id": use.id}
            tree.send(ev.ToolEnd(status=status, **fields))


def _allowed(output: Any) -> Any:
    if isinstance(output, list):
        return [_allowed(item) for item in output]
    if isinstance(output, dict):
        return {key: _allowed(output[key]) for key in _RESULT_KEYS if key in output}
    return output
