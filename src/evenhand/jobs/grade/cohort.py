"""Summarising many conversations' grades: their mean, and how often each item was covered."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from statistics import fmean
from typing import Any, Self

from evenhand.core.advice import as_typed
from evenhand.core.arguments import as_sequence, check_arguments
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.selection import OTHER_VALUES_KEPT
from evenhand.core.text import counted, listed, shorten
from evenhand.core.usage import Usage
from evenhand.data.cases.slices import Slice, SliceColumns, SliceKey, Slicer, by_column, slice_facets, slicer_for
from evenhand.data.files.columns import fold_name
from evenhand.data.files.conditions import AllowedValues
from evenhand.data.files.writing import flatten_row
from evenhand.evidence.intervals import mean_interval
from evenhand.evidence.proportions import proportion
from evenhand.jobs.evaluation import DRY_RUN, ONLY_REACHED, Evaluation, stored_as, unstored_field
from evenhand.jobs.grade.grades import Grade, points_text
from evenhand.jobs.grade.history import Explanation, explain, readable_store
from evenhand.jobs.lifecycle import async_twin
from evenhand.judging.checklists.checklist import ChecklistItem
from evenhand.report.sections import Block, Facts, Filter, Histograms, Listing, Section, Table
from evenhand.store.conversations import ConversationStore
from evenhand.store.stored import StoredEvaluation

MAX_ITEM_ROWS = 1000


@dataclass(frozen=True, slots=True)
class GradeReference:
    """A run's reference to one grade. The grade and its messages are in the conversation's own record."""

    id: str
    revision: int | None
    fault: str | None = None
    """Why the row could not be read. It then has no grade on record, but counts in the run's figures."""
    error: str | None = None
    """Why the grade was incomplete. The conversation's record has what is unknown, but not the cause."""


FORGOTTEN = GradeReference(id="", revision=None)
"""The placeholder for a conversation that was deleted before its job ended, and that the job's figures may count."""


@dataclass(frozen=True, slots=True)
class ItemRate:
    """How often one item was covered among the complete grades.

    Attributes:
        item: The item's id.
        description: Its wording.
        penalty: Whether it takes points away.
        required: Whether a conversation must cover it to pass.
        covered: How many grades cover it.
        graded: How many complete grades have it on their checklist.
        rate: The share of those that cover it.
        low: The lower end of the rate's 95% interval.
        high: Its upper end.
    """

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
        """Return an item's rate, from whether each grade covered it."""
        rate = proportion(sum(covered), len(covered))
        return cls(
            item=item.id,
            description=item.description,
            penalty=item.penalty,
            required=item.required,
            covered=sum(covered),
            graded=len(covered),
            rate=rate.estimate,
            low=rate.low,
            high=rate.high,
        )

    @property
    def name(self) -> str:
        """The item's label in a table."""
        name = shorten(self.item, 40)
        if self.penalty:
            return f"{name} (penalty)"
        if self.required:
            return f"{name} (required)"
        return name

    def link(self, within: Mapping[str, str] = {}) -> Filter:
        """Return what picks out the conversations that lost points on the item, on a page.

        Args:
            within: The column and the name of the slice that the rate is of.
        """
        return Filter({**within, "covered" if self.penalty else "missed": shorten(self.item, 40)})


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
        changed: How many have another grade now, as after a correction. The figures are those that the run gave.
        cases: Each conversation's `Grade`.
        so_far: Whether the job did not finish, so that these are only the conversations that it reached.
    """

    mean: float | None = None
    coverage: float | None = 0.0
    conclusive: bool = False
    conclusion: str = ""
    low: float | None = None
    high: float | None = None
    graded: int | None = None
    pass_count: int | None = stored_as("passed", None)
    items: list[ItemRate] = field(default_factory=list)
    slices: "list[Slice[Grades]]" = field(default_factory=list)
    deleted: int = 0
    changed: int = 0
    cases: Sequence[Grade] = unstored_field()
    so_far: bool = unstored_field(False)

    kind = "grades"
    case_type = Grade
    instead_of_truth = "Write `all(grade.passed for grade in grades)`, or check `.mean` or `.conclusive`."

    @classmethod
    def of(cls, grades: Sequence[Grade], min_coverage: float, unread: int = 0, *, so_far: bool = False) -> "Grades":
        """Summarise some grades.

        Args:
            grades: The grades, complete or not.
            min_coverage: The share that must be complete for the result to be conclusive.
            unread: How many further rows could not be read. They have no grade, and so lower the coverage.
            so_far: Whether the job did not end, so that these are only the conversations that it reached.
        """
        complete = [grade for grade in grades if grade.complete]
        asked = len(grades) + unread
        how_many = f"{len(complete):,} of {counted(asked, 'conversation')} graded"
        if so_far:
            how_many = f"{counted(len(complete), 'conversation')} graded so far"
            how_many += f", and {asked - len(complete):,} not graded" if len(complete) < asked else ""
        inconclusive = f"Inconclusive: {how_many}."
        if not complete:
            return cls(conclusion=inconclusive, coverage=None if so_far else 0.0, graded=0, cases=grades, so_far=so_far)

        full_marks = {grade.out_of for grade in complete}
        if len(full_marks) > 1:
            scale, unit = 100, "% of the points"
        else:
            [scale] = full_marks
            unit = f" out of {scale}"
        mean = fmean((grade.total or 0) * scale / grade.out_of for grade in complete)
        share = mean_interval([(grade.total or 0) / grade.out_of for grade in complete])
        verdicts = [passed for passed in (grade.passed for grade in complete) if passed is not None]
        passes = f"; {sum(verdicts):,} of {len(verdicts):,} passed" if verdicts else ""
        coverage = len(complete) / asked
        conclusive = reaches(coverage, min_coverage) and not so_far
        if so_far:
            inconclusive += f" {ONLY_REACHED}"
        roles = sorted({grade.checklist.graded_role for grade in complete})
        whose = listed(f"the {role}'s" for role in roles)
        headline = f"{how_many} on {whose} messages, with a mean of {mean:.1f}{unit}{passes}."
        return cls(
            mean=mean,
            coverage=None if so_far else coverage,
            conclusive=conclusive,
            conclusion=headline if conclusive else inconclusive,
            low=scale * share.low,
            high=scale * share.high,
            graded=len(complete),
            pass_count=sum(verdicts) if verdicts else None,
            items=_item_rates(complete),
            so_far=so_far,
            cases=grades,
        )

    @classmethod
    def restore(cls, stored: StoredEvaluation, forgotten: Collection[str] = ()) -> "Grades":
        """Read a run's result back from the records.

        Args:
            stored: The evaluation's records.
            forgotten: The ids of conversations that are being deleted. The figures are then those of the rest.
        """
        store = ConversationStore(stored.database)
        rows = list(stored.items(GradeReference))
        grades = []
        deleted = 0
        for row in rows:
            if row.id in forgotten:
                deleted += 1
            elif row.fault:
                continue
            elif explanation := explain(store, row.id, row.revision):
                grades.append(_as_in_run(explanation, row))
            else:
                deleted += 1
        restored = cls._restored(stored, rows, grades, deleted=deleted, is_forgetting=bool(forgotten))
        return replace(restored, changed=sum(grade.now is not None for grade in grades))

    @classmethod
    def _restored(
        cls,
        stored: StoredEvaluation,
        rows: Sequence[GradeReference],
        grades: Sequence[Grade],
        *,
        deleted: int,
        is_forgetting: bool,
    ) -> "Grades":
        summary = stored.summary(Grades)
        min_coverage = stored.run.min_coverage
        if summary is None:
            unread = len(rows) - len(grades) - deleted
            return replace(cls.of(grades, min_coverage, unread, so_far=True), deleted=deleted)
        if is_forgetting or FORGOTTEN in rows:
            # Earlier releases kept no item for a row that could not be read, so only the coverage counts those.
            asked = round(summary.graded / summary.coverage) if summary.graded and summary.coverage else len(rows)
            unread = asked - len(grades) - deleted
            return summary._recomputed(grades, deleted=deleted, unread=unread, min_coverage=min_coverage)
        items = summary.items
        if not items and summary.graded != 0:  # Earlier releases stored no rates.
            items = _item_rates(grades)
        return replace(summary, items=items, cases=grades, deleted=summary.deleted + deleted)

    def _recomputed(self, remaining: Sequence[Grade], *, deleted: int, unread: int, min_coverage: float) -> "Grades":
        """Work out every figure again, because one that counted a deleted conversation would give its grade away."""
        known_columns = {"id", *(key for grade in remaining for key in grade.metadata)}
        columns = [column for column in by_column(self.slices) if column in known_columns]
        figures = Grades.of(remaining, min_coverage, unread)
        if not remaining and not unread:
            figures = replace(figures, conclusion="Every conversation of this job has been deleted.")
        slices = _slices_by_columns(remaining, columns, min_coverage)
        # The values that chose the rows may be a deleted conversation's own, such as its id.
        notes = tuple(note for note in self.notes if note != str(self.selection) and OTHER_VALUES_KEPT not in note)
        selection = self.selection and replace(self.selection, where={}, drawn_from=None)
        kept = replace(figures, notes=notes, usage=self.usage, selection=selection)
        return replace(kept, slices=slices, deleted=self.deleted + deleted)

    def without_figures(self) -> Self:
        """Return the result of a dry run, which has no grades."""
        return type(self)(conclusion=DRY_RUN)

    @property
    def changed_since(self) -> str:
        """A warning that some grades are no longer those of the run, or "" if they all are."""
        if not self.changed:
            return ""
        return f"{counted(self.changed, 'grade')} changed after this run, and these figures are from before."

    def __iter__(self) -> Iterator[Grade]:
        return iter(self.cases)

    @check_arguments
    def by_item(self, by: SliceColumns = None) -> list[dict[str, Any]]:
        """Return a row for each item, with how often it was covered and the interval of that rate.

        Args:
            by: A key of the metadata or several, for a row for each item and each of their values.
        """
        if not by:
            return [to_json_data(rate) for rate in self.items]
        return [
            {"column": part.column, "value": part.value, **to_json_data(rate)}
            for part in _slices_by_metadata(self.cases, by)
            for rate in part.figures.items
        ]

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each conversation, with a column for the points of each dimension."""
        return [_flat_row(grade) for grade in self.cases]

    def section(self) -> Section:
        """Return the result as a section of a report."""
        rates = [(rate.name, rate) for rate in self.items]
        blocks: list[Block] = [_items_table("By item", "Item", rates, [rate.link() for rate in self.items])]
        for column, slices in by_column(self.slices).items():
            blocks.append(_slices_table(column, slices))
            blocks.append(self._items_by_slice_table(column, slices))
        blocks += [self._facts(), self._histogram(), self._listing()]
        return Section("Conversations", self.conclusion, blocks, self.notes)

    def sliced_by(self, columns: Sequence[str], min_coverage: float) -> "Grades":
        """Return it with the same figures for each value of some keys of the metadata.

        Args:
            columns: The keys, spelt as the metadata has them.
            min_coverage: The share of a slice that must be complete for it to be conclusive.
        """
        return replace(self, slices=_slices_by_columns(self.cases, columns, min_coverage, so_far=self.so_far))

    def _listing(self) -> Listing:
        slicer = slicer_for(self.slices)

        def facets(grade: Grade) -> Iterator[tuple[str, str]]:
            yield from slice_facets(_keys_of(grade, slicer))
            if grade.complete:
                covered = set(grade.covered)
                for item in grade.checklist.items:
                    yield "covered" if item.id in covered else "missed", shorten(item.id, 40)

        return Listing(
            "Every conversation, lowest first",
            "conversations",
            "conversation",
            lambda: self.cases,
            self._conversations_table(),
            order=attrgetter("worst_first"),
            facets=facets,
        )

    def _histogram(self) -> Histograms:
        tenths = Counter(min(9, 10 * grade.total // grade.out_of) for grade in self if grade.total is not None)
        return Histograms([("Share of the points", [tenths[tenth] for tenth in range(10)])] if tenths else [])

    def _facts(self) -> Facts:
        judges = {judge for grade in self for judge in grade.judges}
        incomplete = [grade for grade in self if not grade.complete]
        with_gaps = [grade.id for grade in self if grade.complete and grade.missing_turns]
        facts = {
            "Judged by": ", ".join(sorted(judges)),
            "Graded role": ", ".join(sorted({grade.checklist.graded_role for grade in self})),
            "Incomplete": " ".join(grade.conclusion for grade in incomplete[:3]),
            "Flagged": shorten(", ".join(grade.id for grade in self if grade.flagged), 200),
            "With gaps": shorten(", ".join(with_gaps), 200),
        }
        if self.changed:
            advice = "For the current figures: evenhand conversations"
            now = [grade.now.conclusion for grade in self if grade.now is not None]
            facts["Changed"] = " ".join([*(f"Now {each}" for each in now[:10]), advice])
        if self.deleted:
            facts["Deleted"] = f"{counted(self.deleted, 'conversation')} since this run, and so left out"
        return Facts([(label, text) for label, text in facts.items() if text])

    def _items_by_slice_table(self, column: str, slices: "Sequence[Slice[Grades]]") -> Table:
        """Return a table of each item's rate in each slice, with the rows of one item together."""
        positions = {(rate.item, rate.description): position for position, rate in enumerate(self.items)}

        def item_position(row: tuple[str, ItemRate]) -> int:
            _, rate = row
            return positions.get((rate.item, rate.description), 0)

        ordered = sorted(((part.name, rate) for part in slices for rate in part.figures.items), key=item_position)
        rows = [(f"{rate.name}: {name}", rate) for name, rate in ordered]
        links = [rate.link({column: name}) for name, rate in ordered]
        return _items_table(f"By item and {column}", f"Item: {column}", rows, links)

    def _conversations_table(self) -> Table:
        dimensions = list(dict.fromkeys(name for grade in self for name in grade.dimensions))
        shows_passed = self.pass_count is not None
        headers = ["Conversation", "Total"]
        if shows_passed:
            headers.append("Passed")
        headers += [*dimensions, "Items", "Method", "Revision"]
        rows = []
        for grade in self.cases:
            row: list[Any] = [shorten(grade.id, 40), points_text(grade.total)]
            if shows_passed:
                row.append({True: "yes", False: "no", None: "-"}[grade.passed])
            for name in dimensions:
                row.append(points_text(grade.dimensions[name]) if name in grade.dimensions else "-")
            earning_items = {item.id for item in grade.checklist.items if not item.penalty}
            earned = earning_items.intersection(grade.covered)
            row += [f"{len(earned)} of {len(earning_items)}", grade.method, grade.revision or "-"]
            rows.append(row)
        return Table("", headers, rows)


def _as_in_run(explanation: Explanation, row: GradeReference) -> Grade:
    """Return the grade that a run gave, with the current one if that is another."""
    grade = explanation.grade
    if not row.error:
        return replace(grade, now=explanation.now)
    now = grade if explanation.now is None else explanation.now  # The run issued none, so this is the last one.
    return replace(grade, error=row.error, now=now if now.complete else None)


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
    """Return the last grade of each conversation in a store whose metadata matches `where`, sliced by `by`."""
    metadata_by_id = store.metadata()
    grades = []
    for id in _matching_ids(metadata_by_id, where):
        explanation = explain(store, id, None)
        if explanation is None:
            continue
        grade = explanation.grade
        if not grade.revision:  # It is still going on, and its points so far would pull the figures down.
            grade = replace(grade, error=grade.error or "No grade has been issued.")
        grades.append(grade)
    if not grades:
        conclusion = "No such conversation is on record." if metadata_by_id else "No conversation is on record."
        return Grades(conclusion=conclusion, graded=0, usage=Usage())
    return replace(Grades.of(grades, min_coverage=0), slices=_slices_by_metadata(grades, by), usage=Usage())


def _matching_ids(metadata_by_id: Mapping[str, Mapping[str, Any]], where: Mapping[str, Any]) -> list[str]:
    """Return the ids whose metadata has, for every key of `where`, one of the values that it allows."""
    if not metadata_by_id:
        return []
    allowed = {
        _metadata_key(metadata_by_id.values(), name): AllowedValues.of(name, values) for name, values in where.items()
    }

    def matches(metadata: Mapping[str, Any]) -> bool:
        return all(values.found_in(metadata.get(key)) for key, values in allowed.items())

    return [id for id, metadata in metadata_by_id.items() if matches(metadata)]


def _metadata_key(all_metadata: Iterable[Mapping[str, Any]], name: str) -> str:
    """Return the key of the metadata that the user means by a name, which may be spelt a little differently."""
    keys = {key for metadata in all_metadata for key in metadata}
    if name in keys:
        return name
    keys_by_folded_name = {fold_name(key): key for key in keys}
    if fold_name(name) not in keys_by_folded_name:
        raise InputError(unknown_name("key of the conversations' metadata", name, keys))
    return keys_by_folded_name[fold_name(name)]


def _slices_by_metadata(grades: Sequence[Grade], by: SliceColumns) -> list[Slice[Grades]]:
    all_metadata = [grade.metadata for grade in grades]
    columns = [_metadata_key(all_metadata, name) for name in as_sequence(by or ())]
    return _slices_by_columns(grades, columns, min_coverage=0)


def _slices_by_columns(
    grades: Sequence[Grade], columns: Sequence[str], min_coverage: float, *, so_far: bool = False
) -> list[Slice[Grades]]:
    slicer = Slicer(columns, "The conversations")
    grades_by_slice = defaultdict[SliceKey, list[Grade]](list)
    for grade in grades:
        for key in _keys_of(grade, slicer):
            grades_by_slice[key].append(grade)
    figures = {key: Grades.of(members, min_coverage, so_far=so_far) for key, members in grades_by_slice.items()}
    return slicer.ordered(figures)


def _keys_of(grade: Grade, slicer: Slicer) -> list[SliceKey]:
    values = {"id": grade.id, **grade.metadata}
    return [key for column in slicer.columns for key in slicer.keys_in(column, values.get(column))]


def _item_rates(grades: Iterable[Grade]) -> list[ItemRate]:
    """Return how often each item was covered in the complete grades. Two wordings of an item count as two items."""
    items: dict[tuple[str, str], ChecklistItem] = {}
    outcomes = defaultdict[tuple[str, str], list[bool]](list)
    for grade in grades:
        if not grade.complete:
            continue
        covered = set(grade.covered)
        for item in grade.checklist.items:
            key = (item.id, item.description)
            items.setdefault(key, item)
            outcomes[key].append(item.id in covered)
    return [ItemRate.of(item, outcomes[key]) for key, item in items.items()]


def _flat_row(grade: Grade) -> dict[str, Any]:
    """Return a grade as a row of single values, which starts with its id and its points."""
    fields = grade.to_dict()
    row = {name: fields.pop(name) for name in ("id", "total", "out_of")}
    for dimension, points in fields.pop("dimensions").items():
        row[f"{dimension}_points"] = points
    for name, value in fields.items():
        row[name] = "; ".join(map(str, value)) if isinstance(value, list | tuple) else value
    return flatten_row(row)


def _items_table(
    caption: str, heading: str, labelled_rates: Sequence[tuple[str, ItemRate]], links: Sequence[Filter]
) -> Table:
    if len(labelled_rates) > MAX_ITEM_ROWS:
        caption = f"{caption}, the first {MAX_ITEM_ROWS:,} rows ({as_typed('--json', 'to_dict()')} has all)"
    bars = []
    rows = []
    for label, rate in labelled_rates[:MAX_ITEM_ROWS]:
        bar = Interval(rate.rate, rate.low, rate.high)
        counts = f"{rate.covered:,} of {rate.graded:,}"
        bars.append(bar)
        rows.append([label, format_figure(bar, ".0%"), format_interval(bar, ".0%"), counts])
    headers = [heading, "Rate", "95% interval", "Covered"]
    return Table(caption, headers, rows, bars=bars, bar_style=".0%", bar_scale=(0, 1), links=links)


def _slices_table(column: str, slices: Sequence[Slice[Grades]]) -> Table:
    shows_passed = any(part.figures.pass_count is not None for part in slices)
    headers = [column, "Mean", "95% interval", "Graded"]
    if shows_passed:
        headers.append("Passed")
    bars = []
    rows = []
    for part in slices:
        figures = part.figures
        bar = None if figures.mean is None else Interval(figures.mean, figures.low or 0, figures.high or 0)
        row = [part.name, format_figure(bar, ".1f"), format_interval(bar, ".1f"), figures.graded]
        if shows_passed:
            row.append(format_figure(figures.pass_count, "d"))
        bars.append(bar)
        rows.append(row)
    links = [Filter({column: part.name}) for part in slices]
    return Table(f"By {column}", headers, rows, bars=bars, bar_style=".0f", links=links)
