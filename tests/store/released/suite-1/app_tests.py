import pytest

import evenhand

PANEL = evenhand.ConsensusJudge(["gpt-4o", "gpt-4o-mini"])


def short(output):
    return len(output) < 20


@pytest.mark.parametrize("answer", ["We open at nine.", "At nine."])
def test_every_metric(check, answer):
    check.hallucination(answer, context="The shop opens at nine.")
    check.faithfulness(answer, context="The shop opens at nine.", judge=PANEL)
    check.answer_relevance(answer, input="When?", repeats=2)
    check.answer_correctness(answer, expected="Nine", name="hours")
    check.summarization(answer, input="The shop opens at nine.")
    check.trajectory_goal_completion([{"role": "user", "content": "Go"}])
    check.score(evenhand.Rubric("Polite?"), answer)
    check.score(short, answer)
    check.measure("exact_match", answer, expected="At nine.")


def test_pair(check):
    check.compare("When?", "Nine.", "We open at nine.", winner="b")
