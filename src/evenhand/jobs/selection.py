"""`where` and `sample`: the part of a source that a job reads."""

from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Unpack
from unicodedata import normalize

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.selection import Selection, Where
from evenhand.core.text import as_text, caseless, fingerprint, listed
from evenhand.data.case import Case
from evenhand.data.cases import pairing
from evenhand.data.cases.loader import Cases, RowLocation
from evenhand.data.cases.shapes import OutputShape
from evenhand.data.files import ReadOptions, Row, Rows, Source
from evenhand.data.files.columns import field_named, fold_name
from evenhand.data.files.conditions import AllowedValues, MatchingRows, conditions_beside, conditions_on, matching_rows
from evenhand.data.files.rows import FILE
from evenhand.evidence.units import Digests, UnitFinder, digest
from evenhand.jobs.large_units import LARGE_UNIT, CaseFinder, in_large_units, where_one_each
from evenhand.jobs.lifecycle import enters_a_history, report_selection
from evenhand.llm.gateway.current import open_run

RowsWithCases = Iterable[tuple[Row, Sequence[Case]]]
_WAYS_TO_PAIR = (pairing.by_id_and_input, pairing.by_question, pairing.by_script)


def seeded(reading: ReadOptions, seed: int) -> ReadOptions:
    """Return a job's options for reading, with the job's own seed as that of any `sample`."""
    return reading | {"_seed": seed}


def followed(reading: ReadOptions, *, has_labels: bool = False) -> ReadOptions:
    """Return the options of a job whose figures a history can follow.

    There a `sample` is drawn afresh, or a fall in the questions that it never draws would never show. Labels and a
    test's baseline are paired with the cases, so they need the same draw as before.
    """
    is_fresh = enters_a_history() and not has_labels and not _is_in_tests()
    return reading | {"_draws_afresh": reading.get("_draws_afresh", is_fresh)}


def _is_in_tests() -> bool:
    run = open_run()
    return any(each.info.kind == "tests" for each in (run.lineage if run else ()))


def gated(reading: ReadOptions, *, has_bar: bool) -> ReadOptions:
    """Return the options of a job that may have a bar, which must not be met because a value of `where` is mistyped."""
    return reading | {"_is_gate": True} if has_bar else reading


class SelectedCases(Cases):
    """The cases in the rows that `where` and `sample` keep. Each has the id that it has in the whole source.

    It takes the arguments of `Cases`. `beside` is a table of verdicts, whose columns `where` may also name.
    """

    def __init__(
        self,
        source: Source,
        needs: Sequence[str] = (),
        also: Sequence[str] = (),
        models: Sequence[str] | None = None,
        likely: Sequence[str] = (),
        paired: bool = False,
        beside: Rows | None = None,
        **reading: Unpack[ReadOptions],
    ) -> None:
        super().__init__(source, needs, also, models, likely, paired, **whole(reading))
        self.rows = self._all_rows = self._matching_rows = self._up_to_date(self.rows)
        self.selection_key = ""
        """What tells this selection from another of the same source. It is empty if every row is kept."""
        where = self._where = self._own_conditions(reading.get("where") or {}, beside)
        self._chooses_models = any(field_named(name, ("model", FILE)) for name in where)
        on_verdicts = {} if beside is None else conditions_on(beside, reading.get("where") or {})
        if not where and not on_verdicts and reading.get("sample") is None:
            return
        matching = _matching(self.rows, where, reading)
        self.rows = self._matching_rows = matching.rows
        self.rows, selection = _selected(matching, self.unreported(), reading, on_verdicts)
        if selection.is_partial:
            self.name = f"{self.name} (the rows selected)"
            conditions = sorted((caseless(name), sorted(map(caseless, own))) for name, own in selection.where.items())
            size = [selection.units, selection.large_unit_cases_drawn] if selection.large_units else selection.units
            self.selection_key = fingerprint(conditions, size, selection.seed)

    def models_before_selection(self) -> list[str]:
        """Return the models that the user meant, in the source's order, or none if every row is read.

        Some may have no row left, and the first row that is left need not be the first model's.
        """
        if self.rows is self._all_rows:
            return []
        models = self._models_in(replace(self._all_rows, lenient=True))
        wanted = self._models_in(self._matching_rows) if self._chooses_models else models
        return [model for model in models if model in wanted]

    def refuse_undrawn_models(self) -> None:
        """Raise `InputError` if the sample left a model no row, as it would then drop out of a gate unseen."""
        if self.rows is self._matching_rows:
            return
        drawn = self._models_in(self.rows)
        if undrawn := [model for model in self._models_in(self._matching_rows) if model not in drawn]:
            raise InputError(
                f"{self.name}: the sample has no row of {listed(undrawn)}. Give a larger "
                f"{option('sample')}, or choose the models with {option('where')}."
            )

    def rows_left_out_by(self, column: str) -> list[Row]:
        """Return the rows that only the conditions on this column keep out."""
        others = {name: values for name, values in self._where.items() if fold_name(name) != fold_name(column)}
        if len(others) == len(self._where):
            return []
        kept = {row.place for row in self._matching_rows}
        return [row for row in matching_rows(self._all_rows, others).rows if row.place not in kept]

    def _up_to_date(self, rows: Rows) -> Rows:
        """Return the rows to choose from. A subclass may know of newer values than the file has."""
        return rows

    def _own_conditions(self, where: Where, beside: Rows | None) -> Where:
        """Return the conditions on this source. As for a slice, `model` is the file's name if files are models."""
        if beside is not None:
            return conditions_beside(self.rows, where, beside)
        about_models = [name for name in where if isinstance(name, str) and fold_name(name) == "model"]
        if not about_models or self.shape == OutputShape() or "model" in map(fold_name, self.rows.columns):
            return where
        if self.shape.model_column != FILE:
            raise InputError(
                f"{self.name}: {option('where')} keeps whole rows, and each has several models' outputs. "
                f"To rank or compare only some, give {as_typed('--model', 'models')}."
            )
        return {FILE if name in about_models else name: values for name, values in where.items()}

    def _models_in(self, rows: Rows) -> list[str]:
        if self.shape == OutputShape() and "model" not in rows.fields:
            return []
        return list(dict.fromkeys(normalize("NFC", model) for row in rows for model in self.shape.models(row) if model))


def whole(reading: ReadOptions) -> ReadOptions:
    """Return the options for reading all of a source."""
    return reading | {"where": None, "sample": None}


def selected_rows(rows: Rows, cases_in: Callable[[Rows], RowsWithCases], reading: ReadOptions) -> Rows:
    """Return the rows that `where` and `sample` keep of a table that holds no outputs, such as one of votes.

    `cases_in` gives each row with a case that has enough to tell its unit.
    """
    where = reading.get("where") or {}
    if not where and reading.get("sample") is None:
        return rows
    matching = _matching(rows, where, reading)
    kept, _ = _selected(matching, cases_in(matching.rows), reading, {})
    return kept


def _matching(rows: Rows, where: Where, reading: ReadOptions) -> MatchingRows:
    size = reading.get("sample")
    if size is not None and size < 1:
        raise InputError(f"{option('sample')} is how many independent units to draw, so it cannot be {size}.")
    matching = matching_rows(rows, where, needs_every_value=reading.get("_is_gate", False) or _is_in_tests())
    warn_all(matching.notes)
    return matching


def _selected(
    matching: MatchingRows, cases: RowsWithCases, reading: ReadOptions, on_verdicts: Where
) -> tuple[Rows, Selection]:
    """Draw any sample from the matching rows, and tell the running job what was kept. Only a draw reads `cases`."""
    rows, size, seed = matching.rows, reading.get("sample"), reading.get("_seed", 0)
    selection = Selection(
        rows=matching.count,
        source_rows=matching.source_count,
        matching_rows=matching.count,
        where=matching.where,
        verdicts_where={name: AllowedValues.of(name, values).names for name, values in on_verdicts.items()},
    )
    if size is not None:
        selection = replace(selection, is_fresh_draw=reading.get("_draws_afresh", False))
        places, selection = _Population(rows, cases, reading.get("_drawn_first")).draw(size, seed, selection)
        rows = replace(rows, keeps=lambda row: row.place in places)
    report_selection(selection)
    return rows, selection


class _Population:
    """The unit of each of a table's rows. It keeps a few numbers for each case, and no text."""

    def __init__(self, rows: Rows, cases: RowsWithCases, drawn_first: Callable[[Case], int] | None) -> None:
        self._files = [layout.sheet.name for layout in rows.layouts]
        self._columns = sorted(rows.columns)
        self._file_numbers, self._row_numbers = array("q"), array("q")
        self._finder = UnitFinder()
        self._copies = Counter[int]()
        self._models = array("q")
        self._pairing_keys = [array("q") for _ in _WAYS_TO_PAIR]
        self._shared_rows = array("q")
        self._precedence = array("q")
        self._logged_ids = array("q")
        """A hash of each case's own id, or 0 if it has none, or has no output yet."""
        self._has_labels = not {"label", "covered"}.isdisjoint(rows.fields)
        case_finder = CaseFinder(has_labels=self._has_labels)
        file_numbers = {name: number for number, name in enumerate(self._files)}
        total = digest(as_text(self._columns))
        for position, (row, own) in enumerate(cases, start=1):
            file, number = row.place
            content = self._content(row)
            total += content
            for case in own or [Case()]:
                self._file_numbers.append(file_numbers[file])
                self._row_numbers.append(number)
                self._shared_rows.append(position if len(own) > 1 else 0)
                self._add(self._without_position(case, row))
                case_finder.add(case, content)
                self._precedence.append(drawn_first(case) if drawn_first else 0)
                is_logged = case.has_own_id and (case.output is not None or case.trajectory)
                self._logged_ids.append(digest(str(case.id)) if is_logged else 0)
        self.digest = f"{total % 2**64:016x}"
        """A hash of all the rows. It is a sum, so that their order does not count."""

        # A row is drawn whole, and so are the rows that a comparison would put side by side.
        links = [np.array(self._shared_rows)]
        links += [where_one_each(np.array(keys), np.array(self._models)) for keys in self._pairing_keys]
        units = self._finder.units()
        for each in links:
            units = units.joined(each)
        self._units = self._lots = units.keys
        """A lot is what is drawn as one: a whole unit, or a case of a large one."""
        self._is_large = np.zeros(len(self._units), dtype=bool)
        if np.bincount(units.numbers(), minlength=1).max() > LARGE_UNIT:
            case_keys = case_finder.cases(units, links)
            self._is_large = in_large_units(self._units, case_keys)
            self._lots = np.where(self._is_large, case_keys, self._units)

    def draw(self, size: int, seed: int, selection: Selection) -> tuple[set[RowLocation], Selection]:
        """Return the places of the rows of the lots that come first in a random order, and `selection` with its counts.

        A lot's place in that order is a hash of the seed and its own key. So every row has the same chance, and a
        larger sample holds a smaller one. Only the lots of an earlier run's sample, if one is given, go before that.
        """
        lots, numbers = np.unique(self._lots, return_inverse=True)
        keys = self._fresh_keys(lots, numbers) if selection.is_fresh_draw else lots
        tickets = np.fromiter((digest(f"{seed} {key}") for key in keys), np.int64, len(lots))
        precedence = np.zeros(len(lots), np.int64)
        np.maximum.at(precedence, numbers, np.array(self._precedence))
        drawn = np.isin(numbers, np.lexsort((tickets, -precedence))[:size])
        places = {(self._files[self._file_numbers[index]], self._row_numbers[index]) for index in np.flatnonzero(drawn)}
        return places, replace(
            selection,
            rows=len(places),
            units=len(np.unique(self._units[drawn])),
            matching_units=len(np.unique(self._units)),
            large_units=len(np.unique(self._units[self._is_large])),
            large_unit_cases=len(np.unique(self._lots[self._is_large])),
            large_unit_cases_drawn=len(np.unique(self._lots[self._is_large & drawn])),
            seed=seed,
            drawn_from=self.digest,
        )

    def _fresh_keys(self, lots: Digests, numbers: Digests) -> Iterable[str]:
        """Return each lot's key with the hash of all the rows or, if they have ids and outputs, of its own ids.

        A history counts a row with an id as new the first time that it is drawn. So a log's unchanged lots must keep
        their places, or old rows that were never drawn would dilute each day's. Its outputs must play no part, or only
        the answers that changed, which are mostly wrong ones, would get a new chance.
        """
        if not all(self._logged_ids):
            return (f"{key} {self.digest}" for key in lots)
        own = np.zeros(len(lots), np.int64)
        np.add.at(own, numbers, np.array(self._logged_ids))
        return (f"{key} {ids}" for key, ids in zip(lots, own, strict=True))

    def _add(self, case: Case) -> None:
        self._finder.add(case)
        self._models.append(hash(case.model))
        keys: list[Hashable] = [None] * len(_WAYS_TO_PAIR)
        if case.model and case.input is not None and not case.prompt_id:
            keys = [key_of(case) for key_of in _WAYS_TO_PAIR]
        for column, key in zip(self._pairing_keys, keys, strict=True):
            column.append(hash(key) if key else 0)

    def _content(self, row: Row) -> int:
        return digest(as_text([row.get(column) for column in self._columns]))

    def _without_position(self, case: Case, row: Row) -> Case:
        """Return a case that only its row's position would tell apart with an id from the row's content."""
        has_id = case.has_own_id or isinstance(case.id, str)
        if has_id or case.prompt_id or case.shown("input").strip():
            return case
        if self._has_labels and case.output is not None:  # Rows with one output may be several raters' labels for it.
            return replace(case, id=str(digest(case.shown("output"))))
        content = self._content(row)
        self._copies[content] += 1
        return replace(case, id=f"{content} {self._copies[content]}")
