"""Answers that say nothing. A metric of claims sees no fault in one, so what learns from it must not reward it."""

from dataclasses import replace

from evenhand.core.outcomes import Planned, total_cost
from evenhand.data.case import Case
from evenhand.judging.judges.base import Scorer
from evenhand.judging.results.scores import Result

SAID_NOTHING = "The answer says nothing, which earns nothing."


async def score_for_learning(scorer: Scorer, case: Case) -> Result | Planned:
    """Score a case as its metric does, but give 0 to an answer in which the judge finds no claim.

    Where the reference makes no claim either, as for a question that should be declined, the score stands.
    """
    result = await scorer(case)
    if isinstance(result, Planned) or not result.no_claims:
        return result
    if case.text("expected") is not None:
        reference = await scorer(replace(case, output=case.expected))
        if isinstance(reference, Planned):
            return reference
        result = replace(result, cost=total_cost([result.cost, reference.cost]))
        if reference.error:
            return replace(reference, cost=result.cost, error=f"The reference is unscored. {reference.error}")
        if reference.no_claims:
            return result
    return replace(result, score=0.0, passed=False, reason=SAID_NOTHING, no_claims=False)
