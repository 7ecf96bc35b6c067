"""Several outputs, as users give them to a function that orders them or picks one."""

from collections.abc import Iterable, Mapping
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.files.frames import is_frame
from evenhand.data.values import is_conversation


def outputs_by_key(given: Iterable[Any], argument: str) -> dict[Any, Any]:
    """Return the outputs in order: a mapping's under their own keys, and any others under their indexes.

    Raises:
        InputError: If going through `given` would yield the names of columns or fields, rather than outputs.
    """
    if is_frame(given) and hasattr(given, "columns"):
        raise InputError(f"`{argument}` is a whole frame. Give the column that holds the outputs.")
    is_one_message = isinstance(given, Mapping) and is_conversation([given])
    if is_one_message or hasattr(given, "model_dump"):
        raise InputError(f"`{argument}` is one message or reply. Give a list of outputs, or a dictionary of them.")
    if isinstance(given, Mapping):
        return dict(given)
    if isinstance(given, set | frozenset):  # Its own order changes between processes, and ties go by order.
        given = sorted(given, key=as_text)
    return dict(enumerate(given))
