import json
import random
from itertools import product
from pathlib import Path

import pytest
from sklearn import metrics as sklearn

import evenhand
from evenhand import CascadeJudge, Classifier, ConsensusJudge, InputError, LocalJudge, score, score_file
from evenhand.data.files import write_rows
from evenhand.pytest_plugin.check import Checker, NotJudged
from evenhand.testing import ScriptedJudge

TEAMS = ["billing", "shipping", "other"]
TEAM = Classifier("Which team should take this?", TEAMS, name="team")
TOXIC = Classifier("Is it toxic?", {"yes": 0, "no": 1}, name="toxic")
OPTIONS = ["--classify", "Which team?", *(word for team in TEAMS for word in ("--choice", team))]


def saying(*labels):
    return [ScriptedJudge(label, name=f"judge {place}") for place, label in enumerate(labels)]


def echo(call):
    return {"reason": "It says so.", "label": call.section("output") or call.section("input")}


def test_a_label_is_scored_against_expected_which_the_judge_never_sees(server, any_judge):
    server.script({"reason": "An invoice.", "label": "Billing "})
    right, wrong = (score(TEAM, "My invoice", expected=each, judge=any_judge) for each in ("BILLING", "other"))
    assert (right.label, right.score, right.passed) == ("billing", 1, True)
    assert (wrong.label, wrong.expected_label, wrong.score, wrong.passed) == ("billing", "other", 0, False)
    [call] = server.calls
    assert call.user == "<output>\nMy invoice\n</output>" and call.schema["properties"]["label"]["enum"] == TEAMS


def test_a_label_may_have_its_own_score():
    assert [score(TOXIC, "Hi", judge=judge).score for judge in saying("yes", "no")] == [0, 1]
    assert TOXIC.version != Classifier("Is it toxic?", {"yes": 1, "no": 0}).version


@pytest.mark.parametrize("reply", [{"label": "sales"}, {"label": None}, {"label": TEAMS}, "billing, I think"], ids=str)
def test_a_failed_judgment_is_never_a_label(reply, server):
    server.script(reply)
    scores = score_file([{"output": "Hi", "expected": "other"}], TEAM)
    [result] = (each.result for each in scores.cases)
    assert (result.label, result.score, scores.coverage, scores.metrics["team"].classes) == (None, None, 0, None)


def test_with_nothing_to_score_against_there_is_a_label_and_no_score(cli, server):
    server.handler = echo
    result = score(TEAM, "billing")
    assert (result.label, result.score, result.passed, result.error) == ("billing", None, None, None)
    assert score(TEAM, " ").error == "The output is blank."
    write_rows("rows.csv", [{"input": each} for each in ("billing", "other", "billing")])
    ran = cli("score", "rows.csv", *OPTIONS, "--json")
    assert (ran.code, ran.json["mean"], ran.json["coverage"], ran.json["blank"]) == (0, None, 1, 0)
    assert (ran.json["labels"], ran.json["macro_f1"]) == ({"billing": 2, "other": 1}, None)
    assert ran.json["conclusion"] == (
        "The labels are billing (2) and other (1); 3 of 3 labelled, 3 by the input, for lack of an output."
    )
    for name in ("report.html", "report.xml"):
        assert cli("report", "--output", name).code == 0 and "other: It says so." in Path(name).read_text("utf-8")


def test_a_job_that_needs_a_score_refuses_a_case_without_one(cli, server):
    write_rows("rows.csv", [{"output": "Hi"}])
    assert "'expected' column" in cli("score", "rows.csv", *OPTIONS, "--fail-under", 0.5).err
    with pytest.raises(InputError, match="needs `expected`"):
        Checker().classify("Which team?", "Hi", choices=TEAMS)
    with pytest.raises(InputError, match="'expected' column"):
        evenhand.compare_targets([{"input": "Hi"}], {"a": str.upper, "b": str.lower}, TEAM)
    assert not server.calls


def test_rows_without_expected_enter_no_mean(server):
    server.handler = echo
    rows = [{"output": "billing", "expected": each} for each in ("billing", "other", None, None)]
    found = score_file(rows, TEAM).metrics["team"]
    assert (found.mean.estimate, found.pass_rate, found.coverage, found.classes.counts) == (0.5, 0.5, 1, {"billing": 4})
    assert found.conclusion.endswith("2 with no `expected`.")


@pytest.mark.parametrize("seed", range(8))
def test_the_figures_are_scikit_learns(seed):
    rng, names = random.Random(seed), list("abcde")
    expected, given = rng.choices(names[:4], k=12), rng.choices([*names[1:], ""], k=12)
    rows = [{"output": output, "expected": each} for each, output in zip(expected, given, strict=True)]
    found = score_file(rows, Classifier("Which?", names), ScriptedJudge(lambda case: case.output)).to_dict()
    labels = sorted({*expected, *given} - {""})
    assert found["macro_f1"] == pytest.approx(sklearn.f1_score(expected, given, labels=labels, average="macro"))
    assert found["mean"] == pytest.approx(sklearn.accuracy_score(expected, given))
    matrix = [[found["confusion"][row][column] for column in labels] for row in labels]
    assert matrix == sklearn.confusion_matrix(expected, given, labels=labels).tolist()
    theirs = sklearn.precision_recall_fscore_support(expected, given, labels=labels, zero_division=0)
    for name, values in zip(("precision", "recall", "f1"), theirs, strict=False):
        assert [found["per_label"][label][name] or 0 for label in labels] == pytest.approx(values.tolist())


def test_the_terminal_and_every_report_show_the_matrix(cli, server):
    server.handler = echo
    write_rows("rows.csv", [{"output": each, "expected": "billing"} for each in ("billing", "other")])
    out = cli("score", "rows.csv", *OPTIONS).out
    assert "macro-F1 0.33" in out and "Confusion matrix" in out and "other (expected billing)" in out
    for name in ("report.md", "report.html"):
        assert cli("report", "--output", name).code == 0
        assert "Confusion matrix" in Path(name).read_text(encoding="utf-8")
    [summary] = cli("report", "--json").json["metrics"].values()
    assert summary["confusion"] == {"billing": {"billing": 1, "other": 1}, "other": {"billing": 0, "other": 0}}


def test_the_command_takes_scores_for_choices(cli, server):
    server.handler = echo
    write_rows("rows.csv", [{"output": each} for each in ("yes", "no", "no", "no")])
    start = ["score", "rows.csv", "--classify", "Toxic?", "--choice", "yes=0", "--json"]
    assert cli(*start, "--choice", "no=1").json["mean"] == 0.75
    assert (cli(*start, "--choice", "no").code, cli(*start).code) == (2, 2)


@pytest.mark.parametrize(
    ("votes", "options", "label"),
    [
        (["billing", "other", "other"], {}, "other"),
        (["billing", "billing", None], {}, "billing"),
        (["billing", "other", None], {}, None),
        (["billing", None], {}, None),
        (["billing", "other"], {}, None),
        (["billing", "other", "other"], {"strategy": "unanimous"}, None),
        (["billing", "other", "other"], {"strategy": "weighted_average", "weights": [3, 1, 1]}, "billing"),
    ],
)
@pytest.mark.parametrize("expected", [None, *TEAMS])
def test_a_panel_counts_labels_whatever_is_expected(votes, options, label, expected):
    result = ConsensusJudge(saying(*votes), **options).score(TEAM, "Hi", expected=expected)
    assert (result.label, result.error is None) == (label, label is not None)
    assert result.score == (None if None in (label, expected) else label == expected)


def test_stopping_early_never_changes_the_label():
    for votes in product([*TEAMS[:2], None], repeat=3):
        whole, early = (ConsensusJudge(saying(*votes), early_stop=each).score(TEAM, "Hi") for each in (False, True))
        assert whole.label == early.label and len(early.votes) == 2 + (votes[0] != votes[1] or votes[0] is None)


def test_labels_with_scores_follow_the_panels_rule():
    results = [
        ConsensusJudge(saying("no", "yes", "no"), rule).score(TOXIC, "Hi") for rule in ("majority_vote", "unanimous")
    ]
    assert [(each.label, each.score) for each in results] == [("no", 1), ("yes", 0)]


def test_repeats_vote():
    result = ScriptedJudge(["other", "billing", "billing"]).score(TEAM, "Hi", expected="billing", repeats=3)
    assert (result.label, result.score, sorted(result.samples)) == ("billing", 1, [0, 1, 1])


@pytest.mark.parametrize("expected", [None, *TEAMS])
def test_a_cascade_asks_the_strong_judge_when_labels_differ_and_not_when_they_are_wrong(expected):
    for cheap, label in ((["billing", "shipping"], "other"), (["billing", "billing"], "billing")):
        *judges, strong = saying(*cheap, "other")
        assert CascadeJudge(judges, strong, margin=0.4).score(TEAM, "Hi", expected=expected).label == label


def test_a_local_judge_gives_the_likeliest_label():
    pytest.importorskip("torch")
    local, topic = LocalJudge("google/flan-t5-small"), Classifier("What is the text about?", ["cooking", "football"])
    results = [local.score(topic, text) for text in ("Fry the onions in butter.", "The striker scored a late goal.")]
    assert [each.label for each in results] == ["cooking", "football"] and all(r.probability > 0.5 for r in results)
    unsure = CascadeJudge([local], ScriptedJudge("football"), margin=0.5).score(topic, "Fry the onions in butter.")
    assert unsure.label == "football" and "unsure" in unsure.reason


def test_a_check_names_the_label():
    Checker().classify("Which team?", "Hi", choices=TEAMS, expected="other", judge=ScriptedJudge("other"))
    with pytest.raises(AssertionError, match="The label is 'billing', not 'other'"):
        Checker().classify("Which team?", "Hi", choices=TEAMS, expected="other", judge=ScriptedJudge("billing"))
    with pytest.raises(NotJudged):
        Checker().classify("Toxic?", "Hi", choices={"yes": 0, "no": 1}, judge=ScriptedJudge(None))


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        (["one"], "at least two"),
        ({}, "at least two"),
        ("ab", "`choices` must be"),
        (["a", "A "], "twice"),
        (["a", " "], "some text"),
        ({"a": 0, "b": 2}, "from 0 to 1"),
        ({"a": 0, "b": "high"}, "must be"),
        ([str(n) for n in range(251)], "at most 250"),
    ],
    ids=lambda each: json.dumps(each)[:20],
)
def test_bad_choices_are_refused(choices, cause):
    with pytest.raises(InputError, match=cause):
        Classifier("Which?", choices)


def test_an_expected_label_that_is_no_choice_is_refused_before_any_call(server):
    with pytest.raises(InputError, match=r"row 2: .*'biling'. Did you mean 'billing'"):
        score_file([{"output": "Hi", "expected": each} for each in ("other", "biling")], TEAM)
    assert not server.calls
