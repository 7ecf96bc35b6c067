"""Recording the judgments that code asks for one at a time, as a test does."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace

from evenhand.data.case import Pair
from evenhand.judging.metrics.pairwise import PURPOSE, pair_version
from evenhand.judging.results.pairs import ComparedPair, Comparison
from evenhand.judging.results.scores import Check, Result, ScoredCase
from evenhand.llm.gateway import current_run

inside_metric: ContextVar[bool] = ContextVar("evenhand_inside_metric", default=False)
"""What a user's metric asks of a judge is its own business. Only the cost counts."""


def next_check(metric: str, label: str | None, asserted: bool) -> Check | None:
    """Taken as a judgment starts, because those of one test may end in any order."""
    if (test := current_run().test) is None or inside_metric.get():
        return None
    test.judgments[metric] += 1
    return Check(test.name, test.judgments[metric], test.attempt, label, asserted)


async def record(item: ScoredCase | ComparedPair) -> None:
    if not inside_metric.get():
        run = current_run()
        run.record("checks" if isinstance(item, ScoredCase) else "comparisons", shared=True).add(item)
        await run.journal.saved()


def as_score(pair: Pair, comparison: Comparison, check: Check, wanted: Sequence[str]) -> ScoredCase:
    """A test's comparison. Its score is the share of the win that went to the output which should win."""
    score = passed = None
    if (winner := comparison.winner) is not None:
        passed = winner in wanted
        score = winner.share if "a" in wanted else 1 - winner.share if "b" in wanted else float(passed)
    verdict = (score, passed, comparison.reason, comparison.error, comparison.cost)
    result = Result(*verdict, PURPOSE, pair_version(pair), comparison.judge, 0.5, snapshots=comparison.snapshots)
    return ScoredCase(pair.a, result, replace(check, wanted=tuple(wanted)), ComparedPair(pair, comparison))
