"""Fake models with a known best prompt: each optimiser against random search, and on a metric that is pure noise.

python -m benchmarks.optimizers.planted [SEEDS]

An instruction is a list of settings such as `colour=2`, and each example asks for one of them. The fake proposer
knows no right value. It makes one small change to what it is shown, and guesses everything if it is shown nothing.

The tasks are our own. MIPROv2's is a second, larger one: on the first it could not be told from random search.
"""

import random
import re
import sys
from dataclasses import dataclass

import evenhand
from evenhand import COPROOptimizer, GeneticOptimizer, GEPAOptimizer, MIPROOptimizer, SIMBAOptimizer, optimize, step
from evenhand.core.calls import SKILLS, Provider, Reply
from evenhand.core.text import as_text
from evenhand.jobs.optimize.optimizer import Optimizer, Workload
from evenhand.jobs.optimize.proposals import PURPOSE, proposal_request, proposal_text
from evenhand.judging.judges.model import ModelJudge
from evenhand.llm.gateway import Model

SLOTS = ("colour", "size", "shape", "taste")
VALUES = "1234"


class FakeProvider(Provider):
    vendor, endpoint, hosted = "fake", "memory", False

    def __init__(self, answer, model):
        self.answer, self.model, self.requests = answer, model, []

    def check(self):
        pass

    async def send(self, request):
        self.requests.append(request)
        reply = self.answer(request)
        return reply if isinstance(reply, Reply) else Reply(as_text(reply), self.model)


class FakeModel(ModelJudge):
    """`answer` is a function of the request. It runs in this process, behind the real gateway."""

    def __init__(self, answer, name="model"):
        provider = FakeProvider(answer, name)
        super().__init__(Model(provider.name, dict.fromkeys(SKILLS, provider)))
        self.requests = provider.requests


def settings_in(text):
    return dict(re.findall(r"(\w+)=(\d)", text))


def sections(request, name):
    return re.findall(rf"<{name}>\n(.*?)\n</{name}>", request.messages[-1].content, re.DOTALL)


def proposer(request):
    rng, text = random.Random(request.sample), request.messages[-1].content
    if "general rule" in text:  # Keep the better run's answer, in the first step where the runs part.
        runs = [re.findall(r'(\w+) got "(\w+).*answered "(.*)"', run) for run in sections(request, "example")]
        parted = [good for good, bad in zip(runs[0], runs[-1], strict=True) if good != bad]
        name, slot, value = parted[0] if parted else (*runs[0][-1][:2], rng.choice(VALUES))
        rule = f"{slot}={value}"
        return {"reason": "They part there.", "step": name, "rule": rule} if request.schema else rule
    shown = [settings_in(each) for each in sections(request, "instruction")]
    chosen = {slot: rng.choice(VALUES) for slot in SLOTS} | (shown[-1] if shown else {})
    if "combines" in text:
        chosen |= {slot: value for slot, value in shown[0].items() if rng.random() < 0.5}
    else:
        faults = re.findall(r"The (\w+) is wrong", text)
        chosen[rng.choice(faults or SLOTS)] = rng.choice(VALUES)
    return " ".join(f"{slot}={value}" for slot, value in chosen.items())


def follower(request):
    """It gives the setting that it is asked for. Without one it guesses, but only when it is sampled."""
    if request.purpose == PURPOSE:
        return proposer(request)
    asked = request.messages[-1].content
    if request.purpose == "plan":
        return asked
    guess = random.Random(f"{asked} {request.sample}").choice(VALUES) if request.temperature else "0"
    return settings_in(request.system).get(asked.split()[0], guess)


def examples(seed, count):
    right = dict(zip(SLOTS, random.Random(seed).choices(VALUES, k=len(SLOTS)), strict=True))
    slots = [SLOTS[number % len(SLOTS)] for number in range(count)]
    return [{"input": f"{slot} of item {number}", "output": right[slot]} for number, slot in enumerate(slots)]


async def checked(output, expected, input):
    return (1, "Right.") if output == expected else (0, f"The {input.split()[0]} is wrong.")


def one_step(optimizer, model, metric=checked):
    @optimize(optimizer, metric, model=model)
    async def describe(question: str) -> str:
        return question

    return describe


def two_steps(optimizer, model, metric=checked):
    """The plan is always right. The fault is in `act`."""

    @step
    async def plan(question: str) -> str:
        return question

    @step
    async def act(plan: str) -> str:
        return plan

    @optimize(optimizer, metric, model=model, steps=[plan, act])
    async def agent(question: str) -> str:
        return await act(await plan(question))

    return agent


def a_step_a_slot(optimizer, model):
    """Three steps that each get one setting right or wrong, so that good instructions have to be combined."""

    def asking(slot):
        async def ask(item: str) -> str:
            return f"{slot} of {item}"

        ask.__name__ = slot
        return step(ask)

    steps = [asking(slot) for slot in SLOTS[:3]]

    async def share_right(output, expected):
        return sum(given == right for given, right in zip(output, expected, strict=True)) / len(steps)

    @optimize(optimizer, share_right, model=model, steps=steps)
    async def describe(item: str) -> str:
        return "".join([await each(item) for each in steps])

    return describe


@dataclass
class RandomSearch(Optimizer):
    """Fresh guesses from the same proposer, each scored on all the examples, until it has had `calls` calls."""

    calls: int

    def workload(self, examples, steps):
        return Workload(trials=self.calls, proposals=0)

    async def explore(self, search):
        while search.history[-1].calls < self.calls:
            candidate = search.start
            requests = [proposal_request(search, [], "Guess.") for _ in search.steps]
            texts = await search.propose(requests, proposal_text)
            for name, text in zip(search.steps, texts, strict=True):
                candidate = candidate.with_instruction(name, text)
            await search.evaluate([candidate])


TASKS = {
    "genetic": (lambda seed: GeneticOptimizer(8, 6, 0.7, batch_size=4, seed=seed), one_step),
    "copro": (lambda seed: COPROOptimizer(8, 5, max_demos=0, seed=seed), one_step),
    "mipro": (lambda seed: MIPROOptimizer(8, 45, 0, 0, 1, 45, seed=seed), a_step_a_slot),
    "gepa": (lambda seed: GEPAOptimizer(200, seed=seed), one_step),
    "simba": (lambda seed: SIMBAOptimizer(3, 5, batch_size=4, max_demos=0, seed=seed), two_steps),
}


def race(name, seed):
    """Whether the optimiser found the best prompt, and whether random search did with as many calls."""
    make, build = TASKS[name]
    data = examples(seed, 12)
    if build is a_step_a_slot:
        right = "".join(each["output"] for each in data[:3])
        data = [{"input": each["input"], "output": right} for each in data]

    def solve(optimizer):
        model = FakeModel(follower)
        best = build(optimizer, model).optimize(data[4:], holdout=data[:4], quiet=True)
        return best.score == 1, len(model.requests)

    solved, calls = solve(make(seed))
    return solved, solve(RandomSearch(calls, seed=seed))[0]


NOISY = {
    "genetic": lambda seed: GeneticOptimizer(4, 2, seed=seed),
    "copro": lambda seed: COPROOptimizer(2, 1, seed=seed),
    "mipro": lambda seed: MIPROOptimizer(3, 4, batch_size=4, full_evaluation_every=2, seed=seed),
    "gepa": lambda seed: GEPAOptimizer(150, seed=seed),
    "simba": lambda seed: SIMBAOptimizer(2, 2, batch_size=4, num_samples=2, seed=seed),
}


def on_noise(name, seed):
    """The result of a search in which every score is a coin flip."""
    coin = random.Random(f"{name} {seed}")

    async def flip(output):
        return coin.random() < 0.5

    data = examples(seed, 28)
    return one_step(NOISY[name](seed), FakeModel(follower), flip).optimize(data[:8], holdout=data[8:], quiet=True)


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
    print(f"Of {len(seeds)} seeds:")
    with evenhand.run(cache_enabled=False):
        for name in TASKS:
            solved, by_chance = map(sum, zip(*(race(name, seed) for seed in seeds), strict=True))
            noise = [on_noise(name, seed) for seed in seeds]
            flattered = sum(each.history[-1].score > each.history[0].score for each in noise)
            print(
                f"{name}: solved {solved}, random search {by_chance}. "
                f"On noise the training score rose in {flattered}, and a gain was claimed in {sum(map(bool, noise))}."
            )
