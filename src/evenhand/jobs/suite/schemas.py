"""Checking a case's JSON Schema. The standard ignores a keyword that it does not know, and a suite must not."""

from typing import Any

from evenhand.core.errors import unknown_name

# Those that describe, or that another keyword reads, and so have no validator of their own.
_OTHER_KEYWORDS = (
    *("$schema", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$comment", "$defs", "definitions"),
    *("title", "description", "default", "example", "examples", "deprecated", "readOnly", "writeOnly", "discriminator"),
    *("then", "else", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum", "required"),
)


def checked_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Return a schema, or raise `ValueError` if it is not valid or if some part of it would go unchecked."""
    from jsonschema import SchemaError, validators
    from referencing.jsonschema import DRAFT202012, specification_with

    validator = validators.validator_for(schema)
    try:
        validator.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"it is not a JSON Schema: at {error.json_path}, {error.message}") from None
    keywords = {*validator.VALIDATORS, *_OTHER_KEYWORDS}
    specification = specification_with(schema.get("$schema", ""), default=DRAFT202012)
    waiting: list[Any] = [schema]
    while waiting:
        part = waiting.pop()
        if not isinstance(part, dict):
            continue
        for key in part:
            if key not in keywords and not key.startswith("x-"):
                raise ValueError(unknown_name("keyword", key, sorted(keywords)))
        if "format" in part and part["format"] not in validator.FORMAT_CHECKER.checkers:
            raise ValueError(f"the format {part['format']!r} cannot be checked. Give a `pattern` in its place")
        waiting += specification.subresources_of(part)
    return schema
