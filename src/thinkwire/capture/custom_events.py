"""Events that a tool or node sends itself."""

from typing import Any

from thinkwire import events as ev
from thinkwire.capture.display import display, display_text
from thinkwire.capture.tree import Span, Tree


def send_progress(tree: Tree, span: Span | None, text: str) -> None:
    _send(tree, span, ev.Progress(run_id=tree.host.id, text=display_text(str(text))))


def send_custom(tree: Tree, span: Span | None, name: str, data: Any) -> None:
    event = ev.Custom(run_id=tree.host.id, name=display_text(str(name)), data=display(data))
    _send(tree, span, event)


def _send(tree: Tree, span: Span | None, event: ev.Progress | ev.Custom) -> None:
    with tree.open_spans.lock:
        tree.check("max_events")
        tree.host.raise_if_halted()
        event.step_id = span.nearest_step() if span else None
        tree.send_aside(event)
