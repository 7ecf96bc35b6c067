"""Telling a credential from a value that only routes a request, and hiding it."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from evenhand.core.errors import SettingsError

SHORT = 8  # Anything shorter may well be an ordinary word.
HIDDEN = "[hidden]"
_SECRET = re.compile(
    r"(key|token|auth|authorization|password|cookie|signature|credentials?)$|secret|^(sig|code)$", re.IGNORECASE
)
_ROUTING = re.compile(r"virtual|rout|model|tenant|cache|partition|shard", re.IGNORECASE)


@lru_cache(maxsize=256)
def is_credential(name: str) -> bool:
    """Of a header, a query's parameter or a body's field. A gateway's virtual key chooses the model, so it is not."""
    return bool(_SECRET.search(name)) and not _ROUTING.search(name)


def without_credentials(values: Any) -> Any:
    """What is left can change a reply, and stays the same when a key is rotated."""
    if not isinstance(values, Mapping):
        return values
    return {
        name: without_credentials(value)
        for name, value in values.items()
        if not (isinstance(value, str) and is_credential(name))
    }


def secrets_in(values: Mapping[str, Any]) -> Iterator[str]:
    """Every credential, whole and without its scheme, and any word that looks like one."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from secrets_in(value)
        elif isinstance(value, str) and value.strip():
            if _SECRET.search(name):
                yield from (value, value.split()[-1])
            yield from filter(_looks_secret, re.split(r"""[\s;,="'{}]+""", value))


def redact(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        if len(secret) < SHORT:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, text)
        else:
            for spelling in _spellings(secret):
                text = text.replace(spelling, HIDDEN)
    return text


@dataclass(frozen=True, repr=False)
class Address:
    """A base URL, taken apart so that what may be secret in it is sent but never shown."""

    url: str
    """Without its login and its query."""
    shown: str
    query: dict[str, str] = field(default_factory=dict)
    login: str | None = None
    """The value of an Authorization header."""
    secrets: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: str) -> "Address":
        with suppress(ValueError):
            parts = urlsplit(given.strip())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                origin, path = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.path.rstrip("/")
                query = dict(parse_qsl(parts.query, keep_blank_values=True))
                secrets = [*filter(_looks_secret, path.split("/")), *secrets_in(query)]
                shown = "/".join(_stand_in(part) if _looks_secret(part) else part for part in path.split("/"))
                login = None
                if parts.username or parts.password:
                    user, password = unquote(parts.username or ""), unquote(parts.password or "")
                    login = base64.b64encode(f"{user}:{password}".encode()).decode()
                    secrets += [login, password or user, *filter(_looks_secret, [user])]
                return cls(origin + path, origin + shown, query, login and f"Basic {login}", tuple(secrets))
        raise SettingsError("A base URL must look like http://localhost:8000/v1.")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""


def _looks_secret(word: str) -> bool:
    if len(word) < SHORT or word.isalpha():
        return len(word) >= 2 * SHORT
    return len(word) >= 2 * SHORT or bool(re.search(r"\d|key|token|secret|pass", word, re.IGNORECASE))


def _stand_in(part: str) -> str:
    """A token in a path cannot be told from an account's id, so two of them must stay apart."""
    return f"[hidden-{hashlib.sha256(part.encode()).hexdigest()[:6]}]"


@lru_cache(maxsize=256)
def _spellings(secret: str) -> frozenset[str]:
    escaped = json.dumps(secret)[1:-1]
    return frozenset({secret, quote(secret, safe=""), quote(secret), escaped, escaped.replace("/", r"\/")})
