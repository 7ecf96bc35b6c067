"""What evenhand costs those who are not using it: `--help`, and the plugin in an unrelated pytest run.

Run: python -m benchmarks.startup     (it installs this checkout and pytest into a fresh environment)
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import ROOT


def seconds(command, folder):
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - started


def paired(first, second, rounds):
    """Each one's median seconds, and the median ratio, from runs that take turns to go first."""
    pairs = [(first(), second()) if turn % 2 else (second(), first())[::-1] for turn in range(rounds + 2)][2:]
    return *map(median, zip(*pairs, strict=True)), median(one / other for one, other in pairs)


def main(environment, project):
    python, command = environment / "bin/python", environment / "bin/evenhand"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", ROOT, "pytest"], check=True)
    project.mkdir()
    (project / "test_one.py").write_text("def test_one():\n    assert 1 + 1 == 2\n")

    ours, bare, ratio = paired(
        lambda: seconds([command, "--help"], project), lambda: seconds([python, "-c", "pass"], project), 30
    )
    print(f"evenhand --help: {ours:.3f} s, {ratio:.1f} times bare Python's {bare:.3f} s (target: 5 times, or 0.25 s)")

    # Hiding the package's metadata uninstalls the plugin, and leaves every other file where it was.
    (metadata,) = environment.glob("lib/*/site-packages/evenhand-*.dist-info")

    def with_plugin():
        return seconds([python, "-m", "pytest"], project)

    def without_plugin():
        hidden = metadata.rename(environment / "hidden")
        try:
            return with_plugin()
        finally:
            hidden.rename(metadata)

    loaded, alone, ratio = paired(with_plugin, without_plugin, 100)
    print(f"pytest: {loaded:.3f} s with the plugin, {alone:.3f} s without, {ratio - 1:+.1%} (target: under 2%)")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or pytest compiles every plugin afresh in each run.
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "environment"), Path(scratch, "project"))
