"""Rankings on vicuna80's recorded verdicts: the power of `--adaptive`, and what refusing does under `--control length`.

python -m benchmarks.statistics.rank_vicuna [RUNS]
"""

import sys
import tempfile
import warnings
from collections import defaultdict

import numpy as np

import evenhand
from harness.public_data import public_rows

REFUSAL = "I cannot help, sorry"


def recorded(rater):
    return [row for row in public_rows("vicuna80/comparisons.jsonl") if row["rater"] == rater]


def replayed(rater):
    """Return the models, and a judge that gives the recorded verdicts. An answer is the name of its model."""
    slots = {(row["prompt_id"], row["model_a"], row["model_b"]): row["winner"] for row in recorded(rater)}
    models = sorted({model for _, model, _ in slots})

    async def judge(question, first, second):
        return slots[int(question.split()[0]), first, second]

    return models, judge


def calls_to_find_the_leader(rater, runs):
    """The mean share of the calls that `--adaptive` takes. The stakes were chosen on seeds under 100."""
    models, judge = replayed(rater)
    rows = [{"prompt": str(prompt), "model": model, "output": model} for prompt in range(1, 81) for model in models]
    full = evenhand.rank_models(rows, judge)
    races = [evenhand.rank_models(rows, judge, adaptive=True, seed=1000 + seed) for seed in range(runs)]
    found = np.mean([race.significant and race.best_model == full.best_model for race in races])
    return np.mean([race.total_comparisons for race in races]) / full.total_comparisons, found


def power(rater, runs):
    """Each run draws 80 prompts with replacement."""
    models, judge = replayed(rater)
    rng, found = np.random.default_rng(0), []
    for seed in range(runs):
        prompts = [f"{prompt} as number {place}" for place, prompt in enumerate(rng.integers(1, 81, 80))]
        rows = [{"prompt": prompt, "model": model, "output": model} for prompt in prompts for model in models]
        full, adaptive = (evenhand.rank_models(rows, judge, adaptive=each, seed=seed) for each in (False, True))
        found.append((full.significant, adaptive.significant, adaptive.total_comparisons / full.total_comparisons))
    return np.mean(found, axis=0)


def refusing(rater, model, count):
    """The ratings at equal length, once the model's worst answers are refusals that lose.

    A model that refuses most prompts has none.
    """
    lengths = {(row["prompt_id"], row["model"]): len(row["output"]) for row in public_rows("vicuna80/outputs.jsonl")}
    votes, won = recorded(rater), defaultdict(float)
    for row in votes:
        for side in (side for side in "ab" if row[f"model_{side}"] == model):
            won[row["prompt_id"]] += (row["winner"] == side) + (row["winner"] == "tie") / 2
    refused = sorted(won, key=won.get)[:count]
    for row in votes:
        for side, other in ("ab", "ba"):
            row[f"length_{side}"] = lengths[row["prompt_id"], row[f"model_{side}"]]
            if row[f"model_{side}"] == model and row["prompt_id"] in refused:
                row |= {f"length_{side}": len(REFUSAL), "winner": other}
    ratings = evenhand.rank_votes(votes, control="length").length_control["ratings"]
    return {name: each["rating"] for name, each in ratings.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    with tempfile.TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
        counts = (0, 1, 2, 5, 10, 20, 30, 40, 70, 76, 80)
        # The rule for refusals was chosen on GPT-4's votes, so the other raters' are reported.
        raters = sorted({row["rater"] for row in public_rows("vicuna80/comparisons.jsonl")} - {"gpt-4"})
        print(f"The most that a model's rating at equal length rises, over {counts} of 80 answers refused")
        for rater in raters:
            models = sorted({row["model_a"] for row in recorded(rater)})
            found = [[refusing(rater, model, count).get(model, np.nan) for count in counts] for model in models]
            ratings = np.array(found)
            unrated = [
                count for count, is_unrated in zip(counts, np.isnan(ratings).all(axis=0), strict=True) if is_unrated
            ]
            step = np.nanmax(np.diff(ratings))
            print(f"  by {rater}'s votes: {step:+.1f} points in a step, and none is rated at {unrated}", flush=True)
        for rater in ("gpt-4", "gpt-3.5"):
            calls, found = calls_to_find_the_leader(rater, runs)
            print(f"{rater}'s votes: --adaptive finds the leader in {found:.0%} of runs, with {calls:.1%} of the calls")
        full, adaptive, calls = power("gpt-3.5", runs)
        print(f"gpt-3.5's votes, {runs} runs: the full ranking is significant in {full:.1%}", end=", ")
        print(f"and --adaptive in {adaptive:.1%} with {calls:.0%} of the calls")
