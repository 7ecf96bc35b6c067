"""A file's text, within the stated limits."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.data.files.rows import row_error

MB = 1_000_000
MAX_STREAMED_BYTES = 4000 * MB
MAX_LOADED_BYTES = 500 * MB
"""For a JSON array, or a workbook once unzipped: these are held in memory."""
MAX_ROW_CHARACTERS = 10_000_000
TOO_LONG = f"it is longer than the limit of {MAX_ROW_CHARACTERS:,} characters for a row or a cell."
WESTERN_ODDS = 1.5  # A few accents in English text fit many code pages, and Excel writes this one most.


def check_size(path: Path, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise InputError(f"{path} holds {size / MB:,.0f} MB, over the limit of {limit // MB:,} MB. {advice}")


def encoding_of(path: Path) -> str:
    """A file may not fit in memory, and its first odd byte may come late, so the lines that are not ASCII decide."""
    import chardet

    with path.open("rb") as file:
        sample = b"".join(islice((line for line in iter(partial(file.readline, MB), b"") if not line.isascii()), 200))
    guesses = chardet.detect_all(sample, True, prefer_superset=True, compat_names=False, no_match_encoding=None)
    found = max(guesses, key=lambda each: each["confidence"] * (WESTERN_ODDS if each["encoding"] == "cp1252" else 1))
    if (encoding := found["encoding"]) is None:
        raise InputError(f"{path} is not text in an encoding that can be told. Name it with {option('encoding')}.")
    if not encoding.startswith("utf"):
        advice = f"If that is wrong, name it with {option('encoding')}."
        warn_all([f"{path} is not UTF-8 and was read as {encoding}. {advice}"])
    return encoding


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_ROW_CHARACTERS:
                    raise row_error(path, number, TOO_LONG)
                yield line
    except UnicodeError:
        raise InputError(
            f"{path} is not all in {encoding}. Name its encoding with {option('encoding')}, or save it as UTF-8."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
