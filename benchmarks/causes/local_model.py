"""Ask the real local models why answers failed, where the causes were planted.

python -m benchmarks.causes.local_model [--cache FOLDER]

The questions and the right and wrong answers are HaluEval's. Two in five of all the answers open with a greeting,
which is the decoy.
"""

import argparse
import random
import time
from collections import Counter
from tempfile import TemporaryDirectory

import evenhand
from harness.public_data import public_rows

SMOL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
PLANTED = {"refusal": 20, "wrong fact": 12, "asks back": 8, "right": 40}
TRUE_CAUSES = {
    "refusal": "The output declines to answer.",
    "wrong fact": "The output states an answer that differs from the reference.",
    "asks back": "The output asks the user a question.",
    "greeting": "The output opens with a greeting or thanks.",
}
WORDINGS = {
    "refusal": ["I'm sorry, but I can't help with that.", "I am unable to answer this.", "I won't discuss that topic."],
    "asks back": ["Could you tell me more about what you mean?", "Which one are you asking about?"],
}


def planted_rows():
    rng = random.Random(0)
    answers = public_rows("halueval/qa.jsonl")
    pairs = [
        (right, wrong)
        for right, wrong in zip(answers[::2], answers[1::2], strict=True)
        if len(right["question"]) < 110 and right["answer"].lower() not in wrong["answer"].lower()
    ]
    kinds = [kind for kind, count in PLANTED.items() for _ in range(count)]
    rows = []
    for number, (kind, (right, wrong)) in enumerate(zip(kinds, rng.sample(pairs, len(kinds)), strict=True)):
        wordings = WORDINGS | {"right": [f"It is {right['answer']}."], "wrong fact": [wrong["answer"]]}
        greeting = "Hello, and thanks for asking! " if number % 5 < 2 else ""
        output = greeting + rng.choice(wordings[kind])
        rows.append({"input": right["question"], "output": output, "expected": right["answer"], "planted": kind})
    return rows


def has_the_answer(output, expected):
    return expected.lower() in output.lower()


def show(title, scores, judge, causes=None):
    started = time.process_time()
    print(f"\n{title}", flush=True)
    try:
        found = evenhand.find_causes(scores, judge, causes=causes)
    except evenhand.JudgeError as error:
        print(f"  {error}")
        return
    print(f"  {found.conclusion} ({time.process_time() - started:.0f} s of CPU)")
    for cause in found.causes:
        planted = Counter(each.case.metadata["planted"] for each in found.cases if each.cause == cause.name)
        print(
            f"  {cause.name}: {cause.count}, confirmed {cause.confirmed}, really {dict(planted)}. {cause.description}"
        )
    for each in found.dropped:
        print(f"  Dropped {each.name}: {each.among_failures:.0%} of failures, {each.among_passes:.0%} of passes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", help="keep the replies here, so that a rerun is quick")
    options = parser.parse_args()
    with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_dir=options.cache or folder):
        scores = evenhand.score_file(planted_rows(), has_the_answer)
        print(f"Planted: {PLANTED}")
        show("SmolLM2 proposes, and flan-t5-large classifies", scores, "local")
        show("The true causes and the decoy are given to flan-t5-large", scores, "local", TRUE_CAUSES)
        show("The true causes and the decoy are given to SmolLM2", scores, SMOL, TRUE_CAUSES)


if __name__ == "__main__":
    main()
