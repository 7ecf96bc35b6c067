"""A suite's YAML: its values as they were meant, and the line of each key."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from evenhand.core.errors import InputError
from evenhand.data.files.source import check_size, encoding_of
from evenhand.data.files.yaml_files import MAX_YAML_BYTES, value_of, yaml_errors
from evenhand.jobs.suite.slips import class_read_as_list, slip_in
from evenhand.judging.metrics.expectations import PROHIBITIONS, NotRegex

KeyPath = Sequence[str | int]
"""The keys and indexes that lead from the top of a file to a value."""

_TAG_PREFIX = "tag:yaml.org,2002:"  # What !! stands for.
_STANDARD_TAG = re.compile(
    f"{_TAG_PREFIX}(str|int|float|bool|null|map|seq|set|omap|pairs|binary|timestamp|merge|value|python/tuple)"
)
_JSON_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d{1,2})?")
# How plain values are read. "text" keeps True and null as they are typed, and "json" takes 1.50 for a number.
# "text or json" is text if it is one value. "matched json" has no empty value, as a null matches what is absent.
# A list is read as its items are, and "*" is any key.
_JSON_KINDS = ("json", "matched json")
_CASE = {
    **dict.fromkeys(("input", "turns", "expected", "context", "system"), "text"),
    "user": {"goal": "text", "persona": "text"},
    "expect": {
        "*": "text",
        "equals": "text or json",
        "json_schema": "json",
        "calls": {"arguments": "matched json", "result": "matched json"},
    },
}
_FILE_OF_CASES = {**_CASE, "*": _CASE}  # Its cases may be under a key.
_SUITE = {
    "cases": _CASE,
    "expect": _CASE["expect"],
    "metrics": {"rubric": "text"},
    "targets": {"*": {"body": "json", "headers": {"*": "text"}}},
}


@dataclass(frozen=True)
class SuiteDocument:
    """A suite file that has been parsed, and not yet checked."""

    path: Path
    data: Any
    _root: yaml.Node

    @classmethod
    def read(cls, path: Path) -> "SuiteDocument":
        """Parse a file, or raise `InputError`."""
        try:
            check_size(path, path.stat().st_size, MAX_YAML_BYTES, "Move its cases to JSON Lines, under `files`.")
            text = path.read_text(encoding=encoding_of(path)).removeprefix("\ufeff")
        except FileNotFoundError:
            raise InputError(f"There is no suite at {path}. To start one, run: evenhand init") from None
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', error)}.") from None
        with yaml_errors(path):
            root = _composer(text).get_single_node()
            if root is None:
                raise InputError(f"{path} is empty.")
            _check_tags(path, text)
            _NodeReader(path, text.splitlines()).visit(root, _SUITE)
        return cls(path, value_of(path, root), root)

    def place(self, *keys: str | int) -> str:
        """Return the file and the line of a key or, if that is not written, of the nearest one above it."""
        node, line = self._root, self._root.start_mark.line
        for key in keys:
            if isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode):
                for name, value in node.value:
                    if name.value == key:
                        node, line = value, name.start_mark.line
        return f"{self.path}, line {line + 1}"


def check_yaml_cases(path: Path) -> None:
    """Raise `InputError` if a file of cases is YAML, and has a slip that would be refused in the suite itself."""
    if path.suffix.lower() in (".yaml", ".yml") and path.is_file():
        text = path.read_text(encoding=encoding_of(path)).removeprefix("\ufeff")
        with yaml_errors(path):
            composer, reader = _composer(text), _NodeReader(path, text.splitlines())
            roots = []  # All are kept, as the reader knows a node by its address.
            while composer.check_node():
                roots.append(composer.get_node())
            _check_tags(path, text)
            for root in roots:
                reader.visit(root, _FILE_OF_CASES)


def _check_tags(path: Path, text: str) -> None:
    """Raise `InputError` for a tag such as !include, which would be dropped. Only events show a lone !."""
    if "!" not in text:
        return
    parser = _composer(text)
    while parser.check_event():
        event = parser.get_event()
        if (tag := getattr(event, "tag", None)) and not _STANDARD_TAG.fullmatch(tag):
            raise InputError(
                f"{path}, line {event.start_mark.line + 1}: YAML takes {tag.replace(_TAG_PREFIX, '!!')} for a tag, and "
                "a suite has none. Write the value itself. Put a text that starts with ! in quotes."
            )


def _composer(text: str) -> Any:
    if not yaml.__with_libyaml__:
        return yaml.BaseLoader(text)

    # libyaml's parser is far quicker, and allows the question mark in [Where is it?]. Its composer would overflow
    # the stack on a file that is nested deeply enough.
    class SuiteComposer(yaml.composer.Composer, yaml.CBaseLoader):
        def __init__(self, stream: str) -> None:
            yaml.CBaseLoader.__init__(self, stream)
            yaml.composer.Composer.__init__(self)

    return SuiteComposer(text)


class _NodeReader:
    """Settles how each plain value is read, and refuses text that YAML would cut short."""

    def __init__(self, path: Path, lines: Sequence[str]) -> None:
        self._path = path
        self._lines = lines
        self._seen: set[tuple[int, int]] = set()

    def visit(self, node: Any, kind: Any) -> None:
        if kind == "text or json":
            kind = "text" if isinstance(node, yaml.ScalarNode) else "json"
        key = id(node), id(kind)  # What an anchor holds is read once for each kind of place that uses it.
        if key in self._seen:
            return
        self._seen.add(key)
        if isinstance(node, yaml.ScalarNode):
            self._scalar(node, kind)
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self.visit(item, kind)
        else:
            for name, value in node.value:
                self._entry(node, name, value, kind)

    def _entry(self, mapping: Any, name: Any, value: Any, kind: Any) -> None:
        if mapping.flow_style and value.value == "" and not value.style:
            raise self._error(
                name,
                f"{name.value!r} has no value. Put a text that has a comma or braces in quotes.",
            )
        if kind is _CASE["expect"] and name.value in PROHIBITIONS:
            self._prohibition(name.value, value)
        if name.value == "<<" or kind in _JSON_KINDS:
            self.visit(value, kind)
        elif isinstance(kind, dict) and isinstance(name.value, str):
            self.visit(value, kind.get(name.value, kind.get("*")))
        else:
            self.visit(value, None)

    def _prohibition(self, key: str, value: Any) -> None:
        if key == NotRegex.name and (slip := class_read_as_list(value)):
            raise self._error(value, f"`{key}`: {slip}")
        for node in value.value if isinstance(value, yaml.SequenceNode) else [value]:
            if isinstance(node, yaml.ScalarNode) and (slip := slip_in(node, self._lines)):
                raise InputError(f"{self._path}, line {node.start_mark.line + 1}: `{key}`: {slip}")

    def _scalar(self, node: Any, kind: Any) -> None:
        if kind == "matched json" and not (node.style or node.value):
            cause = "a value in `calls` is empty, so it would prove nothing. If it starts with #, put it in quotes."
            raise self._error(node, f"{cause} For an argument that must be null or absent, write null.")
        if node.style or not node.value:
            return
        if kind in _JSON_KINDS and _JSON_NUMBER.fullmatch(node.value):
            node.value = repr(json.loads(node.value))
        elif kind == "text":
            end = node.end_mark
            rest = "".join(self._lines[end.line : end.line + 1])[end.column :]
            if cut := re.match(r" +#[^\s#]\S*", rest):
                cause = f"YAML takes {cut[0].strip()!r} for the start of a comment. Put the text in quotes."
                raise self._error(node, f"{cause} If it is a comment, put a space after the #.")
            node.style = "'"

    def _error(self, node: Any, cause: str) -> InputError:
        return InputError(f"{self._path}, line {node.end_mark.line + 1}: {cause}")
