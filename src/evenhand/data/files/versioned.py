"""Reading evenhand's own JSON files, each of which names its format and version."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from evenhand.core.errors import InputError
from evenhand.data.files.source import MAX_LOADED_BYTES, check_size

T = TypeVar("T")


def read_versioned(
    path: Path, kind: type[T], format: str, newest: int, noun: str, compact: Callable[[Any], Any] | None = None
) -> T:
    """Read one of evenhand's own files, such as a baseline, or raise an `InputError` that says what is wrong with it.

    Args:
        path: The file.
        kind: The type that pydantic validates the content as.
        format: The value that the file's `format` must have.
        newest: The highest `version` that this release can read.
        noun: What messages call such a file.
        compact: A function that replaces each JSON object as soon as it is parsed, to save memory.
    """
    try:
        check_size(path, path.stat().st_size, MAX_LOADED_BYTES, f"Is it a {noun}?")
        data = json.loads(path.read_text("utf-8-sig"), object_hook=compact)
        header = data if isinstance(data, dict) else {}
        version = header.get("version")
        if isinstance(version, int) and version > newest:
            raise InputError(f"{path} has version {version}, from a newer evenhand. Upgrade to read it.")
        if header.get("format") != format or version not in range(1, newest + 1):
            raise InputError(f"{path} is damaged, or is not a {noun}.")
        return TypeAdapter(kind).validate_python(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
