"""Making a question, and making it again when the agent has refused its answer."""

from itertools import repeat
from typing import Any

from pydantic import ValidationError

from thinkwire import events as ev
from thinkwire.capture.display import display_whole
from thinkwire.capture.masking import MASK, masked_values, without
from thinkwire.ids import fresh_id
from thinkwire.log.state import StoredQuestion
from thinkwire.runs.field_errors import model_errors
from thinkwire.runs.schemas import Schema, mask_by_schema


def new_question(
    run_id: str,
    text: str,
    choices: list[str] | None,
    schema: Schema | None,
    step_id: str | None = None,
) -> StoredQuestion:
    request = ev.ClarificationRequest(
        run_id=run_id,
        question_id=fresh_id(),
        step_id=step_id,
        kind="form" if schema is not None else "choice" if choices else "text",
        text=text,
        choices=choices or None,
        schema=schema,
    )
    return StoredQuestion(request)


def add_refusal(question: StoredQuestion, answer: Any, error: ValidationError) -> None:
    request = question.request
    request.draft = _in_shape(answer, display_whole(mask_by_schema(request.schema, answer)))
    secrets = list(masked_values(answer, request.draft))
    # One or two characters turn up in any sentence, and a mask there would give them away.
    quotable = [secret for secret in secrets if len(secret) > 2]
    request.errors = [
        ev.FieldError(found.path, without(quotable, found.message))
        for found in model_errors(error, answer)
    ]
    if secrets:
        question.refused_answer = answer


def _in_shape(answer: Any, shown: Any) -> Any:
    """A form needs its groups, ticks and blanks back, so only text and numbers stay masked."""
    if not isinstance(shown, type(answer)):  # Masked, or nested too deep to show.
        shown = MASK
    if isinstance(answer, dict):
        return {
            key: _in_shape(item, MASK if shown == MASK else shown[key])
            for key, item in answer.items()
        }
    if isinstance(answer, list):
        return list(map(_in_shape, answer, repeat(MASK) if shown == MASK else shown, strict=False))
    return answer if answer is None or answer == "" or isinstance(answer, bool) else shown
