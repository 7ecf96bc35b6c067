"""Giving a pair's label to the output that its row shows, though someone may have exchanged the row's sides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from evenhand.core.text import shorten
from evenhand.data.case import Pair
from evenhand.data.files.cells import cell_text
from evenhand.jobs.labels.ratings import RatedCase, turned
from evenhand.jobs.labels.same_cases import RaterRow, mirrored
from evenhand.jobs.labels.sampling import as_written, pair_cells
from evenhand.jobs.labels.tables import is_same_text

_OUTPUTS = ("output_a", "output_b")
_STEPS = ("trajectory_a", "trajectory_b")
_Spellings = Mapping[str, Sequence[object]]
"""What each column of a pair's row may hold."""


def facing(case: RatedCase[float], pair: Pair) -> RatedCase[float]:
    """Return a case with its labels about the sides of `pair`, which its id stands for.

    Raises:
        InputError: If a row's outputs are not the pair's, either way round.
    """
    cells = as_written(pair_cells(pair, ""))
    spellings: _Spellings = {
        "output_a": [cells["output_a"], pair.a.output, pair.output_a],
        "output_b": [cells["output_b"], pair.b.output, pair.output_b],
        **{name: [cells[name]] for name in _STEPS},
    }
    rows = {row.index: replace(row, swapped=_is_exchanged(row, spellings)) for row in case.rows}
    ratings = [each if each.swapped == rows[each.source.index].swapped else turned(each) for each in case.ratings]
    return RatedCase(list(rows.values()), ratings)


def _is_exchanged(row: RaterRow, spellings: _Spellings) -> bool:
    """Sides may differ only in punctuation or in their steps. A row whose texts do not tell goes by its id."""

    def ways_that_fit(columns: Sequence[str], is_same: Callable[[object, str], bool]) -> list[bool]:
        return [
            is_exchanged
            for is_exchanged, shown in ((False, row.shown), (True, mirrored(row.shown)))
            if all(any(is_same(each, shown[name]) for each in spellings[name]) for name in columns if shown.get(name))
        ]

    ways = ways_that_fit(_OUTPUTS, _is_exact) or ways_that_fit(_OUTPUTS, is_same_text)
    if not ways:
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
