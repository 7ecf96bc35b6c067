"""The images in the records. Each is stored once, under its digest, however many items and conversations hold it."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing

from evenhand.core.errors import EvenhandError, StoreError
from evenhand.core.images import MARK_START, Image, ImageFinder, digests_in
from evenhand.store.database import Database

_DESCRIBE = "SELECT digest, media_type, size, width, height, url FROM images"


def save_images(connection: sqlite3.Connection, images: Iterable[Image]) -> None:
    """Store the images that are not stored yet, one at a time, so that only one is ever in memory."""
    for image in images:
        if connection.execute("SELECT 1 FROM images WHERE digest = ?", [image.digest]).fetchone():
            continue
        try:
            data = image.read()
        except EvenhandError:  # Its file has gone since it was checked. The verdicts must still be stored.
            continue
        row = (image.digest, image.media_type, image.size, image.width, image.height, image.url, data)
        connection.execute("INSERT INTO images VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def find_images(database: Database, digests: Iterable[str]) -> dict[str, Image]:
    """Return those of these images that are stored, by digest. Their bytes can be read even once it is closed."""
    wanted = json.dumps(list(digests))
    rows = database.read(f"{_DESCRIBE} WHERE digest IN (SELECT value FROM json_each(?))", [wanted])
    return {row["digest"]: _stored_image(database, row) for row in rows}


def image_finder(database: Database) -> ImageFinder:
    """Return a function that finds any stored image, even once the database is closed."""

    def find(digest: str) -> Image | None:
        with closing(database.reopened()) as records:
            return find_images(records, [digest]).get(digest)

    return find


def _stored_image(database: Database, row: sqlite3.Row) -> Image:
    def read() -> bytes:
        with closing(database.reopened()) as records:
            found = records.read("SELECT data FROM images WHERE digest = ?", [row["digest"]])
        if not found:
            raise StoreError(f"An image has been deleted from {database.path}, with its run.")
        return bytes(found[0]["data"])

    return Image(**dict(row), read=read)


def sweep_images(connection: sqlite3.Connection, in_items: set[str]) -> None:
    """Delete the images that neither an item nor a conversation holds. `in_items` has the digests that items hold."""
    kept = set(in_items)
    for (text,) in connection.execute("SELECT text FROM turns WHERE instr(text, ?)", [MARK_START]):
        kept.update(digests_in(text))
    connection.execute(
        "DELETE FROM images WHERE digest NOT IN (SELECT value FROM json_each(?))", [json.dumps(list(kept))]
    )
