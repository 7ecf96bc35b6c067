"""The newest answer to each case stands, whatever a spreadsheet saves over the file."""

import csv
import shutil
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from evenhand import Rubric, audit_judges, sample_outputs, score_file
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.data.files import read_rows, write_rows
from evenhand.jobs.labels.newest import with_newest_answers
from evenhand.jobs.labels.sampling import output_pool
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.label_file import LabelFile
from evenhand.jobs.trust.label.session import LabellingSession, PageRequest
from evenhand.testing import ScriptedJudge

ROWS = [{"id": f"r{n}", "input": f"Q{n}", "output": f"Answer {n}"} for n in range(12)]
RELEASED = Path(__file__).parents[3] / "store" / "released" / "0.2.0" / "labels"


def as_read(path="labels.csv"):
    return [
        (row.text("label") or "", row.text("note") or "") for row in with_newest_answers(read_rows(path, ["label"]))
    ]


class Labelling(RuleBasedStateMachine):
    """A rater, a command that stops and starts, and a spreadsheet that respells numbers and keeps old copies."""

    pool = output_pool([{"id": f"00{n}", "output": f"{n}.50"} for n in range(3)])
    cases, labels, notes = st.integers(0, 2), st.sampled_from(["1", "2", "3"]), st.sampled_from(["", "Odd", "=Hm"])

    def __init__(self):
        super().__init__()
        self.path = Path(tempfile.mkdtemp(dir=".")) / "labels.csv"
        self.newest, self.undos, self.copies = [("", "")] * 3, [], []
        self.held = defaultdict(set)
        """The labels that the copies of each revision have had."""
        self.start()
        self.open_in_spreadsheet()

    def on_disk(self):
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def save_copy(self, rows):
        with self.path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
            writer.writeheader()
            writer.writerows(row | {"id": int(row["id"]), "output": float(row["output"])} for row in rows)

    def send(self, action, case, label, note):
        key = self.session.labels.asked[case]
        seen = self.session.handle(PageRequest("tab", "open", key))["case"]["answer"]
        assert (seen.label or "", seen.note) == self.newest[case]
        assert "saved" in self.session.handle(PageRequest("tab", action, key, label or None, note, seen))
        self.newest[case] = label, note
        assert [row["label"] for row in self.on_disk()] == [label for label, _ in self.newest]

    @rule()
    def start(self):
        self.session = LabellingSession(LabelFile(self.path, self.pool, forms.points("Good?", 1, 3), 3, 0))
        assert [row["label"] for row in self.on_disk()] == [label for label, _ in self.newest]

    @rule(case=cases, label=labels, note=notes)
    def answer(self, case, label, note):
        self.undos.append((case, *self.newest[case]))
        self.send("label", case, label, note)

    @precondition(lambda self: self.undos)
    @rule()
    def undo(self):
        self.send("undo", *self.undos.pop())

    @rule()
    def open_in_spreadsheet(self):
        self.session.labels.sync()
        self.session.labels.save({})
        self.copies.append(self.on_disk())
        for row in self.copies[-1]:
            self.held[row["label_revision"]].add(row["label"])

    @rule(choice=st.integers(0, 99))
    def save_an_old_copy(self, choice):
        self.save_copy(self.copies[choice % len(self.copies)])
        assert [(label, note.lstrip("'")) for label, note in as_read(self.path)] == self.newest

    @rule(case=cases, label=labels)
    def type_into_the_newest_copy(self, case, label):
        """The untouched copy is kept too. A label that its revision has had is just what an old copy would hold."""
        self.copies.append([dict(row) for row in self.copies[-1]])
        row = self.copies[-1][case]
        row["label"] = label
        if label not in self.held[row["label_revision"]]:
            self.held[row["label_revision"]].add(label)
            self.newest[case] = label, self.newest[case][1]
        self.save_copy(self.copies[-1])
        assert [label for label, _ in as_read(self.path)] == [label for label, _ in self.newest]
        self.session.labels.sync()


@pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")
def test_the_newest_answer_stands_through_answers_undos_restarts_and_stale_saves(monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    options = settings(max_examples=25, stateful_step_count=25, derandomize=True, deadline=None, database=None)
    run_state_machine_as_test(Labelling, settings=settings(options, suppress_health_check=list(HealthCheck)))


@pytest.mark.parametrize("keeps_revisions", [True, False])
def test_a_correction_an_undo_and_a_note_outlive_an_older_copy(labelling, sheet, keeps_revisions):
    with labelling(ROWS) as tab:
        tab.label("yes", "yes")
        old = [
            {name: cell for name, cell in row.items() if keeps_revisions or "revision" not in name}
            for row in sheet.read()
        ]
        tab.reopen(1)
        tab.label("no", note="Wrong sum")
        tab.reopen(2)
        tab.move("undo")
        old[4]["label"] = "Fail"
        sheet.write(old)
        with pytest.warns(EvenhandWarning):
            tab.move("show")
    assert tab.state["notices"] == [
        "labels.csv was saved with 2 older answers (cases 1 and 2). What is newer stands. "
        "To change one back, use the page, or open the file afresh.",
        "Took in 1 label from labels.csv (case 5).",
    ]
    assert sheet.column()[:5] == ["no", "", "", "", "no"] and sheet.column("note")[0] == "Wrong sum"


@pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")
def test_an_untouched_copy_does_not_reverse_an_edit_and_a_fresh_one_can(labelling, sheet):
    with labelling(ROWS, n=1) as tab:
        tab.label("yes", note="Fine")
        [untouched] = sheet.read()
        sheet.write([untouched | {"label": "no", "note": "Wrong"}])
        tab.move("show")
    sheet.write([untouched])
    assert as_read() == [("no", "Wrong")]
    with labelling(ROWS, n=1) as tab:
        [fresh] = sheet.read()
        assert (fresh["label"], fresh["note"]) == ("no", "Wrong")
        sheet.write([fresh | {"label": "yes"}])
        tab.move("show")
    assert as_read() == [("yes", "Wrong")]


def test_a_note_typed_into_an_older_copy_is_added_to_the_newer_one(labelling, sheet):
    with labelling(ROWS, n=1) as tab:
        [old] = sheet.read()
        tab.label("no", note="Wrong sum")
    sheet.write([old | {"note": "Rude"}])
    with pytest.warns(EvenhandWarning):
        assert as_read() == [("no", "Wrong sum\nRude")]
        with labelling(ROWS, n=1):
            assert sheet.column("note") == ["Wrong sum\nRude"]


def test_labels_that_a_smaller_copy_has_no_rows_for_are_named_and_put_back(labelling, sheet):
    with labelling(ROWS, n=2):
        old = sheet.read()
    with labelling(ROWS, n=3) as tab:
        tab.label("yes", "no", "no")
    newest = sheet.read()
    [absent] = {row["id"] for row in newest} - {row["id"] for row in old}
    sheet.write(old)
    with pytest.warns(EvenhandWarning) as caught:
        as_read()
        with labelling(ROWS, n=2):
            assert sorted(sheet.read(), key=str) == sorted(newest, key=str)
    assert f"lacks 1 label that the labelling page saved, for '{absent}'" in str(caught[1].message)


def test_a_label_typed_over_one_that_the_copy_never_held_is_used_and_named(labelling, sheet):
    with labelling(ROWS, n=1) as tab:
        [old] = sheet.read()
        tab.label("no")
    sheet.write([old | {"label": "yes"}])
    with pytest.warns(EvenhandWarning, match=r"typed into an older copy in 1 row \(2\)"):
        assert as_read() == [("yes", "")]


@pytest.mark.parametrize("writer", ["sample", "another program"])
def test_a_new_table_under_the_old_name_gets_none_of_the_old_labels(labelling, cli, writer):
    write_rows("rows.csv", ROWS)
    with labelling("rows.csv") as tab:
        tab.label("yes", "no")
    Path("labels.csv").unlink()
    if writer == "sample":
        cli("sample", "rows.csv")
    else:
        write_rows("labels.csv", [row | {"output": "Other", "label": ""} for row in ROWS])
    with warnings.catch_warnings(action="error"):
        assert set(as_read()) == {("", "")}


def test_a_backup_of_version_1_names_what_a_stale_file_lacks():
    shutil.copy(RELEASED / "pairs-backup-1.json", ".labels.csv.backup")
    shutil.copy(RELEASED / "pairs.csv", "labels.csv")
    with warnings.catch_warnings(action="error"):
        as_read()
    shutil.copy(RELEASED / "pairs-empty.csv", "labels.csv")
    with pytest.warns(EvenhandWarning, match=r"lacks 2 labels .* no label in 3 rows \(2, 3 and 4\)"):
        as_read()


RESAVED = {
    "3.50": "3.5",
    "1e3": "1.00E+03",
    "0012": "12",
    "1234567890123456789": "1.23457E+18",
    "1/2": "02-Jan",
    "2024-03-05": "3/5/2024",
    "9:30 pm": "9:30:00 PM",
    "$5.5": "$5.50",
    "In 東京 now": "In ?? now",
}


def test_labelling_goes_on_after_a_spreadsheet_respells_cells(labelling, sheet):
    rows = [{"id": f"0{n}", "input": text, "output": text} for n, text in enumerate(RESAVED)]
    with labelling(rows) as tab:
        before = sheet.read()
        respelt = (
            {"id": int(row["id"]), "input": RESAVED[row["input"]], "output": RESAVED[row["output"]]} for row in before
        )
        sheet.write([row | cells for row, cells in zip(before, respelt, strict=True)])
        tab.label("yes")
        assert sheet.column("output") == [row["output"] for row in before]
        sheet.write([row | {"output": "My own answer"} for row in before])
        assert "its output is not the one that has id" in tab.move("label", "no")


def test_a_raters_name_is_written_kept_and_never_mixed_with_anothers(labelling, sheet):
    with labelling(ROWS, n=2, rater="Ada") as tab:
        blank = sheet.read()
        tab.label("yes")
        assert "<b>Ada</b>" in tab.request()[1]
    with labelling(ROWS, n=3):
        assert sheet.column("rater") == ["Ada"] * 3
    with pytest.raises(InputError, match="its label is by 'Ada', not 'Bo'"), labelling(ROWS, rater="Bo"):
        pass
    sheet.write(blank)
    with pytest.raises(InputError, match="holds the labels of 'Ada'"), labelling(ROWS, rater="Bo"):
        pass


def test_ids_that_a_spreadsheet_respelt_are_read_as_the_page_wrote_them(labelling, sheet):
    respelt = {"007": "7", "7": "7", "1-2": "02-Jan", "12345678901234567890": "1.23457E+19", "mine": "renamed"}
    with labelling([{"id": id, "output": f"Answer {n}"} for n, id in enumerate(respelt)]) as tab:
        tab.label("yes", "no")
    ids = [id.replace("mine", "renamed") for id in sheet.column("id")]
    sheet.write([row | {"id": respelt[row["id"]]} for row in sheet.read()])
    assert [row.text("id") for row in with_newest_answers(read_rows("labels.csv", ["id", "label"]))] == ids


def texts_judged(path="labels.csv"):
    judge = ScriptedJudge(1.0)
    audit_judges(path, judge, metric=Rubric("Good?"), recheck=0)
    return sorted((case.input, case.output) for case in judge.calls)


@pytest.mark.filterwarnings("ignore:No recommendation")
@pytest.mark.parametrize("keeps_revisions", [True, False])
def test_a_judge_gets_the_numbers_and_dates_that_the_rater_saw(labelling, sheet, keeps_revisions):
    respelt = {text: saved for text, saved in RESAVED.items() if text.isascii()} | {"true": "TRUE"}
    with labelling([{"id": f"1-{n}", "input": text, "output": text} for n, text in enumerate(respelt)]) as tab:
        tab.label("yes", "no")
    rows = [row | {"input": respelt[row["input"]], "output": respelt[row["output"]]} for row in sheet.read()]
    sheet.write(
        [row | ({"id": f"0{row['id'][-1]}-Jan"} if keeps_revisions else {"label_revision": ""}) for row in rows]
    )
    assert texts_judged() == sorted((text, text) for text in respelt)


@pytest.mark.filterwarnings("ignore:No recommendation")
@pytest.mark.parametrize(
    ("text", "saved", "has_backup"),
    [("word " * 7000 + "end", ("word " * 7000)[:32_767], True), ("In 東京", "In ??", True), ("1/2", "02-Jan", False)],
    ids=["cut", "lost letters", "no backup"],
)
def test_a_text_that_cannot_be_put_back_is_refused_until_label_runs_again(labelling, sheet, text, saved, has_backup):
    rows = [{"id": "a", "input": text, "output": "Yes"}]
    with labelling(rows) as tab:
        tab.label("yes")
    sheet.write([row | {"input": saved} for row in sheet.read()])
    name = "labels.csv" if has_backup else shutil.copy("labels.csv", "sent.csv")
    for job in (lambda: texts_judged(name), lambda: score_file(rows, lambda output: 1, labels=name)):
        with pytest.raises(InputError, match="row 2: its input is not the text that the rater saw"):
            job()
    with labelling(rows):
        assert texts_judged() == [(text, "Yes")]


@pytest.mark.parametrize("name", ["labels.csv", "labels.tsv", "labels.jsonl", "labels.json"])
def test_an_untouched_file_is_never_taken_for_a_changed_one(labelling, name):
    outputs = [
        "=1+1",
        "'=x",
        " -a",
        "",
        "a\r\nb\rc\t",
        "a\0b",
        "a\ud83db",
        "e\u0301\ufeff",
        1.0,
        True,
        {"b": [1.0]},
        "null",
    ]
    with labelling([{"id": n, "input": "Q", "output": each} for n, each in enumerate(outputs)], output=name) as tab:
        tab.label("yes")
    assert len(as_read(name)) == len(outputs)


@pytest.mark.parametrize(
    ("ada", "bo", "label", "cause"),
    [
        ("Ada", "Bo", "yes", "holds the labels of 'Ada'"),
        (None, None, "no", "is from another labelling page"),
        (None, None, "yes", "is from another labelling page"),
        (None, "Bo", "yes", "is from another labelling page"),
    ],
)
def test_another_raters_backup_never_fills_a_file(labelling, ada, bo, label, cause):
    with labelling(ROWS, n=3, rater=ada) as tab:
        tab.label("yes", "yes", "yes")
    with labelling(ROWS, n=3, rater=bo, output="bo.csv") as tab:
        tab.label(label)
    shutil.copy("bo.csv", "labels.csv")
    with pytest.raises(InputError, match=f"{cause}.*move .labels.csv.backup"):
        as_read()
    with pytest.raises(InputError, match=cause), labelling(ROWS, n=3, rater=bo):
        pass
    Path(".labels.csv.backup").unlink()
    assert as_read() == [(label, ""), ("", ""), ("", "")]


def test_a_backup_never_fills_a_new_sample_of_the_same_name(labelling):
    with labelling(ROWS, n=3) as tab:
        tab.label("yes", "yes", "yes")
    write_rows("labels.csv", sample_outputs(ROWS, 12))
    with pytest.raises(InputError, match="lacks labels that its backup holds, and has no `label_revision`"):
        as_read()


def test_a_file_whose_only_row_is_ahead_of_its_backup_is_still_its_own(labelling):
    with labelling(ROWS, n=1) as tab:
        tab.label("yes")
        shutil.copy(".labels.csv.backup", "older")
        tab.reopen(1)
        tab.label("no")
    shutil.copy("older", ".labels.csv.backup")
    with warnings.catch_warnings(action="ignore"):
        assert as_read() == [("no", "")]


def test_a_file_that_is_ahead_of_its_backup_is_still_its_own(labelling):
    with labelling(ROWS, n=2) as tab:
        tab.label("yes")
        shutil.copy(".labels.csv.backup", "older")
        tab.label("no")
    shutil.copy("older", ".labels.csv.backup")
    assert as_read() == [("yes", ""), ("no", "")]
