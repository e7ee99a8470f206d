"""What a tool or node sends itself."""

from typing import Any

from thinkwire import events as ev
from thinkwire.capture.display import TooLarge, display_data, display_text
from thinkwire.capture.spans import Span
from thinkwire.capture.tree import Tree

_STREAM_WRITER = "stream"
"""The name of a `custom` event whose data came from LangGraph's stream writer."""


def send_progress(tree: Tree, span: Span | None, text: str) -> None:
    _send(tree, span, ev.Progress(run_id=tree.host.id, text=display_text(str(text))))


def send_custom(tree: Tree, span: Span | None, name: str, data: Any) -> None:
    run_id = tree.host.id
    name = display_text(str(name))
    try:
        _send(tree, span, ev.Custom(run_id=run_id, name=name, data=display_data(data)))
    except TooLarge:
        message = f"The data of {name!r:.80} is over 1 MB, so it was left out."
        _send(tree, span, ev.RunWarning(run_id=run_id, code="too_large", message=message))


def send_written(tree: Tree, span: Span | None, data: Any) -> None:
    if isinstance(data, str):
        send_progress(tree, span, data)
    else:
        send_custom(tree, span, _STREAM_WRITER, data)


def _send(tree: Tree, span: Span | None, event: ev.Progress | ev.Custom | ev.RunWarning) -> None:
    with tree.open_spans.lock:
        tree.check("max_events")
        tree.host.raise_if_halted()
        event.step_id = span.nearest_step() if span else None
        tree.send_aside(event)
