"""A file's text, within the stated limits."""

import codecs
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.datasets.table import row_error

MB = 1_000_000
MAX_STREAMED_BYTES = 4000 * MB
MAX_LOADED_BYTES = 500 * MB
"""For a JSON array, or a workbook once unzipped: these are held in memory."""
MAX_ROW_CHARACTERS = 10_000_000
TOO_LONG = f"it is longer than the limit of {MAX_ROW_CHARACTERS:,} characters for a row or a cell."
# What Excel's plain "CSV" writes. Offered every encoding, the guess often takes a look-alike of cp1252.
LEGACY_ENCODINGS = ["cp1252", "cp1251", "cp932", "cp949", "gb18030", "big5"]


def check_size(path: Path, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise InputError(f"{path} holds {size / MB:,.0f} MB, over the limit of {limit // MB:,} MB. {advice}")


def encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        if file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            return "utf-16"
        # The first byte that is not UTF-8 may come late, and the file may not fit in memory.
        while chunk := file.read(MB) + file.readline(4 * MAX_ROW_CHARACTERS):
            try:
                codecs.getincrementaldecoder("utf-8")().decode(chunk)
            except UnicodeDecodeError:
                from charset_normalizer import from_bytes

                if (match := from_bytes(chunk, cp_isolation=LEGACY_ENCODINGS).best()) is None:
                    raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.") from None
                warnings.warn(
                    f"{path} is not UTF-8 and was read as {match.encoding}. To be sure, save it as UTF-8.",
                    EvenhandWarning,
                    stacklevel=2,
                )
                return match.encoding
    return "utf-8-sig"


def lines_of(path: Path, encoding: str) -> Iterator[str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_ROW_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_ROW_CHARACTERS:
                    raise row_error(path, number, TOO_LONG)
                yield line
    except UnicodeError:
        raise InputError(f"{path} is not all in one encoding ({encoding}). Save it as UTF-8.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
