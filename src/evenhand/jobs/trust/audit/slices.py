"""An audit's figures for each value of a column."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.text import listed
from evenhand.data.cases.slices import Slice, SliceKey, by_column
from evenhand.evidence.agreement import spearman
from evenhand.evidence.common_cases import common_cases
from evenhand.evidence.grouped import grouped_mean, jackknife
from evenhand.evidence.intervals import Floats
from evenhand.evidence.raters import raters_alpha
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import AuditFigures, agreement_by_case, label_classes, right_by_round
from evenhand.jobs.trust.audit.rules import passes
from evenhand.jobs.trust.audit.tables import in_points
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.report.sections import Table


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeInSlice(AuditFigures):
    """How one judge did in one slice. Each figure is the one of that name in `JudgeFigures`."""

    accuracy: Interval | None
    bad_passed: Interval | None = None
    good_failed: Interval | None = None
    mean_error: Interval | None = None
    rank_correlation: Interval | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditedSlice(AuditFigures):
    """The figures of one slice of an audit.

    Attributes:
        cases: How many cases it has.
        labelled: How many of them have a label.
        alpha: Krippendorff's alpha between the raters, if there are several.
        judges: Each judge's figures.
        common_cases: How many labelled cases every judge scored, if they did not all score the same ones.
        in_common: Each judge's figures on just those.
    """

    cases: int
    labelled: int
    alpha: Interval | None
    judges: dict[str, JudgeInSlice]
    common_cases: int | None = None
    in_common: dict[str, JudgeInSlice] = field(default_factory=dict)

    def with_common_cases(
        self,
        members: NDArray[np.intp],
        agreements: Iterable[Floats],
        measure: Callable[[NDArray[np.intp]], dict[str, JudgeInSlice]],
    ) -> "AuditedSlice":
        """Add the judges' figures on the members that all of them scored, if those are not the ones that it has."""
        common = common_cases(own[members] for own in agreements)
        if common is None:
            return self
        return replace(self, common_cases=int(common.sum()), in_common=measure(members[common]) if common.any() else {})


def members_of(slices: Sequence[Sequence[SliceKey]]) -> dict[SliceKey, NDArray[np.intp]]:
    """Return the cases in each slice, given the slices of each case."""
    members: defaultdict[SliceKey, list[int]] = defaultdict(list)
    for index, keys in enumerate(slices):
        for key in keys:
            members[key].append(index)
    return {key: np.array(indices) for key, indices in members.items()}


def members_by_clause(slices: Sequence[Sequence[SliceKey]]) -> dict[str, NDArray[np.intp]]:
    """Return the cases in each slice, by a clause such as "topic is law"."""
    members = members_of(slices).items()
    return {f"{column} is {'(none)' if value is None else value}": own for (column, value), own in members}


def measure_slices(cases: LabelledCases, judges: Sequence[Verdicts], threshold: float) -> list[Slice[AuditedSlice]]:
    """Return the figures of each slice. `threshold` is the pass mark for the labels."""
    truth = label_classes(cases, threshold)
    right = {verdicts.judge: right_by_round(verdicts, cases, threshold) for verdicts in judges}

    def of_judge(verdicts: Verdicts, members: NDArray[np.intp]) -> JudgeInSlice:
        units, scores, own_labels = cases.groups[members], verdicts.final[members], cases.labels[members]
        accuracy = grouped_mean(right[verdicts.judge][members], units)
        if cases.pairs:
            return JudgeInSlice(accuracy=accuracy)
        passed = passes(scores, verdicts.threshold)
        figures = JudgeInSlice(
            accuracy=accuracy,
            bad_passed=grouped_mean(np.where(truth[members] == 0, passed, np.nan), units),
            good_failed=grouped_mean(np.where(truth[members] == 1, 1 - passed, np.nan), units),
        )
        if not cases.scale:
            return figures
        return replace(
            figures,
            mean_error=grouped_mean(np.abs(scores - own_labels), units),
            rank_correlation=jackknife(lambda kept: spearman(scores[kept], own_labels[kept]), units),
        )

    def of_judges(members: NDArray[np.intp]) -> dict[str, JudgeInSlice]:
        return {verdicts.judge: of_judge(verdicts, members) for verdicts in judges}

    agreements = [agreement_by_case(verdicts, cases, threshold) for verdicts in judges]
    figures = {}
    for key, members in members_of(cases.slices).items():
        in_slice = np.isin(np.arange(len(cases.ids)), members)
        figures[key] = AuditedSlice(
            cases=len(members),
            labelled=int(np.isfinite(cases.labels[members]).sum()),
            alpha=raters_alpha(cases.unprompted_labels.of_cases(in_slice), cases.groups),
            judges=of_judges(members),
        ).with_common_cases(members, agreements, of_judges)
    return cases.slicer.ordered(figures)


def without_figures_clause(slices: Sequence[Slice[AuditedSlice]], judge: str) -> str:
    """Return a clause that names the labelled slices in which a judge has no figure, if there are any."""
    empty = [each for each in slices if each.figures.labelled and each.figures.judges[judge].accuracy is None]
    names = [f"where {each.column} is {each.name}" for each in empty]
    return f", and has no figure {listed(names, 3, longest=200)}" if names else ""


def about_lowest_slice(slices: Sequence[Slice[AuditedSlice]], judge: str, overall: Interval | None) -> list[str]:
    """Return a sentence on the judge's lowest slice, of those whose accuracy's interval is wholly under the overall."""
    accuracies = [(each, own) for each in slices if (own := each.figures.judges[judge].accuracy)]
    lower = [(each, own) for each, own in accuracies if overall and own.high < overall.low]
    if not (overall and lower):
        return []
    lowest, own = min(lower, key=lambda pair: pair[1].estimate)
    return [
        f"But {judge} matches the labels less often where {lowest.column} is {lowest.name}: {own.estimate:.1%} of the "
        f"time (95% interval {own.low:.1%} to {own.high:.1%}), against {overall.estimate:.1%} overall."
    ]


def slice_tables(slices: Sequence[Slice[AuditedSlice]], scale: Scale | None) -> Iterator[Table]:
    """Yield, for each column, a table of the raters' agreement and one of the judges' figures."""
    for column, own in by_column(slices).items():
        if any(each.figures.alpha for each in own):
            rows = []
            for each in own:
                alpha = each.figures.alpha
                rows.append([each.name, f"{each.figures.cases:,}", format_figure(alpha), format_interval(alpha)])
            yield Table(f"The raters' agreement, by {column}", [column, "Cases", "Alpha", "95% interval"], rows)
        yield _judges_table(column, own, scale)


def _judges_table(column: str, slices: Sequence[Slice[AuditedSlice]], scale: Scale | None) -> Table:
    rows, headers = [], ["Accuracy", "95% interval"]
    for each in slices:
        common = each.figures.common_cases
        labels = f"{each.figures.labelled:,}" if common is None else f"{common:,} of {each.figures.labelled:,}"
        for judge, own in each.figures.judges.items():
            figures = own if common is None else each.figures.in_common.get(judge, JudgeInSlice(accuracy=None))
            cells = [format_figure(figures.accuracy, ".1%"), format_interval(figures.accuracy, ".0%")]
            if scale:
                error = in_points(figures.mean_error, scale)
                headers = ["Mean error", "95% interval", "Correlation"]
                cells = [format_figure(error), format_interval(error), format_figure(figures.rank_correlation)]
            rows.append([each.name, judge, labels, *cells])
    caption = f"Each judge, by {column}"
    if any(each.figures.common_cases is not None for each in slices):
        caption += ", on the cases that all scored"
    return Table(caption, [column, "Judge", "Labels", *headers], rows, text_columns=(0, 1))
