"""Describing an exception in a user's code."""

import sysconfig
import traceback
from pathlib import Path

from evenhand.core.text import shorten

_PACKAGE = str(Path(__file__).parents[3])
_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), _PACKAGE, "<frozen")


def explained(error: BaseException) -> str:
    """Return an exception's type and message as a sentence, with the last line of the user's own that it passed."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame.filename)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{shorten(text, 300).rstrip('.')}{where}."


def _is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and "site-packages" not in file
