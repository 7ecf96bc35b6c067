"""A suite's cases, from its own list and from its files, as one sheet for the usual loader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from evenhand.core.errors import InputError
from evenhand.data.files import Row, read_rows
from evenhand.data.files.objects import sheet_of_objects
from evenhand.data.files.rows import Sheet
from evenhand.jobs.suite.document import SuiteDocument, check_yaml_cases
from evenhand.jobs.suite.mistakes import located, validated
from evenhand.jobs.suite.model import CaseEntry, Expect, SuiteFile
from evenhand.jobs.suite.repeated_keys import check_keys, check_keys_in_file
from evenhand.jobs.suite.shared_expect import joined
from evenhand.jobs.suite.stray_keys import fault_in_column, fault_in_key
from evenhand.jobs.suite_gate import SCRIPT
from evenhand.jobs.targets.prompts import conversation_id
from evenhand.judging.metrics.expectations import EXPECT

_FILE_COLUMNS = (*CaseEntry.model_fields, "messages", "prompt_id")
_STRUCTURED = ("turns", "user", EXPECT, "context", "expected", "messages")


@dataclass(frozen=True, slots=True)
class SuiteCase:
    """One case of a suite, with the file and the line or row where it is written."""

    entry: CaseEntry
    place: str

    @property
    def expectations(self) -> dict[str, Any]:
        return self.entry.expect.model_dump(exclude_unset=True) if self.entry.expect else {}

    @property
    def is_conversation(self) -> bool:
        return bool(self.entry.turns or self.entry.user)

    def row(self) -> dict[str, Any]:
        """Return the case as a row. A conversation's input is how it opens, or else its user's goal."""
        entry = self.entry
        row = {name: value for name, value in entry if value is not None}
        row[EXPECT] = self.expectations or None
        if entry.user:
            row["user"] = entry.user.model_dump(exclude_none=True)
        if self.is_conversation:
            script = entry.turns or ([entry.input] if entry.input else [])
            row.pop("turns", None)
            row |= {SCRIPT: script or None, "input": script[0] if script else row["user"]["goal"]}
            row.setdefault("prompt_id", conversation_id(script, row.get("user"), entry.system, entry.context))
        return row


def read_cases(suite: SuiteFile, document: SuiteDocument) -> list[SuiteCase]:
    """Return the suite's own cases and then those of its files, or raise `InputError` for the first mistake."""
    cases = []
    for index, entry in enumerate(suite.cases):
        for key, value in (entry.model_extra or {}).items():
            if fault := fault_in_key(key, value, has_user=entry.user is not None, is_sliced=key in suite.by):
                raise InputError(f"{document.place('cases', index, key)}: {fault}")
        cases.append(SuiteCase(entry, document.place("cases", index)))
    for index, name in enumerate(suite.files):
        with located(document.place("files", index)):
            rows = read_rows(document.path.parent / name, optional=_FILE_COLUMNS)
            for column in rows.others:
                if fault := fault_in_key(column, is_sliced=column in suite.by):
                    raise InputError(f"{rows.name}: {fault}")
            check_keys_in_file(document.path.parent / name)
            check_yaml_cases(document.path.parent / name)
        cases += [_case_in(row, rows.fields) for row in rows]
    if not cases:
        raise InputError(f"{document.path} has no cases. Add `cases` or `files`.")
    if suite.expect:
        cases = [_also_expecting(case, suite.expect) for case in cases]
    _check(cases, has_metrics=bool(suite.metrics))
    return cases


def sheet_of(cases: Sequence[SuiteCase], path: Path) -> Sheet:
    """Return the cases as a sheet whose errors say where each is written."""
    rows = [case.row() for case in cases]

    def records() -> Iterator[tuple[int, Any]]:
        return enumerate(rows, 1)

    sheet = sheet_of_objects(str(path), records)
    places = {number: case.place for number, case in enumerate(cases, 1)}
    return replace(sheet, places=places, folders={path.stem: path.resolve().parent})


def _also_expecting(case: SuiteCase, shared: Expect) -> SuiteCase:
    with located(case.place):
        return replace(case, entry=case.entry.model_copy(update={EXPECT: joined(shared, case.entry.expect)}))


def _case_in(row: Row, fields: Sequence[str]) -> SuiteCase:
    file, number = row.place
    place = f"{file}, row {number}"
    for name in {EXPECT, "user"}.intersection(fields):
        if isinstance(cell := row.value(name), str):
            check_keys(cell, f"{place}, in `{name}`")
    values = {name: row.structured(name) if name in _STRUCTURED else row.value(name) for name in fields}
    given = row.others() | {name: value for name, value in values.items() if value is not None}
    return SuiteCase(validated(CaseEntry, given, lambda *keys: place), place)


def _check(cases: Sequence[SuiteCase], *, has_metrics: bool) -> None:
    places: dict[str, str] = {}
    for number, case in enumerate(cases, 1):
        entry = case.entry
        if isinstance(entry.expected, dict) and entry.expected and entry.expected.keys() <= Expect.model_fields.keys():
            raise InputError(f"{case.place}: `expected` is a reference answer. Did you mean `expect`?")
        for key, value in (entry.model_extra or {}).items():
            if fault := fault_in_column(key, value):
                raise InputError(f"{case.place}: {fault}")
        if entry.input is None and not case.is_conversation:
            for key in entry.model_extra or ():
                if nearest := get_close_matches(key.lower(), ("input", "turns", "user"), cutoff=0.75):
                    raise InputError(f"{case.place}: Unknown key {key!r}. Did you mean {nearest[0]!r}?")
        if not (has_metrics or case.expectations):
            raise InputError(f"{case.place}: the case has nothing to check. Give it `expect`, or the suite `metrics`.")
        id = str(number if entry.id is None else entry.id)
        if id in places:
            raise InputError(f"{case.place}: the id {id!r} is also that of the case at {places[id]}.")
        places[id] = case.place
