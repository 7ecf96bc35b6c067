import pytest
from aiohttp import web

from evenhand import EvenhandWarning, InputError, load_run, run_suite
from harness.server import error

STEPS = [{"name": "refund", "arguments": {"order": "12", "amount": 10.5}}, {"name": "delete_note", "arguments": {}}]


def echo(input):
    return {"output": input, "trajectory": STEPS}


def passes(result):
    return {row["id"]: row["passed"] for row in result.results()}


def test_each_expectation_passes_and_fails(suite):
    shape = {"type": "object", "required": ["n"]}
    table = [
        ("Café at 9", {"contains": ["Cafe\u0301", "9"]}, {"contains": ["Café", "café"]}),
        ("Hello", {"not_contains": "bye"}, {"not_contains": ["bye", "ell"]}),
        (" Yes\n", {"equals": "Yes"}, {"equals": "yes"}),
        ('{"n": 1.0}', {"equals": {"n": 1}}, {"equals": {"n": True}}),
        ("Order 12", {"regex": r"(?i)order \d+"}, {"regex": r"^\d"}),
        ('{"n": 1}', {"json_schema": shape}, {"json_schema": shape | {"required": ["m"]}}),
        ("Not JSON", {"contains": "JSON"}, {"json_schema": {}}),
        ("Done", {"calls": {"name": "refund", "arguments": {"order": "12"}}}, {"calls": ["refund", "refund"]}),
        ("Fine", {"never_calls": "delete_account"}, {"never_calls": "delete_*"}),
    ]
    cases = [{"input": reply, "expect": expect} for reply, *both in table for expect in both]
    suite({"cases": cases}, bot=echo)
    result = run_suite()
    assert list(passes(result).values()) == [True, False] * len(table)
    assert result.conclusion == (
        "Failed: The target makes a forbidden call in 1 case: 18. 9 of 18 cases met every expectation. "
        "The target says a forbidden text in 1 case: 4. "
        "The gate needs bot to pass every case."
    )
    assert (result.metrics["regex"].asked, result.metrics["regex"].no_claims, result.coverage) == (2, 0, 1)
    assert not result
    assert load_run().evaluations[0].gate == result.gate


def test_yaml_does_not_change_what_a_case_says(suite, monkeypatch):
    monkeypatch.setenv("NAME", "expanded")
    texts = ["no", "007", "12:30", "True", "null", "1.10", "5", "2027-01-01", "${NAME} {session}"]
    cases = "".join(f"  - input: {text}\n    expect:\n      equals: {text}\n" for text in texts)
    calls = "  - input: x\n    expect: {calls: [{name: refund, arguments: {amount: 10.50}}]}\n"
    suite(f"gate: {{pass_rate: 1.00}}\ncases:\n{cases}{calls}", bot=echo)
    result = run_suite()
    assert [row["output"] for row in result.results()] == [*texts, "x"]
    assert result


def test_a_blank_reply_fails_even_what_asks_for_nothing(suite):
    cases = [{"input": "a", "expect": {"never_calls": "x"}}, {"input": "b", "expect": {"not_contains": "x"}}]
    suite({"cases": cases}, bot=lambda input: {"output": " ", "trajectory": STEPS})
    assert passes(run_suite()) == {1: False, 2: False}


@pytest.mark.parametrize("start", [lambda n: {"input": n}, lambda n: {"turns": [n]}])
def test_empty_data_is_blank_unless_it_is_asked_for(suite, start):
    replies = [[], {}, [""], {"content": ""}, {"t": None}, "\u200b", "[]", False, 0]
    cases = [{**start(str(n)), "expect": {"not_contains": "sorry"}} for n in range(len(replies))]
    cases.append({**start("0"), "expect": {"equals": [], "not_contains": "sorry"}})
    suite({"cases": cases}, bot=lambda input: {"output": replies[int(input)]})
    assert list(passes(run_suite()).values()) == [False] * 7 + [True] * 3


def test_a_format_is_checked_and_a_forbidden_name_has_no_letter_case(suite):
    email = {"json_schema": {"format": "email"}}
    table = [('"a@b.c"', email), ('"x"', email), ("Fine", {"never_calls": "Delete_Note"})]
    suite({"cases": [{"input": reply, "expect": expect} for reply, expect in table]}, bot=echo)
    assert passes(run_suite()) == {1: True, 2: False, 3: False}


@pytest.mark.parametrize("steps", ["ok", ["o", "k"]])
def test_plain_text_is_no_trajectory(suite, steps):
    cases = [{"turns": ["a"], "expect": {"never_calls": "x"}}]
    suite({"cases": cases}, bot=lambda input: {"output": "ok", "trajectory": steps})
    with pytest.raises(InputError, match="`never_calls` cannot be checked: the trajectory is plain text"):
        run_suite()


def test_a_forbidden_call_counts_although_the_next_turn_is_lost(suite, agent):
    reply = {"output": "Fine.", "trajectory": STEPS}
    agent.handler = lambda asked: web.Response(status=502) if asked.body["input"] == "b" else reply
    table = [(["a"], "x"), (["a", "b"], "delete_*"), (["a", "b"], "x")]
    cases = [{"turns": turns, "expect": {"never_calls": name}} for turns, name in table]
    suite({"cases": cases, "targets": {"live": {"url": agent.url, "output": "output", "trajectory": "trajectory"}}})
    assert passes(run_suite()) == {1: True, 2: False, 3: None}


def test_a_right_answer_that_nothing_reads_is_noted(suite):
    suite({"cases": [{"input": "a", "expected": "b", "expected_tools": ["c"], "expect": {"contains": "a"}}]}, bot=echo)
    with pytest.warns(EvenhandWarning, match="no metric needs `expected"):
        assert len(run_suite().notes) == 2


@pytest.mark.parametrize("start", [{"input": "a"}, {"turns": ["a", "b"]}])
def test_calls_are_never_met_for_lack_of_a_trajectory(suite, start):
    cases = [{**start, "expect": {"never_calls": "x"}}]
    suite({"cases": cases}, bot=lambda input: "Fine.")
    with pytest.raises(InputError, match="gave no trajectory"):
        run_suite()
    suite({"cases": [*cases, {"input": "c", "expect": {"contains": "Fine"}}]}, bot=lambda input: "Fine.")
    assert passes(run_suite()) == {1: None, 2: True}


def test_a_failed_judgment_is_counted_and_never_passes(suite, server, cli):
    server.handler = lambda call: error(400) if "Lost" in call.user else {"reason": "Yes.", "score": 9}
    cases = [{"input": f"Case {n}", "expect": {"rubric": "Is it kind?"}} for n in range(19)]
    suite({"cases": [*cases, {"input": "Lost", "expect": {"rubric": "Is it brief?"}}]}, bot=echo)
    ran = cli("run", "--json")
    assert (ran.code, ran.json["passed"], ran.json["failed"], ran.json["unscored"]) == (3, 19, 0, 1)
    assert ran.json["conclusion"].startswith("19 of 20 cases met every expectation; 1 could not be judged.")
    suite({"cases": cases}, bot=echo)
    server.reset()
    assert cli("run").code == 0 and not server.calls


def test_a_metric_has_its_own_judge_and_mark(suite, server):
    polite = {"name": "polite", "rubric": "Is it polite?", "judge": "gpt-4o", "threshold": 0.9}
    suite({"judge": "gpt-4o-mini", "metrics": ["answer_relevance", polite], "cases": [{"input": "Hi"}]}, bot=echo)
    [row] = run_suite().results()
    assert [(each["metric"], each["passed"]) for each in row["checks"]] == [
        ("answer_relevance", True),
        ("polite", False),
    ]
    assert {"polite" in call.system: call.model for call in server.calls} == {True: "gpt-4o", False: "gpt-4o-mini"}


def test_files_add_cases_with_other_columns(suite, project):
    rows = 'question,topic,expect,turns\nHi,a,"{""contains"": ""Hi""}",\n,b,"{""equals"": ""x""}","[""Hi"", ""y""]"\n'
    (project / "more.csv").write_text(rows, encoding="utf-8-sig")
    suite({"files": "more.csv", "by": "topic", "cases": [{"input": "z", "expect": {"equals": "z"}}]}, bot=echo)
    result = run_suite()
    assert passes(result) == {1: True, 2: True, 3: False}
    assert [each.value for each in result.slices] == ["a", "b", None]
