"""A checklist's file as plain data."""

import json
import re
import tomllib
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

from evenhand.core.errors import InputError, unknown_name
from evenhand.data.files import Rows, read_rows
from evenhand.data.files.source import MB, check_size, encoding_of

_REQUIRED_COLUMNS = ("id", "description")
_OPTIONAL_COLUMNS = ("dimension", "weight", "required", "guidance", "points", "graded_role", "context", "pass_mark")
_REMARK_COLUMN = re.compile(r"#.*|(note|comment|remark)s?", re.IGNORECASE)


def _unique(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key!r} is given twice")
        mapping[key] = value
    return mapping


def _from_yaml(text: str) -> Any:
    """Leaves every value as text, so that the id `no` is not False and `1.10` is not 1.1."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            return _unique(self.construct_pairs(node, deep))

    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:
        raise ValueError(error) from None


_PARSERS: dict[str, Callable[[str], Any]] = {
    ".yaml": _from_yaml,
    ".yml": _from_yaml,
    ".toml": tomllib.loads,
    ".json": lambda text: json.loads(text, object_pairs_hook=_unique),
}


def read_checklist(path: str | PathLike[str]) -> Any:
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
    """A row is an item. Its dimension's `points`, and what is about the whole checklist, need only be on one row."""
    items = []
    names: dict[str, str] = {}
    points: dict[str, float] = {}
    whole: dict[str, Any] = {}
    rows = read_rows(path, _REQUIRED_COLUMNS, _OPTIONAL_COLUMNS)
    _refuse_unknown_columns(rows)
    for row in rows:
        written = row.text("dimension") or "coverage"
        dimension = names.setdefault(normalize("NFKC", written).casefold().rstrip("."), written)
        if (given := row.number_in("points")) is not None and points.setdefault(dimension, given) != given:
            raise row.error(f"an earlier row gives {dimension!r} {points[dimension]:g} points, not {given:g}.")
        role = (row.text("graded_role") or "").strip().casefold()
        shared = {"graded_role": role, "context": row.text("context"), "pass_mark": row.number_in("pass_mark")}
        for name, said in shared.items():
            if said not in (None, "") and whole.setdefault(name, said) != said:
                raise row.error(f"an earlier row gives the {name} as {whole[name]!r}, not {said!r}.")
        item = {name: row.text(name) for name in ("id", "description")}
        for name, value in item.items():
            if not value:
                raise row.error(f"the item has no {name}.")
        item |= {name: row.text(name) for name in ("required", "guidance")}
        items.append({**item, "dimension": dimension, "weight": row.number_in("weight")})
    if points and (missing := set(names.values()) - points.keys()):
        raise InputError(f"{path}: no row gives the points of the dimension {min(missing)!r}.")
    return {"items": items, "dimensions": points or dict.fromkeys(names.values(), 100), **whole}
