"""The credentials in a provider's options, told apart from the values that only route a request.

`redact` is for a server's echo of a request. It is stricter than `core.secrets`, which must leave cases readable.
"""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from evenhand.core.errors import SettingsError
from evenhand.core.secrets import SHORT, spellings_of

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


def credentials_in(values: Mapping[str, Any]) -> Iterator[str]:
    """Yield the values that are named as credentials: each without its scheme, and each cookie's value."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from credentials_in(value)
        elif isinstance(value, str) and value.strip() and is_credential(name):
            if name.lower() == "cookie":
                yield from (cookie.partition("=")[2].strip() for cookie in value.split(";"))
            else:
                yield value.split()[-1]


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
            for spelling in spellings_of(secret):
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
    """All that could be secret in it, such as a long word in its path."""
    password: str | None = None
    """That of the login or, if the login has none, the user's name, which is then a token."""

    @classmethod
    def of(cls, given: str) -> "Address":
        with suppress(ValueError):
            parts = urlsplit(given.strip())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                origin, path = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", parts.path.rstrip("/")
                query = dict(parse_qsl(parts.query, keep_blank_values=True))
                secrets = [*filter(_looks_secret, path.split("/")), *secrets_in(query)]
                shown = "/".join(_stand_in(part) if _looks_secret(part) else part for part in path.split("/"))
                user, password = unquote(parts.username or ""), unquote(parts.password or "")
                login = None
                if user or password:
                    login = base64.b64encode(f"{user}:{password}".encode()).decode()
                    secrets += [login, password or user, *filter(_looks_secret, [user])]
                return cls(
                    url=origin + path,
                    shown=origin + shown,
                    query=query,
                    login=login and f"Basic {login}",
                    secrets=tuple(secrets),
                    password=password or user or None,
                )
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
