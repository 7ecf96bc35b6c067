"""What a suite's run says is true."""

import pytest

from evenhand import EvenhandWarning, run_suite
from evenhand.data.case import Case
from evenhand.jobs.targets.activity import TargetActivity, p95_at_worst
from evenhand.jobs.targets.base import Output
from harness.agent import events


@pytest.mark.parametrize("count", [1, 10, 19, 20, 21, 39, 40, 60, 100])
def test_latency_p95_is_the_least_time_that_95_in_100_are_within(count):
    outputs = [Output(Case(input="a"), "bot", latency=float(each)) for each in range(1, count + 1)]
    least = next(each for each in range(1, count + 1) if 100 * each >= 95 * count)
    assert TargetActivity.of(outputs).latency_p95 == p95_at_worst(outputs) == least


def test_a_large_fall_is_not_said_to_need_thousands_of_cases_and_lists_each_once(suite):
    cases = [{"id": f"c{n}", "input": f"q{n}", "expect": {"contains": "Yes"}} for n in range(24)]
    suite(
        {"cases": cases, "gate": {"pass_rate": 0}},
        old=lambda input: "Yes",
        new=lambda input: "Yes" if int(input[1:]) % 6 else "No",
    )
    result = run_suite(fail_on_regression=True)
    assert result.verdict == "unknown" and "should settle" not in result.conclusion
    assert [each.id for each in result.falls] == ["c0", "c6", "c12", "c18"]


def test_a_conclusion_names_a_forbidden_call_that_is_excused(suite):
    def bot(input):
        return {"output": "ok", "trajectory": ["wipe"] if input == "q0" else []}

    cases = [{"id": f"c{n}", "input": f"q{n}", "expect": {"never_calls": "wipe"}} for n in range(2)]
    suite({"cases": cases, "gate": {"pass_rate": 0.5}}, old=bot, new=bot)
    assert "A forbidden call is made, as before, in 1 case: c0." in run_suite().conclusion


def test_advice_names_the_suites_own_key(suite, agent, cli):
    agent.handler = lambda asked: events({"text": "ok"}, *[{"type": "done"}] * (asked.body["input"] == "a"))
    cases = [{"input": each, "expect": {"contains": "ok"}} for each in "ab"]
    suite({"cases": cases, "targets": {"live": {"url": agent.url, "output": "text"}}})
    ran = cli("run")
    assert "`end: done`" in " ".join((ran.out + ran.err).split())


def test_a_service_that_is_not_told_the_earlier_turns_is_pointed_out(suite, agent):
    live = {"url": agent.url, "body": {"input": "{input}"}}
    suite({"cases": [{"turns": ["a", "b"], "expect": {"contains": "b"}}], "targets": {"live": live}})
    with pytest.warns(EvenhandWarning, match="live is sent neither {session} nor {messages}"):
        run_suite()


def test_a_comparison_says_that_its_gate_is_met_and_counts_trials_as_trials(suite, cli):
    cases = [{"input": each, "expect": {"contains": "ok"}} for each in "ab"]
    suite({"cases": cases, "trials": 3}, old=lambda input: "ok", new=lambda input: "ok")
    assert run_suite().conclusion.startswith("The gate is met by new, against old.")
    page = cli("report", "--format", "html").out
    assert "The gate is met by new" in page and 'data-title="6 trials"' in page
    suite({"cases": cases}, old=lambda input: "ok", new=lambda input: "no")
    assert "is met" not in run_suite().conclusion


def test_a_mean_and_its_pass_rate_round_alike(suite):
    cases = [{"input": str(n), "expect": {"contains": "ok"}} for n in range(40)]
    suite({"cases": cases}, bot=lambda input: "ok" if int(input) < 13 else "no")
    mean, _, passed, _ = run_suite().metrics["pass_rate"].cells()
    assert (mean, passed) == ("0.33", "33%")


def test_a_date_and_time_is_checked(suite):
    expect = {"json_schema": {"format": "date-time"}}
    cases = [{"input": each, "expect": expect} for each in ('"2026-01-02T03:04:05Z"', '"today"')]
    suite({"cases": cases}, bot=lambda input: input)
    assert [row["passed"] for row in run_suite().results()] == [True, False]
