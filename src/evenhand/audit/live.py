"""Asking judges about the cases now."""

import math
import random
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.audit.cases import Cases
from evenhand.audit.verdicts import Verdicts
from evenhand.core.errors import InputError
from evenhand.core.outcomes import total_cost
from evenhand.core.pairs import Comparison, Slot
from evenhand.core.scores import Case, Result
from evenhand.core.text import shorten
from evenhand.gateway import current_run, gather
from evenhand.judges.base import Judge, JudgeLike, judge_pair
from evenhand.judges.names import resolve_judge
from evenhand.judges.shortcuts import make_scorer
from evenhand.metrics.registry import MetricLike

_FIRST_SHARE = {Slot.A: 1.0, Slot.B: 0.0, Slot.TIE: 0.5, None: np.nan}


@dataclass(frozen=True)
class Auditee:
    name: str
    judge: Judge | None
    ask: Callable[[Any, int], Coroutine[Any, Any, Comparison | Result]]
    """From a pair or a case, and a sample number."""
    threshold: float


def prepare(
    judges: Sequence[JudgeLike | None], cases: Cases, metric: MetricLike | None, threshold: float | None
) -> list[Auditee]:
    """Raise now, before any call, if some judge or case could not be judged."""
    if cases.pairs and metric is not None:
        raise InputError("Pairs are compared, not scored by a metric. Say what makes one better with --criteria.")
    if not cases.pairs and metric is None:
        raise InputError("To audit judges on single outputs, name a metric with --metric, or write one with --rubric.")
    prepared: list[Auditee] = []
    for given in judges:
        name = given if isinstance(given, str) else None
        if metric is None:
            prepared.append(_comparing(name, resolve_judge(given)))
            continue
        scorer = make_scorer(metric, given, threshold)
        for case_id, case in zip(cases.ids, cases.items, strict=True):
            assert isinstance(case, Case)
            try:
                scorer.metric.check(case)
            except InputError as error:
                raise InputError(f"{cases.path}, id {shorten(case_id, 60)!r}: {error}") from None
        prepared.append(Auditee(name or (scorer.judge or scorer.metric).name, scorer.judge, scorer, scorer.threshold))
    names = [each.name for each in prepared]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise InputError(f"Two judges are both called {twice!r}. Give each once, or set a `name` for each.")
    return prepared


def _comparing(name: str | None, judge: Judge) -> Auditee:
    judge.check(None)
    return Auditee(name or judge.name, judge, lambda pair, sample: judge_pair(judge, pair, sample), 0.5)


async def ask_all(auditees: list[Auditee], cases: Cases, recheck: int) -> list[Verdicts]:
    places = sorted(range(len(cases.ids)), key=cases.ids.__getitem__)
    repeated = random.Random(0).sample(places, min(recheck, len(places)))
    current_run().progress.expect(len(auditees) * (len(places) + len(repeated)))
    found = [await _ask(each, cases) for each in auditees]
    for each, verdicts in zip(auditees, found, strict=True):  # Last, as what a short budget can best spare.
        second = await gather([cases.items[place] for place in repeated], lambda item: each.ask(item, 1))  # noqa: B023
        for place, answer in zip(repeated, second, strict=True):
            verdicts.again[place] = _looks(answer)
    return found


async def _ask(auditee: Auditee, cases: Cases) -> Verdicts:
    run = current_run()
    saved_before = run.usage.saved
    answers = await gather(cases.items, lambda item: auditee.ask(item, 0))
    verdicts = Verdicts.blank(auditee.name, len(answers), cases.pairs, auditee.threshold)
    verdicts.asked[:] = True
    for place, answer in enumerate(answers):
        verdicts.looks[place] = _looks(answer)
        if answer.error:
            verdicts.errors.append(shorten(answer.error, 300))
        elif isinstance(answer, Result):
            verdicts.final[place], verdicts.reasons[place] = answer.score, shorten(answer.reason, 300)
        elif answer.winner:
            verdicts.final[place], verdicts.flipped[place] = answer.winner.share, not answer.consistent
            own_words = answer.rounds[0].reason if answer.rounds and answer.consistent else ""
            verdicts.reasons[place] = shorten(own_words or answer.reason, 300)
    verdicts.shows_orders = not any(isinstance(each, Comparison) and each.votes and not each.rounds for each in answers)

    if run.stopped or run.settings.offline or (run.budget and run.budget.refused):
        # These calls may never have been sent, which is no fault of the judge's.
        verdicts.asked[np.isnan(verdicts.final)] = False
        verdicts.looks[~verdicts.asked] = np.nan
        verdicts.unsent = int((~verdicts.asked).sum())
    # A stored reply counts at what it first cost, so that a second audit gives the same advice.
    spent = total_cost(answer.cost for answer in answers)
    priced = auditee.judge is None or math.isfinite(auditee.judge.unit_cost())
    if spent is not None and priced and verdicts.seen.any():
        verdicts.costs[:] = (spent + run.usage.saved - saved_before) / verdicts.seen.sum()
    return verdicts


def _looks(answer: Comparison | Result) -> list[float]:
    if isinstance(answer, Result):
        return [np.nan if answer.score is None else answer.score]
    if answer.rounds:
        return [_FIRST_SHARE[answer.rounds[0].slot], 1 - _FIRST_SHARE[answer.rounds[1].slot]]
    return [np.nan if answer.winner is None else answer.winner.share] * 2
