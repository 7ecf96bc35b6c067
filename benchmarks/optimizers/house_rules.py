"""Planted tasks whose rules show only in the judge's reasons, and the fake models that work on them.

Tickets on each topic belong to one desk. The fake model routes by the rules in its instruction. The fake proposer
copies some of the rules that it reads in feedback, and forgets or miscopies others. Only the standard library is used,
so that a peer's environment can import this too.
"""

import random
import re
from dataclasses import dataclass
from functools import lru_cache

START = "Route the ticket."
DESKS = 9


@dataclass(frozen=True)
class Task:
    topics: int
    tickets: int
    skew: float = 0.0
    """Zipf's exponent for how often each topic comes."""
    learns: float = 0.8
    forgets: float = 0.02
    noise: float = 0.0
    """How often the judge's verdict is wrong."""

    def examples(self, seed):
        rng = random.Random(f"tickets {seed}")
        weights = [(place + 1) ** -self.skew for place in range(self.topics)]
        topics = [*range(self.topics), *rng.choices(range(self.topics), weights, k=self.tickets - self.topics)]
        rng.shuffle(topics)
        return [f"Ticket {number} on topic{topic}" for number, topic in enumerate(topics)]

    def judge(self, seed, ticket, output, instruction):
        """A slip follows the request, as a cached judge's would."""
        topic = ticket.split()[-1]
        right = output.split()[0] == desk_for(seed, topic)
        if self.noise and random.Random(f"{seed} {ticket} {instruction}").random() < self.noise:
            return (0.0, "This seems off.") if right else (1.0, "Right.")
        return (1.0, "Right.") if right else (0.0, f"Tickets on {topic} belong to {desk_for(seed, topic)}.")

    def propose(self, prompt, rng):
        rules = {topic: desk for topic, desk in rules_in(prompt).items() if rng.random() >= self.forgets}
        for topic, desk in dict(re.findall(r"Tickets on (topic\d+) belong to (desk\d)", prompt)).items():
            if rng.random() < self.learns:
                rules[topic] = desk if rng.random() < 0.9 else f"desk{rng.randrange(DESKS)}"
        return " ".join([START, *(f"{topic} -> {desk}." for topic, desk in sorted(rules.items()))])

    def solved_by(self, seed, instruction):
        rules = rules_in(instruction)
        return all(rules.get(f"topic{topic}") == desk_for(seed, f"topic{topic}") for topic in range(self.topics))


@lru_cache
def desk_for(seed, topic):
    return f"desk{random.Random(f'{seed} {topic}').randrange(DESKS)}"


@lru_cache
def rules_in(text):
    return dict(re.findall(r"(topic\d+) -> (desk\d)", text))


def route(instruction, ticket):
    return rules_in(instruction).get(ticket.split()[-1], "unknown")


TASKS = {
    "6 rules, 20 tickets": Task(6, 20),
    "12 rules, 60 tickets": Task(12, 60),
    "10 rules, some rare": Task(10, 50, skew=1.5),
    "a careless proposer": Task(8, 40, learns=0.5, forgets=0.08),
    "a judge that slips 5%": Task(8, 40, noise=0.05),
}
BUDGETS = (50, 75, 100, 125, 150, 200, 250, 300, 400, 500, 650, 800, 1000, 1300)
