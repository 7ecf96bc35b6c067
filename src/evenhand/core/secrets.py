"""The secrets of this process, and the one way in which they are kept out of what is stored, shown or sent.

A secret is a credential of any provider made so far, or the value of an environment variable that is named like one.
`hide` replaces each with a marker. Cases, results, traces and errors call it as they are made, so nothing after that
point needs to know of secrets. `reveal` puts them back for the user's own code, which may be looking for a leak.

A marker ends in a digest of its secret. So texts with different keys stay different, and an output that is read back
from the records can be revealed by any process that has the same key.

A variable in a service's request may be no secret, and its value may be anywhere in the cases. So it gets a marker only
where a reply echoes it, and is revealed and hidden again only inside `showing_variables`.
"""

import copy
import hashlib
import json
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

T = TypeVar("T")

SHORT = 8  # Anything shorter may well be an ordinary word.
_LONG = 16
_EMPTY = ()
_MARKER_TEMPLATE = "[real credential {} hidden by evenhand]"
_MARKER_START = "[real credential "
_MARKER = re.compile(r"\[real credential [0-9a-f]{8} hidden by evenhand\]")
_VARIABLE_MARKER = re.compile(r"\$\{(?P<name>[^{}]+)\}#[0-9a-f]{8}")
_shown: ContextVar[dict[str, str] | None] = ContextVar("shown", default=None)
"""Inside `showing_variables`, the marker for each spelling of the values that have been revealed."""

# OPENAI_API_KEY and PGPASSWORD surely hold a credential. STRIPE_KEY and TOKEN_2 may, and KEY_FILE and SORT_KEY do not.
_SURE_NAME = re.compile(r"((API|ACCESS|SECRET|PRIVATE)_?KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|_PWD)$", re.IGNORECASE)
_LIKELY_NAME = re.compile(r"(KEYS?|TOKENS?|SECRETS?|PASSWORDS?|CREDENTIALS?|AUTH|AUTHORIZATION|_PAT)(_|$)", re.I)
_OTHER_NAME = re.compile(
    r"_(URL|URI|HOST|ENDPOINT|FILE|PATH|DIR|NAME|MODEL|TYPE|HEADER|PREFIX|USER|EMAIL)$"
    r"|(CACHE|SORT|PARTITION|ROUTING|PROJECT|OBJECT)_KEY$",
    re.IGNORECASE,
)
_WORD = re.compile(r"[A-Z]?[a-z]{1,24}|[A-Z]{1,24}")
_NUMBER = re.compile(r"[+-]?[\d_.,]+(e[+-]?\d+|[a-z]{1,2})?", re.IGNORECASE)
_PATH = re.compile(r"(~|\.{0,2}|[A-Za-z]:)[/\\].*|\w+://.*|.*\.(json|pem|key|txt|csv|ya?ml|env|p12)")
_BASE64 = re.compile(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[A-Za-z0-9+/]{32,}=*")
_TOKEN = re.compile(r"[\w.+/=~:-]+", re.ASCII)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def hide(value: T) -> T:
    """Return the value with a marker in place of each secret, however deep. A value with none is returned itself.

    Call it before a text is shortened, because part of a secret cannot be recognised.
    """
    if value is None or (isinstance(value, str) and len(value) < SHORT and not _shown.get()):
        return value
    if not (_known.current() or _shown.get()):
        return value
    return _with_texts_changed(value, _hide_in_text)


def hide_fields(record: object, names: Iterable[str]) -> None:
    """Hide the secrets in these fields of a frozen dataclass. It is meant for `__post_init__`."""
    if not (_known.current() or _shown.get()):
        return
    for name in names:
        value = getattr(record, name)
        if value is None or type(value) is int or value is _EMPTY:  # Most are, and this runs for every row.
            continue
        hidden = _hide_in_text(value) if type(value) is str else _with_texts_changed(value, _hide_in_text)
        if hidden is not value:
            object.__setattr__(record, name, hidden)


def safe_cause(error: Exception) -> Exception:
    """Return the error to give as a cause: itself or, if its traceback quotes a secret, that text with it hidden."""
    import traceback

    printed = "".join(traceback.format_exception(error))
    return error if hide(printed) == printed else RuntimeError(hide(printed))


def reveal(value: T) -> T:
    """Return the value with the secrets back in place of their markers. Only the user's own code may be given it.

    A marker stays if this process does not know its secret, as after a key is rotated.
    """
    if not _known.current() and _shown.get() is None:
        return value
    return _with_texts_changed(value, _reveal_in_text)


@contextmanager
def showing_variables() -> Iterator[None]:
    """Have `reveal` put back the values of variables too, and `hide` take those same values out again.

    Code that checks a reply runs in such a block. Whatever it passes on, such as its reason, is hidden before it ends.
    """
    token = _shown.set(dict(_shown.get() or {}))
    try:
        yield
    finally:
        _shown.reset(token)


def variable_marker(name: str, value: str | int) -> str:
    """Return what stands for one spelling of a variable's value, or for that value as a number."""
    return f"${{{name}}}#{_digest(value if isinstance(value, str) else f'the number {value}')}"


def without_variables(text: str, markers: Mapping[str, str]) -> str:
    """Return a text with the marker for each of these spellings in its place. The longest is found first."""
    found = sorted((spelling for spelling in markers if spelling in text), key=len, reverse=True)
    return re.sub("|".join(map(_pattern_for, found)), lambda match: markers[match[0]], text) if found else text


def _pattern_for(spelling: str) -> str:
    """A short number, such as a PIN, is not looked for inside a longer one."""
    if len(spelling) < SHORT and spelling.isdecimal():
        return rf"(?<!\d){spelling}(?!\d)"
    return re.escape(spelling)


def has_markers(value: object) -> bool:
    """Return whether a secret, or a variable's value, is hidden anywhere in a value."""
    return bool(_markers_in(value))


def has_hidden_credential(value: object) -> bool:
    """Return whether a secret is hidden anywhere in a value, or a variable that is named like one."""
    variables = map(_VARIABLE_MARKER.fullmatch, _markers_in(value))
    return any(each is None or _is_named_like_a_secret(each["name"]) for each in variables)


def credentials_hidden_in(value: object) -> set[str]:
    """Return the name of the variable behind each credential that is hidden in a value, or "" if none has it."""
    names = set()
    for marker in _markers_in(value):
        if not (variable := _VARIABLE_MARKER.fullmatch(marker)):
            names.add(_variable_holding(_MARKER.sub(_secret_behind, marker)))
        elif _is_named_like_a_secret(variable["name"]):
            names.add(variable["name"])
    return names


def credentials_named_in(error: str) -> set[str]:
    """Return the variables that are named like a secret and stand in a service's error, where a marker is `${NAME}`."""
    return {name for name in re.findall(r"\$\{(\w+)\}", error) if name in os.environ and _is_named_like_a_secret(name)}


def _variable_holding(spelling: str) -> str:
    for name, value in sorted(os.environ.items()):
        if any(spelling in spellings_of(each) for each in (value.strip(), *secrets_in_variable(name, value))):
            return name
    return ""


def can_be_revealed(value: object) -> bool:
    """Return whether this process knows what every marker in a value stands for."""
    with showing_variables():
        return not _markers_in(reveal(value))


def secrets_behind(value: object) -> list[str]:
    """Return the keys that the markers in a value stand for, so that another process of the job can reveal them."""
    return [_hidden_here[marker] for marker in _markers_in(value) if marker in _hidden_here]


def add_secrets(credentials: Iterable[str | None]) -> None:
    """Hide these credentials from now on, apart from any that could be ordinary text, such as "not-needed"."""
    _known.add(each for each in credentials if each and _is_distinctive(each, surely_a_credential=True))


def could_stand_for(hidden: str, text: str) -> bool:
    """Return whether `hidden` could be `text` with markers in it, even markers whose secrets are not known here."""
    if _MARKER_START not in hidden:
        return hidden == text
    pattern = rf"(?:{_MARKER.pattern}|\S+?)".join(map(re.escape, _MARKER.split(hidden)))
    return re.fullmatch(pattern, text) is not None


@lru_cache(maxsize=256)
def spellings_of(secret: str) -> frozenset[str]:
    """Return a secret as it is, and as it would appear in a URL, in JSON and in a Python repr."""
    in_json = json.dumps(secret)[1:-1]
    in_urls = {quote(secret, safe=safe, errors="replace") for safe in ("", "/")}
    return frozenset({secret, *in_urls, in_json, in_json.replace("/", r"\/"), repr(secret)[1:-1]})


def secrets_in_variable(name: str, value: str) -> list[str]:
    """Return the secrets that an environment variable holds: its value, the keys that it lists, or a URL's password."""
    passwords = map(unquote, _URL_PASSWORD.findall(value))
    found = [each for each in passwords if _is_distinctive(each, surely_a_credential=True)]
    sure = bool(_SURE_NAME.search(name))
    if not _is_named_like_a_secret(name):
        return found
    if _is_distinctive(value.strip(), surely_a_credential=sure):
        found.append(value.strip())
    return found + [part for part in re.split(r"[\s,;]+", value) if _is_distinctive(part, surely_a_credential=False)]


def _is_named_like_a_secret(name: str) -> bool:
    return bool(_SURE_NAME.search(name) or _LIKELY_NAME.search(name)) and not _OTHER_NAME.search(name)


def _is_distinctive(value: str, *, surely_a_credential: bool) -> bool:
    """Return whether a value could not be an ordinary word, number or path. Hiding one of those would garble cases."""
    if len(value) < SHORT or _WORD.fullmatch(value):
        return False
    if _NUMBER.fullmatch(value):  # ADMIN_PASSWORD may be all digits. MAX_TOKENS is a quantity.
        return surely_a_credential and value.isdecimal()
    if _PATH.fullmatch(value) and not _BASE64.fullmatch(value):  # One random key in 64 starts with a slash.
        return False
    has_letter = any(map(str.isalpha, value))
    has_digit = any(map(str.isdigit, value))
    is_long_token = len(value) >= _LONG and _TOKEN.fullmatch(value) is not None
    if surely_a_credential:
        return has_letter and (has_digit or is_long_token)
    return has_letter and has_digit and is_long_token


class _KnownSecrets:
    """Every spelling of every secret seen so far. None is forgotten: a key that left the environment still works."""

    def __init__(self) -> None:
        self.spellings: tuple[str, ...] = ()
        """Longest first, so that a secret which contains another is hidden whole."""
        self._secrets: set[str] = set()
        self._environment: Mapping[Any, Any] = {}
        self._lock = threading.Lock()
        if hasattr(os, "register_at_fork"):  # Another thread may hold the lock at the moment of a fork.
            os.register_at_fork(after_in_child=self._renew_lock)

    def current(self) -> tuple[str, ...]:
        """Return the spellings, after taking in any change to the environment, such as a late `load_dotenv()`."""
        # This runs for every row. Comparing the dictionary inside `os.environ` spares decoding each variable.
        environment = getattr(os.environ, "_data", os.environ)
        if environment != self._environment:
            seen = dict(environment)
            variables = [(os.fsdecode(name), os.fsdecode(value)) for name, value in seen.items()]
            self.add(secret for name, value in variables for secret in secrets_in_variable(name, value))
            self._environment = seen
        return self.spellings

    def add(self, secrets: Iterable[str]) -> None:
        new = set(secrets) - self._secrets
        if not new:
            return
        with self._lock:
            spellings = set(self.spellings).union(*map(spellings_of, new))
            self.spellings = tuple(sorted(spellings, key=lambda spelling: (-len(spelling), spelling)))
            self._secrets = self._secrets | new

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()


_known = _KnownSecrets()
_hidden_here: dict[str, str] = {}
"""The secret behind each marker that this process has written, which spares working out every other marker."""


@cache
def _digest(spelling: str) -> str:
    # A slow digest, because a report that holds a marker must not help anyone to guess a weak password.
    return hashlib.pbkdf2_hmac("sha256", spelling.encode(errors="replace"), b"evenhand", 50_000).hex()[:8]


def _marker_for(spelling: str) -> str:
    return _MARKER_TEMPLATE.format(_digest(spelling))


def _markers_in(value: object) -> set[str]:
    markers = set[str]()

    def gather(text: str) -> str:
        markers.update(match[0] for pattern in (_MARKER, _VARIABLE_MARKER) for match in pattern.finditer(text))
        return text

    _with_texts_changed(value, gather)
    return markers


def _hide_in_text(text: str) -> str:
    if len(text) >= SHORT:
        for spelling in _known.spellings:
            if spelling in text:
                text = text.replace(spelling, _marker_for(spelling))
                _hidden_here[_marker_for(spelling)] = spelling
    if shown := _shown.get():
        text = without_variables(text, shown)
    return text


def _reveal_in_text(text: str) -> Any:
    if "${" in text and (shown := _shown.get()) is not None:
        if whole := _VARIABLE_MARKER.fullmatch(text):
            return _value_behind(whole, shown)  # It may be a number.
        text = _VARIABLE_MARKER.sub(lambda match: str(_value_behind(match, shown)), text)
    return _MARKER.sub(_secret_behind, text) if _MARKER_START in text else text


def _value_behind(match: re.Match[str], shown: dict[str, str]) -> str | int:
    """Return the value that a variable's marker stands for, or the marker if the variable is unset or has changed."""
    name = match["name"]
    value = os.environ.get(name, "").strip()
    markers = {spelling: variable_marker(name, spelling) for spelling in spellings_of(value) if spelling}
    forms: list[str | int] = [*markers, int(value)] if value.isdecimal() else [*markers]
    for form in forms:
        if variable_marker(name, form) == match[0]:
            shown |= markers
            return form
    return match[0]


def _secret_behind(match: re.Match[str]) -> str:
    marker = match[0]
    if marker in _hidden_here:
        return _hidden_here[marker]
    return next((spelling for spelling in _known.spellings if _marker_for(spelling) == marker), marker)


def _with_texts_changed(value: T, change: Callable[[str], str]) -> T:
    try:
        return cast(T, _changed(value, change))
    except RecursionError:  # It contains itself, so it will be refused before it can be stored or sent.
        return value


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy, of the same type where possible, with `change` applied to each text; or the value, if none is."""
    if isinstance(value, str):
        return change(value)
    if type(value) is dict:  # Ahead of the slower checks, as every case has one.
        return _changed_mapping(value, change)
    if value is None or isinstance(value, (int, float, bytes, type)):
        return value
    if isinstance(value, (list, tuple, set, frozenset)):
        return _changed_collection(value, change)
    if isinstance(value, Mapping):
        return _changed_mapping(value, change)
    if is_dataclass(value):
        return _changed_dataclass(value, change)
    if hasattr(type(value), "model_copy"):  # A pydantic model, such as an SDK's reply.
        attributes = dict(value)
        changed = _changed_mapping(attributes, change)
        return value if changed is attributes else value.model_copy(update=changed)
    return _changed_object(value, change)


def _changed_collection(values: Any, change: Callable[[str], str]) -> Any:
    items = []
    same = True
    for item in values:
        items.append(_changed(item, change))
        same = same and items[-1] is item
    if same:
        return values
    if hasattr(values, "_make"):  # A named tuple.
        return values._make(items)
    return next(kind for kind in (list, tuple, set, frozenset) if isinstance(values, kind))(items)


def _changed_mapping(mapping: Mapping[Any, Any], change: Callable[[str], str]) -> Mapping[Any, Any]:
    items = {}
    same = True
    for key, value in mapping.items():
        new_key = change(key) if isinstance(key, str) else key
        items[new_key] = new_value = _changed(value, change)
        same = same and new_key is key and new_value is value
    return mapping if same else items


def _changed_dataclass(record: Any, change: Callable[[str], str]) -> Any:
    result = record
    kind: Any = type(record)
    for name in _field_names(kind):
        value = getattr(record, name, None)
        changed = None if value is None else _changed(value, change)
        if changed is not value:
            if result is record:
                result = copy.copy(record)  # Unlike `replace`, it does not run `__post_init__`, which would hide again.
            object.__setattr__(result, name, changed)
    return result


@lru_cache(maxsize=256)
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


def _changed_object(value: Any, change: Callable[[str], str]) -> Any:
    """Any other object is stored as its data or its text. If that holds a secret, it takes the object's place."""
    with suppress(Exception):  # An object that cannot give either cannot leak either.
        if hasattr(value, "model_dump"):
            form = value.model_dump(mode="json")
        elif hasattr(value, "tolist"):
            form = value.tolist()
        else:
            form = str(value)
        changed = _changed(form, change)
        if changed is not form:
            return changed
    return value
