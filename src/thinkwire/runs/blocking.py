"""A question that a tool waits for. It is asked again until the tool's model takes the answer."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from thinkwire import events as ev
from thinkwire.capture.display import display_text
from thinkwire.capture.handler import whereabouts
from thinkwire.errors import NoAnswer
from thinkwire.log import timers
from thinkwire.log.state import StoredQuestion
from thinkwire.runs.questions import add_refusal, new_question
from thinkwire.runs.run import LiveRun
from thinkwire.runs.schemas import Schema, check_schema


def check_timeout(timeout: float | None) -> None:
    if timeout is not None and not 0 < timeout < float("inf"):
        raise ValueError(f"timeout must be a positive number of seconds, or None, not {timeout!r}.")


class BlockingQuestion:
    def __init__(
        self,
        text: str,
        choices: Sequence[str] | None,
        schema: Schema | type[BaseModel] | None,
        timeout: float | None,
    ) -> None:
        if not isinstance(text, str) or not text.strip():
            raise ValueError("A question needs some text.")
        if isinstance(choices, str) or not all(isinstance(choice, str) for choice in choices or ()):
            raise ValueError('choices must be a list of strings, such as ["yes", "no"].')
        check_timeout(timeout)
        self._model: type[BaseModel] | None = None
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            self._model = schema
            schema = schema.model_json_schema()
        if schema is not None:
            check_schema(schema)
        tree, span = next(iter(whereabouts().items()), (None, None))
        if tree is None or not isinstance(tree.host, LiveRun):
            raise RuntimeError(
                "There is nobody to ask outside a thinkwire run. Call the agent inside "
                "`with hub.run(channel_id)`, or with `{'callbacks': [hub.handler(channel_id)]}`."
            )
        self._questions = tree.host.questions
        self._span = span
        step_id = span.nearest_step() if span else None
        self._timeout = timeout
        self._new = partial(
            new_question, tree.host.id, display_text(text), list(choices or ()), schema, step_id
        )
        self._question = self._questions.inherited_or(self._new())
        self.is_answered = False
        self.answer: Any = None

    @contextmanager
    def open(self) -> Iterator[Future[StoredQuestion]]:
        """The future gives the question back once it is closed."""
        questions = self._questions
        question = self._question
        timeout = self._timeout
        request = question.request
        question.text_only = request.schema is None
        request.expires_at = None if timeout is None else request.ts + int(timeout * 1000)
        ev.encode(question)  # A schema that is not JSON has to fail here, not in the store.
        closed = questions.ask(question)
        timer = None
        if request.expires_at is not None:
            seconds_left = (request.expires_at - ev.now_ms()) / 1000
            timer = timers.call_later(seconds_left, partial(questions.expire, request.question_id))
        try:
            yield closed
        finally:
            if timer:
                timer.cancel()
            questions.forget(request.question_id, self._span)

    def take(self, closed: StoredQuestion) -> None:
        if closed.outcome != "answered":
            raise NoAnswer(closed.outcome or "cancelled")
        try:
            self.answer = self._validated(closed.answer)
            self.is_answered = True
        except ValidationError as error:
            self._question = self._new()
            self._question.request.replaces = closed.request.question_id
            add_refusal(self._question, closed.answer, error)

    def _validated(self, answer: Any) -> Any:
        # As JSON, or a strict model would take no date, enum or tuple.
        return self._model.model_validate_json(ev.encode(answer)) if self._model else answer
