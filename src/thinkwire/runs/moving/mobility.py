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
from thinkwire.capture.tree import Span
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
        self._unrepeatable: set[str | None] = set()
        self._writes_in_flight = 0
        self._log_has_caught_up: Future[None] | None = None
        self._provider_tools_noted: Future[None] | None = None

    def can_move(self) -> bool:
        # A node that has ended may have replied, and would reply again.
        return not (self._has_unsaved_answers or self._writes_in_flight) and all(
            node.status is None and namespace not in self._unrepeatable
            for namespace, node in self._unsaved.items()
        )

    # For the tree.

    def on_node(self, node: Span, node_input: Any) -> None:
        self._unsaved[node.namespace or ""] = node
        kind = self._kind_of(node)
        if kind is Kind.TOOLS:  # Middleware may run a tool that no callback reports.
            names = [call["name"] for call in calls_given(node_input)]
            kind = kind if self._graph.may_repeat_tools(names) else Kind.OWN
        if kind is Kind.OWN:
            self.on_effect(node)

    def on_tool(self, tool: Span) -> None:
        if not self._graph.may_repeat_tools([tool.name]):
            self.on_effect(tool)

    def on_effect(self, span: Span) -> None:
        self._unrepeatable.add((span.node or span).namespace)

    def is_model_node(self, node: Span) -> bool:
        return self._kind_of(node) is Kind.MODEL

    def on_provider_tools(self, model: Span) -> None:
        self.on_effect(model)
        note = partial(transitions.note_provider_tools, run_id=self._live.id)
        self._provider_tools_noted = self._provider_tools_noted or self._live.edit(note)

    async def before_model_request(self) -> None:
        """No checkpoint says that a provider may have acted, so the store has to know first."""
        if self._provider_tools_noted:
            await result_of(self._provider_tools_noted)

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
            for namespace in list(self._unsaved):
                if saved is not None and saved in namespace:
                    del self._unsaved[namespace]
                    self._unrepeatable.discard(namespace)
        if self._live.worker.is_draining:
            self._live.wind_down()  # Before the next node begins.

    def _kind_of(self, node: Span) -> Kind:
        return self._graph.kind_of(path_of(node.namespace or ""))
