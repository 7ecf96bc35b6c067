"""The template of a step's message, inferred from the step's calls.

The function's source is not read, so it stays private, and the function is not run again.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.core.text import as_json, as_text
from evenhand.jobs.optimize.trace import StepInput

MAX_GUESSES = 5  # A template is guessed from each of this many calls, the longest first.


@dataclass(frozen=True, slots=True)
class Placeholder:
    """The place in a template where one argument goes, and the form in which it is written."""

    argument: str
    form: Literal["text", "json", "list"] = "text"
    separator: str = ""
    """The text between the items of a list."""

    def text(self, value: Any) -> str | None:
        """Return the value as it is written here, or None if it cannot take this form."""
        if self.form == "list":
            return self.separator.join(map(str, value)) if isinstance(value, list | tuple) else None
        if self.form == "json":
            return as_json(value)
        return str(value) if type(value) in (str, int, float) else None  # Every language writes these alike.


Template = tuple[str | Placeholder, ...]


def infer_template(calls: Sequence[StepInput], defaults: Mapping[str, Any]) -> Template | None:
    """Return a template that gives every call's message exactly.

    There is none if the function does more than fill in blanks, or if all the calls sent the same message. An argument
    that always had its default becomes part of the text.
    """
    if len({call.message for call in calls}) < 2:
        return None
    to_place, constant = [], []
    for name in calls[0].arguments:
        values = {as_text(call.arguments.get(name)) for call in calls}
        if name in defaults and values == {as_text(defaults[name])}:
            continue
        to_place.append(name)
        if len(values) == 1:
            constant.append(name)

    longest_first = sorted(calls, key=lambda call: -len(call.message))
    for source in longest_first[:MAX_GUESSES]:
        guess = _guess_template(source, to_place)
        placed = [part.argument for part in guess if isinstance(part, Placeholder)]
        # The other calls cannot confirm the place of an argument that never varied.
        unambiguous = all(placed.count(name) == 1 for name in constant)
        if unambiguous and all(_fill(guess, call.arguments) == call.message for call in calls):
            return guess
    return None


def template_text(template: Template) -> str:
    """Return a template as text, with `{name}` for each argument."""
    return "".join(part if isinstance(part, str) else f"{{{part.argument}}}" for part in template)


def _guess_template(call: StepInput, names: Sequence[str]) -> Template:
    """Replace each argument that appears in one call's message with a placeholder."""
    placeholders: dict[str, Placeholder] = {}  # By the text that each one replaces.
    for name in names:
        value = call.arguments[name]
        for placeholder in _possible_placeholders(name, value, call.message):
            text = placeholder.text(value)
            if text and text in call.message:
                placeholders[text] = placeholder
                break
    any_argument = "|".join(map(re.escape, sorted(placeholders, key=len, reverse=True)))
    pieces = re.split(f"({any_argument})", call.message) if placeholders else [call.message]
    # `re.split` puts what it matched at the odd indices.
    return tuple(placeholders[piece] if index % 2 else piece for index, piece in enumerate(pieces) if piece)


def _possible_placeholders(name: str, value: Any, message: str) -> Iterator[Placeholder]:
    yield Placeholder(name, form="text")
    yield Placeholder(name, form="json")
    if isinstance(value, list | tuple) and len(value) > 1:
        _, _, after_first = message.partition(str(value[0]))
        separator, _, _ = after_first.partition(str(value[1]))
        yield Placeholder(name, form="list", separator=separator)


def _fill(template: Template, arguments: Mapping[str, Any]) -> str:
    pieces = []
    for part in template:
        if isinstance(part, str):
            pieces.append(part)
        else:
            pieces.append(part.text(arguments[part.argument]) or "")
    return "".join(pieces)
