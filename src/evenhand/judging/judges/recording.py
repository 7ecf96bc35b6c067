"""Recording the judgments that code asks for one at a time, as a test does."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.host import inside_metric
from evenhand.data.case import Pair
from evenhand.judging.metrics.pairwise import PURPOSE, pair_version
from evenhand.judging.metrics.revisions import READER, is_read_anew, revised
from evenhand.judging.results.pairs import ComparedPair, Comparison, Winner
from evenhand.judging.results.scores import Check, Result, ScoredCase
from evenhand.llm.gateway import current_run


def next_check(metric: str, label: str | None, *, asserted: bool) -> Check | None:
    """Number the running test's next judgment with this metric. Outside a test, return None.

    Call it as a judgment starts, because the judgments of one test may end in any order.
    """
    test = current_run().test
    if test is None or inside_metric.get():
        return None
    test.judgments[metric] += 1
    return Check(test=test.name, number=test.judgments[metric], attempt=test.attempt, label=label, asserted=asserted)


async def record(item: ScoredCase | ComparedPair) -> None:
    """Add a judgment to the run's records, and wait until it is on disk."""
    if inside_metric.get():
        return
    run = current_run()
    run.record("checks" if isinstance(item, ScoredCase) else "comparisons", shared=True).add(item)
    await run.journal.saved()


def as_scored_case(pair: Pair, comparison: Comparison, check: Check, wanted: Sequence[str]) -> ScoredCase:
    """Return a test's comparison as a score, so that the regression gate can follow it like any other check."""
    winner = comparison.winner
    version = pair_version(pair)
    result = Result(
        score=None if winner is None else _share_of_wanted(winner, wanted),
        passed=None if winner is None else winner in wanted,
        reason=comparison.reason,
        error=comparison.error,
        cost=comparison.cost,
        metric=PURPOSE,
        metric_version=revised(version) if is_read_anew(pair.a) or is_read_anew(pair.b) else version,
        reader=READER,
        judge=comparison.judge,
        threshold=0.5,
        snapshots=comparison.snapshots,
    )
    return ScoredCase(
        case=pair.a, result=result, check=replace(check, wanted=tuple(wanted)), compared=ComparedPair(pair, comparison)
    )


def _share_of_wanted(winner: Winner, wanted: Sequence[str]) -> float:
    """Return the share of the win that went to the output which should win or, if only a tie passes, 1 for a tie."""
    if "a" in wanted:
        return winner.share
    if "b" in wanted:
        return 1 - winner.share
    return float(winner is Winner.TIE)
