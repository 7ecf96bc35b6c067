"""The template of a step's message, worked out from its calls. Its source stays private, and is not run again."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from evenhand.core.text import as_json, as_text
from evenhand.jobs.optimize.trace import Asked

TRIES = 5


@dataclass(frozen=True, slots=True)
class Slot:
    argument: str
    form: Literal["text", "json", "list"] = "text"
    separator: str = ""
    """Between the items of a list."""

    def text(self, value: Any) -> str | None:
        if self.form == "list":
            return self.separator.join(map(str, value)) if isinstance(value, list | tuple) else None
        if self.form == "json":
            return as_json(value)
        return str(value) if type(value) in (str, int, float) else None  # As every language writes them.


Template = tuple[str | Slot, ...]


def template_of(calls: Sequence[Asked], defaults: Mapping[str, Any]) -> Template | None:
    """One that gives every call's message exactly. There is none if the function does more than fill in blanks."""
    if len({call.message for call in calls}) < 2:
        return None
    values = {name: {as_text(call.arguments.get(name)) for call in calls} for name in calls[0].arguments}
    given = [name for name in values if name not in defaults or values[name] != {as_text(defaults[name])}]
    for call in sorted(calls, key=lambda each: -len(each.message))[:TRIES]:
        guess = _guessed(call, given)
        places = [part.argument for part in guess if isinstance(part, Slot)]
        # The other calls cannot confirm the place of an argument that never varied.
        clear = all(places.count(name) == 1 for name in given if len(values[name]) == 1)
        if clear and all(_filled(guess, each.arguments) == each.message for each in calls):
            return guess
    return None


def shown(template: Template) -> str:
    return "".join(part if isinstance(part, str) else f"{{{part.argument}}}" for part in template)


def _guessed(call: Asked, names: Sequence[str]) -> Template:
    slots: dict[str, Slot] = {}
    for name in names:
        for slot in _slots(name, call.arguments[name], call.message):
            if (text := slot.text(call.arguments[name])) and text in call.message:
                slots[text] = slot
                break
    texts = "|".join(map(re.escape, sorted(slots, key=len, reverse=True)))
    pieces = re.split(f"({texts})", call.message) if slots else [call.message]
    return tuple(slots[piece] if place % 2 else piece for place, piece in enumerate(pieces) if piece)


def _slots(name: str, value: Any, message: str) -> Iterator[Slot]:
    yield from (Slot(name), Slot(name, "json"))
    if isinstance(value, list | tuple) and len(value) > 1:
        yield Slot(name, "list", message.partition(str(value[0]))[2].partition(str(value[1]))[0])


def _filled(template: Template, arguments: Mapping[str, Any]) -> str:
    return "".join(part if isinstance(part, str) else part.text(arguments[part.argument]) or "" for part in template)
