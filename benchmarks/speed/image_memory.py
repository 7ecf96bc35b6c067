"""The peak memory of commands on 2,000 rows that each have another image of 1 MB (target: under 400 MB).

The images are given by path, and then as data URLs. It needs 10 GB of disk. An argument sets the number of rows.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.loopback import loopback
from harness.pictures import data_url, noise

JUDGING = ("--rubric", "Is it polite?", "--judge", "gpt-6-luna", "--budget", "100")


def write_rows(folder, count, inline):
    with (folder / "rows.jsonl").open("w") as file:
        for number in range(count):
            data = noise(number)
            if not inline:
                (folder / f"{number}.png").write_bytes(data)
            image = data_url(data) if inline else f"{number}.png"
            file.write(json.dumps({"input": "What is this?", "output": f"Row {number}.", "image": image}) + "\n")


def measure(server, folder, *arguments):
    started = time.monotonic()
    command = [sys.executable, "-m", "evenhand", *arguments]
    process = subprocess.Popen(command, cwd=folder, env=server.environment, stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, f"evenhand {arguments[0]} ended with status {status}"
    calls = server.log()["calls"]
    return f"{used.ru_maxrss / 1024:.0f} MB, {time.monotonic() - started:.0f} s, {calls:,} calls"


def main(count):
    for inline in (False, True):
        with loopback(latency=0.01) as server, tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_rows(folder, count, inline)
            print("As data URLs" if inline else "By path", flush=True)
            print("  score:", measure(server, folder, "score", "rows.jsonl", *JUDGING), flush=True)
            print("  report:", measure(server, folder, "report", "--output", "report.html"), flush=True)
            shutil.rmtree(folder / ".evenhand")
            with_target = ("score", "rows.jsonl", "--target", "gpt-6-sol", *JUDGING)
            print("  score with a model target:", measure(server, folder, *with_target), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
