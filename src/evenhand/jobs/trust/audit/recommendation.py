"""Recommending which judges to use and how, with the figures for that choice and the settings that make it."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from evenhand.core.outcomes import Cost
from evenhand.core.text import counted, listed
from evenhand.evidence.changes import Finding
from evenhand.evidence.grouped import Groups, Mask, grouped_mean
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.agreement_changes import ANY_LEAD, agreement_change
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import as_a_rater, label_classes, names_of_classes
from evenhand.jobs.trust.audit.rules import SLACK, Method, Rule, VoteTable, best_constant_credit, credit
from evenhand.jobs.trust.audit.selection import FOLDS, HeldOutRecord, select
from evenhand.jobs.trust.audit.verdicts import Verdicts

FEWEST_LABELS = 20
FEWEST_IN_A_CLASS = 3


@dataclass(frozen=True, slots=True)
class Setup:
    """One way to use the judges. It is fitted to all the labels, and its figures come from held-out cases.

    Attributes:
        method: "single", "majority", "weighted" or "cascade".
        judges: The judges' names. A cascade's strong judge comes last.
        weights: Each judge's weight. A cascade has none.
        threshold: The pass mark, for scores.
        margin: For a cascade of scores, how near the threshold a cheap judge's score must be to ask the strong judge.
        accuracy: The share of cases that it gets right, with a tie half right.
        low: The lower end of the 95% interval for `accuracy`.
        high: The upper end of that interval.
        baseline: The accuracy of the best constant verdict. For pairs that may be a tie, or always the same slot.
        cost: The dollars for one judgment.
        strong_rate: The share of cases on which a cascade asks its strong judge.
        name: The name that `settings` gives to the new judge.
        bad_passed: For scores, the share that it passes of the answers that people failed.
        good_failed: For scores, the share that it fails of the answers that people passed.
        finding: How it compares with the best constant verdict, case by case: "better", "worse", "same" or "unknown".
    """

    method: Method
    judges: list[str]
    weights: list[float] | None
    threshold: float | None
    margin: float | None
    accuracy: float
    low: float
    high: float
    baseline: float
    cost: Cost
    strong_rate: float | None
    name: str
    bad_passed: float | None = None
    good_failed: float | None = None
    finding: Finding | None = None

    derived = ("description", "settings")

    @property
    def description(self) -> str:
        """The setup in a few words, such as "a majority of A, B and C"."""
        *others, last = self.judges
        if self.method == "cascade":
            return f"a cascade from {listed(others, 100)} to {last}"
        if not others:
            return f"{last} alone"
        panel = "a majority" if self.method == "majority" else "a weighted panel"
        return f"{panel} of {listed(self.judges, 100)}"

    @property
    def useful(self) -> bool:
        """Whether it is clearly better than always giving one verdict."""
        if self.finding is None:  # It was stored by 0.2.0 or earlier, and keeps the verdict that it had.
            return self.low > self.baseline + SLACK
        return self.finding == "better"

    @property
    def conclusion(self) -> str:
        """A sentence that recommends this setup, or says that even this one is not good enough."""
        return self.worded("Use")

    def worded(self, opening: str, people: str = "people", *, with_threshold: bool = True) -> str:
        """Return the conclusion, with `opening` before a setup that is useful. `people` is whose labels it met."""
        setup = self.description
        cases = f"held-out cases (95% interval {self.low:.1%} to {self.high:.1%})"
        if self.threshold is None:
            record = f"scores {self.accuracy:.1%} on {cases}, with a tie half right"
        else:
            setup += f" with a threshold of {self.threshold:g}" if with_threshold else ""
            errors = error_rates_clause(self.bad_passed, self.good_failed)
            record = f"agrees with {people} on {self.accuracy:.1%} of {cases}{errors}"
        if self.useful:
            return f"{opening} {setup}: it {record}."
        guess = f"than always giving one verdict ({self.baseline:.1%})"
        better = f"does better {guess}"
        if self.accuracy > self.baseline + SLACK:
            # The finding is of the paired difference, so it may stand beside an interval that is above the baseline.
            better = f"is clearly better {guess}{', when compared case by case' if self.finding else ''}"
        return f"No judge here {better}: at best, {setup} {record}."

    @property
    def settings(self) -> str:
        """The block for pyproject.toml that makes this setup a named judge."""
        values: dict[str, Any] = {"judges": self.judges}
        if self.method == "cascade":
            values = {"cheap": self.judges[:-1], "strong": self.judges[-1], "margin": self.margin}
        elif self.method == "weighted":
            values |= {"strategy": "weighted_average", "weights": self.weights}
        elif self.method == "majority":
            values |= {"strategy": "majority_vote"}
        values["threshold"] = self.threshold
        lines = [f"[tool.evenhand.judges.{self.name}]"]
        for key, value in values.items():
            if value is not None:
                # JSON's strings, numbers and lists are valid TOML too.
                lines.append(f"{key} = {json.dumps(value, ensure_ascii=False)}")
        return "\n".join(lines)


def error_rates_clause(bad_passed: float | None, good_failed: float | None) -> str:
    """Return a clause with both error rates, since agreement alone hides a judge that passes nearly everything."""
    if bad_passed is None or good_failed is None:
        return ""
    return f", passing {bad_passed:.0%} of bad answers and failing {good_failed:.0%} of good ones"


@dataclass(frozen=True, slots=True)
class Recommendation:
    """The best way to use the judges, and the others that were tried.

    Attributes:
        best: The chosen setup, or None if the labels cannot support a choice. Its accuracy is that of the whole
            procedure, so it allows for having been chosen from among the candidates.
        candidates: The best setup of each method.
        notes: Warnings for the user.
        verdicts: What the chosen setup says of each case, as if it were one judge.
    """

    best: Setup | None
    candidates: list[Setup]
    notes: list[str]
    verdicts: Verdicts | None = None

    @classmethod
    def withheld(cls, reason: str) -> "Recommendation":
        """Return no setup, and a note that says why."""
        return cls(best=None, candidates=[], notes=[f"No recommendation: {reason}"])


def vote_table(judges: list[Verdicts], cases: LabelledCases, threshold: float) -> VoteTable:
    """Put every judge's final verdicts and the labels into one table."""
    prices = _prices(judges)
    return VoteTable(
        votes=np.column_stack([verdicts.final for verdicts in judges]),
        flipped=np.column_stack([verdicts.flipped for verdicts in judges]),
        truth=label_classes(cases, threshold),
        pairs=cases.pairs,
        prices=prices if prices.sum() > 0 else None,  # One unknown price makes the sum NaN.
        unsure_at=cache(lambda mark: np.column_stack([each.unsure_at(mark) for each in judges])),
        both_orders=all(_saw_both_orders(verdicts) for verdicts in judges),
    )


def _prices(judges: list[Verdicts]) -> Floats:
    """Return each judge's cost for one judgment, with NaN where it is unknown."""
    return np.array([verdicts.cost for verdicts in judges], dtype=float)


def _saw_both_orders(verdicts: Verdicts) -> bool:
    """Return whether the judge was asked nearly every round of the cases that it saw."""
    asked = verdicts.asked[verdicts.seen]
    return bool(asked.sum() >= 0.95 * asked.size)


def recommend(
    judges: list[Verdicts], cases: LabelledCases, threshold: float, among: Collection[str], *, as_it_is: bool = False
) -> Recommendation:
    """Choose how to use the judges named in `among`, from the labelled cases that every judge saw.

    With `as_it_is`, nothing is fitted: the one judge that is named keeps its own pass mark.
    """
    shared = np.isfinite(cases.labels) & np.all([verdicts.seen for verdicts in judges], axis=0)
    name = _unused_name([verdicts.judge for verdicts in judges])
    judges = [verdicts for verdicts in judges if verdicts.judge in among]
    whole_table = vote_table(judges, cases, threshold)
    table = whole_table[shared]
    groups = cases.groups[shared]
    if problem := problem_with_labels(cases, threshold):
        return Recommendation.withheld(problem)
    if label_problem(table.truth, cases.pairs):
        return Recommendation.withheld(
            f"too few labels, or too little variety, among the {shared.sum():,} labelled cases that every judge saw. "
            f"It takes {FEWEST_LABELS}, of both classes."
        )
    units = cases.units.select(np.flatnonzero(shared)).count()
    if units.count < FOLDS:
        return Recommendation.withheld(f"it takes {FOLDS} independent units. {units.too_few(len(groups))}")

    if as_it_is:
        rule, record = Rule("single", (0,), threshold=judges[0].threshold), HeldOutRecord.empty(table)
        record.add_fold(rule, table, np.ones(len(groups), dtype=bool), repeats=1)
        return Recommendation(
            best=_as_setup(rule, record, 1, judges, table, groups, shared, name), candidates=[], notes=[]
        )

    selection = select(table, groups)
    chosen = selection.rules[selection.chosen]
    strong_rate = selection.records[selection.chosen].strong_rate
    best = _as_setup(chosen, selection.nested, strong_rate, judges, table, groups, shared, name)
    candidates = []
    for method, rule in selection.rules.items():
        if rule.method == method:  # Otherwise the method could not be fitted, and fell back on a single judge.
            record = selection.records[method]
            candidates.append(_as_setup(rule, record, record.strong_rate, judges, table, groups, shared, name))
    notes = []
    if len(judges) > 1 and table.prices is None:
        notes.append("The judges' costs are unknown or zero, so the recommendation goes by accuracy alone.")
    verdicts = _as_one_judge(chosen, judges, whole_table, cases)
    return Recommendation(best=best, candidates=candidates, notes=notes, verdicts=verdicts)


def _as_one_judge(rule: Rule, judges: list[Verdicts], table: VoteTable, cases: LabelledCases) -> Verdicts:
    """Return the rule's verdicts, with no more filled in than it takes to hold them against the raters."""
    if cases.pairs:
        table = replace(table, votes=np.column_stack([as_a_rater(each, cases) for each in judges]))
    given = rule.scores(table) if cases.scale else rule.decide(table)
    seen = np.all([judges[column].seen for column in rule.judges], axis=0)
    return replace(judges[rule.judges[0]], threshold=0.5, final=given, winners=given, asked=seen[:, None])


def _as_setup(
    rule: Rule,
    record: HeldOutRecord,
    strong_rate: float,
    judges: list[Verdicts],
    table: VoteTable,
    groups: Groups,
    shared: Mask,
    name: str,
) -> Setup:
    """Describe a fitted rule for the user, with its accuracy and error rates taken from `record`."""
    accuracy = grouped_mean(record.credit, groups)
    assert accuracy is not None
    by_slot = [credit(guess[shared], table.truth) for column in rule.judges for guess in judges[column].slot_guesses]
    constant_credit = max([best_constant_credit(table.truth, table.pairs), *by_slot], key=lambda each: each.mean())
    lead = agreement_change(constant_credit, record.credit, groups, ANY_LEAD)
    names = [verdicts.judge for verdicts in judges]
    is_cascade, is_score = rule.method == "cascade", not table.pairs
    columns = list(rule.judges)
    weights = list(rule.weights or [1.0] * len(columns))
    call_rates = rule.call_rates(table)
    if is_cascade:
        call_rates[columns[-1]] = strong_rate
    cost = float(call_rates[columns] @ _prices(judges)[columns])
    return Setup(
        method=rule.method,
        judges=[names[column] for column in columns],
        weights=None if is_cascade else weights,
        threshold=rule.threshold if is_score else None,
        margin=rule.margin if is_cascade and is_score else None,
        accuracy=accuracy.estimate,
        low=accuracy.low,
        high=accuracy.high,
        baseline=float(constant_credit.mean()),
        cost=None if np.isnan(cost) else cost,
        strong_rate=strong_rate if is_cascade else None,
        name=name,
        bad_passed=float(record.opposed[table.truth == 0].mean()) if is_score else None,
        good_failed=float(record.opposed[table.truth == 1].mean()) if is_score else None,
        finding=lead.finding,
    )


def _unused_name(taken: list[str]) -> str:
    name, number = "audited", 1
    while name in taken:
        number += 1
        name = f"audited-{number}"
    return name


def problem_with_labels(cases: LabelledCases, threshold: float) -> str | None:
    """Return why an audit's labels cannot choose between judges, with any even splits that leave it short."""
    problem = label_problem(label_classes(cases, threshold), cases.pairs)
    if not problem or not cases.split_count:
        return problem
    splits = f"the raters are evenly split on {counted(cases.split_count, 'case')}"
    splits += ", which `evenhand label --settle` can decide."
    return f"{splits} Without those, {problem}" if np.isfinite(cases.labels).any() else splits


def label_problem(truth: Floats, pairs: bool) -> str | None:
    """Return why these labels cannot choose between judges, or None if they can."""
    truth = truth[np.isfinite(truth)]
    names = names_of_classes(pairs)
    if not len(truth):
        return "there are no labels. Add a `label` column."
    if len(truth) > 1 and np.ptp(truth) == 0:
        remedy = "Swap the sides of half the pairs." if pairs else "Add cases of the other kind."
        return f"the labels are all of one class ({names[truth[0]]}), so kappa is undefined too. {remedy}"
    if len(truth) < FEWEST_LABELS:
        return f"too few labels. It takes at least {FEWEST_LABELS}, and there are {len(truth)}."
    counts = {label: int(np.sum(truth == label)) for label in (1.0, 0.0)}
    rarest = min(counts, key=counts.__getitem__)
    if counts[rarest] < FEWEST_IN_A_CLASS:
        return f"too few labels of the class {names[rarest]!r}. It takes {FEWEST_IN_A_CLASS}, not {counts[rarest]}."
    return None
