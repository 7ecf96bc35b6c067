"""A suite's page counts as its headline does, and its advice can be followed."""

import shlex
from pathlib import Path

import pytest

from evenhand import run, score_file


@pytest.fixture(autouse=True)
def _suite():
    Path("bot.py").write_text("def answer(input):\n    return input\n")
    cases = "".join(f"  - {{input: q{n}, expect: {{contains: q{min(n, 3)}}}}}\n" for n in range(6))
    Path("evals.yaml").write_text(f"targets: {{bot: 'bot.py:answer'}}\ncases:\n{cases}")


def test_a_pass_rate_that_repeats_the_only_check_is_not_listed_twice(cli):
    cli("run")
    page = cli("report", "--format", "html").out
    assert 'data-title="6 scores"' in page and "Failed (2)" in page


@pytest.mark.parametrize("exists", [True, False])
def test_the_advice_on_an_export_as_baseline_works(exists, cli):
    if exists:
        with run():
            score_file([{"input": "Why?", "output": "a", "expected": "a"}], "exact_match")
        cli("runs", "export", "good.evenhand")
    ran = cli("run", "--baseline", "good.evenhand", "--fail-on-regression", "--json")
    advised = ran.json["conclusion"].rpartition(": evenhand ")[2]
    assert cli(*shlex.split(advised)).code == 0
    again = cli("run", "--fail-on-regression", *([] if exists else ["--baseline", "good.evenhand"]))
    assert "No failure is new since the baseline" in again.out
