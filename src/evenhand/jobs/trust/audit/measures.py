"""The figures of an audit: each judge against the labels, and the judges against each other.

A verdict or a label has a class, which is held as a number: 1 for a pass or a win for output a, 0 for a fail or a win
for output b, 0.5 for a tie, and NaN where there is none.
"""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from itertools import combinations
from typing import Any

import numpy as np

from evenhand.core.figures import Interval
from evenhand.core.json_output import to_json_data
from evenhand.core.outcomes import Cost
from evenhand.core.text import commonest_causes, shorten
from evenhand.evidence.agreement import (
    cohen_kappa,
    effective_votes,
    krippendorff_alpha,
    partial_spearman,
    spearman,
)
from evenhand.evidence.grouped import Groups, Mask, grouped_mean, jackknife
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.rules import best_threshold, credit, passes, winners
from evenhand.jobs.trust.audit.verdicts import Verdicts

PAIR_SIDES = {1.0: "a", 0.5: "tie", 0.0: "b"}
"""The name of each class of a pair."""
SCORE_SIDES = {1.0: "pass", 0.0: "fail"}
"""The name of each class of a single output."""


@dataclass(frozen=True, slots=True)
class AuditFigures:
    """The base of an audit's sets of figures. A figure is None when it does not apply, or the data cannot give it."""

    def to_dict(self) -> dict[str, Any]:
        """Return each estimate under its own name, and the ends of their intervals under `intervals`."""
        data, intervals = {}, {}
        for figure in fields(self):
            value = getattr(self, figure.name)
            if isinstance(value, Interval):
                data[figure.name] = value.estimate
                intervals[figure.name] = [value.low, value.high]
            else:
                data[figure.name] = to_json_data(value)
        return data | {"intervals": intervals}


@dataclass(frozen=True, slots=True)
class JudgeFigures(AuditFigures):
    """How one judge did in an audit. A figure is None when it does not apply, or the data cannot give it.

    Attributes:
        asked: How many verdicts were wanted, with each order of a pair counted.
        unscored: How many of them failed or were never sent.
        errors: The commonest causes of failure, and how often each occurred.
        failure_rate: The share of the verdicts put to the judge that failed.
        cost: The dollars for one judgment. For a pair, that is both orders.
        repeatability: The share of verdicts that were the same when asked a second time.
        accuracy: The share of verdicts that agree with the label. For pairs each order counts, and an unscored verdict
            is wrong. For scores, only the scored ones count.
        verdict_accuracy: Accuracy as the recommendation measures it: one verdict for each case, as a ranking counts it.
            A tie is half right, a win and a tie earn 0.75, and an unscored verdict is wrong.
        kappa: Cohen's kappa between the verdicts and the labels.
        length_preference: The share of wins that go to the longer output, or the rank correlation of score with length.
        length_bias: How much of that goes beyond the people's own preference.
        consistency: For pairs, the share that get the same verdict in both orders.
        first_slot_rate: For pairs, the share of wins that go to the output that was shown first.
        rank_correlation: For scores, Spearman's correlation with the labels.
        best_threshold: For scores, the pass mark that would agree with the most labels.
        bad_passed: For scores, the share that the judge passed of the scored answers that people failed.
        good_failed: For scores, the share that the judge failed of the scored answers that people passed.
        mean_error: For labels on a scale, the mean distance of a score from its label, with the scale taken as 0 to 1.
        mean_offset: For those, how far the scores lie above the labels on average. It is negative for a harsh judge.
        confusion: For each label, how many cases got each verdict. A pair goes to the output with the greater share.
    """

    asked: int
    unscored: int
    errors: dict[str, int]
    failure_rate: Interval | None
    cost: Cost
    repeatability: Interval | None
    accuracy: Interval | None
    verdict_accuracy: Interval | None
    kappa: Interval | None
    length_preference: Interval | None
    length_bias: Interval | None
    consistency: Interval | None = None
    first_slot_rate: Interval | None = None
    rank_correlation: Interval | None = None
    best_threshold: float | None = None
    bad_passed: Interval | None = None
    good_failed: Interval | None = None
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    mean_error: Interval | None = None
    mean_offset: Interval | None = None


@dataclass(frozen=True, slots=True)
class Agreement(AuditFigures):
    """How far several judges agree with each other.

    Attributes:
        alpha: Krippendorff's alpha between all the judges.
        effective_votes: How many independent judges they are worth, given that their errors are correlated.
        kappas: Cohen's kappa between each two judges.
    """

    alpha: Interval | None
    effective_votes: Interval | None
    kappas: dict[str, dict[str, float | None]]


def _as_classes(values: Floats, cases: LabelledCases, threshold: float) -> Floats:
    """Turn each score into a pass or a fail. A pair's share of the win stays as it is."""
    return values if cases.pairs else passes(values, threshold)


def verdict_classes(judges: list[Verdicts], cases: LabelledCases) -> Floats:
    """Return the class of each final verdict, with a column for each judge. A pair goes to the greater share."""
    return np.column_stack([winners(_as_classes(verdicts.final, cases, verdicts.threshold)) for verdicts in judges])


def given_classes(verdicts: Verdicts, cases: LabelledCases) -> Floats:
    """Return the class of the verdict that a user gets on each case. A pair is a tie unless both orders agree."""
    return verdicts.winners if cases.pairs else passes(verdicts.final, verdicts.threshold)


def label_classes(cases: LabelledCases, threshold: float) -> Floats:
    """Return the class of each label. A label of 0 is a fail even at a threshold of 0."""
    return np.where(cases.labels == 0, 0, _as_classes(cases.labels, cases, threshold))


def names_of_classes(pairs: bool) -> dict[float, str]:
    """Return the name of each class that a pair, or else a single output, can have."""
    return PAIR_SIDES if pairs else SCORE_SIDES


def class_names(classes: Floats, pairs: bool) -> list[str | None]:
    """Return the name of each of these classes, and None for NaN."""
    names = names_of_classes(pairs)
    return [names.get(value) for value in classes.tolist()]


def mean_difference(differences: Floats, groups: Groups) -> Interval | None:
    """Return the mean of values from -1 to 1, with its interval. `grouped_mean` takes only values from 0 to 1."""
    mean = grouped_mean((differences + 1) / 2, groups)
    if mean is None:
        return None
    return Interval(2 * mean.estimate - 1, 2 * mean.low - 1, 2 * mean.high - 1)


def right_by_round(verdicts: Verdicts, cases: LabelledCases, threshold: float) -> Floats:
    """Return 1 for each round that agrees with its case's label and 0 for each that does not, or NaN."""
    rounds = _as_classes(verdicts.rounds, cases, verdicts.threshold)
    truth = label_classes(cases, threshold)[:, None]
    # For pairs an unscored verdict counts as wrong, as in the LLMBar paper (Zeng et al., 2024).
    counted = verdicts.asked if cases.pairs else np.isfinite(rounds)
    return _only(counted & np.isfinite(truth), rounds == truth)


def agreement_by_case(verdicts: Verdicts, cases: LabelledCases, threshold: float) -> Floats:
    """Return each case's part in a judge's accuracy or, on a scale, 1 less its error. It is NaN if it has none."""
    if cases.scale:
        return 1 - np.abs(verdicts.final - cases.labels)
    return np.asarray(np.ma.masked_invalid(right_by_round(verdicts, cases, threshold)).mean(axis=1).filled(np.nan))


def only_on(kept: Mask, verdicts: Verdicts) -> Verdicts:
    """Return a judge's verdicts as if it had been asked about only these cases."""
    return replace(
        verdicts,
        asked=verdicts.asked & kept[:, None],
        rounds=_only(kept[:, None], verdicts.rounds),
        final=_only(kept, verdicts.final),
        winners=_only(kept, verdicts.winners),
    )


def as_a_rater(verdicts: Verdicts, cases: LabelledCases) -> Floats:
    """Return a judge's verdicts in the form of a person's labels: scores on a scale, and otherwise classes."""
    return verdicts.final if cases.scale else given_classes(verdicts, cases)


def measure(verdicts: Verdicts, cases: LabelledCases, threshold: float) -> JudgeFigures:
    """Return one judge's figures. `threshold` is the pass mark for the labels, since the judge has its own."""
    groups = cases.groups
    truth = label_classes(cases, threshold)
    rounds = _as_classes(verdicts.rounds, cases, verdicts.threshold)
    rechecks = _as_classes(verdicts.rechecks, cases, verdicts.threshold)
    truth_by_round = np.broadcast_to(truth[:, None], rounds.shape)
    scored = np.isfinite(rounds)
    failed = verdicts.asked & np.isnan(rounds)
    final_credit = credit(_as_classes(verdicts.final, cases, verdicts.threshold), truth)
    kappa = None
    if _has_two_classes(truth_by_round[scored]):
        kappa = jackknife(lambda kept: cohen_kappa(rounds[kept].ravel(), truth_by_round[kept].ravel()), groups)
    causes = Counter(shorten(cause, 300) for _, cause in verdicts.errors)
    figures = JudgeFigures(
        asked=int(verdicts.asked.sum()) + verdicts.unsent,
        unscored=int(failed.sum()) + verdicts.unsent,
        errors=commonest_causes(causes, 3),
        failure_rate=grouped_mean(_only(verdicts.asked, failed), groups),
        cost=verdicts.cost,
        repeatability=grouped_mean(_only(scored & np.isfinite(rechecks), rounds == rechecks), groups),
        accuracy=grouped_mean(right_by_round(verdicts, cases, threshold), groups),
        verdict_accuracy=grouped_mean(_only(verdicts.seen & np.isfinite(truth), final_credit), groups),
        kappa=kappa,
        length_preference=None,
        length_bias=None,
        confusion=_confusion(verdicts, cases, truth),
    )
    if cases.pairs:
        return _with_pair_figures(figures, verdicts, cases)
    return _with_score_figures(figures, verdicts, cases, truth)


def measure_agreement(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> Agreement | None:
    """Return how far the judges agree with each other, or None if there is only one."""
    if len(judges) < 2:
        return None
    classes = verdict_classes(judges, cases)
    votes = classes if cases.pairs else np.column_stack([verdicts.final for verdicts in judges])
    errors = np.abs(classes - label_classes(cases, threshold)[:, None])
    names = [verdicts.judge for verdicts in judges]
    kappas: dict[str, dict[str, float | None]] = {name: {} for name in names}
    for first, second in combinations(range(len(judges)), 2):
        kappa = cohen_kappa(classes[:, first], classes[:, second])
        kappas[names[first]][names[second]] = kappa
        kappas[names[second]][names[first]] = kappa
    return Agreement(
        alpha=jackknife(lambda kept: krippendorff_alpha(votes[kept], nominal=cases.pairs), cases.groups),
        effective_votes=jackknife(
            lambda kept: effective_votes(errors[kept]), cases.groups, lowest=1, highest=len(judges)
        ),
        kappas=kappas,
    )


def _confusion(verdicts: Verdicts, cases: LabelledCases, truth: Floats) -> dict[str, dict[str, int]]:
    """Count each verdict under each label that occurs, over the cases that the judge saw."""
    labels = class_names(truth[verdicts.seen], cases.pairs)
    judged = class_names(verdict_classes([verdicts], cases)[verdicts.seen, 0], cases.pairs)
    counts = Counter(zip(labels, judged, strict=True))
    names = names_of_classes(cases.pairs).values()
    confusion = {}
    for label in names:
        if label in labels:
            confusion[label] = {verdict: counts[label, verdict] for verdict in names}
            confusion[label]["unscored"] = counts[label, None]
    return confusion


def _with_pair_figures(figures: JudgeFigures, verdicts: Verdicts, cases: LabelledCases) -> JudgeFigures:
    rounds, groups = verdicts.rounds, cases.groups
    scored_in_both_orders = np.isfinite(rounds.sum(axis=1))
    has_winner = verdicts.shows_orders & np.isin(rounds, (0, 1))
    first_slot_won = rounds == [1, 0]  # Output a is first in the first order, and output b in the second.
    # This is 1 where output a is the longer, -1 where b is, and NaN where neither is.
    towards_longer = _only(cases.lengths != 0, np.sign(cases.lengths))[:, None]
    return replace(
        figures,
        consistency=grouped_mean(_only(scored_in_both_orders, ~verdicts.flipped), groups),
        first_slot_rate=grouped_mean(_only(has_winner, first_slot_won), groups),
        length_preference=grouped_mean(0.5 + (rounds - 0.5) * towards_longer, groups),
        length_bias=mean_difference((rounds - cases.labels[:, None]) * towards_longer, groups),
    )


def _with_score_figures(figures: JudgeFigures, verdicts: Verdicts, cases: LabelledCases, truth: Floats) -> JudgeFigures:
    scores, labels, lengths, groups = verdicts.final, cases.labels, cases.lengths, cases.groups
    passed = passes(scores, verdicts.threshold)
    usable = np.isfinite(scores) & np.isfinite(truth)
    threshold = None
    if _has_two_classes(truth[usable]) and _has_two_classes(scores[usable]):
        threshold = best_threshold(scores[usable], scores[usable], truth[usable])
    return replace(
        figures,
        bad_passed=grouped_mean(_only(truth == 0, passed), groups),
        good_failed=grouped_mean(_only(truth == 1, 1 - passed), groups),
        rank_correlation=jackknife(lambda kept: spearman(scores[kept], labels[kept]), groups),
        mean_error=grouped_mean(np.abs(scores - labels), groups) if cases.scale else None,
        mean_offset=mean_difference(scores - labels, groups) if cases.scale else None,
        best_threshold=threshold,
        length_preference=jackknife(lambda kept: spearman(scores[kept], lengths[kept]), groups),
        length_bias=jackknife(lambda kept: partial_spearman(scores[kept], lengths[kept], labels[kept]), groups),
    )


def _only(kept: Mask, values: Floats | Mask) -> Floats:
    """Return the values with NaN wherever `kept` is false, so that a mean leaves those out."""
    return np.where(kept, values, np.nan)


def _has_two_classes(values: Floats) -> bool:
    return len(np.unique(values[np.isfinite(values)])) > 1
