"""A step's return type: the schema that it asks the model for, and how a reply is read as a value of that type."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from evenhand.core.calls import UnusableReply
from evenhand.core.errors import InputError, JudgeError
from evenhand.core.text import as_json, as_text, shorten
from evenhand.judging.metrics.replies import object_schema, verdict_in

ANSWER_KEY = "answer"
"""Providers want a JSON object, so any other value is asked for under this key."""

# The schema keywords that every vendor's strict mode takes. Bounds and patterns are told in words, and checked after.
_STRICT_KEYWORDS = ("type", "enum", "description")
_CODE_FENCE = re.compile(r"```(?:\w*\n)?(.*?)```", re.DOTALL)


class Misfit(JudgeError):
    """A reply or a reference does not fit the step's return type."""


class TextReturn:
    """The return type of a step that answers in free text, as a step does unless it is annotated otherwise."""

    schema: Mapping[str, Any] | None = None
    """The JSON schema that the provider is asked to enforce."""
    reply_format = ""
    """The same demand in words, which is added to the instruction."""
    answer_key: str | None = None
    """The key under which the reply holds the value. It is None if the whole reply is the value."""

    def read(self, reply: str) -> Any:
        """Return the value that a reply holds, or raise `Misfit`."""
        return reply

    def read_reference(self, reference: Any) -> Any:
        """Return a user's reference in the form that a metric should compare, or raise `Misfit`."""
        return reference

    def reply_for(self, value: Any) -> str:
        """Return the reply that would give this value, or raise `Misfit`."""
        return as_text(value)

    def stand_in(self, text: str) -> Any:
        """Return a made-up value for a dry run, so that the code being estimated goes on to its next call."""
        return text


class TypedReturn(TextReturn):
    """The return type of a step that answers in JSON, which is checked against its annotation."""

    def __init__(self, annotation: Any) -> None:
        self._adapter = TypeAdapter(annotation)
        full_schema = self._adapter.json_schema()
        strict = _strict_schema(full_schema, full_schema.get("$defs", {}), enclosing=())
        if _allows_none(strict):
            raise InputError("None is no answer that can be judged, so add a label such as 'none'")
        self._value_schema = strict
        if "properties" in strict:
            self.schema = strict
            self.reply_format = f"Reply with one JSON object that fits this schema: {as_text(full_schema)}"
        else:
            self.answer_key = ANSWER_KEY
            self.schema = object_schema(answer=strict)
            wanted = _describe_value(full_schema, strict)
            self.reply_format = f'Reply with one JSON object: {{"{ANSWER_KEY}": {wanted}}}'

    def read(self, reply: str) -> Any:
        try:
            data = verdict_in(reply, self.answer_key)
        except UnusableReply as error:
            with suppress(Misfit):  # A server that enforces no schema may let the bare value through.
                fenced = _CODE_FENCE.fullmatch(reply.strip())
                return self._coerce((fenced[1] if fenced else reply).strip())
            raise Misfit(str(error)) from None
        return self._validate_json(json.dumps(data[self.answer_key] if self.answer_key else data))

    def read_reference(self, reference: Any) -> Any:
        value = self._coerce(reference)
        return value if self.answer_key else self._adapter.dump_python(value, mode="json")

    def reply_for(self, value: Any) -> str:
        data = self._adapter.dump_python(self._coerce(value), mode="json", by_alias=True)
        return as_text({self.answer_key: data} if self.answer_key else data)

    def stand_in(self, text: str) -> Any:
        try:
            return self.read(as_text(_simplest_value(self.schema or {}, text)))
        except Misfit:
            return text

    def _coerce(self, value: Any) -> Any:
        """Convert a value to the type. In a file, a number or a list may be text, and a label may differ in case."""
        with suppress(ValidationError):
            return self._adapter.validate_python(value, by_name=True)
        if isinstance(value, str):
            with suppress(Misfit):
                return self._validate_json(value)
        return self._validate_json(as_json(value))

    def _validate_json(self, text: str) -> Any:
        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            with suppress(ValueError, RecursionError):  # Even in strict mode, Claude may change the case of a label.
                return self._adapter.validate_json(json.dumps(_with_exact_labels(json.loads(text), self._value_schema)))
            fault = error.errors()[0]
            where = "".join(f"{part}: " for part in fault["loc"])
            raise Misfit(f"{shorten(text, 200)} does not fit ({where}{fault['msg']}).") from None


def return_type_of(function: Callable[..., Any]) -> TextReturn:
    """Return the return type that a step's function is annotated with, or raise `InputError` if it has no schema."""
    annotation = inspect.signature(function).return_annotation
    if annotation == "str":  # Evaluating it would also evaluate the parameters' annotations, which may fail.
        return TextReturn()
    try:
        if isinstance(annotation, str):
            annotation = inspect.signature(function, eval_str=True).return_annotation
        if annotation in (inspect.Signature.empty, str, Any):
            return TextReturn()
        return TypedReturn(annotation)
    except (InputError, PydanticUserError, NameError) as error:
        cause = "it has no JSON schema" if isinstance(error, PydanticUserError) else error
        raise InputError(
            f"{function.__name__} cannot return {inspect.formatannotation(annotation)}: {cause}. Annotate it with str, "
            "a Literal, bool, int, float, a pydantic model or a list of these."
        ) from None


def _with_exact_labels(value: Any, schema: Mapping[str, Any]) -> Any:
    """Return a value with its labels spelt as a strict schema has them, where only case, spaces or quotes differ."""
    if "anyOf" in schema:
        respelt = (_with_exact_labels(value, choice) for choice in schema["anyOf"])
        return next((each for each in respelt if each != value), value)
    if isinstance(value, dict):
        return {key: _with_exact_labels(each, schema.get("properties", {}).get(key, {})) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_exact_labels(each, schema.get("items", {})) for each in value]
    matches = [label for label in schema.get("enum", ()) if _folded(label) == _folded(value)]
    return matches[0] if len(matches) == 1 else value


def _folded(label: object) -> str:
    return (label if isinstance(label, str) else json.dumps(label)).strip().casefold()


def _allows_none(schema: Mapping[str, Any]) -> bool:
    types = [choice.get("type") for choice in schema.get("anyOf", [schema])]
    return "null" in types or None in schema.get("enum", ())


def _describe_value(full_schema: Mapping[str, Any], strict: Mapping[str, Any]) -> str:
    """Return the words that tell the model what to put under the answer key."""
    if "enum" in strict:
        choices = as_text(strict["enum"])[1:-1]  # Without the list's brackets.
        return f"<one of {choices}>"
    if full_schema.keys() != {"type"}:
        return f"<a value that fits the schema {as_text(full_schema)}>"
    if full_schema["type"] == "boolean":
        return "<true or false>"
    return f"<{full_schema['type']}>"


def _strict_schema(
    schema: Mapping[str, Any], definitions: Mapping[str, Any], enclosing: tuple[str, ...]
) -> dict[str, Any]:
    """Reduce a schema to what every provider's strict mode takes, with its references written out in place.

    `enclosing` names the definitions that this schema is inside, so that a recursive one can be refused.
    """
    _, _, name = schema.get("$ref", "").rpartition("/")
    if name:
        if name in enclosing:
            raise InputError(f"{name} contains itself, and not every provider takes such a schema")
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        return _strict_schema({**definitions[name], **siblings}, definitions, (*enclosing, name))

    kept = {key: schema[key] for key in _STRICT_KEYWORDS if key in schema}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return kept | {"anyOf": [_strict_schema(choice, definitions, enclosing) for choice in choices]}
    if properties := schema.get("properties"):
        fields = {key: _strict_schema(value, definitions, enclosing) for key, value in properties.items()}
        return kept | object_schema(**fields)
    if schema.get("type") == "array":
        return kept | {"items": _strict_schema(schema.get("items", {}), definitions, enclosing)}
    if schema.get("type", "object") == "object" and "enum" not in schema:
        raise InputError("a schema must name every key and give every value a type")
    if "const" in schema:
        return kept | {"enum": [schema["const"]]}
    return kept


def _simplest_value(schema: Mapping[str, Any], text: str) -> Any:
    """Return a value that fits a strict schema, with `text` for every string."""
    if "properties" in schema:
        return {key: _simplest_value(value, text) for key, value in schema["properties"].items()}
    if "anyOf" in schema:
        return _simplest_value(schema["anyOf"][0], text)
    if "items" in schema:
        return [_simplest_value(schema["items"], text)]
    if "enum" in schema:
        return schema["enum"][0]
    return {"string": text, "boolean": True, "null": None}.get(schema["type"], 1)
