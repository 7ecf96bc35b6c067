"""Why every pair is judged in both orders. The judge is scripted, so this needs no key and no model."""

from evenhand import pairwise

FACTS = {"What is 7 times 8?": "56", "Which planet is the largest?": "Jupiter"}


def judge(question, first, second):
    """Picks the answer with the right fact. With none to go on it picks the first, as real judges do."""
    fact = FACTS.get(question)
    return "B" if fact and fact in second and fact not in first else "A"


CASES = [
    ("What is 7 times 8?", "It is 56.", "It is 54."),
    ("Name a nice colour.", "Teal.", "Amber."),
    ("Which planet is the largest?", "Saturn.", "Jupiter."),
]
WHY = {
    "a": "a wins in both orders",
    "b": "b wins in both orders",
    "tie": "the judge followed position, so neither output wins",
}

for question, output_a, output_b in CASES:
    outcome = pairwise(question, output_a, output_b, judge=judge)
    print(f"{question}  a: {output_a}  b: {output_b}")
    print(f"  With a first, the judge picks slot {judge(question, output_a, output_b)}.")
    print(f"  With b first, the judge picks slot {judge(question, output_b, output_a)}.")
    print(f"  Outcome: {outcome} ({WHY[outcome]})\n")
