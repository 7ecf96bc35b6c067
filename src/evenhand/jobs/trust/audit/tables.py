"""The tables and the chart in an audit's report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from evenhand.core.advice import as_typed
from evenhand.core.figures import Interval, format_figure
from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, dollars
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.trust.audit.measures import Agreement, JudgeFigures
from evenhand.jobs.trust.audit.recommendation import Setup
from evenhand.report.sections import Block, Facts, Plot, Point, Table, Verbatim

JUDGES_PER_TABLE = 3
"""As many judges as fit side by side in 80 columns."""
CLOSE_ENOUGH = 0.02
"""A cascade whose accuracy is this near the recommendation's is worth offering as well."""


class _FigureRow(NamedTuple):
    """One row of the judges' table: a field of `JudgeFigures`, its title, and its format specification."""

    field: str
    title: str
    style: str


_ERROR_ROWS = (
    _FigureRow("mean_error", "Mean error, in points", ".2f"),
    _FigureRow("mean_offset", "  above people", "+.2f"),
)
_CORRELATION_ROW = _FigureRow("rank_correlation", "Rank correlation", ".2f")
_CLASS_ROWS = (
    _FigureRow("accuracy", "Accuracy", ".1%"),
    _FigureRow("bad_passed", "Bad answers passed", ".0%"),
    _FigureRow("good_failed", "Good answers failed", ".0%"),
    _FigureRow("kappa", "Kappa", ".2f"),
    _FigureRow("best_threshold", "Best threshold", ".4g"),
    _FigureRow("consistency", "Same in both orders", ".0%"),
    _FigureRow("first_slot_rate", "First slot wins", ".0%"),
    _FigureRow("repeatability", "Repeats itself", ".0%"),
)
"""The figures that, for scores, depend on a pass mark."""
_FAILURE_ROW = _FigureRow("failure_rate", "No verdict", ".1%")
_PAIR_LENGTH_ROWS = (
    _FigureRow("length_preference", "Longer wins", ".0%"),
    _FigureRow("length_bias", "  beyond people", "+.0%"),
)
_SCORE_LENGTH_ROWS = (
    _FigureRow("length_preference", "Follows length", ".2f"),
    _FigureRow("length_bias", "  beyond people", "+.2f"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelSort:
    """What sort of labels an audit had, which decides the figures that it shows.

    Attributes:
        pairs: Whether they are for pairs.
        scale: Their lowest and highest, if they are points on a scale.
        has_classes: Whether they are classes, or the user chose a pass mark that makes classes of them.
    """

    pairs: bool
    scale: Scale | None
    has_classes: bool

    @property
    def rows(self) -> list[_FigureRow]:
        """The rows of the judges' table, the most telling first."""
        class_rows = _CLASS_ROWS if self.has_classes else ()
        if self.scale:
            return [*_ERROR_ROWS, _CORRELATION_ROW, *class_rows, _FAILURE_ROW, *_SCORE_LENGTH_ROWS]
        length_rows = _PAIR_LENGTH_ROWS if self.pairs else _SCORE_LENGTH_ROWS
        return [*class_rows, _CORRELATION_ROW, _FAILURE_ROW, *length_rows]


def in_points(figure: Interval | None, scale: Scale) -> Interval | None:
    """Return a distance on the scale 0 to 1 as one in the points of the labels' own scale."""
    width = scale[1] - scale[0]
    return figure and Interval(width * figure.estimate, width * figure.low, width * figure.high)


def figures_tables(
    judges: Mapping[str, JudgeFigures], in_common: Mapping[str, JudgeFigures], common: int | None, labels: LabelSort
) -> Iterator[Table]:
    """Yield the judges' figures, which stand side by side only if they are over the same cases."""
    caption, per_table = "Each judge, with 95% intervals", JUDGES_PER_TABLE
    if common and in_common:
        caption = f"Each judge on the {counted(common, 'labelled case')} that all scored, with 95% intervals"
        judges = {name: replace(in_common[name], failure_rate=own.failure_rate) for name, own in judges.items()}
    elif common is not None:
        caption, per_table = "Each judge apart, as they scored different cases, with 95% intervals", 1
    names = list(judges)
    for start in range(0, len(names), per_table):
        shown = {name: judges[name] for name in names[start : start + per_table]}
        yield _figures_table("" if start else caption, shown, labels)


def judge_blocks(
    judges: Mapping[str, JudgeFigures], agreement: Agreement | None, best: Setup | None, labels: LabelSort
) -> Iterator[Block]:
    """Yield the blocks that describe the judges: their verdicts, failures, agreement and cost."""
    if not labels.has_classes:
        yield _failures_and_agreement(judges, agreement and replace(agreement, effective_votes=None))
        return
    yield _confusion_table(judges)
    yield _failures_and_agreement(judges, agreement)
    plot = _cost_plot(judges, best)
    if plot is not None:
        yield plot


def _figures_table(caption: str, judges: Mapping[str, JudgeFigures], labels: LabelSort) -> Table:
    rows = []
    for row in labels.rows:
        values = [getattr(figures, row.field) for figures in judges.values()]
        if labels.scale and row in _ERROR_ROWS:
            values = [in_points(value, labels.scale) for value in values]
        if any(value is not None for value in values):
            rows.append([row.title, *(_with_interval(value, row.style) for value in values)])
    rows.append(["Cost of 1,000", *(_cost_of_thousand(figures.cost) for figures in judges.values())])
    return Table(caption, ["", *judges], rows)


def _confusion_table(judges: Mapping[str, JudgeFigures]) -> Table:
    rows = []
    verdict_headers: list[str] = []
    for name, figures in judges.items():
        for label, counts in figures.confusion.items():
            verdict_headers = verdict_headers or [_verdict_header(verdict) for verdict in counts]
            rows.append([name, label, *(f"{count:,}" for count in counts.values())])
    headers = ["Judge", "People said", *verdict_headers]
    caption = "Each judge's verdicts, by what people said"
    if _verdict_header("tie") in verdict_headers:
        caption += ", with a win in one order and a tie in the other as a win"
    return Table(caption, headers, rows, text_columns=(0, 1))


def _verdict_header(verdict: str) -> str:
    return "Unscored" if verdict == "unscored" else f"It said {verdict}"


def _failures_and_agreement(judges: Mapping[str, JudgeFigures], agreement: Agreement | None) -> Facts:
    facts = []
    for name, figures in judges.items():
        for cause, count in figures.errors.items():
            facts.append(("Unscored", f"{name}, {count:,}: {cause}"))
    if agreement and agreement.alpha:
        alpha = _with_interval(agreement.alpha, ".2f")
        facts.append(("Agreement", f"Krippendorff's alpha between the judges is {alpha}."))
        if agreement.effective_votes:
            votes = _with_interval(agreement.effective_votes, ".1f")
            facts.append(("Together", f"The {len(judges)} judges are worth {votes} independent votes."))
    return Facts(facts)


def _cost_plot(judges: Mapping[str, JudgeFigures], best: Setup | None) -> Plot | None:
    """Return a chart of accuracy against cost, or None if nothing on it is known to cost anything."""
    points, legend = [], []
    for number, (name, figures) in enumerate(judges.items(), 1):
        legend.append(f"{number} is {name}")
        if figures.cost is not None and figures.verdict_accuracy:
            points.append(Point(1000 * figures.cost, figures.verdict_accuracy, str(number)))
    if best:
        legend.append("the recommendation is ringed")
        if best.cost is not None:
            points.append(Point(1000 * best.cost, _accuracy(best), "★"))
    if not any(point.x for point in points):
        return None
    note = f"One verdict a case, with a tie half right. {'; '.join(legend)}."
    return Plot("Accuracy against cost", note, "Dollars for 1,000 judgments", "${:g}", points)


def setup_blocks(
    best: Setup | None, candidates: Sequence[Setup], pairs: bool, trails_people: Callable[[Setup], bool]
) -> Iterator[Block]:
    """Yield the blocks that compare the ways to use the judges, and the settings for the recommended one."""
    if len(candidates) > 1:
        yield _candidates_table(candidates, pairs)
    if best is None or not best.useful:
        return
    if trails_people(best):
        why = "it" if len(best.judges) == 1 else "a judge in it"
        yield Facts([("Not recommended", f"{best.description}, as {why} falls short of people.")])
        return
    use = as_typed(f"--judge {best.name}", f"judge={best.name!r}")
    yield Verbatim(f"Add this to pyproject.toml, then use {use}", best.settings)
    for setup in candidates:
        if _is_cheap_alternative(setup, best) and not trails_people(setup):
            yield Verbatim(f"Or, to ask {setup.judges[-1]} about only {setup.strong_rate:.0%} of cases", setup.settings)


def _is_cheap_alternative(setup: Setup, best: Setup) -> bool:
    """Return whether a setup is a cascade that is nearly as accurate as the best and seldom asks its strong judge."""
    if setup.strong_rate is None or setup.strong_rate > 0.5 or setup.method == best.method:
        return False
    if setup.cost is not None and best.cost is not None and setup.cost > best.cost:
        return False
    return setup.useful and setup.accuracy >= best.accuracy - CLOSE_ENOUGH


def _candidates_table(candidates: Sequence[Setup], pairs: bool) -> Table:
    rows = []
    for setup in candidates:
        description = setup.description
        if setup.strong_rate is not None:
            description += f" on {setup.strong_rate:.0%} of cases"
        rows.append([description, _with_interval(_accuracy(setup), ".1%"), _cost_of_thousand(setup.cost)])
    subject = "Ways to use them, with a tie half right" if pairs else "Ways to use them"
    return Table(
        f"{subject}. The conclusion's figure can differ, as it allows for choosing among them",
        ["Way", "Held-out accuracy", "Cost of 1,000"],
        rows,
        bars=[_accuracy(setup) for setup in candidates],
        bar_style=".0%",
    )


def _accuracy(setup: Setup) -> Interval:
    return Interval(setup.accuracy, setup.low, setup.high)


def _with_interval(value: Interval | float | None, style: str) -> str:
    """Format a figure with any interval in brackets, as in "81.5% (76, 86)". The ends are kept short to save room."""
    if not isinstance(value, Interval):
        return format_figure(value, style)
    end_style = "z.0%" if "%" in style else "z" + style.lstrip("+")
    ends = f"{value.low:{end_style}}, {value.high:{end_style}}".replace("%", "")
    return f"{value.estimate:{style}} ({ends})"


def _cost_of_thousand(cost: Cost) -> str:
    return dollars(None if cost is None else 1000 * cost)
