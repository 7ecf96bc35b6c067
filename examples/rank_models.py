"""Rank three models from a file.

python examples/rank_models.py          a scripted judge, which needs no key and no model
python examples/rank_models.py local    any judge by its name
"""

import sys
from pathlib import Path

from evenhand import rank_models

SIGNS_OF_QUALITY = (
    "Canberra",
    "light",
    "scatters",
    "items",
    "reverse()",
    "onjour",
    "can't",
    "Thanks",
    "same time",
    "dark",
)


def scripted(question, first, second):
    lead = sum((sign in first) - (sign in second) for sign in SIGNS_OF_QUALITY)
    return "A" if lead > 0 else "B" if lead < 0 else "tie"


ranking = rank_models(Path(__file__).with_name("answers.csv"), judge=sys.argv[1] if sys.argv[1:] else scripted)
for row in ranking.to_rows():
    print("{model}  wins {win_rate:4.0%}  rating {rating:4.0f} ({low:.0f} to {high:.0f})".format(**row))
print(ranking.conclusion)
