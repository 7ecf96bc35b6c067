"""`evenhand grade`, `explain`, `correct` and `forget`."""

import shlex
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from evenhand.cli.session import Json, Judging, Profile, judging
from evenhand.cli.terminal import print_json, say, show_table
from evenhand.conversation.checklist import Checklist
from evenhand.conversation.history import forget_conversation, load_conversation, not_on_record
from evenhand.conversation.job import Grades, grade_file
from evenhand.conversation.standing import Method
from evenhand.conversation.tracking import reopen
from evenhand.core.errors import Exit, InputError
from evenhand.core.text import counted, shorten
from evenhand.core.usage import Usage
from evenhand.datasets import check_writable, write_rows
from evenhand.gateway import run

SHOWN = 30
Id = Annotated[str, typer.Argument(metavar="ID", help="The conversation's id.")]


@judging
def grade(
    options: Judging,
    file: Annotated[Path, typer.Argument(help="Rows with id and messages.")],
    checklist: Annotated[Path, typer.Option(metavar="FILE", help="YAML, TOML, JSON or a table of items.")],
    method: Annotated[
        str | None, typer.Option(metavar="NAME", help="per_turn or single_prompt. [default: as last time, or per_turn]")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the grades as .csv or .json.")] = None,
) -> None:
    """Grade conversations against a checklist. A rerun gives the same grades, with no call.

    \b
    Example:
      evenhand grade calls.jsonl --checklist checklist.yaml --judge local
    """
    chosen = cast(Method | None, method and method.replace("-", "_"))
    if options.batch:
        raise InputError("--batch does not work with grade: each call depends on the facts found before it.")
    if output:
        check_writable(output, inputs=[file, checklist])
    loaded = Checklist.load(checklist)
    with options.session("grade", file) as session:
        judge = session.judge()
        grades = session.work(lambda: grade_file(file, loaded, judge, method=chosen))
        results = [each.to_dict() for each in grades]
        if output:
            write_rows(output, results if "json" in output.suffix.lower() else grades.to_rows())
        code = Exit.DONE if grades.conclusive else Exit.INCONCLUSIVE
        session.finish({"results": results} | grades.summary(), lambda: _show_grades(grades), code)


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
    with run(profile=profile, offline=True):
        _explain(id, revision, json)


def correct(
    id: Id,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")],
    covered: Annotated[bool, typer.Option("--covered/--not-covered", help="What really happened.")],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. It is kept with the grade.")],
    turn: Annotated[int | None, typer.Option(metavar="N", help="The turn that shows it.")] = None,
    quote: Annotated[str, typer.Option(metavar="TEXT", help="The words that show it.")] = "",
    by: Annotated[str | None, typer.Option(metavar="NAME", help="Who decided.")] = None,
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Overrule a recorded fact, and issue a new revision of the grade. The old fact and grade are kept.

    \b
    Example:
      evenhand correct call-17 budget --covered --turn 3 --reason "Asked it indirectly"
    """
    with run(profile=profile, offline=True):
        chat = reopen(id)
        chat.correct(item, covered, reason, turn=turn, quote=quote, by=by)
        _explain(id, chat.tally().revision, json)


def forget(
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The conversations' ids.")],
    profile: Profile = None,
    json: Json = False,
) -> None:
    """Delete conversations for good: their messages, facts, grades and cached replies.

    \b
    Example:
      evenhand forget call-17
    """
    with run(profile=profile, offline=True):
        forget_conversation(*ids)
    if json:
        print_json({"forgotten": ids, "usage": Usage().to_dict()})
    else:
        say(f"Deleted {counted(len(set(ids)), 'conversation')}. Files that you exported are not touched.")


def _show_grades(grades: Grades) -> None:
    shown = grades.results[:SHOWN]
    checklist = shown[0].checklist
    rows: list[list[object]] = []
    for each in shown:
        points = map(_points, (each.total, *each.dimensions.values()))
        items = f"{len(each.covered)} of {len(checklist.items)}"
        rows.append([shorten(each.id, 40), *points, items, each.method, each.revision or "-"])
    show_table(["Conversation", "Total", *checklist.points, "Items", "Method", "Revision"], rows)
    if len(grades.results) > SHOWN:
        say(f"And {len(grades.results) - SHOWN:,} more: --output writes them all.")
    say()
    say(grades.conclusion, "bold")
    if judges := {judge for each in grades for judge in each.judges}:
        say(f"Judged by {', '.join(sorted(judges))}.")
    if incomplete := [each for each in grades if not each.complete]:
        for each in incomplete[:3]:
            say(f"  {each.conclusion}")
        say("The same command retries only what is missing.")
    if flagged := [each.id for each in grades if each.flagged]:
        say(f"Flagged for review: {shorten(', '.join(flagged), 200)}")
    say(f"To see what earned the points: evenhand explain {shlex.quote(shown[0].id)}")


def _explain(id: str, revision: int | None, json: bool) -> None:
    data = load_conversation(id, revision)
    if data is None:
        raise not_on_record(id)
    if json:
        print_json(data | {"usage": Usage().to_dict()})
    else:
        _show_explanation(data)
    if data["error"]:
        raise typer.Exit(Exit.INCONCLUSIVE)


def _show_explanation(data: dict[str, Any]) -> None:
    say(data["conclusion"], "bold")
    issued = f"Revision {data['revision']}, issued {data['issued']}" if data["revision"] else "Not issued"
    say(f"{issued}. Method: {data['method']}.\n")
    rows: list[list[object]] = [
        [row["item"] or row["dimension"], f"{_points(row['points'])} of {_points(row['out_of'])}", _why(row)]
        for row in data["rows"]
    ]
    show_table(["Item", "Points", "Why"], rows, left=(0, 2))
    say()
    if data["judges"]:
        say(f"Judged by {', '.join(data['judges'])}.")
    corrected = {fact["item"] for fact in data["history"] if not fact["judge"]}
    for fact in data["history"]:
        if fact["item"] in corrected:
            say(f"{fact['recorded']}  {fact['item']}, {'covered' if fact['covered'] else 'not covered'}. {_why(fact)}")
    if len(data["revisions"]) > 1:
        totals = (f"{each['revision']} gave {each['total']} of {each['out_of']}" for each in data["revisions"])
        say(f"Revisions: {', '.join(totals)}. --revision shows one.")
    if not data["current"]:
        say("The messages, facts or checklist last used differ from those of this grade.")


def _why(row: dict[str, Any]) -> str:
    if row["item"] is None:
        return shorten(row["reason"] or "No reason is on record.", 600)
    said = f'Turn {row["turn"]}: "{shorten(row["quote"], 300)}"' if row["turn"] is not None else ""
    if row["reason"]:
        return f"Corrected{' by ' + row['by'] if row['by'] else ''}: {row['reason']} {said}".strip()
    if row["covered"] is None:
        return "Unknown."
    if row["covered"]:
        return said or "Found in the transcript as a whole."
    return f"No turn did this: {row['description']}" + (" (flagged for review)" if row["flagged"] else "")


def _points(points: float | None) -> str:
    return "?" if points is None else f"{round(points, 1):g}"
