"""A step's return annotation as a schema for the reply, and the reply as a value of that type."""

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

ANSWER = "answer"
"""Providers want an object, so any other value is asked for under this key."""

# What every vendor's strict mode takes. Bounds and patterns are told in words, and checked afterwards.
_ENFORCED = ("type", "enum", "description")
_THINKING = re.compile(r"\s*<(think(?:ing)?)>.*?(</\1>|\Z)\s*|(?:(?!<think>).)*?\n</think>\s*", re.DOTALL)


class Misfit(JudgeError):
    """The model answered, but not in the form that was asked for."""


def without_thinking(text: str) -> str:
    """Some chat templates open the tag themselves, so that the reply only closes it."""
    return text[thinking.end() :] if (thinking := _THINKING.match(text)) else text


class Text:
    """What a step returns unless it says otherwise."""

    schema: Mapping[str, Any] | None = None
    reply_format = ""
    key: str | None = None

    def read(self, reply: str) -> Any:
        return reply

    def reference(self, given: Any) -> Any:
        """A reference as a metric should compare it, or `Misfit`."""
        return given

    def written(self, value: Any) -> str:
        """The reply that gives this value, or `Misfit`."""
        return as_text(value)

    def stand_in(self, text: str) -> Any:
        """For a dry run, so that the code being estimated goes on to its next call."""
        return text


class Typed(Text):
    def __init__(self, annotation: Any) -> None:
        self._adapter = TypeAdapter(annotation)
        whole = self._adapter.json_schema()
        shape = _strict(whole, whole.get("$defs", {}), ())
        if "null" in [each.get("type") for each in shape.get("anyOf", [shape])] or None in shape.get("enum", ()):
            raise InputError("None is no answer that can be judged, so add a label such as 'none'")
        self._labels = {each.strip().casefold(): each for each in shape.get("enum", ()) if isinstance(each, str)}
        self.key = None if "properties" in shape else ANSWER
        self.schema = object_schema(answer=shape) if self.key else shape
        if self.key and "enum" in shape:
            wanted = f"<one of {as_text(shape['enum'])[1:-1]}>"
        elif whole.keys() == {"type"}:
            wanted = "<true or false>" if whole["type"] == "boolean" else f"<{whole['type']}>"
        else:
            wanted = f"<a value that fits the schema {as_text(whole)}>"
        self.reply_format = (
            f'Reply with one JSON object: {{"{ANSWER}": {wanted}}}'
            if self.key
            else f"Reply with one JSON object that fits this schema: {as_text(whole)}"
        )

    def read(self, reply: str) -> Any:
        """A server that enforces no schema may let the bare value through."""
        try:
            found = verdict_in(reply, self.key)
        except UnusableReply as error:
            with suppress(Misfit):
                return self._value(reply.strip())
            raise Misfit(str(error)) from None
        return self._validated(json.dumps(found[self.key] if self.key else found))

    def reference(self, given: Any) -> Any:
        value = self._value(given)
        return value if self.key else self._adapter.dump_python(value, mode="json")

    def written(self, value: Any) -> str:
        data = self._adapter.dump_python(self._value(value), mode="json", by_alias=True)
        return as_text({self.key: data} if self.key else data)

    def stand_in(self, text: str) -> Any:
        try:
            return self.read(as_text(_simplest(self.schema or {}, text)))
        except Misfit:
            return text

    def _value(self, given: Any) -> Any:
        """In a file, a number or a list may be text, and a label may be typed in another case."""
        with suppress(ValidationError):
            return self._adapter.validate_python(given, by_name=True)
        if isinstance(given, str):
            with suppress(Misfit):
                return self._validated(given)
            given = self._labels.get(given.strip().casefold(), given)
        return self._validated(as_json(given))

    def _validated(self, text: str) -> Any:
        try:
            return self._adapter.validate_json(text)
        except ValidationError as error:
            fault = error.errors()[0]
            where = "".join(f"{part}: " for part in fault["loc"])
            raise Misfit(f"{shorten(text, 200)} does not fit ({where}{fault['msg']}).") from None


def returns_of(function: Callable[..., Any]) -> Text:
    annotation = inspect.signature(function).return_annotation
    try:
        if isinstance(annotation, str):
            annotation = inspect.signature(function, eval_str=True).return_annotation if annotation != "str" else str
        return Text() if annotation in (inspect.Signature.empty, str, Any) else Typed(annotation)
    except (InputError, PydanticUserError, NameError) as error:
        cause = "it has no JSON schema" if isinstance(error, PydanticUserError) else error
        raise InputError(
            f"{function.__name__} cannot return {inspect.formatannotation(annotation)}: {cause}. Annotate it with str, "
            "a Literal, bool, int, float, a pydantic model or a list of these."
        ) from None


def _strict(schema: Mapping[str, Any], definitions: Mapping[str, Any], inside: tuple[str, ...]) -> dict[str, Any]:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        if name in inside:
            raise InputError(f"{name} contains itself, and not every provider takes such a schema")
        beside = {key: value for key, value in schema.items() if key != "$ref"}
        return _strict({**definitions[name], **beside}, definitions, (*inside, name))
    kept = {key: schema[key] for key in _ENFORCED if key in schema}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return kept | {"anyOf": [_strict(each, definitions, inside) for each in choices]}
    if properties := schema.get("properties"):
        return kept | object_schema(**{key: _strict(each, definitions, inside) for key, each in properties.items()})
    if schema.get("type") == "array":
        return kept | {"items": _strict(schema.get("items", {}), definitions, inside)}
    if schema.get("type", "object") == "object" and "enum" not in schema:
        raise InputError("a schema must name every key and give every value a type")
    return kept | ({"enum": [schema["const"]]} if "const" in schema else {})


def _simplest(schema: Mapping[str, Any], text: str) -> Any:
    if "properties" in schema:
        return {key: _simplest(each, text) for key, each in schema["properties"].items()}
    if "anyOf" in schema or "items" in schema:
        return _simplest(schema["anyOf"][0], text) if "anyOf" in schema else [_simplest(schema["items"], text)]
    return (
        schema["enum"][0]
        if "enum" in schema
        else {"string": text, "boolean": True, "null": None}.get(schema["type"], 1)
    )
