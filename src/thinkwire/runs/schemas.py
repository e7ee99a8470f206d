"""What a question's JSON Schema says of an answer: whether it fits, and which parts are secret."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, time, timedelta
from typing import Any, NoReturn
from urllib.parse import unquote

import jsonschema_rs
from pydantic import AnyUrl, TypeAdapter

from thinkwire.capture.masking import MASK
from thinkwire.errors import InvalidAnswer
from thinkwire.events import FieldError
from thinkwire.runs.field_errors import schema_errors

type Schema = dict[str, Any]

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


# The standard's own would refuse what Pydantic takes, such as a time with no zone, or "ü".
_FORMATS = {
    "date-time": _parsed_by(lambda text: datetime.fromisoformat(text.upper())),
    "time": _parsed_by(lambda text: time.fromisoformat(text.upper())),
    "duration": _parsed_by(TypeAdapter(timedelta).validate_python),
    "uri": _parsed_by(TypeAdapter(AnyUrl).validate_python),
    "email": jsonschema_rs.validator_for({"format": "idn-email"}, validate_formats=True).is_valid,
}
_CLASS_OR_ESCAPE = re.compile(r"\[(?:\\.|[^\]\\])*\]|\\.")
_ANY_SCRIPT = {r"\w": r"\p{L}\p{M}\p{N}_", r"\d": r"\p{Nd}"}


def check_schema(schema: Any) -> None:
    if not isinstance(schema, dict):
        raise ValueError("schema must be a Pydantic model, or a JSON Schema as a dict.")
    try:
        _validator(schema)
    except ValueError as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"schema is not a valid JSON Schema: {reason}") from None


def errors_in(schema: Schema, answer: Any) -> list[FieldError]:
    try:
        validator = _validator(schema)
    except ValueError as error:
        raise InvalidAnswer(f"The question's schema can't be applied: {error!s:.200}") from error
    return schema_errors(validator.iter_errors(answer))


def _validator(schema: Schema) -> jsonschema_rs.Validator:
    return jsonschema_rs.validator_for(
        _for_any_script(schema),
        formats=_FORMATS,
        validate_formats=True,
        pattern_options=_PATTERNS,
        retriever=_refuse_to_fetch,
    )


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a $ref may not lead outside the schema")


def _for_any_script(part: Any) -> Any:
    """To the standard, a pattern's letters and digits are ASCII. To Pydantic, they are not."""
    if isinstance(part, list):
        return list(map(_for_any_script, part))
    if not isinstance(part, dict):
        return part
    widened = {key: _for_any_script(value) for key, value in part.items()}
    if isinstance(pattern := part.get("pattern"), str):
        widened["pattern"] = _CLASS_OR_ESCAPE.sub(lambda match: _widened(match[0]), pattern)
    return widened


def _widened(piece: str) -> str:
    if piece in _ANY_SCRIPT:
        return f"[{_ANY_SCRIPT[piece]}]"
    return re.sub(r"\\.", lambda escape: _ANY_SCRIPT.get(escape[0], escape[0]), piece)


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
            waiting += [*schema.get(key, ()) for key in ("anyOf", "oneOf", "allOf")]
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
