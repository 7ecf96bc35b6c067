import random
from dataclasses import replace

import numpy as np
import pytest

import evenhand
from evenhand import ConsensusJudge, Rubric, audit_judges
from evenhand.jobs.trust.audit.recommendation import vote_table
from evenhand.jobs.trust.audit.rules import fit_rules
from evenhand.judging.judges.registry import resolve_judge
from evenhand.testing import ScriptedJudge

PAIRS = [
    {"id": n, "instruction": f"q{n}", "output_a": f"{n % 2} a", "output_b": f"{1 - n % 2} b", "label": "ba"[n % 2]}
    for n in range(24)
]
OUTPUTS = [{"id": n, "output": f"{n % 2} text {n}", "label": ["fail", "Pass"][n % 2]} for n in range(24)]
JUDGES = ["--judge", "gpt-4o-mini", "--judge", "gpt-4o"]


def small_one_sometimes_guesses(call):
    guessing = call.model == "gpt-4o-mini" and int(call.section("question")[1:]) < 6
    return {"reason": "Because.", "winner": "A" if guessing or call.section("answer_a")[0] == "1" else "B"}


def test_live_judges_get_a_cascade_and_a_rerun_gives_the_same_advice_for_nothing(cli, server, save):
    server.handler = small_one_sometimes_guesses
    command = ("audit", save("labels.csv", PAIRS), *JUDGES, "--recheck", 0, "--json")
    assert cli(*command, "--dry-run").json["calls"] == 96 and not server.calls

    cold, warm = cli(*command).json, cli(*command).json
    assert cold["judges"]["gpt-4o-mini"]["accuracy"] == 21 / 24
    assert sum(each["cost"] for each in cold["judges"].values()) * 24 == pytest.approx(server.bill)
    assert (cold["recommended"]["method"], cold["recommended"]["strong_rate"]) == ("cascade", pytest.approx(0.25))
    assert warm["usage"] == {"calls": 0, "cached": 96, "spent": 0}
    assert warm["recommended"]["settings"] == cold["recommended"]["settings"]
    assert warm["recommended"]["cost"] == pytest.approx(cold["recommended"]["cost"])


def test_repeatability_comes_from_fresh_requests(cli, server, save):
    server.handler = lambda call: {"reason": "", "score": 9 if len(server.calls) <= 24 + 4 else 1}
    command = ("audit", save("labels.csv", OUTPUTS), *JUDGES[:2], "--rubric", "Good?", "--recheck", 10, "--json")
    assert cli(*command).json["judges"]["gpt-4o-mini"]["repeatability"] == 0.4
    assert len(server.calls) == 34


def test_a_spent_budget_is_not_held_against_the_judge(cli, server, save):
    server.handler = small_one_sometimes_guesses
    ran = cli("audit", save("labels.csv", PAIRS), "--judge", "gpt-4o", "--budget", 0.035, "--json")
    judge = ran.json["judges"]["gpt-4o"]
    assert ran.code == 3 and 0 < ran.json["coverage"] < 0.95 and server.bill <= 0.035
    assert (judge["accuracy"], judge["failure_rate"]) == (1, 0)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (OUTPUTS, [], "--metric"),
        (OUTPUTS, ["--metric", "faithfulness"], "there is no 'context' column"),
        ([*OUTPUTS, {"id": 99, "output": "x", "label": "maybe"}], ["--rubric", "Good?"], "row 26: label is 'maybe'"),
        (PAIRS, ["--rubric", "Good?"], "--criteria"),
        (PAIRS, JUDGES[:2], "both called"),
    ],
)
def test_bad_input_is_refused_before_any_call(cli, server, save, rows, options, cause):
    ran = cli("audit", save("labels.csv", rows), *JUDGES, *options)
    assert ran.code == 2 and cause in ran.err and not server.calls


def test_a_panel_and_a_function_can_be_audited(save):
    def knows(question, first, second):
        return "A" if first[0] == "1" else "B"

    panel = ConsensusJudge([knows, ScriptedJudge(winners="A")], name="panel")
    found = audit_judges(save("labels.csv", PAIRS), [panel, knows]).judges
    assert (found["panel"].accuracy.estimate, found["panel"].consistency.estimate) == (1, 0)
    assert found["panel"].first_slot_rate is None and found["knows"].first_slot_rate.estimate == 0.5


def erratic(call):
    """Often right, and sometimes wrong, tied or unreadable, but the same for the same request."""
    rng = random.Random(call.model + call.user)
    if rng.random() < 0.06:
        return "No idea."
    if (output := call.section("output")) is not None:
        return {"reason": "", "score": min(10, max(0, round(rng.gauss(3 + 3 * int(output[0]), 2))))}
    right = "AB"[call.section("answer_a")[0] == "0"]
    return {"reason": "", "winner": rng.choice([right] * 6 + ["A", "B", "tie"])}


@pytest.mark.parametrize(("rows", "metric"), [(PAIRS, None), (OUTPUTS, Rubric("Good?"))])
def test_each_pasted_settings_block_decides_as_the_audited_rule_did(server, save, project, monkeypatch, rows, metric):
    server.handler = erratic
    audited = []
    monkeypatch.setattr(
        "evenhand.jobs.trust.audit.recommendation.vote_table",
        lambda *given: audited.append(vote_table(*given)) or audited[0],
    )
    names = ["gpt-4o-mini", "gpt-4o", "openai:gpt-4.1"]
    result = audit_judges(save("labels.csv", rows), names, metric=metric, recheck=0)
    rules = fit_rules(audited[0])
    assert len(result.candidates) == 4 and np.isnan(audited[0].votes).any()

    blocks = [replace(each, name=each.method).settings for each in result.candidates]
    (project / "pyproject.toml").write_text("\n".join(blocks))
    with evenhand.run():
        for method, rule in rules.items():
            judge = resolve_judge(method)
            if metric:
                verdicts = [judge.score(metric, row["output"]) for row in rows]
                decided = [verdict.passed for verdict in verdicts]
            else:
                verdicts = [judge.compare(row["instruction"], row["output_a"], row["output_b"]) for row in rows]
                decided = [verdict.share for verdict in verdicts]
            np.testing.assert_array_equal(np.array(decided, dtype=float), rule.decide(audited[0]), method)
            if method == "cascade":
                assert [len(each.votes) == len(rule.judges) for each in verdicts] == list(rule.escalates(audited[0]))
