"""Defines the `evenhand` command, which finds and runs the subcommands.

So that help is quick, a subcommand's module is imported only when it is used, and imports its job only inside the
function that runs it. The defaults and names that its help shows are therefore in `core/defaults.py`.
"""

import io
import os
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from evenhand.cli.garbage import collecting_seldom, skip_last_collection
from evenhand.core.advice import naming_flags
from evenhand.core.errors import EvenhandError, EvenhandWarning, Exit, unknown_name
from evenhand.core.text import printable


class Subcommand(NamedTuple):
    """Where a subcommand is defined, and what the top-level help says of it.

    Attributes:
        module: The module of this package that has a function or a `Typer` with the subcommand's name.
        summary: Its line in the list of commands.
    """

    module: str
    summary: str


COMMANDS = {
    "init": Subcommand("init", "Write a suite with a toy bot, to start from."),
    "run": Subcommand("run", "Run a suite of cases against an agent, and gate on it."),
    "compare": Subcommand("compare", "Say whether a new version is better, and where it is worse."),
    "rank": Subcommand("rank", "Rank models by their answers, or by existing votes."),
    "score": Subcommand("score", "Score outputs against metrics or a rubric."),
    "why": Subcommand("why", "Find why a run's cases failed, and which causes have grown."),
    "grade": Subcommand("grade", "Grade conversations against a checklist."),
    "conversations": Subcommand("grade", "List the graded conversations, with each item's rate."),
    "explain": Subcommand("grade", "Show what earned a conversation its points."),
    "correct": Subcommand("grade", "Overrule a recorded fact, with a reason."),
    "forget": Subcommand("grade", "Delete a conversation's record for good."),
    "audit": Subcommand("audit", "Measure judges against people's labels."),
    "align": Subcommand("align", "Make a judge agree with people's labels, and prove it."),
    "sample": Subcommand("sample", "Draw a blind random sample for people to label."),
    "label": Subcommand("label", "Label such a sample in the browser."),
    "probe": Subcommand("probe", "Find what fools a judge, with no labels."),
    "estimate": Subcommand("ci", "Count what a test suite would cost, with no call."),
    "ci": Subcommand("ci", "Run a test suite, and compare it with the baseline."),
    "baseline": Subcommand("ci", "Save a run's scores as the baseline."),
    "report": Subcommand("report", "Write a run as HTML, Markdown, JSON or JUnit."),
    "history": Subcommand("history", "Follow the runs of one name, and catch drift."),
    "runs": Subcommand("runs", "List, export, import or delete the recorded runs."),
    "cache": Subcommand("cache", "Look at or clear the cached replies."),
}
_PLAIN_OUTPUT: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None, "pretty_exceptions_enable": False}


class _QuickGroup(TyperGroup):
    """A group of commands whose help option imports nothing."""

    def get_help_option(self, ctx: Any) -> Any:
        if option := super().get_help_option(ctx):
            option.default = False  # To check a default of None, Typer would import pydantic.
        return option


class _LazyGroup(_QuickGroup):
    """The top-level group, which imports only the subcommand that is run, and none to list them."""

    _listing = False

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self._listing = True
        super().format_help(ctx, formatter)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            ctx.fail(unknown_name("command", cmd_name, COMMANDS))
        subcommand = COMMANDS[cmd_name]
        if self._listing:
            return TyperCommand(cmd_name, help=subcommand.summary)
        definition = getattr(import_module(f"evenhand.cli.{subcommand.module}"), cmd_name)
        if isinstance(definition, typer.Typer):
            group = typer.main.get_group(definition)
            group.name = cmd_name
            return group
        single = typer.Typer(**_PLAIN_OUTPUT)
        single.command(cmd_name, context_settings=getattr(definition, "context_settings", None))(definition)
        return typer.main.get_command(single)


def subcommands(help: str, *, runs_alone: bool = False) -> typer.Typer:
    """Make a command that has subcommands. Given none, it shows its help, unless it `runs_alone`."""
    return typer.Typer(cls=_QuickGroup, help=help, no_args_is_help=not runs_alone, **_PLAIN_OUTPUT)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"evenhand {version('evenhand')}")
        raise typer.Exit


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}, **_PLAIN_OUTPUT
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
    """Run the command line. An error of evenhand's is printed with no traceback, and sets the exit code."""
    _prepare_process()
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


def _prepare_process() -> None:
    """Make the changes to the whole process that only the command line may make."""
    skip_last_collection()
    # Once numpy is imported, its idle threads would each spin for a tenth of a second. This is 2**20 cycles, not 2**28.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")

    format_other_warning = warnings.formatwarning

    def format_warning(message: Warning | str, category: type[Warning], *location: Any) -> str:
        if category is EvenhandWarning:
            return f"Note: {printable(str(message))}\n"
        return format_other_warning(message, category, *location)

    warnings.formatwarning = format_warning  # type: ignore[assignment]


def _with_ray_address(arguments: list[str]) -> list[str]:
    """Return the arguments with a bare `--ray` as `--ray=local`, as Typer has no option whose value may be left out."""
    completed = []
    for argument, following in zip(arguments, [*arguments[1:], ""], strict=False):
        address_follows = following in ("auto", "local") or ":" in following.partition("=")[0]
        completed.append("--ray=local" if argument == "--ray" and not address_follows else argument)
    return completed
