"""What a tree needs from the run that it reports to."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Protocol

from thinkwire import events as ev
from thinkwire.capture.recall import Decision
from thinkwire.errors import RunHalted

if TYPE_CHECKING:
    from thinkwire.capture.spans import Span, Start


class Life(Protocol):
    """Where a run is in its life."""

    @property
    def halt_reason(self) -> RunHalted | None: ...

    @property
    def has_returned(self) -> bool: ...


class Outlet(Protocol):
    """Where a run's events go."""

    run_id: str

    def send(self, event: ev.RunEvent) -> None: ...

    def decide(self, decision: Decision) -> None: ...

    def withdraw(self, event: ev.Withdrawn) -> None: ...

    def store_file(self, file: ev.File, data: bytes) -> None: ...

    def correct_thread(self, message_id: str, text: str | None) -> None:
        """The checkpointer holds withdrawn text. The message should have this text, or be gone."""

    def text_writer(self, kind: type[ev.Delta], step_id: str) -> Callable[[str], None]: ...


class Host(Protocol):
    """The run that a tree reports to."""

    id: str
    ends_when_idle: bool

    def halt(self, reason: RunHalted) -> None: ...

    def raise_if_halted(self) -> None: ...

    def before_checkpoint(self, thread_id: str) -> None:
        """A node, or something inside one, has ended. Raises if its graph must not save that."""

    def on_resume(self, thread_id: str) -> None:
        """A graph has resumed on this thread, which uses up any pause there."""

    def on_idle(self) -> None:
        """The last top-level call has ended."""


class Observer(Protocol):
    """Is told what a run's graph begins, to know what could be done again."""

    def on_node(self, node: Span, start: Start) -> None: ...

    def on_tool(self, tool: Span) -> None: ...

    def on_effect(self, span: Span) -> None:
        """Something is about to happen in it that can't be repeated."""

    def is_model_node(self, node: Span) -> bool: ...

    def looks_repeatable(self, node: Span) -> bool:
        """To another worker, from the checkpoint alone."""

    @property
    def effects_noted(self) -> Future[None] | None:
        """What an effect in such a node has to wait for."""
