"""How well the local judge tells right answers from made-up ones on HaluEval QA, beside their length alone.

The wrong answers were written by a model, and are much longer than the right ones. "Length" passes the shorter answers,
with its cut chosen on other questions. Accuracy is at the default threshold.
"""

import argparse
import asyncio
import random
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score

import evenhand
from evenhand.evidence.grouped import grouped_mean
from harness.public_data import public_rows


def questions(development):
    """Each question's right row and made-up row. Models and prompts were chosen on a fifth of the questions."""
    rows = [row for row in public_rows("halueval/qa.jsonl") if (row["pair_id"] % 5 == 0) == development]
    rows.sort(key=lambda row: (row["pair_id"], row["hallucinated"]))
    return list(zip(rows[::2], rows[1::2], strict=True))


def cases(task, pairs):
    """For each question, a case that should pass and one that should fail."""
    for place, (right, wrong) in enumerate(pairs):
        asked = {"input": right["question"]}
        match task:
            case "faithfulness":
                yield [asked | {"output": row["answer"], "context": row["context"]} for row in (right, wrong)]
            case "long_context":
                passages = [pairs[place - back][0]["context"] for back in range(8)]
                random.Random(place).shuffle(passages)
                yield [asked | {"output": row["answer"], "context": passages} for row in (right, wrong)]
            case "context_precision":
                yield [asked | {"context": [row["context"]]} for row in (right, pairs[place - 1][0])]
            case "hallucination":
                yield [asked | {"output": row["answer"]} for row in (right, wrong)]
            case "answer_relevance":
                yield [asked | {"output": row["answer"]} for row in (right, pairs[place - 1][0])]
            case "answer_correctness":
                outputs = (f"I believe it is {right['answer']}.", wrong["answer"])
                yield [asked | {"output": output, "expected": right["answer"]} for output in outputs]


async def score_all(judge, metric, asked):
    return await asyncio.gather(*(evenhand.ascore(metric, judge=judge, **case) for pair in asked for case in pair))


def report(name, scores, passed):
    """`scores` and `passed` have a row for each question: its good case, then its bad one."""

    def auc(rows):
        return roc_auc_score(np.tile([1, 0], len(rows)), rows.ravel())

    draws = np.random.default_rng(0).integers(len(scores), size=(500, len(scores)))
    low, high = np.quantile([auc(scores[draw]) for draw in draws], [0.025, 0.975])
    right = grouped_mean((passed == [True, False]).astype(float), np.arange(len(scores)))
    print(
        f"  {name:<46} AUC {auc(scores):.2f} ({low:.2f} to {high:.2f})"
        f"  accuracy {right.estimate:.1%} ({right.low:.1%} to {right.high:.1%})",
        flush=True,
    )


def main():
    tasks = (
        "faithfulness",
        "long_context",
        "context_precision",
        "hallucination",
        "answer_relevance",
        "answer_correctness",
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=tasks, nargs="+", default=tasks[:1])
    parser.add_argument("--model", help="a hub id or a folder (default: the local judge's own)")
    parser.add_argument("--questions", type=int, default=200, help="up to 200, with two answers each")
    options = parser.parse_args()
    pairs = questions(development=False)[: options.questions]
    for task in options.task:
        asked = list(cases(task, pairs))
        with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
            metric = "faithfulness" if task == "long_context" else task
            results = asyncio.run(score_all(evenhand.LocalJudge(options.model), metric, asked))
        if failed := [each.error for each in results if each.error]:
            raise SystemExit(f"{len(failed)} answers are unscored. {failed[0]}")
        print(f"{task}: {len(results)} answers, at the default threshold")
        report(results[0].judge, *np.array([[each.score, each.passed] for each in results]).T.reshape(2, -1, 2))
        if task == "context_precision":  # It reads no answer.
            continue
        lengths, tuning = (
            np.array([[len(case["output"]) for case in pair] for pair in cases(task, chosen)])
            for chosen in (pairs, questions(development=True))
        )
        cut = max(np.unique(tuning), key=lambda cut: ((tuning <= cut) == [True, False]).mean())
        report(f"the shorter passes (up to {cut} characters)", -lengths, lengths <= cut)


if __name__ == "__main__":
    main()
