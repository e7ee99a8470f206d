"""What the foreign protocols have in common: one turn, cut into a response at each question.

None has a cursor, so a response that continues a turn replays it silently up to the question
that was answered. That works because every id and every cut follows from the events alone.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from thinkwire import events as ev

type Chunk = dict[str, Any]

_GONE = ev.Error("channel_reset", "The conversation was deleted or lost while this was running.")
_LEFT_OUT = "The assistant won't remember this message."
_FINISH_REASONS = {
    "cut_off": "length",
    "filtered": "content-filter",
    "refused": "content-filter",
    "no_reply": "other",
}


@dataclass(slots=True)
class TranslatedStep:
    start: ev.StepStart
    parent: TranslatedStep | None
    call_id: str
    """On the wire. Not the provider's, which may repeat."""
    in_tool: bool
    text: list[str] = field(default_factory=list)
    attempts: int = 1


class Translator:
    """Subclasses write their protocol in the `on_*` hooks. No I/O."""

    headers: Mapping[str, str] = frozendict()
    ends_at_questions = True

    def __init__(self) -> None:
        self.is_over = False
        self.run_id = ""
        self.message: ev.Message | None = None
        self._chunks: list[Chunk] = []
        self._runs: set[str] = set()
        self._steps: dict[str, TranslatedStep] = {}
        self._files_url = ""
        self._replies: set[str] = set()
        self._ending: ev.RunWarning | None = None
        """What the user has been told of how the latest reply ended."""
        self._pausing: list[ev.ClarificationRequest] = []
        self._questions: dict[str, ev.ClarificationRequest] = {}
        self._approvals: dict[str | None, str] = {}
        self._silent_until: str | None = None
        self._closed: Mapping[str, ev.ClarificationResolved] = {}

    def open(
        self,
        run_id: str,
        after_question: str | None,
        closed: Mapping[str, ev.ClarificationResolved],
        files_url: str,
    ) -> None:
        """Translate the turn that `run_id` began. It passes the questions that are `closed`."""
        self.run_id = run_id
        self._silent_until = after_question
        self._closed = closed
        self._files_url = files_url
        self._runs.add(run_id)
        if after_question is None:
            self.on_response_start()

    @property
    def is_silent(self) -> bool:
        return self._silent_until is not None

    @property
    def finish_reason(self) -> str:
        return _FINISH_REASONS[self._ending.code] if self._ending else "stop"

    def send(self, chunk: dict[str, Any]) -> None:
        if not self.is_silent:
            self._chunks.append(present(chunk))

    def take_chunks(self) -> list[Chunk]:
        chunks = self._chunks
        self._chunks = []
        return chunks

    def take(self) -> bytes:
        return frames_of(self.take_chunks())

    def users_files(self) -> list[ev.File]:
        return [self._with_url(file) for file in (self.message and self.message.files) or ()]

    def feed(self, event: ev.Event) -> None:
        if self.is_over:
            return
        if isinstance(event, ev.Delta):
            if step := self._steps.get(event.step_id):
                if type(event) is ev.Token:
                    step.text.append(event.text)
                self.on_delta(step, event)
        elif isinstance(event, ev.Reset):
            self.end(ev.RunEnd(run_id=self.run_id, status="failed", error=_GONE))
        elif isinstance(event, ev.RunStart) and event.resumes in self._runs:
            self._runs.add(event.run_id)
            self.on_run_start()
        elif isinstance(event, ev.RunEvent) and event.run_id in self._runs:
            self._dispatch(event)

    def end(self, event: ev.RunEnd) -> None:
        if not self.is_over:
            if self._ending and not self._replies:
                # These clients show no warnings by themselves, and the turn would be blank.
                self.on_text(self.run_id, self._ending.message)
            self.on_run_end(event)
            self.is_over = True

    def _dispatch(self, event: ev.RunEvent) -> None:
        match event:
            case ev.RunStart():
                self.message = event.message
                self.on_run_start()
            case ev.StepStart():
                self.on_step_start(self._begin(event))
            case ev.StepEnd() if step := self._steps.get(event.step_id):
                self.on_step_end(step, event)
            case ev.Reply():
                self._reply(event)
            case ev.Withdrawn():
                self._replies.discard(event.reply_id or "")
                self.on_withdrawn({event.step_id or "", event.reply_id or ""} - {""})
            case ev.Progress() | ev.Custom() | ev.RunWarning():
                if isinstance(event, ev.RunWarning) and event.code in _FINISH_REASONS:
                    self._ending = event
                self.on_aside(self._steps.get(event.step_id or ""), event)
            case ev.ClarificationRequest(durable=True):
                self._pausing.append(event)
            case ev.ClarificationRequest():
                self._cut([event])
            case ev.ClarificationResolved() if event.question_id not in self._closed:
                self.on_resolved(self._questions[event.question_id], event)
            case ev.RunEnd() if event.interrupted:
                self.on_moving()
            case ev.RunEnd(status="paused"):
                questions = self._pausing
                self._pausing = []
                self._cut(questions)
            case ev.RunEnd():
                self.end(event)

    def _reply(self, reply: ev.Reply) -> None:
        self._replies.add(reply.reply_id)
        self._ending = None
        step = self._steps.get(reply.step_id or "")
        streamed = "".join(step.text) if step else ""
        text = streamed if reply.text is None else reply.text
        shown = "" if step is None or step.in_tool else streamed
        if text.strip() != shown.strip():
            if shown and reply.step_id:
                self.on_withdrawn({reply.step_id})
            if text:
                self.on_text(reply.reply_id, text)
        if reply.sources or reply.files or reply.data is not None:
            files = [self._with_url(file) for file in reply.files or ()]
            self.on_extras(msgspec.structs.replace(reply, text=text, files=files or None))

    def _with_url(self, file: ev.File) -> ev.File:
        return msgspec.structs.replace(file, url=file.url or f"{self._files_url}/{file.id}")

    def _begin(self, start: ev.StepStart) -> TranslatedStep:
        if step := self._steps.get(start.step_id):
            step.attempts += 1
            return step
        parent = self._steps.get(start.parent_id or "")
        in_tool = bool(parent and (parent.in_tool or isinstance(parent.start, ev.ToolStart)))
        step = self._steps[start.step_id] = TranslatedStep(start, parent, start.step_id, in_tool)
        # A call that needed approval is on the wire already, under its question's id.
        if isinstance(start, ev.ToolStart) and start.tool_call_id in self._approvals:
            step.call_id = self._approvals.pop(start.tool_call_id)
            step.attempts = 2
        return step

    def _cut(self, questions: list[ev.ClarificationRequest]) -> None:
        for question in questions:
            self._questions[question.question_id] = question
            if question.kind == "approval" and (call_id := question.data.get("tool_call_id")):
                self._approvals[call_id] = question.question_id
        self.on_questions(questions)
        if any(question.question_id == self._silent_until for question in questions):
            self._silent_until = None
            self.on_response_start()
        still_open = []
        for question in questions:
            # Said here, since in the log it may come after the next cut.
            if resolved := self._closed.get(question.question_id):
                self.on_resolved(question, resolved)
            else:
                still_open.append(question)
        if still_open and self._silent_until is None:
            self.on_waiting(still_open)
            self.is_over = self.ends_at_questions
        else:
            self.on_continue()

    def history(self) -> list[Chunk]:
        """The turn's messages, its user's first, as the client would now hold them."""
        raise NotImplementedError

    def on_response_start(self) -> None:
        raise NotImplementedError

    def on_moving(self) -> None:
        """Its worker has gone. The response goes on with the run that resumes it."""

    def on_run_start(self) -> None:
        """Its first run has begun, or one that carries it on."""

    def on_step_start(self, step: TranslatedStep) -> None:
        raise NotImplementedError

    def on_delta(self, step: TranslatedStep, delta: ev.Delta) -> None:
        raise NotImplementedError

    def on_step_end(self, step: TranslatedStep, end: ev.StepEnd) -> None:
        raise NotImplementedError

    def on_aside(
        self, step: TranslatedStep | None, event: ev.Progress | ev.Custom | ev.RunWarning
    ) -> None:
        raise NotImplementedError

    def on_questions(self, questions: list[ev.ClarificationRequest]) -> None:
        """Show them, and close whatever may not stay open across the end of a response."""
        raise NotImplementedError

    def on_waiting(self, questions: list[ev.ClarificationRequest]) -> None:
        """End the response, since these are open."""
        raise NotImplementedError

    def on_continue(self) -> None:
        """Reopen what `on_questions` closed."""
        raise NotImplementedError

    def on_resolved(
        self, question: ev.ClarificationRequest, resolved: ev.ClarificationResolved
    ) -> None:
        raise NotImplementedError

    def on_text(self, reply_id: str, text: str) -> None:
        """Text that no model streamed."""
        raise NotImplementedError

    def on_extras(self, reply: ev.Reply) -> None:
        """A reply's sources, files and data. It has its whole text, and each file has a `url`."""
        raise NotImplementedError

    def on_withdrawn(self, ids: set[str]) -> None:
        """Take back these steps' and replies' content. A replay may not have had it."""
        raise NotImplementedError

    def on_run_end(self, end: ev.RunEnd) -> None:
        raise NotImplementedError


def present(chunk: Chunk) -> Chunk:
    return {key: value for key, value in chunk.items() if value is not None}


def frames_of(chunks: Iterable[Chunk]) -> bytes:
    return b"".join([b"data: %b\n\n" % ev.encode(chunk) for chunk in chunks])


def asked_in(question: ev.ClarificationRequest) -> Chunk:
    more = {
        name: getattr(question, name) for name in ("choices", "schema", "data", "errors", "draft")
    }
    return {"question": question.text} | {name: value for name, value in more.items() if value}


def failure_message(end: ev.RunEnd) -> str:
    assert end.error
    return f"{end.error.message} {_LEFT_OUT}" if end.left_out else end.error.message


def call_of(start: ev.StepStart) -> tuple[str, Any] | None:
    """The name and arguments of a step that these protocols can only show as a tool call."""
    if isinstance(start, ev.ToolStart):
        is_object = isinstance(start.args, dict | None)
        return start.name, (start.args or {}) if is_object else {"input": start.args}
    if isinstance(start, ev.RetrieverStart):
        return start.name, {} if start.query is None else {"query": start.query}
    return None


def output_of(end: ev.StepEnd) -> Any:
    if isinstance(end, ev.RetrieverEnd):
        return {"count": end.count} | ({"documents": end.documents} if end.documents else {})
    result = getattr(end, "result", None)
    return "" if result is None else result


def failure_of(end: ev.StepEnd) -> str | None:
    if end.status == "error":
        return end.error.message if end.error else "The step failed."
    return "Stopped." if end.status == "cancelled" else None
