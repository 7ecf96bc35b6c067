"""A real local model's scores of REALSumm summaries against people's: a checklist, one rubric score, and ROUGE-2.

The rubric is shown the same facts as the checklist, all at once. ROUGE-2 is the data's own published figure. Nothing
was tuned on this data.
"""

import argparse
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import cohen_kappa_score

import evenhand
from harness.public_data import public_rows


def sample(articles, each):
    """Some summaries of each of some articles. A smaller sample is the start of a larger one."""
    dice, criteria = random.Random(0), {row["prompt_id"]: row for row in public_rows("realsumm/rubrics.jsonl")}
    outputs = public_rows("realsumm/outputs.jsonl")
    for article in dice.sample(sorted(criteria), len(criteria))[:articles]:
        # The published figures of bart_out are another system's.
        summaries = [row for row in outputs if row["prompt_id"] == article and row["model"] != "bart_out"]
        yield [row | criteria[article] for row in dice.sample(summaries, len(summaries))[:each]]


def scored(rows, judge):
    for row in rows:
        started = time.process_time()
        checklist = judge.score("checklist", row["output"], metadata={"criteria": row["criteria"]})
        between = time.process_time()
        rubric = judge.score(
            evenhand.Rubric(f"It states all of these facts: {' '.join(row['criteria'])}"), row["output"]
        )
        seconds = {"Checklist": between - started, "One rubric score": time.process_time() - between, "ROUGE-2": 0}
        if checklist.error or rubric.error:
            print(f"Left out {row['id']}: {checklist.error or rubric.error}")
            continue
        scores = {"Checklist": checklist.score, "One rubric score": rubric.score, "ROUGE-2": row["rouge_2_recall"]}
        yield row | scores | {"answers": [item.covered for item in checklist.items], "seconds": seconds}


def interval(articles, measure):
    """Resampling whole articles."""
    dice = np.random.default_rng(0)
    draws = [
        measure([articles[at] for at in draw]) for draw in dice.integers(len(articles), size=(1000, len(articles)))
    ]
    low, high = np.nanquantile(draws, [0.025, 0.975])
    return f"{measure(articles):.2f} ({low:.2f} to {high:.2f})"


def column(articles, name):
    return [row[name] for rows in articles for row in rows]


def with_people(name, correlation):
    return lambda articles: correlation(column(articles, name), column(articles, "published_score")).statistic


def same_order(name):
    """Of the pairs of one article's summaries that people scored apart, the share in their order. A tie is half."""

    def measure(articles):
        pairs = [(a, b) for rows in articles for a in rows for b in rows if a["published_score"] > b["published_score"]]
        return np.mean([(1 + np.sign(a[name] - b[name])) / 2 for a, b in pairs])

    return measure


def by_item(measure):
    return lambda articles: measure(*(np.concatenate(column(articles, name)) for name in ("labels", "answers")))


def report(articles):
    count = sum(map(len, articles))
    print(f"{count} summaries of {len(articles)} articles, {sum(map(len, column(articles, 'labels')))} answers")
    print(f"{'':<18}{'Pearson':<24}{'Spearman':<24}{'Same order':<24}CPU s a summary")
    for name in ("Checklist", "One rubric score", "ROUGE-2"):
        measures = (with_people(name, pearsonr), with_people(name, spearmanr), same_order(name))
        figures = "".join(f"{interval(articles, each):<24}" for each in measures)
        print(f"{name:<18}{figures}{np.mean([each[name] for each in column(articles, 'seconds')]):.1f}")
    for name in ("One rubric score", "ROUGE-2"):
        ours, theirs = with_people("Checklist", pearsonr), with_people(name, pearsonr)
        lead = interval(articles, lambda drawn: ours(drawn) - theirs(drawn))  # noqa: B023
        print(f"The checklist's lead in Pearson over {name}: {lead}")
    for name, measure in {
        "agreement": lambda people, model: np.mean(people == model),
        "always the commonest answer": lambda people, model: max(people.mean(), 1 - people.mean()),
        "kappa": cohen_kappa_score,
    }.items():
        print(f"Item by item, {name}: {interval(articles, by_item(measure))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="google/flan-t5-large", help="a hub id or a folder")
    parser.add_argument("--articles", type=int, default=40, help="up to 100")
    parser.add_argument("--summaries", type=int, default=3, help="of each article, up to 24")
    options = parser.parse_args()
    judge, articles = evenhand.LocalJudge(options.model), []
    with tempfile.TemporaryDirectory() as folder, evenhand.run(records_dir=Path(folder), cache_enabled=False):
        judge.score(evenhand.Rubric("Is it a greeting?"), "Hello")  # Loading the model is not timed.
        with suppress(KeyboardInterrupt):  # Ctrl-C reports on the articles so far.
            for rows in sample(options.articles, options.summaries):
                articles.append(list(scored(rows, judge)))
                print(f"{len(articles)} of {options.articles} articles", end="\r", flush=True)
    report(articles)


if __name__ == "__main__":
    main()
