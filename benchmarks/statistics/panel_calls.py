"""The share of a three-judge majority's calls that early stopping makes, on LLMBar's recorded verdicts.

Run: python -m benchmarks.statistics.panel_calls
"""

import asyncio
from collections import defaultdict
from itertools import combinations
from statistics import fmean

from evenhand import ConsensusJudge, Rubric
from evenhand.data.case import Case, Pair
from evenhand.judging.judges.questions import ScoreQuestion
from evenhand.testing import ScriptedJudge
from harness.public_data import public_rows


async def shares_of_calls(rows, pairs):
    """One share for each choice of the two judges that are asked first. The third cannot affect it.

    With `pairs`, a vote is a judge's two-order verdict. Without, each recorded verdict is a vote to pass or fail.
    """
    recorded = defaultdict(dict)
    for row in rows:
        if row["prompt"] == "Vanilla":
            recorded[row["judge"]][row["id"], row["order"][0]] = row["winner"]

    def replay(name, cost):
        def slot(case, first, second=None):
            winner = recorded[name][case, first]
            return winner and ("A" if winner == first else "B")

        def passes(case):
            return {"A": 1, "B": 0}.get(slot(case.input, case.output))

        return ScriptedJudge(passes, slot, name=name, cost=cost)

    shares, rubric = [], Rubric("Is this the better output?")
    for cheap in combinations(recorded, 2):
        names = (*cheap, next(name for name in recorded if name not in cheap))
        panel = ConsensusJudge([replay(name, cost) for cost, name in enumerate(names)], early_stop=True)
        for case, first in recorded[names[0]]:
            if not pairs:
                await panel.decide(ScoreQuestion(rubric, Case(first, case), threshold=0.5))
            elif first == "a":
                await panel.decide_pair(Pair.of(case, "a", "b"))
        shares.append(sum(len(judge.calls) for judge in panel.members) / (3 * len(recorded[names[0]])))
    return shares


if __name__ == "__main__":
    for pairs in (False, True):
        shares = asyncio.run(shares_of_calls(public_rows("llmbar/verdicts.jsonl"), pairs))
        votes = "Two-order verdicts on pairs" if pairs else "Pass or fail votes"
        print(f"{votes}: {fmean(shares):.1%} of the calls ({min(shares):.1%} to {max(shares):.1%})")
