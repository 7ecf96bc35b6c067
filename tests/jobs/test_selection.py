"""`where` and `sample`, on every job that reads cases."""

import json
import random
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

import evenhand
from evenhand import InputError, score_file
from tests.jobs.test_evaluation import CHECKLIST, JUDGE, RIGHT, reply

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")

PROD = {"env": "prod"}


def rows(count=40, **columns):
    """Return rows of which the even ones are from production. A column may be a function of the row's number."""
    own = [{"input": f"Question {n}.", "env": "test" if n % 2 else "prod"} for n in range(count)]
    return [row | {k: v(n) if callable(v) else v for k, v in columns.items()} for n, row in enumerate(own)]


def outputs(count=40, **columns):
    return rows(count, output="a", expected="a", **columns)


def kept(source, **options):
    return [item.case for item in score_file(source, "exact_match", **options).cases]


def ids(source, **options):
    return [case.id for case in kept(source, **options)]


def saved(name, table):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in table))
    return name


LABELLED = rows(60, output=lambda n: f"Day {n}.", label=lambda n: n // 2 % 2, covered="day")
ANSWERS = [row for model in "ab" for row in rows(60, model=model, output=f"{model} says so.")]
VOTES = rows(60, model_a="a", model_b="b", winner="a")
TALKS = [{"env": row["env"], "messages": [{"role": "user", "content": row["input"]}]} for row in rows(60)]
JOBS = {
    "score": lambda **options: score_file(LABELLED, RIGHT, JUDGE, **options),
    "score a target": lambda **options: score_file(rows(60), RIGHT, JUDGE, targets={"v": reply_to}, **options),
    "compare": lambda **options: evenhand.compare_targets(ANSWERS, judge=JUDGE, **options),
    "rank": lambda **options: evenhand.rank_models(ANSWERS, JUDGE, **options),
    "grade": lambda **options: evenhand.grade_file(TALKS, CHECKLIST, JUDGE, **options),
    "audit": lambda **options: evenhand.audit_judges(LABELLED, JUDGE, metric=RIGHT, recheck=0, **options),
    "audit a checklist": lambda **options: evenhand.audit_checklist(LABELLED, CHECKLIST, JUDGE, **options),
    "align": lambda **options: evenhand.align_judge(LABELLED, JUDGE, metric=RIGHT, up_to="calibration", **options),
    "probe": lambda **options: evenhand.probe_judge(LABELLED, JUDGE, metric=RIGHT, probes="blank", **options),
}


def reply_to(input):
    return "Soon."


@pytest.mark.parametrize("job", JOBS)
def test_every_job_asks_about_the_same_draw_and_records_it(job, server):
    wanted = {case.input for case in kept(outputs(60), where=PROD, sample=20, seed=3)}
    with evenhand.run() as run:
        result = JOBS[job](where=PROD, sample=20, seed=3)
    sent = "".join(map(str, server.calls))
    asked = {row["input"] for row in rows(60) if row["input"] in sent}
    assert len(asked) == 20 and asked <= {row["input"] for row in rows(60) if row["env"] == "prod"}
    assert asked == wanted or job == "grade"  # A conversation's unit is not named by an input.
    selection = evenhand.load_run(run.id).evaluations[-1].selection
    assert selection == result.selection and str(selection) in result.notes
    assert (selection.where, selection.units, selection.matching_units, selection.seed) == (
        {"env": ["prod"]},
        20,
        30,
        3,
    )


def test_votes_samples_for_people_and_optimisers_take_them_too():
    assert evenhand.rank_votes(VOTES, where=PROD, sample=7).selection.rows == 7
    for draw, source in (evenhand.sample_outputs, LABELLED), (evenhand.sample_pairs, ANSWERS):
        assert len(draw(source, 50, where=PROD, sample=7)) == 7
    assert len(evenhand.sample_cases(ANSWERS, 50, where=PROD, sample=7)) == 14
    examples = [{"text": row["input"], "env": row["env"]} for row in rows(8)]
    result = reply.optimize(examples, holdout=examples[1::2], where=PROD, sample=2, quiet=True)
    assert (result.selection.rows, len(list(result.cases))) == (2, 4)


@pytest.mark.parametrize(
    ("command", "table", "options"),
    [
        ("score", LABELLED, ["--rubric", "Right?"]),
        ("compare", ANSWERS, []),
        ("rank", ANSWERS, []),
        ("rank --votes", VOTES, []),
        ("grade", TALKS, ["--checklist", "list.json"]),
        ("audit", LABELLED, ["--rubric", "Right?"]),
        ("audit", LABELLED, ["--checklist", "list.json"]),
        ("align", LABELLED, ["--rubric", "Right?", "--up-to", "calibration"]),
        ("probe", LABELLED, ["--rubric", "Right?", "--probe", "blank"]),
    ],
)
def test_every_command_takes_them(command, table, options, cli):
    Path("list.json").write_text(json.dumps({"items": [{"id": "day", "description": "Gives a day"}]}))
    chosen = ["--where", "env=prod", "--sample", 20, "--seed", 3]
    ran = cli(*command.split(), saved("rows.jsonl", table), *options, *chosen, "--json")
    assert ran.code == 0, ran.err
    assert (ran.json["selection"]["units"], ran.json["selection"]["seed"]) == (20, 3)
    assert ran.err.count("a random sample of 20 of 30 independent units") == 1


@pytest.mark.parametrize(
    ("where", "wanted"),
    [
        ({"Topic": "refunds"}, [1, 2]),
        ({"topic": ["post", "refunds"]}, [1, 2, 3]),
        ({"topic": ""}, [4]),
        ({"topic": "refunds", "tier": 2}, [2]),
        ({"tier": "1.0"}, [1, 4]),
        ({"tags": "b"}, [1, 3]),
        ({"meta.region": "eu"}, [3]),
        ({"id": 4}, [4]),
    ],
)
@pytest.mark.parametrize("form", ["rows", "frame", "csv"])
def test_where_keeps_exactly_the_matching_rows(where, wanted, form):
    table = outputs(
        4,
        id=lambda n: n + 1,
        topic=lambda n: ["refunds", " Refunds", "post", None][n],
        tier=lambda n: [1, 2, 12, 1][n],
        tags=lambda n: [["a", "b"], ["ab"], ["b"], []][n],
        meta=lambda n: {"region": "eu" if n == 2 else "europe"},
    )
    pd.DataFrame(table).to_csv("rows.csv", index=False)
    source = {"rows": table, "frame": pd.DataFrame(table), "csv": "rows.csv"}[form]
    assert list(map(int, ids(source, where=where))) == wanted


def test_a_case_keeps_its_id_and_a_row_that_is_left_out_is_not_checked():
    table = outputs(4)
    del table[1]["output"]
    assert ids(table, where=PROD) == [1, 3]
    assert ids(iter(table), where=PROD, sample=5) == [1, 3]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--where", "env=prd"], "Did you mean 'prod'? Its values are 'prod' (20) and 'test' (20)"),
        (["--where", "envv=prod"], "Did you mean 'env'"),
        (["--where", "env!=prod"], "only for equality"),
        (["--where", "env"], "COLUMN=VALUE"),
        (["--where", "env=test", "--where", "input=Question 0."], "no row meets every --where condition"),
        (["--where", "env.name=prod"], "matches nothing"),
        (["--sample", 0], "cannot be 0"),
    ],
)
def test_a_mistake_is_refused_before_any_call(options, cause, cli, server):
    ran = cli("score", saved("rows.jsonl", outputs()), "--rubric", "Right?", *options)
    assert ran.code == 2 and cause in " ".join(ran.err.split()) and not server.calls


def test_a_sample_is_of_whole_units_whatever_the_order_and_a_larger_one_holds_it():
    table = [row | {"id": f"{n}-{copy}"} for n, row in enumerate(outputs(30)) for copy in range(3)]
    drawn = set(ids(table, sample=10))
    assert list(Counter(id.partition("-")[0] for id in drawn).values()) == [3] * 10
    assert set(ids(random.Random(0).sample(table, len(table)), sample=10)) == drawn
    assert drawn < set(ids(table, sample=11)) and drawn != set(ids(table, sample=10, seed=1))


def test_large_and_small_units_are_drawn_equally_often():
    table = outputs(4) + outputs(1, id=None) * 9
    table = [row | {"id": n} for n, row in enumerate(table)]
    draws = [evenhand.sample_outputs(table, 1, seed, sample=1)[0]["input"] for seed in range(160)]
    assert len(Counter(draws)) == 4 and all(24 <= count <= 56 for count in Counter(draws).values())  # Three sd.


@pytest.mark.parametrize("shared", ["id", "input", "output"])
def test_a_sample_keeps_every_raters_label_of_a_case(shared):
    table = [
        {"output": f"Answer {n}", shared: f"Answer {n}", "rater": rater, "label": n % 2}
        for rater in "xyz"
        for n in range(30)
    ]
    result = evenhand.audit_judges(table, sample=10)
    assert result.selection.rows == 30 and [len(case.raters) for case in result.cases] == [3] * 10


def test_one_where_serves_labels_and_verdicts_though_a_column_is_a_synonym():
    labels = [row | {"id": n} for n, row in enumerate(LABELLED)]
    verdicts = [
        {"id": row["id"], "judge": "j", "prompt": prompt, "score": score}
        for row in labels
        for prompt, score in (("plain", row["label"]), ("odd", 1 - row["label"]))
    ]
    result = evenhand.audit_judges(labels, verdicts=verdicts, where=PROD | {"prompt": "plain"}, sample=20)
    assert len(list(result.cases)) == 20 and result.judges["j"].accuracy.estimate == 1


def test_a_model_cannot_drop_out_of_a_gate_or_change_places():
    table = [row for model in "abc" for row in outputs(6, model=model) if model != "c" or row["env"] == "test"]
    with pytest.raises(InputError, match="no answer of c"):
        evenhand.compare_targets(table, None, "exact_match", where=PROD)
    chosen = evenhand.compare_targets(table, None, "exact_match", where={"model": ["b", "a"]})
    assert list(chosen.targets) == ["a", "b"]
    with pytest.raises(InputError, match="the sample has no row of"):
        score_file(outputs(2, model=lambda n: "ab"[n]), "exact_match", sample=1, fail_under=0.5)


def test_a_report_says_that_it_is_of_a_part_and_without_texts_not_of_which(cli):
    score_file(outputs(customer=lambda n: f"secret{n % 2}"), "exact_match", where={"customer": "secret0"}, sample=5)
    assert "secret0" in cli("report").out
    for format in ("markdown", "html", "json", "junit"):
        assert "secret" not in cli("report", "--no-texts", "--format", format).out
    conclusion = cli("report", "--no-texts", "--json").json["conclusion"]
    assert "a sample of 5 of the 20 rows that met the filter, among the source's 40" in conclusion


def test_labels_that_were_drawn_from_a_part_correct_that_part(cli):
    chosen = ["--where", "env=prod", "--sample", "20", "--seed", "2"]
    ran = cli("sample", saved("rows.jsonl", outputs(60)), "-n", 10, "--output", "labels.csv", *chosen)
    assert " ".join(chosen) in " ".join(ran.out.split())
    pd.read_csv("labels.csv").assign(label="yes").to_csv("labels.csv", index=False)
    scored = cli("score", "rows.jsonl", "--metric", "exact_match", "--labels", "labels.csv", *chosen, "--json")
    assert scored.code == 0 and scored.json["corrected"], scored.err


def test_part_of_a_suite_is_not_in_its_history_and_cannot_prune_its_baseline(cli):
    cases = rows(10, id=lambda n: f"q{n}", expect={"equals": "Yes."})
    Path("evals.yaml").write_text(json.dumps({"name": "s", "targets": {"v": "bot.py:bot"}, "cases": cases}))
    Path("bot.py").write_text("def bot(input):\n    return 'Yes.'\n")
    assert cli("run").code == cli("baseline", "save").code == 0
    before = Path("evenhand-baseline.json").read_text()
    ran = cli("run", "--where", "env=prod", "--sample", 3, "--fail-on-regression", "--json")
    assert (ran.code, ran.json["selection"]["rows"]) == (0, 3)
    assert [run["names"] for run in cli("runs", "--json").json["runs"]] == [[], ["s"]]
    assert "only some of its rows" in cli("baseline", "save", "--prune").err
    assert Path("evenhand-baseline.json").read_text() == before


def test_env_names_the_environment_of_a_trace(cli):
    def trace(n, environment):
        texts = {"openinference.span.kind": "CHAIN", "input.value": f"Q{n}", "output.value": "A"}
        span = {"traceId": f"{n + 1:032x}", "spanId": f"{n + 1:016x}", "name": "bot", "attributes": attributes(texts)}
        resource = {"attributes": attributes({"deployment.environment.name": environment})}
        return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": [span]}]}]}

    def attributes(values):
        return [{"key": key, "value": {"stringValue": value}} for key, value in values.items()]

    file = saved("traces.jsonl", [trace(n, "prod" if n < 4 else "staging") for n in range(10)])
    ran = cli("score", file, "--from", "otel", "--rubric", "Right?", "--where", "env=prod", "--sample", 3, "--json")
    assert [ran.json["selection"][key] for key in ("source_rows", "matching_rows", "rows")] == [10, 4, 3]


def with_hot_question(copies=100, **columns):
    """Return 300 questions that pass, and one that fails many times."""
    hot = [row | {"input": "Hot", "output": "b"} for row in outputs(copies)]
    return [row | {k: v(n) for k, v in columns.items()} for n, row in enumerate(outputs(300) + hot)]


@pytest.mark.parametrize("columns", [{}, {"id": lambda n: f"r{n}"}])
def test_a_far_larger_unit_is_drawn_case_by_case(columns):
    table = with_hot_question(**columns)
    for seed in range(4):
        result = score_file(table, "exact_match", sample=80, seed=seed)
        hot = sum(item.case.input == "Hot" for item in result.cases)
        assert 10 <= hot <= 30 and result.selection.rows == 80  # 20, give or take three sd.
        assert f"of {81 - hot} of 301 independent units (80 rows)" in str(result.selection)
        assert f"1 unit far larger than the usual one was drawn case by case: {hot} of 100" in str(result.selection)
    assert set(ids(table, sample=80)) < set(ids(table, sample=81))
    if columns:
        assert set(ids(table[::-1], sample=80)) == set(ids(table, sample=80))


def test_a_unit_of_ten_times_the_usual_size_is_drawn_whole():
    counts = {sum(case.input == "Hot" for case in kept(with_hot_question(10), sample=150, seed=n)) for n in range(10)}
    assert counts == {0, 10}


@pytest.mark.parametrize("column", ["model", "trial"])
@pytest.mark.parametrize("id", ["shared", "own", None])
def test_a_case_of_a_large_unit_keeps_its_models_and_trials(column, id):
    table = []
    for value in "12":
        own = with_hot_question(case=lambda n: n)
        for row in own[::-1] if id == "shared" and value == "2" else own:
            name = {"id": f"{row['case']}-{value if id == 'own' else ''}"} if id else {}
            table.append(row | name | {column: value})
    drawn = Counter(case.metadata["case"] for case in kept(table, sample=80))
    assert list(drawn.values()) == [2] * 80 and 10 <= sum(int(case) >= 300 for case in drawn) <= 30


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_case_of_a_large_unit_keeps_its_raters(has_ids):
    cases = with_hot_question(output=lambda n: f"Answer {n}", label=lambda n: n % 2, **({"id": str} if has_ids else {}))
    result = evenhand.audit_judges([row | {"rater": rater} for rater in "xyz" for row in cases], sample=80)
    assert [len(case.raters) for case in result.cases] == [3] * 80 and result.selection.units < 72


def test_many_trials_of_one_case_are_not_a_large_unit():
    table = outputs(30, trial=1) + [outputs(1, trial=trial)[0] for trial in range(2, 21)]
    assert {len(kept(table, sample=15, seed=seed)) for seed in range(6)} == {15, 34}


MISTYPED = {"env": ["prod", "tst"]}


@pytest.mark.parametrize("job", JOBS)
def test_a_value_with_no_row_is_a_note_if_another_has_some(job):
    result = JOBS[job](where=MISTYPED)
    assert result.selection.rows * 2 == result.selection.source_rows
    assert sum("no row's env is 'tst'. Did you mean 'test'?" in note for note in result.notes) == 1


@pytest.mark.parametrize(
    ("job", "bar"),
    [
        ("score", {"fail_under": 0.1}),
        ("score a target", {"fail_under": 0.1}),
        ("compare", {"fail_on_regression": True}),
        ("compare", {"max_drop": 0.1}),
        ("probe", {"fail_on_weakness": True}),
    ],
)
def test_a_gate_refuses_a_value_with_no_row(job, bar, server):
    with pytest.raises(InputError, match="no row's env is 'tst'"):
        JOBS[job](where=MISTYPED, **bar)
    assert not server.calls


def test_a_suite_and_a_test_refuse_a_value_with_no_row(cli):
    cases = rows(10, id=lambda n: f"q{n}", expect={"equals": "Yes."})
    Path("evals.yaml").write_text(json.dumps({"name": "s", "targets": {"v": "bot.py:bot"}, "cases": cases}))
    Path("bot.py").write_text("def bot(input):\n    return 'Yes.'\n")
    where = ["--where", "env=prod", "--where", "env=tst"]
    ran = cli("run", *where)
    assert ran.code == 2 and "no row's env is 'tst'" in " ".join(ran.err.split())
    call = f"evenhand.score_file({saved('rows.jsonl', outputs())!r}, 'exact_match', where={MISTYPED})"
    Path("test_it.py").write_text(f"import evenhand\ndef test_it():\n    {call}\n")
    assert cli("ci", "test_it.py").code == 1


def test_the_note_on_a_value_with_no_row_is_not_in_a_report_without_texts(cli):
    ran = cli("score", saved("rows.jsonl", outputs()), "--metric", "exact_match", "--where=env=prod", "--where=env=tst")
    assert ran.code == 0 and "'tst'" in ran.err and "'tst'" in cli("report").out
    for format in ("markdown", "html", "json", "junit"):
        assert "tst" not in cli("report", "--no-texts", "--format", format).out
