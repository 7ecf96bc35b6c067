"""Trials, cases and failures that a gate must not lose sight of."""

import random
from collections import Counter

import pytest
from aiohttp import web

from evenhand import Case, Result, load_run, run_suite
from evenhand.core.settings import Settings
from evenhand.jobs.gate.baseline import Baseline
from evenhand.jobs.gate.changes import BaselineChanges
from evenhand.judging.results.scores import ScoredCase
from harness.server import Say

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")
GATE = "--fail-on-regression"
ON_CHANGES = {"gate": {"pass_rate": 0}}


def cases(count, **expect):
    return [{"id": f"c{n}", "input": str(n), "expect": {"contains": "Right", **expect}} for n in range(count)]


class Bot:
    """Does what `script` says for a case's number and its how-manyth call, and is otherwise right."""

    def __init__(self, script=lambda case, call: None):
        self.script, self.calls = script, Counter()

    async def __call__(self, input):
        self.calls[input] += 1
        doing = self.script(int(input), self.calls[input])
        if doing == "outage":
            raise web.HTTPGatewayTimeout
        if doing == "crash":
            raise ValueError("Oops.")
        steps = [{"name": "wipe", "arguments": {}}] if doing == "wipe" else []
        return {"output": "Wrong." if doing == "wrong" else "Right.", "trajectory": steps}


def on_first_call(**doings):
    return Bot(lambda case, call: doings.get(f"c{case}") if call == 1 else None)


def test_one_lost_trial_can_be_resumed_and_the_failures_stay(suite):
    wanted = {"cases": cases(15, never_calls="wipe"), "trials": 2}
    suite(wanted, bot=on_first_call(c0="outage", c9="wipe"))
    assert "add `resume`" in " ".join(run_suite().notes)
    suite(wanted, bot=(bot := Bot()))
    assert "forbidden call in 1 case: c9" in run_suite(resume=True).conclusion and bot.calls == {"0": 1}
    fresh = run_suite(resume=True)
    assert fresh and "no unfinished run" in " ".join(fresh.notes)


def test_resuming_after_an_outage_gives_a_failure_no_second_try(suite, cli):
    suite({"cases": cases(15)}, bot=on_first_call(c0="outage", c9="wrong"))
    assert cli("run").code == 1
    suite({"cases": cases(15)}, bot=(bot := Bot()))
    assert (cli("run", "--resume").code, bot.calls) == (1, {"0": 1})


@pytest.mark.parametrize("other", [["--where", "topic=b"], ["--sample", 3], ["--where", "topic=a", "--sample", 3]])
def test_each_selection_resumes_its_own_run(suite, cli, other):
    wanted = {"cases": [each | {"topic": "ab"[n % 2]} for n, each in enumerate(cases(12))]}
    suite(wanted, bot=on_first_call(c0="outage", c2="wrong"))
    cli("run", "--where", "topic=a")
    suite(wanted, bot=Bot())
    assert "is not the same as then" in cli("run", *other, "--resume").err
    suite(wanted, bot=(bot := Bot()))
    assert (cli("run", "--where", "topic=A", "--resume").code, bot.calls) == (1, {"0": 1})


def test_a_trial_that_one_target_lost_keeps_the_others_failures(suite):
    wanted = {"cases": cases(30)}
    suite(wanted, old=on_first_call(c0="outage"), new=on_first_call(c9="wrong"))
    run_suite()
    suite(wanted, old=(old := Bot()), new=(new := Bot()))
    assert not run_suite(resume=True) and (old.calls, new.calls) == ({"0": 1}, {})


def test_a_verdict_that_the_judge_lost_can_be_resumed(suite, server):
    wanted = {"cases": cases(20, rubric="Is it kind?")}
    kind = {"reason": "It is.", "score": 10}
    server.handler = lambda call: Say("", "refusal") if call.section("input") == "3" else kind
    suite(wanted, bot=on_first_call(c9="wrong"))
    assert run_suite().gate.last.trials.unscored == 1
    suite(wanted, bot=(bot := Bot()))
    assert run_suite(resume=True).gate.last.trials.failed == 1 and not bot.calls


@pytest.mark.parametrize("criteria", [["Is it lost?", "Is it kind?"], ["Is it kind?", "Is it lost?"]])
@pytest.mark.parametrize(("score", "code"), [(0, 1), (3, 1), (10, 3)])
def test_a_criterion_that_fails_decides_though_another_is_unscored(suite, cli, server, criteria, score, code):
    verdict = {"reason": "So it is.", "score": score}
    server.handler = lambda call: Say("", "refusal") if "Is it lost?" in call.system else verdict
    suite({"cases": cases(1, rubric=criteria)}, bot=Bot())
    assert cli("run").code == code


def test_trials_that_the_baseline_lacks_count(suite, cli):
    suite({"cases": cases(12)}, bot=Bot())
    cli("run"), cli("baseline", "save")
    suite({"cases": cases(12)}, bot=Bot(lambda case, call: "wrong" if call > 1 else None))
    ran = cli("run", GATE, "--trials", 3, "--json")
    assert ran.code == 1 and "fell from 1.00 to 0.33 over 36 checks" in ran.json["conclusion"]
    assert len(ran.json["gate"]["newly_failing"]) == 12 and not ran.json["gate"]["changes"]["new"]


def test_trials_that_the_run_lacks_count_until_it_is_saved(suite, cli):
    suite({"cases": cases(6)}, bot=Bot(lambda case, call: "wrong" if call == 2 else None))
    cli("run", "--trials", 4), cli("baseline", "save")
    for before in (0.75, 1):
        suite({"cases": cases(6)}, bot=Bot())
        assert {each["before"] for each in cli("run", "--json").json["gate"]["changes"]["metrics"]} == {before}
        cli("baseline", "save")


def checks(passes, has_ids=True):
    """Return the scored trials of some cases, from whether each passed."""
    fields = {"reason": "", "error": None, "cost": 0, "metric": "m", "metric_version": "1", "judge": "code"}
    rows = ((n, trial, passed) for n, own in enumerate(passes) for trial, passed in enumerate(own, 1))
    return [
        ScoredCase(
            Case("A", input=f"q{n}", id=f"c{n}" if has_ids else row, trial=trial),
            Result(score=float(passed), passed=passed, threshold=1, **fields),
        )
        for row, (n, trial, passed) in enumerate(rows, 1)
    ]


def verdict(before, after, has_ids=True):
    baseline = Baseline.of(checks(before, has_ids), None)
    return BaselineChanges.between(baseline, checks(after, has_ids), None, Settings()).verdict


def test_saving_and_comparing_each_read_the_cases_once():
    baseline = Baseline.of(iter(checks([[True]] * 30)), None)
    changes = BaselineChanges.between(baseline, iter(checks([[False]] * 30)), None, Settings())
    assert (changes.verdict, changes.paired) == ("regressed", 30)


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_fall_in_the_later_trials_is_not_passed(has_ids):
    assert verdict([[True]] * 30, [[True] * 8 + [False] * 2] * 30, has_ids) == "regressed"


@pytest.mark.simulation
def test_equal_flaky_agents_pass_whatever_their_numbers_of_trials():
    rng = random.Random(0)

    def run(trials, rate):
        return [[rng.random() < rate for _ in range(trials)] for _ in range(30)]

    designs = [(1, 5, 0.95), (1, 5, 0.85), (2, 5, 0.95), (5, 1, 0.9)] * 40
    verdicts = Counter(verdict(run(then, rate), run(now, rate)) for then, now, rate in designs)
    assert verdicts["regressed"] + verdicts["inconclusive"] <= 0.05 * len(designs)


def test_a_few_cases_that_always_passed_and_now_always_fail_are_not_passed(suite, cli):
    wanted = {"cases": cases(20), "trials": 3, **ON_CHANGES}
    broken = Bot(lambda case, call: "wrong" if case < 4 else None)
    suite(wanted, bot=Bot())
    cli("run"), cli("baseline", "save")
    for targets in ({"bot": broken}, {"old": Bot(), "new": broken}):
        suite(wanted, **targets)
        ran = cli("run", GATE, "--json")
        assert ran.code == 3 and "more of their trials than chance explains" in ran.json["conclusion"]


@pytest.mark.parametrize("has_ids", [True, False])
@pytest.mark.parametrize(
    ("then", "now", "of", "found"),
    [
        ([True] * 3, [False] * 3, 400, "inconclusive"),
        ([True] * 5, [True] + [False] * 4, 20, "inconclusive"),
        ([True], [False] * 5, 20, "inconclusive"),
        ([True], [False], 20, "unproven"),
    ],
)
def test_the_trials_of_four_cases_can_show_their_fall(then, now, of, found, has_ids):
    assert verdict([then] * of, [now] * 4 + [[True] * len(now)] * (of - 4), has_ids) == found


def test_a_baseline_that_lacks_most_cases_passes_no_gate():
    assert [verdict([[True]] * 10, [[True]] * count) for count in (20, 21)] == ["no regression", "inconclusive"]


def by_customer(asked, **more):
    own = [{**asked, "customer": f"u{n}", "expect": {"contains": "Right"}, **more} for n in range(6)]
    return {"cases": [*own, *({**case, "id": None, "customer": "u"} for case in cases(30))]}


ASKED = [{"input": "Where?"}, {"turns": ["Hello.", "Where?"], "system": "Be kind.", "context": ["A", "B"]}]


@pytest.mark.parametrize("asked", ASKED)
def test_cases_that_give_the_target_other_columns_are_other_prompts(suite, cli, asked):
    suite(by_customer(asked), bot=lambda messages: "Right.")  # So the baseline knows them as one unit.
    assert cli("run", "--json").json["units"]["count"] == 31
    cli("baseline", "save")
    suite(
        by_customer(asked), bot=lambda messages, customer: {"output": str(customer != "u" or "Right"), "context": "C"}
    )
    ran = cli("run", GATE, "--json")
    changes = ran.json["gate"]["changes"]
    assert (ran.code, changes["verdict"], changes["units"]["count"], changes["new"]) == (1, "regressed", 36, [])


def test_the_users_own_prompt_id_stands(suite):
    suite(by_customer(ASKED[0], prompt_id="where"), bot=lambda messages, customer: "Right.")
    assert run_suite().to_dict()["units"]["count"] == 31


@pytest.mark.parametrize("asked", ASKED)
def test_such_cases_are_found_in_an_earlier_run(suite, cli, asked):
    suite(by_customer(asked), bot=lambda messages, customer: f"Right, {customer}.")
    assert cli("run").code == 0
    suite(by_customer(asked) | {"targets": {"then": f"run:{load_run().id}"}})
    ran = cli("run", "--json").json
    assert ran["units"]["count"] == 36
    assert all(each["output"] == f"Right, {each['metadata']['customer']}." for each in ran["results"])


def test_a_doubt_counts_trials_as_trials(suite):
    suite(
        {"cases": cases(12), "trials": 5, **ON_CHANGES},
        old=Bot(),
        new=Bot(lambda case, call: "wrong" if call == 1 else None),
    )
    conclusion = run_suite(fail_on_regression=True).conclusion
    assert conclusion.count("over 60 trials") == 1 and "12 independent units" in conclusion
    assert "uneven" not in conclusion and "60 cases" not in conclusion


def test_failures_that_the_first_target_cannot_be_compared_on_are_said(suite):
    suite({"cases": cases(40), **ON_CHANGES}, old=on_first_call(c0="outage"), new=on_first_call(c0="wrong"))
    assert "; new fails 1 case on which old is unscored" in run_suite(fail_on_regression=True).conclusion


@pytest.mark.parametrize("crashing", ["old", "new"])
def test_a_crash_is_no_change_in_what_is_forbidden(suite, crashing):
    bots = {"old": Bot(), "new": Bot()} | {crashing: Bot(lambda case, call: "crash" if case % 2 else None)}
    suite({"cases": cases(24, never_calls="wipe", not_contains="Oh"), "trials": 2}, **bots)
    result = run_suite(fail_on_regression=True)
    moved = {each.metric for each in [*result.changes, *result.trials] if each.difference}
    assert moved == {"pass_rate", "contains", "pass_rate (pass^2)", "contains (pass^2)"}
    assert f"{crashing} failed on 24 trials" in result.conclusion and "never_calls" not in result.conclusion


def test_a_target_that_crashed_wherever_something_is_forbidden_is_still_shown(suite, cli):
    own = [*cases(1, never_calls="wipe"), *cases(8)[1:]]
    suite({"cases": own}, old=Bot(), broken=on_first_call(c0="crash"), new=Bot())
    ran = cli("run")
    assert ran.code == 1 and "Each target" in ran.out


@pytest.mark.parametrize("names", [["bot"], ["old", "bot"]])
def test_the_headline_counts_the_outputs_that_are_reused(suite, cli, names):
    suite({"cases": cases(6)}, **{name: on_first_call(c0="outage") for name in names})
    cli("run")
    suite({"cases": cases(6)}, **{name: Bot() for name in names})
    assert (
        f"This reuses {5 * len(names)} outputs from an earlier run."
        in cli("run", "--resume", "--json").json["conclusion"]
    )
