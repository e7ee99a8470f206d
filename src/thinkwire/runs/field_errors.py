"""What validators say of an answer, as one plain sentence for each field."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import jsonschema_rs
import pydantic

from thinkwire.errors import InvalidAnswer
from thinkwire.events import FieldError

MOST_ERRORS = 100
_REQUIRED = "This is required."
_SENTENCES = {
    "minimum": "Enter {limit} or more.",
    "maximum": "Enter {limit} or less.",
    "exclusiveMinimum": "Enter more than {limit}.",
    "exclusiveMaximum": "Enter less than {limit}.",
    "multipleOf": "Enter a multiple of {multiple_of}.",
    "minLength": "This is too short. The least is {limit}.",
    "maxLength": "This is too long. The most is {limit}.",
    "minItems": "These are too few. The least is {limit}.",
    "maxItems": "These are too many. The most is {limit}.",
    "uniqueItems": "No two of these may be the same.",
    "enum": "Choose one of the options.",
    "const": "This must be {expected_value}.",
    "pattern": "This is not in the expected form.",
    "additionalProperties": "This has fields that were not asked for.",
}
_TYPES = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "yes or no",
    "array": "a list",
    "object": "a set of fields",
}
_FORMATS = {
    "date": "a date, such as 2030-12-31",
    "date-time": "a date and a time, such as 2030-12-31T09:30",
    "time": "a time, such as 09:30",
    "duration": "a length of time, such as 01:30:00 or 3 days",
    "email": "an email address, such as name@example.com",
    "uri": "a web address, such as https://example.com",
}


def invalid(errors: list[FieldError]) -> InvalidAnswer:
    """Its message is for clients that don't show `fields`."""
    places = ((".".join(map(str, error.path)), error.message) for error in errors[:5])
    return InvalidAnswer(
        " ".join(f"{place:.100} does not fit: {text}" if place else text for place, text in places),
        errors,
    )


def schema_errors(errors: Iterable[jsonschema_rs.ValidationError]) -> list[FieldError]:
    return _one_for_each_field([*_explained(error) for error in errors])


def model_errors(error: pydantic.ValidationError, answer: Any) -> list[FieldError]:
    return _one_for_each_field(_model_error(found, answer) for found in error.errors())


def _one_for_each_field(errors: Iterable[FieldError]) -> list[FieldError]:
    by_path: dict[tuple[str | int, ...], FieldError] = {}
    for error in islice(errors, MOST_ERRORS):
        by_path.setdefault(tuple(error.path), error)
    return list(by_path.values())


def _explained(error: jsonschema_rs.ValidationError) -> Iterator[FieldError]:
    path = list(error.instance_path)
    kind = error.kind.name
    facts: dict[str, Any] = error.kind.as_dict()
    if facts.get("context") and kind in ("anyOf", "oneOf"):
        for cause in min(facts["context"], key=lambda branch: _distance(branch, len(path))):
            yield from _explained(cause)
    elif kind == "required":
        yield FieldError([*path, facts["property"]], _REQUIRED)
    elif kind == "type":
        names = [_TYPES[name] for name in facts["types"] if name in _TYPES]
        yield FieldError(path, f"Enter {' or '.join(names) or 'nothing'}.")
    elif kind == "format":
        wanted = _FORMATS.get(facts["format"], f"a valid {facts['format']}")
        yield FieldError(path, f"Enter {wanted}.")
    else:
        sentence = _SENTENCES.get(kind, "This is not allowed here.")
        yield FieldError(path, sentence.format_map(facts))


def _distance(branch: list[jsonschema_rs.ValidationError], depth: int) -> tuple[bool, bool, int]:
    """Of a union's branches, the user meant the one that has the answer's type and tag."""
    has_other_type = any(e.kind.name == "type" and len(e.instance_path) == depth for e in branch)
    has_other_tag = any(e.kind.name == "const" for e in branch)
    return has_other_type, has_other_tag, len(branch)


def _model_error(error: Mapping[str, Any], answer: Any) -> FieldError:
    path: list[str | int] = []
    for key in error["loc"]:  # It also names the branches of unions, which are no part of a path.
        is_index = isinstance(answer, list) and isinstance(key, int) and key < len(answer)
        if is_index or (isinstance(answer, dict) and key in answer):
            path.append(key)
            answer = answer[key]
    if error["type"] == "missing":
        return FieldError([*path, error["loc"][-1]], _REQUIRED)
    if error["type"] in ("value_error", "assertion_error") and "error" in error.get("ctx", ()):
        return FieldError(path, str(error["ctx"]["error"]) or "This is not allowed here.")
    return FieldError(path, error["msg"].replace("Input should", "This should") + ".")
