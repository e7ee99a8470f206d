"""Whether an answer fits its question, and what is shown of it."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from thinkwire.capture.display import display, display_whole
from thinkwire.capture.masking import MASK, unmask
from thinkwire.errors import InvalidAnswer
from thinkwire.events import FieldError
from thinkwire.log.state import StoredQuestion
from thinkwire.runs.field_errors import MOST_ERRORS, invalid
from thinkwire.runs.schemas import errors_in, mask_by_schema

_MAX_DEPTH = 64
_SAVABLE_INTEGERS = range(-(2**63), 2**64)
"""What a checkpointer can hold."""
_KINDS = ("text", "choice", "form", "approval")


def shown_answer(question: StoredQuestion, answer: Any) -> Any:
    masked = mask_by_schema(question.request.schema, answer)
    is_edit = question.request.kind == "approval" and answer and answer["type"] == "edit"
    return display_whole(masked) if is_edit else display(masked)


def checked_answer(question: StoredQuestion, answer: Any) -> Any:
    """The answer as the agent will get it."""
    request = question.request
    if request.kind not in _KINDS:
        raise InvalidAnswer(
            f"Only a newer thinkwire can take answers to a {request.kind} question."
        )
    if answer is None:
        return None
    _check_depth(answer, _MAX_DEPTH)
    try:
        answer = msgspec.json.decode(msgspec.json.encode(answer))
    except (TypeError, ValueError, msgspec.MsgspecError) as error:
        raise InvalidAnswer(f"The answer must be JSON: {error}") from None
    if question.refused_answer is not None:
        answer = unmask(answer, question.refused_answer)
    if request.kind == "approval":
        answer = _checked_decision(question, answer)
    errors = list(islice(_unusable_values(question, answer), MOST_ERRORS))
    if request.schema is not None:
        errors += errors_in(request.schema, answer)
    if errors:
        raise invalid(errors)
    if request.schema is None:
        _check_plain_answer(question, answer)
    return answer


def _check_plain_answer(question: StoredQuestion, answer: Any) -> None:
    if isinstance(answer, str) and not answer.strip():
        raise InvalidAnswer("The answer is blank. To dismiss the question, answer null.")
    if question.text_only and not isinstance(answer, str):
        raise InvalidAnswer("The answer to this question must be a string.")
    if question.is_breakpoint and str(answer).strip().lower() != "continue":
        raise InvalidAnswer('Answer "Continue" to go on, or null to stop here.')


def _check_depth(value: Any, room: int) -> None:
    if isinstance(value, dict | list):
        if not room:
            raise InvalidAnswer(f"The answer is nested more than {_MAX_DEPTH} levels deep.")
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, room - 1)


def _unusable_values(question: StoredQuestion, answer: Any) -> Iterator[FieldError]:
    had_masks = question.original_args or question.refused_answer
    for path, value in _leaves(answer, []):
        if had_masks and value == MASK:
            yield FieldError(path, "This hidden value can't be kept after that change. Enter it.")
        elif question.request.durable and type(value) is int and value not in _SAVABLE_INTEGERS:
            yield FieldError(path, "This number is too large.")


def _leaves(value: Any, path: list[str | int]) -> Iterator[tuple[list[str | int], Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, [*path, key])
    else:
        yield path, value


def _checked_decision(question: StoredQuestion, decision: Any) -> dict[str, Any]:
    """A bad decision would be saved in the checkpoint, and fail every later resume."""
    name = question.request.data["name"]
    allowed = question.request.data["allowed_decisions"]
    if not isinstance(decision, dict) or decision.get("type") not in allowed:
        raise InvalidAnswer(f'Answer with {{"type": ...}}, one of: {", ".join(allowed)}.')
    kind = decision["type"]
    message = decision.get("message")
    if kind == "edit":
        action = decision.get("edited_action")
        if not isinstance(action, dict) or not isinstance(action.get("args"), dict):
            raise InvalidAnswer('An edit needs "edited_action", with an object as its "args".')
        if action.get("name", name) != name:
            raise InvalidAnswer(f"An edit may change the arguments of {name}, but not the tool.")
        args = unmask(action["args"], question.original_args or question.request.data["args"])
        return {"type": kind, "edited_action": {"name": name, "args": args}}
    if kind == "approve" or (kind == "reject" and message is None):
        return {"type": kind}
    if not isinstance(message, str) or (kind == "respond" and not message.strip()):
        raise InvalidAnswer(f'To {kind}, give some text as "message".')
    return {"type": kind, "message": message}
