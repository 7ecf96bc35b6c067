"""The intervals of `audit` for a noisy judge, and its praise when no judge reads the answers."""

from functools import cache

import numpy as np

from benchmarks.claims.runner import Trial, holds
from evenhand.data.case import Case, Pair
from evenhand.data.cases.slices import Slicer
from evenhand.evidence.agreement import cohen_kappa, spearman
from evenhand.evidence.raters import RaterLabels
from evenhand.evidence.units import find_units
from evenhand.jobs.labels.ratings import Ratings
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.item_labels import ItemLabels
from evenhand.jobs.trust.audit.item_results import measure_checklist
from evenhand.jobs.trust.audit.measures import measure
from evenhand.jobs.trust.audit.recommendation import recommend
from evenhand.jobs.trust.audit.verdicts import Verdicts

PASS_MARK = 0.65
ITEM_MARKS = (0.4, 0.8)


def labels_and_rounds(draw, rng, pairs, noise=0.15):
    """Pairs are between the two models, and scores are the second's."""
    failed = (draw.failed | draw.absent)[1]
    if pairs:
        lead = draw.scores[0] - draw.scores[1]
        labels, rounds = (1 + np.sign(lead)) / 2, 1.0 * (lead[:, None] + rng.normal(0, noise, (len(lead), 2)) > 0)
    else:
        labels = draw.scores[1]
        rounds = (labels + rng.normal(0, noise, len(labels))).clip(0, 1)[:, None]
    rounds[failed] = np.nan
    return labels, rounds


def labelled(draw, labels, pairs):
    cases = [Case(f"output {place}", id=place, **draw.fields(place)) for place in range(len(labels))]
    items = [Pair(case, case) for case in cases] if pairs else cases
    ratings = Ratings(name="", kind="pair" if pairs else "scale", cases=())
    return LabelledCases("", [case.output for case in cases], items, labels, ratings, [], Slicer((), ""))


def item_labels(covered, units):
    """One rater's labels, from a table with a row for each case and a column for each item."""
    cases, items = np.indices(covered.shape).reshape(2, -1)
    names = list(map(str, items))
    labels = RaterLabels.of([(at, 0, label) for at, label in enumerate(covered.ravel())], covered.size, nominal=True)
    return ItemLabels(cases=cases, ids=names, names=names, labels=labels, units=units)


def verdicts(name, rounds):
    found = Verdicts.blank(name, len(rounds), rounds.shape[1] == 2, PASS_MARK)
    found.rounds, found.final, found.flipped = rounds, rounds.mean(axis=1), np.ptp(rounds, axis=1) > 0
    found.asked[:] = True
    return found


@cache
def truth(world, pairs):
    rng = np.random.default_rng(0)
    labels, rounds = labels_and_rounds(world.draw(rng, prompts=20_000), rng, pairs)
    scored = np.isfinite(rounds[:, 0])
    if pairs:
        return {
            "accuracy": np.mean(rounds == labels[:, None]),
            "consistency": np.mean(rounds[scored, 0] == rounds[scored, 1]),
            "kappa": cohen_kappa(rounds[:, 0], labels),
        }
    passed, good = rounds[scored, 0] >= PASS_MARK, labels[scored] >= PASS_MARK
    return {
        "accuracy": np.mean(passed == good),
        "bad_passed": passed[~good].mean(),
        "good_failed": 1 - passed[good].mean(),
        "kappa": cohen_kappa(1.0 * passed, 1.0 * good),
        "rank_correlation": spearman(rounds[:, 0], labels),
    }


def figures(pairs):
    def claim(world, rng):
        draw = world.draw(rng)
        labels, rounds = labels_and_rounds(draw, rng, pairs)
        found = measure(verdicts("noisy", rounds), labelled(draw, labels, pairs), PASS_MARK)
        given = [(getattr(found, name), true) for name, true in truth(world, pairs).items()]
        return Trial(covered=[holds(interval, true) for interval, true in given if interval])

    claim.share = 0.3
    return claim


def advice(world, rng):
    """One judge guesses, and one always picks the first slot or passes everything."""
    draw, pairs = world.draw(rng), rng.random() < 0.5
    labels, guesses = labels_and_rounds(draw, rng, pairs, noise=1000)
    constant = np.broadcast_to([1.0, 0.0][: 1 + pairs], guesses.shape)
    judges = [verdicts("guessing", guesses), verdicts("constant", constant)]
    best = recommend(judges, labelled(draw, labels, pairs), PASS_MARK, among=["guessing", "constant"]).best
    return Trial(bool(best and best.useful))


def items(world, rng):
    """An output covers each item whose mark it reaches. Three judges err as often as the commonest answer does."""
    draw = world.draw(rng)
    covered = 1.0 * (draw.scores[1][:, None] >= ITEM_MARKS)
    answers = {}
    for judge in "abc":
        # A judge's luck is shared by the cases of one prompt.
        wrong = rng.random((draw.group.max() + 1, len(ITEM_MARKS)))[draw.group] < constant_errors(world)
        answers[judge] = np.where((draw.failed | draw.absent)[1][:, None], np.nan, np.abs(covered - wrong))
    units = find_units(Case(id=place, **draw.fields(place)) for place in range(len(covered)))
    found = measure_checklist(
        item_labels(covered, units.numbers()), {judge: own.ravel() for judge, own in answers.items()}
    )
    return Trial(any(each.finding == "better" for each in found), [holds(each.gain, 0) for each in found if each.gain])


@cache
def constant_errors(world):
    shares = (world.draw(np.random.default_rng(0), prompts=20_000).scores[1][:, None] >= ITEM_MARKS).mean(axis=0)
    return np.minimum(shares, 1 - shares)


advice.share = 0.05
items.share = 0.2
CLAIMS = {"audit scores": figures(False), "audit pairs": figures(True), "audit advice": advice, "audit items": items}
