"""Histories, from the jobs that they are made of to the exit code."""

import asyncio
import sqlite3
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

import evenhand
from evenhand import InputError, Rubric, load_history, score_file
from evenhand.jobs.history import readings
from evenhand.jobs.history.marks import find_setups
from evenhand.jobs.score.scored_by import ScoredBy, ScoredByTally
from evenhand.store.records import FILE_NAME
from evenhand.testing import ScriptedJudge
from harness.browser import HAS_BROWSER, chromium
from harness.server import Say
from tests.jobs.test_evaluation import ANSWERS, CHECKLIST, JUDGE, TALKS, VOTES

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
RIGHT = Rubric("Is it right?", name="right")
_days = count()


def rows(rate, cases=40, **columns):
    """A fresh sample, of which the last rows are wrong."""
    day = next(_days)
    return [
        {"input": f"{day} {n}", "output": "a" if n < rate * cases else "b", "expected": "a", **columns}
        for n in range(cases)
    ]


def days(*rates, metrics="exact_match", judge=None, **options):
    for rate in rates:
        score_file(rows(rate), metrics, judge, name="prod", **options)


def marking(name="scripted"):
    return ScriptedJudge(lambda case: float(case.output == "a"), name=name)


def sql(statement, *values):
    with closing(sqlite3.connect(Path(".evenhand", FILE_NAME))) as connection, connection:
        connection.execute(statement, values)


@pytest.fixture
def gate(cli):
    return lambda *options: cli("history", "prod", "--fail-on-drift", "--json", *options)


def test_a_steady_history_passes_and_a_fall_fails_until_it_is_accepted(gate, cli):
    days(0.9)
    first = gate()
    assert first.code == 3 and "nothing to be compared with" in first.json["conclusion"]
    days(0.95, 0.85, 0.9)
    steady = gate()
    assert (steady.code, steady.json["drift"]) == (0, [])
    assert [run["metrics"]["exact_match"]["mean"] for run in steady.json["runs"]] == [0.9, 0.95, 0.85, 0.9]

    days(*[0.5] * 8)
    fallen = gate()
    [drift] = fallen.json["drift"]
    assert (fallen.code, drift["metric"], drift["after"]) == (1, "exact_match", 0.5)
    shown = cli("history", "prod")
    assert shown.code == 0 and shown.out.count("worse") == 8 and "evenhand history prod --accept" in shown.out
    assert "Drift: exact_match fell from 0.90 to 0.50" in shown.out

    assert gate("--accept").json["accepted"] == ["exact_match"]
    assert gate().code == 0 and "accepted" in cli("history", "prod").out
    days(0.1)
    assert [(each["before"], each["after"]) for each in gate().json["drift"]] == [(0.5, 0.1)]
    assert gate("--accept").code == 0


def test_a_fall_that_has_ended_passes_and_is_still_told():
    days(0.9, 0.9, 0.9, 0.2, 0.9, 0.9, 0.9)
    history = load_history("prod", fail_on_drift=True)
    assert history and len(history.recovered) == 1 and "1 earlier fall ended" in history.conclusion
    with pytest.raises(TypeError, match="fail_on_drift=True"):
        bool(asyncio.run(evenhand.aload_history("prod")))
    assert [row["mean"] for row in history.to_rows()][2:4] == [0.9, 0.2] and "<table" in history._repr_html_()


def test_to_accept_one_metric_leaves_the_others_history():
    def short(output):
        return len(output) < 2

    days(0.9, 0.9, 0.9, 0.2, metrics=["exact_match", short])
    assert load_history("prod", accept=True).accepted == ["exact_match"]
    score_file([row | {"output": "long"} for row in rows(0)], ["exact_match", short], name="prod")
    assert "short" in [each.metric for each in load_history("prod").drift]


@pytest.mark.parametrize("trouble", ["unscored", "error", "killed", "interrupted", "caught"])
def test_a_run_that_gave_no_result_is_a_gap_and_never_a_zero(trouble, gate):
    days(0.9, 0.9, 0.9, metrics=RIGHT, judge=marking())
    if trouble == "unscored":
        days(0.9, metrics=RIGHT, judge=ScriptedJudge([0.0] * 20))
    elif trouble == "error":
        with pytest.raises(InputError):
            score_file("absent.csv", RIGHT, marking(), name="prod")
    else:
        with evenhand.run(name="prod") as run:
            score_file(rows(0), RIGHT, marking())
        if trouble == "caught":
            sql("UPDATE evaluations SET summary = NULL WHERE run = ?", run.id)
        else:
            sql("UPDATE runs SET status = ? WHERE id = ?", {"killed": "unfinished"}.get(trouble, trouble), run.id)
    ran = gate()
    newest = ran.json["runs"][-1]
    assert (ran.code, ran.json["drift"], newest["metrics"], newest["conclusive"]) == (3, [], {}, False)
    assert newest["gap"] in ran.json["conclusion"]
    days(0.9, metrics=RIGHT, judge=marking())
    assert gate().code == 0


def test_a_gap_does_not_hide_a_fall_that_stands(gate):
    days(0.9, 0.9, 0.9, 0.2, metrics=RIGHT, judge=marking())
    days(0.9, metrics=RIGHT, judge=ScriptedJudge(None))
    assert gate().code == 1


def test_a_metric_that_vanishes_is_no_pass_until_that_is_accepted_and_a_new_one_is(gate):
    days(0.9, 0.9)
    days(0.9, metrics=["exact_match", RIGHT], judge=marking())
    assert gate().code == 0
    days(0.9, 0.9)
    ran = gate()
    assert ran.code == 3 and "lacks right" in ran.json["conclusion"]
    assert gate("--accept").code == 0
    days(0.9)
    assert gate().code == 0


@pytest.mark.parametrize(
    ("metric", "judge", "kind"),
    [(RIGHT, "strict", "judge changed"), (Rubric("Is it quite right?", name="right"), "scripted", "metric changed")],
)
def test_nothing_is_compared_across_a_mark(metric, judge, kind, gate, cli):
    days(0.9, 0.9, 0.9, metrics=RIGHT, judge=marking())
    days(0.2, metrics=metric, judge=marking(judge))
    ran = gate()
    assert (ran.code, ran.json["drift"]) == (3, [])
    assert [[mark["kind"] for mark in run["marks"]] for run in ran.json["runs"]] == [[], [], [], [kind]]
    days(0.2, metrics=metric, judge=marking(judge))
    assert gate().code == 0 and kind in cli("history", "prod").out


def test_a_mark_does_not_wipe_a_fall_that_stands(gate):
    days(0.9, 0.9, 0.9, 0.2, metrics=RIGHT, judge=marking())
    days(0.2, 0.2, metrics=RIGHT, judge=marking("other"))
    ran = gate()
    assert ran.code == 1 and "had not come back when the judge changed" in ran.json["conclusion"]
    assert gate("--accept").code == 0


@pytest.mark.parametrize(
    "other",
    [{"judge": marking("other")}, {"metrics": Rubric("Quite right?", name="right")}, {"where": {"expected": "a"}}],
)
def test_runs_that_were_measured_alike_are_one_series_whatever_came_between(other, gate):
    usual = {"metrics": RIGHT, "judge": marking()}
    days(0.9, 0.9, 0.9, **usual)
    days(0.3, **usual | other)
    assert gate().code == 3
    days(0.9, **usual)
    if "where" in other:  # That filter's only run still has nothing to be compared with.
        assert gate().code == 3
    else:
        assert gate().code == 0 and "the 4 runs that can be compared" in gate().json["conclusion"]
    days(0.3, **usual | other)
    assert gate().code == 0
    days(0.3, **usual)
    [drift] = gate().json["drift"]
    assert (drift["before"], drift["after"]) == pytest.approx((0.9, 0.3)) and "had not" not in drift["conclusion"]
    days(1, 1, 1, **usual | other)
    assert gate().code == 1
    days(0.9, 0.9, 0.9, **usual)
    assert gate().code == 0 and len(gate().json["recovered"]) == 1


def test_a_filter_is_shown_and_its_accepted_level_is_its_own(gate, cli):
    def day(rate, **options):
        score_file(rows(rate, topic="a") + rows(rate, topic="b"), "exact_match", name="prod", **options)

    for where in (["a", "b"], ["B", "a"], ["b", "A"]):
        day(0.9, sample=79)
        day(0.9, where={"Topic": where})
    day(0.2, where={"topic": ["a", "b"]})
    ran = gate()
    assert "to 0.20 on the rows where topic is one of 'a' and 'b'" in ran.json["conclusion"]
    assert [bool(run["filter"]) for run in ran.json["runs"]] == [False, True] * 3 + [True]
    assert ran.json["runs"][1]["marks"][0]["kind"] == "filter changed"
    assert "it was of all rows, and is now of the rows where topic" in cli("history", "prod").out
    assert gate("--accept").code == 0
    day(0.2)
    assert gate().code == 1


def test_a_run_need_not_have_what_only_another_filter_had(gate):
    for where in (None, None, {"model": "v1"}, None):
        score_file(rows(0.9, model="v1") + rows(0.9, model="v2"), "exact_match", name="prod", where=where)
        assert "lacks" not in gate().json["conclusion"]
    assert (gate().code, gate("--accept").code) == (3, 0)


def test_a_new_snapshot_is_a_mark_and_a_day_of_blanks_is_a_fall(server):
    for snapshot in ("gpt-4o-mini-1", "gpt-4o-mini-2"):
        server.handler = lambda call, snapshot=snapshot: Say({"reason": "Fine.", "score": 9}, snapshot=snapshot)
        score_file(rows(1, 8), RIGHT, JUDGE, name="prod")
    score_file([row | {"output": " "} for row in rows(1, 39)] + rows(1, 1), RIGHT, JUDGE, name="prod")
    history = load_history("prod")
    [mark] = history.runs[1].marks
    assert "was gpt-4o-mini-1, and is now gpt-4o-mini-2" in mark.reason
    assert history.runs[2].marks == [] and history.drift


def test_a_blank_row_does_not_name_the_judge():
    item, *_ = score_file([{"input": "Why?", "output": " "}, *rows(1, 3)], RIGHT, marking()).cases
    tally = ScoredByTally()
    tally.add(item)
    assert (item.result.score, tally.summary().judges) == (0, [])


@pytest.mark.parametrize(
    ("field", "values", "marked"),
    [
        ("versions", ["a", "ab", "abc", "bc", "abc"], []),  # Tests with a rubric each come and go.
        ("versions", ["abc", "abd", "abd"], [1]),
        ("versions", ["a", "b", "a"], [1, 2]),
        ("judges", ["a", "", "a", "", "b"], [4]),
        ("versions", ["abc", "abd", "ab", "abc"], [1, 3]),
        ("snapshots", ["a", "ab", "b"], [1]),
        ("snapshots", ["a", "ab", "a"], [1, 2]),
        ("snapshots", ["a", "", "a", "", "b"], [4]),
    ],
)
def test_where_the_marks_go(field, values, marked):
    def run(names):
        given = {"snapshots": {"model": list(names)} if names else {}} if field == "snapshots" else {field: list(names)}
        scored_by = ScoredBy(**{"judges": ["judge"], "snapshots": {}, "versions": ["1"], **given})
        return readings.RunReadings(work=None, conclusion="", scored_by={"right": scored_by})

    found = [each["right"] for each in find_setups(list(map(run, values)))]
    assert [place for place, each in enumerate(found) if each.mark] == marked
    assert (found[0].setup is found[-1].setup) == (not marked or values[0] == values[-1])


def test_answers_that_stop_making_claims_are_a_fall(server):
    for claims in ([{"claim": "It is.", "evidence": "It is.", "verdict": "supported"}],) * 3 + ([],):
        server.handler = lambda call, claims=claims: {"claims": claims, "reason": "Read.", "makes_a_claim": False}
        score_file(rows(1, 12, context="It is."), "faithfulness", JUDGE, name="prod")
    history = load_history("prod")
    assert [each.metric for each in history.drift] == ["faithfulness (answers with a claim)"]


@pytest.mark.parametrize(("column", "part"), [("topic", "where topic is rare"), ("model", "of rare")])
def test_a_slice_or_model_that_stops_making_claims_is_a_fall(server, column, part):
    claims = [{"claim": "It is.", "evidence": "It is.", "verdict": "supported"}]
    reply = {"reason": "Read.", "makes_a_claim": False}
    server.handler = lambda call: reply | {"claims": [] if "Greetings" in str(call) else claims}
    for output in ("It is.", "It is.", "It is.", "Greetings"):
        common = rows(1, 12, context="It is.", **{column: "common"})
        rare = rows(1, 8, context="It is.", output=output, **{column: "rare"})
        score_file(common + rare, "faithfulness", JUDGE, name="prod", by="topic" if column == "topic" else None)
    assert f"faithfulness (answers with a claim) {part} fell" in load_history("prod").conclusion


@pytest.mark.parametrize("scored_by", [None, "Topic"])
def test_a_slice_can_fall_while_the_whole_does_not(scored_by, gate, cli):
    for spelling, refunds, orders in [("Refunds", 0.9, 0.7)] * 4 + [("refunds ", 0, 0.85)]:
        day = rows(refunds, 10, Topic=spelling) + rows(orders, 60, Topic="orders")
        score_file(day, "exact_match", name="prod", by=scored_by)
    assert gate().code == (1 if scored_by else 0)
    ran = gate("--by", "topic")
    assert ran.code == 1 and [(each["column"], each["value"]) for each in ran.json["drift"]] == [("topic", "Refunds")]
    assert "--by=topic --accept" in cli("history", "prod", "--by", "topic").out
    assert gate("--by", "topic", "--accept").code == 0 and gate("--by", "TOPIC").code == 0

    score_file(rows(0.7, Topic="orders"), "exact_match", name="prod")
    assert gate("--by", "topic").code == 0  # A sample may well lack a slice.
    days(0.7)
    assert "has no column topic" in gate("--by", "topic").json["conclusion"]
    unknown = gate("--by", "team")
    assert unknown.code == 2 and "'team'" in unknown.err


def test_a_history_of_scores_reads_no_case(monkeypatch):
    score_file(rows(0.9, topic="a"), "exact_match", name="prod", by="topic")
    monkeypatch.setattr(readings, "_scored_cases", None)
    assert load_history("prod", by="topic").runs[0].slices[0].mean == 0.9


def test_rows_that_share_an_input_count_as_one():
    for name, copies in (("apart", 1), ("together", 20)):
        for rate in (0.8, 0.8, 0.8, 0.8, 0.4):
            score_file(rows(rate, 100 // copies) * copies, "exact_match", name=name)
    assert load_history("apart").drift and not load_history("together").drift
    assert "fell from 0.80 to 0.40 in the newest run, which is not yet" in load_history("together").doubts[0]
    assert load_history("together").runs[0].metrics["exact_match"].units == 5


def test_a_sample_that_is_scored_again_counts_once_but_fixed_cases_count_each_time():
    days(*[0.9] * 6)
    unlucky = rows(0.75)
    fixed = [row | {"output": "a" if n < 36 else "b"} for n, row in enumerate(unlucky)]
    for _ in range(6):
        score_file(fixed, "exact_match", name="fixed")
    for _ in range(10):
        score_file(unlucky, "exact_match", name="prod")
        score_file(unlucky, "exact_match", name="fixed")
    assert load_history("fixed").drift and not load_history("prod").drift


def test_an_old_file_that_is_scored_again_neither_ends_an_alarm_nor_raises_one(gate):
    good, bad, mended = rows(0.9), rows(0.3), rows(0.85)
    for file in (mended, [row | {"output": "a"} for row in mended[:36]] + mended[36:], good):
        score_file(file, "exact_match", name="prod")
    days(0.9, 0.9)
    for file in (bad, good, good, good, good):
        score_file(file, "exact_match", name="prod")
    assert gate().code == 1
    days(0.9, 0.9, 0.9, 0.9)
    score_file(bad, "exact_match", name="prod")
    assert (gate().code, gate().json["drift"]) == (3, [])


def again(file, how):
    """Score an old file once more: a sample of it, or a copy with a row more or with another column."""
    if how == "sample":
        return score_file(file, "exact_match", name="prod", sample=30, seed=next(_days))
    copy = [rows(1, 1)[0] | {"id": f"more {next(_days)}"}, *file]
    if how == "wider":
        copy = [row | {"exported": next(_days)} for row in file]
    return score_file(copy, "exact_match", name="prod")


@pytest.mark.parametrize("how", ["sample", "longer", "wider"])
def test_rows_that_were_scored_before_neither_end_an_alarm_nor_raise_one(how, gate):
    good, bad = ([row | {"id": row["input"]} for row in rows(rate)] for rate in (0.9, 0.3))
    days(0.9, 0.9, 0.9)
    for file in (good, bad):
        score_file(file, "exact_match", name="prod")
    for _ in range(3):
        again(good, how)
    assert gate().code == 1
    days(0.9, 0.9, 0.9)
    for file in (good, bad):
        again(file, how)
        ran = gate()
        assert (ran.code, ran.json["drift"], len(ran.json["doubts"])) == (3, [], 1)
        assert ran.json["conclusion"].startswith("Inconclusive. The newest run has too few new rows to count")
    days(0.9)
    ran = gate()
    assert ran.code == 0 and "in 9 runs. 5 more runs had too few" in ran.json["conclusion"]


def test_a_window_of_traces_counts_for_its_new_rows_and_still_shows_a_fall():
    traces = [rows(0.9, 20) for _ in range(7)] + [rows(0.2, 20) for _ in range(3)]
    for day in range(4, len(traces) + 1):
        window = [row | {"id": row["input"]} for each in traces[day - 4 : day] for row in each]
        score_file(window, "exact_match", name="prod")
    history = load_history("prod")
    assert [run.metrics["exact_match"].units for run in history.runs] == [80] + [20] * 6
    assert [(each.before, each.after) for each in history.drift] == [pytest.approx((0.9, 0.2))]


def test_new_rows_that_were_too_few_count_in_a_later_run():
    file = rows(1)
    for _ in range(4):
        score_file(file, "exact_match", name="prod")
        file += rows(1, 2)
    assert load_history("prod").series[0].counted == {0, 3}


def test_the_same_words_under_new_ids_are_new_rows():
    file = rows(0.9)
    for day in (0, 1, 1):
        score_file([row | {"id": f"{day}-{n}"} for n, row in enumerate(file)], "exact_match", name="prod")
    assert sorted(load_history("prod").series[0].counted) == [0, 2]


def test_a_target_that_gives_the_same_replies_is_evidence_each_time():
    cases = [{"input": row["input"], "expected": "a"} for row in rows(1, 10)]
    for _ in range(3):
        evenhand.compare_targets(cases, {"old": lambda text: "a", "new": lambda text: "a"}, "exact_match", name="prod")
    assert sorted(load_history("prod").series[0].counted) == [0, 1, 2]


def test_a_file_of_answers_that_is_compared_again_counts_once():
    answers = [row | {"model": model} for row in rows(0.9, 10) for model in ("old", "new")]
    for _ in range(2):
        evenhand.compare_targets(answers, metrics="exact_match", name="prod")
    assert sorted(load_history("prod").series[0].counted) == [1]


def test_a_file_of_fixed_cases_counts_each_time_though_it_gains_a_case():
    good = rows(0.9)
    worse = [row | {"output": "b"} for row in good[:8]] + good[8:] + rows(1, 1)
    for file in [good] * 5 + [worse] * 4:
        score_file(file, "exact_match", name="prod")
    assert load_history("prod").drift


def test_an_old_slice_beside_new_rows_counts_once():
    old = rows(0.5, topic="old")
    for _ in range(3):
        file = [row | {"id": row["input"]} for row in old + rows(0.9, topic="new")]
        score_file(file, "exact_match", name="prod", by="topic")
    counted = {each.key.value: sorted(each.counted) for each in load_history("prod").series}
    assert counted == {None: [0, 1, 2], "new": [0, 1, 2], "old": [0]}


def test_each_model_of_a_file_has_its_own_line():
    for rate in (0.9, 0.9, 0.9, 0.2):
        score_file(rows(rate, model="v1") + rows(1.1 - rate, model="v2"), "exact_match", name="prod")
    assert [each.model for each in load_history("prod").drift] == ["v1"]


def models(**rates):
    score_file([row for model, rate in rates.items() for row in rows(rate, model=model)], "exact_match", name="prod")


@pytest.mark.parametrize(
    ("runs", "fallen"),
    [
        ([{"a": 0.9}] * 3 + [{"a": 0.2, "b": 0.9}], ["a"]),
        ([{"a": 0.9, "b": 0.9}] * 3 + [{"a": 0.2}], ["a"]),
        ([{"a": 0.9, "b": 0.2}] * 3 + [{"a": 0.9}, {"b": 0.2}], []),
        ([{"a": 0.9}] * 3 + [{"a": 0.9, "b": 0.2}, {"b": 0.2}], []),
        ([{"v1": 0.9}, {"v2": 0.9}, {"v3": 0.9}, {"v4": 0.2}], [None]),
        ([{"v1": 0.9}] * 3 + [{"v2": 0.9}, {"v2": 0.2, "b": 0.9}], ["v2"]),
        ([{"v1": 0.9}] * 3 + [{"v2": 0.2}, {"v1": 0.9, "v2": 0.2}], ["v2"]),
        ([{"v1": 0.9}] * 3 + [{"v2": 0.9}, {"v1": 0.2, "v2": 0.9}], ["v1"]),
        ([{"v1": 0.9}] * 3 + [{"v2": 0.2}] + [{"v1": 0.9}] * 3, []),
    ],
)
def test_a_models_line_does_not_depend_on_the_other_models(runs, fallen):
    for rates in runs:
        models(**rates)
    history = load_history("prod")
    has_several = any(each.key.model for each in history.series)
    assert [each.model for each in history.drift if each.model or not has_several] == fallen


def test_a_move_to_a_worse_model_is_a_fall_though_a_row_of_the_old_one_is_left(gate):
    for _ in range(4):
        models(m1=0.9)
    for _ in range(2):
        score_file(rows(0.4, model="m2") + rows(1, 1, model="m1"), "exact_match", name="prod")
    ran = gate()
    assert (ran.code, [each["model"] for each in ran.json["drift"]]) == (1, [None])
    assert (gate("--accept").code, gate().code) == (0, 0)


def test_a_stray_model_may_come_and_go(gate):
    for stray in ([], [], rows(1, 1, model="fallback"), [], rows(0, 1, model="fallback"), []):
        score_file(rows(0.9, model="m1") + stray, "exact_match", name="prod")
        ran = gate()
        assert ran.code == (0 if len(ran.json["runs"]) > 1 else 3)
    assert "lacks exact_match of fallback" in ran.json["conclusion"]


def test_an_accepted_level_outlasts_a_new_name_and_a_second_model(gate):
    for rate in (0.9, 0.9, 0.9, 0.5):
        models(v1=rate)
    assert gate("--accept").json["accepted"] == ["exact_match"]
    models(v2=0.5)
    models(v2=0.5, b=0.9)
    assert gate().code == 0
    models(v2=0.5)
    assert gate().json["doubts"] == ["The newest run lacks exact_match of b."]
    assert (gate("--accept").code, gate().code) == (0, 0)


def test_a_young_history_says_so_and_does_not_pass_a_fall_that_sampling_cannot_explain(gate):
    def day(rate):
        score_file(rows(rate, 250), "exact_match", name="prod")

    day(0.74)
    for _ in range(2):
        day(0.56)
        ran = gate()
        assert (ran.code, ran.json["drift"]) == (3, []) and "0.74 to 0.56, which sampling" in ran.json["conclusion"]
    assert gate("--accept").code == 0 and "So short a history" in gate().json["conclusion"]
    days(*[0.55] * 8)
    assert "short" not in gate().json["conclusion"]


def test_a_slice_that_was_not_scored_is_no_pass(gate):
    def right(output):
        return {"a": True, "b": False}[output]

    for output in "aac":
        day = rows(0.9, 160, topic="rest") + [row | {"output": output} for row in rows(1, 8, topic="vip")]
        score_file(day, right, name="prod")
    ran = gate("--by", "topic")
    assert (gate().code, ran.code) == (0, 3) and "too little of right where topic is vip" in ran.json["conclusion"]


def test_a_good_run_is_not_called_fallen_while_the_alarm_stands(cli):
    days(0.9, 0.9, 0.9, 0.4, 0.4, 0.4, 0.9)
    shown = " ".join(cli("history", "prod").out.split())
    assert shown.count("worse") == 3 and "The newest run, at 0.90, does not yet end the alarm." in shown


def test_a_named_run_pools_its_files_and_single_checks():
    with evenhand.run(name="prod"):
        score_file(rows(1, 3), "exact_match")
        evenhand.score("exact_match", "b", expected="a")
    [run] = load_history("prod").runs
    assert run.metrics["exact_match"].mean == 0.75


def test_a_comparison_shows_its_last_target():
    for rate in (0.9, 0.9, 0.9, 0.2):
        answers = {row["input"]: row["output"] for row in rows(rate)}
        targets = {"v1": lambda input: "a", "v2": lambda input, said=answers: said[input]}
        evenhand.compare_targets(
            [{"input": each, "expected": "a"} for each in answers], targets, "exact_match", name="prod"
        )
    history = load_history("prod")
    assert [run.metrics["exact_match"].mean for run in history.runs] == [0.9, 0.9, 0.9, 0.2] and history.drift


def test_a_suite_is_marked_when_its_judge_changes_and_not_when_it_gains_a_case(cli):
    suite = "name: prod\ntargets: {bot: {model: gpt-4o}}\nmetrics: [answer_relevance]\ncases:\n"
    for judge, word in (("gpt-4o", "x"), ("gpt-4o", "y"), ("gpt-4o-mini", "z")):
        suite += f"- {{input: Say {word}, expect: {{not_contains: {word * 3}}}}}\n"
        Path("evals.yaml").write_text(suite)
        cli("run", "--judge", judge)
    runs = load_history("prod").runs
    assert set(runs[0].metrics) == {"pass_rate", "answer_relevance", "not_contains"}
    assert [{mark.metric for mark in run.marks} for run in runs] == [set(), set(), {"pass_rate", "answer_relevance"}]


def test_a_suites_pass_rate_returns_to_its_series_with_its_judge(cli):
    suite = "name: prod\ntargets: {bot: {model: gpt-4o}}\nmetrics: [answer_relevance]\ncases: [{input: A}, {input: B}]"
    Path("evals.yaml").write_text(suite)
    for judge in ("gpt-4o", "gpt-4o-mini", "gpt-4o"):
        cli("run", "--judge", judge)
    assert [each.stretches for each in load_history("prod").series] == [[[1], [0, 2]]] * 2
    cli("run", "--judge", "gpt-4o", "--where", "input=A", "--name", "prod")
    assert {mark.kind for mark in load_history("prod").runs[-1].marks} == {"filter changed"}


def test_grades_are_shares_of_the_points_and_lose_a_forgotten_conversation():
    talks = [talk | {"group": talk["id"]} for talk in TALKS]
    for prefix in "ab":
        evenhand.grade_file(talks, CHECKLIST, JUDGE, id_prefix=prefix, name="prod")
    evenhand.forget_conversation("ac0")
    history = load_history("prod", by="group")
    assert [(run.metrics["grade"].mean, run.metrics["grade"].units) for run in history.runs] == [(1, 2), (1, 1)]
    assert history.runs[1].metrics["grade"].counted == "new"
    assert history.conclusive and [each.value for each in history.runs[0].slices] == ["c1", "c2"]


def test_jobs_with_no_metric_show_their_conclusions_and_never_pass(gate, cli):
    evenhand.rank_votes(VOTES, name="prod")
    pairs = evenhand.compare_targets(ANSWERS, judge=JUDGE, name="prod")
    ran = gate()
    assert ran.code == 3 and "it has no metric" in ran.json["conclusion"]
    assert ran.json["runs"][1]["conclusion"] == pairs.conclusion and "Conclusion" in cli("history", "prod").out


def test_runs_are_in_the_order_in_which_they_ran_and_since_leaves_the_first_out(gate):
    ids = []
    for rate in (0.2, 0.9, 0.9, 0.9):
        with evenhand.run(name="prod") as run:
            score_file(rows(rate), "exact_match")
        ids.append(run.id)
    for day, id in enumerate([*ids[1:], ids[0]]):
        sql("UPDATE names SET started = ? WHERE run = ?", 86400 * day, id)
    assert gate().code == 1 and [run["id"] for run in gate().json["runs"]] == [*ids[1:], ids[0]]
    assert [len(gate("--since", since).json["runs"]) for since in ("1970-01-02", ids[0])] == [3, 1]
    assert [gate("--since", since).code for since in ("30d", "1971-01-01")] == [2, 2]


def test_mistakes_are_named(cli):
    assert "No run is recorded" in cli("history", "prod").err
    days(0.9)
    assert "Did you mean 'prod'?" in cli("history", "prd").err
    assert "must end in .html" in cli("history", "prod", "--output", "history.csv").err
    assert cli("history", "prod", "--output", "absent/history.html").code == 2
    assert "The history of prod has lost runs" in cli("runs", "delete", "--older-than", "0").err


@pytest.mark.skipif(not HAS_BROWSER, reason="needs Chromium and Playwright")
def test_the_chart_shows_gaps_marks_and_falls_on_a_phone(cli, project):
    planted = "<script>planted()</script>"
    for rate, judge in [(0.9, marking()), (0.9, ScriptedJudge(None))] + [(r, marking(planted)) for r in (1, 1, 1, 0.1)]:
        score_file(rows(rate, topic=planted), Rubric("Right?", name=planted), judge, name="prod")
    assert cli("history", "prod", "--output", "history.md").code == 0 and "worse" in Path("history.md").read_text()
    cli("history", "prod", "--by", "topic", "--output", "history.html")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 700})
        errors = []
        page.on("pageerror", errors.append)
        page.goto((project / "history.html").as_uri())
        chart = page.locator(".timeline").first
        counts = [chart.locator(each).count() for each in ("circle", ".gap", ".mark", ".path", "[data-tone=bad]")]
        assert counts == [5, 1, 1, 3, 1] and page.locator(".timeline").count() == 2
        page.get_by_text("Each run's figures").first.click()
        assert page.locator("h1").inner_text().startswith(f"Drift: {planted} fell from 1.00 to 0.10")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert (page.locator("script").count(), errors) == (1, [])


@pytest.mark.skipif(not HAS_BROWSER, reason="needs Chromium and Playwright")
def test_a_slices_state_is_clear_of_its_name_on_a_phone(cli, project):
    for judge in ("old", "new"):
        score_file(rows(0.9, topic="card_delivery_estimate_abroad"), RIGHT, marking(judge), name="prod", by="topic")
    cli("history", "prod", "--output", "history.html")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 390, "height": 700})
        page.goto((project / "history.html").as_uri())
        name, state = (page.locator(f".toned {cell}").first.bounding_box() for cell in ("td", ".finding"))
        assert state["y"] >= name["y"] + name["height"]


def test_one_very_good_run_does_not_let_the_next_fall_pass():
    for rate in (0.9, 0.91, 0.89, 0.9, 0.92, 0.88, 0.9, 0.91, 0.89, 0.9, 1.0, 0.7):
        score_file(rows(rate, 200), "exact_match", name="prod")
    history = load_history("prod", fail_on_drift=True)
    assert not history and "to 0.70" in history.conclusion


def test_a_fall_from_a_single_run_says_so():
    for rate in (1.0, 0.6, 0.6, 0.6):
        score_file(rows(rate, 200), "exact_match", name="prod")
    assert "after a single run at the old level" in load_history("prod").conclusion
