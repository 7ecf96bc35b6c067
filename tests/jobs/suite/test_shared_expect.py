"""The `expect` at the top of a suite holds for every case, in addition to its own."""

from pathlib import Path

import pytest

from evenhand import InputError, run_suite

pytestmark = pytest.mark.filterwarnings("ignore::evenhand.EvenhandWarning")


def passes():
    return [row["passed"] for row in run_suite().results()]


def test_every_case_meets_both_its_own_and_the_suites(suite):
    Path("more.csv").write_text('input,expect\nbond 007,\nhello,\n007 hi,"{""contains"": ""hi""}"\n')
    text = """
expect: {not_contains: 007}
files: more.csv
cases:
  - {input: agent 007, expect: {not_contains: password}}
  - {input: a password, expect: {not_contains: password}}
  - {input: fine, expect: {not_contains: password}}
  - {input: plain}
"""
    suite(text, bot=lambda input: input)
    assert passes() == [False, False, True, True, False, True, False]


@pytest.mark.parametrize(
    ("own", "is_met"),
    [
        ("refund", True),
        ({"name": "refund", "arguments": {"euros": 5, "order": 12}}, True),
        ({"name": "refund", "arguments": {"euros": 5, "order": 13}}, False),
        (["refund", "refund"], False),
        ("notify", False),
    ],
)
def test_one_call_meets_an_item_of_the_suites_and_a_stricter_or_looser_one(suite, own, is_met):
    def bot(input):
        return {"output": "ok", "trajectory": [{"name": "refund", "arguments": {"euros": int(input), "order": 12}}]}

    shared = {"calls": {"name": "refund", "arguments": {"euros": 5}}}
    suite({"expect": shared, "cases": [{"input": euros, "expect": {"calls": own}} for euros in "56"]}, bot=bot)
    assert passes() == [is_met, False]


@pytest.mark.parametrize(
    ("shared", "own", "message"),
    [
        ("equals: a", "equals: b", "line 3: `equals` is in the suite's `expect` too"),
        ("equals: [a]", "equals: [b]", "line 3: `equals` is in"),
        ("json_schema: {}", "json_schema: {type: object}", "line 3: `json_schema` is in"),
        ("not_contain: a", "equals: b", "line 1: Under `expect`.*not_contains"),
    ],
)
def test_what_cannot_be_joined_or_read_is_refused_with_its_line(suite, shared, own, message):
    suite(f"expect: {{{shared}}}\ncases:\n  - {{input: q, expect: {{{own}}}}}", bot=lambda input: input)
    with pytest.raises(InputError, match=message):
        run_suite()
