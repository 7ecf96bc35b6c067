"""Choosing a rule by cross-validation, and measuring that choice on cases that had no part in it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.jobs.trust.audit.rules import TOLERANCE, Ballots, Method, Rule, credit, fit_rules

FOLDS = 5
MOST_REPEATS = 10


@dataclass(frozen=True)
class HeldOut:
    """A method's record on held-out cases."""

    credit: Floats
    opposed: Floats
    """How often each case got the opposite of its label. An unscored one earns nothing, but is not that."""
    calls: Floats
    """The share of cases on which each judge was asked."""
    escalated: float
    """The share on which a cascade asked its strong judge."""


@dataclass(frozen=True)
class Selection:
    chosen: Method
    credit: Floats
    """What the whole procedure, choice included, earned on each case while that case was held out."""
    opposed: Floats
    rules: dict[Method, Rule]
    trials: dict[Method, HeldOut]


def select(ballots: Ballots, groups: Groups, seed: int = 0) -> Selection:
    rng = np.random.default_rng(seed)
    # One split of a small sample is a lottery, so it is split many times.
    repeats = int(np.clip(2000 // len(groups), 1, MOST_REPEATS))
    trials = _cross_validate(ballots, groups, rng, repeats)
    record = np.zeros((2, len(groups)))
    for held in _folds(groups, rng, repeats):
        training = ballots[~held]
        method = _choose(_cross_validate(training, groups[~held], rng, 1), ballots.prices)
        record[:, held] += _record(fit_rules(training)[method], ballots[held]) / repeats
    return Selection(_choose(trials, ballots.prices), record[0], record[1], fit_rules(ballots), trials)


def _record(rule: Rule, ballots: Ballots) -> Floats:
    verdicts = rule.decide(ballots)
    return np.array([credit(verdicts, ballots.truth), np.abs(verdicts - ballots.truth) == 1])


def _choose(trials: dict[Method, HeldOut], prices: Floats | None) -> Method:
    """The cheapest method of those that are about as accurate as the best."""
    enough = max(trial.credit.mean() for trial in trials.values()) - TOLERANCE - 1e-9
    close = [method for method, trial in trials.items() if trial.credit.mean() >= enough]
    return close[0] if prices is None else min(close, key=lambda method: float(trials[method].calls @ prices))


def _cross_validate(ballots: Ballots, groups: Groups, rng: np.random.Generator, repeats: int) -> dict[Method, HeldOut]:
    records: dict[Method, Floats] = defaultdict(lambda: np.zeros((2, len(groups))))
    calls: dict[Method, Floats] = defaultdict(lambda: np.zeros(ballots.votes.shape[1]))
    escalated: dict[Method, float] = defaultdict(float)
    for held in _folds(groups, rng, repeats):
        test = ballots[held]
        for method, rule in fit_rules(ballots[~held]).items():
            records[method][:, held] += _record(rule, test) / repeats
            shares = rule.calls(test) * held.mean() / repeats
            calls[method] += shares
            escalated[method] += float(shares[rule.judges[-1]])
    return {method: HeldOut(each[0], each[1], calls[method], escalated[method]) for method, each in records.items()}


def _folds(groups: Groups, rng: np.random.Generator, repeats: int) -> Iterator[Mask]:
    """The cases to hold out, in turn. Cases of one prompt stay together."""
    present, numbers = np.unique(groups, return_inverse=True)
    count = min(FOLDS, len(present))
    for _ in range(repeats):
        folds = rng.permutation(len(present))[numbers] % count
        yield from (folds == fold for fold in range(count))
