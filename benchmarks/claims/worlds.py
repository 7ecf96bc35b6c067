"""Awkward worlds with a known truth. With no gap, no model has a higher true mean than the first two."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from harness.public_data import DATA, public_rows

ENDLESS = 200_000
EQUAL_WITHIN = 0.005
"""True figures come from `ENDLESS` prompts, so closer ones than this are the same."""


@dataclass(frozen=True)
class Draw:
    """Each array but `group` has a row for each model and a column for each case."""

    scores: np.ndarray
    """What each output deserves, from 0 to 1. A blank deserves 0."""
    group: np.ndarray
    """Each case's prompt. Cases with one prompt rise and fall together."""
    blank: np.ndarray
    failed: np.ndarray
    """The judgment fails, so the score is never seen."""
    absent: np.ndarray
    """The row is not in the file."""
    instructions: int = 0
    """If not 0, the inputs are so many instructions, and each prompt has its own context."""
    trials: int = 0
    """If not 0, each prompt's cases are so many numbered trials."""

    @classmethod
    def of(cls, scores, repeats=1):
        never = np.zeros(scores.shape, dtype=bool)
        return cls(scores.clip(0, 1), np.arange(scores.shape[1]) // repeats, never, never, never)

    def fields(self, place):
        """What a file would say of one case's prompt, as arguments for a `Case`."""
        group = int(self.group[place])
        fields = {"input": f"q{group}"}
        if self.instructions:
            fields = {"input": f"Instruction {group % self.instructions}", "context": f"Text {group}"}
        return fields | {"trial": place % self.trials} if self.trials else fields

    @property
    def seen(self):
        """The scores, with NaN where the judgment failed or the row is absent."""
        return np.where(self.failed | self.absent, np.nan, self.scores)


@dataclass(frozen=True)
class Truth:
    """Over endless prompts, with every row present and judged."""

    means: np.ndarray
    wins: np.ndarray
    """How often the row's score is above the column's, with a tie as half."""

    @property
    def win_rates(self):
        return self.wins.sum(axis=1) / (len(self.wins) - 1)


@dataclass(frozen=True)
class World:
    name: str
    make: Callable
    prompts: int = 40
    field: int = 3
    """How many models make it awkward for a ranking."""

    def draw(self, rng, models=2, gap=0.0, prompts=None):
        """`gap` is about how far the last model's mean lies above the others'. `truth` has it exactly."""
        return self.make(rng, np.eye(models)[-1][:, None] * gap, prompts or self.prompts)

    def truth(self, models=2, gap=0.0):
        return _truth(self, models, gap)


@cache
def _truth(world, models, gap):
    scores = world.draw(np.random.default_rng(0), models, gap, ENDLESS).scores
    wins = np.array([(1 + np.sign(own - scores).mean(axis=1)) / 2 for own in scores])
    return Truth(scores.mean(axis=1), wins * (1 - np.eye(models)))


def _quality(rng, lift, prompts):
    """How easy each prompt is, and how well each model does on it."""
    ease = rng.normal(0, 0.15, prompts)
    return ease, 0.6 + lift + ease + rng.normal(0, 0.12, (len(lift), prompts))


def tidy(rng, lift, prompts):
    return Draw.of(_quality(rng, lift, prompts)[1])


def shared_prompts(rng, lift, prompts):
    """Five cases a prompt, which differ far less than prompts do."""
    quality = _quality(rng, lift, prompts)[1].repeat(5, axis=1)
    return Draw.of(quality + rng.normal(0, 0.04, quality.shape), repeats=5)


def shared_instruction(rng, lift, prompts):
    """Every input is the same, as in "Summarise this", and only the contexts differ."""
    return replace(tidy(rng, lift, prompts), instructions=1)


def few_instructions(rng, lift, prompts):
    """Three instructions, each of which is easier or harder for every model, on many texts."""
    quality = _quality(rng, lift, prompts)[1] + 0.1 * (np.arange(prompts) % 3 - 1)
    return replace(Draw.of(quality), instructions=3)


def trials(rng, lift, prompts):
    """Four trials that pass or fail. Each model nearly always solves some prompts, and nearly never others."""
    chance = (0.5 + 1.6 * lift + 3 * (_quality(rng, 0 * lift, prompts)[1] - 0.6)).clip(0.02, 0.98)
    passed = rng.random((len(lift), 4 * prompts)) < chance.repeat(4, axis=1)
    return replace(Draw.of(passed.astype(float), repeats=4), trials=4)


def skewed_margins(rng, lift, prompts):
    """A bold model is a little ahead of a steady one on 5 prompts in 6, and last on the sixth. Others trail.

    Their means are equal and, among six models, so are their win rates.
    """
    scores = rng.uniform(0.2, 0.6, (len(lift), prompts))
    scores[:2] = np.array([np.full(prompts, 0.75), 0.9 * (rng.random(prompts) < 5 / 6)])[: len(lift)]
    return Draw.of(scores + lift)


def many_ties(rng, lift, prompts):
    """A scale of three points, on which most outputs get the top one."""
    return Draw.of(np.round(2 * (_quality(rng, lift, prompts)[1] + 0.3)) / 2)


def pass_or_fail(rng, lift, prompts):
    return Draw.of((rng.random((len(lift), prompts)) < _quality(rng, lift, prompts)[1] + 0.2).astype(float))


def uneven_schedule(rng, lift, prompts):
    """The first two models are equal, but one mostly meets the weakest, and the other seldom does."""
    models = len(lift)
    behind = 0.1 * (np.arange(models) - 1).clip(0)[:, None]
    draw = tidy(rng, lift - behind, prompts)
    half = rng.random(prompts) < 0.5
    away = np.where(np.isin(np.arange(models), (0, max(models - 1, 2)))[:, None], half, ~half)
    return replace(draw, absent=away & (rng.random(away.shape) < 0.7))


def hard_blanks(rng, lift, prompts):
    """About one output in six is blank, mostly on the hardest prompts."""
    ease, quality = _quality(rng, lift, prompts)
    blank = ease + rng.normal(0, 0.08, quality.shape) < -0.16
    return replace(Draw.of(np.where(blank, 0, quality)), blank=blank)


def hard_failures(rng, lift, prompts):
    """The judge fails on the worst outputs of the second model, and on few of the others'."""
    draw = tidy(rng, lift, prompts)
    rate = np.where(np.arange(len(lift)) == min(1, len(lift) - 1), 0.9, 0.1)[:, None]
    return replace(draw, failed=(draw.scores < 0.33) & (rng.random(draw.scores.shape) < rate))


@cache
def _stories():
    """People's mean rating of coherence, with a row for each prompt and a column for each system."""
    rows = sorted(public_rows("hanna/scores.jsonl"), key=lambda row: row["prompt_id"])
    return (np.array([np.mean(row["human"]["coherence"]) for row in rows]).reshape(96, -1) - 1) / 4


def hanna(rng, lift, prompts):
    """Real ratings. On each prompt drawn, the systems' stories are dealt to the models at random."""
    stories = rng.permuted(_stories()[rng.integers(96, size=prompts)], axis=1)
    return Draw.of(stories[:, : len(lift)].T + lift)


WORLDS = [
    World("tidy", tidy),
    World("shared prompts", shared_prompts, prompts=12),
    World("shared instruction", shared_instruction),
    World("few instructions", few_instructions, prompts=45),
    World("trials", trials, prompts=25),
    World("skewed margins", skewed_margins, field=6),
    World("many ties", many_ties),
    World("uneven schedule", uneven_schedule, prompts=60, field=4),
    World("hard blanks", hard_blanks),
    World("hard failures", hard_failures, prompts=100),
    World("pass or fail", pass_or_fail),
    World("tiny", tidy, prompts=6),
    *([World("hanna", hanna, prompts=30)] if (DATA / "hanna").exists() else []),
]
