"""The result of an audit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from evenhand.core.advice import option
from evenhand.core.figures import format_apart, format_interval
from evenhand.core.text import counted, listed, shorten
from evenhand.data.cases.slices import Slice
from evenhand.evidence.units import UnitCount
from evenhand.jobs.evaluation import DRY_RUN, Evaluation, stored_as, unstored_field
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.trust.audit.differences import JudgeDifference, differences_table
from evenhand.jobs.trust.audit.disagreements import Disagreement, cases_listing
from evenhand.jobs.trust.audit.listing import AuditedCase
from evenhand.jobs.trust.audit.measures import Agreement, JudgeFigures
from evenhand.jobs.trust.audit.raters import RaterFigures
from evenhand.jobs.trust.audit.recommendation import Setup, error_rates_clause
from evenhand.jobs.trust.audit.rules import SLACK
from evenhand.jobs.trust.audit.slices import AuditedSlice, about_lowest_slice, slice_tables, without_figures_clause
from evenhand.jobs.trust.audit.tables import LabelSort, figures_tables, in_points, judge_blocks, setup_blocks
from evenhand.jobs.trust.undisputed import about_disputes_left_out
from evenhand.report.sections import Block, Facts, Section

MANY_SKIPPED = 0.1
"""If people skipped more than this share of the cases, a conclusion says so before it gives any figure."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit(Evaluation):
    """The result of `audit_judges`: how far each judge agrees with people's labels, and how best to use them.

    It has the members of every `Evaluation`, and these.

    Attributes:
        pairs: Whether the cases are pairs, rather than single outputs.
        case_count: How many cases there are. In JSON it is `cases`.
        labelled: How many of them have a label.
        threshold: The score from which a single output passes.
        judges: Each judge's figures, the best first. It is empty in an audit of the raters alone.
        common_cases: How many labelled cases every judge scored, if they did not all score the same ones.
        in_common: Each judge's figures on just those, if they are at least half. Compare the judges by these.
        agreement: How far the judges agree with each other, if there are several.
        recommended: The best way to use the judges, with the `settings` for it.
        candidates: Every way that was tried.
        disagreements: The cases in which the judges are furthest from the label.
        min_coverage: The coverage that it needed to be conclusive.
        rejected: The best way to use the judges, when it is not clearly better than always giving one verdict.
        units: How many independent units the cases are, and what told them apart.
        raters: How far the raters agree, and each judge beside them, if several people labelled the same cases.
        scale: The lowest and highest label, if they are points on a scale.
        constant_error: On a scale, the mean error of the best score to give every case, from 0 to 1.
        threshold_chosen: Whether the user gave `threshold`. If not, a report on a scale shows no passes and fails.
        differences: The best judge against each of the next five, case by case: overall, and then in each slice.
        shows: The columns that the metrics read.
        slices: The figures for each value of the `by` columns.
        skipped: How many drawn cases people passed over. No figure is about those.
        split: How many cases have no label only because their raters are evenly split.
        disputes_left_out: How many disputed cases a `where` on `label_status` left out.
        labels_by_rater: How many labels each rater gave, if there are several and they share no case.
        shared_labelled: How many of the labelled cases every judge saw. The recommendation rests on those.
        cases: An `AuditedCase` for each case, with its label and each judge's verdict and reason.
    """

    pairs: bool
    case_count: int = stored_as("cases")
    labelled: int
    threshold: float
    judges: dict[str, JudgeFigures]
    agreement: Agreement | None
    recommended: Setup | None
    candidates: list[Setup]
    disagreements: list[Disagreement]
    min_coverage: float
    rejected: Setup | None = None
    units: UnitCount | None = None
    raters: RaterFigures | None = None
    scale: Scale | None = None
    constant_error: float | None = None
    threshold_chosen: bool = False
    differences: list[JudgeDifference] = field(default_factory=list)
    shows: tuple[str, ...] = ()
    slices: list[Slice[AuditedSlice]] = field(default_factory=list)
    skipped: int = 0
    split: int = 0
    common_cases: int | None = None
    in_common: dict[str, JudgeFigures] = field(default_factory=dict)
    disputes_left_out: int = 0
    labels_by_rater: dict[str, int] = field(default_factory=dict)
    shared_labelled: int | None = field(default=None, repr=False)
    cases: Iterable[AuditedCase] = unstored_field()

    kind = "audit"
    case_type = AuditedCase
    derived = ("inconclusive",)
    instead_of_truth = "Check `.judges[name].accuracy`, `.recommended` or `.conclusive`."

    def without_figures(self) -> Self:
        return replace(
            self,
            judges={},
            common_cases=None,
            in_common={},
            agreement=None,
            recommended=None,
            candidates=[],
            disagreements=[],
            rejected=None,
            raters=None,
            constant_error=None,
            differences=[],
            slices=[],
        )

    @property
    def coverage(self) -> float:
        """The share of all the judges' verdicts that were scored. With raters alone, nothing is missing."""
        if self.raters and not self.judges:
            return 1.0
        asked = sum(figures.asked for figures in self.judges.values())
        unscored = sum(figures.unscored for figures in self.judges.values())
        return 1 - unscored / asked if asked else 0.0

    @property
    def inconclusive(self) -> bool:
        """Whether too few verdicts were scored for the figures to stand."""
        return self.coverage == 0 or self.coverage < self.min_coverage - SLACK

    @property
    def conclusive(self) -> bool:
        return not self.inconclusive

    @property
    def conclusion(self) -> str:
        if self.dry_run:
            return DRY_RUN
        if self.inconclusive:
            return f"Inconclusive: {self._scored} of verdicts were scored, under {100 * self.min_coverage:g}%."
        sentences = [self.raters.conclusion] if self.raters else []
        for name, figures in self.judges.items():
            if self.raters and self.raters.tells_of(name) and self.raters.judges[name].finding == "as good":
                sentences += about_lowest_slice(self.slices, name, figures.accuracy)
        if self.judges and self.scale:
            sentences.append(self._conclusion_on_scale(self.scale))
        if self.judges and self._labels.has_classes:
            if best := self.recommended or self.rejected:
                sentences.append(self._advice(best))
            elif not (self.raters and self.raters.judges) and not self.scale:
                sentences.append(self._conclusion_without_setup())
        reached = self.labelled + self.split + self.skipped
        if self.skipped > MANY_SKIPPED * reached:
            skips = f"People skipped {self.skipped:,} of the {counted(reached, 'case')} that they reached"
            sentences.insert(0, f"{skips}, and this is only about the other {reached - self.skipped:,}.")
        elif self.skipped:
            sentences.append(f"This says nothing of the {counted(self.skipped, 'case')} that people skipped.")
        return " ".join([*about_disputes_left_out(self.disputes_left_out), *sentences, *self._about_unscored()])

    def _advice(self, best: Setup) -> str:
        basis = self._basis(self.shared_labelled)
        if self.raters is None:
            return best.conclusion + basis
        caution = self.raters.caution(best.judges) if self.recommended else ""
        opening = "Use" if self.raters.is_as_good(best.judges) and not caution else "The best on offer is"
        # No threshold changes the verdicts of a judge that only says yes or no.
        with_threshold = bool(self.scale or best.judges[1:] or best.judges[0] in self.raters.thresholds)
        people = "the raters' mean" if self.scale else "the raters' majority"
        if self.scale and self.recommended and best.threshold != self.threshold:
            caution += (
                f" The comparison with one more person is at a threshold of {self.threshold:g}, "
                f"and says nothing of {best.threshold:g}."
            )
        return best.worded(opening, people, with_threshold=with_threshold) + basis + caution

    def _trails_people(self, setup: Setup) -> bool:
        return self.raters is not None and self.raters.any_falls_short(setup.judges)

    def _about_unscored(self) -> Iterator[str]:
        """Say how much the best judge, and each one of the setup, left unscored."""
        if self.shared_labelled is None:  # It was stored by 0.2.0, and keeps the conclusion that it had.
            return
        setup = self.recommended or self.rejected
        for name in dict.fromkeys([*list(self.judges)[:1], *(setup.judges if setup else ())]):
            figures = self.judges[name]
            is_told = self.raters and self.raters.tells_of(name) and self.raters.judges[name].coverage < 1
            if figures.unscored and not is_told:
                left = f"{name} left {figures.unscored:,} of {counted(figures.asked, 'verdict')} unscored"
                yield f"{left}{without_figures_clause(self.slices, name)}."

    @property
    def _scored(self) -> str:
        return format_apart(self.coverage, self.min_coverage if self.inconclusive else 1, ".1%")

    @property
    def _labels(self) -> LabelSort:
        return LabelSort(pairs=self.pairs, scale=self.scale, has_classes=not self.scale or self.threshold_chosen)

    def _basis(self, count: int | None) -> str:
        """Return a further sentence if the figures of the last rest on only some of the cases."""
        # An audit that 0.2.0 stored has no `shared_labelled`, and keeps the conclusion that it had.
        if self.shared_labelled is None or not count or count >= self.case_count:
            return ""
        cases = f"{count:,} of {self.case_count:,} cases"
        if not self.split:
            return f" That rests on the {cases} that have both a label and a verdict."
        missing = self.case_count - count - self.split
        others = f", and {missing:,} {'lacks' if missing == 1 else 'lack'} a label or a verdict" if missing > 0 else ""
        return f" That rests on {cases}: the raters are evenly split on {self.split:,}{others}."

    def _basis_of(self, figures: JudgeFigures) -> str:
        """In pairs an unscored verdict counts as wrong. Otherwise it is left out."""
        counts = (each for row in figures.confusion.values() for each in row.items())
        return self._basis(sum(count for verdict, count in counts if self.pairs or verdict != "unscored"))

    def _conclusion_on_scale(self, scale: Scale) -> str:
        """Give the error and the correlation of the judge whose scores are nearest to the labels."""
        name, figures = next(iter(self.judges.items()))
        error = in_points(figures.mean_error, scale)
        if error is None or self.constant_error is None:
            return "No judge scored a case that has a label."
        label = "the raters' mean" if self.raters else "people's label"
        sentence = (
            f"On the scale {scale[0]:g} to {scale[1]:g}, {name} has a mean error of {error.estimate:.2f} from {label} "
            f"(95% interval {format_interval(error)}), where a constant guess has "
            f"{self.constant_error * (scale[1] - scale[0]):.2f}"
        )
        if correlation := figures.rank_correlation:
            sentence += f", and a rank correlation of {correlation.estimate:.2f} ({format_interval(correlation)})."
        else:
            sentence += ", and no rank correlation can be found."
        return sentence + self._basis_of(figures)

    def _conclusion_without_setup(self) -> str:
        """Name the judge whose accuracy has the highest lower bound, if there are any labels."""
        accuracies = {name: figures.accuracy for name, figures in self.judges.items() if figures.accuracy}
        if not accuracies:
            return "Without labels, the audit shows how steady the judges are but not whether they are right."
        name = max(accuracies, key=lambda name: accuracies[name].low)
        if self.common_cases is not None:  # Those are over different cases, which the judges' order allows for.
            name = next(iter(accuracies))
        accuracy, figures = accuracies[name], self.judges[name]
        errors = ""
        if figures.bad_passed and figures.good_failed:
            errors = error_rates_clause(figures.bad_passed.estimate, figures.good_failed.estimate)
        return (
            f"{name} agrees with people on {accuracy.estimate:.1%} of its verdicts (95% interval "
            f"{accuracy.low:.1%} to {accuracy.high:.1%}){errors}, but this audit cannot support a recommendation."
            f"{self._basis_of(figures)}"
        )

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each judge or, with none, for each rater."""
        if self.raters and not self.judges:
            return self.raters.to_rows()
        rows = []
        for name, figures in self.judges.items():
            row: dict[str, Any] = {"judge": name} | figures.to_dict()
            del row["errors"], row["confusion"]
            for key, (low, high) in row.pop("intervals").items():
                row |= {f"{key}_low": low, f"{key}_high": high}
            rows.append(row)
        return rows

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as plain data. Its `kind` is "pairs" or "scores", and pairs have no `threshold`."""
        if self.pairs:
            return super().to_dict() | {"kind": "pairs", "threshold": None}
        return super().to_dict() | {"kind": "scores"}

    def section(self) -> Section:
        return Section("Audit", self.conclusion, list(self._blocks()), self.notes)

    def _blocks(self) -> Iterator[Block]:
        labels = self._labels
        cases = f"{counted(self.case_count, 'pair' if self.pairs else 'output')}, {self.labelled:,} labelled"
        if self.split:
            cases += f", {self.split:,} evenly split"
        facts = [("Cases", f"{cases}; {self._scored} of verdicts scored" if self.judges else cases)]
        if self.units and self.units.count < self.case_count:
            facts.append(("Units", self.units.among(self.case_count)))
        if self.labels_by_rater:
            counts = (f"{shorten(name, 40)} {count:,}" for name, count in self.labels_by_rater.items())
            facts.append(("Labels", listed(counts, most=12)))
        yield Facts(facts)
        if self.raters:
            yield from self.raters.blocks()
        yield from figures_tables(self.judges, self.in_common, self.common_cases, labels)
        yield from judge_blocks(self.judges, self.agreement, self.recommended, labels)
        yield differences_table(self.differences, self.scale)
        yield from slice_tables(self.slices, self.scale)
        if labels.has_classes:
            best = self.recommended if self.conclusive else None
            yield from setup_blocks(best, self.candidates, self.pairs, self._trails_people)
        elif self.judges:
            yield Facts(
                [("Pass mark", f"For passes, fails and a recommendation, choose one with {option('threshold')}.")]
            )
        yield cases_listing(self.cases, self.disagreements, self.scale, self.shows)
