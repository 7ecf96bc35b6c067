"""Defines `evenhand estimate`, `ci` and `baseline`, which are the commands around a pytest suite."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from evenhand.cli.app import subcommands
from evenhand.cli.estimates import show_estimate
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import BaselinePath, GateBy, Json, MaxDrop, Profile, RunId, print_json, with_options
from evenhand.core.errors import Exit, InputError, SettingsError
from evenhand.core.json_output import to_json_data
from evenhand.core.text import counted, dollars

if TYPE_CHECKING:
    from evenhand.core.settings import Settings
    from evenhand.jobs.gate.changes import BaselineChanges
    from evenhand.jobs.stored_runs import StoredRun

PytestArguments = Annotated[
    list[str] | None, typer.Argument(metavar="[PATH]...", help="Paths, and any options for pytest such as -n 4.")
]

NOT_GATED = "Without --fail-on-regression, this does not fail the run."
PYTEST_FAILED = 1
"""pytest's exit code when tests failed. A higher code means that it could not run them."""


@partial(with_options, without=("batch", "ray", "dry_run", "name"))
def estimate(options: JudgeOptions, arguments: PytestArguments = None) -> None:
    """Count what a test suite would cost. No judge is called, but the tests' own code does run.

    \b
    Example:
      evenhand estimate tests/
    """
    _estimate(options, arguments or [])


def _estimate(options: JudgeOptions, arguments: list[str]) -> None:
    from evenhand.core.settings import load_settings
    from evenhand.report.terminal import note, say

    settings = load_settings(options.profile, **options.settings)
    note("Running the tests to count their calls. No judge is called, but the tests' own code does run.")
    totals = _count_calls(options, arguments)
    expected_cost = totals["expected"]  # It is None if a price is unknown.
    totals["per_test"] = expected_cost / max(1, totals["tests"]) if expected_cost else expected_cost
    if totals["failed_tests"]:
        note(f"{counted(totals['failed_tests'], 'test')} failed, and calls after a failure are not counted.")
    if options.json:
        print_json(totals)
    else:
        say(f"{counted(totals['tests'], 'test')}, at {dollars(totals['per_test'])} each on average.\n")
        show_estimate(totals, settings.budget)


def _count_calls(options: JudgeOptions, arguments: list[str]) -> dict[str, Any]:
    """Run the whole suite as a dry run in one process, and return the estimate that the plugin writes."""
    with tempfile.TemporaryDirectory() as folder:
        estimate_path = Path(folder, "estimate.json")
        command = _pytest_command(options, [*arguments, "--maxfail=0"], {"estimate": str(estimate_path)})
        # It runs offline, so that not even a program that a test starts can spend.
        process = subprocess.run(
            command, env=os.environ | {"EVENHAND_OFFLINE": "true"}, capture_output=True, text=True, errors="replace"
        )
        if process.returncode > PYTEST_FAILED or not estimate_path.exists():
            raise InputError(f"pytest could not run the tests:\n{(process.stdout + process.stderr).strip()[-4000:]}")
        totals: dict[str, Any] = json.loads(estimate_path.read_text())
    return totals


@partial(with_options, without=("batch", "ray"))
def ci(
    options: JudgeOptions,
    arguments: PytestArguments = None,
    fail_on_regression: Annotated[bool, typer.Option("--fail-on-regression", help="Gate on the baseline.")] = False,
    fail_on: Annotated[
        Literal["any", "new"], typer.Option(help="With new, gate on the baseline and let its failed tests fail.")
    ] = "any",
    max_drop: MaxDrop = None,
    by: GateBy = None,
    baseline: BaselinePath = None,
) -> None:
    """Run a test suite, and compare it with the baseline.

    \b
    Examples:
      evenhand ci tests/ --budget 10 --fail-on-regression
      evenhand ci tests/ --fail-on new --by category
    """
    from evenhand.core.settings import load_settings
    from evenhand.evidence.gating import validate_max_drop
    from evenhand.jobs.gate.baseline import default_path
    from evenhand.jobs.gate.uses import BaselineUse
    from evenhand.jobs.gate.wording import gate_section
    from evenhand.jobs.listing import conclude_checks
    from evenhand.jobs.run_report.content import Report
    from evenhand.jobs.stored_runs import StoredRun, recorded_runs
    from evenhand.llm.gateway.runs import new_run_id
    from evenhand.report.terminal import say, show
    from evenhand.store.names import clean_name

    validate_max_drop(max_drop)
    if options.dry_run:
        return _estimate(options, arguments or [])
    settings = load_settings(options.profile, **options.settings)
    path = baseline or default_path()
    use, saved = BaselineUse.of(path)
    gated = fail_on_regression or fail_on == "new" or max_drop is not None
    needs_verdict = gated or baseline is not None

    run_id = new_run_id()
    name = None if options.name is None else clean_name(options.name)
    job = {"run": run_id, "name": name, "by": by or [], "max_drop": max_drop, "only_new": fail_on == "new"}
    command = _pytest_command(options, arguments or [], job, records_dir=str(settings.records_dir))
    with subprocess.Popen(command, stdout=sys.stderr if options.json else None) as process:
        status = process.wait()
    if status > PYTEST_FAILED:
        raise InputError(f"pytest could not run the tests (its exit code was {status}).")

    with recorded_runs(settings) as runs:
        if not runs.has(run_id):
            raise InputError(f"pytest ended with code {status} before it recorded anything.")
    run = StoredRun.load(settings, run_id)
    if run.suite and run.suite.bad_settings:
        replace(use, undecided="the settings were bad").add_to(run.info, settings)
        raise SettingsError(run.suite.bad_settings)
    report = Report.of_tests(run, use, saved, settings, needs_verdict=needs_verdict)
    conclude_checks(settings, run_id, report.conclusion)
    if options.json:
        print_json(report.to_dict())
    elif report.changes:
        say()
        section = gate_section(report.changes)
        if not gated and report.changes.verdict in ("regressed", "inconclusive"):
            section = replace(section, headline=f"{section.headline} {NOT_GATED}")
        show(section)
    elif by and report.run.checks is not None:
        say()
        show(report.run.checks.section())
    if saved is None and needs_verdict:
        save_command = _save_command(run_id, baseline, options.profile)
        raise InputError(f"There is no baseline at {path}. To make this run the baseline: {save_command}")
    gate = report.changes if gated else None
    raise typer.Exit(_exit_code(report.run, pytest_status=status, gate=gate, only_new=fail_on == "new"))


def _save_command(run_id: str, baseline: Path | None, profile: str | None) -> str:
    from evenhand.store.run_files import SUFFIX

    command = ["evenhand", "baseline", "save", run_id]
    if baseline and baseline.suffix == SUFFIX:
        command = ["evenhand", "runs", "export", run_id, str(baseline)]
    elif baseline:
        command.append(f"--baseline={baseline}")
    if profile:
        command.append(f"--profile={profile}")
    return shlex.join(command)


def _exit_code(run: "StoredRun", *, pytest_status: int, gate: "BaselineChanges | None", only_new: bool) -> Exit:
    """Return the exit code of `ci`, and end the log with the reason for any but 0.

    With `only_new`, a test that also failed in the baseline does not fail the run.
    """
    from evenhand.jobs.gate.wording import gate_conclusion, what_fell
    from evenhand.report.terminal import note

    if run.suite is None:
        note("Inconclusive: pytest did not reach its end.")
        return Exit.INCONCLUSIVE
    failures = run.suite.failures
    unjudged = run.suite.unjudged
    # pytest can also fail for a reason of its own, such as a coverage plugin's floor. With `only_new`, the plugin
    # keeps the tests out of its exit code, unless they stopped the run.
    may_be_the_tests = (failures or unjudged) and (run.suite.stopped_early or not only_new)
    unexplained = pytest_status and not may_be_the_tests
    if gate and only_new and failures:
        note(gate.failures)
        failures = gate.newly_failing_tests
    causes = [what_fell(gate)] if gate and gate.verdict == "regressed" else []
    if failures:
        causes.append(f"{counted(len(failures), 'test')} newly failed" if gate and only_new else run.suite.tally)
    if unexplained:
        causes.append("pytest itself or one of its plugins failed the run")
    if causes:
        note(f"Failed: {'; '.join(causes)}.")
        return Exit.FAILED
    if unjudged or not run.conclusive:
        note(f"Inconclusive: {run.scored} scored.")
        return Exit.INCONCLUSIVE
    if gate and gate.verdict == "inconclusive":
        if run.suite.failures:  # The line on them came after the verdict.
            note(gate_conclusion(gate))
        return Exit.INCONCLUSIVE
    return Exit.DONE


def _pytest_command(options: JudgeOptions, arguments: list[str], job: dict[str, Any], **settings: Any) -> list[str]:
    """Return the command that runs pytest, and that hands the plugin its `job` and the settings to override."""
    if not find_spec("pytest"):
        raise InputError("pytest is not installed. Run: pip install pytest")
    if options.judge:
        settings["judge_model"] = options.judge[0]
    if options.strategy or len(options.judge or []) > 1:
        panel = {"judges": options.judge or [], "strategy": options.strategy}
        settings |= {"judge_model": "--judge", "judges": {"--judge": panel}}
    for_plugin = job | {"profile": options.profile, "settings": options.settings | settings}
    own_options = ["-p", "evenhand.cli.pytest_hooks", f"--evenhand-job={json.dumps(for_plugin)}"]
    return [sys.executable, "-m", "pytest", *own_options, *arguments]


# Options that evenhand does not know are passed on to pytest.
for _command in (estimate, ci):
    _command.context_settings = {"ignore_unknown_options": True}  # type: ignore[attr-defined]

baseline = subcommands("The scores that `evenhand ci` compares with.\n\n\b\nExample:\n  evenhand baseline save")


@baseline.command()
def save(
    run: RunId = None,
    baseline: BaselinePath = None,
    prune: Annotated[bool, typer.Option("--prune", help="Also remove the checks that the run no longer has.")] = False,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Save a run's scores in the baseline, to commit with the code. Checks that did not run keep their scores.

    \b
    Example:
      pytest && evenhand baseline save
    """
    from evenhand.core.settings import load_settings
    from evenhand.jobs.gate.saving import save_baseline
    from evenhand.jobs.stored_runs import StoredRun
    from evenhand.jobs.suite.baselines import path_for_saving
    from evenhand.report.terminal import say

    settings = load_settings(profile)
    stored = StoredRun.load(settings, run)
    path = baseline or path_for_saving(stored, settings)
    regression = _regression(stored, path, settings)
    saved = save_baseline(stored, path, prune=prune)
    if json:
        print_json({"path": str(path), "run": stored.info.id, "regression": regression} | to_json_data(saved))
    else:
        say(f"Saved {counted(saved.checks, 'check')} from the run {stored.info.id} to {path}. {saved.others}".strip())
        if regression:
            say(f"This accepts a regression from the earlier baseline: {regression}.")


def _regression(run: "StoredRun", path: Path, settings: "Settings") -> str | None:
    """Return a clause on what fell, if the run has regressed from the baseline at `path`."""
    from evenhand.jobs.gate.baseline import load_baseline
    from evenhand.jobs.gate.wording import what_fell
    from evenhand.jobs.run_report.baselines import compare_with

    with suppress(InputError):  # There may be no baseline yet, and saving says what is wrong with a damaged one.
        changes = compare_with(load_baseline(path), run, settings)
        if changes.verdict == "regressed":
            return what_fell(changes)
    return None
