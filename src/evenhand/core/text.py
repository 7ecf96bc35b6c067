"""Users' values as text, and figures as words."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, is_dataclass

from evenhand.core.outcomes import Cost
from evenhand.core.secrets import hide

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def as_text(value: object) -> str:
    """Text stays as it is. Anything else becomes JSON with its real characters."""
    return value if isinstance(value, str) else as_json(value)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=json_form)


def json_form(value: object) -> object:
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
    return convert() if (convert := getattr(value, "tolist", None)) else str(value)


def well_formed(text: str) -> str:
    """Half an emoji cannot be sent or stored, so it becomes U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dollars(cost: Cost) -> str:
    if cost is None:
        return "unknown"
    if 0 < cost < 0.0001:
        return "under $0.0001"
    return f"${cost:,.2f}" if cost == 0 or cost >= 1 else f"${cost:.4f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten(text: str, limit: int) -> str:
    """Fit text on one line of at most `limit` characters. Secrets are hidden first, so none is cut in two."""
    line = " ".join(hide(text).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def excerpt(value: object, limit: int = 2000) -> str:
    """Return the start of a value, with its line breaks and without secrets, and say how much is left out."""
    text = hide(as_text(value))
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text) - limit:,} more characters]"


def printable(text: str) -> str:
    """Return text without secrets, or characters that steer a terminal, reverse what follows or break XML."""
    return _CONTROL.sub("\ufffd", hide(text).replace("\r\n", "\n"))


def listed(names: Iterable[str], most: int = 6, longest: int = 60) -> str:
    names = [shorten(name, longest) for name in names]
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(as_text(parts).encode(errors="replace")).hexdigest()[:8]
