"""Reading several raters' labels as the cases of one agreed file, and the question that they were asked."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, takewhile
from pathlib import Path
from typing import Any, Unpack

from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import as_json, listed, shorten
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.cases.escapes import ESCAPED_COLUMN, unescaped_case, unescaped_text
from evenhand.data.cases.loader import Cases, RowLocation
from evenhand.data.cases.shapes import PAIR, PairShape
from evenhand.data.files import ReadOptions, Row, Rows
from evenhand.data.files.columns import Columns
from evenhand.jobs.labels.backup import GAPS_COLUMN, REVISION_COLUMN, SIDES_COLUMN, STATUS_COLUMN, LabelValue
from evenhand.jobs.labels.cut_cells import with_whole_cells
from evenhand.jobs.labels.draws import DRAW_COLUMN, joined_records
from evenhand.jobs.labels.gaps import deleted_rows
from evenhand.jobs.labels.newest import with_newest_answers
from evenhand.jobs.labels.ratings import (
    OTHER_WAY_ROUND,
    RatedCase,
    Ratings,
    open_tables,
    read_item_ratings,
    read_ratings,
)
from evenhand.jobs.labels.same_cases import RaterRow, is_damaged
from evenhand.jobs.labels.sampling import (
    ANSWERS_COLUMN,
    ORDER_COLUMN,
    ROW_COLUMN,
    SOURCE_COLUMN,
    Cells,
    cells_of,
    has_only_conversations,
    opaque_id,
    open_dataset,
    output_cells,
    pair_cells,
)
from evenhand.jobs.labels.shown_texts import columns_up_to_output
from evenhand.jobs.labels.skips import NOT_REACHED, blank_statuses
from evenhand.jobs.labels.spellings import ASKED_COLUMN, SCALE_COLUMN
from evenhand.jobs.labels.tables import is_either_resaved, plain_number, question_key
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.file_rows import RATER_COLUMN
from evenhand.jobs.trust.label.forms import LabelForm
from evenhand.judging.checklists.checklist import Checklist

_RATERS_COLUMNS = Columns(
    (), ("label", "covered", "note", RATER_COLUMN, ASKED_COLUMN, SCALE_COLUMN, REVISION_COLUMN, STATUS_COLUMN)
)
_OTHER_SIDE = {"a": "b", "b": "a"}


@dataclass(frozen=True, slots=True)
class Opinion:
    """One rater's label and note. If they saw a pair `swapped`, the label is turned round, but the note cannot be."""

    rater: str
    label: LabelValue
    note: str
    swapped: bool

    @property
    def oriented_note(self) -> str:
        return f"{OTHER_WAY_ROUND} {self.note}" if self.swapped and self.note else self.note


@dataclass(frozen=True, slots=True)
class RatedRow:
    """A case as the agreed file would hold it. A pair that raters saw both ways round has one of these for each.

    Attributes:
        cells: Its id, its texts and any column on which the raters' rows agree.
        opinions: What each rater said, with a pair's sides as they are here.
        shown: What the page shows of it, if it is in dispute.
        blank_status: Whether the raters skipped it or never reached it, if none of them labelled it.
        seen_both_ways: Whether the raters had one id for both orders of its sides.
        draws: What the raters' rows say that it was drawn from.
        before_output: The columns that the page put before its output, and so showed.
    """

    cells: Cells
    opinions: Sequence[Opinion]
    shown: Cells | None
    blank_status: str
    seen_both_ways: bool
    draws: str | None
    before_output: Sequence[str]

    @property
    def was_reached(self) -> bool:
        return bool(self.opinions) or self.blank_status != NOT_REACHED


@dataclass(frozen=True, slots=True)
class TeamLabels:
    """Several raters' labels, ready to be settled.

    Attributes:
        name: What messages call their files.
        form: The question that they answer.
        cases: The rows that could stand for each case, the usual one first.
        deleted: How many drawn rows are missing from the files.
    """

    name: str
    form: LabelForm
    cases: Sequence[list[RatedRow]]
    deleted: int = 0


def read_team_labels(
    files: Sequence[Path],
    *,
    question: str | None = None,
    scale: tuple[int, int] | None = None,
    checklist: Checklist | None = None,
    shows: Sequence[str] = (),
    **reading: Unpack[ReadOptions],
) -> TeamLabels:
    """Read the labels of several files, or of one that names its raters. The files' own question and scale are used."""
    ratings: Ratings[Any]
    if checklist:
        ratings = read_item_ratings(files, checklist.questions, **reading)
        whole_chats = has_only_conversations(files[0], **reading)
        form = forms.items_found(checklist, checklist.graded_role if whole_chats else "answer")
        _check_question(ratings, form.question_cells[ASKED_COLUMN])
    else:
        _refuse_checklists(files[0], reading)
        ratings = read_ratings(files, scale, **reading)
        ratings = replace(ratings, kind="scale") if scale and ratings.kind == "yes or no" else ratings
        _check_question(ratings, question)
        form = _form_of(ratings, question or ratings.question)
    _check_shared(ratings)

    rated: Sequence[RatedCase[Any]] = ratings.cases
    for case in rated:
        _refuse_unknown_order(case)
    disputed = [row for case in rated if case.disputed for row in _versions_of(case)]
    _check_texts(disputed)
    tables = open_tables(files, form.column, **reading)
    shown = _shown_cells(files, tables, disputed, form, shows, reading)
    cells_in = _cells_function(tables, ratings)

    def rated_row(row: RaterRow, case: RatedCase[Any], blank_status: str) -> RatedRow:
        return RatedRow(
            cells=cells_in(row, case),
            opinions=_opinions(case, row, ratings, form),
            shown=shown.get(row.row.place),
            blank_status=blank_status,
            seen_both_ways=case.two_orders_error() is not None,
            draws=joined_records(each.row for each in case.rows),
            before_output=[name for each in case.rows for name in columns_up_to_output(each.row)],
        )

    with_statuses = zip(rated, blank_statuses(tables, rated), strict=True)
    cases = [[rated_row(row, case, status) for row in _versions_of(case)] for case, status in with_statuses]
    return TeamLabels(name=ratings.name, form=form, cases=cases, deleted=deleted_rows(tables))


def _refuse_checklists(file: Path, reading: ReadOptions) -> None:
    dataset = open_dataset(file, **reading)
    if dataset.has("covered") and not dataset.has("label"):
        raise InputError(f"{file} holds a checklist's labels, so give that checklist with --checklist.")


def _check_question(ratings: Ratings[Any], given: str | None) -> None:
    if given and ratings.question and question_key(given) != question_key(ratings.question):
        raise InputError(
            f"{ratings.name}: the raters were asked {shorten(ratings.question, 80)!r}, and not {shorten(given, 80)!r}."
        )


def _check_shared(ratings: Ratings[Any]) -> None:
    if len(ratings.raters) < 2:
        raise InputError(
            f"{ratings.name}: settling needs the labels of two raters or more. Give each one's file, or one file "
            "with a `rater` column."
        )
    if all(len(case.ratings) < 2 for case in ratings.cases):
        raise InputError(
            f"{ratings.name}: {listed(ratings.raters)} labelled no case in common, so there is nothing to settle. "
            "Raters get the same cases from the same source, -n and --seed."
        )


def _check_texts(disputed: Sequence[RaterRow]) -> None:
    for each in disputed:
        if not each.shown:
            raise each.row.error(
                "the raters differ on it, and settling needs the text that they judged, which no file gives. Add "
                "`output` (for a pair, `output_a` and `output_b`) to one rater's rows, or name its column with --map."
            )


def _refuse_unknown_order(case: RatedCase[Any]) -> None:
    """A label with no texts goes by its id, which says nothing once others have that id both ways round."""
    for rating in case.ratings:
        if not any(rating.source.shown.values()) and case.two_orders_error():
            raise rating.source.row.error(
                "it has no texts, and other raters have its id both ways round, so there is no telling which output "
                "it means by a. Put their sides, and their labels, the way round that this rater saw."
            )


def _form_of(ratings: Ratings[Any], question: str | None) -> LabelForm:
    if ratings.kind == "pair":
        form = forms.better_side(question)
    elif ratings.kind == "yes or no":
        form = forms.yes_or_no(question)
    elif ratings.scale is None or any(end != int(end) for end in ratings.scale):
        raise InputError(f"{ratings.name}: the page offers whole points. Give the raters' scale, as in --scale 1 5.")
    else:
        form = forms.points(question, *map(int, ratings.scale))
    return replace(form, is_recorded=question is not None)


def _versions_of(case: RatedCase[Any]) -> list[RaterRow]:
    """Return a row for each id and order of sides that a case has.

    Which of them stands for it can change when a rater is added, and a file that was settled earlier has the old one.
    Of one id's two orders, that of the first rater by name leads, so that the file does not mix the raters' orders.
    But a `source_key` is true of only one order and cannot be turned round, so an order that has one comes first.
    """
    versions: dict[tuple[str | None, bool], RaterRow] = {}
    for row in case.rows:
        if row is case.rows[0] or any(row.shown.values()):
            versions.setdefault((row.id, row.swapped), row)
    with_texts = [row for row in case.rows if row.id == case.id and any(row.shown.values())]
    leader = min(
        with_texts,
        key=lambda row: (row.cut_cells, is_damaged(row, case.rows), row.rater, row.file),
        default=case.rows[0],
    )
    ordered = [versions.pop((leader.id, leader.swapped)), *versions.values()]
    with_key = {row.swapped for row in case.rows if row.row.text(SOURCE_COLUMN)}
    return sorted(ordered, key=lambda row: row.swapped not in with_key)


def _opinions(case: RatedCase[Any], row: RaterRow, ratings: Ratings[Any], form: LabelForm) -> list[Opinion]:
    opinions = []
    for rating in case.ratings:
        label = ratings.spelled(rating.label)
        if isinstance(label, list):
            label = [option.value for option in form.options if option.value in label]
        elif row.swapped:
            label = _OTHER_SIDE.get(label, label)
        opinions.append(Opinion(rating.rater, label, rating.note, swapped=rating.swapped != row.swapped))
    return opinions


def _cells_function(tables: Sequence[Rows], ratings: Ratings[Any]) -> Callable[[RaterRow, RatedCase[Any]], Cells]:
    """Return a function that gives a row's cells in the agreed file.

    A column in which two rows of one case differ, such as the time that a rater took, is no part of the case.
    """
    columns = dict.fromkeys(name for table in tables for name in table.columns)
    own = {
        "id",
        ANSWERS_COLUMN,
        DRAW_COLUMN,
        ESCAPED_COLUMN,
        GAPS_COLUMN,
        ORDER_COLUMN,
        ROW_COLUMN,
        SIDES_COLUMN,
        *(name for name in columns if _RATERS_COLUMNS.fits([name])),
    }
    texts = {name for case in ratings.cases for row in case.rows for name in row.shown}
    texts.add(SOURCE_COLUMN)  # It goes with the id, of which a drawn pair has two.
    kept = [name for name in columns if name not in own and (name in texts or _is_the_cases(name, ratings.cases))]
    if left_out := [repr(name) for name in columns if name not in own and name not in kept]:
        warn_all([f"The raters' rows differ in {listed(left_out)}, which the agreed file therefore leaves out."])

    def cells_in(row: RaterRow, case: RatedCase[Any]) -> Cells:
        # A spreadsheet may have respelt one rater's cells, so these are the ones that a job would take from them all.
        alike = [each for each in case.rows if each.swapped == row.swapped]
        rows = [each.row for each in sorted(alike, key=lambda each: each.id != row.id)]
        written = unescaped_text(row.row, "id")
        row_id = (written if written.lstrip("'") == row.id else row.id) or opaque_id("c", as_json(row.shown))
        return {"id": row_id} | {name: _first_value(rows, name) for name in kept}

    return cells_in


def _is_the_cases(column: str, cases: Iterable[RatedCase[Any]]) -> bool:
    for case in cases:
        texts = {each.row.text(column) for each in case.rows if not each.swapped} - {None, ""}
        if not all(is_either_resaved(*two) for two in combinations(texts, 2)):
            return False
    return True


def _first_value(rows: Sequence[Row], column: str) -> Any:
    row = next((row for row in rows if row.text(column)), None) or next((r for r in rows if r.has(column)), rows[0])
    if number := plain_number(row.text(column)):  # A spreadsheet drops the zeros of 007, and adds none.
        spellings = (each for each in rows if plain_number(each.text(column)) == number)
        row = max(spellings, key=lambda each: (each.text(column) or "").startswith("0"))
    value = row.value(column)
    if value is None and row.has(column) and column.startswith("output"):
        return ""  # A blank answer is still an answer, and keeps its column.
    return unescaped_text(row, column) if isinstance(value, str) else value


def _shown_cells(
    files: Sequence[Path],
    tables: Sequence[Rows],
    rows: Sequence[RaterRow],
    form: LabelForm,
    shows: Sequence[str],
    reading: ReadOptions,
) -> dict[RowLocation, Cells]:
    """Return what the page shows of some rows, which is what a judge would be given of them."""
    places_by_file: defaultdict[str, set[RowLocation]] = defaultdict(set)
    for each in rows:
        places_by_file[each.row.place[0]].add(each.row.place)
    shown: dict[RowLocation, Cells] = {}
    cells: Cells
    for name, places in places_by_file.items():
        source = [file for file in files if str(file) == name] or files
        whole_chats = bool(form.checklist) and has_only_conversations(source, **reading)
        further = [*_columns_that_raters_saw(source, reading), *shows]
        needs = ["messages"] if whole_chats else ["output", *further]
        cases = Cases(source, needs, [form.column], paired=True, **reading)
        cases.rows = with_whole_cells([with_newest_answers(cases.rows), *tables])[0]
        checks = () if whole_chats else (Case.check_comparable,)
        for row, own in cases.by_row(*checks, only=places):
            if faults := [case.fault for case in own if case.fault]:
                raise InputError(faults[0])
            if whole_chats:
                cells = cells_of({"id": "", "prompt_id": None, "messages": own[0].trajectory}, own[0])
            elif isinstance(cases.shape, PairShape) and len(own) == 2:
                a, b = (unescaped_case(case, row, column) for case, column in zip(own, PAIR.columns, strict=False))
                cells = pair_cells(Pair(a, b), "")
            elif len(own) == 1:
                cells = output_cells(own[0], "", [cases.column(name) for name in further])
            else:
                raise row.error("a label is for one output or for a pair, and it has neither.")
            shown[row.place] = cells
    return shown


def _columns_that_raters_saw(source: Sequence[Path], reading: ReadOptions) -> list[str]:
    """Return the columns that `--shows` gave the page. It writes them between the prompt's and the output."""
    table = open_dataset(source, **reading).rows(Columns(()))
    header = list(table.layouts[0].sheet.column_keys)
    if not {"id", "output", ASKED_COLUMN} <= set(header):
        return []
    usual = ("id", "prompt_id", "images", "trajectory", *PROMPT_FIELDS)
    return [
        name for name in takewhile("output".__ne__, header) if name not in usual and not _RATERS_COLUMNS.fits([name])
    ]
