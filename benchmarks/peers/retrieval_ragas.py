"""Whether context_precision and context_recall equal ragas's, given the same marks. No model is called.

Run: python -m benchmarks.peers.retrieval_ragas FOLDER     (ragas is installed in its own environment there)
"""

import itertools
import json
import math
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import evenhand
from benchmarks.speed.overhead import python_with
from evenhand.testing import ScriptedModel
from harness.public_data import ROOT

PEER = {"ragas": ["ragas==0.4.3", "langchain-community==0.4.1"]}  # It cannot be imported beside a later one.
TOLERANCE = 1e-9  # ragas adds 1e-10 to a denominator.


def cases(metric):
    """Every list of up to eight marks, long seeded ones, and the edges."""
    rng = random.Random(0)
    lists = [list(marks) for length in range(1, 9) for marks in itertools.product((0, 1), repeat=length)]
    lists += [[int(rng.random() < share) for _ in range(rng.randint(9, 100))] for share in (0.05, 0.5, 0.95) * 30]
    contexts = [(marks, [f"Text {place}" for place in range(len(marks))]) for marks in lists]
    contexts += [([1, 1, 0], ["Twice", "Twice", "Once"]), ([0, 1], ["", "After a blank"]), ([0], [""]), ([], [])]
    if metric == "context_recall":
        contexts.append(([], ["The judge finds no claim"]))
    for marks, context in contexts:
        yield {"metric": metric, "marks": marks, "input": "Why?", "expected": "Because.", "context": context}


def ours(case):
    def reply(messages):
        if case["metric"] == "context_recall":
            verdicts = ("supported" if mark else "unmentioned" for mark in case["marks"])
            return json.dumps(
                {"claims": [{"claim": "It is.", "verdict": each} for each in verdicts], "reason": "Done."}
            )
        asked = re.findall(r"Passage (\d+):", messages[-1].content)
        return json.dumps({number: {"useful": bool(case["marks"][int(number) - 1])} for number in asked})

    fields = {name: case[name] for name in ("input", "expected", "context")}
    return ScriptedModel(reply).score(case["metric"], **fields).score


def theirs(asked):
    command = [
        python_with("ragas", Path(sys.argv[1]).resolve(), PEER),
        "-P",
        ROOT / "benchmarks/peers/retrieval_peer.py",
    ]
    quiet = os.environ | {"RAGAS_DO_NOT_TRACK": "true"}
    return json.loads(subprocess.check_output(command, input=json.dumps(asked), text=True, env=quiet))


def main():
    for metric in ("context_precision", "context_recall"):
        asked, gaps = list(cases(metric)), []
        with TemporaryDirectory() as folder, evenhand.run(records_dir=folder, cache_enabled=False):
            for case, peer in zip(asked, theirs(asked), strict=True):
                own = ours(case)
                if isinstance(peer, str) or math.isnan(peer):
                    print(f"{metric}, context {case['context']}: ragas {peer}; evenhand {own}")
                else:
                    gaps.append(abs(own - peer))
        print(
            f"{metric}: {sum(gap < TOLERANCE for gap in gaps)} of {len(gaps)} equal; the largest gap is {max(gaps):.0e}"
        )
        if max(gaps) >= TOLERANCE:
            sys.exit(1)


if __name__ == "__main__":
    main()
