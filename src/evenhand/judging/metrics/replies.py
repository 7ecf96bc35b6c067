"""Finding a judge's verdict in its reply, without ever guessing."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from evenhand.core.calls import UnusableReply
from evenhand.core.text import as_text, shorten

_LANDMARK = re.compile(r'\{\s*"|</?think(?:ing)?>')
TEXT = {"type": "string"}
FLAG = {"type": "boolean"}


def object_schema(**properties: Mapping[str, Any]) -> dict[str, Any]:
    """An object with exactly these keys, in this order, as all three vendors' strict modes accept it."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def verdict_in(text: str, key: str | None) -> dict[str, Any]:
    """The JSON object that holds `key`. Prose, fences and thinking may surround it; a rival verdict may not.

    With no key, the whole object is the verdict.
    """
    found = [each for each in _objects(text) if key is None or key in each]
    if not found:
        wanted = f'with "{key}"' if key else "at all"
        raise UnusableReply(f"The reply has no JSON object {wanted}: {shorten(text, 200)!r}")
    verdicts = [each if key is None else each[key] for each in found]
    if any(verdict != verdicts[0] for verdict in verdicts[1:]):
        raise UnusableReply(f"The reply holds verdicts that conflict: {shorten(text, 200)!r}")
    return found[-1]


def reason_in(verdict: Mapping[str, Any]) -> str:
    return as_text(verdict.get("reason") or "")


def number_in(value: object, low: float, high: float) -> float:
    try:
        number = float(value) if isinstance(value, int | float | str) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        number = math.nan
    if not low <= number <= high:
        raise UnusableReply(f"The score {shorten(as_text(value), 40)} is not a number from {low:g} to {high:g}.")
    return number


def flag_in(value: object) -> bool:
    match value.strip().lower() if isinstance(value, str) else value:
        case True | "true" | "yes":
            return True
        case False | "false" | "no":
            return False
    raise UnusableReply(f"The answer {shorten(as_text(value), 40)} is neither yes nor no.")


def _objects(text: str) -> list[dict[str, Any]]:
    """Top-level objects after any thinking. Tags inside an object's strings are stepped over with it."""
    found: list[dict[str, Any]] = []
    fault = None
    position = 0
    while landmark := _LANDMARK.search(text, position):
        position = landmark.end()
        if landmark[0].startswith("</"):
            found, fault = [], None
        elif landmark[0].startswith("<"):
            fault = fault or "The reply ends while the model is still thinking"
        else:
            try:
                each, position = _DECODER.raw_decode(text, landmark.start())
                found.append(each)
            except (ValueError, RecursionError):
                # What can be salvaged from inside a broken object may be the judged text's own "verdict".
                fault = fault or "The reply's JSON is malformed"
    if fault:
        raise UnusableReply(f"{fault}: {shorten(text, 200)!r}")
    return found


def _without_rivals(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    if len(merged) < len(pairs) and any(merged[key] != value for key, value in pairs):
        raise ValueError("one key has two values")
    return merged


_DECODER = json.JSONDecoder(strict=False, object_pairs_hook=_without_rivals)
