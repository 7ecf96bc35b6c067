"""A file that is about to be read: its size limits, its encoding and its lines."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.notes import warn_all
from evenhand.data.files.columns import Columns

MB = 1_000_000
MAX_STREAMED_BYTES = 4000 * MB
"""The limit for a file that is read a row at a time."""
MAX_LOADED_BYTES = 500 * MB
"""The limit for what is held in memory whole: a JSON array, or a workbook once it is unzipped."""
MAX_ROW_CHARACTERS = 10_000_000
TOO_LONG = f"it is longer than the limit of {MAX_ROW_CHARACTERS:,} characters for a row or a cell."
WESTERN_ODDS = 1.5  # A few accents in English text fit many code pages, and Excel writes cp1252 most often.
_COMMON_ENCODINGS = ["utf-8", "utf-16", "cp1252", "cp1251", "cp932"]


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file, with all that a reader needs to know in order to read it."""

    path: Path
    expected: Columns
    """The columns that the job looks for. They only help a reader to find the header or the rows."""
    named_encoding: str | None = None
    """The encoding that the user named, if any."""
    rows_path: str | None = None
    """The JMESPath to the rows that the user gave, if any."""
    whole_documents: bool = False
    """Whether a layout will find the rows, so that a document is not to be searched for them."""

    def find_encoding(self) -> str:
        """Return the encoding that the user named, or else detect it. Detection reads the file, so call this once."""
        name = self.named_encoding
        if name is None:
            return encoding_of(self.path)
        try:
            "".encode(name)
        except LookupError:
            raise InputError(unknown_name("encoding", name, _COMMON_ENCODINGS)) from None
        return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name

    def starts_with(self, *prefixes: bytes) -> bool:
        """Return whether the file starts with any of the prefixes, when white space is ignored."""
        with self.path.open("rb") as file:
            return b"".join(file.read(64).split()).startswith(prefixes)


def check_size(path: Path | str, size: int, limit: int, advice: str) -> None:
    """Raise an `InputError` that ends with the advice if a file's size in bytes is over the limit."""
    if size > limit:
        raise InputError(f"{path} holds {size / MB:,.0f} MB, over the limit of {limit // MB:,} MB. {advice}")


def encoding_of(path: Path) -> str:
    """Detect a text file's encoding, and warn if it is not a form of Unicode.

    The first 200 lines that are not ASCII decide, because the file may not fit in memory and such lines may come late.
    """
    import chardet

    with path.open("rb") as file:
        lines = iter(partial(file.readline, MB), b"")
        sample = b"".join(islice((line for line in lines if not line.isascii()), 200))
    guesses = chardet.detect_all(sample, True, prefer_superset=True, compat_names=False, no_match_encoding=None)
    encoding = max(guesses, key=_weighted_confidence)["encoding"]
    option = as_typed("--encoding", "encoding=")
    if encoding is None:
        raise InputError(f"{path} is not text in an encoding that can be told. Name it with {option}.")
    if not encoding.startswith("utf"):
        warn_all([f"{path} is not UTF-8 and was read as {encoding}. If that is wrong, name it with {option}."])
    return encoding


def _weighted_confidence(guess: Any) -> float:
    odds = WESTERN_ODDS if guess["encoding"] == "cp1252" else 1
    return float(guess["confidence"] * odds)


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    """Yield a file's lines with their endings. A line over the limit is refused before it is read whole."""
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines = iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), "")
            for number, line in enumerate(lines, 1):
                if len(line) > MAX_ROW_CHARACTERS:
                    raise InputError(f"{path}, line {number}: {TOO_LONG}")
                yield line
    except UnicodeError:
        option = as_typed("--encoding", "encoding=")
        raise InputError(
            f"{path} is not all in {encoding}. Name its encoding with {option}, or save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
