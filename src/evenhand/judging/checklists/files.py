"""Reading a checklist's file as plain data, which `Checklist` then checks."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

from evenhand.core.errors import InputError, unknown_name
from evenhand.data.files import Row, Rows, read_rows
from evenhand.data.files.source import MB, check_size, encoding_of

_REQUIRED_COLUMNS = ("id", "description")
_ITEM_COLUMNS = ("dimension", "weight", "required", "guidance", "tags")
_OPTIONAL_COLUMNS = (*_ITEM_COLUMNS, "points", "graded_role", "context", "pass_mark")
_REMARK_COLUMN = re.compile(r"#.*|(note|comment|remark)s?", re.IGNORECASE)


def _without_repeated_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _from_yaml(text: str) -> Any:
    """Parse YAML with every value left as text, so that the id `no` is not False and `1.10` is not 1.1."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            return _without_repeated_keys(self.construct_pairs(node, deep))

    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".yaml": _from_yaml,
    ".yml": _from_yaml,
    ".toml": tomllib.loads,
    ".json": lambda text: json.loads(text, object_pairs_hook=_without_repeated_keys),
}


def read_checklist(path: str | PathLike[str]) -> Any:
    """Return the data of a YAML, TOML or JSON checklist, or that of a table of items in the same form."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _PARSERS:
        return _from_table(path)
    try:
        check_size(path, path.stat().st_size, MB, "Is it the checklist?")
        data = _PARSERS[suffix](path.read_text(encoding=encoding_of(path)))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a checklist.") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not valid {suffix[1:].upper()}: {error}") from None
    if not data:
        raise InputError(f"{path} is empty.")
    if isinstance(data, list):
        return _from_table(path) if suffix == ".json" else {"items": data}
    return data


def _refuse_unknown_columns(rows: Rows) -> None:
    """Any filled column could be meant to change the score, unless its name says that it is a remark."""
    for column in rows.others:
        if not _REMARK_COLUMN.fullmatch(column) and any((row.text(column) or "").strip() for row in rows):
            complaint = unknown_name("column", column, [*_REQUIRED_COLUMNS, *_OPTIONAL_COLUMNS])
            raise InputError(f"{rows.name}: {complaint} If it is only for people to read, call it {'#' + column!r}.")


def _from_table(path: Path) -> dict[str, Any]:
    """Read a row for each item. A dimension's `points` and the checklist's own keys need only be on one row."""
    rows = read_rows(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
    _refuse_unknown_columns(rows)
    items = []
    dimensions: dict[str, str] = {}  # The first spelling of each, by its plain form.
    points: dict[str, float] = {}
    settings: dict[str, Any] = {}
    for row in rows:
        written = row.text("dimension") or "coverage"
        dimension = dimensions.setdefault(normalize("NFKC", written).casefold().rstrip("."), written)
        given = row.number_in("points")
        if given is not None and points.setdefault(dimension, given) != given:
            raise row.error(f"an earlier row gives {dimension!r} {points[dimension]:g} points, not {given:g}.")
        for name, value in _settings_in(row).items():
            if settings.setdefault(name, value) != value:
                raise row.error(f"an earlier row gives the {name} as {settings[name]!r}, not {value!r}.")
        items.append(_item_in(row, dimension))
    if not points:
        points = dict.fromkeys(dimensions.values(), 100)
    if missing := set(dimensions.values()) - points.keys():
        raise InputError(f"{path}: no row gives the points of the dimension {min(missing)!r}.")
    return {"items": items, "dimensions": points, **settings}


def _settings_in(row: Row) -> dict[str, Any]:
    """Return what a row says of the whole checklist."""
    values = {
        "graded_role": (row.text("graded_role") or "").strip().casefold(),
        "context": row.text("context"),
        "pass_mark": row.number_in("pass_mark"),
    }
    return {name: value for name, value in values.items() if value not in (None, "")}


def _item_in(row: Row, dimension: str) -> dict[str, Any]:
    for name in _REQUIRED_COLUMNS:
        if not row.text(name):
            raise row.error(f"the item has no {name}.")
    texts = {name: row.text(name) for name in ("id", "description", "required", "guidance")}
    tags = row.structured("tags")
    if isinstance(tags, str):
        tags = re.split(r"[,;]", tags)
    return {**texts, "dimension": dimension, "weight": row.number_in("weight"), "tags": tags}
