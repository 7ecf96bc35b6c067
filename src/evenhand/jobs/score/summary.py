"""A metric's results in a few figures. Unscored rows count toward coverage and nothing else."""

import math
from array import array
from collections import Counter
from dataclasses import dataclass, field
from math import isclose
from typing import Any

import numpy as np

from evenhand.core.figures import Interval, format_figure, format_interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, shorten
from evenhand.evidence.cascade_correction import CascadeCorrection
from evenhand.evidence.drift import Precision
from evenhand.evidence.grouped import mean_despite_gaps
from evenhand.evidence.observations import Mark
from evenhand.evidence.trials import TrialSummary
from evenhand.evidence.units import UnitCount, Units
from evenhand.jobs.marks import mark_of
from evenhand.jobs.score.classes import BLANK, Classes
from evenhand.jobs.score.scored_by import ScoredBy, ScoredByTally
from evenhand.jobs.score.tags import TagSummary, TagTally
from evenhand.jobs.trials import TrialTally
from evenhand.judging.results.scores import ScoredCase

MAX_CAUSES = 100
BINS = 10
HEADERS = ("Mean", "95% interval", "Passed", "Scored")


@dataclass(frozen=True, slots=True, kw_only=True)
class MetricSummary:
    """One metric's figures over some rows.

    Attributes:
        metric: The metric's name.
        judge: The judge's name, or "code".
        asked: How many rows there were.
        scored: How many of them were judged.
        passed: How many of those in the mean reached the pass mark.
        mean: The mean score, with a 95% interval that holds whatever the unscored rows would have scored.
        conclusive: Whether `min_coverage` of the rows were judged, and the job finished.
        histogram: How many scores fell in each tenth of the scale.
        causes: The commonest reasons for unscored rows, with their counts.
        blank: How many outputs were blank.
        no_claims: How many outputs made no claim.
        not_applicable: How many of those are left out of the mean. That is all of them, except in records of 0.2.0.
        inputs: How many independent units the rows are.
        units_by: What told those units apart.
        classes: A classifier's labels, with their counts.
        only_labelled: Rows with a label and nothing to score it against. They are among the `scored`, but in no mean.
        from_input: Rows with no output, of which a classifier labelled the input.
        trials: pass^k, pass@k and the flaky cases, if the cases were tried several times.
        uneven_trials: Whether some cases have so many more trials than others that the mean is skewed.
        tags: The score for each tag of a checklist's items.
        correction: What a fitted cascade's sample says of its unchecked rows. `mean` and `pass_rate` include it.
        precision: How much the mean could vary by the choice of its units. Releases before 0.3.0 stored none.
        scored_by: The judges and the versions of the metric behind the scores.
        only_model: Whose outputs the rows are, if the job has one model and names it.
        so_far: Whether the job did not finish, so that `asked` counts only the rows that it reached.
        is_filtered: Whether `where` chose among the outputs, and so may have left out some of a case's trials.
    """

    metric: str
    judge: str
    asked: int
    scored: int
    passed: int
    mean: Interval | None
    conclusive: bool
    histogram: list[int]
    causes: dict[str, int]
    blank: int = 0
    no_claims: int = 0
    not_applicable: int = 0
    inputs: int | None = None
    units_by: str = "input"
    classes: Classes | None = None
    only_labelled: int = 0
    from_input: int = 0
    trials: TrialSummary | None = None
    uneven_trials: bool = False
    tags: dict[str, TagSummary] = field(default_factory=dict)
    correction: CascadeCorrection | None = None
    precision: Precision | None = field(default=None, repr=False)
    scored_by: ScoredBy | None = field(default=None, repr=False)
    only_model: str | None = field(default=None, repr=False)
    so_far: bool = field(default=False, repr=False)
    is_filtered: bool = field(default=False, repr=False)

    @property
    def coverage(self) -> float | None:
        return None if self.so_far else self.scored / self.asked

    @property
    def units(self) -> UnitCount | None:
        return None if self.inputs is None else UnitCount(self.inputs, self.units_by)

    @property
    def in_mean(self) -> int:
        """How many scores the mean is over."""
        return self.scored - self.only_labelled - self.not_applicable

    @property
    def pass_rate(self) -> float | None:
        missed = self.correction.failures if self.correction else 0
        return (self.passed - missed) / self.in_mean if self.mean else None

    @property
    def cascade_margin(self) -> float:
        """How much lower the mean of these very rows might be, had a fitted cascade's strong judge scored them all."""
        return self.correction.below if self.correction else 0.0

    @property
    def missing_trials(self) -> int:
        """How many trials are absent from the cases that have fewer than most."""
        return self.trials.missing if self.trials else 0

    @property
    def mean_at_worst(self) -> float:
        """The mean with a 0 for each row that is unscored or has no claim, and for each missing trial."""
        return self._total / max(1, self.asked - self.only_labelled + self.missing_trials)

    @property
    def mean_at_best(self) -> float:
        """The mean with a 1 for each row that is unscored or has no claim."""
        rows = self.asked - self.only_labelled
        return (self._total + rows - self.in_mean) / max(1, rows)

    @property
    def _total(self) -> float:
        return self.mean.estimate * self.in_mean if self.mean else 0.0

    def count_scored(self, verb: str = "") -> str:
        """Return "9 of 10", with any verb. A job that did not finish has no whole to count against."""
        verb = verb and f" {verb}"
        if not self.so_far:
            return f"{self.scored:,} of {self.asked:,}{verb}"
        unscored = self.asked - self.scored
        return f"{self.scored:,}{verb} so far" + (f", {unscored:,} unscored" if unscored else "")

    @property
    def conclusion(self) -> str:
        if self.classes and self.mean is None:
            labelled = self.count_scored("labelled") + self._labelled_by_input
            return f"The labels are {self.classes.tally}; {labelled}."
        scored = self.count_scored("scored") + self._without_answer
        if self.mean is None:
            return f"{self.metric} has no mean; {scored}."
        mean = f"{format_figure(self.mean)} (95% interval {format_interval(self.mean)})"
        f1 = self.classes.macro_f1 if self.classes else None
        also = f"and {self.passed:,} passed" if f1 is None else f"with macro-F1 {f1:.2f}"
        if self.correction:
            also = f"corrected from the cascade's sample, and about {self.pass_rate:.0%} pass"
        return f"{self.metric} averages {mean}, {also}; {scored}{self._reliability}."

    @property
    def _reliability(self) -> str:
        if self.uneven_trials:
            return "; cases with more trials weigh more"
        if self.trials is None or len(self.trials.pass_all) < 2:
            return ""
        k = max(self.trials.pass_all)
        return f"; {self.trials.pass_all[k].estimate:.0%} of cases pass all of {k} trials"

    @property
    def _without_answer(self) -> str:
        """The rows that said nothing or had no right label, to end a sentence with."""
        counts = {"blank": self.blank, "with no claim": self.no_claims, "with no `expected`": self.only_labelled}
        absent = "of their trials filtered out or absent" if self.is_filtered else "missing from their trials"
        counts[absent] = self.missing_trials
        return "".join(f", {count:,} {what}" for what, count in counts.items() if count) + self._labelled_by_input

    @property
    def _labelled_by_input(self) -> str:
        return f", {self.from_input:,} by the input, for lack of an output" if self.from_input else ""

    @property
    def facts(self) -> list[tuple[str, str]]:
        facts = [("Unscored", f"{counted(count, 'row')} of {self.metric}: {why}") for why, count in self.causes.items()]
        if self.causes and (more := self.asked - self.scored - sum(self.causes.values())) > 0:
            facts.append(("Unscored", f"and {counted(more, 'more row')} of {self.metric}"))
        if self.no_claims:
            fate = "had no part in the mean of" if self.not_applicable else "scored 1 on"
            facts.append(("No claim", f"{counted(self.no_claims, 'output')} made none, and so {fate} {self.metric}"))
        if self.only_labelled and self.mean:
            rows = counted(self.only_labelled, "row")
            facts.append(("Label only", f"{rows} had no `expected`, and so no part in the mean of {self.metric}"))
        return facts

    def cells(self) -> list[str]:
        """Return the cells that go under `HEADERS`."""
        passed = self.pass_rate
        if self.mean and passed is not None and isclose(passed, self.mean.estimate):
            passed = round(self.mean.estimate, 2)  # Or else 0.325 would be both 0.33 and 32%.
        return [
            format_figure(self.mean),
            format_interval(self.mean),
            format_figure(passed, ".0%"),
            self.count_scored(),
        ]

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = dict.fromkeys(("mean", "low", "high"))
        if self.mean:
            data = {"mean": self.mean.estimate, "low": self.mean.low, "high": self.mean.high}
        names = ("pass_rate", "coverage", "scored", "asked", "blank", "no_claims", "inputs", "conclusive", "judge")
        data |= {name: getattr(self, name) for name in names}
        data["units"] = to_json_data(self.units)
        if self.correction:
            data["correction"] = to_json_data(self.correction)
        if self.trials:
            data["trials"] = to_json_data(self.trials)
        if self.tags:
            data["tags"] = {tag: summary.to_dict() for tag, summary in self.tags.items()}
        return data | self.classes.to_dict() if self.classes else data


class MetricTally:
    """Sums up one metric's results one at a time, so that a live job and a stored run agree, in little memory."""

    def __init__(self) -> None:
        self._metric = self._judge = ""
        self._passed = self._blank = self._no_claims = self._only_labelled = self._from_input = 0
        self._labels: Counter[tuple[str | None, str]] = Counter()
        self._causes: Counter[str] = Counter()
        self._places = array("q")
        """Each row's place among all the rows of the metric, whose units are found together."""
        self._scores = array("d")
        """The score of each row that the metric applies to. NaN is unscored."""
        self._scored_places = array("q")
        self._trials = TrialTally()
        self._trial_places = array("q")
        self._tags = TagTally()
        self._scored_by = ScoredByTally()
        self._above_cut: list[Mark] = []
        """A fitted cascade's unchecked rows, and the sampled ones that stand for them."""

    def add(self, item: ScoredCase, place: int) -> None:
        case, result = item.case, item.result
        self._metric, self._judge = result.metric, result.judge
        self._places.append(place)
        if result.label or result.expected_label:
            self._labels[result.expected_label, result.label or BLANK] += 1
            self._from_input += case.output is None and case.trajectory is None
        if result.only_labelled:
            self._only_labelled += 1
            return
        if result.score is not None:
            self._scored_by.add(item)
        if result.no_claims:
            self._no_claims += 1
            self._add_trial(item, place, passed=None)
            return
        self._scores.append(math.nan if result.score is None else result.score)
        self._scored_places.append(place)
        self._add_trial(item, place, result.passed)
        if result.score is None:
            cause = shorten(result.error or "", 300)
            self._causes[cause if cause in self._causes or len(self._causes) < MAX_CAUSES else "Other causes."] += 1
        else:
            self._passed += bool(result.passed)
            if result.unchecked or result.stands_for:
                self._above_cut.append(mark_of(result))
            self._tags.add(result.items, place)
            self._blank += case.output is not None and case.blank

    def _add_trial(self, item: ScoredCase, place: int, passed: bool | None) -> None:
        if item.case.trial is not None:
            self._trials.add(item.case, passed, item.name if item.check else None)
            self._trial_places.append(place)

    def summary(self, min_coverage: float, units: Units) -> MetricSummary:
        """Return the figures so far. `units` are those of all the metric's rows."""
        with_gaps = np.array(self._scores)
        scores = with_gaps[np.isfinite(with_gaps)]
        asked = len(self._places)
        scored = len(scores) + self._only_labelled + self._no_claims
        unit_count = units.select(self._places).count()
        groups = units.select(self._scored_places).numbers()
        mean = mean_despite_gaps(with_gaps, groups) if len(scores) else None
        correction = CascadeCorrection.of(self._above_cut, len(scores))
        return MetricSummary(
            metric=self._metric,
            judge=self._judge,
            asked=asked,
            scored=scored,
            passed=self._passed,
            mean=correction.applied_to(mean) if correction and mean else mean,
            conclusive=bool(scored) and reaches(scored / asked, min_coverage),
            histogram=np.bincount((scores * BINS + 1e-9).astype(int).clip(max=BINS - 1), minlength=BINS).tolist(),
            causes=dict(self._causes.most_common(3)),
            blank=self._blank,
            no_claims=self._no_claims,
            not_applicable=self._no_claims,
            inputs=unit_count.count,
            units_by=unit_count.by,
            classes=Classes.of(self._labels) if self._labels else None,
            only_labelled=self._only_labelled,
            from_input=self._from_input,
            uneven_trials=self._trials.is_uneven(),
            trials=self._trials.summary(units.select(self._trial_places).keys.tolist()),
            tags=self._tags.summaries(units),
            correction=correction,
            precision=Precision.of(scores, groups[np.isfinite(with_gaps)]) if len(scores) else None,
            scored_by=self._scored_by.summary(),
        )
