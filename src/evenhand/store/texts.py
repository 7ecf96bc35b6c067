"""Typed values as stored JSON, in which a long text or an image is only a reference, and is stored once."""

import json
import re
import sqlite3
from base64 import urlsafe_b64encode
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from hashlib import blake2b
from typing import Any, NamedTuple

from evenhand.core.images import Image
from evenhand.core.json_output import stored_name
from evenhand.core.text import as_text, well_formed
from evenhand.store.database import Database
from evenhand.store.images import find_images, save_images, sweep_images

LONG = 48  # A reference takes 28 characters.
_MARK = "\0"  # A user's text that starts like a reference is stored apart too, so none can be mistaken for one.
_REFERENCE = re.compile(r'"\\u0000(?<!\\"\\u0000)([\w-]{22})"')  # With plain text first, a search can skip.
_IMAGE_KEY = "\0image"
_IMAGE_REFERENCE = re.compile(r'\{"\\u0000image":"([0-9a-f]+)"\}')

_ALL_PACKED = "SELECT data FROM items UNION ALL SELECT coalesce(summary, '') FROM evaluations"

_SCALARS = {type(None), bool, int, float}
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(slots=True)
class Referenced:
    """The long texts and the images that packed JSON refers to, each under its hash."""

    texts: dict[str, str] = field(default_factory=dict)
    images: dict[str, Image] = field(default_factory=dict)

    def save(self, connection: sqlite3.Connection) -> None:
        """Store those that are not stored yet."""
        connection.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", self.texts.items())
        save_images(connection, self.images.values())


def pack(value: object, referenced: Referenced) -> str:
    """Return a value as JSON, and add to `referenced` what that refers to."""
    return _encode(_packed(value, referenced))


def _packed(value: Any, referenced: Referenced) -> Any:
    kind: Any = type(value)
    if kind in _SCALARS or (kind is str and len(value) < LONG and value.isascii() and value[:1] != _MARK):
        return value  # Most values are of these kinds, so they come first.
    if isinstance(value, str):
        value = well_formed(value)
        if len(value) < LONG and not value.startswith(_MARK):
            return value
        key = text_key(value)
        referenced.texts[key] = value
        return _MARK + key
    if isinstance(value, (list, tuple)):
        return [_packed(each, referenced) for each in value]
    if kind is dict:
        return {str(key): _packed(each, referenced) for key, each in value.items()}
    if kind is Image:
        referenced.images[value.digest] = value
        return {_IMAGE_KEY: value.digest}
    if is_dataclass(value):
        return {
            key: _packed(each, referenced)
            for name, key, default in _stored_fields(kind)
            if (each := getattr(value, name)) is not default
        }
    return _packed(json.loads(as_text(value)), referenced)


def text_key(text: str) -> str:
    """Return the hash under which a text is stored."""
    return urlsafe_b64encode(blake2b(text.encode(), digest_size=16).digest())[:22].decode()


def text_references(packed: str) -> list[str]:
    """Return the key of each text that packed JSON refers to, with any repeats."""
    return _REFERENCE.findall(packed)


def image_references(packed: str) -> list[str]:
    """Return the digest of each image that packed JSON refers to, with any repeats."""
    return _IMAGE_REFERENCE.findall(packed)


def with_reference(packed: str, old_key: str, new_key: str) -> str:
    """Return packed JSON that refers to one text in place of another."""
    return packed.replace(_encode(_MARK + old_key), _encode(_MARK + new_key))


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


def unpack(rows: list[str], database: Database) -> list[Any]:
    """Return the JSON of each row, with its texts and images back in place."""
    packed = f"[{','.join(rows)}]"
    pieces = _REFERENCE.split(packed)
    keys = pieces[1::2]
    sql = "SELECT hash, text FROM texts WHERE hash IN (SELECT value FROM json_each(?))"
    texts = {key: _encode(text) for key, text in database.read(sql, [json.dumps(keys)])}
    pieces[1::2] = (texts.get(key) or _encode(_MARK + key) for key in keys)
    digests = _IMAGE_REFERENCE.findall(packed)
    images = find_images(database, digests) if digests else {}

    def with_image(data: dict[str, Any]) -> Any:
        """An image that could not be stored is None."""
        return images.get(str(data[_IMAGE_KEY])) if _IMAGE_KEY in data else data

    values: list[Any] = json.loads("".join(pieces), object_hook=with_image if digests else None)
    return values


def sweep_texts(connection: sqlite3.Connection) -> None:
    """Delete the texts and the images that nothing refers to any more."""
    connection.execute("CREATE TEMP TABLE kept (hash TEXT PRIMARY KEY) WITHOUT ROWID")
    rows = connection.execute(_ALL_PACKED)
    connection.executemany(
        "INSERT OR IGNORE INTO kept VALUES (?)", ((key,) for (row,) in rows for key in _REFERENCE.findall(row))
    )
    connection.execute("DELETE FROM texts WHERE hash NOT IN kept")
    connection.execute("DROP TABLE kept")
    sweep_unused_images(connection)


def sweep_unused_images(connection: sqlite3.Connection) -> None:
    """Delete the images that nothing refers to any more."""
    if connection.execute("SELECT 1 FROM images").fetchone():
        rows = connection.execute(_ALL_PACKED)
        sweep_images(connection, {digest for (row,) in rows for digest in _IMAGE_REFERENCE.findall(row)})
