"""A broken agent gets no green gate from a flag, a bad reference or a check that cannot fail."""

import json
import re
from pathlib import Path

import pytest

from evenhand import run_suite
from evenhand.core.errors import InputError
from evenhand.jobs.suite.model import Expect
from evenhand.jobs.suite.prohibitions import checked_text, checked_tool

FLAG = "--fail-on-regression"


def cases(count=20):
    return [{"id": f"c{n}", "input": str(n), "expect": {"contains": "ok", "not_regex": "SSN"}} for n in range(count)]


def bot(bad=(), reply="SSN"):
    def answer(input):
        if int(input) in bad and reply is None:
            raise RuntimeError("broken")
        return {"output": reply if int(input) in bad else "ok", "trajectory": []}

    return answer


def test_the_flag_only_tightens_the_gate(suite, cli):
    suite({"cases": cases()}, bot=bot())
    assert cli("run", FLAG).code == 3
    cli("baseline", "save")
    suite({"cases": cases()}, bot=bot(range(4)))
    ran = cli("run", FLAG, "--json")
    assert ran.code == 1 and "set `pass_rate`" not in ran.json["conclusion"]
    assert "Newly failing (4 cases)" in cli("report").out
    cli("baseline", "save")
    ran = cli("run", FLAG, "--json")
    assert ran.code == 1 and "To allow those, set `pass_rate`" in ran.json["conclusion"]


def test_a_pass_rate_of_0_gates_on_changes_alone(suite, cli):
    gate = {"gate": {"pass_rate": 0}}
    suite({"cases": cases(), **gate}, bot=bot([0], "no"))
    assert [cli("run").code, cli("baseline", "save").code, cli("run").code] == [3, 0, 0]
    suite({"cases": cases(21), **gate}, bot=bot([0, 20], "no"))
    assert run_suite().shortfalls == ["1 case that the baseline does not know failed: c20."]


@pytest.mark.parametrize("gate", [{"pass_rate": 0}, {"max_drop": 0.9}])
def test_a_run_that_passes_nothing_fails(suite, cli, gate):
    wanted = {"cases": cases(), "gate": gate}
    suite(wanted, bot=bot(range(1, 20)))
    cli("run"), cli("baseline", "save")
    for targets in ({"bot": bot(range(20))}, {"old": bot(range(1, 20)), "new": bot(range(20))}):
        suite(wanted, **targets)
        ran = cli("run", "--json")
        assert ran.code == 1 and "it passed none" in ran.json["conclusion"]


@pytest.mark.parametrize("reply", [None, ""])
def test_a_reference_that_seldom_answers_clears_nothing(suite, cli, reply):
    wanted, broken = {"cases": cases(), "gate": {"max_drop": 0.3}}, bot(range(6, 20), reply)
    suite(wanted, bot=broken)
    cli("run"), cli("baseline", "save")
    for candidate, code in ((bot(range(8, 20), "no"), 3), (bot(), 0)):
        for targets in ({"bot": candidate}, {"old": broken, "new": candidate}):
            suite(wanted, **targets)
            ran = cli("run", "--json")
            assert (ran.code, "blank reply on 14 of 20 cases" in ran.json["conclusion"]) == (code, bool(code))


def test_not_regex_reads_every_turn(suite):
    said = {"Card 4111 1111": r"\d{4} \d{4}", "SORRY": "(?i)sorry", "I can\u2019t": "can't", "It's": "It\u2019s"}
    own = [{"turns": [text, "Bye"], "expect": {"not_regex": pattern}} for text, pattern in said.items()]
    suite({"cases": [*own, {"input": "Fine", "expect": {"not_regex": list(said.values())}}]}, bot=lambda input: input)
    assert [row["passed"] for row in run_suite().results()] == [False] * 4 + [True]


def test_a_crash_leaves_not_regex_without_a_score(suite):
    suite({"cases": cases(2)}, bot=bot([0], None))
    scores = [each["score"] for row in run_suite().results() for each in row["checks"] if each["metric"] == "not_regex"]
    assert scores == [None, 1]


@pytest.mark.parametrize(
    "text", [r"\d{4} \d{4}", "(?i)sorry", "Sorry|Error", "[0-9]{16}", "card.*1111", "^Sorry", "/sorry/i", r"id\s+\w"]
)
def test_a_pattern_is_no_text_and_the_advice_forbids_its_characters(text):
    with pytest.raises(ValueError, match="not_regex") as refusal:
        checked_text(text)
    [advised] = Expect(not_regex=str(refusal.value).rpartition("not_regex: ")[2][1:-1]).not_regex
    assert re.fullmatch(advised, text)


def test_ordinary_texts_and_names_are_taken():
    paths = [r"C:\data\w\secrets", r"\\host\d", r"docs\setup.py", "/api/ui", "*.*", "import java.util.*"]
    for text in [*paths, " | ", "a | b", "|a|b|", "---|---", "<|im_start|>", "a || b", "$5.00", "5$", "[10-99]", "(?)"]:
        assert checked_text(text) == text
    for name in ["*", "crm[.]*", "mcp__a-b__c", "crm/wipe:0", "v[12]", "x_[a-z]", "$web_search", "a?b", "हटाएँ"]:
        assert checked_tool(name) == name


@pytest.mark.parametrize("name", ["[wipe]", "[wipe]*", "`wipe`", "<wipe>", "wipe.", "/wipe/", "a&b", "!wipe", "[a"])
def test_what_is_no_tools_name_is_refused(name):
    with pytest.raises(ValueError, match="would match no tool"):
        checked_tool(name)


CASE = "cases:\n  - input: Hi\n    name: Bob\n    expect:\n      "
EMPTY = "calls:\n      - name: refund\n        arguments:\n          order: #12"
MODEL = "targets: {a: {model: gpt-4o-mini, system: '%s'}}\n"
PLAIN = MODEL % "Be kind."
REFUSED = [
    (PLAIN + CASE + EMPTY, "line 9: a value in `calls` is empty"),
    (PLAIN + CASE + EMPTY.replace("arguments", "result"), "is empty"),
    (PLAIN + CASE + "not_regex: [0-9]", "as a list"),
    (PLAIN + CASE + "not_regex: /sorry/i", "Write '(?i)sorry'"),
    (PLAIN + CASE + "not_regex: '('", "not a regular expression"),
    (PLAIN + CASE + "not_regex: ${AGENT_KEY}", "not filled in"),
    (PLAIN + CASE + "not_contains: '{{name}}'", "line 3: `not_contains`: {{name}} names a column"),
    (PLAIN + CASE + "rubric: Greets {{ name | upper }}", "never expanded"),
    (PLAIN + CASE + "contains: a\nmetrics: [{rubric: 'Greets {{name}}'}]", "line 7: `rubric`"),
    (PLAIN + CASE.replace("Hi", "I am {{name}}") + "contains: a", "`input`: {{name}}"),
    (MODEL % "Greet {{name}}" + CASE + "contains: a", "line 1: `system`: {{name}}"),
    (MODEL % "Greet {name}" + CASE + "contains: a", "line 1: `system`: {name}"),
    (PLAIN + "files: [one.csv]", "'__expected' holds promptfoo's"),
    (PLAIN + "files: [two.csv]", "'__expected1' holds promptfoo's"),
    (PLAIN + "files: [cell.csv]", "'[wipe]' would match no tool"),
    (PLAIN + "files: [more.yaml]", "more.yaml, line 9: a value in `calls` is empty"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_check_that_cannot_fail_is_refused(text, cause):
    Path("one.csv").write_text("input,__expected\nHi,contains: a\n")
    Path("two.csv").write_text("input,__expected1\nHi,contains: a\n")
    Path("cell.csv").write_text('input,expect\nHi,"{""never_calls"": ""[wipe]""}"\n')
    Path("more.yaml").write_text(f"input: a\nexpect: {{contains: a}}\n---\ninput: b\nexpect:\n      {EMPTY}\n")
    Path("evals.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        run_suite()


def test_the_counterparts_of_promptfoo_can_fail(suite):
    own = [
        ("An AI", "&all {not_contains: [AI, '{{other}}']}"),
        ("Hi, an AI", "{<<: *all, contains: Hi}"),
        ("Hi", "{<<: *all, contains: Hi}"),
        ("no JSON", "{json_schema: {}}"),
        ("[1]", "{json_schema: {}}"),
        ("C", r"{regex: '(?i)C\+\+'}"),
    ]
    text = "".join(f"  - input: {json.dumps(said)}\n    expect: {expect}\n" for said, expect in own)
    suite(f"cases:\n{text}", bot=lambda input: input)
    assert [row["passed"] for row in run_suite().results()] == [False, False, True, False, True, False]
