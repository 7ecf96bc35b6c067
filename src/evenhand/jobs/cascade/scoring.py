"""Scoring a job's rows, through a fitted cascade wherever one can save money and its figures can be corrected.

A cascade with an `agreement` asks only its strong judge, except through here. So no other job goes by a cheap verdict.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest

from evenhand.core.notes import warn_all
from evenhand.core.outcomes import Cost, total_cost, without_planned
from evenhand.data.case import Case
from evenhand.data.cases.slices import SliceKey
from evenhand.evidence.cascade_cut import SamplePlan
from evenhand.jobs.cascade.fit import CascadeFit, Results, RowContent
from evenhand.jobs.cascade.summary import CascadeSummary
from evenhand.judging.judges.base import Scorer
from evenhand.judging.judges.cascade import Cascade
from evenhand.judging.judges.scoring import score_by_each
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.expectations import PassRate
from evenhand.llm.gateway import current_run, stream, together


@dataclass(frozen=True, eq=False, kw_only=True)
class _CascadedMetrics:
    """One metric whose judge has an `agreement`, or all the metrics of a suite that has such a judge."""

    scorers: Sequence[Scorer]
    cascade: Cascade
    agreement: float

    @property
    def name(self) -> str:
        return self.scorers[0].metric.name

    def are_judged_on(self, case: Case) -> bool:
        """Return whether a row needs a judge. One that code decides must not add to the disagreements allowed."""
        if case.fault or case.failure or (case.blank and self.scorers[-1].metric.needs_output):
            return False
        return any(each.judge and each.metric.applies_to(case) for each in self.scorers)

    def strong_verdicts_in(self, results: Results) -> int:
        """Return how many of a row's results the strong judge gave. Code may have decided one, or no call was made."""
        names = {each.metric.name for each in self.scorers if each.judge is self.cascade}
        own = (each for each in without_planned(results) if each.metric in names)
        return sum(bool(each.votes) and not (each.unchecked or each.error) for each in own)

    def may_fail(self, case: Case) -> bool:
        first = self.scorers[0].metric
        return not isinstance(first, PassRate) or first.may_fail(case)

    @property
    def obstacle(self) -> str | None:
        """Why they cannot be fitted, whatever the rows, or None if they can."""
        first = self.scorers[0].metric
        if isinstance(first, PassRate) and not first.allows_failures:
            return "every case must pass"
        if any(each.judge not in (None, self.cascade) for each in self.scorers):
            return "the suite has another judge too"
        if any(isinstance(each.metric, ChecklistMetric | Classifier) for each in self.scorers):
            return "the figures for items and labels cannot be corrected"
        return None

    def is_too_dear(self, plan: SamplePlan) -> bool:
        """Return whether the cheap judges would cost more than the rows outside the sample could save."""
        *cheap, strong = (member.unit_cost() for member in self.cascade.members)
        return 0 < strong * (1 - plan.size / plan.rows) <= sum(cheap) < math.inf


class JobScoring:
    """Scores a job's rows by each of its metrics. Call `fit` with the rows, and then `score` for each.

    Args:
        scorers: One for each metric.
        adaptive: Whether the job may stop early.
        has_labels: Whether people's labels will correct its figures.
    """

    def __init__(self, scorers: Sequence[Scorer], *, adaptive: bool, has_labels: bool) -> None:
        self._scorers = scorers
        self._groups = (
            [scorers] if scorers and isinstance(scorers[0].metric, PassRate) else [[each] for each in scorers]
        )
        self._cascaded = [found for group in self._groups if (found := _cascaded(group))]
        self._strong_only = {each.name: why for each in self._cascaded if (why := each.obstacle)}
        if adaptive or has_labels:
            self._fit_none("the job may stop early" if adaptive else "people's labels correct the figures")
        self._fits: dict[tuple[str, str | None], CascadeFit] = {}
        """By metric and model, as each model's mean is corrected by its own sample."""
        self._sampled = self._escalated = 0

    def _fit_none(self, why: str) -> None:
        self._strong_only = {each.name: why for each in self._cascaded} | self._strong_only

    async def fit(self, cases: Iterable[Case], slices_of: Callable[[int, Case], Sequence[SliceKey]]) -> None:
        """Ask the cheap judges about every row and the strong ones about a sample, and set the cuts.

        `cases` is read twice. A row's place in it is then its `place` for `score`. `slices_of` gets the place too.
        """
        cascaded = [each for each in self._cascaded if each.name not in self._strong_only]
        if not cascaded:
            return
        rows: defaultdict[tuple[_CascadedMetrics, str | None], list[RowContent]] = defaultdict(list)
        count = 0
        for case in cases:
            if case.trial is not None:
                self._fit_none("pass^k cannot be corrected")
                return
            content = RowContent.of(case, count, slices_of(count, case))
            count += 1
            for metrics in cascaded:
                if metrics.are_judged_on(case) and metrics.may_fail(case):
                    rows[metrics, case.model].append(content)
        for (metrics, model), own in rows.items():
            self._plan(metrics, model, own)
        if not self._fits:
            return

        async def ask(row: tuple[int, Case]) -> None:
            fits = (self._fit_for(each.name, *row) for each in cascaded)
            await together(fit.ask(*row) for fit in fits if fit)

        progress = current_run().progress
        progress.expect(count + max(0, (progress.total or 0) - progress.done))  # The job's own pass is still to come.
        async for _ in stream(enumerate(cases), ask):
            pass
        for fit in self._fits.values():
            fit.set_cut()
            if not current_run().halted():  # A run that was cut short says why itself.
                warn_all(fit.notes)

    def _plan(self, metrics: _CascadedMetrics, model: str | None, rows: Sequence[RowContent]) -> None:
        which = f"the rows of {model}" if model else "the rows"
        if (plan := SamplePlan.of(len(rows), metrics.agreement)) is None:
            self._strong_only[metrics.name] = f"{which} are too few to save anything"
        elif metrics.is_too_dear(plan):
            self._strong_only[metrics.name] = f"the cheap judge is too dear to save anything on {which}"
        else:
            self._fits[metrics.name, model] = CascadeFit(metrics.scorers, metrics.cascade.members, rows, plan)

    def _fit_for(self, metric: str, place: int, case: Case) -> CascadeFit | None:
        fit = self._fits.get((metric, case.model))
        return fit if fit and place in fit.places else None

    async def score(self, place: int, case: Case) -> Results:
        """Return a row's result for each metric that applies to it."""
        results = await self._results(place, case)
        for metrics in self._cascaded:
            fit = self._fit_for(metrics.name, place, case)
            if fit and place in fit.sample:
                self._sampled += metrics.strong_verdicts_in(results)
            else:
                self._escalated += metrics.strong_verdicts_in(results)
        return results

    async def _results(self, place: int, case: Case) -> Results:
        if not self._fits:
            return await score_by_each(self._scorers, case)

        async def by(scorers: Sequence[Scorer]) -> Results:
            fit = self._fit_for(scorers[0].metric.name, place, case)
            return await (fit.results(place, case) if fit else score_by_each(scorers, case))

        return [result for results in await together(map(by, self._groups)) for result in results]

    def _savings(self) -> Iterator[Cost]:
        """Yield what each fit saved. An output that several models gave is paid for once, so it is saved once."""
        paid_for: defaultdict[str, set[str]] = defaultdict(set)
        for (metric, _), fit in self._fits.items():
            paid_for[metric] |= fit.texts(unchecked=False)
        for (metric, _), fit in self._fits.items():
            yield fit.saved(paid_for[metric])
            paid_for[metric] |= fit.texts(unchecked=True)

    @property
    def summary(self) -> CascadeSummary | None:
        """What the cascades did, once every row is scored. It is None if no metric has one."""
        if not self._cascaded:
            return None
        fits = self._fits.values()
        return CascadeSummary(
            agreement=min(each.agreement for each in self._cascaded),
            sampled=self._sampled,
            escalated=self._escalated,
            unchecked=sum(sum(fit.unchecked_verdicts) for fit in fits),
            # The promise is about rows, and the rows that are missed could be those with most verdicts.
            missed_failures=sum(sum(nlargest(fit.plan.allowed, fit.unchecked_verdicts)) for fit in fits),
            # In a run that was cut short, the strong judge alone would not have made all its calls either.
            saved=None if current_run().halted() else total_cost(self._savings()),
            strong_only=self._strong_only,
        )


def _cascaded(scorers: Sequence[Scorer]) -> _CascadedMetrics | None:
    for judge in (each.judge for each in scorers):
        if isinstance(judge, Cascade) and judge.agreement is not None:
            return _CascadedMetrics(scorers=scorers, cascade=judge, agreement=judge.agreement)
    return None
