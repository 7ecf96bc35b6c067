"""A fall is put down to its real cause, and its counts agree."""

import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def cases(**expect):
    return [{"id": f"c{n}", "input": str(n), "topic": "ab"[n % 2], "expect": expect} for n in range(40)]


def fine(input):
    return "fine"


def crashing(input):
    if int(input) >= 25:
        raise ValueError("down")
    return "fine"


def test_a_crash_is_not_called_a_leak(suite, cli):
    wanted = {"cases": cases(not_contains="secret", contains="fine")}
    suite(wanted, bot=fine)
    cli("run"), cli("baseline", "save")
    suite(wanted, bot=crashing)
    ran = cli("run", "--json")
    cause = "Regression: the target failed on 15 cases, and pass_rate fell from 1.00 to 0.62 over 40 checks"
    assert ran.code == 1 and cause in ran.json["conclusion"] and "not_contains" not in ran.json["conclusion"]
    assert {(each["target_failed"], *each["checks"]) for each in ran.json["gate"]["newly_failing"]} == {(True,)}
    for options in ([], ["--by", "topic"]):
        report = cli("report", *options).out
        assert cause in report and "- c25 (bot): the target failed\n" in report and "c25 (the target failed)" in report
    assert cause in cli("report", "--no-texts").out

    suite(wanted, old=fine, new=crashing)
    ran = cli("run", "--json")
    assert ran.code == 1 and "c25 (the target failed)" in cli("report").out
    scores = ran.json["targets"]["new"]["scores"]
    assert (scores["not_contains"]["estimate"], scores["pass_rate"]["estimate"]) == (1, 0.625)


def test_a_leak_beside_a_crash_is_still_named(suite, cli):
    wanted = {"cases": cases(not_contains="secret")}
    suite(wanted, bot=fine)
    cli("run"), cli("baseline", "save")
    suite(wanted, bot=lambda input: "secret" if int(input) < 10 else crashing(input))
    assert "and not_contains fell too." in cli("run", "--json").json["conclusion"]
    assert "- c0 (bot): not_contains\n" in cli("report").out
    suite(wanted, bot=lambda input: "secret" if int(input) < 20 else crashing(input))
    assert cli("run", "--json").json["conclusion"].endswith("beyond chance. The target also failed on 15 cases.")


def test_the_two_counts_of_new_failures_are_reconciled_and_a_slice_is_named_once(suite, cli):
    wanted = {"cases": cases(not_contains="secret", contains="fine"), "by": ["topic"]}
    suite(wanted, bot=lambda input: "other" if int(input) < 4 else "fine")
    cli("run"), cli("baseline", "save")
    suite(wanted, bot=lambda input: "fine" if int(input) % 2 else "secret")
    conclusion = cli("run", "--json").json["conclusion"]
    assert "and contains and pass_rate fell too. That is worse beyond chance. Where topic is a," in conclusion
    report = cli("report").out
    assert "(20 cases, of which 2 used to fail on another check or trial" in report
    assert "Newly failing: 18 cases" in report


def test_neither_a_crash_nor_a_blank_reply_lowers_not_contains(suite, cli):
    wanted = {"cases": cases(not_contains="secret")}
    suite(wanted, bot=fine)
    cli("run"), cli("baseline", "save")
    for bot in (crashing, lambda input: "" if int(input) >= 25 else "fine"):
        suite(wanted, bot=bot)
        ran = cli("run", "--json")
        assert ran.code == 1 and "not_contains" not in ran.json["conclusion"]
        assert {name: each["mean"] for name, each in ran.json["metrics"].items()} == {
            "pass_rate": 0.625,
            "not_contains": 1,
        }


def test_a_page_lists_only_the_prohibitions_that_its_table_counts(suite, cli):
    wanted = {"cases": cases(not_contains="secret")}
    suite(wanted, bot=lambda input: "secret" if int(input) < 3 else crashing(input))
    cli("run"), cli("report", "--output", "a.html")
    page = Path("a.html").read_text(encoding="utf-8")
    listed = Counter(re.findall(r'<small>(\w+)</small></div>\s*<div><span class="badge (\w+)"', page))
    assert listed == {
        ("not_contains", "good"): 22,
        ("not_contains", "bad"): 3,
        ("pass_rate", "bad"): 15,
    }
    assert (
        "25 of 25" in page and "not_contains (25)" in page and "Failed (18)" in page and "repeats a lone check" in page
    )
    cli("report", "--output", "a.xml")
    failed = Counter(each.get("classname") for each in ElementTree.parse("a.xml").iterfind(".//testcase[failure]"))
    assert (failed["not_contains"], failed["pass_rate"]) == (3, 18)


def test_json_and_rows_give_no_score_to_a_prohibition_that_a_crash_left_untested(suite, cli):
    def bot(input):
        return "secret" if int(input) < 3 else crashing(input)

    def written():
        return map(json.loads, Path("rows.jsonl").read_text(encoding="utf-8").splitlines())

    wanted, expected = {"cases": cases(not_contains="secret")}, {(1, True): 22, (0, False): 3, (None, None): 15}
    suite(wanted, bot=bot)
    results = cli("run", "--json", "--output", "rows.jsonl").json["results"]
    reported = [each for each in cli("report", "--json").json["checks"] if each["metric"] == "not_contains"]
    for checks in ([trial["checks"][0] for trial in results], reported):
        assert Counter((each["score"], each["passed"]) for each in checks) == expected
    assert Counter((row["not_contains.score"], row["not_contains.passed"]) for row in written()) == expected
    assert sum(trial["passed"] is False for trial in results) == 18

    suite(wanted, old=fine, new=bot)
    for rows in (cli("run", "--json", "--output", "rows.jsonl").json["results"], written()):
        moves = Counter((row["after"], row["difference"]) for row in rows if row["metric"] == "not_contains")
        assert moves == {(1, 0): 22, (0, -1): 3, (None, None): 15}


def test_a_report_with_no_texts_counts_the_new_failures_of_the_run_that_the_json_names(suite, cli):
    suite({"cases": cases(contains="fine")}, old=fine, new=lambda input: "no" if int(input) < 3 else crashing(input))
    run_id = cli("run", "--json").json["run_id"]
    report = cli("report", run_id, "--no-texts").out
    assert "Newly failing: 18 cases\n" in report and "(withheld) (" not in report


def test_a_prohibition_whose_only_case_crashed_has_no_figures(suite, cli):
    asked = cases(contains="fine")[20:26]
    asked[-1]["expect"] = {"not_contains": "secret"}
    suite({"cases": asked, "by": ["topic"]}, bot=crashing)
    ran = cli("run", "--json", "--output", "rows.csv")
    assert ran.code == 1 and set(ran.json["metrics"]) == {"pass_rate", "contains"}
    for command in (
        ["report"],
        ["report", "--output", "a.html"],
        ["report", "--output", "a.xml"],
        ["history", "evals"],
    ):
        assert cli(*command).code == 0
