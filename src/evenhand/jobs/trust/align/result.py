"""The result of an alignment, and its report."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Annotated, Any, Self

from pydantic import GetPydanticSchema

from evenhand.core.advice import as_typed, option
from evenhand.core.arguments import check_arguments
from evenhand.core.errors import InputError
from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.evidence.changes import Finding, finding_of_interval
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, unstored_field
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.optimize.proposals import abridged
from evenhand.jobs.optimize.result import about_untried
from evenhand.jobs.trust.audit.measures import PAIR_SIDES, SCORE_SIDES
from evenhand.jobs.trust.audit.raters import RaterFigures
from evenhand.jobs.trust.undisputed import about_disputes_left_out
from evenhand.jobs.trust.whole_cases import CLOSE_ENOUGH, SHOWN_IN_TERMINAL, GivenVerdict, WholeCase, in_one_cell
from evenhand.judging.judges.aligned import Adjustments, AlignedJudge
from evenhand.judging.judges.calibration import calibrated, own_mark
from evenhand.judging.judges.saved import write_judge
from evenhand.report.sections import Block, Facts, Listing, Section, Table, Verbatim

_PAIR_VERDICTS = PAIR_SIDES | {0.75: "a or tie", 0.25: "b or tie"}


@dataclass(frozen=True, slots=True)
class HeldOutCase:
    """One held-out label, with the judge's verdict before and after. All three are on a scale of 0 to 1.

    Attributes:
        id: The case's id.
        text: The start of the output, or of a pair's question.
        label: What people said: a score, or output a's share of the win.
        before: The verdict of the judge as it was, or None if it is unscored.
        after: The verdict of the aligned judge, or None if it is unscored.
        reason: The aligned judge's reason, or why it failed.
        note: The note that came with the label.
        case: Each text of the case, such as its `input`, `context` and `output`, or `output_a` and `output_b`.
    """

    id: str
    text: str
    label: float
    before: float | None
    after: float | None
    reason: str
    note: str
    case: dict[str, str] = field(default_factory=dict)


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
        scale: The lowest and highest label, if they are points on a scale.
        learnt: The calibration, examples and guidelines.
        trained_on: How many labels it learnt from.
        held_out: How many labels were kept for the check.
        min_coverage: The coverage that it needed to be conclusive.
        before: The agreement of the judge as it was.
        after: The agreement of the aligned judge.
        constant: The agreement of the best verdict to give every case, chosen with hindsight.
        gain: `after` less `before`.
        gain_interval: The 95% interval of the gain.
        finding: What the gain shows, as in a comparison: "better", "worse", "same" or "unknown".
        lead: `after` less `constant`, with its 95% interval.
        lead_finding: What the lead shows.
        units: How many independent units the held-out labels are, and what told them apart.
        correlation: Spearman's correlation of the aligned judge with the labels.
        disagreements: The held-out cases on which the aligned judge is furthest from the label.
        error: Why a held-out label is unscored.
        stopped: Why the search ended early.
        untried: A cause for each candidate that failed calls kept from being tried.
        saved: What became of the output file.
        raters: How far the raters agree, if several people labelled the same cases.
        disputes_left_out: How many disputed cases a `where` on `label_status` left out.
        next_step: What to do about the result.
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
    scale: Scale | None = None
    before: float | None = None
    after: float | None = None
    constant: float | None = None
    gain_interval: tuple[float, float] | None = None
    finding: Finding | None = None
    lead: Interval | None = None
    lead_finding: Finding | None = None
    units: UnitCount | None = None
    correlation: Interval | None = None
    disagreements: tuple[HeldOutCase, ...] = ()
    error: str | None = None
    stopped: str | None = None
    untried: tuple[str, ...] = ()
    saved: str | None = None
    raters: RaterFigures | None = None
    disputes_left_out: int = 0
    cases: Iterable[HeldOutCase] = unstored_field()
    judge: Annotated[AlignedJudge | None, GetPydanticSchema(lambda _, schema: schema(Any))] = unstored_field(None)

    kind = "alignment"
    case_type = HeldOutCase
    derived = ("improved", "gain", "next_step")
    instead_of_truth = "Check `.improved`, or `.conclusive`."

    def __post_init__(self) -> None:
        if self.finding is None and self.gain_interval:
            # It was stored by 0.2.0, where the correlation stood for the lead. It keeps the verdict that it had.
            object.__setattr__(self, "finding", finding_of_interval(*self.gain_interval))
            if self.correlation:
                object.__setattr__(
                    self, "lead_finding", finding_of_interval(self.correlation.low, self.correlation.high)
                )

    def without_figures(self) -> Self:
        """Return the result with no figures. A dry run on recorded verdicts has some, as they need no call."""
        return replace(
            self,
            coverage=0.0,
            before=None,
            after=None,
            constant=None,
            gain_interval=None,
            finding=None,
            lead=None,
            lead_finding=None,
            correlation=None,
            disagreements=(),
        )

    @property
    def gain(self) -> float | None:
        return None if self.before is None or self.after is None else self.after - self.before

    @property
    def conclusive(self) -> bool:
        stopped_with_nothing = bool(self.stopped) and not self.learnt
        return self._enough_judged and not stopped_with_nothing and not self._gain_may_be_missed

    @property
    def _gain_may_be_missed(self) -> bool:
        return bool(self.untried) and not self._is_ahead

    @property
    def _is_ahead(self) -> bool:
        return not reaches(max(self.before or 0, self.constant or 0), self.after or 0)

    @property
    def _enough_judged(self) -> bool:
        return self.gain is not None and reaches(self.coverage, self.min_coverage)

    @property
    def promising(self) -> bool:
        """Whether it did better than both the judge as it was and the constant guess, if perhaps by chance."""
        return self.conclusive and self._is_ahead

    @property
    def improved(self) -> bool:
        """Whether it beat both the judge as it was and a constant guess, beyond chance.

        A harsh or lenient judge gains much by learning only the usual label, so the lead must be proved too.
        """
        return self.promising and self.finding == "better" and self.lead_finding == "better"

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        return " ".join([self._outcome(), *about_disputes_left_out(self.disputes_left_out)])

    def _outcome(self) -> str:
        labels = counted(self.held_out, "held-out label")
        if not self._enough_judged or self.gain_interval is None:
            return f"Inconclusive: {round(self.coverage * self.held_out):,} of {labels} could be judged."
        if self._gain_may_be_missed and not self.stopped:
            return about_untried(self.untried)
        if not self.conclusive:
            return "Inconclusive: the search stopped before it found anything that helped."
        if not self.learnt:
            stays = f"agreement stays at {self.before:.2f} on {self._scored_labels}"
            return f"No gain: nothing that was tried helped, so {stays}."
        low, high = self.gain_interval
        change = (
            f"agreement went from {self.before:.2f} to {self.after:.2f} on {self._scored_labels} "
            f"({self.gain:+.2f}, 95% interval {low:+.2f} to {high:+.2f})"
        )
        if self.improved:
            return f"Improved: {change}."
        if reaches(self.before or 0, self.after or 0):
            return f"{'Worse' if self.finding == 'worse' else 'No gain'}: {change}."
        if not self.promising:
            return f"No gain: {change}, but a constant guess gets {self.constant:.2f}."
        if self.finding == "better":
            return f"The lead over a constant guess is unproven: {change}, but a guess gets {self.constant:.2f}."
        if low > 0:
            return f"No gain: {change}, which is less than min_effect."
        return f"The gain is unproven: {change}, which could be chance."

    @property
    def next_step(self) -> str:
        if self.dry_run:
            return "Run it without the dry run."
        if not self._enough_judged or (self._gain_may_be_missed and not self.stopped):
            return "Mend what left labels unscored, and run it again. The replies so far are stored."
        if self.raters and self.raters.barely_agree:
            return "Get the raters to agree first: go through their disputes with `evenhand label --settle`."
        if self.improved:
            return self._how_to_adopt()
        if self.stopped:
            return f"Run it again with a larger {option('budget')}. The replies so far are stored, and cost nothing."
        if self.promising and not self._too_small:
            return "Label more cases with `evenhand label`, and align again. Another seed would prove nothing."
        if not self.disagreements:
            return "Keep the judge as it is. It has no wide disagreement left to learn from."
        return (
            "Keep the judge as it is, and read the disagreements. Correct any wrong label, write a `note` on the "
            "others and align again, or measure a stronger judge with `evenhand audit`."
        )

    def _how_to_adopt(self) -> str:
        check = "check it on new labels with `evenhand audit`"
        if self.saved:
            return f"Use the saved judge, and {check}."
        return f"Save the judge with {as_typed('--output judge.json', 'result.save(path)')}, and {check}."

    @property
    def _too_small(self) -> bool:
        """Whether the gain is beyond chance and still too small to count, which more labels would not change."""
        return self.finding != "better" and self.gain_interval is not None and self.gain_interval[0] > 0

    def __repr__(self) -> str:
        return f"<Alignment of {self.base}. {self.conclusion}>"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each held-out case, with a column for each of its texts."""
        rows = list(self.results())
        for row in rows:
            row |= row.pop("case")
        return rows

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
        """Return the result as a section of a report."""
        agreement = [
            ["Before", format_figure(self.before)],
            ["After", format_figure(self.after)],
            ["Best constant guess", format_figure(self.constant)],
        ]
        facts = {
            "Aligned": f"{self.base}, on {self.question}, with {counted(self.trained_on, 'label')}.",
            "Raters": self.raters and self.raters.conclusion,
            **self._calibration_facts(),
            **self._evidence_facts(),
            "Stopped": self.stopped,
            "Unscored": self.error,
            "Saved": self.saved,
        }
        blocks: list[Block] = [
            Table(f"On {self._scored_labels}", ["Judge", "Agreement"], agreement),
            Facts([(label, text) for label, text in facts.items() if text]),
        ]
        if self.learnt.guidelines:
            blocks.append(Verbatim("Guidelines", self.learnt.guidelines))
        examples = [[shorten(abridged(example.case, 240), 300), example.verdict] for example in self.learnt.examples]
        blocks.append(Table("Examples", ["Case", "Verdict"], examples, text_columns=(0, 1)))
        blocks += [Facts([("Next", self.next_step)]), self._listing()]
        return Section("Alignment", self.conclusion, blocks, self.notes)

    @property
    def _scored_labels(self) -> str:
        labels = counted(self.held_out, "held-out label")
        if self.lead is None or self.coverage == 1:  # One that 0.2.0 stored has no lead, and keeps its words.
            return labels
        return f"{round(self.coverage * self.held_out):,} of {labels}"

    def _evidence_facts(self) -> dict[str, str]:
        facts = {}
        if self.lead:
            interval = format_interval(self.lead, "+.2f")
            facts["Lead"] = f"{self.lead.estimate:+.2f} over the constant guess (95% interval {interval})."
        if self.units and self.units.count < self.held_out:
            facts["Units"] = self.units.among(self.held_out)
        return facts

    def _calibration_facts(self) -> dict[str, str]:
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

    def _listing(self) -> Listing:
        """Return the list of held-out cases for a page, with the widest disagreements for the other formats."""
        rows = []
        for case in map(self._whole_case, self.disagreements):
            people, _, judge = case.opinions
            lines = [f"{each.who}: {each.verdict}. {shorten(each.reason, 300)}".strip() for each in (people, judge)]
            rows.append([in_one_cell(case.id, case.texts), "\n".join(lines)])
        return Listing(
            "Each held-out case, the widest disagreements first",
            "cases",
            "labelled",
            lambda: map(self._whole_case, self.cases),
            Table("The widest disagreements that remain", ["Case", "Verdicts"], rows, text_columns=(0, 1)),
            brief_rows=SHOWN_IN_TERMINAL,
            order=lambda case: (not any(case.flags.values()), -case.gap),
        )

    def _whole_case(self, case: HeldOutCase) -> WholeCase:
        gap = 0 if case.after is None else abs(case.after - case.label)
        return WholeCase(
            id=case.id,
            texts=case.case or {"text": case.text},  # A result that was stored by 0.2.0 has only the one text.
            opinions=[
                GivenVerdict("People", self._verdict_text(case.label), case.note),
                GivenVerdict("Before", self._verdict_text(case.before)),
                GivenVerdict("Judge", self._verdict_text(case.after), case.reason),
            ],
            flags={"judge differs": gap > CLOSE_ENOUGH, "unscored": case.after is None},
            gap=gap,
        )

    def _verdict_text(self, verdict: float | None) -> str:
        if verdict is None:
            return "unscored"
        if self.scale:
            low, high = self.scale
            return f"{round(low + verdict * (high - low), 2):g}"
        if self.pairs and verdict in _PAIR_VERDICTS:
            return _PAIR_VERDICTS[verdict]
        if self.pass_or_fail and verdict in SCORE_SIDES:
            return SCORE_SIDES[verdict]
        return format_figure(verdict)
