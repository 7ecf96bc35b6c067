"""Choosing a rule by cross-validation, and measuring that choice on cases that had no part in it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.audit.rules import SLACK, TOLERANCE, Method, Rule, VoteTable, credit, fit_rules

FOLDS = 5
MOST_REPEATS = 10


@dataclass
class HeldOutRecord:
    """How a method did on each case while that case was held out, as a mean over repeated splits.

    Attributes:
        credit: How right it was on each case, from 0 to 1.
        opposed: How often each case got the opposite of its label. An unscored case does not count here.
        call_rates: The share of cases on which each judge was asked.
        strong_rate: The share of cases on which the last of a rule's judges was asked. In a cascade, that is the
            strong judge.
    """

    credit: Floats
    opposed: Floats
    call_rates: Floats
    strong_rate: float = 0.0

    @classmethod
    def empty(cls, table: VoteTable) -> "HeldOutRecord":
        """Return a record of this table's cases to which no fold has been added."""
        case_count = len(table.truth)
        return cls(credit=np.zeros(case_count), opposed=np.zeros(case_count), call_rates=np.zeros(table.judge_count))

    def add_fold(self, rule: Rule, test: VoteTable, held_out: Mask, repeats: int) -> None:
        """Add how a rule does on one fold. `test` has the `held_out` rows of the whole table."""
        verdicts = rule.decide(test)
        self.credit[held_out] += credit(verdicts, test.truth) / repeats
        self.opposed[held_out] += (np.abs(verdicts - test.truth) == 1) / repeats
        call_rates = rule.call_rates(test) * held_out.mean() / repeats
        self.call_rates += call_rates
        self.strong_rate += float(call_rates[rule.judges[-1]])


@dataclass(frozen=True)
class MethodChoice:
    """The method that cross-validation chose, and the evidence for it.

    Attributes:
        chosen: The method to recommend.
        nested: The record of the whole procedure, with the choice of method made afresh without each held-out fold.
        rules: Each method's rule, fitted to all the cases.
        records: Each method's own record.
    """

    chosen: Method
    nested: HeldOutRecord
    rules: dict[Method, Rule]
    records: dict[Method, HeldOutRecord]


def select(table: VoteTable, groups: Groups, seed: int = 0) -> MethodChoice:
    """Choose a method by cross-validation, and measure the choice itself by nested cross-validation."""
    rng = np.random.default_rng(seed)
    # One split of a small sample is a lottery, so it is split many times.
    repeats = int(np.clip(2000 // len(groups), 1, MOST_REPEATS))
    records = _cross_validate(table, groups, rng, repeats)
    nested = HeldOutRecord.empty(table)
    for held_out in _folds(groups, rng, repeats):
        training = table[~held_out]
        inner_records = _cross_validate(training, groups[~held_out], rng, repeats=1)
        method = _choose(inner_records, table.prices)
        nested.add_fold(fit_rules(training)[method], table[held_out], held_out, repeats)
    return MethodChoice(chosen=_choose(records, table.prices), nested=nested, rules=fit_rules(table), records=records)


def _choose(records: dict[Method, HeldOutRecord], prices: Floats | None) -> Method:
    """Return the cheapest of the methods that are about as accurate as the best, or the first if prices are unknown."""
    enough = max(record.credit.mean() for record in records.values()) - TOLERANCE - SLACK
    accurate = [method for method, record in records.items() if record.credit.mean() >= enough]
    if prices is None:
        return accurate[0]
    return min(accurate, key=lambda method: float(records[method].call_rates @ prices))


def _cross_validate(
    table: VoteTable, groups: Groups, rng: np.random.Generator, repeats: int
) -> dict[Method, HeldOutRecord]:
    records: dict[Method, HeldOutRecord] = {}
    for held_out in _folds(groups, rng, repeats):
        test = table[held_out]
        for method, rule in fit_rules(table[~held_out]).items():
            if method not in records:
                records[method] = HeldOutRecord.empty(table)
            records[method].add_fold(rule, test, held_out, repeats)
    return records


def _folds(groups: Groups, rng: np.random.Generator, repeats: int) -> Iterator[Mask]:
    """Yield the cases to hold out, for each fold of each repeated split. The cases of one group stay together."""
    distinct, group_numbers = np.unique(groups, return_inverse=True)
    fold_count = min(FOLDS, len(distinct))
    for _ in range(repeats):
        fold_numbers = rng.permutation(len(distinct))[group_numbers] % fold_count
        for fold in range(fold_count):
            yield fold_numbers == fold
