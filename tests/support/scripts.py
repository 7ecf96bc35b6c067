"""Running a user's program in a process of its own, for whatever would change the process that the tests are in."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from harness.public_data import ROOT


def with_test_helpers():
    """An environment in which a program can import `tests.support`."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))}


def run_script(*parts):
    """Run these pieces of source as one file. It must succeed, with no error from any thread."""
    Path("program.py").write_text("\n".join(map(dedent, parts)))
    ran = subprocess.run(
        [sys.executable, "program.py"], env=with_test_helpers(), capture_output=True, text=True, timeout=120
    )
    assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stdout + ran.stderr
    return ran.stdout
