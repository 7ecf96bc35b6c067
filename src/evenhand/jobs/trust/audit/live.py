"""Asking judges about an audit's cases now, rather than reading verdicts that were recorded."""

import math
import random
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.advice import as_typed, option
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Planned, total_cost, without_planned
from evenhand.jobs.lifecycle import job_usage
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.judging.judges.base import Judge, JudgeLike
from evenhand.judging.judges.cascade import Cascade
from evenhand.judging.judges.registry import resolve_judge
from evenhand.judging.judges.shortcuts import make_scorer
from evenhand.judging.metrics.base import Metric
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import current_run, gather


@dataclass(frozen=True)
class LiveJudge:
    """A judge that is ready to be asked one question about each case.

    Attributes:
        name: What the audit calls it.
        judge: The judge itself. It is None for a metric that needs no judge.
        ask: A function from a pair or a case, and a sample number, to the verdict.
        threshold: Its pass mark, for scores.
    """

    name: str
    judge: Judge | None
    ask: Callable[[Any, int], Coroutine[Any, Any, Comparison | Result | Planned]]
    threshold: float


def check_metrics(metrics: Sequence[Metric], pairs: bool) -> None:
    """Refuse a metric for pairs, or the lack of one for single outputs."""
    if pairs and metrics:
        raise InputError(
            f"Pairs are compared, not scored by a metric. Say what makes one better with {option('criteria')}."
        )
    if not pairs and not metrics:
        raise InputError(
            f"For single outputs, name a metric with {option('metric')}, "
            f"or write one with {as_typed('--rubric', 'metric=Rubric(...)')}."
        )


def check_distinct_names(names: Sequence[str]) -> None:
    """Refuse two judges of one name, whose figures could not be told apart."""
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"Two judges are both called {name!r}. Give each once, or set a `name` for each.")


def prepare_judges(
    judges: Sequence[JudgeLike | None], metrics: Sequence[Metric], threshold: float | None
) -> list[LiveJudge]:
    """Return a `LiveJudge` for each judge and metric or, with no metric, one for each judge that compares pairs.

    If any of them could not judge, this raises before a call is made.
    """
    prepared: list[LiveJudge] = []
    for requested in judges:
        typed_name = requested if isinstance(requested, str) else None
        if not metrics:
            judge = resolve_judge(requested)
            judge.check(None)
            prepared.append(LiveJudge(name=typed_name or judge.name, judge=judge, ask=judge.decide_pair, threshold=0.5))
        for metric in metrics:
            scorer = make_scorer(metric, requested, threshold)
            name = typed_name or (scorer.judge or scorer.metric).name
            if len(metrics) > 1:
                name += f": {scorer.metric.name}"
            prepared.append(LiveJudge(name=name, judge=scorer.judge, ask=scorer, threshold=scorer.threshold))
    check_distinct_names([live.name for live in prepared])
    warn_all(
        f"{live.name} has an `agreement`, so only its strong judge is audited. Give its cheap judge too, to audit that."
        for live in prepared
        if isinstance(live.judge, Cascade) and live.judge.agreement is not None
    )
    return prepared


async def ask_judges(judges: list[LiveJudge], cases: LabelledCases, recheck: int) -> list[Verdicts]:
    """Ask each judge about every case, and then about `recheck` of them a second time."""
    indices = sorted(range(len(cases.ids)), key=cases.ids.__getitem__)
    rechecked = random.Random(0).sample(indices, min(recheck, len(indices)))
    current_run().progress.expect(len(judges) * (len(indices) + len(rechecked)))
    all_verdicts = [await _ask(live, cases) for live in judges]
    # The rechecks come last, because they are what a short budget can best spare.
    for live, verdicts in zip(judges, all_verdicts, strict=True):
        await _ask_again(live, cases, rechecked, verdicts)
    return all_verdicts


async def _ask(live: LiveJudge, cases: LabelledCases) -> Verdicts:
    saved_before = job_usage().saved
    answers = await gather(cases.items, lambda item: live.ask(item, 0))
    verdicts = Verdicts.blank(live.name, len(answers), cases.pairs, live.threshold)
    verdicts.asked[:] = True
    for index, answer in enumerate(answers):
        if not isinstance(answer, Planned):
            _enter_answer(verdicts, index, answer)
    _mark_unsent(verdicts, cases)

    # A cached reply counts at what it first cost, so that a second audit gives the same advice.
    spent = total_cost(answer.cost for answer in without_planned(answers))
    has_price = live.judge is None or math.isfinite(live.judge.unit_cost())
    if spent is not None and has_price and verdicts.seen.any():
        verdicts.costs[:] = (spent + job_usage().saved - saved_before) / verdicts.seen.sum()
    return verdicts


async def _ask_again(live: LiveJudge, cases: LabelledCases, indices: list[int], verdicts: Verdicts) -> None:
    answers = await gather([cases.items[index] for index in indices], lambda item: live.ask(item, 1))
    for index, answer in zip(indices, answers, strict=True):
        if not isinstance(answer, Planned):
            verdicts.rechecks[index] = _rounds(answer)


def _enter_answer(verdicts: Verdicts, index: int, answer: Comparison | Result) -> None:
    verdicts.rounds[index] = _rounds(answer)
    if isinstance(answer, Comparison) and answer.votes and not answer.rounds:  # It is a panel's verdict.
        verdicts.shows_orders = False
    if answer.confidence is not None:
        verdicts.decisions[index] = answer
    if answer.error:
        verdicts.errors.append((index, answer.error))
    elif isinstance(answer, Result):
        verdicts.final[index] = answer.score
        verdicts.reasons[index] = answer.reason
    else:
        verdicts.final[index] = answer.share
        verdicts.winners[index] = np.nan if answer.winner is None else answer.winner.share
        verdicts.flipped[index] = not answer.consistent
        judges_words = answer.rounds[0].reason if answer.rounds and answer.consistent else ""
        verdicts.reasons[index] = judges_words or answer.reason


def _mark_unsent(verdicts: Verdicts, cases: LabelledCases) -> None:
    """Count an invalid row, or a call that may never have been sent, as not asked. Neither is the judge's failure."""
    run = current_run()
    halted = run.settings.offline or run.halted() is not None
    verdicts.asked[np.isnan(verdicts.final) & (halted | cases.invalid)] = False
    verdicts.rounds[~verdicts.asked] = np.nan
    verdicts.unsent = int((~verdicts.asked).sum())


def _rounds(answer: Comparison | Result) -> list[float]:
    """Return an answer as a row of `Verdicts.rounds`."""
    if isinstance(answer, Result):
        return [np.nan if answer.score is None else answer.score]
    if answer.rounds:
        forward, swapped = (np.nan if order.slot is None else order.slot.share for order in answer.rounds)
        return [forward, 1 - swapped]
    return list(answer.halves or (np.nan, np.nan))
