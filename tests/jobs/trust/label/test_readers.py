"""Every job that reads labels gets them as the labelling page last saved them."""

import shutil
from pathlib import Path

import pytest

from evenhand import (
    Checklist,
    EvenhandWarning,
    Rubric,
    align_judge,
    audit_checklist,
    audit_judges,
    compare_targets,
    rank_models,
    score_file,
)
from evenhand.jobs.compare.sampling import comparison_pool
from evenhand.jobs.labels.sampling import output_pool, pair_pool
from evenhand.jobs.trust.label import forms
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

ROWS = [{"id": n, "input": f"Q{n}", "output": f"Answer {n}", "expected": "Answer 0"} for n in range(24)]
ANSWERS = [row | {"model": model, "output": f"{model} {row['id']}"} for row in ROWS[:6] for model in "xy"]
CHECKLIST = Checklist([{"id": "warm", "description": "Is warm"}])
GOOD = Rubric("Good?")
YES_OR_NO = forms.yes_or_no("Good?"), "yes", "no"
SIDES = forms.better_side(None), "a", "b"
ITEMS = forms.items_found(CHECKLIST), ["warm"], []


def audited(file):
    return [each["label"] for each in audit_judges(file, ScriptedJudge(0.5), metric=GOOD, recheck=0).results()]


def aligned(file):
    verdicts = [{"id": row["id"], "judge": "j", "score": row["id"] / 24} for row in ROWS]
    return {case.id: case.label for case in align_judge(file, verdicts=verdicts).cases}


def beside_a_rater(file):
    return audit_judges([file, "newest.csv"]).raters.disputed


def by_item(file):
    return [item.labelled for item in audit_checklist(file, CHECKLIST, "gpt-4o").judges[0].items]


def scored(file):
    return score_file(ROWS[:4], "exact_match", labels=file).corrected


def ranked(file):
    return rank_models(ANSWERS, ScriptedJudge(winners="tie"), labels=file).corrected


def compared(file):
    return compare_targets(ANSWERS, metrics="exact_match", labels=file).corrected


@pytest.mark.parametrize(
    ("read", "pool", "rows", "question"),
    [
        (audited, output_pool, ROWS[:4], YES_OR_NO),
        (aligned, output_pool, ROWS, YES_OR_NO),
        (beside_a_rater, output_pool, ROWS[:4], YES_OR_NO),
        (by_item, output_pool, ROWS[:4], ITEMS),
        (beside_a_rater, output_pool, ROWS[:4], ITEMS),
        (scored, output_pool, ROWS[:4], YES_OR_NO),
        (ranked, pair_pool, ANSWERS, SIDES),
        (compared, comparison_pool, ANSWERS, YES_OR_NO),
    ],
)
def test_an_old_copy_reverses_no_correction_and_hides_no_label(labelling, monkeypatch, read, pool, rows, question):
    monkeypatch.setattr("os.fsync", lambda _: None)
    form, first, second = question
    with labelling(pool(rows), form) as tab:
        tab.label(*[first, second] * (tab.state["total"] // 2 - 1), first)
        shutil.copy("labels.csv", "old.csv")
        tab.label(first)
        tab.reopen(1)
        tab.label(second)
        tab.reopen(3)
        tab.label(second)
    shutil.copy("labels.csv", "newest.csv")
    newest = read("labels.csv")
    shutil.copy("old.csv", "labels.csv")
    with pytest.warns(EvenhandWarning, match=r"labels\.csv lacks answers .* in 3 rows"):
        assert read("labels.csv") == newest
    Path(".labels.csv.backup").unlink()
    assert read("labels.csv") != newest


@pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")
def test_the_sources_other_columns_are_kept_for_slices_and_are_not_on_the_page(labelling, sheet):
    hidden = {"annotator": "Old", "score": 1, "log": "x" * 300}
    rows = [{"id": n, "output": f"Answer {n}", "subset": ["=law", "tax"][n % 2]} | hidden for n in range(4)]
    rows = [row | {"difficulty": 1 + row["id"]} for row in rows]
    for labels in (["yes"], ["no"] * 3):
        with labelling(rows) as tab:
            assert "Answer" in str(tab.state) and "law" not in str(tab.state) and "tax" not in str(tab.state)
            tab.label(*labels)
    assert not hidden.keys() & sheet.read()[0].keys()
    assert sorted(map(int, sheet.column("difficulty"))) == [1, 2, 3, 4]
    result = audit_judges("labels.csv", verdicts=[{"id": n, "judge": "j", "score": 1} for n in range(4)], by="subset")
    assert {each.value: each.figures.labelled for each in result.slices} == {"=law": 2, "tax": 2}


def test_a_pair_keeps_no_column_that_is_about_one_side(labelling, sheet):
    row = {"output_a": "x", "output_b": "y", "subset": "law", "length_a": 1, "old_pick": "a"}
    with labelling(pair_pool([row | {"instruction": f"Q{n}"} for n in range(3)]), forms.better_side(None)):
        assert sheet.column("subset") == ["law"] * 3 and not {"length_a", "old_pick"} & sheet.read()[0].keys()
