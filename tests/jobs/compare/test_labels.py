"""People's labels correct a comparison. An output's text says how people and the judge each rate it."""

import csv
import random
from itertools import groupby
from pathlib import Path

import pytest

from evenhand import (
    InputError,
    compare_targets,
    load_run,
    rank_models,
    sample_cases,
    sample_outputs,
    sample_pairs,
    score_file,
)
from evenhand.data.files import write_rows
from evenhand.jobs.compare.sampling import comparison_pool
from evenhand.jobs.labels.backup import RaterAnswer
from evenhand.jobs.trust.label.agreed_file import AgreedFile
from evenhand.jobs.trust.label.disputes import read_team_labels
from evenhand.jobs.trust.label.forms import yes_or_no
from evenhand.jobs.trust.label.label_file import LabelFile
from evenhand.testing import ScriptedJudge

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

METRIC = """
def judged(output):
    return float("liked" in output)
"""


def judged(output):
    if "unreadable" in output:
        raise ValueError("The judge is down.")
    return float("liked" in output)


def output(good, liked, number):
    return f"{'good' if good else 'bad'} {'liked' if liked else 'scorned'} {number}"


def answers(people, judge=None, cases=300, trials=1):
    """`people` has each version's pass rate. Where `judge` has a rate for one, the judge passes that share instead."""
    rng, rows = random.Random(1), []
    for number in range(cases):
        for trial in range(trials):
            for model, rate in people.items():
                luck = rng.random()
                text = output(luck < rate, luck < (judge or {}).get(model, rate), rng.randrange(10**6))
                row = {"id": number, "input": f"q{number}", "model": model, "output": text, "topic": "ab"[number % 2]}
                rows.append(row | ({"trial": trial} if trials > 1 else {}))
    return rows


def filled(sample):
    """Answer as people would."""

    def label(row):
        if "output" in row:
            return "yes" if "good" in row["output"] else "no"
        return {1: "a", 0: "tie", -1: "b"}[("good" in row["output_a"]) - ("good" in row["output_b"])]

    return [row | {"label": label(row)} for row in sample]


def fill_file(name="labels.csv"):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        write_rows(name, filled(list(csv.DictReader(file))))


def peoples_change(rows, target="v2"):
    rates = {model: [("good" in row["output"]) for row in rows if row["model"] == model] for model in ("v1", target)}
    return (sum(rates[target]) - sum(rates["v1"])) / len(rates["v1"])


def covers(change, truth):
    return change.low <= truth <= change.high


FLATTERED = answers({"v1": 0.7, "v2": 0.45}, judge={"v2": 0.85})
MALIGNED = answers({"v1": 0.7, "v2": 0.75}, judge={"v2": 0.45})


def test_labels_turn_a_judges_gain_into_a_failed_gate(cli, project, monkeypatch):
    (project / "house.py").write_text(METRIC)
    monkeypatch.syspath_prepend(project)
    write_rows("answers.csv", FLATTERED)
    drawn = cli("sample", "answers.csv", "--for", "compare", "-n", 120)
    assert "Wrote 240 outputs" in drawn.out and "evenhand compare answers.csv" in " ".join(drawn.out.split())
    assert "v1," not in Path("labels.csv").read_text("utf-8")
    command = ["compare", "answers.csv", "--metric", "house:judged", "--fail-on-regression"]
    assert "no labels yet" in cli(*command, "--labels", "labels.csv").err
    fill_file()

    assert cli(*command, "--json").json["verdict"] == "better"
    ran = cli(*command, "--labels", "labels.csv", "--json")
    data = ran.json
    assert (ran.code, data["verdict"], data["changes"][0]["finding"]) == (1, "worse", "better")
    assert data["conclusion"].startswith("Going by 240 labels, v2 is worse than v1 overall, -0.")
    (change,) = data["corrected"]["changes"]
    assert change["low"] < peoples_change(FLATTERED) < change["high"] < 0 and change["cases"] == 120
    (stored,) = load_run().evaluations
    assert stored.to_dict()["corrected"] == data["corrected"] and stored.passed is False
    shown = cli("report").out
    assert 0 < shown.index("corrected by people's labels") < shown.index("by the judge alone")


def test_a_judges_fall_passes_only_once_the_labels_rule_it_out():
    def gated(size, **bar):
        return compare_targets(MALIGNED, metrics=judged, labels=filled(sample_cases(MALIGNED, size)), **bar)

    enough = gated(150, fail_on_regression=True)
    assert enough.passed and enough.changes[0].regressed and not enough.regressions
    few = gated(8, fail_on_regression=True)
    assert (few.conclusive, few.shortfalls, few.corrected.changes[0].doubt) == (False, [], "few labels")
    assert "the labels are too few to confirm it" in few.conclusion
    none = gated(3)
    assert (none.conclusive, none.verdict) == (False, "unknown")
    assert none.conclusion == "Inconclusive: v2 and the baseline each need labels in at least 5 independent units."
    assert gated(150, max_drop=0.2).passed
    assert not gated(30, max_drop=0.02).conclusive


def test_a_sample_has_every_versions_output_of_whole_cases_in_a_random_order():
    rows = answers({"v1": 0.5, "v2": 0.5, "v3": 0.5}, cases=60)
    rows[1]["output"] = rows[0]["output"]
    rows[4]["output"] = rows[3]["output"].replace(" ", "  ")
    sample = sample_cases(rows, 60)
    assert set(sample[0]) == {"id", "input", "output", "label", "label_order", "label_draw"}
    assert len({row["id"] for row in sample}) == len(sample) == 179  # Equal outputs take one label.
    assert len(list(groupby(row["input"] for row in sample))) == 60
    models = {row["output"]: row["model"] for row in rows}
    first = {row["input"]: models[row["output"]] for row in reversed(sample)}
    assert set(first.values()) == {"v1", "v2", "v3"}


def test_each_target_is_corrected_whatever_the_order_of_rows_and_versions():
    rows = answers({"v1": 0.6, "v2": 0.3, "v3": 0.9}, judge={"v2": 0.6, "v3": 0.6}, cases=200)
    labels = filled(sample_cases(rows, 100))
    result = compare_targets(rows, metrics=judged, labels=labels)
    assert [change.finding for change in result.corrected.changes] == ["worse", "better"]
    assert all(covers(change, peoples_change(rows, change.target)) for change in result.corrected.changes)
    two = compare_targets(rows[::-1], metrics=judged, models=["v2", "v1"], labels=iter(labels))
    assert two.corrected.changes[0].difference == pytest.approx(-result.corrected.changes[0].difference)
    assert two.corrected.labels == 200 and "Left out 100 labels" in two.notes[0]
    assert result.corrected.labels == 300 and result.conclusion.startswith("Going by 200 labels, v3 ")


def test_a_conclusion_counts_only_the_labels_of_its_own_pair_of_versions():
    rows = answers({"v1": 0.6, "v2": 0.3, "v3": 0.9}, cases=20)
    result = compare_targets(rows, metrics=judged, labels=filled(sample_pairs(rows, 60)))
    assert result.corrected.labels_by_target == {"v2": 20, "v3": 20} and "Going by 20 labels" in result.conclusion


def test_one_label_for_two_equal_outputs_counts_once():
    rows = [row | ({"output": f"good {row['id']}"} if row["id"] < 5 else {}) for row in MALIGNED[:60]]
    result = compare_targets(rows, metrics=judged, labels=filled(sample_cases(rows, 30)))
    assert result.corrected.labels_by_target == {"v2": 55}


def test_with_every_case_labelled_it_is_the_comparison_of_the_labels():
    result = compare_targets(FLATTERED, metrics=judged, labels=filled(sample_cases(FLATTERED, 300)))
    by_people = compare_targets(FLATTERED, metrics=lambda output: "good" in output).changes[0]
    (change,) = result.corrected.changes
    figures = ("before", "after", "low", "high", "better", "worse")
    assert [getattr(change, name) for name in figures] == pytest.approx(
        [getattr(by_people, name) for name in figures], abs=1e-3
    )


@pytest.mark.parametrize(
    "draw",
    [sample_pairs, lambda rows, n: sample_cases(rows, n, pairs=True), lambda rows, n: sample_outputs(rows, 2 * n)],
    ids=["ranked pairs", "pairs", "outputs"],
)
def test_the_other_kinds_of_sample_correct_it_too(draw):
    result = compare_targets(iter(FLATTERED), metrics=judged, labels=filled(draw(FLATTERED, 150)))
    assert result.verdict == "worse" and covers(result.corrected.changes[0], peoples_change(FLATTERED))


def test_labels_on_a_scale_are_read_on_it():
    labels = [row | {"label": 5 if "good" in row["output"] else 3} for row in sample_cases(FLATTERED, 100)]
    result = compare_targets(FLATTERED, metrics=judged, labels=labels, label_scale=(1, 5))
    assert covers(result.corrected.changes[0], peoples_change(FLATTERED) / 2)
    with pytest.raises(InputError, match="outside the scale"):
        compare_targets(FLATTERED, metrics=judged, labels=labels)


@pytest.mark.parametrize("draw", [sample_pairs, sample_cases])
def test_a_comparison_with_no_metric_is_corrected(draw):
    judge = ScriptedJudge(winners=lambda question, a, b: {1: "A", 0: "tie", -1: "B"}[judged(a) - judged(b)])
    rows = answers({"v1": 0.8, "v2": 0.2}, judge={"v1": 0.2, "v2": 0.8}, cases=40)
    result = compare_targets(rows, judge=judge, labels=filled(draw(rows, 30)))
    assert (result.changes[0].finding, result.verdict) == ("better", "worse")
    assert covers(result.corrected.changes[0], peoples_change(rows))
    assert ("winning" in result.conclusion) == (draw is sample_pairs)


def test_a_slice_is_corrected_and_one_that_the_judge_flags_is_not_passed_for_want_of_labels():
    rows = answers({"v1": 0.8, "v2": 0.9})
    for row in rows[:60]:
        row |= {"topic": "refunds", "output": output(row["model"] == "v1", row["model"] == "v1", 0)}

    def gated(size):
        return compare_targets(
            rows, metrics=judged, by="topic", labels=filled(sample_cases(rows, size)), fail_on_regression=True
        )

    assert [change.value for change in gated(150).regressions] == ["refunds"]
    few = gated(20)
    assert not few.conclusive and "where topic is refunds, and the labels are too few" in few.conclusion


@pytest.mark.parametrize(
    ("keep", "trait"),
    [
        (lambda row: "scorned" in row["output"], "the judge's verdict"),
        (lambda row: int(row["input"][1:]) < 60, "their place in the file"),
    ],
)
def test_labels_that_are_plainly_not_random_correct_nothing(keep, trait):
    labels = [row | {"label_order": None} for row in filled(sample_cases(FLATTERED, 300)) if keep(row)]
    result = compare_targets(FLATTERED, metrics=judged, labels=labels, fail_on_regression=True)
    assert (result.corrected.chosen_by, result.corrected.changes[0].difference) == (trait, None)
    assert (result.conclusive, result.passed, result.verdict) == (False, False, "unknown")
    assert result.conclusion.startswith("Inconclusive: the labels correct nothing")


def test_labels_for_other_outputs_are_refused_before_the_judge_is_asked(server):
    labels = filled(sample_cases(FLATTERED, 20))
    seen = next(row for row in FLATTERED if row["output"] == labels[2]["output"])

    def compare(rows, **options):
        return compare_targets(rows, metrics="answer_relevance", judge="gpt-4o-mini", **{"labels": labels} | options)

    other_output = f"people saw an output for '{seen['input']}' that none of these versions gives"
    with pytest.raises(InputError, match=other_output):
        compare([row | {"output": "new"} if row is seen else row for row in FLATTERED])
    with pytest.raises(InputError, match=other_output):
        compare([row for row in FLATTERED if row is not seen])
    with pytest.raises(InputError, match="is of no case in this comparison"):
        compare([row for row in FLATTERED if row["input"] != seen["input"]])
    with pytest.raises(InputError, match="id changes with either answer"):
        compare([row | {"output": row["output"] + "!"} for row in FLATTERED], labels=filled(sample_pairs(FLATTERED, 9)))
    with pytest.raises(InputError, match="do not go with `adaptive`"):
        compare(FLATTERED, adaptive=True)
    with pytest.raises(InputError, match="one metric"):
        compare_targets(FLATTERED, metrics=[judged, "answer_relevance"], labels=labels)
    assert not server.calls


def test_a_recorded_comparison_is_sampled_and_then_corrected(cli, app):
    base = ["compare", "questions.jsonl", "--metric", "exact_match"]
    cli(*base, "--target", "bot:v1", "--target", "bot:v2", "--trials", 2)
    run = load_run().id
    drawn = cli("sample", f"run:{run}", "-n", 80)
    targets = drawn.out[drawn.out.index("--target") :].split()
    assert targets == ["--target", f"run:{run}:bot:v1", "--target", f"run:{run}:bot:v2"]
    with Path("labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": row["output"] == "wrong"} for row in csv.DictReader(file)]
    write_rows("labels.csv", rows)

    calls = len(app())
    data = cli(*base, *targets, "--labels", "labels.csv", "--json").json
    (change,) = data["corrected"]["changes"]
    assert len(app()) == calls and change["cases"] == 80 and change["units"] < 80
    assert change["low"] < -0.15 < change["high"] and data["changes"][0]["difference"] == 0.15
    live = [*base, "--target", "bot:v1", "--target", "bot:v2", "--trials", 2, "--labels", "labels.csv"]
    assert cli(*live, "--dry-run").code == 0
    assert cli(*live, "--json").json["corrected"]["changes"][0]["low"] == change["low"]

    pairs = cli("sample", f"run:{run}", "--for", "rank", "-n", 5, "--output", "pairs.csv")
    assert "Wrote 5 pairs" in pairs.out
    cli("score", "questions.jsonl", "--target", "bot:v1", "--metric", "exact_match")
    assert "holds no comparison" in cli("sample", f"run:{load_run().id}", "--output", "other.csv").err


def test_targets_that_answer_otherwise_this_time_are_refused():
    questions = [{"input": f"q{number}"} for number in range(30)]
    first = compare_targets(questions, {"v1": lambda text: "good", "v2": lambda text: "good liked"}, judged)
    changed = {"v1": lambda text: "good", "v2": lambda text: "bad liked"}
    with pytest.raises(InputError, match="none of these versions gives"):
        compare_targets(questions, changed, judged, labels=filled(sample_cases(first, 10)))
    with pytest.raises(InputError, match="was not drawn from a comparison"):
        compare_targets(questions, changed, judged, labels=filled(sample_outputs(FLATTERED, 10)))


def test_a_comparison_that_stopped_early_is_not_sampled():
    result = compare_targets(answers({"v1": 0.1, "v2": 0.9}), metrics=judged, adaptive=True)
    with pytest.raises(InputError, match="stopped early"):
        sample_cases(result, 10)


@pytest.mark.parametrize("pairs", [False, True])
def test_a_failure_gets_the_lowest_label_whatever_people_make_of_its_empty_output(pairs):
    def crashes(text):
        return "good liked too" if int(text[1:]) % 2 else 1 / 0

    questions, targets = [{"input": f"q{n}"} for n in range(60)], {"v1": lambda text: "good liked", "v2": crashes}
    sample = sample_cases(compare_targets(questions, targets, judged), 40, pairs=pairs)
    labels = [row | {"label": "tie" if pairs else "yes"} for row in sample]
    result = compare_targets(questions, targets, judged, labels=labels)
    assert result.verdict == "worse" and result.corrected.changes[0].difference == pytest.approx(-0.5, abs=0.01)


@pytest.mark.parametrize("loss", [None, "", "unreadable"], ids=["missing", "blank", "unscored"])
@pytest.mark.parametrize("bar", [{"fail_on_regression": True}, {"max_drop": 0.02}], ids=str)
def test_losing_the_candidates_worst_answers_does_not_turn_the_gate_green(loss, bar):
    rows = answers({"v1": 1, "v2": 1})
    for row in rows[1::50]:
        row["output"] = "bad scorned"
    assert compare_targets(rows, metrics=judged, labels=filled(sample_cases(rows, 150)), **bar).shortfalls
    lost = [row | {"output": loss} if row["output"] == "bad scorned" else row for row in rows]
    lost = [row for row in lost if row["output"] is not None]
    assert not compare_targets(lost, metrics=judged, labels=filled(sample_cases(lost, 150)), **bar).passed


def test_trials_have_ids_of_their_own_and_count_as_one_unit():
    once = [row | {"output": row["output"].rsplit(" ", 1)[0] + row["model"]} for row in FLATTERED[:80]]
    rows = [row | {"trial": trial} for row in once for trial in range(4)]
    samples = {draw: draw(rows, 1000) for draw in (sample_cases, sample_outputs, sample_pairs)}
    assert [len({row["id"] for row in sample}) for sample in samples.values()] == [320, 320, 160]
    assert score_file(rows, judged, labels=filled(samples[sample_outputs])).corrected.overall.labels == 320

    alone = compare_targets(once, metrics=judged, labels=filled(sample_cases(once, 40))).corrected.changes[0]
    for sample in samples.values():
        (change,) = compare_targets(rows, metrics=judged, labels=filled(sample)).corrected.changes
        assert (change.cases, change.units) == (160, 40)
        assert (change.low, change.high) == pytest.approx((alone.low, alone.high))


def test_pairs_in_trials_are_matched_by_a_ranking(server):
    rows = [
        {"input": f"q{number}", "output_a": "good", "output_b": "bad", "trial": trial}
        for number in range(3)
        for trial in range(2)
    ]
    ranking = rank_models(rows, "gpt-4o-mini", labels=filled(sample_pairs(rows, 10)))
    assert {each["labels"] for each in ranking.corrected.values()} == {6}


@pytest.mark.parametrize("draw", [sample_outputs, sample_pairs])
def test_a_trial_column_that_tells_no_rows_apart_changes_no_id(draw):
    rows = FLATTERED[:20]
    assert draw([row | {"trial": 1} for row in rows], 20) == draw(rows, 20)


def test_the_ids_that_people_have_stored_labels_under_stay_as_they_are():
    rows = [{"id": 1, "input": "Q", "model": model, "output": model.upper()} for model in "xy"]
    ids = [[row["id"] for row in draw(rows, 2)] for draw in (sample_outputs, sample_pairs, sample_cases)]
    assert ids == [
        ["c569bec194670d716", "ce37c5eab78c34f0f"],
        ["pc2f1c749fccce8c3"],
        ["vd9b966dd2cd393b0-0bac0ee1", "vd9b966dd2cd393b0-03a90f7b"],
    ]


def test_a_skipped_baseline_row_is_one_case_however_many_versions_there_are():
    rows = answers({"v1": 0.5, "v2": 0.5, "v3": 0.5}, cases=20)
    labels = [
        row | {"label": ""} if row["output"] == rows[0]["output"] else row for row in filled(sample_cases(rows, 20))
    ]
    assert compare_targets(rows, metrics=judged, labels=labels).corrected.skipped == 1


def part_filled(sample, skipped, reached):
    return [row | {"label": ""} if n in skipped or n >= reached else row for n, row in enumerate(filled(sample))]


def orders_of(labels):
    return labels, labels[::-1], sorted(labels, key=lambda row: (not row["label"], row["label"]))


@pytest.mark.parametrize(("pairs", "skipped"), [(False, 5), (True, 10)])
def test_skips_go_by_the_draw_however_the_labels_are_sorted(pairs, skipped):
    labels = part_filled(sample_cases(FLATTERED, 60, seed=3, pairs=pairs), range(10, 20), reached=40)
    first, *others = (compare_targets(FLATTERED, metrics=judged, labels=each).corrected for each in orders_of(labels))
    assert first.skipped == skipped and others == [first, first]


def test_without_the_order_of_the_draw_every_blank_may_be_a_skip():
    labels = part_filled(sample_cases(FLATTERED, 60), range(10, 20), reached=40)
    for each in orders_of([{name: row[name] for name in ("id", "label")} for row in labels]):
        result = compare_targets(FLATTERED, metrics=judged, labels=each)
        assert result.corrected.skipped == 45 and "each blank row counts as skipped" in result.notes[0]


def test_the_order_of_the_labels_changes_no_score_or_ranking():
    rows = FLATTERED[:80]
    judge = ScriptedJudge(winners=lambda question, a, b: {1: "A", 0: "tie", -1: "B"}[judged(a) - judged(b)])
    outputs, pairs = (orders_of(part_filled(draw(rows, 40), range(5), 30)) for draw in (sample_outputs, sample_pairs))
    scores = [score_file(rows, judged, labels=each).corrected for each in outputs]
    rankings = [rank_models(rows, judge, labels=each).corrected for each in pairs]
    assert scores[0] and scores == [scores[0]] * 3 and rankings[0] and rankings == [rankings[0]] * 3


def test_the_page_keeps_the_order_of_a_sorted_sample_and_its_last_skip_counts():
    sample = sample_cases(FLATTERED, 30, seed=3)
    write_rows("labels.csv", orders_of(part_filled(sample, range(10, 20), reached=40))[-1])
    page = LabelFile(Path("labels.csv"), comparison_pool(FLATTERED), yes_or_no("Good?"), n=40, seed=0)
    assert [page.shown(key)["id"] for key in page.asked[:60]] == [row["id"] for row in sample]
    assert compare_targets(FLATTERED, metrics=judged, labels="labels.csv").corrected.skipped == 5
    page.save({page.asked[40]: RaterAnswer(skipped=True)})
    assert compare_targets(FLATTERED, metrics=judged, labels="labels.csv").corrected.skipped == 6


def test_a_settled_file_keeps_the_order_of_the_draw():
    labels = part_filled(sample_cases(FLATTERED, 30), range(10, 20), reached=40)
    files = [Path("ada.csv"), Path("bo.csv")]
    for file, rows in zip(files, orders_of(labels)[1:], strict=True):
        write_rows(file, rows)
    AgreedFile(Path("final.csv"), read_team_labels(files))
    for source in (files, "final.csv"):
        assert compare_targets(FLATTERED, metrics=judged, labels=source).corrected.skipped == 5
