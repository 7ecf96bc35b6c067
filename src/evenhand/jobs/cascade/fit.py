"""A cascade that is fitted to one model's rows: its sample, its cut and the verdicts that follow."""

from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from evenhand.core.outcomes import PLANNED, Cost, Planned, total_cost, without_planned
from evenhand.core.text import counted, fingerprint, shorten
from evenhand.data.case import Case
from evenhand.data.cases.slices import SliceKey
from evenhand.evidence.cascade_cut import SamplePlan, vouched_for
from evenhand.judging.judges.base import Judge, Scorer
from evenhand.judging.judges.cascade import agreed_verdict
from evenhand.judging.judges.scoring import score_by_each
from evenhand.judging.metrics.expectations import PassRate
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import together

Results = list[Result | Planned]
"""One judge's results for a row, by metric."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RowContent:
    """A row's place in its job, with what decides its draw."""

    place: int
    texts: str
    """A digest, which is equal for copies."""
    slices: Sequence[SliceKey]

    @classmethod
    def of(cls, case: Case, place: int, slices: Sequence[SliceKey]) -> "RowContent":
        texts = case.prompt, case.key("output"), case.key("trajectory")
        return cls(place=place, texts=fingerprint(*texts), slices=slices)


def _shuffled(rows: Sequence[RowContent], purpose: str) -> list[int]:
    """Return the rows' places in an order that is seeded by all their texts, so that a rerun is free.

    Any change draws afresh. People mend the failures that they were shown, so the old sample would look too good.
    """
    in_order = sorted(rows, key=lambda row: row.texts)
    seed = fingerprint(purpose, *(row.texts for row in in_order))
    draws = {row.place: fingerprint(seed, at) for at, row in enumerate(in_order)}
    return sorted(draws, key=lambda place: draws[place])


class CascadeFit:
    """A cascade on some rows, which it knows by their places. Call `ask` for each, `set_cut`, and then `results`.

    Args:
        scorers: One metric's or, as a suite's case passes or is escalated whole, all of a suite's.
        members: The cascade's cheap judges, and then its strong one, which the scorers themselves ask.
        rows: The rows.
        plan: The size of the sample, and the disagreements that it may show.
    """

    def __init__(
        self, scorers: Sequence[Scorer], members: Sequence[Judge], rows: Sequence[RowContent], plan: SamplePlan
    ) -> None:
        *cheap, strong = members
        self.scorers, self.plan = scorers, plan
        self._slices = {row.place: row.slices for row in rows}
        self._rows = {row.place: row for row in rows}
        self.places = self._slices.keys()
        self._cheap_scorers = [[each.with_judge(judge) if each.judge else each for each in scorers] for judge in cheap]
        self._strong_scorers = [each.with_judge(strong) for each in scorers if each.judge]
        self._names = {each.metric.name: each.judge_name for each in scorers if each.judge}
        self._derived = {each.metric.name for each in scorers if isinstance(each.metric, PassRate)}
        self.sample = set(_shuffled(rows, "sample")[: plan.size])
        self._tie_order = _shuffled(rows, "ties")  # The promise needs an order that is independent of the sample.
        self._cheap: dict[int, list[Results]] = {}
        self._strong: dict[int, Results] = {}
        self._trusted: set[int] = set()
        self._input_costs: dict[int, float] = {}
        """About what the strong judge would charge to read each row above the cut."""
        self._strong_error: str | None = None
        self._kept: set[int] = set()
        """The rows that keep their cheap verdicts: those above the cut that were not sampled."""

    async def ask(self, place: int, case: Case) -> None:
        """Ask the cheap judges about a row and, if it is in the sample, the strong one."""
        self._cheap[place] = await together(score_by_each(scorers, case) for scorers in self._cheap_scorers)
        if place in self.sample:
            self._strong[place] = await score_by_each(self.scorers, case)

    def set_cut(self) -> None:
        passes = [place for place in self._tie_order if all(map(_all_pass, self._cheap[place]))]
        passes.sort(key=self._sureness, reverse=True)
        agrees = {place: _all_pass(results) for place, results in self._strong.items()}
        above_cut = self.plan.above_cut(passes, agrees)
        # The strong judge may well fail on unchecked rows too, and a cheap pass must not stand in for those gaps.
        sampled = (self._strong[place] for place in passes if place in self.sample)
        self._strong_error = next((each.error for own in sampled for each in without_planned(own) if each.error), None)
        if self._strong_error:
            return
        self._trusted = vouched_for(above_cut, self.sample, {place: self._figures_of(place) for place in above_cut})
        self._kept = self._trusted - self.sample

    @property
    def unchecked_verdicts(self) -> list[int]:
        """For each row that keeps its cheap verdicts, how many of them are a judge's."""
        return [len({vote.metric for vote in self._votes(place)} & self._names.keys()) for place in self._kept]

    def _figures_of(self, place: int) -> set[tuple[str, SliceKey | None]]:
        """Return the means that a row counts toward: that of each judged metric which it has, whole and by slice."""
        metrics = {vote.metric for vote in self._votes(place) if vote.metric in self._names}
        return {(metric, part) for metric in metrics for part in (None, *self._slices[place])}

    @property
    def notes(self) -> list[str]:
        """Warnings on a failure that made it escalate every row, and on each cheap judge that failed on most."""
        errors: defaultdict[str, dict[int, str]] = defaultdict(dict)
        for place in self._cheap:
            for vote in self._votes(place):
                if vote.error and vote.metric in self._names:
                    errors[vote.judge][place] = vote.error
        notes = [
            f"The cheap judge {judge} could not score {counted(len(own), 'row')} of {len(self.places):,}"
            f" by {shorten(self.scorers[0].metric.name, 60)}: "
            + shorten(Counter(own.values()).most_common(1)[0][0], 300)
            for judge, own in errors.items()
            if 2 * len(own) > len(self.places)
        ]
        if self._strong_error:
            notes.append(
                f"A sampled row is unscored, so no cheap verdict stands on its model's {len(self.places):,} rows: "
                + shorten(self._strong_error, 300)
            )
        return notes

    def _sureness(self, place: int) -> tuple[float, float]:
        """Return a key to sort passes by: a decision model's confidence, and then the score."""
        votes = [vote for vote in self._votes(place) if vote.metric in self._names]
        return min((vote.confidence or 0.0, vote.score or 0.0) for vote in votes)

    def _votes(self, place: int) -> list[Result]:
        return [vote for results in self._cheap[place] for vote in without_planned(results)]

    async def results(self, place: int, case: Case) -> Results:
        """Return a row's verdicts: the cheap ones above the cut, unless it was sampled, and else the strong ones."""
        by_metric = [without_planned(votes) for votes in zip(*self._cheap[place], strict=True)]
        if place in self._trusted:
            self._input_costs[place] = sum(each.input_cost(case) for each in self._strong_scorers)
        if place in self._kept:
            first, *others = map(self._unchecked, by_metric)
            if first.metric in self._derived:  # The others now have the cascade's name, and not the cheap judge's.
                first = replace(first, metric_version=PassRate.version_from(others))
            return [first, *others]
        strong = self._strong[place] if place in self.sample else await score_by_each(self.scorers, case)
        stands_for = len(self._kept) / (len(self._trusted) - len(self._kept)) if place in self._trusted else 0.0
        return [self._checked(result, votes, stands_for) for result, votes in zip(strong, by_metric, strict=True)]

    def _unchecked(self, votes: Sequence[Result]) -> Result:
        if votes[0].metric not in self._names:
            return replace(votes[0], unchecked=votes[0].metric in self._derived)
        cheap: Result = agreed_verdict(votes)
        return replace(
            cheap,
            reason=f"{cheap.judge}, unchecked: {cheap.reason}",
            cost=total_cost(vote.cost for vote in votes),
            judge=self._names[cheap.metric],
            votes=tuple(votes),
            unchecked=True,
        )

    def _checked(self, strong: Result | Planned, votes: Sequence[Result], stands_for: float) -> Result | Planned:
        if isinstance(strong, Planned) or len(votes) < len(self._cheap_scorers):
            return PLANNED
        if stands_for and (strong.metric in self._names or strong.metric in self._derived):
            strong = replace(strong, cheap_score=agreed_verdict(votes).score, stands_for=stands_for)
        if not strong.votes:  # Code decided it.
            return strong
        return replace(strong, cost=total_cost(each.cost for each in (*votes, strong)), votes=(*votes, *strong.votes))

    def texts(self, *, unchecked: bool) -> set[str]:
        """Return the digests of the rows that keep their cheap verdicts, or of the others."""
        return {row.texts for row in self._rows.values() if (row.place in self._kept) == unchecked}

    def saved(self, paid_for: Container[str]) -> Cost:
        """What the unchecked rows would have cost, less the cheap judges' bill.

        A row costs the estimate for its own input, plus what sampled rows of that size cost beyond theirs: the reply,
        and the estimate's error. Copies are cached, so a row saves nothing if its digest is in `paid_for`.
        """
        spent = total_cost(vote.cost for place in self._cheap for vote in self._votes(place))
        input_costs = {self._rows[place].texts: cost for place, cost in self._input_costs.items()}
        prices = self._prices_in_sample()
        if spent is None or prices is None:
            return None
        spared = np.array([cost for texts, cost in input_costs.items() if texts not in paid_for])
        sampled = {self._rows[place].texts for place in self._input_costs.keys() & self.sample}
        if not len(spared) or not (prices or spared.any()):  # Nothing was spared, or the strong judge is free.
            return -spent
        if 2 * len(prices) <= len(sampled):  # The cache gave most of the sample, and may well have the other rows too.
            return None
        rest_by_size = defaultdict(list)
        for texts, price in prices.items():
            rest_by_size[input_costs[texts]].append(price - input_costs[texts])
        sizes = sorted(rest_by_size)
        rest = np.interp(spared, sizes, [fmean(rest_by_size[size]) for size in sizes])
        return float(np.maximum(spared + rest, 0).sum()) - spent

    def _prices_in_sample(self) -> dict[str, float] | None:
        """Return what each sampled row above the cut cost, by its digest, if the cache gave none of its verdicts."""
        costs: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
        for place in self._input_costs.keys() & self.sample:
            for result in without_planned(self._strong[place]):
                if result.cost is None:
                    return None
                if result.votes:  # Otherwise code decided it.
                    costs[self._rows[place].texts][result.metric] += result.cost
        return {texts: sum(by_metric.values()) for texts, by_metric in costs.items() if all(by_metric.values())}


def _all_pass(results: Results) -> bool:
    """An answer in which a judge found no claim has no score for a mean, so it is the strong judge's to decide."""
    return all(isinstance(each, Result) and each.passed is True and not each.no_claims for each in results)
