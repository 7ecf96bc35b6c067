"""Giving a pair's label to the output that its row shows, though someone may have exchanged the row's sides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import product

from evenhand.core.text import shorten
from evenhand.data.case import Pair
from evenhand.data.cases.shapes import PAIR, PREFERENCE
from evenhand.data.files.cells import cell_text
from evenhand.jobs.labels.compared import case_key_in, usual_pair_id
from evenhand.jobs.labels.ratings import RatedCase, turned
from evenhand.jobs.labels.same_cases import DRAWN_PAIR_ID, RaterRow, mirrored
from evenhand.jobs.labels.sampling import SOURCE_COLUMN, as_written, marks_in, opaque_id, pair_cells, side_marks
from evenhand.jobs.labels.shown_texts import check_pair_row
from evenhand.jobs.labels.tables import LOST_LETTERS, has_lost_letters, is_same_text

_OUTPUTS = ("output_a", "output_b")
_STEPS = ("trajectory_a", "trajectory_b")
_Spellings = Mapping[str, Sequence[object]]
"""What each column of a pair's row may hold."""


def facing(case: RatedCase[float], pair: Pair) -> RatedCase[float]:
    """Return a case with its labels about the sides of `pair`, which its id stands for.

    Raises:
        InputError: If a row's outputs are not the pair's, either way round, or another of its texts is not.
    """
    cells = as_written(pair_cells(pair, ""))
    spellings: _Spellings = {
        "output_a": [cells["output_a"], pair.a.output, pair.output_a],
        "output_b": [cells["output_b"], pair.b.output, pair.output_b],
        **{name: [cells[name]] for name in _STEPS},
    }
    rows = {row.index: replace(row, swapped=_is_exchanged(row, spellings)) for row in case.rows}
    for row in rows.values():
        check_pair_row(row, pair)
    ratings = [each if each.swapped == rows[each.source.index].swapped else turned(each) for each in case.ratings]
    return RatedCase(list(rows.values()), ratings)


def drawn_turned(rows: Sequence[tuple[RaterRow, Pair]]) -> list[bool]:
    """Return whether each row was drawn the other way round from its case's pair.

    Raises:
        InputError: If some rows were exchanged after the draw, and there is no telling whether another was.
    """
    found = [(row, _was_drawn_turned(row, pair)) for row, pair in rows]
    exchanged = next((row for row, is_turned in found if is_turned not in (None, row.swapped)), None)
    unknown = next((row for row, is_turned in found if is_turned is None), None)
    if exchanged and unknown:
        raise unknown.row.error(
            f"{exchanged.named_from(unknown)} has its sides exchanged, and this row's texts do not tell whether it has "
            "too, so there is no telling which output the id means by a. Put the rows' sides, and their labels, the "
            "way round that they were drawn."
        )
    return [row.swapped if is_turned is None else is_turned for row, is_turned in found]


def _was_drawn_turned(row: RaterRow, pair: Pair) -> bool | None:
    """Go by the hashes in a row's `source_key` or its id. Return None if it was drawn, and they fit neither way."""
    key = row.row.text(SOURCE_COLUMN) or ""
    if not row.row.has("output_a") or not (key or DRAWN_PAIR_ID.fullmatch(row.id or "")):
        return row.swapped
    marks = side_marks(pair)
    if marks[0] == marks[1]:
        return row.swapped
    straight, turned_round = (any(map(str.__eq__, marks_in(key), way)) for way in (marks, marks[::-1]))
    if straight == turned_round:
        straight, turned_round = (_gives_id(way, row.id or "") for way in (pair, pair.swapped()))
    return None if straight == turned_round else turned_round


def _gives_id(pair: Pair, row_id: str) -> bool:
    """Return whether a pair's texts give a drawn id. They cannot if the hidden names of models went into that too."""
    prompts = pair.a.prompt, pair.a.key("input")
    names = pair.models, PAIR.columns[:2], PREFERENCE.columns  # A side with no model is named after its column.
    models = [way for two in names for way in (two, two[::-1])]
    # The apostrophe that keeps a text from being a formula is still there if the text has changed column.
    firsts, seconds = ({text, text.removeprefix("'")} for text in (pair.a.key("output"), pair.b.key("output")))
    ids = (opaque_id("p", prompt, *way, a, b) for prompt, way, a, b in product(prompts, models, firsts, seconds))
    return row_id == usual_pair_id(case_key_in(row_id), pair) or row_id in ids


def _is_exchanged(row: RaterRow, spellings: _Spellings) -> bool:
    """Sides may differ only in spacing or in their steps. A row whose texts do not tell goes by its id."""

    def ways_that_fit(columns: Sequence[str], is_same: Callable[[object, str], bool]) -> list[bool]:
        return [
            is_exchanged
            for is_exchanged, shown in ((False, row.shown), (True, mirrored(row.shown)))
            if all(any(is_same(each, shown[name]) for each in spellings[name]) for name in columns if shown.get(name))
        ]

    ways = ways_that_fit(_OUTPUTS, _is_exact) or ways_that_fit(_OUTPUTS, is_same_text)
    if not ways:
        if ways_that_fit(_OUTPUTS, lambda drawn, saved: is_same_text(drawn, saved) or has_lost_letters(drawn, saved)):
            raise row.row.error(f"its outputs are not those that were drawn: {LOST_LETTERS}")
        raise row.row.error(
            f"its outputs are not those of the pair with id {shorten(str(row.id), 40)!r}, either way round. "
            "Put back the texts that were drawn, or label a new sample."
        )
    if len(ways) > 1:
        ways = ways_that_fit(_STEPS, _is_exact) or ways_that_fit(_STEPS, is_same_text)
    return ways == [True]


def _is_exact(original: object, saved: str) -> bool:
    """Line endings do not count, and nor does an apostrophe that keeps a text from being a formula."""
    before = "" if original is None else cell_text(original)
    return before.replace("\r\n", "\n") in {text.replace("\r\n", "\n") for text in (saved, saved.removeprefix("'"))}
