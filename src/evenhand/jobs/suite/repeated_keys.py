"""Refusing JSON that gives a key twice. A parser keeps the last, so the check in the first would be lost."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.files.source import encoding_of

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_START = re.compile(r"\S")


def check_keys_in_file(path: Path) -> None:
    """Raise `InputError` if a file is JSON or JSON Lines, and an object in it repeats a key."""
    if path.suffix.lower() in _JSON_SUFFIXES and path.is_file():
        text = path.read_text(encoding=encoding_of(path), errors="replace").removeprefix("\ufeff")
        check_keys(text, str(path), by_line=True)


def check_keys(text: str, place: str, *, by_line: bool = False) -> None:
    """Raise `InputError` if an object in some JSON values repeats a key. What is not JSON is left to its reader."""
    repeated: list[str] = []

    def note_repeats(pairs: Sequence[tuple[str, Any]]) -> None:
        repeated.extend(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)

    decoder, end = json.JSONDecoder(object_pairs_hook=note_repeats), 0
    while start := _START.search(text, end):
        try:
            _, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            return
        if repeated:
            line = text.count("\n", 0, start.start()) + 1
            where = f"{place}, in the JSON from line {line}" if by_line else place
            raise InputError(f"{where}: the key {repeated[0]!r} is given twice. Give it once, with all its values.")
