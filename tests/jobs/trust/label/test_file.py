"""The labels file: what reads it, and what may happen to it."""

import json
from collections import Counter
from pathlib import Path

import pytest

from evenhand import (
    Checklist,
    InputError,
    Rubric,
    audit_checklist,
    audit_judges,
    compare_targets,
    rank_models,
    score_file,
)
from evenhand.core.errors import EvenhandWarning
from evenhand.data.files import write_rows
from evenhand.jobs.compare.sampling import comparison_pool
from evenhand.jobs.labels.sampling import output_pool, pair_pool
from evenhand.jobs.trust.label import forms
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore:No recommendation", "ignore:With fewer than", "ignore:The labels are")
ROWS = [{"id": f"r{n}", "input": f"Q{n}", "output": f"Café {n}"} for n in range(12)]
GOOD = Rubric("Good?")


def audited(name="labels.csv", **options):
    judge = ScriptedJudge(0.5, "A")
    found = audit_judges(name, judge, recheck=0, **options)
    return judge.calls, [each["label"] for each in found.results()]


@pytest.mark.parametrize("name", ["labels.csv", "labels.tsv", "labels.jsonl", "labels.json"])
def test_a_judge_sees_in_the_labels_just_what_it_sees_in_the_source(labelling, name):
    texts = ["=SUM(A1:A3)", "- one\n- two", "'=' assigns", "@home", "+44 20", "-3", "\tcode", 'a,"b"', "東京"]
    rows = [
        {"id": f"-{n}x", "input": text, "context": text, "output": text, "policy": text, "prompt_id": f"p{n}"}
        for n, text in enumerate(texts)
    ]
    rows.append(rows[0] | {"id": "reply", "output": {"model": "gpt-x", "choices": [{"message": {"content": "Hi"}}]}})
    rows.append(rows[0] | {"id": "steps", "output": "", "trajectory": [{"tool": "search"}], "context": ["a", "b"]})
    rubric, direct = Rubric("Good?", shows=["policy"]), ScriptedJudge(0.5)
    score_file(rows, rubric, direct)
    with labelling(output_pool(rows, ["policy"]), output=name) as tab:
        tab.label("yes", "no", note="- a list")
    with labelling(output_pool(rows, ["policy"]), output=name) as tab:
        assert tab.state["labelled"] == 2
    seen, labels = audited(name, metric=rubric)

    def asked(cases):
        return {
            case.id: (case.prompt_id, rubric.request(case).messages[1].content.replace(" \n", "\n")) for case in cases
        }

    assert asked(seen) == asked(direct.calls) and labels[:3] == ["pass", "fail", None]
    assert seen[0].metadata["note"] == "- a list"
    assert "gpt-x" not in Path(name).read_text()
    assert score_file(rows, rubric, direct, labels=name).corrected.overall.labels == 2


def test_no_cell_is_a_formula(labelling, sheet, cli):
    write_rows("rows.jsonl", [{"id": "=1", "output": "=2"}])
    with labelling("rows.jsonl", forms.yes_or_no("=3")) as tab:
        tab.label("no", note="=4")
    assert [cell for cell in sheet.read()[0].values() if "=" in cell] == ["'=1", "'=2", "'=4", "'=3"]
    assert cli("sample", "rows.jsonl", "--output", "drawn.csv").code == 0
    assert audited("drawn.csv", metric=GOOD)[0][0].output == "=2"


def test_points_that_do_not_span_their_scale_are_read_on_it(labelling):
    with labelling(ROWS, forms.points("Good?", 1, 5), n=3) as tab:
        tab.label("1", "1", "1")
    assert audited(metric=GOOD)[1] == ["fail"] * 3
    assert score_file(ROWS, lambda output: 1, labels="labels.csv").corrected.overall.mean == 0
    with pytest.raises(InputError, match="row 2: label_scale is 1 to 5, so the labels cannot be read on the scale 0"):
        audited(metric=GOOD, label_scale=(0, 10))


def test_pairs_keep_their_sides_and_steps_and_correct_a_ranking(labelling, sheet):
    rows = [
        {"prompt": f"Q{n}", "model": f"model-{side}", "output": f"- {side}{n}", "trajectory": [{"tool": side}]}
        for n in range(12)
        for side in "xy"
    ]
    with labelling(pair_pool(rows), forms.better_side(None)) as tab:
        assert "model-" not in json.dumps(tab.state) + Path("labels.csv").read_text()
        tab.label(*("a" if "x" in row["output_a"] else "b" for row in sheet.read()))
    assert set(sheet.column()) == {"a", "b"}
    assert all(pair.steps[0] == [{"tool": pair.output_a[2]}] for pair in audited()[0])
    ranked = rank_models(rows, ScriptedJudge(winners="tie"), labels="labels.csv").to_dict()
    assert ranked["best_model"] == "model-x"


def test_a_file_of_pairs_gives_its_own_pairs_even_when_a_prompt_repeats(labelling, sheet):
    rows = [{"instruction": "Q", "output_a": f"a{n}", "output_b": f"b{n}", "label": "a"} for n in range(9)]
    with labelling(pair_pool(rows + rows[:1]), forms.better_side(None)):
        drawn = [sorted((row["output_a"], row["output_b"])) for row in sheet.read()]
    assert sorted(drawn) == [[f"a{n}", f"b{n}"] for n in range(9)] and set(sheet.column()) == {""}


@pytest.mark.parametrize("name", ["labels.csv", "labels.jsonl"])
def test_a_checklists_skipped_case_is_not_one_with_no_item(labelling, name):
    checklist = Checklist([{"id": "a;b", "description": "Is warm"}, {"id": 2, "description": "Is short"}])
    with labelling(ROWS, forms.items_found(checklist), output=name) as tab:
        tab.label(["a;b", "2"], [])
        tab.move("skip")
        tab.label(["2"])
    with labelling(ROWS, forms.items_found(checklist), output=name) as tab:
        assert (tab.state["labelled"], tab.state["skipped"]) == (3, 1)
    with pytest.warns(EvenhandWarning, match="Left out 9 rows with no label"):
        found = audit_checklist(name, checklist, "gpt-4o")
    assert (found.case_count, [item.labelled for item in found.judges[0].items]) == (3, [1, 2])


def test_a_spreadsheets_changes_are_taken_in_and_its_damage_is_mended(labelling, sheet):
    rows = [row | {"id": f"00{n}"} for n, row in enumerate(ROWS)]
    with labelling(rows) as tab:
        tab.label("yes", "no")
    before = sheet.read()
    edited = [row | {"id": int(row["id"]), "who": "Ada"} for row in before]
    edited[2] |= {"label": "PASS", "note": "Très bien"}
    sheet.write(sorted(edited, key=lambda row: row["id"]), ";", "utf-16")
    with labelling(rows) as tab:
        tab.label("no")
    assert sheet.column()[:5] == ["yes", "no", "yes", "no", ""] and sheet.column("note")[2] == "Très bien"
    assert sheet.column("id") == [row["id"] for row in before] and set(sheet.column("who")) == {"Ada"}


@pytest.mark.parametrize("running", [True, False])
def test_an_old_copy_saved_over_the_file_loses_nothing(labelling, sheet, running):
    with pytest.warns(EvenhandWarning, match="had lost 2 labels, now put back"):
        with labelling(ROWS) as tab:
            old = sheet.read()
            tab.label("yes", "no", note="Why")
            old[5]["label"] = "yes"
            sheet.write(old)
            if running:
                tab.move("show")
        if not running:
            with labelling(ROWS):
                pass
    assert sheet.column()[:6] == ["yes", "no", "", "", "", "yes"] and sheet.column("note")[:2] == ["Why", "Why"]


def test_deleting_the_file_starts_again_and_a_larger_sample_adds_to_it(labelling, sheet):
    rows = [{"output": f"answer {n}"} for n in range(400)]
    with labelling(rows, n=3) as tab:
        tab.label("yes", "no", "no")
    first = sheet.read()
    for n in (200, 2):
        with labelling(rows, n=n):
            assert all(row in sheet.read() for row in first) and len(set(sheet.column("id"))) == 200
    Path("labels.csv").unlink()
    with labelling(rows, n=3):
        assert sheet.column() == ["", "", ""]


def test_a_table_from_sample_is_gone_on_with(labelling, sheet, cli):
    write_rows("rows.jsonl", ROWS)
    cli("sample", "rows.jsonl")
    sheet.write([row | {"label": "Fail" * (place < 2)} for place, row in enumerate(sheet.read())])
    with labelling("rows.jsonl") as tab:
        tab.label("yes")
    assert sheet.column()[:4] == ["no", "no", "yes", ""]


def test_a_write_that_fails_leaves_the_file_whole_and_the_case_on_screen(labelling, sheet, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with labelling(ROWS) as tab:
        tab.label("yes")
        with monkeypatch.context() as patch:
            patch.setattr("os.fsync", full)
            assert "No space left" in tab.move("label", "no")
        assert sheet.column()[:2] == ["yes", ""]
        tab.label("yes")
    assert sheet.column()[:3] == ["yes", "yes", ""]


def test_a_file_spoilt_while_it_is_served_is_not_overwritten(labelling, sheet):
    with labelling(ROWS) as tab:
        sheet.write([row | {"label": "maybe"} for row in sheet.read()])
        assert "row 2: label is 'maybe'" in tab.move("label", "no")
    assert set(sheet.column()) == {"maybe"}


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([row | {"output": f"New {row['id']}"} for row in ROWS], (), "row 2: its output is not the one that has id"),
        ([{"id": "x", "output": "Other"}], (), "matches no case of rows.csv"),
        (ROWS, ("--rubric", "Short?"), "its label answers another question: `asked` is 'Is this answer good?'"),
        (ROWS, ("--rubric", "Is this answer good?", "--scale", 1, 5), "label is 'yes', which is not a number"),
        (ROWS, ("--checklist", "list.json"), "there is no 'covered' column"),
        (ROWS, ("--checklist", "list.json", "--rubric", "Short?"), "one question"),
        (ROWS, ("--scale", 0, 100), "within 0 to 10"),
        (ROWS, ("--output", "rows.csv"), "also an input"),
        (ROWS, ("-n", 0), "at least one row"),
        ([row | {"note": "x"} for row in ROWS], ("--shows", "note"), "read as the labels' own `note`"),
        ([{"output": "data:image/png;base64,AAAA"}], (), "row 2: `output` cannot be judged"),
        ([{"prompt": "Q", "output_a": "a", "output_b": "b"}], ("--scale", 1, 5), "Pairs take no"),
    ],
)
def test_bad_input_is_refused_and_no_label_is_touched(labelling, cli, monkeypatch, rows, options, cause):
    with labelling(ROWS, forms.yes_or_no(None)) as tab:
        tab.label("yes")
    before = Path("labels.csv").read_bytes()
    write_rows("rows.csv", rows)
    Path("list.json").write_text('{"items": [{"id": "a", "description": "Is warm"}]}')
    monkeypatch.setattr(
        "evenhand.jobs.trust.label.server.LabelServer.serve_forever", lambda _: pytest.fail("It served.")
    )
    ran = cli("label", "rows.csv", "--no-browser", *options)
    assert (ran.code, ran.out) == (2, "") and cause in ran.err
    assert Path("labels.csv").read_bytes() == before


def test_dialogues_written_as_one_text_are_pairs():
    start = "\n\nHuman: Hi\n\nAssistant: Hello\n\nHuman: Which day?\n\nAssistant:"
    [pair, _], _ = audited([{"chosen": f"{start} Friday", "rejected": f"{start} Blue"}])
    assert {pair.output_a, pair.output_b} == {"Friday", "Blue"}
    assert [each["content"] for each in pair.a.input] == ["Hi", "Hello", "Which day?"]


def test_every_output_of_a_case_is_labelled_for_a_comparison_and_a_larger_sample_adds_whole_cases(labelling, sheet):
    rows = [{"input": f"Q{n}", "model": model, "output": f"={model} {n}"} for n in range(12) for model in "xyz"]

    def label_all(tab):
        while case := tab.state["case"]:
            tab.label("no" if "=z" in json.dumps(case["answers"]) else "yes")

    with labelling(comparison_pool(rows), n=4) as tab:
        assert tab.state["total"] == 12
        label_all(tab)
    sheet.write(sheet.read()[1:])
    with labelling(comparison_pool(rows), n=8) as tab:
        assert (tab.state["labelled"], tab.state["total"]) == (12, 24)
        label_all(tab)
    assert set(Counter(sheet.column("input")).values()) == {3}
    corrected = compare_targets(rows, metrics=GOOD, judge=ScriptedJudge(0.5), labels="labels.csv").corrected
    assert (corrected.labels, [change.difference for change in corrected.changes]) == (24, [0, -1])
    assert len(audited(metric=GOOD)[1]) == 24


def test_pairs_that_were_drawn_with_no_source_key_can_be_gone_on_with(labelling, sheet):
    rows = [{"prompt": f"Q{n}", "model": side, "output": f"{side}{n}"} for n in range(4) for side in "xy"]
    with labelling(pair_pool(rows), forms.better_side(None)) as tab:
        tab.label("a", "b")
    write_rows("labels.csv", [{name: row[name] for name in row if name != "source_key"} for row in sheet.read()])
    with labelling(pair_pool(rows), forms.better_side(None)) as tab:
        tab.label("tie")
    assert sheet.column() == ["a", "b", "tie", ""]
