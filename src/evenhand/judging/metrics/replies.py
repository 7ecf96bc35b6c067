"""Reading a judge's verdict from its reply. Whatever is unclear raises `UnusableReply`, and is never guessed."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from evenhand.core.calls import UnusableReply
from evenhand.core.text import as_text, shorten

_OBJECT_OR_THINKING_TAG = re.compile(r'\{\s*"|</?think(?:ing)?>')
TEXT = {"type": "string"}
FLAG = {"type": "boolean"}


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """Return the schema of an object with exactly these keys, in a form that every vendor's strict mode takes."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def verdict_in(text: str, key: str | None) -> dict[str, Any]:
    """Return the JSON object in a reply that has `key` or, if `key` is None, the reply's one object.

    Prose, code fences and thinking may surround it. Another object with a different verdict may not.
    """
    found = [each for each in _objects_in(text) if key is None or key in each]
    if not found:
        wanted = f'with "{key}"' if key else "at all"
        raise UnusableReply(f"The reply has no JSON object {wanted}: {shorten(text, 200)!r}")
    verdicts = [each if key is None else each[key] for each in found]
    if any(verdict != verdicts[0] for verdict in verdicts[1:]):
        raise UnusableReply(f"The reply holds verdicts that conflict: {shorten(text, 200)!r}")
    return found[-1]


def reason_in(verdict: Mapping[str, Any]) -> str:
    """Return the reason that a verdict gives, or "" if it gives none."""
    return as_text(verdict.get("reason") or "")


def number_in(value: object, low: float, high: float) -> float:
    """Return a judge's score as a number, if it is one from `low` to `high`."""
    number = math.nan
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            number = float(value)
    if not low <= number <= high:
        raise UnusableReply(f"The score {shorten(as_text(value), 40)} is not a number from {low:g} to {high:g}.")
    return number


def flag_in(value: object) -> bool:
    """Return a judge's yes or no as a bool."""
    match value.strip().lower() if isinstance(value, str) else value:
        case True | "true" | "yes":
            return True
        case False | "false" | "no":
            return False
    raise UnusableReply(f"The answer {shorten(as_text(value), 40)} is neither yes nor no.")


def _objects_in(text: str) -> list[dict[str, Any]]:
    """Return the top-level objects that follow any thinking. A tag inside an object's strings is only text."""
    found: list[dict[str, Any]] = []
    fault = None
    position = 0
    while mark := _OBJECT_OR_THINKING_TAG.search(text, position):
        position = mark.end()
        if mark[0].startswith("</"):  # All that came before was thinking.
            found, fault = [], None
        elif mark[0].startswith("<"):
            fault = fault or "The reply ends while the model is still thinking"
        else:
            try:
                each, position = _DECODER.raw_decode(text, mark.start())
                found.append(each)
            except (ValueError, RecursionError):
                # What can be salvaged from inside a broken object may be the judged text's own "verdict".
                fault = fault or "The reply's JSON is malformed"
    if fault:
        raise UnusableReply(f"{fault}: {shorten(text, 200)!r}")
    return found


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs) and any(merged[key] != value for key, value in pairs):
        raise ValueError("one key has two values")
    return merged


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_conflicts)
