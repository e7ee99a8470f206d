"""Making a question, and making it again when the agent has refused its answer."""

from typing import Any

from pydantic import ValidationError

from thinkwire import events as ev
from thinkwire.capture.display import display_whole
from thinkwire.capture.masking import masked_values, without
from thinkwire.ids import fresh_id
from thinkwire.log.state import StoredQuestion
from thinkwire.runs.field_errors import model_errors
from thinkwire.runs.schemas import Schema, mask_by_schema


def new_question(
    run_id: str, text: str, choices: list[str] | None, schema: Schema | None
) -> StoredQuestion:
    request = ev.ClarificationRequest(
        run_id=run_id,
        question_id=fresh_id(),
        kind="form" if schema is not None else "choice" if choices else "text",
        text=text,
        choices=choices or None,
        schema=schema,
    )
    return StoredQuestion(request)


def add_refusal(question: StoredQuestion, answer: Any, error: ValidationError) -> None:
    request = question.request
    request.draft = display_whole(mask_by_schema(request.schema, answer))
    secrets = list(masked_values(answer, request.draft))
    request.errors = [
        ev.FieldError(found.path, without(secrets, found.message))
        for found in model_errors(error, answer)
    ]
    if secrets:
        question.refused_answer = answer
