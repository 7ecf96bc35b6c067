"""`evenhand estimate`, `ci` and `baseline`: the commands around a pytest suite."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.cli.app import subcommands
from evenhand.cli.estimates import show_estimate
from evenhand.cli.options import BaselinePath, Json, Profile, RunId, print_json, with_options
from evenhand.cli.session import Judging
from evenhand.config.settings import load_settings
from evenhand.core.errors import Exit, InputError
from evenhand.core.text import counted, dollars
from evenhand.display.terminal import note, say, show
from evenhand.gateway.runs import new_run_id
from evenhand.report import baseline as baselines
from evenhand.report.changes import Changes
from evenhand.report.content import Report
from evenhand.report.stored import StoredRun, recorded_runs

PytestArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[PATH]...", help="Paths, and any options for pytest such as -n 4.")
]

PYTEST_FAILED = 1


@partial(with_options, without=("batch", "ray", "dry_run"))
def estimate(options: Judging, arguments: PytestArguments = None) -> None:
    """Count what a test suite would cost. No judge is called, but the tests' own code does run.

    \b
    Example:
      evenhand estimate tests/
    """
    _estimate(options, arguments or [])


def _estimate(options: Judging, arguments: list[str]) -> None:
    settings = load_settings(options.profile, **options.settings)
    note("Running the tests to count their calls. No judge is called, but the tests' own code does run.")
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "estimate.json")
        one_process = ["-n0"] if find_spec("xdist") else []
        command = _pytest(options, [*arguments, "--maxfail=0", *one_process], {"estimate": str(result)})
        # Offline, so that not even a program that a test starts can spend.
        ran = subprocess.run(
            command, env=os.environ | {"EVENHAND_OFFLINE": "true"}, capture_output=True, text=True, errors="replace"
        )
        if ran.returncode > PYTEST_FAILED or not result.exists():
            raise InputError(f"pytest could not run the tests:\n{(ran.stdout + ran.stderr).strip()[-4000:]}")
        found = json.loads(result.read_text())
    found["per_test"] = found["expected"] and found["expected"] / max(1, found["tests"])
    if found["failed_tests"]:
        note(f"{counted(found['failed_tests'], 'test')} failed, and calls after a failure are not counted.")
    if options.json:
        print_json(found)
    else:
        say(f"{counted(found['tests'], 'test')}, at {dollars(found['per_test'])} each on average.\n")
        show_estimate(found, settings.budget)


@partial(with_options, without=("batch", "ray"))
def ci(
    options: Judging,
    arguments: PytestArguments = None,
    fail_on_regression: Annotated[bool, typer.Option("--fail-on-regression", help="Gate on the baseline.")] = False,
    baseline: BaselinePath = None,
) -> None:
    """Run a test suite, and compare it with the baseline.

    \b
    Example:
      evenhand ci tests/ --budget 10 --fail-on-regression
    """
    if options.dry_run:
        return _estimate(options, arguments or [])
    settings = load_settings(options.profile, **options.settings)
    path = baseline or baselines.default_path()
    old = baselines.load(path) if fail_on_regression or baseline or path.exists() else None

    run_id = new_run_id()
    command = _pytest(options, arguments or [], {"run": run_id}, records_dir=str(settings.records_dir))
    with subprocess.Popen(command, stdout=sys.stderr if options.json else None) as process:
        status = process.wait()
    if status > PYTEST_FAILED:
        raise InputError(f"pytest could not run the tests (its exit code was {status}).")

    with recorded_runs(settings) as runs:
        if not runs.has(run_id):
            raise InputError(f"pytest ended with code {status} before it recorded anything.")
    run = StoredRun.load(settings, run_id)
    changes = None if old is None else Changes.between(old, run, settings.min_effect)
    if options.json:
        print_json(Report(run, changes).to_dict())
    elif changes:
        say()
        show(changes.section())
    raise typer.Exit(_exit_code(run, status, changes if fail_on_regression else None))


def _exit_code(run: StoredRun, pytest_status: int, gate: Changes | None) -> Exit:
    if run.checks is None or run.checks.suite is None:
        return Exit.INCONCLUSIVE
    counts = run.checks.suite.counts
    # pytest can also fail for a reason of its own, such as a coverage plugin's floor.
    tests_failed = counts.get("failed") or (pytest_status and not counts.get("unjudged"))
    if tests_failed or (gate and gate.verdict == "regressed"):
        return Exit.FAILED
    if pytest_status or not run.conclusive or (gate and gate.verdict == "inconclusive"):
        note("Inconclusive." if run.conclusive else f"Inconclusive: {run.scored} scored.")
        return Exit.INCONCLUSIVE
    return Exit.DONE


def _pytest(options: Judging, arguments: list[str], job: dict[str, str], **settings: Any) -> list[str]:
    if not find_spec("pytest"):
        raise InputError("pytest is not installed. Run: pip install pytest")
    if options.judge:
        settings["judge_model"] = options.judge[0]
    if options.strategy or len(options.judge or []) > 1:
        panel = {"judges": options.judge or [], "strategy": options.strategy}
        settings |= {"judge_model": "--judge", "judges": {"--judge": panel}}
    whole = job | {"profile": options.profile, "settings": options.settings | settings}
    return [sys.executable, "-m", "pytest", f"--evenhand-job={json.dumps(whole)}", *arguments]


for _command in (estimate, ci):
    _command.context_settings = {"ignore_unknown_options": True}  # type: ignore[attr-defined]

baseline = subcommands("The scores that `evenhand ci` compares with.\n\n\b\nExample:\n  evenhand baseline save")


@baseline.command()
def save(run: RunId = None, baseline: BaselinePath = None, profile: Profile = None, json: Json = False) -> None:
    """Save a run's scores as the baseline, to commit with the code.

    \b
    Example:
      pytest && evenhand baseline save
    """
    stored = StoredRun.load(load_settings(profile), run)
    path = baseline or baselines.default_path()
    count = baselines.save(stored, path)
    if json:
        print_json({"path": str(path), "run": stored.info.id, "checks": count})
    else:
        say(f"Saved {counted(count, 'check')} from the run {stored.info.id} to {path}.")
