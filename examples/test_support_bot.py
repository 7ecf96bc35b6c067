"""Evaluations as tests. With no judge set, a scripted one stands in, so that this runs with no key.

pytest examples/test_support_bot.py
EVENHAND_JUDGE_MODEL=gpt-6-luna pytest examples/test_support_bot.py --evenhand-budget 0.10
"""

import os

import pytest

from evenhand import Rubric
from evenhand.testing import ScriptedJudge

POLICY = "Refunds reach the customer within five working days. The shop opens at nine."
JUDGE = os.environ.get("EVENHAND_JUDGE_MODEL") or ScriptedJudge(scores=0.9)


def support_bot(question):
    return "Refunds take up to five working days." if "refund" in question else "We open at nine."


@pytest.mark.parametrize("question", ["How long does a refund take?", "When do you open?"])
def test_the_bot_keeps_to_the_policy(check, question):
    answer = support_bot(question)
    check.faithfulness(answer, input=question, context=POLICY, judge=JUDGE)
    check.measure(Rubric("Is the tone warm?"), answer, judge=JUDGE)
