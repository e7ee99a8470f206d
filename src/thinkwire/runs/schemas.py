"""What a question's JSON Schema says of an answer: whether it fits, and which parts are secret."""

from collections.abc import Callable, Iterable
from datetime import datetime, time, timedelta
from typing import Any
from urllib.parse import unquote

import jsonschema_rs
from pydantic import TypeAdapter

from thinkwire.capture.masking import MASK
from thinkwire.errors import InvalidAnswer
from thinkwire.runs.field_errors import invalid, schema_errors

Schema = dict[str, Any]

# Plain patterns match in linear time. Those that look around get this many steps back.
_PATTERNS = jsonschema_rs.FancyRegexOptions(backtrack_limit=10_000)


def _parsed_by(parse: Callable[[str], object]) -> Callable[[str], bool]:
    def is_parsed(text: str) -> bool:
        try:
            parse(text)
        except ValueError:
            return False
        return True

    return is_parsed


# The standard's own would refuse values that Pydantic writes, such as a time with no zone.
_FORMATS = {
    "date-time": _parsed_by(lambda text: datetime.fromisoformat(text.upper())),
    "time": _parsed_by(lambda text: time.fromisoformat(text.upper())),
    "duration": _parsed_by(TypeAdapter(timedelta).validate_python),
}


def check_schema(schema: Any) -> None:
    if not isinstance(schema, dict):
        raise ValueError("schema must be a Pydantic model, or a JSON Schema as a dict.")
    try:
        _validator(schema)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"schema is not a valid JSON Schema: {reason}") from None


def check_answer(schema: Schema, answer: Any) -> None:
    try:
        validator = _validator(schema)
    except ValueError as error:
        raise InvalidAnswer(f"The question's schema can't be applied: {error!s:.200}") from error
    if errors := schema_errors(validator.iter_errors(answer)):
        raise invalid(errors)


def _validator(schema: Schema) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        schema, formats=_FORMATS, validate_formats=True, pattern_options=_PATTERNS, offline=True
    )


def mask_by_schema(schema: Schema | None, answer: Any) -> Any:
    """A value is masked if any branch that might describe it says that it is secret."""
    if schema is None:
        return answer

    def masked(value: Any, described_by: Iterable[Any]) -> Any:
        branches = _branches(described_by, schema)
        if value is None or not branches:
            return value
        if any(b.get("writeOnly") or b.get("format") == "password" for b in branches):
            return MASK
        if isinstance(value, dict):
            return {key: masked(item, _of_key(branches, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [masked(item, _of_index(branches, i)) for i, item in enumerate(value)]
        return value

    return masked(answer, [schema])


def _branches(schemas: Iterable[Any], root: Schema) -> list[Schema]:
    """These schemas, and all that they refer to or are combined from."""
    found: dict[int, Schema] = {}
    waiting = list(schemas)
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            waiting += [part for key in ("anyOf", "oneOf", "allOf") for part in schema.get(key, ())]
            waiting += [schema.get("then"), schema.get("else"), _target(schema.get("$ref"), root)]
    return list(found.values())


def _target(reference: str | None, root: Schema) -> Any:
    target: Any = root if reference else None
    for key in unquote(reference or "").split("/")[1:]:
        target = target.get(key) if isinstance(target, dict) else None
    return target


def _of_key(branches: list[Schema], key: str) -> list[Any]:
    return [b.get("properties", {}).get(key, b.get("additionalProperties")) for b in branches]


def _of_index(branches: list[Schema], index: int) -> list[Any]:
    return [
        part
        for branch in branches
        for part in branch.get("prefixItems", [])[index : index + 1] or [branch.get("items")]
    ]
