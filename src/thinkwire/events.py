"""The event vocabulary, and its one-line JSON form."""

import json
import time
from typing import TYPE_CHECKING, Any, Literal, get_args

import msgspec

if TYPE_CHECKING:
    StepStatus = Literal["ok", "error", "cancelled", "paused"]
    RunStatus = Literal["completed", "paused", "cancelled", "aborted", "failed"]
    QuestionKind = Literal["text", "choice", "form", "approval"]
    Outcome = Literal["answered", "dismissed", "expired", "cancelled"]
    UnqueuedReason = Literal["started", "withdrawn", "lost"]
    Interruption = Literal["shutdown", "worker_lost"]
else:
    # A later release may add values, so the decoder takes any.
    StepStatus = RunStatus = QuestionKind = Outcome = UnqueuedReason = Interruption = str

type Score = Literal[1, -1]


def now_ms() -> int:
    return time.time_ns() // 1_000_000


class JsonObject(msgspec.Struct, omit_defaults=True):
    """A JSON object whose absent values are left out."""


class Error(JsonObject):
    code: str
    message: str


class FieldError(JsonObject):
    path: list[str | int]
    """The keys and indexes that lead to the value. Empty for the answer as a whole."""
    message: str


class ToolCall(JsonObject):
    name: str
    id: str | None = None
    args: Any = None


class Usage(JsonObject):
    input_tokens: int
    output_tokens: int
    total_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    """Both are part of the input."""
    reasoning_tokens: int = 0
    """Part of the output."""
    estimated: bool = False
    """The provider reported nothing for a call, as after a stop."""

    def plus(self, other: Usage | None) -> Usage:
        if other is None:
            return self
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.total_tokens + other.total_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.estimated or other.estimated,
        )


class Source(JsonObject):
    title: str | None = None
    url: str | None = None
    page: int | str | None = None
    excerpt: str | None = None


class File(JsonObject):
    """One that the channel holds has `id`, `name` and `size`. One that lies elsewhere has `url`."""

    id: str | None = None
    name: str | None = None
    media_type: str | None = None
    size: int | None = None
    url: str | None = None


class Message(JsonObject):
    id: str
    text: str
    files: list[File] | None = None

    def file_ids(self) -> list[str]:
        return [file.id for file in self.files or () if file.id]


class BaseEvent(JsonObject, tag_field="type", kw_only=True):
    cursor: str | None = None
    """Set by `Hub.events`, to continue from. On the wire it is the frame's `id`."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class Delta(BaseEvent, kw_only=True):
    step_id: str
    text: str


class Token(Delta, tag="token"):
    pass


class Reasoning(Delta, tag="reasoning"):
    pass


class Reset(BaseEvent, tag="reset", kw_only=True):
    reason: Literal["unknown_cursor", "new_log", "trimmed"]


class Queued(BaseEvent, tag="queued", kw_only=True):
    run_id: str
    """Of the run that it will begin."""
    message: Message
    ts: int = msgspec.field(default_factory=now_ms)


class Unqueued(BaseEvent, tag="unqueued", kw_only=True):
    message_id: str
    reason: UnqueuedReason
    ts: int = msgspec.field(default_factory=now_ms)


class Rewind(BaseEvent, tag="rewind", kw_only=True):
    run_ids: list[str]
    ts: int = msgspec.field(default_factory=now_ms)


class Feedback(BaseEvent, tag="feedback", kw_only=True):
    """It replaces the run's earlier one. With no score, it takes that back."""

    run_id: str
    score: Score | None = None
    comment: str | None = None
    ts: int = msgspec.field(default_factory=now_ms)


class RunEvent(BaseEvent, kw_only=True):
    run_id: str
    ts: int = msgspec.field(default_factory=now_ms)


class RunStart(RunEvent, tag="run_start", kw_only=True):
    name: str | None = None
    message: Message | None = None
    resumes: str | None = None
    turn: bool = False
    """It is a turn although it has no message."""
    trace_id: str | None = None
    """In a background turn, the id of LangChain's root run."""
    adopted: bool = False
    """It was copied from a thread that is older than its channel."""


class RunEnd(RunEvent, tag="run_end", kw_only=True):
    status: RunStatus
    answer: str | None = None
    usage: Usage | None = None
    error: Error | None = None
    left_out: bool = False
    """The model failed on its message, so later prompts won't have it."""
    interrupted: Interruption | None = None
    """It is paused because its worker has gone, and another will resume it."""


class StepStart(RunEvent, kw_only=True):
    step_id: str
    parent_id: str | None = None
    agent: str | None = None


class StepEnd(RunEvent, kw_only=True):
    step_id: str
    status: StepStatus
    error: Error | None = None


class ChainStart(StepStart, tag="chain_start", kw_only=True):
    name: str
    input: Any = None


class ChainEnd(StepEnd, tag="chain_end", kw_only=True):
    output: Any = None


class LlmStart(StepStart, tag="llm_start", kw_only=True):
    model: str
    messages: Any = None


class LlmEnd(StepEnd, tag="llm_end", kw_only=True):
    tool_calls: list[ToolCall] | None = None
    usage: Usage | None = None
    first_token_ms: int | None = None


class ToolStart(StepStart, tag="tool_start", kw_only=True):
    name: str
    tool_call_id: str | None = None
    args: Any = None
    label: str | None = None


class ToolEnd(StepEnd, tag="tool_end", kw_only=True):
    tool_call_id: str | None = None
    result: Any = None


class RetrieverStart(StepStart, tag="retriever_start", kw_only=True):
    name: str
    query: str | None = None


class RetrieverEnd(StepEnd, tag="retriever_end", kw_only=True):
    count: int
    documents: Any = None


class Reply(RunEvent, tag="reply", kw_only=True):
    reply_id: str
    step_id: str | None = None
    """The model call that streamed it."""
    text: str | None = None
    """Left out if that step streamed exactly this."""
    sources: list[Source] | None = None
    files: list[File] | None = None
    data: Any = None


class Withdrawn(RunEvent, tag="withdrawn", kw_only=True):
    step_id: str | None = None
    reply_id: str | None = None


class Progress(RunEvent, tag="progress", kw_only=True):
    step_id: str | None = None
    text: str


class Custom(RunEvent, tag="custom", kw_only=True):
    step_id: str | None = None
    name: str
    data: Any = None


class ClarificationRequest(RunEvent, tag="clarification_request", kw_only=True):
    question_id: str
    step_id: str | None = None
    kind: QuestionKind
    text: str
    choices: list[str] | None = None
    schema: dict[str, Any] | None = None
    data: Any = None
    expires_at: int | None = None
    durable: bool = False
    """It belongs to a pause, and so stays open after its run has ended."""
    replaces: str | None = None
    """The question that this one asks again, because the agent refused its answer."""
    errors: list[FieldError] | None = None
    draft: Any = None


class ClarificationResolved(RunEvent, tag="clarification_resolved", kw_only=True):
    question_id: str
    outcome: Outcome
    answer: Any = None


class RunWarning(RunEvent, tag="warning", kw_only=True):
    step_id: str | None = None
    code: str
    message: str


class Unknown(BaseEvent, kw_only=True):
    """An event of a type that a later release added."""

    fields: dict[str, Any]

    @property
    def type(self) -> str:
        return str(self.fields["type"])


_Known = (
    RunStart
    | RunEnd
    | ChainStart
    | ChainEnd
    | LlmStart
    | LlmEnd
    | Token
    | Reasoning
    | ToolStart
    | ToolEnd
    | RetrieverStart
    | RetrieverEnd
    | Reply
    | Withdrawn
    | Progress
    | Custom
    | ClarificationRequest
    | ClarificationResolved
    | RunWarning
    | Queued
    | Unqueued
    | Rewind
    | Feedback
    | Reset
)
Event = _Known | Unknown

_KNOWN_TYPES = [kind.__struct_config__.tag for kind in get_args(_Known)]

# JSON allows these raw, but clients that split lines as Python does would cut the frame there.
_LINE_BREAKS = [(char.encode(), b"\\u%04x" % ord(char)) for char in "\x85\u2028\u2029"]


def _plain(value: object) -> object:
    """msgspec refuses subclasses of the basic types, and a message's `.text` is one."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"A {type(value).__name__} can't be written as JSON.")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
_decode = msgspec.json.Decoder(_Known).decode


def encode(value: object) -> bytes:
    """One line of strict JSON. Lone surrogates, which UTF-8 can't hold, become U+FFFD."""
    try:
        line = _encode(value)
    except UnicodeEncodeError:
        builtins = msgspec.to_builtins(value, enc_hook=_plain)
        text = json.dumps(builtins, ensure_ascii=False, separators=(",", ":"))
        line = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    if not line.isascii():
        for raw, escaped in _LINE_BREAKS:
            line = line.replace(raw, escaped)
    return line


def decode(line: bytes) -> Event:
    try:
        event: Event = _decode(line)
    except msgspec.ValidationError:
        fields = msgspec.json.decode(line, type=dict[str, Any])
        if not isinstance(fields.get("type"), str) or fields["type"] in _KNOWN_TYPES:
            raise
        return Unknown(fields=fields)
    return event
