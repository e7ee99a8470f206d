"""Every exception that thinkwire raises on purpose."""

from collections.abc import Sequence
from typing import Any, ClassVar

from thinkwire.events import FieldError, RunStatus


class ChannelBusy(Exception):
    """The channel has a live turn, or is being deleted."""


class TooManyTurns(Exception):
    """This process is at its `max_turns`, or is shutting down."""


class TooManyUserTurns(TooManyTurns):
    """One user is at the app's `max_turns_per_user`."""


class StoreUnavailable(Exception):
    """The store can't be reached or can't be used. The message says why."""


class ChannelDamaged(Exception):
    """What is stored for this channel can't be read. It can still be listed and deleted."""


class QueueFull(ChannelBusy):
    pass


class UnknownRun(LookupError):
    """The conversation has no run with that id."""


class InvalidFeedback(ValueError):
    pass


class UnknownChannel(LookupError):
    """Nothing has been said or run in this channel."""


class InvalidPage(ValueError):
    pass


class InvalidTitle(ValueError):
    pass


class UnknownMessage(LookupError):
    """The transcript has no message with this id."""


class CannotRewind(Exception):
    """The agent's memory can't be taken back to before this message."""


class UnknownFile(LookupError):
    """The channel has no file with this id."""


class FileNotAccepted(ValueError):
    """The app or its agent takes no file of this kind."""


class FileTooLarge(ValueError):
    pass


class TooManyUploads(Exception):
    """One user has too many files that no message uses."""


class UnknownQuestion(LookupError):
    """The channel never had a question with this id."""


class QuestionClosed(Exception):
    """The question was already answered, dismissed, expired or cancelled."""


class InvalidAnswer(ValueError):
    """The answer does not fit the question, which stays open. `fields` says where."""

    def __init__(self, message: str, fields: Sequence[FieldError] = ()) -> None:
        super().__init__(message)
        self.fields = list(fields) or [FieldError([], message)]


class NoAnswer(Exception):
    """Nobody answered. `outcome` is `expired`, `dismissed` or `cancelled`."""

    def __init__(self, outcome: str) -> None:
        super().__init__(outcome)
        self.outcome = outcome

    def __str__(self) -> str:
        return f"The question was not answered ({self.outcome})."


class RunHalted(RuntimeError):
    """Raised into an agent to end its run. The message is safe to show to the user.

    LangGraph's default retry policy does not retry a `RuntimeError`.
    """

    status: ClassVar[RunStatus]
    code: str


class RunCancelled(RunHalted):
    """The run was stopped."""

    status = "cancelled"

    def __init__(self, message: str = "The run was stopped.", code: str = "cancelled") -> None:
        super().__init__(message)
        self.code = code


class ShutDown(RunCancelled):
    def __init__(self, message: str = "The server shut down before the run finished.") -> None:
        super().__init__(message, "shutdown")


class TurnMoved(ShutDown):
    """The server shut down at a point from which another can continue the turn."""


class TruncatedToolCall(RunHalted):
    """The model's output ended in the middle of a tool call, which was not run."""

    status = "failed"
    code = "truncated_tool_call"


class NeverStarted(RunHalted):
    """The store took a turn only after its caller had been told that it failed."""

    status = "failed"
    code = "store_unavailable"

    def __str__(self) -> str:
        return "The store was too slow to answer, so this was not run. Send it again."


class GuardrailExceeded(RunHalted):
    """`limit` names the guardrail, `threshold` is its setting and `actual` what passed it."""

    status = "aborted"

    def __init__(self, limit: str, threshold: float, actual: float) -> None:
        super().__init__(limit, threshold, actual)
        self.code = self.limit = limit
        self.threshold = threshold
        self.actual = actual

    def __str__(self) -> str:
        return f"The run passed its limit: {self.limit} is {self.threshold}, got {self.actual}."


class LoopDetected(GuardrailExceeded):
    """The calls to `tools` repeated with the same arguments and results."""

    def __init__(self, tools: list[str], threshold: int) -> None:
        super().__init__("loop_repetitions", threshold, threshold)
        self.code = "loop_detected"
        self.tools = tools

    def __reduce__(self) -> tuple[Any, ...]:
        return LoopDetected, (self.tools, self.threshold)

    def __str__(self) -> str:
        return (
            f"The agent repeated {', '.join(self.tools)} {self.threshold} times "
            "with the same arguments and results."
        )
