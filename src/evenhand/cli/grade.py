"""`evenhand grade`, `conversations`, `explain`, `correct` and `forget`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from evenhand.cli.command_run import command_run
from evenhand.cli.judge_options import JudgeOptions
from evenhand.cli.options import By, Json, Profile, ReadingOptions, Seed, parse_where, print_json, with_options
from evenhand.core.errors import Exit, InputError
from evenhand.core.text import counted

if TYPE_CHECKING:
    from evenhand.jobs.grade.cohort import Grades

Id = Annotated[str, typer.Argument(metavar="ID", help="The conversation's id.")]


@with_options
def grade(
    reading: ReadingOptions,
    options: JudgeOptions,
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Rows with messages, and optionally id.")],
    checklist: Annotated[Path, typer.Option(metavar="FILE", help="YAML, TOML, JSON or a table of items.")],
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="per_turn or single_prompt. [default: as last time, or per_turn]")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the grades as .csv, .tsv, .json or .jsonl.")
    ] = None,
    by: By = None,
    id_prefix: Annotated[str, typer.Option(metavar="TEXT", help="Keeps these ids apart from other files'.")] = "",
    seed: Seed = 0,
) -> None:
    """Grade conversations against a checklist. A rerun gives the same grades, with no call.

    \b
    Example:
      evenhand grade calls.jsonl --checklist checklist.yaml --judge local
    """
    from evenhand.data.files import check_writable
    from evenhand.jobs.grade.job import grade_file
    from evenhand.jobs.grade.progress import GradingMethod
    from evenhand.judging.checklists.checklist import Checklist
    from evenhand.report.terminal import note

    chosen = cast(GradingMethod | None, method and method.replace("-", "_"))
    if options.batch:
        raise InputError("--batch does not work with grade: each call depends on the facts found before it.")
    if output:
        check_writable(output, inputs=[*files, checklist, *options.files])
    loaded = Checklist.load(checklist)
    with command_run(options, "grade", files, output=output) as command:
        grades = command.run_job(
            grade_file,
            files,
            loaded,
            options.resolve_judge(),
            method=chosen,
            by=by,
            id_prefix=id_prefix,
            seed=seed,
            **reading.keywords,
        )
        if output and grades.coverage:  # A run that graded nothing must not wipe an earlier export.
            _write(output, grades)
        if not options.json:
            note(f"To see what earned the points: evenhand explain {shlex.quote(grades.cases[0].id)}")
        command.finish(grades, results=grades.results())


def conversations(
    where: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Keep only those with this metadata. Repeatable.")
    ] = None,
    by: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Figures for each of its values.")] = None,
    output: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the grades as .csv, .tsv, .json or .jsonl, or a report as .html."),
    ] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """List the conversations on record with their last grades, and how often each item was covered. No call is made.

    \b
    Example:
      evenhand conversations --where cohort=spring --by team --output cohort.html
    """
    from evenhand.core.settings import load_settings
    from evenhand.data.files import check_writable
    from evenhand.data.files.atomic import atomic_write
    from evenhand.jobs.grade import history
    from evenhand.jobs.grade.cohort import stored_grades
    from evenhand.report.sections import Document
    from evenhand.report.terminal import show
    from evenhand.store.images import image_finder

    page = output is not None and output.suffix.lower() in (".html", ".htm")
    if output and not page:
        check_writable(output)
    with history.readable_store(None, load_settings(profile)) as store:
        grades = stored_grades(store, parse_where(where), by)
    if output and page:
        from evenhand.report.html import to_html  # Jinja is slow to import.

        images = image_finder(store.database)
        document = Document("evenhand conversations", grades.conclusion, {}, [grades.section()], "", images)
        with atomic_write(output) as file:
            file.writelines(to_html(document))
    elif output and grades.cases:
        _write(output, grades)
    if json:
        print_json(grades.to_dict() | {"results": grades.results()})
    else:
        show(grades.section())


def _write(output: Path, grades: "Grades") -> None:
    from evenhand.data.files import write_rows
    from evenhand.data.files.writing import holds_objects

    write_rows(output, grades.results() if holds_objects(output) else grades.to_rows())


def explain(
    id: Id,
    revision: Annotated[int | None, typer.Option(metavar="N", help="An earlier grade. [default: the last]")] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Show each item's points, and the turn and quote that earned them or that none did.

    \b
    Example:
      evenhand explain call-17
    """
    _explain(id, revision, profile, json)


def correct(
    id: Id,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="An item's id, or a judged dimension.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept with the grade.")],
    covered: Annotated[bool | None, typer.Option("--covered/--not-covered", help="What really happened.")] = None,
    points: Annotated[int | None, typer.Option(metavar="N", help="For a judged dimension.")] = None,
    turn: Annotated[int | None, typer.Option(metavar="N", help="The turn that shows it.")] = None,
    quote: Annotated[str, typer.Option(metavar="TEXT", help="The words that show it.")] = "",
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decided.")] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Overrule a recorded fact, and issue a new revision of the grade. The old fact and grade are kept.

    \b
    Examples:
      evenhand correct call-17 budget --covered --turn 3 --reason "Asked it indirectly"
      evenhand correct call-17 technique --points 15 --reason "On appeal"
    """
    from evenhand.jobs.grade.tracking import reopen
    from evenhand.llm.gateway import run

    if (covered is None) == (points is None):
        raise InputError("Give --covered or --not-covered for an item, or --points for a judged dimension.")
    with run(profile=profile, offline=True):
        chat = reopen(id)
        chat.correct(item, bool(covered) if points is None else points, reason, turn=turn, quote=quote, by=by)
        _explain(id, chat.tally().revision, profile, json)


def forget(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The conversations' ids.")],
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Delete conversations for good: their messages, facts, grades, cached replies and part in any grading run.

    \b
    Example:
      evenhand forget call-17
    """
    from evenhand.jobs.grade.forgetting import forget_conversation
    from evenhand.llm.gateway import run
    from evenhand.report.terminal import say

    with run(profile=profile, offline=True):
        forget_conversation(*ids)
    if json:
        print_json({"forgotten": ids})
    else:
        say(f"Deleted {counted(len(set(ids)), 'conversation')}. Files that you exported are not touched.")
        say("If another job, such as `score`, read the same text, use `evenhand runs delete` and `cache clear` too.")


def _explain(id: str, revision: int | None, profile: str | None, json: bool) -> None:
    from evenhand.core.settings import load_settings
    from evenhand.jobs.grade import history
    from evenhand.report.terminal import show

    with history.readable_store(id, load_settings(profile)) as store:
        if (found := history.explain(store, id, revision)) is None:
            raise history.not_on_record(store, id)
    if json:
        print_json(found.to_dict())
    else:
        show(found.section())
    if found.grade.error:
        raise typer.Exit(Exit.INCONCLUSIVE)
