"""A label is for a text only if the two are equal apart from what a spreadsheet does."""

import csv
from pathlib import Path

import pytest

from evenhand import InputError, audit_judges, sample_outputs, score_file
from evenhand.data.files import write_rows
from evenhand.jobs.labels.ratings import read_ratings
from evenhand.jobs.labels.sampling import output_pool
from evenhand.jobs.labels.tables import write_table
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.agreed_file import AgreedFile
from evenhand.jobs.trust.label.disputes import read_team_labels
from evenhand.jobs.trust.label.label_file import LabelFile

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
LONG = "look up " * 5000
DIFFERENT = [
    *(("-54", "54"), ("-54", "-5.4"), ("It is -54", "It is 54"), ("x < 5", "x > 5"), ("Polish", "polish")),
    *(("1 2", "12"), ("1,000", "1"), ("5%", "5"), ("$5", "€5"), ("✅", "❌"), ("x ≤ 5", "x ≥ 5"), ("Sure?", "Sure!")),
    *(("12345678901234567891", "12345678901234567892"), ("1/12/2027", "11/2/2027"), ("2/7/2027", "7/2/2027")),
    *(("2024-01-05", "1/6/2024"), ("March 5, 2024", "5-Mar-25"), ("1924-01-05", "1/5/2024"), ("1.2.10", "2.1.10")),
    *(("3:30 pm", "3:30 AM"), ("3:30 pm", "3:30"), ("2024-01-05 9:00", "1/5/2024"), ("2024-01-05", "2024-05-01")),
    *(("0.05", "50%"), ("0.5", "$50")),
    ("go ? " + LONG[:32_762], "go on → " + LONG),
    *(("1:23", "12:3"), (LONG + "yes", LONG + "no"), (LONG[:20_000], LONG), (LONG[:35_000], LONG)),
]
RESAVED = [
    *(("a\nb ", "a\r\n  b"), ("- item", "'- item"), ("-3.50", "-3,5"), ("007", "7"), ("1,000", "1000")),
    *(("3.142", "3,142"), ("5%", "5.00%"), ("true", "TRUE"), ("12345678901234567891", "12345678901234500000")),
    *(("2027-07-23", "7/23/2027"), ("2027-07-02", "2-Jul-2027"), ("09:30", "9:30:00"), ("a → b £1", "a ? b £1")),
    *(("2024-01-05", "1/5/2024"), ("2024-01-05", "05.01.2024"), ("March 5, 2024", "5-Mar-24"), ("Jan 5", "5-Jan")),
    *(("3:30 pm", "3:30 PM"), ("3 pm", "15:00"), ("12:05 am", "0:05"), ("2024-01-05T15:30", "1/5/24 3:30 PM")),
    *(("50%", "0.5"), ("-12.5%", "-0,125")),
    *(("2/7/2027", "2/7/27"), ("2/7/2027", "07.02.2027"), ("2/7/2027", "2027-02-07")),
    *(("e\u0301", "é"), ("a\0b", "ab"), (LONG, LONG[:32_767]), ("😀" + LONG, "😀" + LONG[:32_765])),
]


def cases(output):
    return [{"id": f"q{n}", "input": f"Q{n}", "output": output} for n in range(4)]


def labelled(rows, **changed):
    return [row | {"label": "yes" if n % 2 else "no"} | changed for n, row in enumerate(rows)]


def table(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def short(text):
    return ascii(text[-12:])


@pytest.mark.parametrize(("seen", "now"), DIFFERENT, ids=short)
def test_labels_for_another_text_are_refused(seen, now):
    labels = labelled(sample_outputs(cases(seen), 4))
    with pytest.raises(InputError, match="its output is not"):
        score_file(cases(now), lambda output: 1, labels=labels)
    write_table("ann.csv", labelled(cases(seen)))
    write_table("bo.csv", labelled(cases(now)))
    for read in (read_ratings, audit_judges):
        with pytest.raises(InputError, match="other texts"):
            read(["ann.csv", "bo.csv"])
    with pytest.raises(InputError, match="its output is not"):
        LabelFile(Path("ann.csv"), output_pool(cases(now)), forms.yes_or_no("Right?"), 4, seed=0)


@pytest.mark.parametrize(("drawn", "saved"), RESAVED, ids=short)
def test_what_a_spreadsheet_does_is_no_change(drawn, saved):
    write_rows("ann.jsonl", labelled(cases(drawn)))
    write_rows("bo.jsonl", labelled(cases(saved)))
    assert score_file(cases(drawn), lambda output: 1, labels=["ann.jsonl", "bo.jsonl"]).corrected
    assert audit_judges(["ann.jsonl", "bo.jsonl"]).case_count == 4


def save_with_and_without_zeros(drawn, saved):
    """Two raters differ on the first 3 of 25 cases, whose outputs the second rater's spreadsheet has changed."""
    rows = labelled({"id": f"{n:03}", "input": f"Q{n}", "output": drawn if n < 3 else "Text"} for n in range(25))
    write_rows("ann.csv", rows)
    changed = [row | {"output": saved, "label": "yes" if row["label"] == "no" else "no"} for row in rows[:3]]
    write_rows("bo.csv", [row | {"id": int(row["id"])} for row in changed + rows[3:]])


@pytest.mark.parametrize("files", [["ann.csv", "bo.csv"], ["bo.csv", "ann.csv"]])
def test_a_save_that_respells_ids_and_texts_never_parts_a_case(files):
    save_with_and_without_zeros("2024-01-05", "1/5/2024")
    audit = audit_judges(files)
    assert (audit.case_count, audit.raters.shared) == (25, 25)
    save_with_and_without_zeros("1/2", "2-Jan")
    for read in (read_ratings, audit_judges):
        with pytest.raises(InputError, match=r"bo\.csv.*'0' seems to be '000'.*row 2 of ann\.csv has another output"):
            read(files)


def test_ids_that_share_only_their_numbers_are_other_cases():
    write_rows("ann.csv", labelled({"id": f"{n:03}", "output": f"A{n}"} for n in range(4)))
    write_rows("bo.csv", labelled({"id": n, "output": f"B{n}"} for n in range(4)))
    assert audit_judges(["ann.csv", "bo.csv"], metric=lambda output: 1).case_count == 8


def test_questions_that_differ_in_a_sign_are_different():
    write_rows("ann.csv", labelled(cases("x"), asked="Is it < 5?"))
    write_rows("bo.csv", labelled(cases("x"), asked="Is it > 5?"))
    with pytest.raises(InputError, match="another question"):
        read_ratings(["ann.csv", "bo.csv"])


@pytest.mark.parametrize("column", ["output", "trajectory"])
@pytest.mark.parametrize("whole_file", ["ann.csv", "zoe.jsonl"])
def test_a_cut_cell_is_read_as_another_rater_has_it(column, whole_file):
    steps = [{"role": "user", "content": LONG}, {"role": "assistant", "content": "The end"}]
    rows = labelled(cases("Done"), **{column: steps if column == "trajectory" else LONG + "The end"})
    rows = [row | {"input": steps[:1]} for row in rows]  # Once cut, it is the same text as the steps.
    write_table(whole_file, rows)
    write_table("drawn.csv", rows)
    for file in ("bo.csv", "cy.csv"):
        write_rows(file, [{name: cell[:32_767] for name, cell in row.items()} for row in table("drawn.csv")])
    files, judged = ["bo.csv", "cy.csv", whole_file], []

    def judge(output, trajectory=None):
        judged.append(f"{output} {trajectory}")
        return 1

    assert audit_judges(files, metric=judge).case_count == 4
    assert judged and all("The end" in text for text in judged)
    AgreedFile(Path("final.csv"), read_team_labels(list(map(Path, files))))
    assert all("The end" in row[column] for row in table("final.csv"))


@pytest.mark.parametrize("whole_file", ["ann.csv", "zoe.csv"])
@pytest.mark.parametrize("damaged", [["bo.csv"], ["bo.csv", "cy.csv"]])
def test_a_lost_symbol_is_read_as_another_rater_has_it(whole_file, damaged):
    rows = [{"id": f"c{n}", "output": f"x {'≥≤'[n % 2]} 3", "policy": "a → b", "label": "yes"} for n in range(4)]
    write_table(whole_file, rows)
    for file in damaged:
        write_rows(file, [row | {"output": "x ? 3", "policy": "a ? b", "label": "no"} for row in rows])
    judged = set()

    def judge(output, policy):
        judged.add((output, policy))
        return 1

    for files in ([*damaged, whole_file], [whole_file, *damaged]):
        audit_judges(files, metric=judge)
        final = AgreedFile(Path(f"from-{files[0]}"), read_team_labels(list(map(Path, files)), shows=["policy"]))
        for found in (table(final.path), map(final.shown, final.asked)):
            assert {(row["output"], row["policy"]) for row in found} == judged
        assert judged == {("x ≥ 3", "a → b"), ("x ≤ 3", "a → b")}


@pytest.mark.parametrize(("whole", "saved"), [(("Ok?", "Ok→"), ("Ok?", "Ok?")), (("x ≥ 3", "x ≤ 3"), ("x ? 3",) * 2)])
def test_sides_that_differ_only_in_a_symbol_stay_apart(whole, saved):
    for file, (a, b) in {"bo.csv": saved, "cy.csv": saved, "di.csv": whole, "ed.csv": whole}.items():
        write_rows(file, [{"id": "c", "output_a": a, "output_b": b, "label": "a"}])
    for files in (["bo.csv", "cy.csv", "di.csv"], ["di.csv", "ed.csv"]):
        [case] = read_ratings(files).cases
        assert (case.row.text("output_a"), case.row.text("output_b")) == whole
