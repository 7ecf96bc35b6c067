"""Runs the job of a command that judges: opens its run, shows its progress, prints its result and exits."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, TypeVar

import typer

from evenhand.cli.estimates import show_estimate
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import print_json
from evenhand.core.errors import EvenhandError, Exit
from evenhand.core.notes import collecting_notes

if TYPE_CHECKING:
    from evenhand.jobs.evaluation import Evaluation
    from evenhand.llm.gateway import Run

P = ParamSpec("P")
T = TypeVar("T")


class _Finished(Exception):
    """Leaves the block of `command_run` once the result is printed, so that the run is recorded as done."""


@dataclass
class CommandRun:
    """The run of one command, which calls `run_job` and then `finish`."""

    options: JudgeOptions
    run: "Run"
    exit_code: Exit = field(default=Exit.DONE, init=False)

    def run_job(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call a blocking job under a progress bar, and return its result.

        With --batch the job is called twice, the first time to collect its requests. A dry run does not return: it
        prints its estimate and ends the command.
        """
        from evenhand.llm.gateway.batches import prefetch
        from evenhand.report.progress import progress_bar
        from evenhand.report.terminal import note

        with redirect_stdout(sys.stderr):  # What a user's function prints must not spoil --json.
            if self.options.batch:
                prefetch(self.run, lambda: job(*args, **kwargs), note)
            with progress_bar(self.run.progress, self.run.spend):
                result = job(*args, **kwargs)
        if self.run.estimate is not None:
            estimate = self.run.estimate.to_dict()
            self._print_and_end(estimate, lambda: show_estimate(estimate, self.run.settings.budget), Exit.DONE)
        return result

    def finish(self, evaluation: "Evaluation", **extra_json: Any) -> NoReturn:
        """Print the result, for people or as JSON with any extra keys, and end the command with its exit code."""
        from evenhand.report.terminal import note, show

        for shortfall in evaluation.shortfalls:
            if self.options.json or shortfall not in evaluation.conclusion:
                note(shortfall)
        data = extra_json | evaluation.to_dict() | {"run_id": self.run.id}
        self._print_and_end(data, lambda: show(evaluation.section()), exit_code(evaluation))

    def _print_and_end(self, data: Mapping[str, Any], show_to_people: Callable[[], None], code: Exit) -> NoReturn:
        from evenhand.report.terminal import note, say

        why_halted = self.run.halted()
        usage = self.run.usage
        with suppress(BrokenPipeError, SystemExit):  # Rich exits on a closed pipe, but `| head` must not fail a run.
            if self.options.json:
                print_json({**data, "usage": usage.to_dict()})
            else:
                show_to_people()
                if not self.run.dry_run and (usage.calls or usage.cached):
                    say(f"{usage}.", "dim")
        if why_halted:
            note(f"Stopped early. {why_halted}")
        self.exit_code = Exit.INCONCLUSIVE if why_halted and code is Exit.DONE else code
        raise _Finished


@contextmanager
def command_run(
    options: JudgeOptions, kind: str, files: Sequence[Path], *, has_targets: bool = False, output: Path | None = None
) -> Iterator[CommandRun]:
    """Open the run of the command `kind` on some files. When the block ends, the command exits.

    `output` is the file that the block is to write.
    """
    from evenhand.core.settings import load_settings
    from evenhand.llm.gateway import Run
    from evenhand.llm.gateway.current import enter_run
    from evenhand.llm.gateway.estimate import Estimate
    from evenhand.report.terminal import note

    settings = load_settings(options.profile, **options.settings)
    title = " ".join(map(str, files))
    estimate = Estimate() if options.dry_run else None
    run = Run(settings, kind, title, name=options.name, estimate=estimate, fail_fast=True)
    command = CommandRun(options, run)
    with (
        _sigterm_as_ctrl_c() if has_targets else nullcontext(),
        _json_if_stopped(command),
        _told_if_unwritten(None if options.dry_run else output),
        enter_run(run, ray=options.ray),
    ):
        try:
            yield command
        except _Finished:
            pass
        except KeyboardInterrupt:
            note(_interrupted_message(run, has_targets))
            raise
    raise typer.Exit(command.exit_code)


@contextmanager
def _told_if_unwritten(output: Path | None) -> Iterator[None]:
    """Say so if the block does not write its file, or an earlier run's would be taken for this one's."""
    from evenhand.report.terminal import note

    if output is None or (output.exists() and not output.is_file()):  # A pipe keeps nothing.
        yield
        return
    earlier = _version_of(output)
    sentence = f"{output} was not written{', so it is still the earlier file' if earlier else ''}."
    try:
        yield
    except EvenhandError as error:
        if _version_of(output) == earlier and (earlier or error.exit_code is Exit.INCONCLUSIVE):
            error.args = (f"{error}\n{sentence}",)
        raise
    if _version_of(output) == earlier:
        note(sentence)


class _Terminated(KeyboardInterrupt):
    """SIGTERM, with which CI cancels a job."""


@contextmanager
def _sigterm_as_ctrl_c() -> Iterator[None]:
    """Let a command that is told to end store what its targets have sent so far."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    pid = os.getpid()

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if os.getpid() != pid:  # A fork inherits the handler.
            signal.raise_signal(signal.SIGTERM)
        raise _Terminated

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except _Terminated:
        raise typer.Exit(128 + signal.SIGTERM) from None
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _version_of(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


@contextmanager
def _json_if_stopped(command: CommandRun) -> Iterator[None]:
    """Under --json, give a job that an outage stops the keys that any other has."""
    from evenhand.report.terminal import note

    with collecting_notes() as notes:
        try:
            yield
        except EvenhandError as error:
            if not command.options.json or error.exit_code is not Exit.INCONCLUSIVE:
                raise
            note(f"Error: {error}")
            result = {"conclusion": f"Inconclusive: {error}", "conclusive": False, "coverage": 0.0, "notes": notes}
            print_json(result | {"error": str(error), "usage": command.run.usage.to_dict(), "run_id": command.run.id})
            raise typer.Exit(error.exit_code) from None


def _interrupted_message(run: "Run", has_targets: bool) -> str:
    message = "Interrupted."
    if has_targets:
        message += " Outputs so far are stored: the same command with --resume goes on from there."
    elif run.cache:
        message += " Replies so far are cached: the same command goes on from there."
    if run.flights:
        message += " Waiting for calls in flight; Ctrl-C again to leave them."
    return message


def exit_code(evaluation: "Evaluation") -> Exit:
    """Return a result's exit code. A bar that is proved to be missed outweighs whatever else is in doubt."""
    if evaluation.shortfalls:
        return Exit.FAILED
    return Exit.DONE if evaluation.conclusive else Exit.INCONCLUSIVE
