"""What starting costs: help, one judged row, and the plugin in a pytest run that does not use it.

Run: python -m benchmarks.speed.startup [help] [cold] [plugin]
The last needs valgrind, and makes a fresh environment.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.speed.loopback import MODEL, loopback, write_rows
from evenhand.cli.app import COMMANDS
from harness.public_data import ROOT

EVENHAND = ["-m", "evenhand"]
BARE_SDK = f"""
from openai import OpenAI
OpenAI().chat.completions.create(model={MODEL!r}, messages=[{{"role": "user", "content": "Is it polite? Thank you."}}])
"""
IN_PYTHON = f"""
import evenhand
assert evenhand.score(evenhand.Rubric("Is it polite?"), "Thank you.", judge={MODEL!r}).score
"""


def cpu_seconds(commands, rounds, environment=None):
    """Each one's median, from rounds in which they take turns. The first only compiles. Each run has a new folder."""
    seconds = {name: [] for name in commands}
    for _ in range(rounds + 1):
        for name, arguments in commands.items():
            with tempfile.TemporaryDirectory() as scratch:
                folder, command = write_rows(Path(scratch), 1), [sys.executable, *arguments]
                process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
                _, status, used = os.wait4(process.pid, 0)
            assert status == 0, f"{name} ended with status {status}"
            seconds[name].append(used.ru_utime + used.ru_stime)
    return {name: median(each[1:]) for name, each in seconds.items()}


def help():
    commands = {"python": ["-c", "pass"], "evenhand": [*EVENHAND, "--help"]}
    cost = cpu_seconds(commands | {name: [*EVENHAND, name, "--help"] for name in COMMANDS}, 9)
    bare, top = cost.pop("python"), cost.pop("evenhand")
    print(f"evenhand --help: {top:.3f} s of CPU, {top / bare:.1f} times bare Python's")
    print("Each subcommand's, over that (target: at most 1.5):")
    print(", ".join(f"{name} {cost[name] / top:.2f}" for name in sorted(cost, key=cost.get, reverse=True)))


def cold():
    ours = {
        "evenhand.score": ["-c", IN_PYTHON],
        "evenhand score": [*EVENHAND, "score", "rows.jsonl", "--rubric", "Is it polite?", "--judge", MODEL],
    }
    with loopback() as server:
        cost = cpu_seconds({"bare": ["-c", BARE_SDK], **ours}, 9, server.environment)
    for name in ours:
        print(
            f"One row by {name}: {cost[name]:.2f} s of CPU, {cost[name] / cost['bare']:.2f} times "
            f"the bare SDK's {cost['bare']:.2f} s (target: at most 1.15)"
        )


def plugin():
    if not shutil.which("valgrind"):
        print("Skipped: counting instructions needs valgrind.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        environment, project = Path(scratch, "environment"), Path(scratch, "project")
        python = environment / "bin/python"
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        for packages in (["pytest"], ["--no-deps", ROOT]):  # The plugin imports none of them.
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True, capture_output=True)
        for count in (1, 200):
            (project / str(count)).mkdir(parents=True)
            tests = (f"def test_{number}():\n    assert 1 + 1 == 2\n" for number in range(count))
            (project / str(count) / "test_sums.py").write_text("".join(tests))
        counts = {
            folder: [instructions(python, folder, True), instructions(python, folder, False, "-p", "no:evenhand")]
            for folder in sorted(project.iterdir())
        }
        # Without its metadata the plugin is not installed, and every other file is where it was.
        (metadata,) = environment.glob("lib/*/site-packages/evenhand-*.dist-info")
        shutil.rmtree(metadata)
        for folder, (loaded, blocked) in counts.items():
            alone = instructions(python, folder, False)
            print(
                f"pytest on {folder.name} trivial tests: {loaded / 1e6:,.0f} million instructions with the plugin, "
                f"{alone / 1e6:,.0f} without, {loaded / alone - 1:+.1%} (target: under 2%). "
                f"Of that, {blocked / alone - 1:+.1%} is pytest listing the package's files, even with -p no:evenhand."
            )


def instructions(python, folder, with_plugin, *options):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"PYTHONHASHSEED": "0"}
    for counter in ([], ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={os.devnull}"]):
        command = [*counter, python, "-m", "pytest", *options]  # The first run only compiles.
        ran = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True, text=True)
    assert ("plugins: evenhand" in ran.stdout) == with_plugin
    return int(re.search(r"I\s+refs:\s+([\d,]+)", ran.stderr)[1].replace(",", ""))


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every module is compiled afresh in each run.
    for name in sys.argv[1:] or ("help", "cold", "plugin"):
        globals()[name]()
