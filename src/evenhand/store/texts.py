"""Typed values as stored JSON, in which a long text is only a reference. The text itself is stored once."""

import json
import re
import sqlite3
from base64 import urlsafe_b64encode
from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple

from evenhand.core.json_output import stored_name
from evenhand.core.text import as_text, well_formed

LONG = 48  # A reference takes 28 characters.
_MARK = "\0"  # A user's text that starts like a reference is stored apart too, so none can be mistaken for one.
_REFERENCE = re.compile(r'"\\u0000(?<!\\"\\u0000)([\w-]{22})"')  # With plain text first, a search can skip.

_SCALARS = {type(None), bool, int, float}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

TextsByHash = dict[str, str]
"""Long texts, each under the hash by which packed JSON refers to it."""


def pack(value: object, texts: TextsByHash) -> str:
    """Adds to `texts` those that the JSON refers to."""
    return _encode(_packed(value, texts))


def _packed(value: Any, texts: TextsByHash) -> Any:
    kind: Any = type(value)
    if kind in _SCALARS or (kind is str and len(value) < LONG and value.isascii() and value[:1] != _MARK):
        return value  # Most values are of these kinds, so they come first.
    if isinstance(value, str):
        value = well_formed(value)
        if len(value) < LONG and not value.startswith(_MARK):
            return value
        key = urlsafe_b64encode(blake2b(value.encode(), digest_size=16).digest())[:22].decode()
        texts[key] = value
        return _MARK + key
    if isinstance(value, (list, tuple)):
        return [_packed(each, texts) for each in value]
    if kind is dict:
        return {str(key): _packed(each, texts) for key, each in value.items()}
    if is_dataclass(value):
        return {
            key: _packed(each, texts)
            for name, key, default in _stored_fields(kind)
            if (each := getattr(value, name)) is not default
        }
    return _packed(json.loads(as_text(value)), texts)


class _StoredField(NamedTuple):
    name: str
    key: str
    left_out_if: object


@cache
def _stored_fields(kind: Any) -> list[_StoredField]:
    """A field is left out only when it is None or empty by default, so a later default cannot change what it was."""
    return [
        _StoredField(each.name, stored_name(each), each.default if each.default in (None, ()) else MISSING)
        for each in fields(kind)
        if each.metadata.get("stored", True)
    ]


def unpack(rows: list[str], read: Callable[[str, list[str]], list[Any]]) -> list[Any]:
    """The JSON of each row, with its texts back in place."""
    pieces = _REFERENCE.split(f"[{','.join(rows)}]")
    keys = pieces[1::2]
    found = read("SELECT hash, text FROM texts WHERE hash IN (SELECT value FROM json_each(?))", [json.dumps(keys)])
    texts = {key: _encode(text) for key, text in found}
    pieces[1::2] = (texts.get(key) or _encode(_MARK + key) for key in keys)
    values: list[Any] = json.loads("".join(pieces))
    return values


def save_texts(connection: sqlite3.Connection, texts: TextsByHash) -> None:
    connection.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", texts.items())


def sweep_texts(connection: sqlite3.Connection) -> None:
    """Delete the texts that nothing refers to any more."""
    connection.execute("CREATE TEMP TABLE kept (hash TEXT PRIMARY KEY) WITHOUT ROWID")
    rows = connection.execute("SELECT data FROM items UNION ALL SELECT coalesce(summary, '') FROM evaluations")
    connection.executemany(
        "INSERT OR IGNORE INTO kept VALUES (?)", ((key,) for (row,) in rows for key in _REFERENCE.findall(row))
    )
    connection.execute("DELETE FROM texts WHERE hash NOT IN kept")
    connection.execute("DROP TABLE kept")
