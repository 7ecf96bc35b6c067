"""Many conversations' grades together: their mean, and how often each item was covered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.data.cases.slices import Slice, SliceColumns, SliceKey, Slicer, by_column
from evenhand.data.files.cells import cell_text
from evenhand.data.files.columns import fold_name
from evenhand.data.files.writing import flatten_row
from evenhand.evidence.intervals import mean_interval
from evenhand.evidence.proportions import proportion
from evenhand.jobs.evaluation import Evaluation, unstored_field
from evenhand.jobs.grade.grades import Grade, points_text
from evenhand.jobs.grade.history import explain, readable_store
from evenhand.judging.checklists.checklist import ChecklistItem
from evenhand.report.sections import Facts, Listing, Section, Table
from evenhand.store.conversations import ConversationStore
from evenhand.store.stored import StoredEvaluation

MOST_ITEM_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Graded:
    """All that a run keeps of a conversation, so that forgetting one leaves none of its text there."""

    id: str
    revision: int | None


@dataclass(frozen=True, slots=True)
class ItemRate:
    """How many of the complete grades covered an item, with the ends of that rate's 95% interval."""

    item: str
    description: str
    penalty: bool
    required: bool
    covered: int
    graded: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, item: ChecklistItem, covered: Sequence[bool]) -> "ItemRate":
        rate = proportion(sum(covered), len(covered))
        figures = (sum(covered), len(covered), rate.estimate, rate.low, rate.high)
        return cls(item.id, item.description, item.penalty, item.required, *figures)

    @property
    def name(self) -> str:
        return shorten(self.item, 40) + (" (penalty)" if self.penalty else " (required)" * self.required)


@dataclass(frozen=True)
class Grades(Evaluation):
    """The figures, and in `results` each conversation's grade."""

    mean: float | None = None
    """In points or, if the checklists' totals differ, in percent."""
    coverage: float = 0.0
    conclusive: bool = False
    conclusion: str = ""
    low: float | None = None
    high: float | None = None
    """The ends of the mean's 95% interval."""
    graded: int | None = None
    passed: int | None = None
    items: list[ItemRate] = field(default_factory=list)
    slices: "list[Slice[Grades]]" = field(default_factory=list)
    results: Sequence[Grade] = unstored_field()
    deleted: int = unstored_field(0)

    kind = "grades"

    @classmethod
    def of(cls, results: Sequence[Grade], min_coverage: float) -> "Grades":
        complete = [grade for grade in results if grade.complete]
        graded = f"{len(complete):,} of {counted(len(results), 'conversation')} graded"
        coverage, doubtful = len(complete) / max(1, len(results)), f"Inconclusive: {graded}."
        if not complete:
            return cls(conclusion=doubtful, graded=0, results=results)
        totals = {grade.out_of for grade in complete}
        most, unit = (100, "% of the points") if len(totals) > 1 else (max(totals), f" out of {max(totals)}")
        mean = fmean((grade.total or 0) * most / grade.out_of for grade in complete)
        share = mean_interval([(grade.total or 0) / grade.out_of for grade in complete])
        verdicts = [passed for grade in complete if (passed := grade.passed) is not None]
        passes = f"; {sum(verdicts):,} of {len(verdicts):,} passed" * bool(verdicts)
        conclusive = reaches(coverage, min_coverage)
        conclusion = f"{graded}, with a mean of {mean:.1f}{unit}{passes}." if conclusive else doubtful
        figures = (most * share.low, most * share.high, len(complete), sum(verdicts) if verdicts else None)
        return cls(mean, coverage, conclusive, conclusion, *figures, _rates(complete), results=results)

    @classmethod
    def restore(cls, stored: StoredEvaluation) -> "Grades":
        found = [explain(ConversationStore(stored.database), each.id, each.revision) for each in stored.items(Graded)]
        results = [each.grade for each in found if each]
        summary = stored.summary(Grades) or cls.of(results, stored.run.min_coverage)
        items = _rates(results) if summary.graded != 0 and not summary.items else summary.items
        return replace(summary, items=items, results=results, deleted=len(found) - len(results))

    def __iter__(self) -> Iterator[Grade]:
        return iter(self.results)

    @check_arguments
    def by_item(self, by: SliceColumns = None) -> list[dict[str, Any]]:
        """A row for each item, with its rate and interval. With `by`, one for each item and value of that metadata."""
        if not by:
            return list(map(to_json_data, self.items))
        slices = _sliced(self.results, by)
        return [
            {"column": each.column, "value": each.value, **to_json_data(rate)}
            for each in slices
            for rate in each.figures.items
        ]

    def to_rows(self) -> list[dict[str, Any]]:
        """One for each conversation, with a column for the points of each dimension."""
        rows = []
        for grade in self.results:
            row = grade.to_dict()
            points = {f"{name}_points": each for name, each in row.pop("dimensions").items()}
            lists = {key: "; ".join(map(str, each)) for key, each in row.items() if isinstance(each, list | tuple)}
            rows.append({key: row[key] for key in ("id", "total", "out_of")} | points | row | lists)
        return list(map(flatten_row, rows))

    def to_dict(self) -> dict[str, Any]:
        slices = [each.to_dict() for each in self.slices]
        return {**to_json_data(replace(self, slices=[])), "slices": slices}

    def section(self) -> Section:
        facts = {
            "Judged by": ", ".join(sorted({judge for each in self for judge in each.judges})),
            "Incomplete": " ".join([each.conclusion for each in self if not each.complete][:3]),
            "Flagged": shorten(", ".join(each.id for each in self if each.flagged), 200),
            "With gaps": shorten(", ".join(each.id for each in self if each.complete and each.missing_turns), 200),
            "Deleted": f"{counted(self.deleted, 'conversation')} since this run, and so left out" * bool(self.deleted),
        }
        tables = [_items_table("By item", "Item", [(each.name, each) for each in self.items])]
        for column, slices in by_column(self.slices).items():
            rates = [(f"{rate.name}: {each.name}", rate) for each in slices for rate in each.figures.items]
            order = {(each.item, each.description): place for place, each in enumerate(self.items)}
            rates.sort(key=lambda each: order.get((each[1].item, each[1].description), 0))
            tables += [_slices_table(column, slices), _items_table(f"By item and {column}", f"Item: {column}", rates)]
        listing = Listing("Every conversation", "conversations", "conversation", lambda: self.results, self._table())
        return Section(
            "Conversations", self.conclusion, [*tables, Facts([each for each in facts.items() if each[1]]), listing]
        )

    def _table(self) -> Table:
        dimensions = list(dict.fromkeys(name for each in self for name in each.dimensions))
        marked = self.passed is not None
        rows = []
        for each in self.results:
            wanted = {item.id for item in each.checklist.items if not item.penalty}
            rows.append(
                [
                    shorten(each.id, 40),
                    points_text(each.total),
                    *[{True: "yes", False: "no", None: "-"}[each.passed]] * marked,
                    *(points_text(each.dimensions[name]) if name in each.dimensions else "-" for name in dimensions),
                    f"{len(wanted.intersection(each.covered))} of {len(wanted)}",
                    each.method,
                    each.revision or "-",
                ]
            )
        return Table(
            "", ["Conversation", "Total", *["Passed"] * marked, *dimensions, "Items", "Method", "Revision"], rows
        )


@check_arguments
def list_conversations(where: Mapping[str, Any] | None = None, *, by: SliceColumns = None) -> Grades:
    """The conversations on record, each with its last grade. No judge is called, and no grade is issued.

    `where` keeps those whose metadata has this value, or one of these, for each key. `by` slices by metadata.
    """
    with readable_store(None) as store:
        return stored_grades(store, where or {}, by)


def stored_grades(store: ConversationStore, where: Mapping[str, Any], by: SliceColumns) -> Grades:
    known = store.metadata()
    wanted = {_key_in(known.values(), name): _values(as_sequence(values)) for name, values in where.items() if known}
    ids = [id for id, each in known.items() if all(_values(as_sequence(each.get(key))) & wanted[key] for key in wanted)]
    grades = [found.grade for id in ids if (found := explain(store, id, None))]
    if not grades:
        return Grades(conclusion=f"No {'such ' * bool(known)}conversation is on record.", graded=0)
    # One that is still going on has a tally, which would pull the figures down.
    unfinished = "No grade has been issued."
    grades = [each if each.revision else replace(each, error=each.error or unfinished) for each in grades]
    return replace(Grades.of(grades, 0), slices=_sliced(grades, by))


def _values(given: Iterable[object]) -> set[str]:
    return {"" if each is None else cell_text(each).strip().casefold() for each in given}


def _key_in(metadata: Iterable[Mapping[str, Any]], name: str) -> str:
    keys = {key for each in metadata for key in each}
    if (key := name if name in keys else {fold_name(key): key for key in keys}.get(fold_name(name))) is None:
        raise InputError(unknown_name("key of the conversations' metadata", name, keys))
    return key


def _sliced(grades: Sequence[Grade], by: SliceColumns) -> list[Slice[Grades]]:
    columns = [_key_in((each.metadata for each in grades), name) for name in as_sequence(by or ())]
    slicer, parts = Slicer(columns, "The conversations"), defaultdict[SliceKey, list[Grade]](list)
    for grade in grades:
        for column in slicer.columns:
            for key in slicer.keys_in(column, grade.metadata.get(column)):
                parts[key].append(grade)
    return slicer.ordered({key: Grades.of(part, 0) for key, part in parts.items()})


def _rates(grades: Iterable[Grade]) -> list[ItemRate]:
    """Two wordings of an item are two items."""
    answers: dict[tuple[str, str], tuple[ChecklistItem, list[bool]]] = {}
    for grade in grades:
        covered = set(grade.covered)
        for item in grade.checklist.items if grade.complete else ():
            answers.setdefault((item.id, item.description), (item, []))[1].append(item.id in covered)
    return [ItemRate.of(*each) for each in answers.values()]


def _items_table(caption: str, heading: str, rates: Sequence[tuple[str, ItemRate]]) -> Table:
    if len(rates) > MOST_ITEM_ROWS:
        caption, rates = f"{caption}, the first {MOST_ITEM_ROWS:,} rows (--json has all)", rates[:MOST_ITEM_ROWS]
    bars = [Interval(each.rate, each.low, each.high) for _, each in rates]
    rows = [
        [name, format_figure(bar, ".0%"), format_interval(bar, ".0%"), f"{each.covered:,} of {each.graded:,}"]
        for (name, each), bar in zip(rates, bars, strict=True)
    ]
    headers = [heading, "Rate", "95% interval", "Covered"]
    return Table(caption, headers, rows, bars=bars, bar_style=".0%", bar_scale=(0, 1))


def _slices_table(column: str, slices: Sequence[Slice[Grades]]) -> Table:
    found = [each.figures for each in slices]
    marked = any(each.passed is not None for each in found)
    bars = [None if each.mean is None else Interval(each.mean, each.low or 0, each.high or 0) for each in found]
    rows = [
        [
            each.name,
            format_figure(bar, ".1f"),
            format_interval(bar, ".1f"),
            each.figures.graded,
            *[format_figure(each.figures.passed, "d")] * marked,
        ]
        for each, bar in zip(slices, bars, strict=True)
    ]
    headers = [column, "Mean", "95% interval", "Graded", *["Passed"] * marked]
    return Table(f"By {column}", headers, rows, bars=bars, bar_style=".0f")
