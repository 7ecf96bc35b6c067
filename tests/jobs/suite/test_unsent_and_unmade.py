"""What a case says reaches its target, and a dry run counts a call for every output that is yet to be made."""

import pytest

from evenhand import EvenhandWarning, InputError, run_suite, score_file

OK = {"contains": "ok"}
POLITE = {"rubric": "Is polite."}


@pytest.mark.parametrize("talk", [{"turns": ["Hi", "Refund 12"]}, {"user": {"goal": "A refund."}}])
def test_a_conversation_that_would_not_be_sent_is_refused(suite, agent, server, talk):
    text = {"cases": [{"question": "Hello", "expect": POLITE, **talk}]}
    live = {"url": agent.url, "body": {"session": "{session}", "message": "{question}"}}
    for targets, functions in (({"targets": {"live": live}}, {}), ({}, {"live": lambda question: "ok"})):
        suite(text | targets, **functions)
        with pytest.raises(InputError, match="live would be sent none of it"):
            run_suite()
    assert not server.calls


@pytest.mark.parametrize(("field", "bot"), [("system", lambda input: "ok"), ("input", lambda topic, system: "ok")])
def test_a_field_that_is_not_sent_is_refused_unless_something_may_use_it(suite, cli, server, field, bot):
    case = {"input": "Hi", "system": "Be rude.", "topic": "hours"}
    suite({"cases": [case], "expect": OK}, bot=bot)
    with pytest.raises(InputError, match=f"its `{field}` would not be sent to bot"):
        run_suite()
    suite({"cases": [case], "expect": OK}, bot=lambda messages: "ok")
    assert run_suite().passed

    noted = f"is not sent the `{field}` of 1 case"
    for expect, others in ((POLITE, {}), (OK, {"new": lambda messages: "ok"})):
        suite({"cases": [case], "expect": expect}, bot=bot, **others)
        with pytest.warns(EvenhandWarning, match=noted):
            run_suite()
    with pytest.warns(EvenhandWarning, match=noted):
        score_file([case | {"expected": "ok"}], "exact_match", targets={"bot": bot})


@pytest.mark.parametrize("names", [["one"], ["old", "new"]])
@pytest.mark.parametrize("case", [{"input": "Hi"}, {"turns": ["Hi", "Hi", "Hi"]}])
def test_a_dry_run_counts_each_trial_target_and_turn(suite, cli, server, names, case):
    replies = (f"Reply {n}." for n in range(1000))
    text = {"cases": [case, case | {"id": "twin"}], "trials": 3, "metrics": [{"name": "polite", **POLITE}]}
    suite(text, **dict.fromkeys(names, lambda input: next(replies)))
    planned = cli("run", "--dry-run", "--json").json["calls"]
    cli("run", "--max-concurrency", "1")
    assert planned == len(server.calls) == 6 * len(names) * len(case.get("turns", [1]))


def test_a_dry_run_tells_simulated_users_apart(suite, cli, server):
    cases = [{"user": {"goal": goal, "max_turns": 2}} for goal in ("A refund.", "A receipt.")]
    suite({"cases": cases, "trials": 2, "expect": OK, "targets": {"bot": {"model": "openai:gpt-4o-mini"}}})
    assert cli("run", "--dry-run", "--json").json["calls"] == 2 * 2 * 4
