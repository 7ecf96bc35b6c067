"""The figures for each judge, and for the judges together."""

from collections import Counter
from dataclasses import dataclass, field, fields
from itertools import combinations
from typing import Any

import numpy as np

from evenhand.core.figures import Interval
from evenhand.core.outcomes import Cost
from evenhand.core.text import shorten
from evenhand.evidence.agreement import (
    cohen_kappa,
    effective_votes,
    krippendorff_alpha,
    partial_spearman,
    spearman,
)
from evenhand.evidence.grouped import Mask, grouped_mean, jackknife
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.rules import best_threshold, credit, leaning, passes
from evenhand.jobs.trust.audit.verdicts import Verdicts

PAIR_SIDES = {1.0: "a", 0.5: "tie", 0.0: "b"}
SCORE_SIDES = {1.0: "pass", 0.0: "fail"}


@dataclass(frozen=True, slots=True)
class Figures:
    """A figure is None when it does not apply, or when the data cannot give it."""

    def to_dict(self) -> dict[str, Any]:
        """Each estimate under its own name, with its ends under `intervals`."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        ranged = {name: value for name, value in values.items() if isinstance(value, Interval)}
        return (
            values
            | {name: value.estimate for name, value in ranged.items()}
            | {"intervals": {name: [value.low, value.high] for name, value in ranged.items()}}
        )


@dataclass(frozen=True, slots=True)
class JudgeFigures(Figures):
    asked: int
    """Verdicts asked for, with each order counted."""
    unscored: int
    errors: dict[str, int]
    """The commonest causes of failure."""
    failure_rate: Interval | None
    cost: Cost
    """Dollars a judgment. For a pair that is both orders."""
    repeatability: Interval | None
    accuracy: Interval | None
    verdict_accuracy: Interval | None
    """As the recommendation is scored: one verdict a case, a tie half right, and unscored wrong."""
    kappa: Interval | None
    length_preference: Interval | None
    """The share of wins that go to the longer output, or the rank correlation of score with length."""
    length_bias: Interval | None
    """How much of that goes beyond the people's own preference."""
    consistency: Interval | None = None
    first_slot_rate: Interval | None = None
    rank_correlation: Interval | None = None
    best_threshold: float | None = None
    bad_passed: Interval | None = None
    """For scores, the share of the answers that people failed which the judge passes, among the scored."""
    good_failed: Interval | None = None
    confusion: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each label, how many cases got each verdict."""


@dataclass(frozen=True, slots=True)
class Agreement(Figures):
    alpha: Interval | None
    effective_votes: Interval | None
    kappas: dict[str, dict[str, float | None]]
    """Cohen's kappa between each two judges."""


def sides(values: Floats, cases: LabelledCases, threshold: float) -> Floats:
    """A winner stays as it is, and a score becomes a pass or a fail."""
    return values if cases.pairs else passes(values, threshold)


def sides_taken(judges: list[Verdicts], cases: LabelledCases) -> Floats:
    """One column a judge. A pair goes to the output with the greater share."""
    return np.column_stack([leaning(sides(each.final, cases, each.threshold)) for each in judges])


def side_names(taken: Floats, pairs: bool) -> list[str | None]:
    return [(PAIR_SIDES if pairs else SCORE_SIDES).get(side) for side in taken.tolist()]


def truth_of(cases: LabelledCases, threshold: float) -> Floats:
    # A fail is a fail even at a threshold of 0.
    return np.where(cases.labels == 0, 0, sides(cases.labels, cases, threshold))


def measure(verdicts: Verdicts, cases: LabelledCases, threshold: float) -> JudgeFigures:
    groups, truth = cases.groups, truth_of(cases, threshold)
    said, again = (sides(rounds, cases, verdicts.threshold) for rounds in (verdicts.rounds, verdicts.again))
    truths = np.broadcast_to(truth[:, None], said.shape)
    failed = verdicts.asked & np.isnan(said)
    # For pairs an unscored verdict counts as wrong, as in the LLMBar paper (Zeng et al., 2024).
    counted = (verdicts.asked if cases.pairs else np.isfinite(said)) & np.isfinite(truths)
    earned = credit(sides(verdicts.final, cases, verdicts.threshold), truth)
    kappa = jackknife(lambda kept: cohen_kappa(said[kept].ravel(), truths[kept].ravel()), groups)
    return JudgeFigures(
        asked=int(verdicts.asked.sum()) + verdicts.unsent,
        unscored=int(failed.sum()) + verdicts.unsent,
        errors=dict(Counter(shorten(why, 300) for _, why in verdicts.errors).most_common(3)),
        failure_rate=grouped_mean(_only(verdicts.asked, failed), groups),
        cost=verdicts.cost,
        repeatability=grouped_mean(_only(np.isfinite(said + again), said == again), groups),
        accuracy=grouped_mean(_only(counted, said == truths), groups),
        verdict_accuracy=grouped_mean(_only(verdicts.seen & np.isfinite(truth), earned), groups),
        kappa=kappa if _has_two_classes(truths[np.isfinite(said)]) else None,
        confusion=_confusion(verdicts, cases, truth),
        **(_pair_figures(verdicts, cases) if cases.pairs else _score_figures(verdicts, cases, truth)),
    )


def measure_agreement(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> Agreement | None:
    if len(judges) < 2:
        return None
    said = sides_taken(judges, cases)
    votes = said if cases.pairs else np.column_stack([each.final for each in judges])
    errors = np.abs(said - truth_of(cases, threshold)[:, None])
    kappas: dict[str, dict[str, float | None]] = {each.judge: {} for each in judges}
    for (first, one), (second, other) in combinations(zip(kappas, said.T, strict=True), 2):
        kappas[first][second] = kappas[second][first] = cohen_kappa(one, other)
    return Agreement(
        jackknife(lambda kept: krippendorff_alpha(votes[kept], nominal=cases.pairs), cases.groups),
        jackknife(lambda kept: effective_votes(errors[kept]), cases.groups, 1, len(judges)),
        kappas,
    )


def _confusion(verdicts: Verdicts, cases: LabelledCases, truth: Floats) -> dict[str, dict[str, int]]:
    said, labels = (
        side_names(each[verdicts.seen], cases.pairs) for each in (sides_taken([verdicts], cases)[:, 0], truth)
    )
    counts, names = Counter(zip(labels, said, strict=True)), (PAIR_SIDES if cases.pairs else SCORE_SIDES).values()
    return {
        label: {name or "unscored": counts[label, name] for name in (*names, None)}
        for label in names
        if label in labels
    }


def _pair_figures(verdicts: Verdicts, cases: LabelledCases) -> dict[str, Any]:
    rounds, groups = verdicts.rounds, cases.groups
    towards_longer = _only(cases.lengths != 0, np.sign(cases.lengths))[:, None]
    excess = (rounds - cases.labels[:, None]) * towards_longer
    bias = grouped_mean((excess + 1) / 2, groups)  # Moved onto 0 to 1 for its interval, and back below.
    return {
        "consistency": grouped_mean(_only(np.isfinite(rounds.sum(axis=1)), ~verdicts.flipped), groups),
        "first_slot_rate": grouped_mean(
            _only(verdicts.shows_orders & np.isin(rounds, (0, 1)), rounds == [1, 0]), groups
        ),
        "length_preference": grouped_mean(0.5 + (rounds - 0.5) * towards_longer, groups),
        "length_bias": bias and Interval(2 * bias.estimate - 1, 2 * bias.low - 1, 2 * bias.high - 1),
    }


def _score_figures(verdicts: Verdicts, cases: LabelledCases, truth: Floats) -> dict[str, Any]:
    scores, passed = verdicts.final, passes(verdicts.final, verdicts.threshold)
    labels, lengths, groups = cases.labels, cases.lengths, cases.groups
    both = np.isfinite(scores + truth)
    separable = _has_two_classes(truth[both]) and _has_two_classes(scores[both])
    return {
        "bad_passed": grouped_mean(_only(truth == 0, passed), groups),
        "good_failed": grouped_mean(_only(truth == 1, 1 - passed), groups),
        "rank_correlation": jackknife(lambda kept: spearman(scores[kept], labels[kept]), groups),
        "best_threshold": best_threshold(scores[both], scores[both], truth[both]) if separable else None,
        "length_preference": jackknife(lambda kept: spearman(scores[kept], lengths[kept]), groups),
        "length_bias": jackknife(lambda kept: partial_spearman(scores[kept], lengths[kept], labels[kept]), groups),
    }


def _only(kept: Mask, values: Floats | Mask) -> Floats:
    return np.where(kept, values, np.nan)


def _has_two_classes(values: Floats) -> bool:
    return len(np.unique(values[np.isfinite(values)])) > 1
