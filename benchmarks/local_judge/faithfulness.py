"""How well local models tell supported claims from others on WiCE, where length gives nothing away, and at what CPU.

The default model and its pass mark were chosen on the dev rows.
"""

import argparse
import asyncio
import time
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import binomtest, bootstrap
from sklearn.metrics import roc_auc_score

import evenhand
from evenhand.llm.providers.local import DEFAULT_MODELS
from harness.public_data import public_rows

ROWS_A_TURN = 15  # The models take turns, so that all meet the same load.


async def score_all(judge, rows):
    results = await asyncio.gather(
        *(judge.ascore("faithfulness", row["answer"], context=row["context"]) for row in rows)
    )
    if failed := [each.error for each in results if each.error]:
        raise SystemExit(f"{len(failed)} claims are unscored. {failed[0]}")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--models", nargs="+", default=[DEFAULT_MODELS["support"], "google/flan-t5-large"])
    options = parser.parse_args()
    rows = [row for row in public_rows("wice/cases.jsonl") if row["split"] == options.split and row["length_matched"]]
    judges = {name: evenhand.LocalJudge(name) for name in options.models}
    results, seconds = {name: [] for name in judges}, dict.fromkeys(judges, 0.0)
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
        for judge in judges.values():  # Loading is left out.
            judge.score("faithfulness", "It is open.", context="It is open.")
        for start in range(0, len(rows), ROWS_A_TURN):
            for name, judge in judges.items():
                started = time.process_time()
                results[name] += asyncio.run(score_all(judge, rows[start : start + ROWS_A_TURN]))
                seconds[name] += time.process_time() - started
    supported = np.array([not row["hallucinated"] for row in rows])
    print(f"{len(rows)} claims, {supported.sum()} supported; accuracy is at the default threshold")
    for name, found in results.items():
        scores, passed = np.array([[each.score, each.passed] for each in found]).T
        auc = bootstrap((supported, scores), roc_auc_score, paired=True, n_resamples=1000, method="percentile", rng=0)
        right = binomtest(int((passed == supported).sum()), len(rows))
        (low, high), (least, most) = auc.confidence_interval, right.proportion_ci()
        print(
            f"{name}: AUC {roc_auc_score(supported, scores):.3f} ({low:.2f} to {high:.2f}), "
            f"accuracy {right.statistic:.1%} ({least:.1%} to {most:.1%}), "
            f"passes {passed[supported].mean():.0%} of supported claims and {passed[~supported].mean():.0%} of others, "
            f"{seconds[name]:.0f} CPU seconds, {seconds[name] / seconds[options.models[-1]]:.2f} of the last model's"
        )


if __name__ == "__main__":
    main()
