"""Reading several raters' labels."""

import pytest

from evenhand import InputError, sample_pairs
from evenhand.data.files import write_rows
from evenhand.jobs.labels.ratings import read_item_ratings, read_ratings
from evenhand.jobs.labels.tables import write_table


def files(**rows_by_name):
    for name, rows in rows_by_name.items():
        write_table(f"{name}.csv", rows)
    return [f"{name}.csv" for name in rows_by_name]


def votes(ratings):
    return [{each.rater: ratings.spelled(each.label) for each in case.ratings} for case in ratings.cases]


def output(label, id=1, **more):
    return {"id": id, "output": f"Answer {id}", "label": label, **more}


def test_each_file_is_a_rater_and_may_have_columns_of_its_own():
    ann = [output("yes", note="=fine"), output("no", 2), output("", 3)]
    bo = [output("Fail", 2, sure="very"), output("FAIL", 1, comment="Too long")]
    ratings = read_ratings(files(bo=bo, ann=ann))
    assert (ratings.kind, ratings.raters) == ("yes or no", ["ann", "bo"])
    assert votes(ratings) == [{"ann": "no", "bo": "no"}, {"ann": "yes", "bo": "no"}, {}]
    assert [(case.id, case.disputed) for case in ratings.cases] == [("2", False), ("1", True), ("3", False)]
    assert [each.note for each in ratings.cases[1].ratings] == ["=fine", "Too long"]
    assert ratings.cases[1].row.text("output") == "Answer 1"


@pytest.mark.parametrize("column", ["rater", "Annotator"])
def test_a_column_names_the_raters_however_they_are_typed(column):
    asked = {"asked": "How good?", "label_scale": "1 to 5"}
    rows = [output(4, **{column: "Ann"}), output(2, **{column: 7}), output(5, 2, **{column: " ann"})]
    ratings = read_ratings([row | asked for row in rows + rows])
    assert (ratings.kind, ratings.scale, ratings.question) == ("scale", (1, 5), "How good?")
    assert votes(ratings) == [{"7": "2", "Ann": "4"}, {"Ann": "5"}]


def test_a_pair_is_one_case_whichever_way_round_each_rater_saw_it():
    answers = [{"prompt": f"Q{n}", "x": f"x + {n}", "y": f"x - {n}"} for n in range(20)]
    ann, bo = (
        [row | {"label": "a" if "+" in row["output_a"] else "b"} for row in sample_pairs(answers, 20, seed=seed)]
        for seed in (0, 1)
    )
    assert {row["id"] for row in ann} != {row["id"] for row in bo}
    ratings = read_ratings(files(ann=ann, bo=bo))
    assert len(ratings.cases) == 20 and any(each.swapped for case in ratings.cases for each in case.ratings)
    for case, vote in zip(ratings.cases, votes(ratings), strict=True):
        assert vote == dict.fromkeys(["ann", "bo"], "a" if "+" in case.row.text("output_a") else "b")
    assert {case.id for case in read_ratings(["bo.csv", "ann.csv"]).cases} == {case.id for case in ratings.cases}


@pytest.mark.parametrize("id", [{"id": 1}, {}])
def test_sides_that_were_exchanged_by_hand_are_turned_back(id):
    ann = id | {"rater": "ann", "input": "Q", "output_a": "Good", "output_b": "Bad", "label": "a"}
    bo = ann | {"rater": "bo", "output_a": "Bad", "output_b": "Good", "label": "b"}
    [one], [other] = read_ratings([ann, bo]).cases, read_ratings([bo, ann]).cases
    assert len(one.ratings) == 2 and not one.disputed
    assert one.row.text("output_a") == other.row.text("output_a")


def test_two_models_with_one_answer_still_make_two_pairs():
    drawn = sample_pairs([{"prompt": f"Q{n}", "x": "Same", "y": "Same", "z": "Other"} for n in range(9)], 27)
    assert len(read_ratings([row | {"label": "a"} for row in drawn]).cases) == 27


def test_a_spreadsheets_changes_do_not_part_two_raters():
    ann = [{"id": "007", "input": "Is  it?", "output": "3.50", "label": "yes"}]
    bo = [{"id": 7, "input": "Is it?", "output": "3.5", "label": "no"}]
    [case] = read_ratings(files(ann=ann, bo=bo)).cases
    assert case.id == "007" and case.disputed


def test_a_checklists_items_are_read_for_each_rater():
    write_rows("ann.jsonl", [{"id": 1, "covered": ["date", "price"]}, {"id": 2, "covered": []}])
    [bo] = files(bo=[{"id": 1, "covered": "Price"}, {"id": 2, "covered": ""}])
    ratings = read_item_ratings(["ann.jsonl", bo], ["price", "date"])
    assert votes(ratings) == [{"ann": ["date", "price"], "bo": ["price"]}, {"ann": []}]


@pytest.mark.parametrize(
    ("ann", "bo", "message"),
    [
        ([output("yes"), output("no")], [output("no")], "ann.csv, row 3: .* that of row 2, .*`rater` column"),
        ([output("yes", rater="x")], [output("no", rater="X")], "bo.csv, row 2: .* row 2 of ann.csv, .* by 'X'"),
        ([output("yes", rater="x"), output("no", rater="")], [output("no")], "row 3: it names no rater, and row 2"),
        ([output("yes")], [output("no") | {"output": "Other"}], "bo.csv, row 2: .*row 2 of ann.csv .* other texts"),
        (
            [output("yes", asked="Is it right?")],
            [output("yes", 2, asked="Is it kind?")],
            "bo.csv, row 2: .* row 2 of ann.csv: `asked` is 'Is it kind.' here and 'Is it right.' there",
        ),
        ([output(2, label_scale="1 to 5")], [output(2, label_scale="1 to 7")], "row 2 of ann.csv: `label_scale`"),
        ([output("yes")], [output(2, label_scale="1 to 5")], "ann.csv, row 2: .* row 2 of bo.csv: one rater says yes"),
        ([output(1)], [output(5, label_scale="0 to 5")], "ann.csv, row 2: its file has only 1 and 0.* 0 to 5"),
        ([{"story": 1, "label": "yes"}], [{"story": 1, "label": "no"}], "no id and no texts"),
    ],
)
def test_labels_that_cannot_be_put_together_are_refused_with_their_rows(ann, bo, message):
    with pytest.raises(InputError, match=message):
        read_ratings(files(ann=ann, bo=bo))
