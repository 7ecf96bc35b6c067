"""What an alignment found, on labels that it never saw."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Annotated, Any, Self

from pydantic import GetPydanticSchema

from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.figures import Interval, format_figure
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.jobs.optimize.proposals import abridged
from evenhand.jobs.trust.audit.measures import PAIR_SIDES, SCORE_SIDES
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge
from evenhand.judging.judges.calibration import calibrated, own_mark
from evenhand.judging.judges.saved import write_judge
from evenhand.report.sections import Block, Facts, Section, Table, Verbatim

_PAIR_VERDICTS = PAIR_SIDES | {0.75: "a or tie", 0.25: "b or tie"}


@dataclass(frozen=True, slots=True)
class HeldOutCase:
    """The verdicts are on the labels' scale of 0 to 1, and None is unscored."""

    id: str
    text: str
    """The start of the output, or of a pair's question."""
    label: float
    before: float | None
    after: float | None
    reason: str
    """The aligned judge's, or why it failed."""
    note: str


@dataclass(frozen=True, repr=False, kw_only=True)
class Alignment(Evaluation):
    """The result of `align_judge`: what the judge learnt, and how well it then agrees with the held-out labels.

    Agreement is 1 less the mean distance from the label. It has the members of every `Evaluation`, and these.

    Attributes:
        judge: The judge with what it learnt. Adopt it if `improved`. It is None in a run that was read back.
        improved: Whether it beat both the judge as it was and a constant guess, beyond chance.
        base: The name of the judge that was aligned.
        question: The metric or criteria that it was aligned on.
        pairs: Whether the cases are pairs, rather than single outputs.
        pass_or_fail: Whether every label is a pass or a fail.
        learnt: The calibration, examples and guidelines.
        trained_on: How many labels it learnt from.
        held_out: How many labels were kept for the check.
        min_coverage: The coverage that it needed to be conclusive.
        before: The agreement of the judge as it was.
        after: The agreement of the aligned judge.
        constant: The agreement of the best verdict to give every case, chosen with hindsight.
        gain: `after` less `before`.
        gain_interval: The 95% interval of the gain.
        correlation: Spearman's correlation of the aligned judge with the labels.
        disagreements: The widest that remain.
        error: Why a held-out label is unscored.
        stopped: Why the search ended early.
        saved: What became of the output file.
        cases: A `HeldOutCase` for each held-out label, with the verdicts before and after.
    """

    base: str
    question: str
    pairs: bool
    pass_or_fail: bool
    learnt: Adjustments
    trained_on: int
    held_out: int
    min_coverage: float
    coverage: float = 0.0
    before: float | None = None
    after: float | None = None
    constant: float | None = None
    gain_interval: tuple[float, float] | None = None
    correlation: Interval | None = None
    disagreements: tuple[HeldOutCase, ...] = ()
    error: str | None = None
    stopped: str | None = None
    saved: str | None = None
    cases: Iterable[HeldOutCase] = unstored_field()
    judge: Annotated[AlignedJudge | None, GetPydanticSchema(lambda _, schema: schema(Any))] = unstored_field(None)

    kind = "alignment"
    case_type = HeldOutCase
    derived = ("improved", "gain")
    instead_of_truth = "Check `.improved`, or `.conclusive`."

    def without_figures(self) -> Self:
        """Recorded verdicts are measured even in a dry run, as they need no call."""
        return replace(
            self,
            coverage=0.0,
            before=None,
            after=None,
            constant=None,
            gain_interval=None,
            correlation=None,
            disagreements=(),
        )

    @property
    def gain(self) -> float | None:
        return None if self.before is None or self.after is None else self.after - self.before

    @property
    def conclusive(self) -> bool:
        return self._judged and bool(self.learnt or not self.stopped)

    @property
    def _judged(self) -> bool:
        return self.gain is not None and reaches(self.coverage, self.min_coverage)

    @property
    def promising(self) -> bool:
        """It did better than both the judge as it was and the constant guess, if perhaps by chance."""
        return self.conclusive and not reaches(max(self.before or 0, self.constant or 0), self.after or 0)

    @property
    def improved(self) -> bool:
        """A judge that has only learnt the usual label beats the constant by luck, so it must follow the labels too."""
        return self.promising and self._gain_is_proved and self.correlation is not None and self.correlation.low > 0

    @property
    def _gain_is_proved(self) -> bool:
        return self.gain_interval is not None and self.gain_interval[0] > 0

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        labels = counted(self.held_out, "held-out label")
        if not self._judged or self.gain_interval is None:
            return f"Inconclusive: {round(self.coverage * self.held_out):,} of {labels} could be judged."
        if not self.conclusive:
            return "Inconclusive: the search stopped before it found anything that helped."
        if not self.learnt:
            return f"No gain: nothing that was tried helped, so agreement stays at {self.before:.2f} on {labels}."
        low, high = self.gain_interval
        change = (
            f"agreement went from {self.before:.2f} to {self.after:.2f} on {labels} "
            f"({self.gain:+.2f}, 95% interval {low:+.2f} to {high:+.2f})"
        )
        if self.improved:
            return f"Improved: {change}."
        if reaches(self.before or 0, self.after or 0):
            return f"{'Worse' if high < 0 else 'No gain'}: {change}."
        if not self.promising:
            return f"No gain: {change}, but a constant guess gets {self.constant:.2f}."
        why = "but its lead over a constant guess" if self._gain_is_proved else "which"
        return f"The gain is unproven: {change}, {why} could be chance."

    def __repr__(self) -> str:
        return f"<Alignment of {self.base}. {self.conclusion}>"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each held-out case."""
        return list(self.results())

    @check_arguments
    def save(self, path: str | PathLike[str]) -> None:
        """Write the judge with what it learnt, proved or not. The path then works wherever a judge does.

        Args:
            path: A file whose name ends in .json.
        """
        if self.judge is None:
            raise InputError("There is no judge to save: the run was read back, or its verdicts were recorded ones.")
        write_judge(self.judge, self.conclusion, path)

    def section(self) -> Section:
        rows = [
            [name, format_figure(value)]
            for name, value in (("Before", self.before), ("After", self.after), ("Best constant guess", self.constant))
        ]
        facts = {
            "Aligned": f"{self.base}, on {self.question}, with {counted(self.trained_on, 'label')}.",
            **self._lessons(),
            "Stopped": self.stopped,
            "Unscored": self.error,
            "Saved": self.saved,
        }
        remaining = [
            [
                f"{shorten(each.id, 40)}: {shorten(each.text, 80)}",
                self._shown(each.label) + (f": {shorten(each.note, 200)}" if each.note else ""),
                self._shown(each.after) + (f": {shorten(each.reason, 300)}" if each.reason else ""),
            ]
            for each in self.disagreements
        ]
        blocks: list[Block] = [
            Table(f"On {counted(self.held_out, 'held-out label')}", ["Judge", "Agreement"], rows),
            Facts([(label, text) for label, text in facts.items() if text]),
            *([Verbatim("Guidelines", self.learnt.guidelines)] if self.learnt.guidelines else []),
            Table(
                "Examples",
                ["Case", "Verdict"],
                [[shorten(abridged(each.case, 240), 300), each.verdict] for each in self.learnt.examples],
                (0, 1),
            ),
            Table("The widest disagreements that remain", ["Case", "People", "Judge"], remaining, (0, 1, 2)),
        ]
        return Section("Alignment", self.conclusion, blocks, self.notes)

    def _lessons(self) -> dict[str, str]:
        curve, margin = self.learnt.calibration, self.learnt.tie_margin
        if margin is not None:
            ties = f"Up to {margin:.2f} of 1 is a tie." if margin else "Only none at all is a tie."
            return {"Ties": f"A pair goes to the output that the judge leans to over both orders. {ties}"}
        if not curve:
            return {}
        if self.pass_or_fail:
            threshold = self.learnt.threshold or 0
            return {"Pass mark": f"The judge's own {own_mark(curve, threshold):.2f} now counts as {threshold:g}."}
        steps = (f"{score:g} becomes {calibrated(curve, score):.2f}" for score in (0, 0.25, 0.5, 0.75, 1))
        return {"Calibrated": f"The judge's own {', '.join(steps)}."}

    def _shown(self, verdict: float | None) -> str:
        names = _PAIR_VERDICTS if self.pairs else SCORE_SIDES if self.pass_or_fail else {}
        return "unscored" if verdict is None else names.get(verdict) or format_figure(verdict)
