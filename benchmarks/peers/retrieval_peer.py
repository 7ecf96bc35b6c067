"""ragas's scores for the marks on standard input. It runs in ragas's environment, for retrieval_ragas.py."""

import asyncio
import json
import sys

from ragas.llms.base import InstructorBaseRagasLLM
from ragas.metrics.collections import ContextPrecision, ContextRecall


class Marks(InstructorBaseRagasLLM):
    """Answers in place of a model. ragas asks once for each passage, and once for all claims."""

    def __init__(self, marks):
        self.marks = iter(marks)

    def generate(self, prompt, response_model):
        if "verdict" in response_model.model_fields:
            return response_model(reason="", verdict=next(self.marks))
        return response_model(
            classifications=[{"statement": "", "reason": "", "attributed": each} for each in self.marks]
        )

    async def agenerate(self, prompt, response_model):
        return self.generate(prompt, response_model)


async def score(case):
    metric = {"context_precision": ContextPrecision, "context_recall": ContextRecall}[case["metric"]]
    try:
        found = await metric(llm=Marks(case["marks"])).ascore(
            user_input=case["input"], reference=case["expected"], retrieved_contexts=case["context"]
        )
    except ValueError as error:
        return f"refused ({error})"
    return found.value


async def main():
    print(json.dumps([await score(case) for case in json.load(sys.stdin)]))


if __name__ == "__main__":
    asyncio.run(main())
