"""JSON Schema checks. The validator is imported on first use, as it is slow to load."""

from typing import Any

from thinkwire.errors import InvalidAnswer


def check_schema(schema: Any) -> None:
    from jsonschema import Draft202012Validator, SchemaError, validators

    if not isinstance(schema, dict):
        raise ValueError("schema must be a JSON Schema as a dict, such as M.model_json_schema().")
    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"schema is not a valid JSON Schema: {error.message}") from None


def check_answer(schema: dict[str, Any], answer: Any) -> None:
    from jsonschema import Draft202012Validator, exceptions, validators
    from referencing import Registry

    kind = validators.validator_for(schema, Draft202012Validator)
    try:
        # An empty registry, or a `$ref` would be fetched from the network.
        validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
        mismatch = exceptions.best_match(validator.iter_errors(answer))
    except Exception as error:
        raise InvalidAnswer(f"The question's schema can't be applied: {error!s:.200}") from error
    if mismatch:
        place = ".".join(map(str, mismatch.absolute_path))
        raise InvalidAnswer(f"{place or 'The answer'} does not fit: {mismatch.message:.300}")
