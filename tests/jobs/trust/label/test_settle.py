"""Settling the cases on which raters differ."""

import csv
import random
from functools import partial
from pathlib import Path
from zlib import crc32

import pytest

from evenhand import (
    Checklist,
    Rubric,
    align_judge,
    audit_checklist,
    audit_judges,
    compare_targets,
    rank_models,
    sample_cases,
    sample_outputs,
    sample_pairs,
    score_file,
)
from evenhand.core.errors import EvenhandWarning, InputError
from evenhand.data.files import write_rows
from evenhand.jobs.labels.sampling import conversation_pool, output_pool
from evenhand.jobs.trust.label import forms
from evenhand.jobs.trust.label.agreed_file import AgreedFile
from evenhand.jobs.trust.label.disputes import read_team_labels
from evenhand.jobs.trust.label.panels import case_excerpt
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore:No recommendation", "ignore:With fewer than", "ignore:The labels are")
ROWS = [{"id": f"r{n}", "input": f"Q{n}", "output": f"=A{n}", "policy": f"P{n}"} for n in range(6)]


def team(*names, **options):
    return read_team_labels([Path(name) for name in names], **options)


def write(name, labels, rows=ROWS, **cells):
    write_rows(name, [row | {"label": label} | cells for row, label in zip(rows, labels, strict=False)])


def opinions(tab):
    return [(each["rater"], *each["answers"], each["note"]) for each in tab.state["case"]["opinions"]]


@pytest.mark.parametrize("output", ["labels.csv", "labels.jsonl"])
def test_only_disputes_are_asked_and_the_file_holds_every_case_for_audit(labelling, output):
    for name, labels in {"Ada": "yes no yes yes no", "Bo": "yes yes no yes"}.items():
        with labelling(output_pool(ROWS, ["policy"]), output=f"{name[0]}.csv", rater=name) as tab:
            tab.label(*labels.split(), note=f"-{name} says")
    with labelling(team("A.csv", "B.csv"), output=output) as tab:
        assert tab.state["total"] == 2 and "Good?" in tab.request()[1]
        assert opinions(tab) == [("Ada", "No", "-Ada says"), ("Bo", "Yes", "-Bo says")]
        assert [panel["name"] for panel in tab.state["case"]["given"]] == ["input", "policy"]
        assert tab.state["case"]["answers"][0]["passages"][0]["blocks"][0]["text"].startswith("=A")
        tab.label("no", note="Ada is right")
    with labelling(team("B.csv", "A.csv"), output=output) as tab:
        assert (tab.state["labelled"], tab.state["notices"]) == (1, [])
        for job in (
            lambda: audit_judges(output, "gpt-4o", metric=Rubric("Good?")),
            lambda: score_file(ROWS, lambda output: 1, labels=output),
        ):
            with pytest.raises(InputError, match=r"still in dispute \(1 case in all\)"):
                job()
        tab.label("yes")
    judge = ScriptedJudge(0.5)
    results = list(audit_judges(output, judge, metric=Rubric("Good?", shows=["policy"]), recheck=0).results())
    assert [each["label"] for each in results] == ["pass", "fail", "pass", "pass", "fail", None]
    seen = {case.id: case for case in judge.calls}
    first, second, *_, fifth, _ = (each["id"] for each in results)
    assert all(case.output == f"=A{case.id[1]}" for case in seen.values())
    assert [seen[id].metadata["label_status"] for id in (first, second, fifth)] == ["agreed", "settled", "one rater"]
    assert seen[first].metadata["note"] == "Ada: -Ada says\nBo: -Bo says"
    assert score_file(ROWS, lambda output: 1, labels=output).corrected.overall.labels == 5


def test_one_file_that_names_its_raters_needs_no_ids_and_keeps_the_cases_own_columns(labelling, sheet):
    rows = [
        {"Question": f"Q{n}", "Answer": f"A{n}", "topic": "tax", "Annotator": name, "seconds": point, "label": point}
        for n, points in enumerate([(5, 5), (2, 4)])
        for name, point in zip(("Ada", "Bo"), points, strict=True)
    ]
    write_rows("all.csv", rows)
    with pytest.warns(EvenhandWarning, match="differ in 'seconds'"):
        labels = team("all.csv", scale=(1, 5))
    with labelling(labels) as tab:
        assert opinions(tab) == [("Ada", "2", ""), ("Bo", "4", "")]
        assert [panel["name"] for panel in tab.state["case"]["given"]] == ["input"]
        tab.label("3")
    with labelling(labels):
        assert (sheet.column(), sheet.column("topic")) == (["5", "3"], ["tax"] * 2)
    assert not {"Annotator", "asked", "seconds"} & set(sheet.read()[0])


@pytest.mark.parametrize("has_backup", [True, False])
def test_the_file_follows_a_new_rater_and_keeps_what_was_settled(labelling, sheet, has_backup):
    write("a.csv", ["yes", "yes", "no", ""])
    write("b.csv", ["yes", "no", "no", ""])
    write("c.csv", ["no", "no", "no", "yes"])
    with labelling(team("a.csv", "b.csv")) as tab:
        tab.label("yes")
    assert sheet.column() == ["yes", "yes", "no", ""]
    if not has_backup:
        Path(".labels.csv.backup").unlink()
    with labelling(team("a.csv", "b.csv", "c.csv")) as tab:
        assert (tab.state["labelled"], tab.state["total"]) == (1, 2)
    assert sheet.column() == ["", "yes", "no", "yes"]
    assert sheet.column("label_status") == ["disputed", "settled", "agreed", "one rater"]
    sheet.write([row | {"label": "yes"} if row["id"] == "r2" else row for row in sheet.read()])
    with pytest.warns(EvenhandWarning, match="keeps 1 label of its own .* 'r2'"):  # noqa: SIM117
        with labelling(team("a.csv", "b.csv", "c.csv")):
            assert sheet.column()[2] == "yes"


def test_raters_who_saw_a_pair_either_way_round_are_compared_by_its_outputs(labelling, sheet):
    answers = [{"prompt": f"Q{n}", "model": model, "output": f"{model} {n}"} for n in range(8) for model in "xy"]
    for seed, name in enumerate("abc"):
        rows = sample_pairs(answers, 8, seed)
        wanted = ["y" if (name, row["instruction"]) == ("b", "Q0") else "x" for row in rows]
        labels = ["a" if model in row["output_a"] else "b" for row, model in zip(rows, wanted, strict=True)]
        write(f"{name}.csv", labels, rows)
    with labelling(team("a.csv", "b.csv")) as tab:
        [row] = [row for row in sheet.read() if not row["label"]]
        x, y = "AB" if row["output_a"] == "x 0" else "BA"
        assert opinions(tab) == [("a", f"Answer {x}", ""), ("b", f"Answer {y}", "")]
        tab.label(x.lower())
    with labelling(team("a.csv", "b.csv", "c.csv")) as tab:
        assert (tab.state["labelled"], tab.state["total"]) == (1, 1)
    assert [row[f"output_{row['label']}"][0] for row in sheet.read()] == ["x"] * 8
    assert rank_models(answers, ScriptedJudge(winners="tie"), labels="labels.csv").to_dict()["best_model"] == "x"


def test_a_checklist_shows_the_items_in_dispute_and_ticks_the_rest(labelling):
    checklist = Checklist([{"id": id, "description": f"Is {id}"} for id in ("warm", "short", "clear")])
    talks = [{"messages": [{"role": "user", "content": f"Hi {n}"}]} for n in range(2)]
    for name, first in {"a": ["warm", "clear"], "b": ["warm"]}.items():
        with labelling(
            conversation_pool(talks, checklist.roles), forms.items_found(checklist), output=f"{name}.csv"
        ) as tab:
            tab.label(first, [])
    with labelling(team("a.csv", "b.csv", checklist=checklist)) as tab:
        assert opinions(tab) == [("a", "Yes: Is clear", ""), ("b", "No: Is clear", "")]
        assert (tab.state["case"]["ticked"], tab.state["total"]) == (["warm"], 1)
        with pytest.raises(InputError, match="still in dispute"):
            audit_checklist("labels.csv", checklist, "gpt-4o")
        tab.label(["warm", "clear"])
    found = audit_checklist("labels.csv", checklist, "gpt-4o")
    assert (found.case_count, [item.labelled for item in found.judges[0].items]) == (2, [1, 0, 1])


def test_the_command_says_what_is_left_and_serves_nothing_if_all_agree(cli, sheet, monkeypatch):
    write("a.csv", ["yes", "no"])
    write("b.csv", ["Pass", "fail"])
    ran = cli("label", "a.csv", "b.csv", "--settle", "--json")
    assert (ran.code, ran.json["url"], sheet.column()) == (0, None, ["yes", "no"])
    write("b.csv", ["yes", "yes"])
    monkeypatch.setattr("evenhand.jobs.trust.label.server.LabelServer.serve_forever", lambda server: None)
    monkeypatch.setattr("evenhand.cli.label.signal.signal", lambda *arguments: None)
    ran = cli("label", "a.csv", "b.csv", "--settle", "--no-browser")
    assert "differ on 1 of 2 cases" in ran.err and "no label for 1 case still in dispute" in " ".join(ran.err.split())
    assert (ran.code, sheet.column()) == (0, ["yes", ""])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.csv", "two raters or more"),
        ("a.csv apart.csv", "no case in common"),
        ("a.csv short.csv", "answers another question than that of row 2 of a.csv"),
        ("a.csv b.csv --rubric Short?", "the raters were asked 'Good?'"),
        ("a.csv twice.csv", "twice.csv, row 3: a conflicting duplicate"),
        ("a.csv b.csv --output short.csv", "not a file of settled labels"),
        ("a.csv b.csv --output b.csv", "also an input"),
        ("a.csv b.csv -n 5", "give no -n"),
        ("items.csv", "give that checklist with --checklist"),
        ("bare.csv", "settling needs the text that they judged"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(cli, monkeypatch, arguments, cause):
    write("a.csv", ["yes"], asked="Good?")
    write("b.csv", ["no"], asked="Good?")
    write("short.csv", ["no"], asked="Short?")
    write("apart.csv", ["no"], ROWS[1:])
    write("twice.csv", ["no", "yes"], ROWS[:1] * 2)
    write("bare.csv", ["no", "yes"], [{"id": 1, "rater": name} for name in "ab"])
    write_rows("items.csv", [ROWS[0] | {"covered": "warm"}])
    before = {path: path.read_bytes() for path in Path().glob("*.csv")}
    monkeypatch.setattr(
        "evenhand.jobs.trust.label.server.LabelServer.serve_forever", lambda _: pytest.fail("It served.")
    )
    ran = cli("label", "--settle", "--no-browser", *arguments.split())
    assert (ran.code, ran.out) == (2, "") and cause in " ".join(ran.err.split())
    assert {path: path.read_bytes() for path in Path().glob("*.csv")} == before


@pytest.mark.filterwarnings("ignore::evenhand.core.errors.EvenhandWarning")
@pytest.mark.parametrize("earlier", [["yes"] * 4, ["yes", "yes", "", ""], ["yes"] * 2], ids=["one", "none", "no row"])
def test_an_old_copy_does_not_hide_a_dispute(labelling, sheet, earlier):
    write("a.csv", earlier)
    write("b.csv", ["yes"] * 2)
    with labelling(team("a.csv", "b.csv")):
        old = sheet.read()
    write("a.csv", ["yes"] * 4)
    write("b.csv", ["yes", "yes", "no", "no"])
    with labelling(team("a.csv", "b.csv")) as tab:
        sheet.write(old)
        with pytest.raises(InputError, match=r"in dispute \(2 cases|no longer shows 2 disputed cases"):
            audit_judges("labels.csv", metric=lambda output: 1)
        tab.label("no", "no")
    assert audit_judges("labels.csv", metric=lambda output: 1).labelled == 4


def test_a_dispute_is_shown_with_the_number_that_the_raters_saw(labelling, sheet):
    rows = [{"id": "a", "input": "Half?", "output": "1/2"}]
    with labelling(rows) as tab:
        tab.label("yes")
    sheet.write([row | {"output": "02-Jan"} for row in sheet.read()])
    write("other.csv", ["no"], rows)
    for files in (["labels.csv", "other.csv"], ["other.csv", "labels.csv"]):
        with labelling(team(*files), output="final.csv") as tab:
            assert tab.state["case"]["answers"][0]["passages"][0]["blocks"][0]["text"] == "1/2"


ONE_MODEL = [{"id": f"r{n}", "input": f"Q{n}", "output": f"x {n}"} for n in range(60)]
TWO_MODELS = [{"id": n, "input": f"Q{n}", "model": name, "output": f"{name} {n}"} for n in range(40) for name in "xy"]


def quality(output):
    return float(crc32(output.encode()) % 3 > 0)


def rough_quality(output):
    return 0.6 * quality(output) + crc32(output.encode()) % 5 / 10


def true_label(row):
    if "output" in row:
        return "yes" if quality(row["output"]) else "no"
    return ["b", "tie", "a"][int(1 + quality(row["output_a"]) - quality(row["output_b"]))]


def exchanged(row):
    label = {"a": "b", "b": "a"}.get(row["label"], row["label"])
    return row | {"output_a": row["output_b"], "output_b": row["output_a"], "label": label}


def scored(labels):
    shuffled = random.Random(7).sample(ONE_MODEL, len(ONE_MODEL))  # Labels on the top rows would be no random sample.
    result = score_file(shuffled, rough_quality, labels=labels, fail_under=0.6)
    return result.corrected, result.conclusion


def ranked(labels):
    result = rank_models(TWO_MODELS, lambda *texts: "tie", labels=labels)
    return result.corrected, result.conclusion


def compared(labels):
    return compare_targets(TWO_MODELS, metrics=rough_quality, labels=labels).corrected


VERDICTS = [{"id": row["id"], "judge": "j", "score": rough_quality(row["output"])} for row in ONE_MODEL]


def audited(labels):
    result = audit_judges(labels, verdicts=VERDICTS)
    return result.judges, result.skipped, result.labelled, result.recommended


def aligned(labels):
    result = align_judge(labels, verdicts=VERDICTS, holdout=0.5)
    return result.before, result.after, result.improved


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("draw", "jobs"),
    [
        (lambda seed: sample_outputs(ONE_MODEL, 55, seed), [scored, audited, aligned]),
        (lambda seed: sample_pairs(TWO_MODELS, 35, seed), [ranked, compared]),
        (lambda seed: sample_cases(TWO_MODELS, 30, seed), [compared]),
        (lambda seed: sample_cases(TWO_MODELS, 35, seed, pairs=True), [compared]),
    ],
    ids=["outputs", "pairs", "compared outputs", "compared pairs"],
)
def test_with_no_dispute_the_settled_file_gives_what_the_raters_files_do(draw, jobs, seed, monkeypatch):
    """The raters share a draw or have their own, stop anywhere, skip, and sort their files. One may lose the order.

    The sides of a pair may have been exchanged by hand, in both raters' files or in some rows of one.
    """
    monkeypatch.setattr("evenhand.jobs.trust.audit.selection.MOST_REPEATS", 1)
    dice, files = random.Random(seed), ["ada.csv", "bo.csv"]
    for number, name in enumerate(files):
        rows = draw(number * (seed % 3))
        for row in rows[: int(len(rows) * dice.uniform(0.55, 0.75))]:
            row["label"] = true_label(row) if dice.random() < (0.75 if seed else 1) else ""
        if "output_a" in rows[0]:
            rows = [exchanged(row) if seed == 1 or (seed == 3 and dice.random() < number / 2) else row for row in rows]
        if seed == 2 and number:
            rows = [{key: cell for key, cell in row.items() if key != "label_order"} for row in rows]
        write_rows(name, dice.sample(rows, len(rows)))
    AgreedFile(Path("final.csv"), team(*files))
    assert ("skipped" in Path("final.csv").read_text()) == bool(seed)
    for job in jobs:
        assert job("final.csv") == job(files)


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize(
    ("draw", "job"), [(sample_pairs, ranked), (sample_pairs, compared), (partial(sample_cases, pairs=True), compared)]
)
def test_a_label_belongs_to_the_text_that_its_row_shows(draw, job):
    rows = [row | {"label": "ab"[row["output_a"] < row["output_b"]]} for row in draw(TWO_MODELS, 30)]
    resaved = [row | {"output_a": f" {row['output_a']}  "} for row in map(exchanged, rows)]
    bare = [{"id": row["id"], "label": row["label"]} for row in rows]
    write_rows("bare.csv", bare)
    write_rows("resaved.csv", resaved)
    expected = job(rows)
    for labels in (list(map(exchanged, rows)), "resaved.csv", "bare.csv", ["bare.csv", "resaved.csv"]):
        assert job(labels) == expected
    with pytest.raises(InputError, match="its outputs are not those of the pair"):
        job([rows[0] | {"output_a": "something else"}, *rows[1:]])


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("job", [audit_judges, align_judge])
def test_recorded_verdicts_are_refused_for_pairs_settled_from_both_ways_round(job, sheet):
    rows = [
        {"id": f"r{n}", "instruction": f"Q{n}", "output_a": f"x {n}", "output_b": f"y {n}", "label": "ab"[n % 2]}
        for n in range(60)
    ]
    verdicts = [{"id": row["id"], "judge": "j", "order": "ab", "winner": row["label"]} for row in rows]
    write_rows("ada.csv", rows)
    write_rows("bo.csv", list(map(exchanged, rows)))
    AgreedFile(Path("labels.csv"), team("bo.csv", "ada.csv"))
    assert {row["output_a"][0] for row in sheet.read()} == {"x"}
    for labels in (["ada.csv", "bo.csv"], "labels.csv"):
        with pytest.raises(InputError, match="the same id with the sides exchanged"):
            job(labels, verdicts=verdicts)
    write_rows("cy.csv", [{"id": "r0", "label": "a"}])
    with pytest.raises(InputError, match="it has no texts"):
        team("ada.csv", "bo.csv", "cy.csv")
    write_rows("bo.csv", rows)
    AgreedFile(Path("labels.csv"), team("bo.csv", "ada.csv"))
    assert audit_judges("labels.csv", verdicts=verdicts).judges["j"].accuracy.estimate == 1


def test_sides_that_differ_only_in_their_calls_are_confirmed_in_different_words():
    def steps(city):
        call = {"id": "1", "type": "function", "function": {"name": "book", "arguments": f'{{"to": "{city}"}}'}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": "Done."}]

    cells = {"instruction": "Q", "output_a": "Done.", "output_b": "Done."}
    cells |= {"trajectory_a": steps("Oslo"), "trajectory_b": steps("Rome")}
    assert "Oslo" in case_excerpt(cells, "a") and "Rome" in case_excerpt(cells, "b")


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("settles_again", [False, True])
def test_rows_that_are_passed_over_in_the_settled_file_are_skips(settles_again):
    outputs = [{"id": n, "input": f"Q{n}", "output": "a", "expected": "a"} for n in range(200)]
    for name in ("ada.csv", "bo.csv"):
        write_rows(name, [row | {"label": "yes" * (n < 20)} for n, row in enumerate(sample_outputs(outputs, 60))])
    AgreedFile(Path("final.csv"), team("ada.csv", "bo.csv"))
    assert score_file(outputs, "exact_match", labels="final.csv").corrected.overall.skipped == 0

    with Path("final.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in [row for row in rows if not row["label"]][::2]:
        row["label"] = "yes"
    write_rows("final.csv", rows)
    if settles_again:
        AgreedFile(Path("final.csv"), team("ada.csv", "bo.csv"))
    assert score_file(outputs, "exact_match", labels="final.csv").corrected.overall.skipped == 20


@pytest.mark.parametrize("has_backup", [True, False])
def test_a_dispute_that_was_settled_in_a_spreadsheet_stays_settled_with_fewer_raters(labelling, sheet, has_backup):
    for name, labels in {"a": "yes yes", "b": "yes yes", "c": "no yes"}.items():
        write(f"{name}.csv", labels.split())
    with labelling(team("a.csv", "b.csv", "c.csv")):
        edits = {"label": "yes", "note": "Looked at", "label_answers": ""}
        write_rows("edited.csv", [row | edits for row in sheet.read()])
    Path("edited.csv").replace("labels.csv")
    if not has_backup:
        Path(".labels.csv.backup").unlink()
    for _ in range(2):
        with labelling(team("a.csv", "b.csv")):
            assert sheet.column("label_status") == ["settled", "agreed"]


def test_the_settled_file_does_what_the_raters_files_do_together(sheet):
    """The first rater's spreadsheet dropped the ids' zeros, and both deleted two rows."""
    rows = [{"id": f"{n:03}", "prompt_id": f"{n:04}", "input": f"Q{n}", "output": f"A{n}"} for n in range(40)]
    drawn = [row | {"label": "yes"} for row in sample_outputs(rows, 20)]
    gone = [drawn.pop(7), drawn.pop(2)]
    write_rows("a.csv", [row | {"id": int(row["id"]), "prompt_id": int(row["prompt_id"])} for row in drawn])
    write_rows("b.csv", drawn)
    with pytest.warns(EvenhandWarning, match="2 drawn rows to be missing"):
        for _ in range(2):
            AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))
    for labels in (["a.csv", "b.csv"], "labels.csv"):
        with pytest.raises(InputError, match=r"2 drawn rows to be missing.* Nobody can know"):
            score_file(rows, lambda output: 1, labels=labels)
    assert sheet.column("prompt_id") == [row["prompt_id"] for row in drawn]
    write_rows("b.csv", drawn + gone)
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))
    together, settled = (score_file(rows, lambda output: 1, labels=each) for each in (["a.csv", "b.csv"], "labels.csv"))
    assert settled.corrected == together.corrected and settled.corrected.overall.skipped == 0


def pairs_and_right_verdicts(**columns):
    pairs = [
        {"id": f"r{n}", "instruction": f"Q{n}", "output_a": f"good {n}", "output_b": f"bad {n}", **columns}
        for n in range(20)
    ]
    return pairs, [{"id": row["id"], "judge": "j", "order": "ab", "winner": "a"} for row in pairs]


def drawn_and_labelled(pairs, seed=0):
    return [row | {"label": "ab"["good" in row["output_b"]]} for row in sample_pairs(pairs, 20, seed)]


def without_key(rows):
    return [{name: cell for name, cell in row.items() if name != "source_key"} for row in rows]


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("models", [{}, {"model_a": "new", "model_b": "old"}])
def test_recorded_verdicts_follow_a_drawn_pair_that_was_exchanged_by_hand(models):
    pairs, by_source_id = pairs_and_right_verdicts(**models)
    rows = drawn_and_labelled(pairs)
    by_drawn_id = [{"id": row["id"], "judge": "j", "order": "ab", "winner": row["label"]} for row in rows]
    mixed = [exchanged(row) if number % 3 else row for number, row in enumerate(rows)]
    resaved = [row | {name: f" {row[name].upper()}" for name in ("output_a", "output_b")} for row in mixed]
    runs = [(mixed, by_source_id), (resaved, by_source_id), (mixed, by_drawn_id)]
    for labels, verdicts in runs if models else [*runs, (without_key(mixed), by_drawn_id)]:
        assert audit_judges(labels, verdicts=verdicts).judges["j"].accuracy.estimate == 1
    with pytest.raises(InputError, match="this row's texts do not tell"):
        audit_judges([mixed[0] | {"output_a": "one", "output_b": "two"}, *mixed[1:]], verdicts=by_source_id)


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_recorded_verdicts_follow_a_compared_pair_that_was_exchanged_by_hand():
    rows = [row | {"label": "ab"[n % 2]} for n, row in enumerate(sample_cases(TWO_MODELS, 20, pairs=True))]
    rows = [row for row in rows if row["output_a"] != row["output_b"]]
    verdicts = [{"id": row["id"], "judge": "j", "order": "ab", "winner": row["label"]} for row in rows]
    assert audit_judges(list(map(exchanged, rows)), verdicts=verdicts).judges["j"].accuracy.estimate == 1


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_a_settled_pair_has_the_source_key_of_any_rater(sheet):
    pairs, verdicts = pairs_and_right_verdicts()
    write_rows("ada.csv", without_key(drawn_and_labelled(pairs)))
    write_rows("bo.csv", drawn_and_labelled(pairs, seed=1))
    AgreedFile(Path("labels.csv"), team("ada.csv", "bo.csv"))
    assert all(row["source_key"] for row in sheet.read())
    assert audit_judges("labels.csv", verdicts=verdicts).judges["j"].accuracy.estimate == 1


def verdicts_by_drawn_id(rows, judge="j"):
    return [{"id": row["id"], "judge": judge, "order": "ab", "winner": row["label"]} for row in rows]


def with_x_winning(rows):
    return [row | {"label": "ab"[row["output_b"].startswith("x")]} for row in rows]


def audited_accuracy(labels, verdicts):
    figures = audit_judges(labels, verdicts=verdicts).judges["j"]
    return figures.accuracy.estimate, figures.asked


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("draw", [sample_pairs, partial(sample_cases, pairs=True)])
@pytest.mark.parametrize("texts", [("x", "y"), ("x\n  y", "x\n    y")], ids=["words", "indentation"])
def test_verdicts_follow_an_exchanged_pair_of_named_models(draw, texts):
    answers = [row | {"output": texts[row["model"] == "y"]} for row in TWO_MODELS]
    rows = [row | {"label": "ab"[row["output_b"] == texts[0]]} for row in draw(answers, 20)]
    mixed = [exchanged(row) if number % 3 else row for number, row in enumerate(rows)]
    write_rows("mixed.csv", mixed)
    for labels in (mixed, "mixed.csv", without_key(rows)):
        assert audited_accuracy(labels, verdicts_by_drawn_id(rows)) == (1, 20)


@pytest.mark.parametrize("draw", [sample_pairs, partial(sample_cases, pairs=True)])
def test_a_source_key_tells_nothing_of_the_models(draw):
    def keys(answers):
        return {(row["output_a"], row["source_key"]) for seed in range(12) for row in draw(answers[:4], 2, seed)}

    assert keys(TWO_MODELS) == keys([row | {"model": {"x": "y", "y": "x"}[row["model"]]} for row in TWO_MODELS])


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize("exchanging", [["ada"], ["bo"], ["ada", "bo"]])
def test_raters_who_drew_opposite_orders_share_a_pair_whoever_exchanges_it(sheet, exchanging):
    ada = with_x_winning(sample_pairs(TWO_MODELS, 40))
    firsts = {row["output_a"] for row in ada}
    draws = (row for seed in range(1, 15) for row in sample_pairs(TWO_MODELS, 40, seed))
    bo = with_x_winning({row["id"]: row for row in draws if row["output_b"] in firsts}.values())
    for name, rows in {"ada": ada, "bo": bo}.items():
        rows = [row | {"label_order": place} for place, row in enumerate(rows, 1)]
        write_rows(f"{name}.csv", map(exchanged, rows) if name in exchanging else rows)
    assert audit_judges(["ada.csv", "bo.csv"], verdicts=verdicts_by_drawn_id(ada)).case_count == 40
    for rows in (ada, bo):
        assert audited_accuracy(["ada.csv", "bo.csv"], verdicts_by_drawn_id(rows)) == (1, 40)
    AgreedFile(Path("labels.csv"), team("ada.csv", "bo.csv"))
    ids = {row["id"] for row in sheet.read()}
    assert audited_accuracy("labels.csv", verdicts_by_drawn_id(row for row in ada + bo if row["id"] in ids)) == (1, 40)


def settle_draw(labels, drawn=True):
    """Settles two raters who gave the same labels, where a dot is a blank."""
    rows = sample_outputs(ONE_MODEL, len(labels)) if drawn else ONE_MODEL
    for name in ("a.csv", "b.csv"):
        write(name, [{"y": "yes", "n": "no", ".": ""}[each] for each in labels], rows)
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
@pytest.mark.parametrize(
    ("gone", "drawn", "has_backup"),
    [((2, 5), True, True), ((2, 5), False, False), ((0, 1), False, True), ((38, 39), True, False)],
    ids=["skipped", "maybe skipped", "first", "last"],
)
def test_rows_deleted_from_a_settled_file_are_refused_or_count_as_skipped(sheet, gone, drawn, has_backup):
    settle_draw("yn.yn." + "yn" * 17, drawn)
    whole, rows = scored("labels.csv"), sheet.read()
    if not has_backup:
        Path(".labels.csv.backup").unlink()
    sheet.write(sorted(rows, key=lambda row: row["output"]), separator=";")
    assert scored("labels.csv") == whole
    sheet.write([row for place, row in enumerate(rows) if place not in gone])
    with pytest.raises(InputError, match=r"`label_row` shows 2 rows to be missing.* Nobody can know.* --settle"):
        scored("labels.csv")
    for job in (audit_judges, align_judge):
        with pytest.warns(EvenhandWarning, match="2 rows to be missing.* Each counts as skipped"):
            job("labels.csv", verdicts=VERDICTS)
    if gone != (2, 5):
        write_rows("rest.csv", [rows[place] for place in gone])
        assert scored(["labels.csv", "rest.csv"]) == whole
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))
    assert scored("labels.csv") == whole


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_a_settled_file_that_was_sent_on_shows_its_deleted_disputes(sheet):
    write("a.csv", ["yes", "no"] * 20, ONE_MODEL)
    write("b.csv", ["yes", "no"] * 19 + ["no", "yes"], ONE_MODEL)
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))
    kept = [row for row in sheet.read() if row["label_status"] != "disputed"]
    with pytest.raises(InputError, match="2 rows to be missing"):
        scored(kept)
    assert audit_judges(kept, verdicts=VERDICTS).skipped == 2
    older = [{name: cell for name, cell in row.items() if name not in ("label_row", "label_answers")} for row in kept]
    assert scored(older)[0].overall.labels == 38


@pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
def test_rows_that_no_rater_reached_can_be_deleted_until_one_is_labelled(sheet):
    settle_draw("yn" * 15 + "." * 10)
    rows = sheet.read()
    assert scored(rows[:30]) == scored(rows)
    with pytest.raises(InputError, match="9 rows to be missing"):
        scored([*rows[:30], rows[35] | {"label": "yes"}])
    sheet.write([*rows[:39], rows[39] | {"label": "yes"}])
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))
    with pytest.raises(InputError, match="1 row to be missing"):
        scored(sheet.read()[:39])


@pytest.mark.parametrize("has_backup", [True, False])
def test_settling_again_without_a_rater_is_refused(sheet, has_backup):
    write("a.csv", ["yes", "yes"], note="Fine\nEve said so")
    write("b.csv", ["no", "yes"], rater="=Bo")
    write("c.csv", ["yes", "yes"])
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv", "c.csv"))
    if not has_backup:
        Path(".labels.csv.backup").unlink()
    before = sheet.read()
    with pytest.raises(InputError, match=r"has labels by '=Bo', and a.csv and c.csv .* another name with --output"):
        AgreedFile(Path("labels.csv"), team("a.csv", "c.csv"))
    assert sheet.read() == before
    assert AgreedFile(Path("labels.csv"), team("c.csv", "b.csv", "a.csv")).asked


def test_a_settled_row_has_each_raters_answer_and_note_for_its_own_sides(sheet):
    pair = {"id": "p", "instruction": "Q", "output_a": "x", "output_b": "y", "label": "a"}
    write_rows("a.jsonl", [pair | {"rater": "=Ada", "note": "A is\nright"}])
    write_rows("b.csv", [exchanged(pair) | {"rater": "Bo", "label": "a", "note": "A is short"}])
    AgreedFile(Path("labels.csv"), team("a.jsonl", "b.csv"))
    assert sheet.column("output_a") == ["x"]
    assert sheet.column("label_answers") == [
        "'=Ada said a: A is right\nBo said b: (With A and B the other way round:) A is short"
    ]


@pytest.mark.parametrize("job", [audit_judges, align_judge])
def test_the_raters_answers_are_neither_shown_to_a_judge_nor_a_slice(job):
    settle_draw("yn" * 20)
    judge = ScriptedJudge(0.5)
    with pytest.raises(InputError, match="`label_answers` holds the raters' answers"):
        job("labels.csv", judge, metric=Rubric("Good?", shows=["label_answers"]))
    with pytest.raises(InputError, match="`label_answers` holds the raters' answers"):
        audit_judges("labels.csv", judge, metric=Rubric("Good?"), by="label_answers")
    assert not judge.calls


@pytest.mark.parametrize("has_backup", [True, False])
def test_labelling_does_not_go_on_in_a_settled_file(labelling, sheet, has_backup):
    write("a.csv", ["yes", "yes"])
    write("b.csv", ["no", "yes"])
    AgreedFile(Path("labels.csv"), team("a.csv", "b.csv"))
    if not has_backup:
        Path(".labels.csv.backup").unlink()
    before = sheet.read()
    with pytest.raises(InputError, match=r"holds settled labels.* --settle"), labelling(ROWS):
        pass
    assert sheet.read() == before


def test_the_note_on_raters_of_pairs_names_the_median():
    rows = sample_pairs(TWO_MODELS, 30)
    labels = [row | {"rater": label, "label": label} for row in rows for label in ("a", "tie", "b")]
    with pytest.warns(EvenhandWarning) as notes:
        ranked(labels)
    assert any("The label is their median, in the order a, tie, b." in str(each.message) for each in notes)
