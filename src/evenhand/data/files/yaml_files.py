"""The reader of YAML, in which each row is a mapping."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.files.cells import scalar_in
from evenhand.data.files.objects import rows_in_document, sheet_of_documents
from evenhand.data.files.rows import Sheet
from evenhand.data.files.source import MB, SourceFile, check_size

MAX_YAML_BYTES = 10 * MB
MAX_EXPANDED_CHARACTERS = 100 * MB
"""The limit for a file once its aliases are written out. A few lines of them can stand for terabytes."""
_ITEM_CHARACTERS = 20  # What each value counts for besides its text.


def read_yaml(file: SourceFile) -> Sheet:
    """Read a list of mappings, a mapping around one such list, or a document for each row."""
    path = file.path
    check_size(path, path.stat().st_size, MAX_YAML_BYTES, "Save it as JSON Lines, which is read a row at a time.")
    documents = parse_yaml(path, path.read_text(encoding=file.find_encoding()))
    if not documents:
        raise InputError(f"{path} is empty.")
    if len(documents) == 1:
        documents = rows_in_document(file, documents[0])
    return sheet_of_documents(file, partial(enumerate, documents, 1))


def parse_yaml(path: Path, text: str) -> list[Any]:
    """Return the documents in a YAML file, or raise `InputError`.

    A value is a number or a flag only if it would be written back the same, so `no`, `1.10` and `12:30` stay text.
    """
    import yaml

    with yaml_errors(path):
        documents = [document for document in yaml.load_all(text, _loader()) if document is not None]
        _check_expanded_size(path, documents)
    return documents


def value_of(path: Path, node: Any) -> Any:
    """Return what a parsed node of a file stands for, by the rules of `parse_yaml`."""
    with yaml_errors(path):
        value = _loader()("").construct_document(node)
        _check_expanded_size(path, value)
    return value


@contextmanager
def yaml_errors(path: Path) -> Iterator[None]:
    """Turn the errors of reading a YAML file into an `InputError` that names the file and the line."""
    import yaml

    try:
        yield
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or has an alias inside its own anchor.") from None


def _check_expanded_size(path: Path, value: Any) -> None:
    if _expanded_size(value, {}) > MAX_EXPANDED_CHARACTERS:
        raise InputError(
            f"{path} is over the limit of {MAX_EXPANDED_CHARACTERS // MB} MB with its aliases written out."
        )


@cache
def _loader() -> Any:
    import yaml

    class RowLoader(yaml.BaseLoader):
        """A loader that gives only JSON's types, merges `<<` and refuses a repeated key."""

        def construct_object(self, node: Any, deep: bool = False) -> Any:
            value = super().construct_object(node, deep)
            if not isinstance(node, yaml.ScalarNode) or node.style or node.tag != self.DEFAULT_SCALAR_TAG:
                return value
            if re.fullmatch(r"|~|null|Null|NULL", value):
                return None
            scalar = scalar_in(value)
            return value if scalar is None else scalar

        def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
            inherited: dict[str, Any] = {}
            own: dict[str, Any] = {}
            for key_node, value_node in node.value:
                key, value = self.construct_scalar(key_node), self.construct_object(value_node, deep)
                if key in own:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key!r} is given twice", problem_mark=key_node.start_mark
                    )
                merged = value if isinstance(value, list) else [value]
                if key == "<<" and all(isinstance(mapping, dict) for mapping in merged):
                    inherited = {name: each for mapping in reversed(merged) for name, each in mapping.items()}
                else:
                    own[key] = value
            return inherited | own

    return RowLoader


def _expanded_size(value: Any, sizes: dict[int, int]) -> int:
    """Return about how many characters a value stands for. What aliases share is measured once, in `sizes`."""
    if not isinstance(value, list | dict):
        return _ITEM_CHARACTERS + (len(value) if isinstance(value, str) else 0)
    if id(value) not in sizes:
        items = value.values() if isinstance(value, dict) else value
        sizes[id(value)] = _ITEM_CHARACTERS + sum(_expanded_size(item, sizes) for item in items)
    return sizes[id(value)]
