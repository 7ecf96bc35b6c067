"""Reading the outputs that a user gives to a function that orders them or picks the best."""

from collections.abc import Iterable, Mapping
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.chats.conversations import is_conversation
from evenhand.data.files.frames import is_frame


def outputs_by_key(outputs: Iterable[Any], argument: str) -> dict[Any, Any]:
    """Return the outputs in order: a mapping's under their own keys, and any others under their indexes.

    `argument` is what an error calls them.

    Raises:
        InputError: If going through `outputs` would yield the names of columns or fields, rather than values.
    """
    if is_frame(outputs) and hasattr(outputs, "columns"):
        raise InputError(f"`{argument}` is a whole frame. Give the column that holds the outputs.")
    is_one_message = isinstance(outputs, Mapping) and is_conversation([outputs])
    if is_one_message or hasattr(outputs, "model_dump"):
        raise InputError(f"`{argument}` is one message or reply. Give a list of outputs, or a dictionary of them.")
    if isinstance(outputs, Mapping):
        return dict(outputs)
    if isinstance(outputs, set | frozenset):  # Its own order changes between processes, and ties go by order.
        outputs = sorted(outputs, key=as_text)
    return dict(enumerate(outputs))
