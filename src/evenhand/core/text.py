"""Turning users' values, counts and costs into text for prompts, messages and reports."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass
from unicodedata import normalize

from evenhand.core.images import without_images
from evenhand.core.outcomes import Cost
from evenhand.core.secrets import hide

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def as_text(value: object) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else as_json(value)


def as_json(value: object) -> str:
    """Return any value as JSON, without escaping the characters outside ASCII."""
    return json.dumps(value, ensure_ascii=False, default=json_form)


def json_form(value: object) -> object:
    """Return a stand-in that JSON can hold for a value that it cannot. The last resort is `str(value)`."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # A set's own order changes between processes, and would miss the cache.
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, bytes):
        return f"<{counted(len(value), 'byte')}>"
    if dump := getattr(value, "model_dump", None):
        return dump(mode="json")
    if to_list := getattr(value, "tolist", None):
        return to_list()
    return str(value)


def well_formed(text: str) -> str:
    """Replace each lone surrogate, such as half an emoji, with U+FFFD. It could be neither sent nor stored."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def join_pieces(pieces: Iterable[str]) -> str:
    """Join the pieces of a text. One that JavaScript has cut may end with half an emoji, which the next completes."""
    text = "".join(pieces)
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def caseless(text: str) -> str:
    """Return a form that is equal for texts that differ only in letter case, or in how their accents are encoded."""
    return text.lower() if text.isascii() else normalize("NFC", normalize("NFD", text).casefold())


def dollars(cost: Cost) -> str:
    """Format a cost in dollars, with four decimals when it is under one dollar."""
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:,.2f}" if cost == 0 or cost >= 1 else f"${cost:.4f}"


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 call" and "1,200 calls"."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def commonest_causes(causes: Counter[str], most: int) -> dict[str, int]:
    """Return the commonest causes with their counts, and then the rest as one, so that the counts add up."""
    shown = dict(causes.most_common(most))
    rest = causes.total() - sum(shown.values())
    return shown | {"Other causes.": rest} if rest else shown


def shorten(text: str, limit: int) -> str:
    """Fit text on one line of at most `limit` characters. Secrets are hidden first, so none is cut in two."""
    line = " ".join(without_images(hide(text)).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def excerpt(value: object, limit: int = 2000) -> str:
    """Return the start of a value, with its line breaks and without secrets, and say how much is left out."""
    text = without_images(hide(as_text(value)))
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def printable(text: str) -> str:
    """Return text without secrets, or characters that steer a terminal, reverse what follows or break XML."""
    return _CONTROL.sub("\ufffd", hide(text).replace("\r\n", "\n"))


def listed(names: Iterable[str], most: int = 6, longest: int = 60) -> str:
    """Join names for a sentence, as in "a, b and c".

    Each name is cut to `longest` characters. Of more than `most` names, the last ones are only counted.
    """
    shown = [shorten(name, longest) for name in names]
    if len(shown) > most:
        left_out = len(shown) - most + 1
        shown = [*shown[: most - 1], f"{left_out:,} more"]
    halves = [", ".join(shown[:-1]), *shown[-1:]]
    return " and ".join(half for half in halves if half)


def fingerprint(*parts: object) -> str:
    """Return a hash of the values in eight hexadecimal digits. It is stored, so it must never change."""
    return hashlib.sha256(as_text(parts).encode(errors="replace")).hexdigest()[:8]
