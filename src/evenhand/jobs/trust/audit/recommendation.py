"""Which judges to use and how, as figures and as settings."""

import json
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from evenhand.core.outcomes import Cost
from evenhand.core.text import listed
from evenhand.evidence.grouped import grouped_mean
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import PAIR_SIDES, SCORE_SIDES, truth_of
from evenhand.jobs.trust.audit.rules import Ballots, Method, Rule, best_constant
from evenhand.jobs.trust.audit.selection import FOLDS, HeldOut, Selection, select
from evenhand.jobs.trust.audit.verdicts import Verdicts

FEWEST_LABELS = 20
FEWEST_IN_A_CLASS = 3


@dataclass(frozen=True, slots=True)
class Setup:
    """One way to use the judges, fitted to all the labels. Its figures come from held-out cases."""

    method: Method
    judges: list[str]
    """A cascade's strong judge comes last."""
    weights: list[float] | None
    threshold: float | None
    margin: float | None
    accuracy: float
    low: float
    high: float
    baseline: float
    """The accuracy of the best constant verdict. For pairs that may be a tie, which is half right."""
    cost: Cost
    """Dollars a judgment."""
    strong_rate: float | None
    """The share of cases on which a cascade asks its strong judge."""
    name: str
    bad_passed: float | None = None
    """For scores, the share of the answers that people failed which it passes."""
    good_failed: float | None = None

    derived = ("description", "settings")

    @property
    def description(self) -> str:
        *others, last = self.judges
        if self.method == "cascade":
            return f"a cascade from {listed(others, 100)} to {last}"
        kind = "a majority" if self.method == "majority" else "a weighted panel"
        return f"{kind} of {listed(self.judges, 100)}" if others else f"{last} alone"

    @property
    def useful(self) -> bool:
        return self.low > self.baseline + 1e-9

    @property
    def conclusion(self) -> str:
        cases = f"held-out cases (95% interval {self.low:.1%} to {self.high:.1%})"
        if self.threshold is None:
            record = f"scores {self.accuracy:.1%} on {cases}, with a tie half right"
        else:
            record = (
                f"agrees with people on {self.accuracy:.1%} of {cases}{mistakes(self.bad_passed, self.good_failed)}"
            )
        way = self.description + ("" if self.threshold is None else f" with a threshold of {self.threshold:g}")
        if self.useful:
            return f"Use {way}: it {record}."
        better = "is clearly better" if self.accuracy > self.baseline + 1e-9 else "does better"
        return f"No judge here {better} than always giving one verdict ({self.baseline:.1%}): at best, {way} {record}."

    @property
    def settings(self) -> str:
        """The block for pyproject.toml that makes this a named judge."""
        values: dict[str, Any] = {"judges": self.judges}
        if self.method == "cascade":
            values = {"cheap": self.judges[:-1], "strong": self.judges[-1], "margin": self.margin}
        elif self.method == "weighted":
            values |= {"strategy": "weighted_average", "weights": self.weights}
        elif self.method == "majority":
            values |= {"strategy": "majority_vote"}
        values["threshold"] = self.threshold
        # JSON's strings, numbers and lists are TOML's too.
        lines = [
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items() if value is not None
        ]
        return "\n".join([f"[tool.evenhand.judges.{self.name}]", *lines])


def mistakes(bad_passed: float | None, good_failed: float | None) -> str:
    """To end a sentence about agreement, which alone hides a judge that passes nearly everything."""
    if bad_passed is None or good_failed is None:
        return ""
    return f", passing {bad_passed:.0%} of bad answers and failing {good_failed:.0%} of good ones"


@dataclass(frozen=True, slots=True)
class Advice:
    best: Setup | None
    """Its accuracy is that of the whole procedure, so it allows for the choice among the candidates."""
    candidates: list[Setup]
    notes: list[str]


def ballots_of(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> Ballots:
    prices = np.array([each.cost for each in judges], dtype=float)
    return Ballots(
        np.column_stack([each.final for each in judges]),
        np.column_stack([each.flipped for each in judges]),
        truth_of(cases, threshold),
        cases.pairs,
        prices if prices.sum() > 0 else None,  # One unknown price makes the sum NaN.
        all(each.asked[each.seen].sum() >= 0.95 * each.asked[each.seen].size for each in judges),
    )


def recommend(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> Advice:
    shared = np.isfinite(cases.labels) & np.all([each.seen for each in judges], axis=0)
    ballots, groups = ballots_of(judges, cases, threshold)[shared], cases.groups[shared]
    problem = label_problem(truth_of(cases, threshold), cases.pairs)
    if not problem and (label_problem(ballots.truth, cases.pairs) or len(np.unique(groups)) < FOLDS):
        problem = (
            f"too few labels, or too little variety, among the {shared.sum():,} labelled cases that every judge saw. "
            f"It takes {FEWEST_LABELS}, of both classes and from {FOLDS} prompts."
        )
    if problem:
        return Advice(None, [], [f"No recommendation: {problem}"])
    selection = select(ballots, groups)
    names = [each.judge for each in judges]
    name = next(each for number in count(1) if (each := f"audited-{number}".removesuffix("-1")) not in names)
    baseline = best_constant(ballots.truth, cases.pairs)

    def describe(rule: Rule, trial: HeldOut, record: HeldOut | Selection) -> Setup:
        accuracy, cascade = grouped_mean(record.credit, groups), rule.method == "cascade"
        assert accuracy is not None
        prices = np.array([each.cost for each in judges], dtype=float)
        asked = rule.calls(ballots)
        if cascade:
            asked[rule.judges[-1]] = trial.escalated
        cost = float(asked[list(rule.judges)] @ prices[list(rule.judges)])
        return Setup(
            rule.method,
            [names[judge] for judge in rule.judges],
            None if cascade else list(rule.weights or [1.0] * len(rule.judges)),
            None if cases.pairs else rule.threshold,
            rule.margin if cascade and not cases.pairs else None,
            accuracy.estimate,
            accuracy.low,
            accuracy.high,
            baseline,
            None if np.isnan(cost) else cost,
            trial.escalated if cascade else None,
            name,
            *(None if cases.pairs else float(record.opposed[ballots.truth == side].mean()) for side in (0, 1)),
        )

    rules, trials = selection.rules, selection.trials
    best = describe(rules[selection.chosen], trials[selection.chosen], selection)
    # A method that could not be fitted, for want of a second good judge or a cheaper one, fell back on one judge.
    candidates = [describe(rule, trials[key], trials[key]) for key, rule in rules.items() if rule.method == key]
    notes = []
    if len(judges) > 1 and ballots.prices is None:
        notes.append("The judges' costs are unknown or zero, so the recommendation goes by accuracy alone.")
    return Advice(best, candidates, notes)


def label_problem(truth: Floats, pairs: bool) -> str | None:
    """Why these labels cannot choose between judges."""
    truth = truth[np.isfinite(truth)]
    names = PAIR_SIDES if pairs else SCORE_SIDES
    if not len(truth):
        return "there are no labels. Add a `label` column."
    if len(truth) > 1 and not np.ptp(truth):
        remedy = "Swap the sides of half the pairs." if pairs else "Add cases of the other kind."
        return f"the labels are all of one class ({names[truth[0]]}), so kappa is undefined too. {remedy}"
    if len(truth) < FEWEST_LABELS:
        return f"too few labels. It takes at least {FEWEST_LABELS}, and there are {len(truth)}."
    rarest = min((1.0, 0.0), key=lambda side: np.sum(truth == side))
    if (found := int(np.sum(truth == rarest))) < FEWEST_IN_A_CLASS:
        return f"too few labels of the class {names[rarest]!r}. It takes {FEWEST_IN_A_CLASS}, not {found}."
    return None
