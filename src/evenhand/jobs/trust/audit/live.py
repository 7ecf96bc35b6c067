"""Asking judges about the cases now."""

import math
import random
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError
from evenhand.core.outcomes import Planned, total_cost, without_planned
from evenhand.jobs.lifecycle import job_usage
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.metrics.base import Metric
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import current_run, gather


@dataclass(frozen=True)
class Auditee:
    name: str
    judge: Judge | None
    ask: Callable[[Any, int], Coroutine[Any, Any, Comparison | Result | Planned]]
    """From a pair or a case, and a sample number."""
    threshold: float


def check_metrics(metrics: Sequence[Metric], pairs: bool) -> None:
    if pairs and metrics:
        raise InputError(
            f"Pairs are compared, not scored by a metric. Say what makes one better with {option('criteria')}."
        )
    if not pairs and not metrics:
        raise InputError(
            f"For single outputs, name a metric with {option('metric')}, "
            f"or write one with {as_typed('--rubric', 'metric=Rubric(...)')}."
        )


def prepare(judges: Sequence[JudgeLike | None], metrics: Sequence[Metric], threshold: float | None) -> list[Auditee]:
    """One for each judge and metric. Raise now, before any call, if one could not judge."""
    prepared: list[Auditee] = []
    for given in judges:
        name = given if isinstance(given, str) else None
        if not metrics:
            prepared.append(_comparing(name, resolve_judge(given)))
        for scorer in (make_scorer(metric, given, threshold) for metric in metrics):
            called = name or (scorer.judge or scorer.metric).name
            called += f": {scorer.metric.name}" * (len(metrics) > 1)
            prepared.append(Auditee(called, scorer.judge, scorer, scorer.threshold))
    names = [each.name for each in prepared]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two judges are both called {twice!r}. Give each once, or set a `name` for each.")
    return prepared


def _comparing(name: str | None, judge: Judge) -> Auditee:
    judge.check(None)
    return Auditee(name or judge.name, judge, judge.decide_pair, 0.5)


async def ask_all(auditees: list[Auditee], cases: LabelledCases, recheck: int) -> list[Verdicts]:
    places = sorted(range(len(cases.ids)), key=cases.ids.__getitem__)
    repeated = random.Random(0).sample(places, min(recheck, len(places)))
    current_run().progress.expect(len(auditees) * (len(places) + len(repeated)))
    found = [await _ask(each, cases) for each in auditees]
    for each, verdicts in zip(auditees, found, strict=True):  # Last, as what a short budget can best spare.
        second = await gather([cases.items[place] for place in repeated], lambda item: each.ask(item, 1))  # noqa: B023
        for place, answer in zip(repeated, second, strict=True):
            if not isinstance(answer, Planned):
                verdicts.again[place] = _rounds(answer)
    return found


async def _ask(auditee: Auditee, cases: LabelledCases) -> Verdicts:
    run = current_run()
    saved_before = job_usage().saved
    answers = await gather(cases.items, lambda item: auditee.ask(item, 0))
    verdicts = Verdicts.blank(auditee.name, len(answers), cases.pairs, auditee.threshold)
    verdicts.asked[:] = True
    for place, answer in enumerate(answers):
        if isinstance(answer, Planned):
            continue
        verdicts.rounds[place] = _rounds(answer)
        if answer.error:
            verdicts.errors.append((place, answer.error))
        elif isinstance(answer, Result):
            verdicts.final[place], verdicts.reasons[place] = answer.score, answer.reason
        else:
            verdicts.final[place], verdicts.flipped[place] = answer.share, not answer.consistent
            own_words = answer.rounds[0].reason if answer.rounds and answer.consistent else ""
            verdicts.reasons[place] = own_words or answer.reason
    verdicts.shows_orders = not any(isinstance(each, Comparison) and each.votes and not each.rounds for each in answers)

    # A row that was refused, or a call that may never have been sent, is no fault of the judge's.
    halted = run.settings.offline or run.halted() is not None
    verdicts.asked[np.isnan(verdicts.final) & (halted | cases.refused)] = False
    verdicts.rounds[~verdicts.asked] = np.nan
    verdicts.unsent = int((~verdicts.asked).sum())
    # A stored reply counts at what it first cost, so that a second audit gives the same advice.
    spent = total_cost(answer.cost for answer in without_planned(answers))
    priced = auditee.judge is None or math.isfinite(auditee.judge.unit_cost())
    if spent is not None and priced and verdicts.seen.any():
        verdicts.costs[:] = (spent + job_usage().saved - saved_before) / verdicts.seen.sum()
    return verdicts


def _rounds(answer: Comparison | Result) -> list[float]:
    if isinstance(answer, Result):
        return [np.nan if answer.score is None else answer.score]
    if answer.rounds:
        forward, swapped = (np.nan if each.slot is None else each.slot.share for each in answer.rounds)
        return [forward, 1 - swapped]
    return list(answer.halves or (np.nan, np.nan))
