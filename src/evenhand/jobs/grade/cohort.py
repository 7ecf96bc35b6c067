"""Many conversations' grades together: their mean, and how often each item was covered."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, Self

from evenhand.core.advice import as_typed
from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.core.usage import Usage
from evenhand.data.cases.slices import Slice, SliceColumns, SliceKey, Slicer, by_column
from evenhand.data.files.cells import cell_text
from evenhand.data.files.columns import fold_name
from evenhand.data.files.writing import flatten_row
from evenhand.evidence.intervals import mean_interval
from evenhand.evidence.proportions import proportion
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.grade.grades import Grade, points_text
from evenhand.jobs.grade.history import explain, readable_store
from evenhand.jobs.lifecycle import async_twin
from evenhand.judging.checklists.checklist import ChecklistItem
from evenhand.report.sections import Block, Facts, Listing, Section, Table
from evenhand.store.conversations import ConversationStore
from evenhand.store.stored import StoredEvaluation

MOST_ITEM_ROWS = 1000


@dataclass(frozen=True, slots=True)
class Graded:
    """A run's reference to one grade. The grade and its messages are in the conversation's own record."""

    id: str
    revision: int | None
    fault: str | None = None
    """Why the row could not be read. It then has no grade on record, but counts in the run's figures."""


FORGOTTEN = Graded("", None)
"""What stands in for a conversation that was deleted before its job ended, and which the job's figures may count."""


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


@dataclass(frozen=True, repr=False, kw_only=True)
class Grades(Evaluation):
    """The result of `grade_file` or `list_conversations`: each conversation's grade, and their figures together.

    Iterating it gives each `Grade`. It has the members of every `Evaluation`, and these.

    Attributes:
        mean: The mean total, in points or, if the checklists' totals differ, in percent.
        low: The lower end of the mean's 95% interval.
        high: Its upper end.
        graded: How many grades are complete.
        pass_count: How many of those passed, if the checklist sets a bar. In JSON it is `passed`.
        items: How often each item was covered.
        slices: The same figures for each value of the columns in `by`.
        deleted: How many of a run's conversations have been forgotten since.
        cases: Each conversation's `Grade`.
    """

    mean: float | None = None
    coverage: float = 0.0
    conclusive: bool = False
    conclusion: str = ""
    low: float | None = None
    high: float | None = None
    graded: int | None = None
    pass_count: int | None = stored_as("passed", None)
    items: list[ItemRate] = field(default_factory=list)
    slices: "list[Slice[Grades]]" = field(default_factory=list)
    deleted: int = 0
    cases: Sequence[Grade] = unstored_field()

    kind = "grades"
    case_type = Grade
    instead_of_truth = "Write `all(grade.passed for grade in grades)`, or check `.mean` or `.conclusive`."

    @classmethod
    def of(cls, results: Sequence[Grade], min_coverage: float, unread: int = 0) -> "Grades":
        """Sum grades up. `unread` counts further rows, which have no grade and so lower the coverage."""
        complete, asked = [grade for grade in results if grade.complete], len(results) + unread
        graded = f"{len(complete):,} of {counted(asked, 'conversation')} graded"
        coverage, doubtful = len(complete) / max(1, asked), f"Inconclusive: {graded}."
        if not complete:
            return cls(conclusion=doubtful, graded=0, cases=results)
        totals = {grade.out_of for grade in complete}
        most, unit = (100, "% of the points") if len(totals) > 1 else (max(totals), f" out of {max(totals)}")
        mean = fmean((grade.total or 0) * most / grade.out_of for grade in complete)
        share = mean_interval([(grade.total or 0) / grade.out_of for grade in complete])
        verdicts = [passed for grade in complete if (passed := grade.passed) is not None]
        passes = f"; {sum(verdicts):,} of {len(verdicts):,} passed" * bool(verdicts)
        conclusive = reaches(coverage, min_coverage)
        conclusion = f"{graded}, with a mean of {mean:.1f}{unit}{passes}." if conclusive else doubtful
        return cls(
            mean=mean,
            coverage=coverage,
            conclusive=conclusive,
            conclusion=conclusion,
            low=most * share.low,
            high=most * share.high,
            graded=len(complete),
            pass_count=sum(verdicts) if verdicts else None,
            items=_rates(complete),
            cases=results,
        )

    @classmethod
    def restore(cls, stored: StoredEvaluation, forgotten: Collection[str] = ()) -> "Grades":
        """Read it from the records. With `forgotten` ids, its figures are those of the conversations that remain."""
        store, rows, results, deleted = ConversationStore(stored.database), list(stored.items(Graded)), [], 0
        for row in rows:
            found = None if row.fault or row.id in forgotten else explain(store, row.id, row.revision)
            if found:
                results.append(found.grade)
            elif row.id in forgotten or not row.fault:
                deleted += 1
        summary, min_coverage = stored.summary(Grades), stored.run.min_coverage
        if summary is None:
            return replace(cls.of(results, min_coverage, len(rows) - len(results) - deleted), deleted=deleted)
        if forgotten or FORGOTTEN in rows:
            # Earlier releases kept no item for a row that could not be read, so only the coverage counts those.
            asked = round(summary.graded / summary.coverage) if summary.graded else len(rows)
            return summary._of_the_rest(results, deleted, asked - len(results) - deleted, min_coverage)
        items = _rates(results) if summary.graded != 0 and not summary.items else summary.items
        return replace(summary, items=items, cases=results, deleted=summary.deleted + deleted)

    def _of_the_rest(self, rest: Sequence[Grade], deleted: int, unread: int, min_coverage: float) -> "Grades":
        """Work out every figure again, because one that counted a deleted conversation would give its grade away."""
        known = {"id", *(key for each in rest for key in each.metadata)}
        columns = [column for column in by_column(self.slices) if column in known]
        figures = Grades.of(rest, min_coverage, unread)
        if not rest and not unread:
            figures = replace(figures, conclusion="Every conversation of this job has been deleted.")
        slices = _slices_by(rest, columns, min_coverage)
        return replace(figures, slices=slices, deleted=self.deleted + deleted, notes=self.notes, usage=self.usage)

    def without_figures(self) -> Self:
        return type(self)(conclusion=DRY_RUN)

    def __iter__(self) -> Iterator[Grade]:
        return iter(self.cases)

    @check_arguments
    def by_item(self, by: SliceColumns = None) -> list[dict[str, Any]]:
        """Return a row for each item, with how often it was covered and the interval of that rate.

        Args:
            by: A key of the metadata or several, for a row for each item and each of their values.
        """
        if not by:
            return list(map(to_json_data, self.items))
        slices = _sliced(self.cases, by)
        return [
            {"column": each.column, "value": each.value, **to_json_data(rate)}
            for each in slices
            for rate in each.figures.items
        ]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each conversation, with a column for the points of each dimension."""
        rows = []
        for grade in self.cases:
            row = grade.to_dict()
            points = {f"{name}_points": each for name, each in row.pop("dimensions").items()}
            lists = {key: "; ".join(map(str, each)) for key, each in row.items() if isinstance(each, list | tuple)}
            rows.append({key: row[key] for key in ("id", "total", "out_of")} | points | row | lists)
        return list(map(flatten_row, rows))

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
        listing = Listing("Every conversation", "conversations", "conversation", lambda: self.cases, self._table())
        blocks: list[Block] = [*tables, Facts([each for each in facts.items() if each[1]]), listing]
        return Section("Conversations", self.conclusion, blocks, self.notes)

    def _table(self) -> Table:
        dimensions = list(dict.fromkeys(name for each in self for name in each.dimensions))
        marked = self.pass_count is not None
        rows = []
        for each in self.cases:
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
    """Return the conversations on record, each with its last grade. No judge is called, and no grade is issued.

    Args:
        where: For any key of the metadata, the value or values that a conversation must have to be kept.
        by: A key of the metadata or several, for the same figures on each of their values.
    """
    with readable_store(None) as store:
        return stored_grades(store, where or {}, by)


alist_conversations = async_twin(list_conversations)


def stored_grades(store: ConversationStore, where: Mapping[str, Any], by: SliceColumns) -> Grades:
    known = store.metadata()
    wanted = {_key_in(known.values(), name): _values(as_sequence(values)) for name, values in where.items() if known}
    ids = [id for id, each in known.items() if all(_values(as_sequence(each.get(key))) & wanted[key] for key in wanted)]
    grades = [found.grade for id in ids if (found := explain(store, id, None))]
    if not grades:
        return Grades(conclusion=f"No {'such ' * bool(known)}conversation is on record.", graded=0, usage=Usage())
    # One that is still going on has a tally, which would pull the figures down.
    unfinished = "No grade has been issued."
    grades = [each if each.revision else replace(each, error=each.error or unfinished) for each in grades]
    return replace(Grades.of(grades, 0), slices=_sliced(grades, by), usage=Usage())


def _values(given: Iterable[object]) -> set[str]:
    return {"" if each is None else cell_text(each).strip().casefold() for each in given}


def _key_in(metadata: Iterable[Mapping[str, Any]], name: str) -> str:
    keys = {key for each in metadata for key in each}
    if (key := name if name in keys else {fold_name(key): key for key in keys}.get(fold_name(name))) is None:
        raise InputError(unknown_name("key of the conversations' metadata", name, keys))
    return key


def _sliced(grades: Sequence[Grade], by: SliceColumns) -> list[Slice[Grades]]:
    columns = [_key_in((each.metadata for each in grades), name) for name in as_sequence(by or ())]
    return _slices_by(grades, columns, 0)


def _slices_by(grades: Sequence[Grade], columns: Sequence[str], min_coverage: float) -> list[Slice[Grades]]:
    slicer, parts = Slicer(columns, "The conversations"), defaultdict[SliceKey, list[Grade]](list)
    for grade in grades:
        values = {"id": grade.id, **grade.metadata}
        for column in slicer.columns:
            for key in slicer.keys_in(column, values.get(column)):
                parts[key].append(grade)
    return slicer.ordered({key: Grades.of(part, min_coverage) for key, part in parts.items()})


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
        caption = f"{caption}, the first {MOST_ITEM_ROWS:,} rows ({as_typed('--json', 'to_dict()')} has all)"
        rates = rates[:MOST_ITEM_ROWS]
    bars = [Interval(each.rate, each.low, each.high) for _, each in rates]
    rows = [
        [name, format_figure(bar, ".0%"), format_interval(bar, ".0%"), f"{each.covered:,} of {each.graded:,}"]
        for (name, each), bar in zip(rates, bars, strict=True)
    ]
    headers = [heading, "Rate", "95% interval", "Covered"]
    return Table(caption, headers, rows, bars=bars, bar_style=".0%", bar_scale=(0, 1))


def _slices_table(column: str, slices: Sequence[Slice[Grades]]) -> Table:
    found = [each.figures for each in slices]
    marked = any(each.pass_count is not None for each in found)
    bars = [None if each.mean is None else Interval(each.mean, each.low or 0, each.high or 0) for each in found]
    rows = [
        [
            each.name,
            format_figure(bar, ".1f"),
            format_interval(bar, ".1f"),
            each.figures.graded,
            *[format_figure(each.figures.pass_count, "d")] * marked,
        ]
        for each, bar in zip(slices, bars, strict=True)
    ]
    headers = [column, "Mean", "95% interval", "Graded", *["Passed"] * marked]
    return Table(f"By {column}", headers, rows, bars=bars, bar_style=".0f")
