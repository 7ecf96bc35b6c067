"""deepeval's nearest five metrics in its `system_one` mode. It runs in deepeval's environment, for decision_bills.py.

Its answer correctness is usually a G-Eval, which needs a chat model, so one question of a JevEval stands in for it.
"""

import json
import sys

from deepeval.metrics import (
    AnswerRelevancyMetric,
    ContextualPrecisionMetric,
    ContextualRecallMetric,
    FaithfulnessMetric,
    JevEval,
)
from deepeval.metrics.jev_eval.questions import Noul
from deepeval.test_case import LLMTestCase, SingleTurnParams

kinds = (FaithfulnessMetric, AnswerRelevancyMetric, ContextualPrecisionMetric, ContextualRecallMetric)
metrics = [kind(eval_mode="system_one", async_mode=False) for kind in kinds]
shown = [SingleTurnParams.INPUT, SingleTurnParams.ACTUAL_OUTPUT, SingleTurnParams.EXPECTED_OUTPUT]
metrics.append(
    JevEval("Correct", shown, [Noul("The actual output agrees with the expected output.")], async_mode=False)
)

for row in json.load(sys.stdin):
    case = LLMTestCase(
        input=row["input"],
        actual_output=row["output"],
        expected_output=row["expected"],
        retrieval_context=row["context"],
    )
    for metric in metrics:
        metric.measure(case, _show_indicator=False)
        assert metric.score is not None
