"""A suite of 500 cases, each with `contains` and one rubric, beside pydantic-evals with one shared judge.

Both are whole processes, with their children, at 50 ms latency and 32 calls at once. The targets are a third of
pydantic-evals' CPU, and no call to the judge on a rerun.

Run: python -m benchmarks.speed.suite FOLDER     (the peer is installed in its own environment there)
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed.loopback import MODEL, loopback
from benchmarks.speed.overhead import python_with

CASES, CONCURRENCY, ROUNDS = 500, 32, 3
BOT = """
def answer(question):
    return f"{question} Thank you for writing. Your refund was sent today, and should reach you within a week."
"""
SUITE = "targets: {bot: bot.py:answer}\nmetrics:\n  - {rubric: Is it polite?, threshold: 0.1}\ncases:\n" + "".join(
    f"  - id: case-{n}\n    input: Where is refund {n}?\n    expect:\n      contains: refund {n}\n"
    for n in range(CASES)
)
PEER = f"""
from bot import answer
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, LLMJudge

cases = [Case(inputs=f"Where is refund {{n}}?", evaluators=[Contains(f"refund {{n}}")]) for n in range({CASES})]
judge = LLMJudge(rubric="Is it polite?", model=OpenAIChatModel("{MODEL}"))
dataset = Dataset(name="suite", cases=cases, evaluators=[judge])
report = dataset.evaluate_sync(answer, max_concurrency={CONCURRENCY}, progress=False)
assert sum(result.value for case in report.cases for result in case.assertions.values()) == {2 * CASES}
"""


def cpu_and_calls(command, folder, server):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    ran = subprocess.run(command, cwd=folder, env=server.environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-2000:]
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, server.log()["calls"]


if __name__ == "__main__":
    ours = [sys.executable, "-m", "evenhand", "run", "--judge", MODEL, "--max-concurrency", str(CONCURRENCY)]
    peer = [python_with("pydantic-evals", Path(sys.argv[1]).resolve()), "peer.py"]
    commands = {"pydantic-evals": peer, "evenhand": ours, "evenhand, again": ours}
    rounds = {name: [] for name in commands}
    with loopback(latency=0.05) as server:
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as folder:
                for name, text in {"bot.py": BOT, "evals.yaml": SUITE, "peer.py": PEER}.items():
                    Path(folder, name).write_text(text)
                for name, command in commands.items():
                    rounds[name].append(cpu_and_calls(command, folder, server))
    cpu = {name: median(seconds for seconds, _ in each) for name, each in rounds.items()}
    for name, each in rounds.items():
        print(f"{name:18}{cpu[name]:6.2f} s   {max(calls for _, calls in each):4} calls")
    print(f"Ratio: {cpu['evenhand'] / cpu['pydantic-evals']:.2f} (target: at most 0.33)")
