"""Finding the credentials in a provider's options, and telling them from the values that only route a request.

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
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from evenhand.core.errors import SettingsError
from evenhand.core.secrets import SHORT, spellings_of

HIDDEN = "[hidden]"
_SECRET = re.compile(
    r"(key|token|auth|authorization|password|cookie|signature|credentials?)$|secret|^(sig|code)$", re.IGNORECASE
)
_ROUTING = re.compile(r"virtual|rout|model|tenant|cache|partition|shard", re.IGNORECASE)


@lru_cache(maxsize=256)
def is_credential(name: str) -> bool:
    """Return whether a header, a query parameter or a field of the body with this name holds a credential.

    A gateway's virtual key does not count as one, because it chooses the model.
    """
    return bool(_SECRET.search(name)) and not _ROUTING.search(name)


def without_credentials(values: Any) -> Any:
    """Return nested options with their credentials removed, so that the cache key survives a change of API key."""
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
    """Yield every credential, both whole and without its scheme, and any other word that looks like one."""
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from secrets_in(value)
        elif isinstance(value, str) and value.strip():
            if _SECRET.search(name):
                yield from (value, value.split()[-1])
            yield from filter(_looks_secret, re.split(r"""[\s;,="'{}]+""", value))


def redact(text: str, secrets: Iterable[str]) -> str:
    """Replace each secret in the text with "[hidden]". A short secret is replaced only where it is a whole word."""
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
    """The URL to send requests to, without its login and its query."""
    shown: str
    """The same URL for messages and records, with each part of the path that may be secret replaced."""
    query: dict[str, str] = field(default_factory=dict)
    login: str | None = None
    """The URL's user name and password, as the value of an Authorization header."""
    secrets: tuple[str, ...] = ()
    """Everything in the URL that could be secret, such as a long word in its path."""
    password: str | None = None
    """The login's password. If the login has none, this is the user name, which is then a token."""

    @classmethod
    def of(cls, base_url: str) -> "Address":
        """Parse a base URL, or raise a `SettingsError` that does not repeat it."""
        with suppress(ValueError):
            parts = urlsplit(base_url.strip())
            if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
                return cls._from_parts(parts)
        raise SettingsError("A base URL must look like http://localhost:8000/v1.")

    @classmethod
    def _from_parts(cls, parts: SplitResult) -> "Address":
        host_and_port = parts.netloc.rpartition("@")[2]
        origin = f"{parts.scheme}://{host_and_port}"
        path = parts.path.rstrip("/")
        segments = path.split("/")
        shown_path = "/".join(_stand_in(segment) if _looks_secret(segment) else segment for segment in segments)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        secrets = [*filter(_looks_secret, segments), *secrets_in(query)]

        user = unquote(parts.username or "")
        password = unquote(parts.password or "")
        login = None
        if user or password:
            encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
            login = f"Basic {encoded}"
            secrets += [encoded, password or user]
            if _looks_secret(user):
                secrets.append(user)
        return cls(
            url=origin + path,
            shown=origin + shown_path,
            query=query,
            login=login,
            secrets=tuple(secrets),
            password=password or user or None,
        )

    @property
    def host(self) -> str:
        """The host's name, without the port."""
        return urlsplit(self.url).hostname or ""


def _looks_secret(word: str) -> bool:
    if len(word) >= 2 * SHORT:
        return True
    if len(word) < SHORT or word.isalpha():
        return False
    return bool(re.search(r"\d|key|token|secret|pass", word, re.IGNORECASE))


def _stand_in(segment: str) -> str:
    """Return the text that is shown in place of a segment of a path.

    It holds a short hash, because the segment may be an account's id, and two accounts must stay apart.
    """
    return f"[hidden-{hashlib.sha256(segment.encode()).hexdigest()[:6]}]"
