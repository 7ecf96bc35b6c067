"""How raters' labels are laid out in files changes no result, and adds no rater."""

from pathlib import Path

import pytest

from evenhand import InputError, audit_judges, sample_cases, sample_outputs, sample_pairs, score_file
from evenhand.data.files import write_rows
from evenhand.jobs.labels.ratings import read_ratings

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ROWS = [{"id": f"{n:04}", "input": f"Q{n}", "output": f"answer {n}", "expected": "none"} for n in range(60)]
ANN = [row | {"label": "yes" if n % 2 else "no"} for n, row in enumerate(ROWS)]
BO = [row | {"label": "yes" if n % 2 or n > 50 else "no"} for n, row in enumerate(ROWS)]


def layouts(**rows_by_name):
    """Return the same labels as a file for each rater, and as one file."""
    for name, rows in rows_by_name.items():
        write_rows(f"{name}.csv", rows)
    write_rows("all.csv", [row | {"rater": name} for name, rows in rows_by_name.items() for row in rows])
    return [f"{name}.csv" for name in rows_by_name], "all.csv"


def half_done(rows):
    return [row | {"label": "yes" if n < 20 and n != 4 else ""} for n, row in enumerate(rows)]


def test_skips_go_by_rater():
    drawn = sample_outputs(ROWS, 60)
    both = layouts(ann=half_done(drawn[:30]), bo=half_done(drawn[30:]))
    apart, stacked = (score_file(ROWS, "exact_match", labels=labels).corrected for labels in both)
    assert apart == stacked and stacked.overall.skipped == 2


def test_a_blank_row_with_no_name_may_be_anyones_skip():
    labels = [row | {"rater": row["label"] and "ann"} for row in half_done(sample_outputs(ROWS, 30))]
    assert score_file(ROWS, "exact_match", labels=labels).corrected.overall.skipped == 1


def test_texts_and_questions_are_checked_by_rater():
    for source in layouts(ann=ANN, bo=[row | {"output": row["output"] + "\r\n"} for row in BO]):
        assert audit_judges(source).raters.shared == 60
    for source in layouts(ann=[ANN[0] | {"asked": "Kind?"}], bo=[BO[1] | {"asked": "Right?"}]):
        with pytest.raises(InputError, match="another question"):
            read_ratings(source)


def test_settled_labels_are_no_further_rater():
    final = [row | {"label_status": "agreed"} for row in ANN]
    for source in layouts(ann=ANN, bo=BO, final=final):
        with pytest.raises(InputError, match="it is a settled label"):
            audit_judges(source)
    for source in layouts(first=final[:30], second=final[30:]):
        assert len(read_ratings(source).cases) == 60


@pytest.mark.parametrize("read", [audit_judges, read_ratings])
@pytest.mark.parametrize("other", ["ann.csv", "sub/../ann.csv", "link.csv"])
def test_one_file_is_not_two_raters(read, other):
    layouts(ann=ANN)
    Path("sub").mkdir()
    Path("link.csv").hardlink_to("ann.csv")
    with pytest.raises(InputError, match=r"ann\.csv is given twice"):
        read(["ann.csv", other])


def test_identical_files_count_with_a_note():
    result = audit_judges(layouts(ann=ANN, bo=ANN)[0])
    assert result.raters.shared == 60 and any("are identical" in note for note in result.notes)
    assert not audit_judges(layouts(ann=ANN, bo=BO)[0]).notes


@pytest.mark.parametrize("intact", [0, 10])
def test_ids_that_lost_their_zeros_are_joined(intact):
    whole = audit_judges(layouts(ann=ANN, bo=BO)[0]).raters.alpha.estimate
    respelt = BO[:intact] + [row | {"id": int(row["id"])} for row in BO[intact:]]
    for source in layouts(bo=respelt, cy=ANN):
        assert audit_judges(source).raters.alpha.estimate == pytest.approx(whole)
    verdicts = [{"id": row["id"], "judge": "j", "score": 1} for row in ROWS]
    assert audit_judges(source, verdicts=verdicts).raters.judges["j"].cases == 60


def test_a_rater_who_has_both_spellings_has_two_cases():
    both = [{"id": "007", "label": "yes"}, {"id": "7", "label": "no"}]
    for source in layouts(ann=both, bo=both[1:]):
        assert {case.id: len(case.ratings) for case in read_ratings(source).cases} == {"007": 1, "7": 2}


@pytest.mark.parametrize("prefix", ["case-", "0"])
def test_other_ids_for_the_same_texts_are_named(prefix):
    for source in layouts(ann=ANN, bo=BO[:10] + [row | {"id": prefix + row["id"]} for row in BO[10:]]):
        assert any("under different ids, in 50 cases: see row" in note for note in audit_judges(source).notes)


def test_the_advice_for_a_sorted_source_keeps_the_check_that_caught_it():
    source = [{name: cell for name, cell in row.items() if name != "id"} for row in ROWS]
    labels = half_done(sample_outputs(source, 30))
    with pytest.raises(InputError, match="in the same order, or label a new sample") as refusal:
        score_file(source[::-1], "exact_match", labels=labels)
    assert "delete" not in str(refusal.value)


def typed_elsewhere(rows, column="label", since=0):
    return [row | ({column: "", "mine": row[column]} if n >= since else {"mine": ""}) for n, row in enumerate(rows)]


@pytest.mark.parametrize(
    "read", [audit_judges, read_ratings, lambda each: score_file(ROWS, "exact_match", labels=each)]
)
@pytest.mark.parametrize(
    ("bo", "cause"),
    [
        (typed_elsewhere(BO), "has no labels in `label`. What look like labels are in 'mine'"),
        ([row | {"label": ""} for row in BO], "has no labels in `label`. Put"),
        (typed_elsewhere(BO, since=45), "has no `label` in 15 rows where 'mine' has"),
    ],
)
def test_no_raters_answers_are_left_out_unseen(read, bo, cause):
    for source in layouts(ann=ANN, bo=bo):
        with pytest.raises(InputError, match=f"bo.* {cause}"):
            read(source)


def test_nor_are_those_for_a_checklist():
    ann = [row | {"covered": ["greets"] if n % 2 else []} for n, row in enumerate(ROWS)]
    for since in (0, 30):
        for source in layouts(ann=ann, bo=typed_elsewhere(ann, "covered", since)):
            with pytest.raises(InputError, match=r"bo.*`covered`.*'mine'"):
                audit_judges(source)


def test_a_sources_own_flags_and_a_rater_outside_the_selection_are_not_refused():
    bo = [row | {"paid": "yes", "rare": "yes" if n == 50 else ""} for n, row in enumerate(half_done(ROWS))]
    files, _ = layouts(ann=ANN, bo=bo)
    assert {name: each.labels for name, each in audit_judges(files).raters.by_rater.items()} == {"ann": 60, "bo": 19}
    _, stacked = layouts(ann=ANN, bo=BO, cy=typed_elsewhere(BO))
    assert audit_judges(stacked, where={"rater": ["ann", "bo"]}).raters.names == ["ann", "bo"]


def test_an_audit_counts_the_labels_of_raters_who_share_no_case():
    files, _ = layouts(ann=ANN[:40], bo=BO[40:])
    result = audit_judges(files, verdicts=[{"id": row["id"], "judge": "j", "score": 1} for row in ROWS])
    assert result.labels_by_rater == {"ann": 40, "bo": 20}


ANSWERS = [
    {"input": f"Q{n}", "output": f"A{n}{model}", "model": model, "topic": ["tax", "law"][n % 2], "difficulty": n % 3}
    | {"arm": model[0], "tags": ["x"], "note": "fine"}
    for n in range(20)
    for model in ("old", "newer")
]


@pytest.mark.parametrize("sample", [sample_outputs, sample_pairs, sample_cases])
def test_a_sample_keeps_only_the_columns_that_it_is_asked_to(sample):
    blind, kept = sample(ANSWERS, 20), sample(ANSWERS, 20, keep=["Topic", "difficulty"])
    assert ANSWERS[0].keys() & blind[0].keys() <= {"input", "output"}
    for plain, row in zip(blind, kept, strict=True):
        n = int((row.get("input") or row["instruction"])[1:])
        assert row == plain | {"topic": ["tax", "law"][n % 2], "difficulty": n % 3}
    for column, cause in {"topik": "topic", "model": "are read", "note": "are read", "tags": "numbers or"}.items():
        with pytest.raises(InputError, match=cause):
            sample(ANSWERS, 20, keep=[column])


def test_a_drawn_pair_cannot_keep_a_column_in_which_its_sides_differ():
    with pytest.raises(InputError, match="both sides alike"):
        sample_pairs(ANSWERS, 20, keep=["arm"])
