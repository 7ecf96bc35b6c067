"""An expectation that would guard nothing where or as it is written."""

import json
from pathlib import Path

import pytest

from evenhand import InputError, run_suite

NESTED = {"team": "a", "expect": {"not_contains": "hi"}}
SHARED = {"expect": {"contains": "hi"}}


def bot(input):
    return {"output": "hi", "trajectory": []}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("more.jsonl", json.dumps({"input": "a", "metadata": NESTED})),
        ("more.jsonl", json.dumps({"input": "a", "metadata": {"expect": json.dumps(NESTED["expect"])}})),
        ("more.csv", 'input,metadata\na,"{}"\n'.format(json.dumps(NESTED).replace('"', '""'))),
        ("more.csv", 'input,metadata.expect\na,"{""not_contains"": ""hi""}"\n'),
    ],
)
def test_an_expect_inside_a_rows_column_is_refused(suite, file, text):
    Path(file).write_text(text)
    suite(SHARED | {"files": [file]}, bot=bot)
    with pytest.raises(InputError, match=rf"{file}, row \d: .*`expect` inside 'metadata'"):
        run_suite("evals.yaml")


def test_an_expect_inside_a_cases_column_is_refused(suite):
    suite(SHARED | {"cases": [{"input": "a", "metadata": NESTED}]}, bot=bot)
    with pytest.raises(InputError, match=r"line \d: .*`expect` inside 'metadata'"):
        run_suite("evals.yaml")


@pytest.mark.parametrize("own", ["a refund", {"status": 200}])
def test_other_data_under_that_name_is_the_users_own(suite, own):
    suite(SHARED | {"cases": [{"input": "a", "metadata": {"expect": own}}]}, bot=bot)
    assert run_suite("evals.yaml").gate.shortfalls == []


@pytest.mark.parametrize("word", ["true", "True", "yes", "false", "no"])
def test_a_yes_or_no_is_not_a_tool(suite, word):
    suite(f"cases:\n- input: a\n  expect:\n    never_calls: {word}", bot=bot)
    with pytest.raises(InputError, match=r'line 4.*never_calls: "\*"'):
        run_suite("evals.yaml")


@pytest.mark.parametrize("value", [True, "true"])
def test_nor_is_it_in_a_file(suite, value):
    Path("more.jsonl").write_text(json.dumps({"input": "a", "expect": {"never_calls": value}}))
    suite({"files": ["more.jsonl"]}, bot=bot)
    with pytest.raises(InputError, match=r'row 1.*never_calls: "\*"'):
        run_suite("evals.yaml")


@pytest.mark.parametrize("expect", ['never_calls: "*"', "never_calls: [yes]", "not_contains: true"])
def test_what_could_be_meant_is_taken(suite, expect):
    suite(f"cases:\n- input: a\n  expect:\n    {expect}", bot=bot)
    assert run_suite("evals.yaml").gate.shortfalls == []
