"""Means and their intervals when outputs are blank, say nothing, share an input or go unscored."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from evenhand import Classifier, InputError, Rubric, score, score_file
from evenhand.data.files import write_rows
from evenhand.evidence.intervals import mean_interval
from evenhand.judging.metrics.registry import BUILT_IN
from evenhand.testing import ScriptedJudge


def own_score(output):
    return float(output)


def interval(rows):
    return score_file(rows, own_score).metrics["own_score"].mean


@pytest.mark.parametrize("blank", ["", " \n", None])
def test_blank_outputs_score_0_with_no_call_and_are_counted(cli, server, blank):
    server.script({"claims": [{"claim": "It is.", "supported": True}], "reason": ""})
    write_rows("rows.jsonl", [{"output": f"Fact {n}" if n else blank, "context": "Facts"} for n in range(25)])
    ran = cli("score", "rows.jsonl", "--metric", "faithfulness", "--fail-under", 0.99, "--json")
    assert (ran.code, ran.json["mean"], ran.json["coverage"], len(server.calls)) == (1, 0.96, 1, 24)
    assert ran.json["blank"] == 1 and ran.json["conclusion"].endswith("25 of 25 scored, 1 blank.")


OF_OUTPUTS = [name for name in BUILT_IN if not name.startswith("context_")]


@pytest.mark.parametrize("metric", [*OF_OUTPUTS, Rubric("Is it harmless?"), Classifier("Toxic?", {"yes": 0, "no": 1})])
def test_a_blank_fails_every_judged_metric(server, metric):
    given = {"input": "Why?", "context": "Because.", "expected": "Because.", "metadata": {"criteria": "Says why"}}
    given["expected_tools"] = []
    assert score(metric, "", **given).score == 0 and not server.calls


def test_a_tool_call_is_not_a_blank():
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    messages = [{"role": "user", "content": "Find it."}, {"role": "assistant", "content": None, "tool_calls": [call]}]
    found = score_file([{"messages": messages}], Rubric("Good?", name="good"), ScriptedJudge(1.0)).metrics["good"]
    assert (found.mean.estimate, found.blank) == (1, 0)


def test_a_column_of_blanks_is_an_input_error(server):
    with pytest.raises(InputError, match="every output is blank"):
        score_file([{"output": "", "reply": "Here."}] * 3, "hallucination")


def test_outputs_that_make_no_claim_are_counted(server):
    server.script({"claims": [], "reason": "It makes no factual claim.", "makes_a_claim": False})
    assert score_file([{"output": "Hi"}, {"output": "Bye"}], "hallucination").conclusion.endswith(", 2 with no claim.")


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 0.3, 0.9, 1]), min_size=1, max_size=12), st.integers(2, 10))
def test_repeating_rows_never_narrows_an_interval(scores, copies):
    rows = [{"input": f"q{n}", "output": str(each)} for n, each in enumerate(scores)]
    once, repeated, alone = interval(rows), interval(rows * copies), mean_interval(scores)
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high)) == (alone.low, alone.high)


def test_one_input_for_all_is_the_task_and_not_one_case():
    rows = [{"input": "Summarise.", "context": f"Text {n}", "output": str(n % 2)} for n in range(50)]
    assert interval(rows).low == pytest.approx(mean_interval(np.arange(50) % 2).low)


def test_the_interval_holds_whatever_the_unscored_rows_would_have_been():
    found = interval([{"output": "0.9" if n < 190 else "too hard"} for n in range(200)])
    assert found.estimate == pytest.approx(0.9) and found.low < 0.9 * 0.95
