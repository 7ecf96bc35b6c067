"""Each version's score on each case, in a peer's own way. It runs in that peer's environment, for compare_calls.py."""

import json
import os
import sys
from pathlib import Path

MODEL, RUBRIC = "gpt-4o-mini", "Is it helpful?"


def deepeval(outputs):
    """With the steps given, G-Eval makes one call an output. Both versions go in one evaluation."""
    from deepeval import evaluate
    from deepeval.evaluate import CacheConfig, DisplayConfig
    from deepeval.metrics import GEval
    from deepeval.models import OpenAIModel
    from deepeval.test_case import LLMTestCase, SingleTurnParams

    model = OpenAIModel(MODEL, base_url=os.environ["OPENAI_BASE_URL"])
    metric = GEval("Helpful", [SingleTurnParams.ACTUAL_OUTPUT], evaluation_steps=[RUBRIC], model=model)
    report = evaluate(
        [LLMTestCase(input=question, actual_output=output) for question, output in outputs],
        [metric],
        cache_config=CacheConfig(write_cache=True, use_cache=True),
        display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
    )
    return {each.actual_output: each.metrics_data[0].score for each in report.test_results}


def pydantic_evals(outputs):
    """It has no cache to turn on."""
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import LLMJudge

    judge = LLMJudge(rubric=RUBRIC, model=OpenAIChatModel(MODEL), score={"include_reason": True}, assertion=False)
    dataset = Dataset(name="rows", cases=[Case(inputs=output) for _, output in outputs], evaluators=[judge])
    report = dataset.evaluate_sync(lambda output: output, max_concurrency=20, progress=False)
    return {case.output: result.value for case in report.cases for result in case.scores.values()}


if __name__ == "__main__":
    rows = json.loads(Path("answers.json").read_text())
    peer = globals()[sys.argv[1].replace("-", "_")]
    scores = peer([(row["prompt"], row[version]) for row in rows for version in ("v1", "v2")])
    Path("scores.json").write_text(json.dumps([(scores[row["v1"]], scores[row["v2"]]) for row in rows]))
