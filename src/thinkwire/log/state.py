"""A channel's state document, and the draft in which it changes together with the log."""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from thinkwire import events as ev


class Lease(ev.JsonObject):
    """A run that is live on some worker."""

    after: int
    """An offset before all of the run's events."""
    until: float
    turn: bool = False
    stop: bool = False
    """Somebody has asked the run's worker to stop it."""
    ended: bool = False
    """Its `run_end` is out, but its code has yet to return."""


class StoredQuestion(ev.JsonObject):
    request: ev.ClarificationRequest
    offset: int = 0
    outcome: ev.Outcome | None = None
    answer: Any = None
    """Whole, for the agent. The event holds what is displayed."""
    interrupt_id: str | None = None
    batched: bool = False
    """Its interrupt takes one list of decisions for all of its questions."""
    text_only: bool = False
    dismissal_resumes: bool = True
    original_args: Any = None
    """An approval's arguments, if masking changed them."""
    is_breakpoint: bool = False


class Pause(ev.JsonObject):
    run_id: str
    automatic: bool = False
    """The app's routes began the turn, so the last answer resumes it."""
    shown_calls: list[str] = msgspec.field(default_factory=list)
    """The tool calls whose arguments the resumed run may show."""


class TurnStart(ev.JsonObject):
    run_id: str
    after: int


class State(ev.JsonObject):
    title: str | None = None
    runs: dict[str, Lease] = msgspec.field(default_factory=dict)
    questions: dict[str, StoredQuestion] = msgspec.field(default_factory=dict)
    """Those that are open, or whose agent has yet to collect the answer."""
    pauses: dict[str, Pause] = msgspec.field(default_factory=dict)
    """By graph thread, since a thread has one pause at a time."""
    turn: TurnStart | None = None
    """Where the latest turn began, before any pause."""
    last_turn: str | None = None
    """The latest run of that turn."""
    deleting_until: float = 0

    def is_writing(self, run_id: str) -> bool:
        return run_id in self.runs and not self.runs[run_id].ended

    def questions_of(self, run_id: str) -> list[StoredQuestion]:
        return [q for q in self.questions.values() if q.request.run_id == run_id]


_decode = msgspec.json.Decoder(State).decode


def decode_state(document: bytes) -> State:
    return _decode(document) if document else State()


class Draft:
    """A state to edit and the events to go with it. They are stored together or not at all."""

    __slots__ = ("entries", "head", "history", "mark", "now", "state")

    def __init__(
        self, state: State, now: float, head: int, history: Callable[[int], Iterator[bytes]]
    ) -> None:
        self.state = state
        self.now = now
        self.head = head
        self.history = history
        """The stored entries after an offset."""
        self.entries: list[bytes] = []
        self.mark: str | None = None

    def emit(self, event: ev.BaseEvent) -> None:
        self.entries.append(ev.encode(event))

    def open_question(self, question: StoredQuestion) -> None:
        self.emit(question.request)
        offset = self.head + len(self.entries)
        asked = msgspec.structs.replace(question, offset=offset)
        self.state.questions[question.request.question_id] = asked

    def resolve(self, question: StoredQuestion, outcome: ev.Outcome, shown: Any = None) -> None:
        """Close a question, unless it is closed: the first outcome stands."""
        if question.outcome is None:
            question.outcome = outcome
            request = question.request
            self.emit(
                ev.ClarificationResolved(
                    run_id=request.run_id,
                    question_id=request.question_id,
                    outcome=outcome,
                    answer=shown,
                )
            )

    def withdraw(self, question: StoredQuestion) -> None:
        self.resolve(question, "cancelled")
        del self.state.questions[question.request.question_id]

    def withdraw_all(self, run_id: str) -> None:
        for question in self.state.questions_of(run_id):
            self.withdraw(question)

    def drop_pause(self, thread: str) -> None:
        if pause := self.state.pauses.pop(thread, None):
            self.withdraw_all(pause.run_id)

    def drop_pauses(self) -> None:
        for thread in list(self.state.pauses):
            self.drop_pause(thread)
