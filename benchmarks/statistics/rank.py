"""Do ranking's intervals and `significant` keep their promises? Seeded simulation, with no judge.

python -m benchmarks.statistics.rank [coverage] [significance] [adaptive] [length] [arena] [ranks]
"""

import sys
from dataclasses import replace

import numpy as np

from evenhand.evidence.bradley_terry import Votes, fit
from evenhand.evidence.covariate import fit_with
from evenhand.evidence.resampling import Prompts, close_rivals, strength_intervals
from evenhand.evidence.sequential import LEVEL_AFTER, Race
from evenhand.jobs.rank.analysis import analyse_votes
from evenhand.jobs.rank.context import AnalysisContext


def win_chance(margin):
    return 1 / (1 + np.exp(-margin))


def simulate(rng, strengths, prompts, effect=1.0, repeats=1, kept=1.0):
    """A round robin in which each model is better or worse on each prompt, by a normal `effect`."""
    quality = strengths + rng.normal(0, effect, (prompts, len(strengths)))
    left, right = np.triu_indices(len(strengths), 1)
    prompt = np.repeat(np.arange(prompts), len(left) * repeats)
    first, second = np.tile(left, prompts * repeats), np.tile(right, prompts * repeats)
    share = rng.random(len(prompt)) < win_chance(quality[prompt, first] - quality[prompt, second])
    keep = rng.random(len(prompt)) < np.broadcast_to(kept, strengths.shape)[first]
    return Votes(len(strengths), first[keep], second[keep], share[keep].astype(float), prompt[keep])


def mean_chance(margins, effect=1.0):
    """Over endless prompts."""
    noise, weights = np.polynomial.hermite_e.hermegauss(41)
    return win_chance(margins[..., None] + noise * effect * np.sqrt(2)) @ weights / weights.sum()


def population(strengths, effect=1.0):
    """The strengths that endless prompts would give. Prompt effects pull them towards each other."""
    return fit(mean_chance(strengths[:, None] - strengths, effect) * (1 - np.eye(len(strengths))))


def coverage(models, prompts, runs, effect=1.0, repeats=1):
    rng = np.random.default_rng(0)
    strengths = np.linspace(-1, 1, models)
    truth, covered = population(strengths, effect), []
    for seed in range(runs):
        votes = simulate(rng, strengths, prompts, effect, repeats)
        low, high = strength_intervals(Prompts(votes), fit(votes.table()), seed)
        covered.append((low <= truth) & (truth <= high))
    return np.mean(covered)


def significant(strengths, prompts, runs, **design):
    rng = np.random.default_rng(0)
    count = 0
    for seed in range(runs):
        votes = simulate(rng, strengths, prompts, **design)
        count += not close_rivals(Prompts(votes), int(fit(votes.table()).argmax()), seed)
    return count / runs


def race_once(rng, strengths, prompts, seed, effect=0.5):
    """The leader, whether it is significant, and the share of a round robin used."""
    models, race, judged = len(strengths), Race(len(strengths), seed), []
    quality = strengths + rng.normal(0, effect, (prompts, models))

    def play(matches):
        prompt, first, second = np.array([(at, *pair) for at, pair in matches], int).reshape(-1, 3).T
        shares = rng.binomial(2, win_chance(quality[prompt, first] - quality[prompt, second])) / 2
        judged.append((first, second, shares, prompt))
        return shares

    for start in range(0, prompts, race.prompts_at_once):
        batch = range(start, min(prompts, start + race.prompts_at_once))
        for at, pairs in [(at, race.schedule(range(models))) for at in batch]:
            race.record(zip(pairs, play([(at, pair) for pair in pairs]), strict=True))
        if race.settled:
            break
    play(race.fill())
    votes = Votes(models, *map(np.concatenate, zip(*judged, strict=True)))
    leader = race.running[fit(votes.table())[race.running].argmax()]
    close = close_rivals(Prompts(votes), leader, seed, among=race.running, level=LEVEL_AFTER)
    return leader, not close, len(votes.share) / (prompts * models * (models - 1) / 2)


def races(strengths, prompts, runs, effect=0.5):
    """How often the last model is named and the lead is significant, and the share of a round robin used."""
    rng = np.random.default_rng(0)
    leaders, significant, calls = np.array([race_once(rng, strengths, prompts, seed, effect) for seed in range(runs)]).T
    return np.mean(leaders == len(strengths) - 1), significant.mean(), calls.mean()


def wordy_votes(rng, strengths, wordiness, prompts, effect):
    """Votes from a judge that adds `effect` to the log-odds for each doubling of length."""
    votes = simulate(rng, strengths, prompts)
    length = wordiness + rng.normal(0, 0.7, (prompts, len(strengths)))
    advantage = length[votes.prompt, votes.first] - length[votes.prompt, votes.second]
    quality = strengths + rng.normal(0, 0.5, length.shape)
    margin = quality[votes.prompt, votes.first] - quality[votes.prompt, votes.second] + effect * advantage
    share = (rng.random(len(margin)) < win_chance(margin)).astype(float)
    return Votes(votes.models, votes.first, votes.second, share, votes.prompt), advantage


def arena_coverage(rng, models, count=100_000):
    """On an uneven schedule, with five votes a prompt that share a pair of models and how each did on that prompt."""
    strengths, popularity = rng.normal(0, 1, models), 10 ** rng.random(models)
    first, second = rng.choice(models, (2, count // 5), p=popularity / popularity.sum())
    margin = strengths[first] - strengths[second]
    prompt = np.flatnonzero(first != second).repeat(5)
    chance = win_chance(margin + rng.normal(0, np.sqrt(2), len(margin)))[prompt]
    votes = Votes(models, first[prompt], second[prompt], 1.0 * (rng.random(len(prompt)) < chance), prompt)
    truth = fit(replace(votes, share=mean_chance(margin)[prompt]).table())
    low, high = strength_intervals(Prompts(votes), fit(votes.table()))
    return (low <= truth) & (truth <= high)


def report_arena():
    print("Coverage of 95% intervals (target 92 to 98%), with 100,000 votes")
    rng = np.random.default_rng(0)
    for models in (200, 500):
        print(f"  {models} models: {np.mean([arena_coverage(rng, models) for _ in range(2000 // models)]):.1%}")


def report_ranks():
    print("Ranges that hold the true rank, of every model and of the leader, with 59 models on 13 prompts")
    rng, names = np.random.default_rng(0), [str(number) for number in range(59)]
    for points in (1, 200, 600):
        strengths, held = np.linspace(points * np.log(10) / 400, 0, len(names)), []
        for _ in range(100):
            found = analyse_votes(names, simulate(rng, strengths, 13, kept=0.1), AnalysisContext(min_coverage=0.95))
            held.append([each["best"] <= int(name) + 1 <= each["worst"] for name, each in found.rank_ranges.items()])
        print(
            f"  {points:3} points from first to last: {np.mean(held):.1%}, {np.mean(held, axis=0)[0]:.0%}", flush=True
        )


def report_coverage():
    counts = (5, 8, 13, 40, 200)
    print(f"Coverage of 95% intervals (target 92 to 98%), with {counts} prompts")
    for models, repeats in ((2, 1), (2, 20), (3, 1), (3, 2), (5, 1), (5, 20), (10, 1)):
        found = [coverage(models, prompts, 3000 // models, repeats=repeats) for prompts in counts]
        print(f"  {models:2} models, {repeats:2} votes a pair:", *(f"{each:6.1%}" for each in found))


def report_significance():
    counts = (5, 8, 13, 40)
    print(f"Significant among equal leaders (target 6% at most), with {counts} prompts")
    fields = {
        "2 equal": (np.zeros(2), {"repeats": 5}),
        "3 equal": (np.zeros(3), {"repeats": 2}),
        "10 equal": (np.zeros(10), {}),
        "2 equal, 3 far behind": (np.array([0, 0, -4, -4, -4.0]), {"repeats": 5}),
        "the same, uneven": (
            np.array([0, 0, -4, -4, -4.0]),
            {"repeats": 10, "kept": np.array([0.3, 1, 1, 1, 1])},
        ),
    }
    for name, (strengths, design) in fields.items():
        print(f"  {name:22}", *(f"{significant(strengths, each, 2000, **design):6.1%}" for each in counts))


def report_adaptive():
    print("Races on 500 prompts (targets: best found 95%, calls 5%, significant among equals 6%)")
    fields = {
        "20 models, 35 points apart": np.arange(20) * 0.2,
        "20 models, 17 points apart": np.arange(20) * 0.1,
        "one 87 points over 19 equal": np.eye(20)[-1] * 0.5,
        "20 equal": np.zeros(20),
    }
    for name, strengths in fields.items():
        found, clear, calls = races(strengths, 500, 200)
        print(f"  {name:28} last model named {found:6.1%}, significant {clear:6.1%}, calls {calls:6.1%}")
    for strengths, prompts in ((np.zeros(2), 500), (np.array([0, 0, 0, 1, 1]), 200)):
        _, clear, _ = races(strengths, prompts, 1000)
        print(f"  2 equal leaders of {len(strengths)}, {prompts} prompts: significant {clear:6.1%}")


def report_length():
    print("Coverage of 95% intervals with length controlled, 5 models")
    rng = np.random.default_rng(0)
    strengths, wordiness = np.linspace(-1, 1, 5), np.linspace(1, -1, 5)
    truth = fit_with(*wordy_votes(rng, strengths, wordiness, 100_000, 1.0)).strengths
    for prompts in (5, 13, 40, 200):
        fits = [fit_with(*wordy_votes(rng, strengths, wordiness, prompts, 1.0)) for _ in range(500)]
        print(f"  {prompts:3} prompts: {np.mean([abs(f.strengths - truth) <= f.margins for f in fits]):.1%}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("coverage", "significance", "adaptive", "length", "arena", "ranks"):
        globals()[f"report_{part}"]()
