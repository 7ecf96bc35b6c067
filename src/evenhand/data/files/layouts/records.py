"""What a layout reads and what it gives, and the helpers that take a tool's data apart."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ToolRecord:
    """One object that a tool wrote: a line, a whole document, an item of an array or a row of a table."""

    value: dict[str, Any]
    file: str
    number: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolRow:
    """One row that a layout made.

    Attributes:
        file: The file that the row is from.
        fields: The cells whose meaning the layout knows. None is an absent cell.
        columns: The cells that the tool's user named. They are renamed where they could be taken for a field.
        original: The tool's own data, which `--map` can reach but which is not kept with the case.
        caveats: What the user should know of a field, unless they have mapped it, by the field's name.
        gaps: Why a field is unknown, by its name. That is the row's fault, unless the user has mapped the field.
        fault: Why the row cannot be judged, if it cannot.
        number: Its number in the file, if it stands for a record that cannot be read.
    """

    file: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, Any] = field(default_factory=dict)
    original: Mapping[str, Any] = field(default_factory=dict)
    caveats: Mapping[str, str] = field(default_factory=dict)
    gaps: Mapping[str, str] = field(default_factory=dict)
    fault: str | None = None
    number: int | None = None


class ToolRecords:
    """The records of all a source's files, which may be read once.

    Attributes:
        wants_labels: Whether the job reads people's labels.
        faults: The records that could not be read so far, as rows.
    """

    def __init__(self, records: Iterable[ToolRecord | ToolRow], *, wants_labels: bool) -> None:
        self._records = records
        self.wants_labels = wants_labels
        self.faults: list[ToolRow] = []

    def each(self, read: Callable[[ToolRecord], Iterable[T]]) -> Iterator[T]:
        """Yield all that `read` finds in each record. A record for which it raises `InputError` joins `faults`."""
        for record in self._records:
            if isinstance(record, ToolRow):
                self.faults.append(record)
                continue
            try:
                found = list(read(record))
            except InputError as error:
                self.faults.append(ToolRow(file=record.file, number=record.number, fault=str(error)))
            else:
                yield from found


def not_a(what: str, value: Mapping[str, Any]) -> InputError:
    """Return the error for an object that is not what the layout reads."""
    return InputError(f"it is not {what}. Its keys are: {shorten(', '.join(map(repr, value)), 200)}.")


def first(value: Mapping[str, Any], *keys: str) -> Any:
    """Return the value of the first of the keys that has one. Empty text counts as none, as in a table's cell."""
    for key in keys:
        found = value.get(key)
        if found is not None and found != "":
            return found
    return None


def first_text(value: Mapping[str, Any], *keys: str) -> str | None:
    """Return what `first` does, as text."""
    found = first(value, *keys)
    return None if found is None else as_text(found)


def object_in(value: Any) -> dict[str, Any]:
    """Return a value that is an object, and an empty object for anything else."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Mapping[str, Any], *keys: str) -> list[dict[str, Any]]:
    """Return the list of objects under the first of the keys, or raise `InputError` if something else is there."""
    found = first(value, *keys)
    if found is None:
        return []
    if not isinstance(found, list) or not all(isinstance(item, dict) for item in found):
        key = next(key for key in keys if value.get(key) is found)
        raise InputError(f"{key!r} must be a list of objects, not {shorten(as_text(found), 40)!r}.")
    return found
