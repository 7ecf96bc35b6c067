"""`significant`, intervals and ranges of ranks: plain, by slice, at equal length and with labels. None truly leads."""

import asyncio
import math

import numpy as np

from benchmarks.claims.runner import Trial
from benchmarks.claims.worlds import EQUAL_WITHIN
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.bradley_terry import field_rates, fit
from evenhand.evidence.label_correction import DrawnLabels
from evenhand.jobs.answers import ModelAnswers
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.job import analyse_answers
from evenhand.judging.judges.base import Judge
from evenhand.judging.results.pairs import ComparedPair, Comparison, Winner

SLICES = 3
LABELLED = 0.3
CONTEXT = AnalysisContext(min_coverage=0.95)


class Knowing(Judge):
    """It prefers the output that deserves more, after adding `bias` to the first model's."""

    name = "knowing"

    def __init__(self, bias=0.0):
        self.bias = bias

    async def decide(self, question, sample=0):
        a, b = question.pair.a, question.pair.b
        if a.metadata["fails"] or b.metadata["fails"]:
            return Comparison(winner=None, share=None, reason="", error="It failed.", cost=0.0, judge=self.name)
        lead = a.metadata["deserves"] + self.bias * (a.model == "0") - b.metadata["deserves"]
        winner = Winner.A if lead > 0 else Winner.B if lead < 0 else Winner.TIE
        return Comparison(winner=winner, share=winner.share, reason="", error=None, cost=0.0, judge=self.name)


def rows(draw, rng):
    """An output's length has nothing to do with its worth."""
    for model, place in np.argwhere(~draw.absent).tolist():
        group = int(draw.group[place])
        own_context = {} if draw.trials else {"context": f"c{place}"}  # A model answers each prompt only once.
        yield {
            **own_context,
            **draw.fields(place),
            "model": str(model),
            "output": "" if draw.blank[model, place] else str(model) * rng.integers(20, 80),
            "deserves": float(draw.scores[model, place]),
            "fails": bool(draw.failed[model, place]),
            "part": group % SLICES,
        }


def judged(world, rng, bias=0.0, by=()):
    """The answers and their pairs, made here because reading and recording rows would take most of the time."""
    prompts = {}
    for number, row in enumerate(rows(world.draw(rng, world.field), rng)):
        fields = {name: row.get(name) for name in ("output", "input", "context", "model", "trial")}
        case = Case(**fields, id=number, metadata=row)
        prompts.setdefault(case.prompt_and_trial, {})[case.model] = case
    shared = {prompt: each for prompt, each in prompts.items() if len(each) > 1}
    alone = [each for each in prompts.values() if len(each) == 1]
    answers = ModelAnswers("", tuple(map(str, range(world.field))), shared, Slicer(by, ""), alone=alone)

    async def judge_all(judge=Knowing(bias)):  # noqa: B008
        return [ComparedPair(pair, await judge.decide_pair(pair)) for pair in answers.pairs()]

    return answers, asyncio.run(judge_all())


def covered(world, ratings):
    """Ratings have a mean of 1000 over the models that have one."""
    strengths = fit(world.truth(world.field).wins)
    truth = 1000 + 400 / math.log(10) * (strengths - strengths[list(map(int, ratings))].mean())
    return [each["low"] <= truth[int(model)] <= each["high"] for model, each in ratings.items()]


def rank(world, rng):
    found = analyse_answers(*judged(world, rng), CONTEXT)
    return Trial(found.significant, covered(world, found.ratings))


def rank_ranges(world, rng):
    """A model that is truly level with others must have all their ranks in its range."""
    ranges = analyse_answers(*judged(world, rng), CONTEXT).rank_ranges
    rates = world.truth(world.field).win_rates
    leads = rates[:, None] - rates > EQUAL_WITHIN
    best, worst = 1 + leads.sum(axis=0), world.field - leads.sum(axis=1)
    held = [each["best"] <= best[int(model)] and worst[int(model)] <= each["worst"] for model, each in ranges.items()]
    return Trial(covered=held)


def rank_slices(world, rng):
    found = [each.figures for each in analyse_answers(*judged(world, rng, by=["part"]), CONTEXT).slices]
    whole = [each for each in found if len(each.ratings) == world.field]
    return Trial(
        any(each.significant for each in found), [held for each in whole for held in covered(world, each.ratings)]
    )


def rank_length(world, rng):
    """The ratings' intervals count as one, beside that of what a doubling is worth, which is nothing."""
    if not (found := analyse_answers(*judged(world, rng), CONTEXT, "length").length_control):
        return Trial()
    effect = found["points_per_doubling"]
    return Trial(covered=[np.mean(covered(world, found["ratings"])), effect["low"] <= 0 <= effect["high"]])


def rank_labels(world, rng):
    """The judge favours one of the two leaders."""
    answers, pairs = judged(world, rng, bias=0.2)
    sides = np.array([each.pair.models for each in pairs], dtype=int)
    people = np.array(
        [(1 + np.sign(each.pair.a.metadata["deserves"] - each.pair.b.metadata["deserves"])) / 2 for each in pairs]
    )
    labels = np.where(rng.permutation(len(pairs)) < LABELLED * len(pairs), people, np.nan)
    found = analyse_answers(answers, pairs, CONTEXT, labels=DrawnLabels(labels, np.zeros(len(labels), dtype=bool)))
    wins = np.zeros((world.field, world.field))
    np.add.at(wins, tuple(sides.T), people)
    np.add.at(wins, tuple(sides.T[::-1]), 1 - people)
    truth, corrected = field_rates(wins), found.corrected or {}
    held = [each["low"] - 1e-9 <= truth[int(model)] <= each["high"] + 1e-9 for model, each in corrected.items()]
    return Trial(found.significant, held)


rank.share = 0.5
rank_ranges.share = rank_slices.share = rank_length.share = rank_labels.share = 0.2
CLAIMS = {
    "rank": rank,
    "rank ranges": rank_ranges,
    "rank slices": rank_slices,
    "rank length": rank_length,
    "rank labels": rank_labels,
}
