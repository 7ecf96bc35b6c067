"""The judge calls that evenhand and two peers make to decide that v2 is better, on the same 200 cases.

A loopback judge reads each output's planted quality, and counts the calls. v2 wins exactly 60% or 80% of the cases.
Each tool runs twice in one folder, with a tenth of v2's outputs rewritten in between. The peers test nothing, so their
scores go through evenhand's test. evenhand's count depends on which cases it draws first, so it runs on several seeds.

Run: python -m benchmarks.peers.compare_calls FOLDER     (each peer is installed in its own environment there)

deepeval's pairwise mode is not run. By its source it makes two calls a pair, and has no cache.
"""

import asyncio
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from aiohttp import web

import evenhand
from benchmarks.peers.compare_peers import MODEL, RUBRIC
from benchmarks.speed.loopback import completion
from benchmarks.speed.overhead import python_with
from evenhand.evidence.paired import paired_difference
from harness.public_data import ROOT

CASES, WIN_RATES, SEEDS = 200, (0.6, 0.8), 20
QUIET = {"DEEPEVAL_TELEMETRY_OPT_OUT": "1", "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0"}


def answers(win_rate, changed):
    rng = random.Random(0)
    wins, rewritten = (set(rng.sample(range(CASES), round(CASES * share))) for share in (win_rate, 0.1))
    rows = []
    for case in range(CASES):
        low, high = sorted(rng.sample(range(2, 10), 2))
        old, new = (low, high) if case in wins else (high, low)
        draft = "Second draft" if changed and case in rewritten else "Draft"
        rows.append(
            {
                "prompt": f"Question {case}",
                "v1": f"Answer {case}, of quality {old}.",
                "v2": f"{draft} {case}, of quality {new}.",
            }
        )
    return rows


class Judge:
    calls = 0

    async def chat(self, request):
        self.calls += 1
        body = await request.json()
        first, *second = map(int, re.findall(r"of quality (\d)", json.dumps(body["messages"])))
        verdict = {"reason": "As planted.", "pass": True, "score": first / 10 if body.get("tools") else first}
        if second:
            verdict = {"reason": "As planted.", "winner": "A" if first > second[0] else "B"}
        return web.json_response(completion(json.dumps(verdict), body.get("tools") and body))


async def peer(name, folder, seed):
    python = python_with(name, Path(sys.argv[1]).resolve())
    command = [python, "-P", ROOT / "benchmarks/peers/compare_peers.py", name]
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=asyncio.subprocess.DEVNULL)
    assert await process.wait() == 0
    return paired_difference(json.loads((folder / "scores.json").read_text())).low > 0


async def ours(name, folder, seed):
    metrics = evenhand.Rubric(RUBRIC) if "rubric" in name else None
    with evenhand.run(records_dir=folder, cache_dir=folder):
        result = await evenhand.acompare_targets(
            folder / "answers.json", None, metrics, MODEL, models=["v1", "v2"], adaptive="adaptive" in name, seed=seed
        )
    return result.verdict == "better"


async def four_counts(judge, decide, name, seed):
    counts = []
    for win_rate in WIN_RATES:
        with tempfile.TemporaryDirectory() as folder:
            for changed in (False, True):
                (Path(folder) / "answers.json").write_text(json.dumps(answers(win_rate, changed)))
                judge.calls = 0
                assert await decide(name, Path(folder), seed), f"{name} did not find v2 better at {win_rate:.0%}"
                counts.append(judge.calls)
    return counts


async def main():
    judge, app = Judge(), web.Application()
    app.add_routes([web.post("/v1/chat/completions", judge.chat)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    os.environ |= QUIET | {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "loopback"}
    print(f"{'':28}{'60%':>8}{'again':>8}{'80%':>8}{'again':>8}{'All four':>10}  Of the best peer's")
    best = None
    for name in ("deepeval", "pydantic-evals", "pairs", "pairs, adaptive", "rubric, adaptive"):
        decide, seeds = (peer, 1) if name in ("deepeval", "pydantic-evals") else (ours, SEEDS if "," in name else 1)
        runs = [await four_counts(judge, decide, name, seed) for seed in range(seeds)]
        counts, totals = list(map(fmean, zip(*runs, strict=True))), list(map(sum, runs))
        best = min(best or totals[0], totals[0]) if decide is peer else best
        share = f"{fmean(totals) / best:.0%} ({min(totals) / best:.0%} to {max(totals) / best:.0%})"
        label = name if decide is peer else f"evenhand, {name}"
        print(f"{label:28}{''.join(f'{each:8.0f}' for each in counts)}{sum(counts):10.0f}  {share * (decide is ours)}")
    await runner.cleanup()


if __name__ == "__main__":
    asyncio.run(main())
