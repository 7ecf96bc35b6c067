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
    """One of evenhand's own files, such as a baseline. `compact` replaces each object as soon as it is parsed."""
    try:
        check_size(path, path.stat().st_size, MAX_LOADED_BYTES, f"Is it a {noun}?")
        data = json.loads(path.read_text("utf-8-sig"), object_hook=compact)
        if isinstance(data, dict) and isinstance(version := data.get("version"), int) and version > newest:
            raise InputError(f"{path} has version {version}, from a newer evenhand. Upgrade to read it.")
        if (
            not isinstance(data, dict)
            or data.get("format") != format
            or data.get("version") not in range(1, newest + 1)
        ):
            raise InputError(f"{path} is damaged, or is not a {noun}.")
        return TypeAdapter(kind).validate_python(data)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged: it is not valid JSON ({error}).") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{path} is damaged: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None
