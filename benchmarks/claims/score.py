"""The intervals of `score`: for each model, for each slice, and as labels correct them."""

import numpy as np

from benchmarks.claims.runner import Trial, holds
from evenhand.data.case import Case
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.label_correction import DrawnLabels
from evenhand.jobs.score.corrected import Correction, JudgedRow
from evenhand.jobs.score.result import ScoresTally
from evenhand.judging.results.scores import Result, ScoredCase

MODELS = 2
LABELLED = 0.3


def items(draw, scores):
    for model, place in np.argwhere(~draw.absent).tolist():
        group, score = int(draw.group[place]), None if draw.failed[model, place] else float(scores[model, place])
        output = "" if draw.blank[model, place] else "text"
        case = Case(output, id=place, model=str(model), metadata={"half": group % 2}, **draw.fields(place))
        result = Result(
            score=score,
            passed=score and score > 0.7,
            reason="",
            error=None,
            cost=0.0,
            metric="m",
            metric_version="1",
            judge="j",
            threshold=0.7,
        )
        yield ScoredCase(case, result)


def score(world, rng):
    draw, truth = world.draw(rng, MODELS), world.truth(MODELS).means
    found = ScoresTally(0.95, items(draw, draw.scores), Slicer(["half"], "")).scores(())
    means = [
        (int(model), own["m"].mean) for each in (found, found.slices[0].figures) for model, own in each.models.items()
    ]
    return Trial(covered=[holds(mean, truth[model]) for model, mean in means if mean])


def score_labels(world, rng):
    """The judge is noisy and lenient. To call a random sample a chosen one is a false claim."""
    draw = world.draw(rng, MODELS)
    judged = np.where(draw.blank, 0, draw.scores + rng.normal(0.15, 0.1, draw.scores.shape)).clip(0, 1)
    people = draw.scores[~draw.absent]
    labels = np.where(rng.permutation(len(people)) < LABELLED * len(people), people, np.nan)
    drawn = DrawnLabels(labels, skipped=np.zeros(len(labels), dtype=bool))
    found = Correction.of(drawn, list(map(JudgedRow.of, items(draw, judged))), pass_fail=False)
    truths = {str(model): draw.scores[model][~draw.absent[model]].mean() for model in range(MODELS)}
    figures = [(found.overall, people.mean()), *((each, truths[model]) for model, each in found.models.items())]
    return Trial(found.overall is None, [holds(each.interval, truth) for each, truth in figures if each])


CLAIMS = {"score": score, "score labels": score_labels}
