"""Opening an image from a path, a data URL, an https URL or bytes, by the rules for where it came from."""

import base64
import binascii
import io
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.images import Image, digest_of
from evenhand.core.secrets import hide, reveal
from evenhand.core.text import listed, shorten
from evenhand.data.images.checks import (
    MAX_BYTES,
    MOST_REMEMBERED,
    TOO_LARGE,
    checked_image,
    looks_like_image,
    not_an_image,
)

DATA_URL = re.compile(r"\s*data:(?P<type>[\w.+-]+/[\w.+-]+)?(;[\w.+-]+=[\w.+-]+)*;base64,", re.IGNORECASE)
"""The start of a data URL, as far as its base64."""
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
_NOT_IMAGE_SUFFIXES = (".pdf", ".mp3", ".wav", ".m4a", ".ogg", ".flac", ".mp4", ".mov", ".webm")
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


class Spool:
    """A temporary file for the images that were inside a source, so that a job holds none of them in memory."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._offsets: dict[str, int] = {}
        self._lock = threading.Lock()

    def keep(self, digest: str, data: bytes) -> Callable[[], bytes]:
        """Write an image's bytes unless they are here already, and return a function that reads them."""
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            if digest not in self._offsets:
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(data)
                self._offsets[digest] = offset
        size = len(data)
        return lambda: self._read(digest, size)

    def _read(self, digest: str, size: int) -> bytes:
        assert self._file is not None
        with self._lock:
            self._file.seek(self._offsets[digest])
            return self._file.read(size)


@dataclass(frozen=True, kw_only=True)
class ImageOpener:
    """The rules by which the images of one source are opened. By default no path is."""

    folders: Sequence[Path] = ()
    """Where a relative path is looked for, in order. Unless `anywhere` is set, a path must lead into one of them."""
    anywhere: bool = False
    """Whether the paths are the caller's own, and not a file's or a model's."""
    spool: Spool | None = None
    """Where to keep the bytes that have no file of their own. Without one, they stay in memory."""
    advice: str | None = None
    """What to do about a path that is not in the `folders`. By default, it is to name another folder."""

    def open(self, source: object) -> Image:
        """Return a checked image, or raise an `InputError` that names it and says what is wrong."""
        try:
            return self._open(source)
        except InputError as error:
            raise InputError(f"{describe(source)} {error}") from None

    def _open(self, source: object) -> Image:
        if isinstance(source, bytes | bytearray | memoryview):
            return self._from_bytes(bytes(source))
        if is_pillow_image(source):
            return self._from_bytes(_as_png(source))
        if not isinstance(source, str | os.PathLike):
            raise InputError("is not a path, a data URL, an https URL or bytes.")
        text = os.fsdecode(source).strip()
        if start := DATA_URL.match(text):
            return self._from_bytes(_decode(text[start.end() :]))
        if text.startswith("data:"):
            raise InputError("is not a PNG, JPEG, WebP or GIF image in base64.")
        if scheme := _SCHEME.match(text):
            return _from_url(text, scheme[1].lower())
        if is_bare_base64(text):
            return self._from_bytes(_decode(text))
        return _from_file(self._find(text))

    def _from_bytes(self, data: bytes) -> Image:
        image = checked_image(data, lambda: data)
        if self.spool is None:
            return image
        try:
            return replace(image, read=self.spool.keep(image.digest, data))
        except OSError as error:
            raise InputError(f"cannot be kept in {tempfile.gettempdir()}: {error.strerror}.") from None

    def _find(self, given: str) -> Path:
        """Return the real path of a file that may be read. Links are followed first, so none can lead out."""
        if not self.folders:
            raise InputError(
                "is a path, and a path in a target's output is never opened. Give the image's bytes or a data URL."
            )
        try:
            spellings = dict.fromkeys([given, given.replace("\\", "/")])  # A file may have been made on Windows.
            paths = [(folder / spelling).resolve() for folder in self.folders for spelling in spellings]
            allowed = [path for path in paths if self.anywhere or any(map(path.is_relative_to, self.folders))]
            found = next((path for path in allowed if path.is_file()), None)
        except (OSError, ValueError, RuntimeError):
            raise InputError("is not a path that can be opened.") from None
        if found:
            return found
        folders = listed(map(str, self.folders), longest=200)
        advice = self.advice or f"To allow another folder, add {as_typed('--image-folder FOLDER', 'image_folder=')}."
        if paths[0] not in allowed:
            raise InputError(f"is outside {folders}, so it was not opened. {advice}")
        if Path(given).is_absolute():
            raise InputError("is missing.")
        raise InputError(f"is not in {folders}. {advice}")


def describe(source: object) -> str:
    """Return how a message names an image."""
    if isinstance(source, str | os.PathLike):
        text = os.fsdecode(source)
        if not text.lstrip().startswith("data:") and not is_bare_base64(text):
            shown = re.sub(r"(?<=://)[^/]*@", "", text).partition("?")[0]  # A URL can hold a password or a signature.
            return f"the image {shorten(shown, 100)!r}"
    return "an image"


def is_pillow_image(value: object) -> bool:
    """Return whether a value is one of Pillow's images, without importing Pillow."""
    return any(kind.__module__ == "PIL.Image" and kind.__name__ == "Image" for kind in type(value).__mro__)


def is_bare_base64(text: str) -> bool:
    """Return whether a text starts as the base64 of an image does."""
    with suppress(ValueError):
        return len(text) > 32 and looks_like_image(base64.b64decode(text[:16].encode().translate(_URL_SAFE)))
    return False


def _as_png(image: Any) -> bytes:
    saved = io.BytesIO()
    try:
        image.convert("RGBA" if image.has_transparency_data else "RGB").save(saved, "PNG", compress_level=1)
    except (OSError, ValueError):
        raise InputError("is damaged or cut short.") from None
    return saved.getvalue()


def _decode(text: str) -> bytes:
    """Return the bytes in base64 of either alphabet, which may be broken into lines or lack its padding."""
    if len(text) > 2 * MAX_BYTES:
        raise InputError(TOO_LARGE)
    with suppress(ValueError):
        return binascii.a2b_base64(text, strict_mode=True)
    try:
        letters = "".join(unquote(text).split()).rstrip("=").encode("ascii").translate(_URL_SAFE)
        return binascii.a2b_base64(letters + b"=" * (-len(letters) % 4), strict_mode=True)
    except ValueError:
        raise InputError("is damaged or cut short: it is not valid base64.") from None


def _from_url(url: str, scheme: str) -> Image:
    if scheme != "https":
        raise InputError("is at an address that is not https, and evenhand fetches none. Give its path or its bytes.")
    try:
        parts = urlsplit(url)
    except ValueError:
        raise InputError("is not a valid URL.") from None
    if not parts.hostname:
        raise InputError("is not a valid URL.")
    if parts.password or hide(url) != url or reveal(url) != url:
        raise InputError("has a credential in its URL, which would be sent and stored. Give its path or its bytes.")
    if parts.path.lower().endswith(_NOT_IMAGE_SUFFIXES):
        raise InputError("is a PDF, a sound or a video, which no judge is sent.")
    return Image.at_url(url)


def _from_file(path: Path) -> Image:
    try:
        state = path.stat()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    return _image_in_file(path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)


@lru_cache(maxsize=MOST_REMEMBERED)
def _image_in_file(path: Path, size: int, *_times: int) -> Image:
    """Return the image in a file. The size and the times are arguments so that a changed file is read again."""

    def read_again() -> bytes:
        with suppress(InputError):
            if digest_of(data := _read_file(path)) == image.digest:
                return data
        raise InputError(f"The image {path} has changed or gone since it was checked.")

    image = checked_image(_read_file(path), read_again)
    return image


def _read_file(path: Path) -> bytes:
    """Return a file's bytes. Of one that is no image, only the first few are read."""
    try:
        with path.open("rb") as file:
            if not looks_like_image(start := file.read(12)):
                raise not_an_image(start)
            size = os.fstat(file.fileno()).st_size
            if size > MAX_BYTES:
                raise InputError(TOO_LARGE)
            return start + file.read(size)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
