"""Following a live turn's graph: to move it at shutdown, and to leave little to lose in a crash."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig

from thinkwire.capture import upstream
from thinkwire.capture.calls import calls_given
from thinkwire.capture.spans import Span, Start
from thinkwire.futures import result_of
from thinkwire.runs import transitions
from thinkwire.runs.moving.graphs import GraphMap, Kind, path_of
from thinkwire.runs.run import LiveRun

_OUTAGE_CHECK_SECONDS = 0.25


class Mobility:
    """A turn can move while all that it has begun, and not yet saved, could be done again."""

    def __init__(self, live: LiveRun, graph: GraphMap, *, has_unsaved_answers: bool) -> None:
        self._live = live
        self._graph = graph
        self._lock = live.tree.open_spans.lock
        self._has_unsaved_answers = has_unsaved_answers
        self._unsaved: dict[str, Span] = {}
        """Nodes, by their namespace."""
        self._evident: set[str] = set()
        """Those of them that can't be repeated, as anyone can tell from the checkpoint."""
        self._hidden: set[str] = set()
        """Those that can't, although they look as if they could."""
        self._model_nodes: set[str] = set()
        self._writes_in_flight = 0
        self._log_has_caught_up: Future[None] | None = None
        self.effects_noted: Future[None] | None = None

    def can_move(self) -> bool:
        # A node that has ended may have replied, and would reply again.
        has_ended_node = any(node.status for node in self._unsaved.values())
        has_effects = bool(self._evident or self._hidden)
        is_saving = self._has_unsaved_answers or self._writes_in_flight
        return not (has_ended_node or has_effects or is_saving)

    # For the tree.

    def on_node(self, node: Span, start: Start) -> None:
        namespace = node.namespace or ""
        path = path_of(namespace)
        self._unsaved[namespace] = node
        kind = self._graph.kind_of(path, start.metadata)
        if kind is Kind.TOOLS:  # Middleware may run a tool that no callback reports.
            names = [call["name"] for call in calls_given(start.input)]
            kind = kind if self._graph.may_repeat_tools(names) else Kind.OWN
        if kind is Kind.MODEL:
            self._model_nodes.add(namespace)
        elif kind is Kind.OWN and self._graph.has(path):
            self._evident.add(namespace)
        elif kind is Kind.OWN:
            self.on_effect(node)

    def on_tool(self, tool: Span) -> None:
        if not self._graph.may_repeat_tools([tool.name]):
            self.on_effect(tool)

    def on_effect(self, span: Span) -> None:
        node = span.node or span
        if self.looks_repeatable(node):
            if not self._hidden:
                self._note_hidden_effects(has_any=True)
            self._hidden.add(node.namespace or "")

    def is_model_node(self, node: Span) -> bool:
        return node.namespace in self._model_nodes

    def looks_repeatable(self, node: Span) -> bool:
        return not (node.namespace or "").startswith(tuple(self._evident))

    def _note_hidden_effects(self, *, has_any: bool) -> None:
        note = partial(transitions.note_hidden_effects, run_id=self._live.id, has_any=has_any)
        noted = self._live.edit(note)
        self.effects_noted = noted if has_any else None

    # For the checkpointer.

    async def before_write(self, *, is_a_tasks: bool) -> None:
        """Whatever is saved won't happen again, so its events must be in the log by then."""
        live = self._live
        self._writes_in_flight += 1
        if is_a_tasks and live.tree.budget.has_spent("max_events"):
            self._log_has_caught_up = live.store_progress()
        caught_up = self._log_has_caught_up
        while caught_up and not caught_up.done() and not live.is_cut_off:
            with suppress(TimeoutError):
                await asyncio.wait_for(result_of(caught_up), _OUTAGE_CHECK_SECONDS)

    def after_checkpoint(self, config: RunnableConfig) -> None:
        namespace = config["configurable"].get("checkpoint_ns")
        self._has_unsaved_answers = False
        self._after_write(f"{namespace}|" if namespace else "")

    def after_tasks_write(self, writes: Sequence[tuple[str, Any]], task_id: str) -> None:
        self._after_write(f":{task_id}" if upstream.is_a_result(writes) else None)

    def _after_write(self, saved: str | None) -> None:
        """`saved` is a part of the namespace of each node that is now saved."""
        self._writes_in_flight -= 1
        with self._lock:
            done = {
                namespace for namespace in self._unsaved if saved is not None and saved in namespace
            }
            if self._hidden and self._hidden <= done:
                self._note_hidden_effects(has_any=False)
            for namespaces in (self._evident, self._hidden, self._model_nodes):
                namespaces -= done
            for namespace in done:
                del self._unsaved[namespace]
        if self._live.worker.is_draining:
            self._live.wind_down()  # Before the next node begins.
