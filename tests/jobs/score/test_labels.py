import csv
from pathlib import Path

import pytest

from evenhand import Rubric, sample_outputs, score_file
from evenhand.core.errors import EvenhandWarning
from evenhand.data.files import write_rows
from evenhand.testing import ScriptedJudge

# People pass the outputs under 100: all of "good"'s and none of "bad"'s.
ROWS = [{"id": f"r{n}", "model": ["good", "bad"][n >= 100], "output": f"answer {n}"} for n in range(200)]
SCORE = ("score", "rows.csv", "--rubric", "Good?", "--judge", "gpt-4o-mini", "--labels", "labels.csv")


def number(output):
    return int(output.split()[1])


def read(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(autouse=True)
def _rows(project):
    write_rows("rows.csv", ROWS)


def test_a_labelled_sample_corrects_a_lenient_judge(cli, server):
    server.handler = lambda call: {"reason": "", "score": 10 if number(call.section("output")) < 100 else 7}
    assert cli("sample", "rows.csv", "-n", 70).code == 0
    drawn = read("labels.csv")
    assert list(drawn[0]) == ["id", "output", "label", "label_order", "label_draw"]
    assert len({row["id"] for row in drawn}) == 70
    filled = [row | {"label": "Yes" if number(row["output"]) < 100 else "0"} for row in drawn[:60]]
    write_rows("labels.csv", filled + drawn[60:])

    found = cli(*SCORE, "--json").json
    corrected = found["corrected"]
    assert found["mean"] == corrected["raw_mean"] == pytest.approx(0.85) and corrected["labels"] == 60
    assert corrected["low"] < 0.5 < corrected["high"] < 0.7
    assert {name: each["mean"] for name, each in corrected["models"].items()} == {"good": 1, "bad": 0}
    assert found["conclusion"].startswith("Going by 60 labels, people would pass from 0% (bad: 0% to ")
    assert "to 100% (good: " in found["conclusion"]


def test_labels_from_two_of_eleven_systems_give_no_overall_figure(data):
    stories = data.rows("hanna/scores.jsonl")
    rows = [{"id": each["id"], "model": each["system"], "output": f"story {each['id']}"} for each in stories]
    two = sorted({row["model"] for row in rows})[:2]
    labels = [{"id": each["id"], "label": each["human"]["coherence"][0]} for each in stories if each["system"] in two]
    judge = ScriptedJudge(lambda case: (max(1, stories[case.id]["llm"]["ChatGPT"]["coherence"]) - 1) / 4)
    with pytest.warns(EvenhandWarning, match="depends on the model"):
        found = score_file(rows, Rubric("Good?"), judge, labels=labels, label_scale=(1, 5))
    assert found.corrected.overall is None is found.to_dict()["corrected"]["mean"]
    assert list(found.corrected.models) == two and "on only 2 of 11 models" in found.conclusion


def test_labels_on_the_rows_that_the_judge_failed_correct_nothing():
    rows = [{"id": n, "output": f"answer {n}"} for n in sorted(range(200), key=lambda n: n * 37 % 200)]
    labels = [{"id": n, "label": n % 2} for n in range(30)]
    with pytest.warns(EvenhandWarning, match="the judge's verdict"):
        found = score_file(rows, lambda output: number(output) / 200, labels=labels)
    assert found.conclusion.startswith("The labels correct nothing")


def test_with_every_row_labelled_the_mean_is_known():
    labels = [{"id": row["id"], "label": n % 4 > 0} for n, row in enumerate(ROWS)]
    found = score_file(ROWS, lambda output: number(output) / 200, labels=labels).corrected.overall
    assert found.low == found.mean == found.high == 0.75


def test_rows_that_the_judge_failed_on_still_count_for_people():
    judge = ScriptedJudge(lambda case: 1.0 if number(case.output) < 100 else RuntimeError("Refused."))
    drawn = sample_outputs("rows.csv", 80)
    write_rows("labels.csv", [row | {"label": 5 if number(row["output"]) < 100 else 2} for row in drawn])
    found = score_file("rows.csv", Rubric("Good?"), judge, labels="labels.csv", label_scale=(1, 5)).corrected.overall
    assert found.raw_mean == 1 and found.low < 0.625 < found.high < 0.8


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([{"id": "r1", "label": ""}], "no labels yet"),
        ([{"id": "r1", "label": "yes"}, {"id": "x9", "label": "no"}], "row 3: the id 'x9' matches no row"),
        ([{"id": "r1", "label": "yes"}, {"id": "r1", "label": "no"}], "conflicting duplicate"),
        ([{"id": "r1", "label": 4}], "--label-scale"),
        ([{"id": "r1", "output": "an older answer", "label": "yes"}], "its output is not the one"),
    ],
)
def test_bad_labels_are_refused_before_any_call(cli, server, labels, cause):
    write_rows("labels.csv", labels)
    ran = cli(*SCORE)
    assert ran.code == 2 and cause in ran.err and not server.calls


def test_a_sample_is_seeded_and_never_overwrites_labels(cli):
    assert sample_outputs("rows.csv", 5) == sample_outputs("rows.csv", 5) != sample_outputs("rows.csv", 5, seed=1)
    Path("labels.csv").write_text("an afternoon's work")
    assert cli("sample", "rows.csv").code == 2 and Path("labels.csv").read_text() == "an afternoon's work"


def test_a_file_of_several_models_answers_gives_blind_pairs_unless_told_otherwise(cli):
    rows = [
        {"prompt": f"q{n}", "model": model, "output": f"{model[0]}{n}"} for n in range(20) for model in ("xx", "yy")
    ]
    write_rows("answers.csv", rows)
    assert cli("sample", "answers.csv", "--json").json["rows"] == 20
    assert {row["output_a"][0] for row in read("labels.csv")} == {"x", "y"} and "xx" not in str(read("labels.csv"))
    assert cli("sample", "answers.csv", "--for", "score", "--output", "singles.csv", "--json").json["rows"] == 40
