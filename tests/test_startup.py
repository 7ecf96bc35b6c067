"""What is imported, and when. The times themselves are in benchmarks/speed/startup.py."""

import subprocess
import sys
from pathlib import Path

import pytest

import evenhand
from evenhand import _lazy, _public
from evenhand.cli.app import COMMANDS
from evenhand.core import defaults
from evenhand.jobs.run_report.formats import FORMATS
from evenhand.jobs.trust.probe.probes import PROBES
from evenhand.judging.metrics.registry import BUILT_IN


def loaded_by(script):
    """The modules that a new process has after the script."""
    ran = subprocess.run([sys.executable, "-c", f"{script}\nimport sys; print(*sys.modules)"], capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    return set(ran.stdout.decode().splitlines()[-1].split())


def test_no_commands_help_imports_a_job_or_a_library():
    """If this fails, move the command's import into the function that uses it, or its default to core/defaults.py."""
    top_level = loaded_by("from evenhand.cli.app import app; app(['--help'], standalone_mode=False)")
    loaded = loaded_by(
        "from evenhand.cli.app import COMMANDS, app\n"
        "for name in COMMANDS: assert app([name, '--help'], standalone_mode=False) == 0"
    )
    assert {f"evenhand.cli.{module}" for module, _ in COMMANDS.values()} <= loaded
    light = {*sys.stdlib_module_names, "typer"} - {"asyncio", "sqlite3", "http", "multiprocessing"}
    more = {name for name in loaded - top_level if not name.startswith(("evenhand.cli.", "evenhand.core.", "_"))}
    assert sorted(name for name in more if name.partition(".")[0] not in light) == []


def test_help_lists_the_names_that_exist():
    assert tuple(BUILT_IN) == defaults.METRIC_NAMES
    assert tuple(FORMATS) == defaults.FORMAT_NAMES
    assert tuple(PROBES) == defaults.PROBE_NAMES


def test_one_judgment_imports_no_job_and_no_library_that_it_does_not_use():
    loaded = loaded_by("from evenhand import Rubric, score; assert score(Rubric('Polite?'), 'Hi', judge='gpt-4o')")
    assert not loaded & {
        "numpy",
        "scipy",
        "rich",
        "jinja2",
        "typer",
        "yaml",
        "chardet",
        "evenhand._public",
        "evenhand.jobs",
    }


@pytest.mark.parametrize("with_source", [True, False])
def test_the_package_gives_exactly_the_listed_names(monkeypatch, project, with_source):
    monkeypatch.setattr(_lazy, "_modules", _lazy._modules.__wrapped__)
    if not with_source:
        monkeypatch.setattr(_lazy, "files", lambda _: project)
    listed = {name: value for name, value in vars(_public).items() if name[0].isalpha()}
    assert {name: _lazy.attribute(name) for name in _lazy.attribute("__all__")} == listed
    assert dir(evenhand) == sorted(listed)
    assert not hasattr(evenhand, "scoore")


@pytest.mark.parametrize("option", [("--metric", "mine:note"), ("--metric", "exact_match", "--target", "mine:note")])
def test_a_file_that_a_users_module_leaves_open_is_flushed_at_exit(spawn, option):
    column = "input" if "--target" in option else "output"
    Path("rows.csv").write_text(f"{column},expected\nHello,Hello\n")
    Path("mine.py").write_text(
        f"log = open('log.txt', 'w')\ndef note({column}):\n    log.write({column})\n"
        f"    return {column if '--target' in option else 1}\n"
    )
    assert spawn("score", "rows.csv", *option).wait() == 0
    assert Path("log.txt").read_text() == "Hello"
