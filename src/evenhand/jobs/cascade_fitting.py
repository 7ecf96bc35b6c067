"""Fitting a cascade that has an `agreement` to the rows of a job.

Such a cascade asks only its strong judge, except through here. So no other job can go by a cheap verdict.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from evenhand.core.outcomes import PLANNED, Cost, Planned, total_cost, without_planned
from evenhand.core.text import fingerprint
from evenhand.data.case import Case
from evenhand.evidence.cascade_cut import SamplePlan
from evenhand.jobs.cascade_summary import CascadeSummary
from evenhand.judging.judges.base import Scorer
from evenhand.judging.judges.cascade import Cascade, agreed_verdict
from evenhand.judging.judges.scoring import score_by_each
from evenhand.judging.metrics.checklist import ChecklistMetric
from evenhand.judging.metrics.classifier import Classifier
from evenhand.judging.metrics.expectations import PassRate
from evenhand.judging.results.scores import Result
from evenhand.llm.gateway import current_run, stream, together


class JobScoring:
    """Scores a job's rows by each of its metrics, through a fitted cascade where a metric's judge is one.

    Args:
        scorers: One for each metric.
        adaptive: Whether the job may stop early.
        has_labels: Whether people's labels will correct its figures.
    """

    def __init__(self, scorers: Sequence[Scorer], *, adaptive: bool, has_labels: bool) -> None:
        self._scorers = scorers
        self._agreements: dict[Scorer, float] = {}
        self._strong_only: dict[str, str] = {}
        self._fits: dict[tuple[Scorer, str | None], _Fit] = {}
        """By metric and model, as each model's mean is corrected by its own sample."""
        self._verdicts = 0
        for scorer in scorers:
            if not isinstance(scorer.judge, Cascade) or scorer.judge.agreement is None:
                continue
            self._agreements[scorer] = scorer.judge.agreement
            obstacles = {
                "a suite is gated on whole cases": isinstance(scorers[0].metric, PassRate),
                "the job may stop early": adaptive,
                "people's labels correct the figures": has_labels,
                "its items or labels cannot be corrected": isinstance(scorer.metric, ChecklistMetric | Classifier),
            }
            if why := next((why for why, holds in obstacles.items() if holds), None):
                self._strong_only[scorer.metric.name] = why

    async def fit(self, cases: Iterable[Case]) -> None:
        """Ask the cheap judges about every row and the strong ones about a sample, and set the cuts.

        `cases` is read twice. A row's place in it is then its `place` for `score`.
        """
        scorers = [each for each in self._agreements if each.metric.name not in self._strong_only]
        if not scorers:
            return
        rows: defaultdict[str | None, list[_RowContent]] = defaultdict(list)
        for place, case in enumerate(cases):
            if case.trial is not None:
                self._strong_only |= {each.metric.name: "pass^k cannot be corrected" for each in scorers}
                return
            rows[case.model].append(_RowContent.of(case, place))
        for model, own in rows.items():
            self._plan(scorers, model, _in_random_order(own))
        if not self._fits:
            return

        async def ask(row: tuple[int, Case]) -> None:
            place, case = row
            await together(fit.ask(place, case) for each in scorers if (fit := self._fits.get((each, case.model))))

        current_run().progress.expect(sum(map(len, rows.values())))
        async for _ in stream(enumerate(cases), ask):
            pass
        for fit in self._fits.values():
            fit.set_cut()

    def _plan(self, scorers: Sequence[Scorer], model: str | None, drawn: list["_RowContent"]) -> None:
        for scorer in scorers:
            assert isinstance(scorer.judge, Cascade)
            *cheap, strong = (member.unit_cost() for member in scorer.judge.members)
            whose = f" of {model}" if model else ""
            if (plan := SamplePlan.of(len(drawn), self._agreements[scorer])) is None:
                self._strong_only[scorer.metric.name] = f"the rows{whose} are too few to save anything"
            elif 0 < strong * (1 - plan.size / plan.rows) <= sum(cheap) < math.inf:
                self._strong_only[scorer.metric.name] = f"the cheap judge is too dear to save on the rows{whose}"
            else:
                self._fits[scorer, model] = _Fit(
                    scorer=scorer,
                    cheap_scorers=[scorer.with_judge(member) for member in scorer.judge.members[:-1]],
                    plan=plan,
                    sample={row.place for row in drawn[: plan.size]},
                    tie_order=[row.place for row in sorted(drawn, key=lambda row: fingerprint("tie", row.draw))],
                )

    async def score(self, place: int, case: Case) -> list[Result | Planned]:
        """Return a row's result for each metric that applies to it."""
        self._verdicts += sum(each.metric.applies_to(case) for each in self._agreements)
        if not self._fits:
            return await score_by_each(self._scorers, case)
        return await together(
            fit.result(place, case) if (fit := self._fits.get((scorer, case.model))) else scorer(case)
            for scorer in self._scorers
        )

    @property
    def summary(self) -> CascadeSummary | None:
        """What the cascades did, once every row is scored. It is None if no metric has one."""
        if not self._agreements:
            return None
        fits = self._fits.values()
        sampled, unchecked = sum(len(fit.sample) for fit in fits), sum(fit.unchecked for fit in fits)
        return CascadeSummary(
            agreement=min(self._agreements.values()),
            sampled=sampled,
            escalated=self._verdicts - sampled - unchecked,
            unchecked=unchecked,
            missed_failures=sum(min(fit.plan.allowed, fit.unchecked) for fit in fits),
            saved=total_cost(fit.saved for fit in fits),
            strong_only=self._strong_only,
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class _RowContent:
    """Digests of a row, which seed its draw."""

    place: int
    prompt: str
    answer: str
    draw: str = ""

    @classmethod
    def of(cls, case: Case, place: int) -> "_RowContent":
        answer = fingerprint(case.key("output"), case.key("trajectory"))
        return cls(place=place, prompt=fingerprint(case.prompt), answer=answer)


def _in_random_order(rows: Sequence[_RowContent]) -> list[_RowContent]:
    """Shuffle rows by their prompts, so that a rerun and another version are sampled on the same ones.

    Rows that share a prompt are numbered in the order of their answers, so that each has a draw of its own.
    """
    by_prompt = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.answer):
        by_prompt[row.prompt].append(row)
    drawn = [replace(row, draw=fingerprint(row.prompt, at)) for own in by_prompt.values() for at, row in enumerate(own)]
    return sorted(drawn, key=lambda row: row.draw)


@dataclass(kw_only=True)
class _Fit:
    """One metric's cascade on one model's rows, which it knows by their places."""

    scorer: Scorer
    """It asks the strong judge, in the cascade's name."""
    cheap_scorers: list[Scorer]
    plan: SamplePlan
    sample: set[int]
    tie_order: list[int]
    """Every row, in a random order that is not the sample's. The promise needs the two to be independent."""
    cheap: dict[int, list[Result | Planned]] = field(default_factory=dict)
    strong: dict[int, Result | Planned] = field(default_factory=dict)
    trusted: set[int] = field(default_factory=set)
    """The rows above the cut."""
    stands_for: float = 0.0
    """How many unchecked rows there are for each sampled one above the cut."""

    async def ask(self, place: int, case: Case) -> None:
        """Ask the cheap judges about a row and, if it is in the sample, the strong one."""
        self.cheap[place] = await together(scorer(case) for scorer in self.cheap_scorers)
        if place in self.sample:
            self.strong[place] = await self.scorer(case)

    def set_cut(self) -> None:
        passes = [place for place in self.tie_order if all(map(_is_pass, self.cheap[place]))]
        passes.sort(key=lambda place: min(map(_sureness, without_planned(self.cheap[place]))), reverse=True)
        agrees = {place: _is_pass(result) for place, result in self.strong.items()}
        self.trusted = set(self.plan.above_cut(passes, agrees))
        self.stands_for = self.unchecked / max(1, len(self.trusted) - self.unchecked)

    async def result(self, place: int, case: Case) -> Result | Planned:
        """Return a row's verdict: the cheap one above the cut, unless it was sampled, and otherwise the strong one."""
        votes = without_planned(self.cheap[place])
        cost = total_cost(vote.cost for vote in votes)
        if place in self.trusted and place not in self.sample:
            cheap: Result = agreed_verdict(votes)
            reason = f"{cheap.judge}, unchecked: {cheap.reason}"
            name = self.scorer.judge_name
            return replace(cheap, reason=reason, cost=cost, judge=name, votes=tuple(votes), unchecked=True)
        strong = self.strong[place] if place in self.sample else await self.scorer(case)
        if isinstance(strong, Planned) or len(votes) < len(self.cheap_scorers):
            return PLANNED
        if place in self.trusted and self.stands_for:
            strong = replace(strong, cheap_score=agreed_verdict(votes).score, stands_for=self.stands_for)
        return replace(
            strong,
            cost=total_cost([cost, strong.cost]),
            votes=(*votes, *strong.votes) if strong.votes else (),  # With none, code decided it and no judge was asked.
        )

    @property
    def unchecked(self) -> int:
        return len(self.trusted - self.sample)

    @property
    def saved(self) -> Cost:
        """What the unchecked rows would have cost at the sample's mean price, less the cheap judges' bill."""
        spent = total_cost(vote.cost for votes in self.cheap.values() for vote in without_planned(votes))
        prices = [each.cost for each in without_planned([self.strong[place] for place in self.trusted & self.sample])]
        if spent is None or None in prices:
            return None
        return self.unchecked * fmean([price or 0.0 for price in prices] or [0.0]) - spent


def _is_pass(result: Result | Planned) -> bool:
    """An answer in which a judge found no claim has no score for a mean, so it is the strong judge's to decide."""
    return isinstance(result, Result) and result.passed is True and not result.no_claims


def _sureness(result: Result) -> tuple[float, float]:
    """A key to sort passes by: a decision model's confidence, and then the score."""
    return result.confidence or 0.0, result.score or 0.0
