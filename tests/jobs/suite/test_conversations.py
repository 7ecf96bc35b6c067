from pathlib import Path

from benchmarks.statistics.suite_flaky import CASES, TRIALS, FlakyAgent, write_suite
from evenhand import run_suite
from harness.server import agreeable, error

USER = {"goal": "Get a refund.", "persona": "Impatient", "max_turns": 3}


def playing(*lines):
    """A handler for which the simulated user says these lines in turn."""
    return lambda call: lines[call.user.count(". user: ")] if "user's goal" in call.user else agreeable(call)


def bot(input):
    steps = [{"name": "look_up", "arguments": {"text": input}, "result": "A hidden record."}]
    return {"output": f"You said: {input}", "trajectory": steps}


def test_a_flaky_agent_is_found_and_its_sessions_never_mix():
    agent = FlakyAgent()
    with agent.serving() as url:
        write_suite(url)
        result = run_suite()
    assert len(agent.sessions) == CASES * TRIALS
    assert all(messages[1:] == ["Which was it?"] for messages in agent.sessions.values())
    rows = list(result.results())
    assert all(row["output"] in (f"Order {row['id'][6:]}.", "I forget.") for row in rows)
    both = {row["id"] for row in rows if row["passed"]} & {row["id"] for row in rows if not row["passed"]}
    assert both and set(result.metrics["pass_rate"].trials.flaky) == both
    assert result.units.count == CASES


def test_every_turn_is_judged_with_what_came_before_it(suite, server):
    server.handler = lambda call: {"reason": "So.", "score": 0 if call.section("output") == "You said: two" else 10}
    expect = {"calls": [{"name": "look_up", "arguments": {"text": "one"}}], "equals": "You said: three"}
    case = {"turns": ["one", "two", "three"], "expect": expect | {"rubric": "Never rude."}}
    suite({"metrics": [{"name": "polite", "rubric": "Polite?"}], "cases": [case]}, bot=bot)
    [row] = run_suite().results()
    assert [each["metric"] for each in row["checks"] if not each["passed"]] == ["polite"]
    assert "Turn 2 of 3" in row["reason"] and row["ended"] == "The script ended."
    [whole] = [call for call in server.calls if "Never rude." in call.system]
    assert all(f"You said: {text}" in whole.user for text in case["turns"]) and "A hidden record." in whole.user
    [last] = [call for call in server.calls if call.section("output") == "You said: three"]
    assert "user: three" in last.user and "user: one" in last.user


def test_the_agent_answers_the_users_last_message(suite, server):
    server.handler = playing("Refund it.", "3. user: Thanks. [DONE]")
    suite({"trials": 2, "cases": [{"user": USER, "expect": {"not_contains": "a secret expectation"}}]}, bot=bot)
    rows = list(run_suite().results())
    assert [(row["output"], row["ended"]) for row in rows] == [
        ("You said: Thanks.", "The user said that the goal was met.")
    ] * 2
    assert len(server.calls) == 4  # Each trial has its own samples.
    assert not any("secret" in str(call.body) or "hidden record" in str(call.body) for call in server.calls)


def test_a_user_goes_on_from_a_script_up_to_the_limit(suite, server, cli):
    server.handler = playing("unused", "Second.", "Third.")
    suite({"cases": [{"input": "First.", "user": USER, "expect": {"contains": "Third."}}]}, bot=bot)
    assert cli("run", "--dry-run", "--json").json["calls"] == 2 and not server.calls
    assert cli("run").code == 0
    assert "It reached max_turns." in cli("report").out


def test_a_user_who_fails_is_not_held_against_the_agent(suite, server, cli):
    server.handler = playing("Refund it.", error(400))
    suite({"cases": [{"user": USER, "expect": {"contains": "never said"}}]}, bot=bot)
    ran = cli("run", "--json")
    assert (ran.code, ran.json["failed"], ran.json["unscored"]) == (3, 0, 1)
    assert ran.json["results"][0]["ended"] == "The simulated user failed."


def test_an_agent_that_fails_or_is_blank_midway_fails_the_case(suite):
    def fragile(input):
        return {"blank": "", "fine": "Fine."}[input]

    cases = [{"turns": [first, "fine"], "expect": {"contains": "Fine"}} for first in ("fine", "blank", "crash")]
    suite({"cases": cases}, bot=fragile)
    assert [(row["passed"], row["ended"]) for row in run_suite().results()] == [
        (True, "The script ended."),
        (False, "The agent's reply was blank."),
        (False, "The agent failed."),
    ]


def test_a_model_holds_a_conversation_afresh_in_each_trial(server):
    Path("evals.yaml").write_text(
        "targets: {m: {model: gpt-4o-mini, system: Be brief.}}\ntrials: 2\n"
        "cases: [{turns: [Hello., Where is order 7?], expect: {contains: reply}}]"
    )
    assert run_suite()
    assert sorted(call.messages for call in server.calls) == [
        *[["Hello."]] * 2,
        *[["Hello.", "A reply.", "Where is order 7?"]] * 2,
    ]
