"""A table that a spreadsheet has damaged is refused with the true cause, and no other table is given that cause."""

from pathlib import Path

import pytest

from evenhand import InputError, audit_judges, rank_models, sample_outputs, sample_pairs, score_file
from evenhand.data.files import write_rows
from evenhand.jobs.labels.tables import about_ids_made_dates

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
ROWS = [{"id": f"7-{n}", "input": f"Q{n}", "output": f"π is {n}", "expected": "none"} for n in range(1, 13)]
ANSWERS = [{"prompt": f"Q{n}", "model": model, "output": f"π is {model}{n}"} for n in range(12) for model in "xy"]


def changed(rows, old, new):
    return [{name: str(cell).replace(old, new) for name, cell in row.items()} for row in rows]


@pytest.mark.parametrize("files", [["bo.csv"], ["ann.csv", "bo.csv"], ["bo.csv", "ann.csv"]])
@pytest.mark.parametrize("pairs", [False, True])
def test_lost_letters_are_blamed_on_the_file_that_lost_them(files, pairs):
    def use():
        if pairs:
            return rank_models(ANSWERS, judge=lambda question, a, b: "A", labels=files)
        return score_file(ROWS, "exact_match", labels=files)

    drawn = sample_pairs(ANSWERS, 12) if pairs else sample_outputs(ROWS, 12)
    rows = [row | {"label": "a" if pairs else "yes"} for row in drawn]
    write_rows("ann.csv", rows)
    write_rows("bo.csv", changed(rows, "π", "?"))
    with pytest.raises(InputError, match=r'^bo.csv, row \d+: .* have become "\?".*CSV UTF-8'):
        use()
    write_rows("bo.csv", changed(rows, "π is", "? was"))
    with pytest.raises(InputError, match=r"other texts|not those of the pair|not the one that has id"):
        use()


def test_ids_that_became_dates_are_named():
    whole = [row | {"label": "yes" if n % 2 else "no"} for n, row in enumerate(ROWS)]
    dated = [whole[0] | {"id": "1-Jul"}, *whole[1:]]
    cause = "turned ids into dates, such as '1-Jul'"
    with pytest.raises(InputError, match=cause):
        score_file(ROWS, "exact_match", labels=dated)
    for labels, judged in ((dated, whole), (whole, dated)):
        with pytest.raises(InputError, match=cause):
            audit_judges(labels, verdicts=[{"id": row["id"], "judge": "j", "score": 1} for row in judged])
        write_rows("ann.csv", labels)
        write_rows("bo.csv", judged)
        assert cause in " ".join(audit_judges(["ann.csv", "bo.csv"]).notes)


@pytest.mark.parametrize("date", ["2-Jul", "Jul-00", "02. Jul", "7/2/2027", "02.07.2027", "2027-07-02 00:00:00"])
def test_a_date_is_known_in_each_spelling(date):
    assert repr(date) in about_ids_made_dates([date], ["7-2"])


@pytest.mark.parametrize(
    ("unmatched", "other"), [("2027-07-02", "2027-07-03"), ("2-Jul", "case 7"), ("2-Jul", "7"), ("1.2.3", "7-2")]
)
def test_other_unmatched_ids_are_not_blamed_on_a_spreadsheet(unmatched, other):
    assert about_ids_made_dates([unmatched], [other]) is None


def test_a_table_drawn_for_a_comparison_is_told_from_one_for_a_score(cli):
    write_rows("answers.jsonl", ANSWERS)
    cli("sample", "answers.jsonl", "--for", "compare", "--output", "labels.jsonl")
    table = Path("labels.jsonl")
    table.write_text(table.read_text("utf-8").replace('"label": ""', '"label": "yes"'), "utf-8")
    ran = cli("score", "answers.jsonl", "--rubric", "Right?", "--judge", "gpt-4o", "--labels", table)
    assert "drawn for `evenhand compare`. Label a table that `evenhand sample --for score`" in ran.err


@pytest.mark.parametrize(
    ("text", "name", "is_noted"),
    [
        ("x" * 32_767, "a.csv", False),
        ("x" * 32_768, "a.csv", True),
        ("😀" * 16_384, "a.tsv", True),
        ("x" * 32_768, "a.jsonl", False),
    ],
    ids=["fits", "long", "emoji", "no spreadsheet"],
)
def test_a_cell_that_excel_would_cut_is_written_whole_with_a_note(cli, text, name, is_noted):
    write_rows("rows.jsonl", [{"input": "Q", "output": text}])
    ran = cli("sample", "rows.jsonl", "--output", name)
    assert ("has a longer one in 1 row, starting at row 2" in ran.err) == is_noted
    assert text in Path(name).read_text("utf-8")
