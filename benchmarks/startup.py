"""What evenhand costs those who are not using it: `--help`, and the plugin in an unrelated pytest run.

Run: python -m benchmarks.startup     (it installs this checkout and pytest into a fresh environment)
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.common import ROOT


def paired(first, second, folder, rounds):
    """Each one's median seconds, and the median ratio, from runs in turn."""

    def seconds(command):
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        return time.perf_counter() - started

    pairs = [(seconds(first), seconds(second)) for _ in range(rounds + 2)][2:]
    return *map(median, zip(*pairs, strict=True)), median(one / other for one, other in pairs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        installed, removed, project = (Path(scratch, name) for name in ("installed", "removed", "project"))
        subprocess.run([sys.executable, "-m", "venv", installed], check=True)
        subprocess.run([installed / "bin/python", "-m", "pip", "install", "--quiet", ROOT, "pytest"], check=True)
        # The same packages in both, so that the plugin is the only difference.
        shutil.copytree(installed, removed, symlinks=True)
        subprocess.run([removed / "bin/python", "-m", "pip", "uninstall", "--quiet", "--yes", "evenhand"], check=True)
        project.mkdir()
        (project / "test_one.py").write_text("def test_one():\n    assert 1 + 1 == 2\n")

        ours, bare, ratio = paired(
            [installed / "bin/evenhand", "--help"], [installed / "bin/python", "-c", "pass"], project, 30
        )
        print(
            f"evenhand --help: {ours:.3f} s, {ratio:.1f} times bare Python's {bare:.3f} s (target: 5 times, or 0.25 s)"
        )
        loaded, alone, ratio = paired(
            *([each / "bin/python", "-m", "pytest"] for each in (installed, removed)), project, 100
        )
        print(f"pytest: {loaded:.3f} s with the plugin, {alone:.3f} s without, {ratio - 1:+.1%} (target: under 2%)")
