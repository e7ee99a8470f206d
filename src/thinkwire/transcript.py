"""The fold from events to a conversation. `frontend-snippet/src/transcript.ts` is its twin."""

from typing import Any, Literal

import msgspec

from thinkwire import events as ev


class Step(ev.JsonObject):
    """A step's start and end events in one, with its text."""

    id: str
    kind: str
    status: ev.StepStatus | Literal["running"]
    started_at: int
    ended_at: int | None = None
    parent_id: str | None = None
    agent: str | None = None
    name: str | None = None
    model: str | None = None
    label: str | None = None
    tool_call_id: str | None = None
    args: Any = None
    query: str | None = None
    input: Any = None
    messages: Any = None
    text: str | None = None
    reasoning: str | None = None
    progress: str | None = None
    tool_calls: list[ev.ToolCall] | None = None
    usage: ev.Usage | None = None
    first_token_ms: int | None = None
    result: Any = None
    count: int | None = None
    documents: Any = None
    output: Any = None
    error: ev.Error | None = None


class Question(ev.JsonObject):
    id: str
    kind: ev.QuestionKind
    text: str
    asked_at: int
    step_id: str | None = None
    choices: list[str] | None = None
    schema: dict[str, Any] | None = None
    data: Any = None
    expires_at: int | None = None
    durable: bool = False
    replaces: str | None = None
    errors: list[ev.FieldError] | None = None
    draft: Any = None
    outcome: ev.Outcome | None = None
    answer: Any = None
    closed_at: int | None = None


class FoldedReply(ev.JsonObject):
    id: str
    text: str
    said_at: int
    step_id: str | None = None
    sources: list[ev.Source] | None = None
    files: list[ev.File] | None = None
    data: Any = None


class FoldedFeedback(ev.JsonObject):
    score: ev.Score
    comment: str | None = None


class FoldedRun(ev.JsonObject):
    """A run together with the runs that resumed it, whose ids are in `resumed_as`."""

    id: str
    status: ev.RunStatus | Literal["running"]
    started_at: int
    steps: list[Step]
    questions: list[Question]
    notes: list[ev.RunWarning | ev.Custom]
    replies: list[FoldedReply]
    resumed_as: list[str] | None = None
    name: str | None = None
    message: ev.Message | None = None
    progress: str | None = None
    ended_at: int | None = None
    answer: str | None = None
    usage: ev.Usage | None = None
    error: ev.Error | None = None
    turn: bool = False
    adopted: bool = False
    left_out: bool = False
    interrupted: ev.Interruption | None = None
    trace_id: str | None = None
    """That of its latest run."""
    feedback: FoldedFeedback | None = None

    @property
    def is_turn(self) -> bool:
        return self.turn or self.message is not None

    @property
    def ids(self) -> list[str]:
        return [self.id, *(self.resumed_as or ())]

    def files(self) -> list[ev.File]:
        """Those of its message and its replies."""
        sent = self.message.files if self.message else None
        return [*(sent or ()), *(file for reply in self.replies for file in reply.files or ())]

    def unfinished_text(self) -> list[str]:
        """What its models had written to the user when they were stopped."""
        inside_tools: set[str | None] = set()
        for step in self.steps:
            if step.kind in ("tool", "retriever") or step.parent_id in inside_tools:
                inside_tools.add(step.id)
        stopped = (step for step in self.steps if step.status == "cancelled")
        return [step.text for step in stopped if step.text and step.id not in inside_tools]


class Transcript(ev.JsonObject):
    cursor: str
    runs: list[FoldedRun]
    queued: list[ev.Message]
    earlier: str | None = None
    """Pass it as `before` to get the previous page."""


_ENVELOPE = frozenset({"cursor", "run_id", "ts", "step_id", "question_id"})


def _payload(event: ev.RunEvent) -> dict[str, Any]:
    return {key: getattr(event, key) for key in event.__struct_fields__ if key not in _ENVELOPE}


class Fold:
    """Applies events in order. A trimmed log starts anywhere, so no event needs an earlier one."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._order: list[FoldedRun] = []
        self._queued: list[ev.Message] = []
        self._runs: dict[str, FoldedRun] = {}
        self._steps: dict[str, Step] = {}
        self._questions: dict[str, Question] = {}
        # Joined when read: appending to a string attribute would copy it for every token.
        self._deltas: dict[tuple[str, str], list[str]] = {}

    def transcript(self, cursor: str) -> Transcript:
        for (step_id, field), parts in self._deltas.items():
            setattr(self._steps[step_id], field, "".join(parts))
        return Transcript(cursor, self._order, self._queued)

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Delta):
            if event.step_id in self._steps:
                field = "text" if isinstance(event, ev.Token) else "reasoning"
                self._deltas.setdefault((event.step_id, field), []).append(event.text)
        elif isinstance(event, ev.Reset):
            self._forget()
        elif isinstance(event, ev.RunEvent):
            self._apply_to(self._run_of(event), event)
        elif isinstance(event, ev.Queued):
            self._queued.append(event.message)
        elif isinstance(event, ev.Unqueued):
            self._queued = [message for message in self._queued if message.id != event.message_id]
        elif isinstance(event, ev.Feedback) and (run := self._runs.get(event.run_id)):
            run.feedback = FoldedFeedback(event.score, event.comment) if event.score else None
        elif isinstance(event, ev.Rewind):
            gone = set(event.run_ids)
            self._order = [run for run in self._order if run.id not in gone]

    def _run_of(self, event: ev.RunEvent) -> FoldedRun:
        run = self._runs.get(event.run_id)
        if run is None and isinstance(event, ev.RunStart) and event.resumes in self._runs:
            run = self._runs[event.resumes]
            run.resumed_as = [*(run.resumed_as or ()), event.run_id]
        elif run is None:
            run = FoldedRun(event.run_id, "running", event.ts, [], [], [], [])
            self._order.append(run)
        self._runs[event.run_id] = run
        return run

    def _apply_to(self, run: FoldedRun, event: ev.RunEvent) -> None:
        match event:
            case ev.StepStart():
                self._start_step(run, event)
            case ev.StepEnd():
                self._end_step(event)
            case ev.RunStart():
                run.status = "running"
                run.ended_at = None
                run.interrupted = None
                run.name = run.name or event.name
                run.trace_id = event.trace_id or run.trace_id
                run.adopted = event.adopted
                run.message = run.message or event.message
                run.turn = run.turn or (event.turn and not run.message)
            case ev.RunEnd():
                run.status = event.status
                run.ended_at = event.ts
                run.progress = None
                run.answer = event.answer
                run.error = event.error
                run.left_out = event.left_out
                run.interrupted = event.interrupted
                run.usage = event.usage.plus(run.usage) if event.usage else run.usage
                if event.answer and not run.replies:
                    run.replies.append(self._answer_as_reply(run, event.answer, event.ts))
            case ev.Reply():
                run.replies.append(self._folded(event))
            case ev.Withdrawn():
                run.replies = [reply for reply in run.replies if reply.id != event.reply_id]
                if event.step_id in self._steps:
                    self._void_text(event.step_id)
            case ev.Progress():
                self._steps.get(event.step_id or "", run).progress = event.text
            case ev.RunWarning() | ev.Custom():
                run.notes.append(event)
            case ev.ClarificationRequest() if event.question_id not in self._questions:
                self._ask(run, event)
            case ev.ClarificationResolved() if event.question_id in self._questions:
                asked = self._questions[event.question_id]
                asked.outcome = event.outcome
                asked.answer = event.answer
                asked.closed_at = event.ts

    def _ask(self, run: FoldedRun, event: ev.ClarificationRequest) -> None:
        asked = Question(id=event.question_id, asked_at=event.ts, **_payload(event))
        asked.step_id = event.step_id
        if refused := self._questions.get(event.replaces or ""):
            _assign(refused, msgspec.structs.asdict(asked))
            asked = refused
        else:
            run.questions.append(asked)
        self._questions[asked.id] = asked

    def _text_of(self, step_id: str | None) -> str:
        return "".join(self._deltas.get((step_id or "", "text"), ()))

    def _folded(self, reply: ev.Reply) -> FoldedReply:
        text = self._text_of(reply.step_id) if reply.text is None else reply.text
        return FoldedReply(
            reply.reply_id, text, reply.ts, reply.step_id, reply.sources, reply.files, reply.data
        )

    def _answer_as_reply(self, run: FoldedRun, answer: str, said_at: int) -> FoldedReply:
        """Format 1 has no replies."""
        speakers = (
            s.id for s in reversed(run.steps) if self._text_of(s.id).strip() == answer.strip()
        )
        step_id = next(speakers, None)
        return FoldedReply(step_id or run.id, answer, said_at, step_id)

    def _start_step(self, run: FoldedRun, event: ev.StepStart) -> None:
        kind = event.type.removesuffix("_start")
        step = Step(event.step_id, kind, "running", event.ts, **_payload(event))
        if earlier := self._steps.get(step.id):
            _assign(earlier, msgspec.structs.asdict(step))
            self._void_text(step.id)
        else:
            self._steps[step.id] = step
            run.steps.append(step)

    def _end_step(self, event: ev.StepEnd) -> None:
        if step := self._steps.get(event.step_id):
            _assign(step, _payload(event) | {"ended_at": event.ts, "progress": None})
            if event.status == "error":
                self._void_text(step.id)

    def _void_text(self, step_id: str) -> None:
        for field in ("text", "reasoning"):
            self._deltas.pop((step_id, field), None)
            setattr(self._steps[step_id], field, None)


def _assign(item: Step | Question, fields: dict[str, Any]) -> None:
    for key, value in fields.items():
        setattr(item, key, value)
