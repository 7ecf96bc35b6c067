"""DSPy's side of banking.py, which runs this in DSPy's own environment. The task comes on stdin.

DSPy has the same models, rows, instruction and sizes. A small proposer cannot keep to its reply format, so the raw text
is accepted. It is built for far stronger proposers, so this cannot show which MIPROv2 is better in general.
"""

import json
import sys
from pathlib import Path

import dspy
from dspy.utils.exceptions import AdapterParseError

task = json.load(sys.stdin)


def model(name, tokens):
    # The server has the cache, so that it sees and counts every request.
    options = {"api_base": task["url"], "api_key": "none", "cache": False, "timeout": 3600, "num_retries": 0}
    return dspy.LM(f"openai/{name}", model_type="chat", temperature=0.0, max_tokens=tokens, **options)


class ForgivingProposals(dspy.ChatAdapter):
    """The small proposer often leaves out the field markers, which ends a search. Its text is then taken as it is."""

    def parse(self, signature, completion):
        try:
            return super().parse(signature, completion)
        except AdapterParseError:
            if "label" in signature.output_fields:
                raise
            return dict.fromkeys(signature.output_fields, completion.strip())


def examples(rows):
    return [dspy.Example(message=row["input"], label=row["output"]).with_inputs("message") for row in rows]


def right(example, prediction, trace=None):
    return example.label == prediction.label


def marks(program):
    evaluate = dspy.Evaluate(devset=examples(task["test"]), metric=right, num_threads=32, max_errors=10_000)
    results = evaluate(program).results
    return [(bool(score), "label" in prediction) for _, prediction, score in results]


# Room for the label and for the field markers around it.
dspy.configure(lm=model("search", 32), adapter=ForgivingProposals(), max_errors=10_000)
fields = {"message": (str, dspy.InputField()), "label": (str, dspy.OutputField())}
start = dspy.Predict(dspy.Signature(fields, task["instruction"]))
training = examples(task["training"])
optimizer = dspy.MIPROv2(
    right,
    prompt_model=model("proposer", 128),
    auto=None,
    num_threads=32,
    max_errors=10_000,
    seed=1,
    **task["optimizer"],
)
tuned = optimizer.compile(start, trainset=training, valset=training, **task["search"])
with dspy.context(lm=model("test", 32)):
    found = {"before": marks(start), "after": marks(tuned), "version": dspy.__version__}
found |= {"instruction": tuned.signature.instructions, "demos": len(tuned.demos)}
Path(sys.argv[1]).write_text(json.dumps(found))
