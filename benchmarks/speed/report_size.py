"""The HTML report of 20,000 judgments: time to write it, open it and filter it.

Run: python -m benchmarks.speed.report_size     (it needs Chromium)
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import evenhand
from benchmarks.speed.loopback import write_rows
from evenhand.testing import ScriptedJudge
from harness.browser import chromium

draw = random.Random(0)


def scores():
    write_rows(Path(), 20_000)
    evenhand.score_file("rows.jsonl", "answer_relevance", ScriptedJudge(lambda case: draw.betavariate(8, 2)))


def ranking():
    rows = (
        {"prompt": f"Row {n}", "model": model, "output": f"{model} says so. " * 25}
        for n in range(1000)
        for model in "vwxyz"
    )
    Path("answers.jsonl").write_text("\n".join(map(json.dumps, rows)))
    evenhand.rank_models("answers.jsonl", judge=ScriptedJudge(winners=lambda *shown: draw.choice("AB")))


def timed(action, *arguments, **options):
    started = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        os.chdir(scratch)
        for job in (scores, ranking):
            with evenhand.run():
                job()
            report = Path(f"{job.__name__}.html").resolve()
            written = timed(
                subprocess.run, [sys.executable, "-m", "evenhand", "report", "--output", report], check=True
            )
            page = browser.new_page()
            opened = timed(page.goto, report.as_uri())
            filtered = timed(page.fill, "input", "row 777")
            print(
                f"{job.__name__}: written in {written:.1f} s (target: 10), {report.stat().st_size / 1e6:.1f} MB, "
                f"opened in {opened:.2f} s, searched in {filtered:.2f} s. {page.inner_text('[role=status]')} "
                + " ".join(page.locator(".notice").all_inner_texts())
            )
