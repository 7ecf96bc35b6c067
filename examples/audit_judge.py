"""Audit two judges against labels, then use a cascade of them. It needs no key and no model.

The pairs are made up and model-labelled, and the judges are scripted: one is often unsure and then picks the
first answer, as small models do, and the other rarely is but costs twenty times as much.
"""

import csv
import random
from pathlib import Path

from evenhand import CascadeJudge, audit_judges
from evenhand.testing import ScriptedJudge

LABELS = Path(__file__).with_name("audit_pairs.csv")
with LABELS.open(encoding="utf-8") as file:
    ROWS = list(csv.DictReader(file))
BETTER = {row["instruction"]: row[f"output_{row['label']}"] for row in ROWS}


def scripted(name, unsure, cost):
    def pick(question, first, second):
        guessing = random.Random(name + question).random() < unsure
        return "A" if guessing or first == BETTER[question] else "B"

    return ScriptedJudge(winners=pick, name=name, cost=cost)


small, large = scripted("small", unsure=0.3, cost=0.0001), scripted("large", unsure=0.05, cost=0.002)
result = audit_judges(LABELS, [small, large])

for name, figures in result.judges.items():
    accuracy = figures.accuracy
    print(
        f"{name}: {accuracy.estimate:.0%} right ({accuracy.low:.0%} to {accuracy.high:.0%}), "
        f"first slot wins {figures.first_slot_rate.estimate:.0%}, ${figures.cost:.4f} a pair"
    )
print(f"\n{result.conclusion}\n\n{result.recommended.settings}\n")

cascade = CascadeJudge(cheap=small, strong=large)
verdicts = [cascade.compare(row["instruction"], row["output_a"], row["output_b"]) for row in ROWS]
escalated = [verdict for verdict in verdicts if len(verdict.votes) > 1]
print(f"The cascade asked the large judge about {len(escalated)} of {len(ROWS)} pairs. For one of them:")
print(escalated[0].reason)
