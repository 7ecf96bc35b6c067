"""Several raters' labels correct a score, a ranking and a comparison."""

import krippendorff
import numpy as np
import pytest

from evenhand import (
    InputError,
    Rubric,
    audit_judges,
    compare_targets,
    rank_models,
    sample_cases,
    sample_outputs,
    sample_pairs,
    score_file,
)
from evenhand.data.files import write_rows
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

ANSWERS = [
    {"id": n, "input": f"Q{n}", "model": model, "output": f"{model} {n}", "expected": "v1 0"}
    for n in range(20)
    for model in ("v1", "v2")
]


def number(row):
    return int(row.get("output", row.get("output_a")).split()[1])


def test_a_score_takes_the_majority_and_half_of_an_even_split(cli):
    write_rows("rows.csv", ANSWERS[::2])
    drawn = sample_outputs("rows.csv", 20)
    for name, passes in {"ann": 16, "bo": 12, "cy": 2}.items():
        write_rows(f"{name}.csv", [row | {"label": "yes" if number(row) < passes else "no"} for row in drawn])

    def run(*names):
        labels = [f"--labels={name}.csv" for name in names]
        return cli("score", "rows.csv", "--metric", "exact_match", *labels, "--json")

    two = run("ann", "bo")
    assert two.json["corrected"] == run("bo", "ann").json["corrected"]
    assert "people would pass 70%" in two.json["conclusion"] and "An even split, as on 4 of them" in two.err
    assert run("cy", "bo", "ann").json["corrected"]["mean"] == pytest.approx(12 / 20)


def test_a_scale_takes_the_mean():
    drawn = sample_outputs(ANSWERS[::2], 20)
    labels = [row | {"rater": rater, "label": label} for row in drawn for rater, label in enumerate((1, 1, 4))]
    corrected = score_file(ANSWERS[::2], "exact_match", labels=labels, label_scale=(1, 5)).corrected
    assert corrected.overall.mean == pytest.approx(0.25) and not corrected.pass_fail


def preferring_v2(drawn, rater, below):
    def label(row):
        return "ab"[row["output_a"].startswith("v2") != (number(row) < below)]

    return [row | {"rater": rater, "label": label(row)} for row in drawn]


def test_a_ranking_joins_the_two_orders_of_a_pair():
    ann = preferring_v2(sample_pairs(ANSWERS, 20, seed=0), "ann", below=16)
    bo = preferring_v2(sample_pairs(ANSWERS, 20, seed=1), "bo", below=12)
    for labels in (ann + bo, (ann + bo)[::-1]):
        corrected = rank_models(ANSWERS, lambda *texts: "tie", labels=labels).corrected["v2"]
        assert (corrected["win_rate"], corrected["labels"]) == (pytest.approx(0.7), 20)
    with pytest.raises(InputError, match="both are by 'ann'"):
        rank_models(ANSWERS, lambda *texts: "tie", labels=ann + [row | {"rater": "ann"} for row in bo])


def test_a_comparison_takes_a_label_from_whoever_gave_one():
    drawn = sample_cases(ANSWERS, 20)

    def rated(below):
        return [row | {"label": "yes" if "v2" in row["output"] and number(row) < below else "no"} for row in drawn]

    ann, bo = rated(16), rated(12)
    skipped = next(row for row in bo if row["output"] == "v2 0")
    skipped["label"] = ""
    write_rows("ann.csv", ann)
    write_rows("bo.csv", bo)
    for files in (["ann.csv", "bo.csv"], ["bo.csv", "ann.csv"]):
        corrected = compare_targets(ANSWERS, metrics="exact_match", labels=files).corrected
        assert (corrected.changes[0].difference, corrected.labels, corrected.skipped) == (pytest.approx(0.7), 40, 0)


@pytest.mark.parametrize(
    ("draw", "job"),
    [
        (sample_outputs, lambda text, judge, labels: score_file(ANSWERS, Rubric(text), judge, labels=labels)),
        (sample_pairs, lambda text, judge, labels: rank_models(ANSWERS, judge, criteria=text, labels=labels)),
        *(
            (
                draw,
                lambda text, judge, labels: compare_targets(ANSWERS, metrics=Rubric(text), judge=judge, labels=labels),
            )
            for draw in (sample_cases, sample_outputs)
        ),
        (sample_pairs, lambda text, judge, labels: compare_targets(ANSWERS, judge=judge, criteria=text, labels=labels)),
    ],
)
def test_labels_for_another_question_correct_nothing(draw, job, server):
    start = "Read it all. " * 30
    labels = [row | {"label": "a" if "output_a" in row else "yes"} for row in draw(ANSWERS, 10)]
    with pytest.raises(InputError, match=r"asked '.*Is it good\?', but .*Is it rude\?'.*delete the labels' `asked`"):
        job(start + "Is it rude?", "gpt-4o", [row | {"asked": start + "Is it good?"} for row in labels])
    assert not server.calls


def test_a_question_that_the_user_did_not_write_twice_is_at_most_a_note():
    def notes(asked, metric):
        labels = [row | {"label": number(row) % 2, "asked": asked} for row in sample_outputs(ANSWERS[::2], 20)]
        return " ".join(score_file(ANSWERS[::2], metric, ScriptedJudge(0.5), labels=labels).notes)

    assert "People were asked" not in notes("is it right", Rubric("Is it right?"))
    assert "asked 'Is it right?', but the judging is by 'exact_match'" in notes("Is it right?", "exact_match")
    assert "asked 'Is this answer good?', but" in notes("Is this answer good?", Rubric("Is it right?"))


def test_a_ranking_and_an_audit_give_one_alpha_whichever_way_round_the_pairs_are():
    shares = np.array([[n < 16 for n in range(20)], [n >= 10 for n in range(20)]], dtype=float)
    expected = krippendorff.alpha(np.hstack([shares, 1 - shares]), level_of_measurement="nominal")
    for seed in range(3):
        drawn = sample_pairs(ANSWERS, 20, seed=seed)
        labels = preferring_v2(drawn, "ann", below=16)
        labels += [row | {"label": "ab"[row["label"] == "a"]} for row in preferring_v2(drawn, "bo", below=10)]
        assert audit_judges(labels).raters.alpha.estimate == pytest.approx(expected)
        assert f"alpha {expected:.2f}" in " ".join(rank_models(ANSWERS, lambda *texts: "tie", labels=labels).notes)
