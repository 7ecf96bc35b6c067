"""Writing a file so that a crash never leaves half of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TextIO

from evenhand.core.errors import InputError


@contextmanager
def atomic_write(path: str | PathLike[str], encoding: str = "utf-8") -> Iterator[TextIO]:
    """Open a draft for writing, which replaces the file at `path` only if the block ends without an error."""
    target = Path(path).resolve()
    draft = target.with_name(f".evenhand-{uuid.uuid4().hex}.tmp")
    if target.exists() and not target.is_file():
        raise InputError(f"Cannot write {path}: it is not an ordinary file.")
    try:
        with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())  # Or a power cut could leave the new name on an empty file.
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
