"""Teach a model to route support tickets, and check the gain on tickets that it has not seen.

python examples/optimize_prompt.py                       a toy model, which needs no key and no download
python examples/optimize_prompt.py openai:gpt-6-luna    any model by its name
"""

import sys

from evenhand import COPROOptimizer, optimize
from evenhand.testing import ScriptedModel


def copycat(messages):
    """Like a small real model, it chats until it is shown demos. Then it copies the nearest one."""
    *turns, ticket = (message.content for message in messages[1:])
    if not turns:
        return "Happy to help! Tell me more."
    demos = zip(turns[::2], turns[1::2], strict=True)
    return max(demos, key=lambda demo: len(set(demo[0].split()) & set(ticket.split())))[1]


SUBJECTS = {
    "billing": ["invoice", "last invoice", "invoice total", "invoice address"],
    "access": ["password", "new password", "password reset", "password hint"],
    "shipping": ["parcel", "second parcel", "parcel tracking", "parcel label"],
}
WORDINGS = ["Fix my {}", "Check my {}", "Explain my {}", "Resend my {}"]
tickets = [
    {"input": wording.format(subject), "output": team}
    for team, subjects in SUBJECTS.items()
    for subject in subjects
    for wording in WORDINGS
]


@optimize(
    optimizer=COPROOptimizer(breadth=4, depth=1, max_demos=6),
    metric="exact_match",
    model=sys.argv[1] if sys.argv[1:] else ScriptedModel(copycat),
)
def route(ticket: str) -> str:
    """Say which team should get this ticket."""
    return ticket


best = route.optimize(training_data=tickets)
print(best)
if best.improved:
    print("A new ticket goes to:", best.program("Where is my parcel"))
