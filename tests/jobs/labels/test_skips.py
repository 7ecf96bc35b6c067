"""People skip the bad cases, and no job claims more than their labels show."""

import pytest

from evenhand import audit_judges, compare_targets, rank_models, sample_cases, sample_outputs, sample_pairs, score_file
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.data.files import write_rows

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

ROWS = [{"id": n, "input": f"Q{n}", "output": f"answer {n}", "expected": "none"} for n in range(200)]
ANSWERS = [{"id": n, "input": f"Q{n}", "model": name, "output": f"{name} {n}"} for n in range(100) for name in "xy"]


def is_odd(row):
    return int(row.get("output", row.get("output_a")).split()[1]) % 2 == 1


def passing_the_odd(drawn, reached=100):
    """Half the outputs are good. The rest are left blank."""
    return [row | {"label": "yes" if is_odd(row) and n < reached else ""} for n, row in enumerate(drawn)]


def test_a_scores_interval_holds_whatever_the_skipped_rows_deserved():
    labels = passing_the_odd(sample_outputs(ROWS, 150))
    last = max(n for n, row in enumerate(labels) if row["label"])
    skipped = sum(not row["label"] for row in labels[:last])
    result = score_file(ROWS, "exact_match", labels=labels)
    found = result.corrected.overall
    assert found.low < 0.5 < found.mean == 1 and found.skipped == skipped
    assert f"({skipped} rows skipped)" in result.conclusion
    by_label = sorted(labels, key=lambda row: row["label"], reverse=True)
    assert score_file(ROWS, "exact_match", labels=by_label).corrected == result.corrected


@pytest.mark.parametrize(
    ("label", "mark", "conclusive", "falls_short"),
    [("yes", 0.3, True, False), ("yes", 0.8, False, False), ("no", 0.3, False, False), ("no", 0.8, True, True)],
)
def test_skipped_rows_decide_no_gate(label, mark, conclusive, falls_short):
    labels = [row | {"label": row["label"] and label} for row in passing_the_odd(sample_outputs(ROWS, 100))]
    result = score_file(ROWS, "exact_match", labels=labels, fail_under=mark)
    assert (result.conclusive, bool(result.shortfalls)) == (conclusive, falls_short)
    assert ("the skipped rows could make" in result.conclusion) != conclusive


@pytest.mark.parametrize(("labelled", "skipped"), [(40, 0), (180, 20)])
def test_blanks_in_the_files_own_column_are_skips_if_most_rows_have_a_label(labelled, skipped):
    rows = [row | {"label": "yes" if row["id"] * 37 % 200 < labelled else ""} for row in ROWS]
    assert score_file(rows, "exact_match", labels=rows).corrected.overall.skipped == skipped


@pytest.mark.parametrize("block", [range(60), range(70, 130), range(190, 200)])
def test_labels_on_one_block_of_rows_are_refused_unless_the_rows_were_shuffled(block):
    rows = [row | {"label": "yes" if row["id"] in block else ""} for row in ROWS]
    for labels in (rows, [row for row in rows if row["label"]]):
        with pytest.raises(InputError, match=r"bunched in .* not a random sample"):
            score_file(ROWS, "exact_match", labels=labels)
    numbered = [row | {"label_order": row["id"] + 1} for row in rows]
    found = score_file(numbered, "exact_match", labels=numbered).corrected.overall
    assert (found.labels, found.skipped) == (len(block), block.start)


def test_raters_who_split_one_sample_are_told_to_keep_only_their_own_rows():
    drawn = sample_outputs(ROWS, 200)

    def scored(first_of_second):
        write_rows("ada.csv", [row | {"label": "yes" if n < 40 else ""} for n, row in enumerate(drawn)])
        second = [row | {"label": "no" if 100 <= n < 140 else ""} for n, row in enumerate(drawn)]
        write_rows("bo.csv", second[first_of_second:])
        return score_file(ROWS, "exact_match", labels=["ada.csv", "bo.csv"]).corrected.overall

    with pytest.warns(EvenhandWarning, match="60 earlier rows count as skipped. If raters split one sample, delete"):
        assert scored(0).skipped == 60
    assert scored(100).skipped == 0


def wins_of_y():
    """Each model wins half the pairs. Those that x wins are left blank."""
    drawn = sample_pairs(ANSWERS, 80)
    return [row | {"label": "ab"[row["output_b"].startswith("y")] if is_odd(row) else ""} for row in drawn]


def test_skipped_pairs_prove_no_lead():
    labels, judge = wins_of_y(), lambda *texts: "tie"
    result = rank_models(ANSWERS, judge, labels=labels)
    assert not result.significant and "pairs skipped" in result.conclusion
    assert result.corrected["y"]["low"] < 0.5 < result.corrected["x"]["high"]
    kept = [row for row in labels if row["label"]]
    assert rank_models(ANSWERS, judge, labels=[row | {"label_order": None} for row in kept]).significant


@pytest.mark.parametrize("pairs", [True, False])
def test_a_comparison_allows_for_skips_in_a_sample_that_was_drawn_for_another_job(pairs):
    """With single outputs, people pass over x's good ones and y's bad ones."""
    labels = wins_of_y()
    if not pairs:
        drawn = sample_outputs(ANSWERS, 200)
        labels = [row | {"label": int(row["output"].startswith("y")) if is_odd(row) else ""} for row in drawn]
    corrected = compare_targets(ANSWERS, metrics=lambda output: 1.0, labels=labels).corrected
    assert corrected.skipped > 20 and corrected.changes[0].finding == "unknown"


def test_a_lead_that_skips_could_reverse_is_given_with_its_interval():
    labels = [row if n % 3 == 0 else row | {"label": ""} for n, row in enumerate(wins_of_y())]
    conclusion = compare_targets(ANSWERS, metrics=lambda output: 1.0, labels=labels).conclusion
    assert "y cannot be told from x overall, winning 100% (" in conclusion
    assert "to 100%), and the skipped rows leave it open" in conclusion


def test_an_audit_says_that_it_leaves_out_the_skipped_cases():
    labels = passing_the_odd(sample_outputs(ROWS, 40))
    skipped = score_file(ROWS, "exact_match", labels=labels).corrected.overall.skipped
    result = audit_judges(labels, verdicts=[{"id": row["id"], "judge": "j", "score": 1} for row in labels])
    assert result.conclusion.startswith(f"People skipped {skipped} of the 40 cases that they reached")


def skipped_in(*files):
    for number, rows in enumerate(files):
        write_rows(f"{number}.csv", rows)
    labels = [f"{number}.csv" for number in range(len(files))]
    return score_file(ROWS, "exact_match", labels=labels).corrected.overall.skipped


def all_yes(seed=0):
    return [row | {"label": "yes"} for row in sample_outputs(ROWS, 60, seed)]


def test_an_audit_counts_a_deleted_row_as_it_does_a_blank_one():
    labels = passing_the_odd(sample_outputs(ROWS, 100))
    kept = [row for row in labels if row["label"]]
    blank = score_file(ROWS, "exact_match", labels=labels).corrected.overall.skipped
    verdicts = [{"id": row["id"], "judge": "j", "score": 1} for row in kept]
    with pytest.warns(EvenhandWarning, match=f"shows {blank} drawn rows to be missing"):
        assert audit_judges(kept[::-1], verdicts=verdicts).skipped == blank


def test_raters_fill_each_others_gaps_in_one_draw_only():
    rows = all_yes()
    gapped = rows[:5] + rows[7:30]
    assert skipped_in(rows[::2], rows[1::2]) == skipped_in(rows[:20], rows[20:]) == 0
    assert skipped_in(gapped, rows[:40]) == 0
    for files, finding in [
        ([gapped, rows[20:]], "0.csv.*1.csv: .* at 6 to 7"),
        ([gapped, all_yes(seed=1)], "^0.csv: .* at 6 to 7"),
        ([rows[:20], rows[40:]], "at 21 to 40"),
        ([rows[30:]], "at 1 to 30"),
    ]:
        with pytest.raises(InputError, match=finding):
            skipped_in(*files)
    stopped_early = rows[:3] + [row | {"label": ""} for row in rows[3:]]
    assert skipped_in(gapped, stopped_early) == 2
    assert skipped_in(rows[::2], stopped_early[1::2]) == 0


def test_rows_that_where_leaves_out_are_no_gaps(recwarn):
    rows = [row | {"topic": "xy"[n % 2]} for n, row in enumerate(all_yes())]
    verdicts = [{"id": row["id"], "judge": "j", "score": 1} for row in rows]
    assert audit_judges(rows, verdicts=verdicts, where={"topic": "x"}).skipped == 0
    assert not any("missing" in str(each.message) for each in recwarn)


@pytest.mark.parametrize(
    ("sample", "correct"),
    [
        (sample_outputs, lambda judge, labels: score_file(ANSWERS, judge, labels=labels)),
        (sample_pairs, lambda judge, labels: rank_models(ANSWERS, lambda *texts: judge("") and "tie", labels=labels)),
        *(
            (each, lambda judge, labels: compare_targets(ANSWERS, metrics=judge, labels=labels))
            for each in (sample_outputs, sample_pairs, sample_cases, lambda *given: sample_cases(*given, pairs=True))
        ),
    ],
)
def test_deleted_rows_are_refused_before_any_call(sample, correct):
    calls = []

    def judge(output):
        calls.append(output)
        return 1.0

    drawn = [row | {"label": "yes" if "output" in row else "a"} for row in sample(ANSWERS, 60)]
    kept = [row for row in drawn if row["label_order"] not in (2, 5, 6, 7)]
    write_rows("kept.csv", kept)
    with pytest.raises(InputError, match=r"kept.csv: .* 4 drawn rows .* at 2.* 5 to 7\. Nobody can know .* same seed"):
        correct(judge, "kept.csv")
    assert not calls
    assert correct(judge, [row | {"label_order": None} for row in kept]).corrected
