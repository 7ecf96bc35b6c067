"""A fitted cascade's promise, corrected mean and saving, on recorded verdicts and simulated judges.

It calls the job's own cut and correction on arrays of scores, as a thousand whole jobs would take too long.

Run: python -m benchmarks.trust.cascade
"""

from collections import defaultdict

import numpy as np

from evenhand.evidence.cascade_correction import NO_CORRECTION, CascadeCorrection
from evenhand.evidence.cascade_cut import SamplePlan, vouched_for
from evenhand.evidence.intervals import mean_interval
from evenhand.evidence.observations import Mark
from harness.public_data import public_rows

AGREEMENT, CHEAP_PRICE, PASS_MARK = 0.95, 0.01, 0.5


def one_run(cheap, strong, plan, rng, slices=1):
    """Return whether the promise failed, whether each interval covered, each mean's error and the share saved."""
    sample = set(rng.choice(len(cheap), plan.size, replace=False).tolist())
    order = np.lexsort((rng.random(len(cheap)), -cheap))
    passes = order[cheap[order] >= PASS_MARK].tolist()
    agrees = {row: strong[row] >= PASS_MARK for row in sample}
    trusted = plan.above_cut(passes, agrees)
    if slices > 1:
        trusted = vouched_for(trusted, sample, {row: [row % slices] for row in trusted})
    unchecked, checked = [row for row in trusted if row not in sample], [row for row in trusted if row in sample]
    marks = [Mark(cheap[row], is_unchecked=True) for row in unchecked]
    marks += [Mark(strong[row], cheap_score=cheap[row], stands_for=len(unchecked) / len(checked)) for row in checked]
    scores = strong.copy()
    scores[unchecked] = cheap[unchecked]
    correction = CascadeCorrection.of(marks, len(scores)) or NO_CORRECTION
    mean, truth = correction.applied_to(mean_interval(scores)), strong.mean()
    return {
        "promise failed": (strong[unchecked] < PASS_MARK).sum() > plan.allowed,
        "covered": mean.low <= truth <= mean.high,
        "by the correction alone": -correction.below - 1e-9 <= truth - mean.estimate <= correction.above + 1e-9,
        "bias": mean.estimate - truth,
        "uncorrected": scores.mean() - truth,
        "saved": len(unchecked) / len(scores) - CHEAP_PRICE,
    }


def measure(draw, rows, runs, slices=1):
    """Return the means of `one_run`. `draw(rng, rows)` gives the cheap judge's scores and the strong one's."""
    rng, plan = np.random.default_rng(0), SamplePlan.of(rows, AGREEMENT)
    found = [one_run(*draw(rng, rows), plan, rng, slices) for _ in range(runs)]
    return {name: float(np.mean([each[name] for each in found])) for name in found[0]}


def simulated(agrees, failing=0.1, *, is_informative=True):
    """A cheap judge that errs at one rate on passes and failures. If informative, it is less sure when it errs."""

    def draw(rng, rows):
        passes, is_right = rng.random(rows) >= failing, rng.random(rows) < agrees
        sureness = np.where(is_right, rng.beta(3, 1, rows), rng.beta(1, 2, rows)) if is_informative else 1
        return 0.5 + np.where(passes == is_right, 0.5, -0.5) * sureness, passes.astype(float)

    return draw


def too_lenient(rng, rows):
    """The worst case for the promise: the cheap judge passes everything, and is as sure where it is wrong."""
    return np.ones(rows), (np.arange(rows) >= rows // 10).astype(float)


def rarely_wrong(rng, rows):
    """The cheap judge passes everything, and 3% of the rows fail, which is within the promise."""
    return np.ones(rows), (rng.random(rows) > 0.03) * 1.0


def resampled(pairs):
    scores = np.array(pairs, dtype=float)
    return lambda rng, rows: scores[rng.integers(len(scores), size=rows)].T.copy()


def wice(cheap):
    scores = defaultdict(dict)
    for row in public_rows("wice/verdicts.jsonl"):
        scores[row["id"]][row["judge"]] = row["score"]
    return resampled([(each[cheap], each["gpt-4-0613"]) for each in scores.values()])


def hanna(cheap):
    rows = public_rows("hanna/scores.jsonl")
    pairs = [[(row["llm"][judge]["coherence"] - 1) / 4 for judge in (cheap, "ChatGPT")] for row in rows]
    return resampled([pair for pair in pairs if min(pair) >= 0 and max(pair) <= 1])


def mtbench(cheap):
    """A row's score is the share of the two orders that its first output won."""
    wins = defaultdict(lambda: defaultdict(float))
    for row in public_rows("mtbench/verdicts.jsonl"):
        if row["prompt"] == "Vanilla_NoRules":
            wins[row["id"]][row["judge"]] += (row["winner"] == "a") / 2
    assert any(cheap in each for each in wins.values())
    return resampled([(each[cheap], each["GPT-4"]) for each in wins.values()])


if __name__ == "__main__":
    judges = {
        "agrees on 94%": simulated(0.94),
        "agrees on 94%, always sure": simulated(0.94, is_informative=False),
        "agrees on 86%": simulated(0.86),
        "agrees on 86%, half failing": simulated(0.86, 0.5),
        "passes everything": too_lenient,
        "passes everything, 3% failing": rarely_wrong,
        "wice, T5 before GPT-4": wice("t5-3b-anli-wice"),
        "hanna, Mistral-7B before ChatGPT": hanna("Mistral-7B"),
        "mtbench, ChatGPT before GPT-4": mtbench("ChatGPT"),
    }
    for name, draw in judges.items():
        for rows, slices in ((200, 1), (1000, 1), (1000, 5), (2000, 13)):
            figures = ", ".join(f"{what} {value:.1%}" for what, value in measure(draw, rows, 1000, slices).items())
            print(f"{name}, {rows:,} rows in {slices} slices: {figures}", flush=True)
