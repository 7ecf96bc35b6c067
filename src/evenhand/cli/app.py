"""The `evenhand` command.

So that help is quick, a subcommand's module is imported only when it is used, and imports its job only inside the
function that runs it. What its options show of a job is in `core/defaults.py`.
"""

import io
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from evenhand.cli.garbage import collecting_seldom, skip_last_collection
from evenhand.core.advice import naming_flags
from evenhand.core.errors import EvenhandError, EvenhandWarning, Exit, unknown_name
from evenhand.core.text import printable

# name: (module in this package, which defines something of that name; summary)
COMMANDS = {
    "compare": ("compare", "Say whether a new version is better, and where it is worse."),
    "rank": ("rank", "Rank models by their answers, or by existing votes."),
    "score": ("score", "Score outputs against metrics or a rubric."),
    "grade": ("grade", "Grade conversations against a checklist."),
    "conversations": ("grade", "List the graded conversations, with each item's rate."),
    "explain": ("grade", "Show what earned a conversation its points."),
    "correct": ("grade", "Overrule a recorded fact, with a reason."),
    "forget": ("grade", "Delete a conversation's record for good."),
    "audit": ("audit", "Measure judges against people's labels."),
    "align": ("align", "Make a judge agree with people's labels, and prove it."),
    "sample": ("sample", "Draw a blind random sample for people to label."),
    "label": ("label", "Label such a sample in the browser."),
    "probe": ("probe", "Find what fools a judge, with no labels."),
    "estimate": ("ci", "Count what a test suite would cost, with no call."),
    "ci": ("ci", "Run a test suite, and compare it with the baseline."),
    "baseline": ("ci", "Save a run's scores as the baseline."),
    "report": ("report", "Write a run as HTML, Markdown, JSON or JUnit."),
    "runs": ("runs", "List or delete the recorded runs."),
    "cache": ("cache", "Look at or clear the stored replies."),
}
_PLAIN: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None, "pretty_exceptions_enable": False}


class _Group(TyperGroup):
    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):
            option.default = False  # To check a default of None, Typer would import pydantic.
        return option


class _LazyGroup(_Group):
    _listing = False

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self._listing = True
        super().format_help(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(unknown_name("command", cmd_name, COMMANDS))
        module, summary = COMMANDS[cmd_name]
        if self._listing:
            return TyperCommand(cmd_name, help=summary)
        found = getattr(import_module(f"evenhand.cli.{module}"), cmd_name)
        if isinstance(found, typer.Typer):
            group = typer.main.get_group(found)
            group.name = cmd_name
            return group
        single = typer.Typer(**_PLAIN)
        single.command(cmd_name, context_settings=getattr(found, "context_settings", None))(found)
        return typer.main.get_command(single)


def subcommands(help: str, alone: bool = False) -> typer.Typer:
    """With `alone`, the command also does something with no subcommand."""
    return typer.Typer(cls=_Group, help=help, no_args_is_help=not alone, **_PLAIN)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"evenhand {version('evenhand')}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN
)


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fair, repeatable, budgeted verdicts from language-model judges.

    \b
    Example:
      evenhand rank answers.csv --judge local

    \b
    Exit codes: 0 done, 1 a check failed or regressed,
    2 bad usage, settings or input, 3 inconclusive.
    """


def main() -> None:
    skip_last_collection()
    # Once numpy is imported, its idle threads would each spin for a tenth of a second. This is 2**20 cycles, not 2**28.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    format_others = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *rest: (
        f"Note: {printable(str(message))}\n" if category is EvenhandWarning else format_others(message, category, *rest)
    )
    try:
        with collecting_seldom(), naming_flags():
            app(_with_ray_address(sys.argv[1:]), prog_name="evenhand")
    except EvenhandError as error:
        from evenhand.cli.options import print_json
        from evenhand.report.terminal import note

        note(f"Error: {error}")
        if "--json" in sys.argv and error.exit_code is Exit.INCONCLUSIVE:
            print_json({"error": str(error)})
        sys.exit(error.exit_code)


def _with_ray_address(arguments: list[str]) -> list[str]:
    """Typer has no option whose value may be left out, so a bare `--ray` is given one."""
    following = [*arguments[1:], ""]
    return [
        "--ray=local"
        if argument == "--ray" and after not in ("auto", "local") and ":" not in after.split("=")[0]
        else argument
        for argument, after in zip(arguments, following, strict=False)
    ]
