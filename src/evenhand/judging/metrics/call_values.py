"""Holding a tool call's arguments and result to those that are expected, and saying where they differ."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from unicodedata import normalize

from evenhand.core.decoding import decoded
from evenhand.core.secrets import hide
from evenhand.core.text import as_json, as_text, counted, shorten
from evenhand.data.chats.parts import TextPart, ToolResultPart
from evenhand.data.chats.tools import wrapped_in

_KEY_WITH_VALUE = re.compile(r"""["']\s*:\s*\S""")
_LONGEST_SHOWN = 70
_LEAD_IN = 20
"""How many characters are shown before the first that differs."""


def normalised(value: Any, keep_nulls: bool) -> Any:
    """Return arguments without the differences that come from a format, such as 4.0 for 4, or null for absent."""
    if isinstance(value, dict):
        return {key: normalised(each, keep_nulls) for key, each in value.items() if keep_nulls or each is not None}
    if isinstance(value, list):
        return [normalised(each, keep_nulls) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def covers(made: Any, wanted: Any) -> bool:
    """Return whether a value is the one that is wanted, but for further keys in its objects."""
    if isinstance(wanted, dict) and isinstance(made, dict):
        return all(covers(made.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list) and isinstance(made, list):
        return len(made) == len(wanted) and all(map(covers, made, wanted))
    return type(made) is type(wanted) and made == wanted


def differences(made: dict[str, Any], wanted: dict[str, Any], *, partial: bool, path: str = "") -> list[str]:
    """Return a phrase for each key whose value is not as wanted. If the match is `partial`, further keys are fine."""
    names = wanted if partial else wanted | made
    return [fault for name in names for fault in _faults(made.get(name), wanted.get(name), partial, path + name)]


def result_faults(results: Sequence[ToolResultPart], wanted: Any) -> list[str]:
    """Return why none of a call's results has a text, or has data of which some is a part. Empty means that one has."""
    if not any(result.content for result in results):
        return ["it has no result in the trajectory"]
    text = "\n".join(result.text for result in results)
    if isinstance(wanted, str):
        texts = _texts_of(results)
        if _KEY_WITH_VALUE.search(wanted):
            forms = [text, *(as_text(decoded(each)) for each in texts)]  # JSON may escape an accent.
        else:  # A key is there whether its value is true or false.
            forms = ["\n".join(_values_in(texts))]
        is_found = any(normalize("NFC", wanted.strip()) in normalize("NFC", each) for each in forms)
        where = "the values of its result" if wanted.strip() in text else "its result"
        return [] if is_found else [f"{shorten(wanted, 60)!r} is not in {where}, {shorten(text, 100)!r}"]
    faults = [
        differences(each, wanted, partial=True, path="result.")
        if isinstance(each, dict) and isinstance(wanted, dict)
        else _faults(each, wanted, True, "result")
        for each in _data_in(_texts_of(results), wanted)
    ]
    return min(faults, key=len, default=[f"its result is not JSON: {shorten(text, 100)!r}"])


def is_readable(results: Sequence[ToolResultPart], wanted: Any) -> bool:
    """Return whether some results are known to lack what is wanted, if it is not found in them."""
    parts = [part for result in results for part in result.content]
    if not parts or isinstance(wanted, str):
        return all(isinstance(part, TextPart) for part in parts)
    return bool(list(_data_in(_texts_of(results), wanted)))


def shown(value: Any) -> str:
    """Return the start of a value's JSON."""
    return shorten(as_json(value), _LONGEST_SHOWN)


def _texts_of(results: Sequence[ToolResultPart]) -> list[str]:
    return [part.text for result in results for part in result.content if isinstance(part, TextPart)]


def _values_in(value: Any) -> Iterator[str]:
    """Yield each value in some data or JSON as text, without the keys. Prose is one value."""
    if isinstance(value, str):
        try:
            data = json.loads(value, parse_float=str, parse_int=str)  # So that 12.50 stays as it is written.
        except (ValueError, RecursionError):
            data = decoded(value)
        if isinstance(data, str):  # It may have been encoded twice.
            yield from [value] if data == value else _values_in(data)
            return
        if not isinstance(data, dict | list):
            yield value
            return
        value = data
    if isinstance(value, dict | list | tuple) and value:
        for each in value.values() if isinstance(value, dict) else value:
            yield from _values_in(each)
    else:
        yield as_json(value)


def _data_in(values: Sequence[Any], wanted: Any) -> Iterator[Any]:
    """Yield the data that some values are or spell. A standard wrapper is opened, unless its own keys are wanted."""
    for value in map(decoded, values):
        is_meant = not isinstance(value, dict) or (isinstance(wanted, dict) and wanted.keys() & value.keys())
        if inner := [] if is_meant else [each for each in wrapped_in(value) if each is not None]:
            yield from _data_in(inner, wanted)
        else:
            with suppress(ValueError, RecursionError):  # It is prose.
                yield normalised(json.loads(value) if isinstance(value, str) else value, keep_nulls=False)


def _faults(got: Any, right: Any, partial: bool, path: str) -> list[str]:
    """Values that are too long to show whole are narrowed to the part that differs."""
    if covers(got, right) and (partial or covers(right, got)):
        return []
    if got is None:
        return [f"`{path}` is missing (expected {shown(right)})"]
    if right is None:
        return [f"`{path}` was not expected"]
    texts = [hide(as_json(each)) for each in (got, right)]  # Hidden first, so that no secret is cut in two.
    if max(map(len, texts)) > _LONGEST_SHOWN:
        if isinstance(got, dict) and isinstance(right, dict):
            return differences(got, right, partial=partial, path=f"{path}.")
        if isinstance(got, list) and isinstance(right, list):
            if len(got) != len(right):
                return [f"`{path}` has {counted(len(got), 'item')}, not {len(right):,}"]
            pairs = enumerate(zip(got, right, strict=True))
            return [fault for place, pair in pairs for fault in _faults(*pair, partial, f"{path}[{place}]")]
        unlike = (place for place, (one, other) in enumerate(zip(*texts, strict=False)) if one != other)
        if (start := next(unlike, 0) - _LEAD_IN) > 0:
            texts = [f"…{text[start:]}" for text in texts]
    return [f"`{path}` is {shorten(texts[0], _LONGEST_SHOWN)}, not {shorten(texts[1], _LONGEST_SHOWN)}"]
