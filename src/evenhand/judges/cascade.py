"""A cheap judge that hands its doubtful cases to a strong one."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from evenhand.core.errors import InputError
from evenhand.core.outcomes import reaches, total_cost
from evenhand.core.pairs import Comparison, Pair
from evenhand.core.scores import Case, Result
from evenhand.gateway import current_run, together
from evenhand.judges.base import Judge, JudgeLike
from evenhand.judges.names import resolve_judge
from evenhand.judges.panel import SEAT_SAMPLES, Vote
from evenhand.judges.scorer import checked_threshold
from evenhand.metrics.base import JudgedMetric, Metric


class CascadeJudge(Judge):
    """`cheap` is one judge or several. `strong` decides only when they fail, disagree, flip with the order of a pair,
    or score within `margin` of the threshold. If it then fails too, the case is unscored.
    """

    def __init__(
        self,
        cheap: JudgeLike | Sequence[JudgeLike],
        strong: JudgeLike,
        margin: float = 0.1,
        threshold: float | None = None,
        name: str | None = None,
    ) -> None:
        listed = cheap if isinstance(cheap, Sequence) and not isinstance(cheap, str) else [cheap]
        if not listed:
            raise InputError("A cascade needs at least one cheap judge.")
        if not (isinstance(margin, int | float) and 0 <= margin <= 1):
            raise InputError(f"A margin must be from 0 to 1, as scores are, not {margin!r}.")
        self.cheap = [resolve_judge(judge) for judge in listed]
        self.strong = resolve_judge(strong)
        self.margin = margin
        self.threshold = checked_threshold(threshold)
        self.name = name or self._described([judge.name for judge in self.members])

    @property
    def members(self) -> Sequence[Judge]:
        return [*self.cheap, self.strong]

    def name_for(self, metric: Metric | None) -> str:
        return self._described([judge.name_for(metric) for judge in self.members], with_margin=metric is not None)

    def check(self, metric: Metric | None) -> None:
        if current_run().prefetched is not None:
            raise InputError("A cascade cannot go with --batch, which would pay the strong judge for every case.")
        super().check(metric)

    async def assess(
        self, metric: JudgedMetric, case: Case, threshold: float, repeats: int = 1, sample: int = 0
    ) -> Result:
        def doubt(votes: list[Result]) -> str | None:
            if any(reaches(self.margin, abs((vote.score or 0) - threshold)) for vote in votes):
                return "a cheap score was near the threshold"
            return "the cheap judges disagreed" if len({vote.passed for vote in votes}) > 1 else None

        verdict = await self._decide(
            lambda judge, offset: judge.assess(metric, case, threshold, repeats, sample + offset), doubt, metric
        )
        if len(verdict.votes) > len(self.cheap):
            return verdict
        # The cheap scores are all on one side of the threshold, so their mean is too.
        return replace(verdict, score=sum(vote.score or 0 for vote in verdict.votes) / len(verdict.votes))

    async def contest(self, pair: Pair, sample: int = 0) -> Comparison:
        def doubt(votes: list[Comparison]) -> str | None:
            if not all(vote.consistent for vote in votes):
                return "a cheap judge flipped with the order"
            return "the cheap judges disagreed" if len({vote.winner for vote in votes}) > 1 else None

        return await self._decide(lambda judge, offset: judge.contest(pair, sample + offset), doubt, None)

    async def _decide(
        self,
        ask: Callable[[Judge, int], Awaitable[Vote]],
        doubt: Callable[[list[Vote]], str | None],
        metric: Metric | None,
    ) -> Vote:
        """The deciding judge's verdict under the cascade's name, with every vote cast and their whole cost."""
        # A judge in two seats is sampled twice. Through the cache it would only echo itself.
        names = [judge.name for judge in self.members]
        offsets = [names[:seat].count(name) * SEAT_SAMPLES for seat, name in enumerate(names)]
        votes = await together(map(ask, self.cheap, offsets))
        cause = "a cheap judge failed" if any(vote.error for vote in votes) else doubt(votes)
        if cause:  # In a dry run an unsent call counts as failed, so an estimate allows for the strong judge.
            votes.append(await ask(self.strong, offsets[-1]))
        verdict = votes[-1 if cause else 0]
        who = f"{verdict.judge}, asked because {cause}" if cause else verdict.judge
        return replace(
            verdict,
            reason="" if verdict.error else f"{who}: {verdict.reason}",
            error=verdict.error and f"{who}: {verdict.error}",
            cost=total_cost(vote.cost for vote in votes),
            judge=self.name_for(metric),
            votes=tuple(votes),
        )

    def _described(self, names: list[str], with_margin: bool = False) -> str:
        margin = f" {self.margin:g}" if with_margin else ""
        return f"cascade{margin}({', '.join(sorted(names[:-1]))} > {names[-1]})"
