"""`evenhand label`."""

import signal
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.options import Json, ReadingOptions, input_paths, print_json, with_options
from evenhand.cli.sample import Files, For, Models, Purpose, Seed, Size, how_to_use, purpose_of, recorded_comparison
from evenhand.core.errors import InputError

if TYPE_CHECKING:
    from evenhand.jobs.trust.label.label_file import LabelFile


@with_options
def label(
    reading: ReadingOptions,
    files: Files,
    output: Annotated[
        Path, typer.Option(metavar="FILE", help="The labels, as .csv or .jsonl. If it exists, it is resumed.")
    ] = Path("labels.csv"),
    size: Size = 100,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="The question about each output.")] = None,
    scale: Annotated[
        tuple[int, int] | None, typer.Option(metavar="LOW HIGH", help="Points, such as 1 5, in place of yes or no.")
    ] = None,
    shows: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A further one to show. Repeatable.")
    ] = None,
    checklist: Annotated[Path | None, typer.Option(metavar="FILE", help="Items to tick for each case.")] = None,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one of a pair better.")] = None,
    rater: Annotated[str | None, typer.Option(metavar="NAME", help="Who is labelling, for a `rater` column.")] = None,
    job: For = None,
    model: Models = None,
    seed: Seed = 0,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="[default: a free one]", show_default=False)
    ] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    json: Json = False,
) -> None:
    """Label a blind random sample in the browser. Ctrl-C stops, and the same command goes on.

    \b
    Examples:
      evenhand label outputs.csv --rubric "Is the answer correct?" --output labels.csv
      evenhand audit labels.csv --rubric "Is the answer correct?" --judge gpt-6-luna
    """
    from evenhand.data.case import Case
    from evenhand.data.files import check_writable
    from evenhand.jobs.compare.sampling import comparison_pool
    from evenhand.jobs.labels.sampling import Pool, conversation_pool, has_only_conversations, output_pool, pair_pool
    from evenhand.jobs.trust.label import forms
    from evenhand.jobs.trust.label.label_file import LabelFile
    from evenhand.jobs.trust.label.server import LabelServer
    from evenhand.judging.checklists.checklist import Checklist
    from evenhand.report.terminal import note

    check_writable(output, inputs=input_paths(files, checklist))
    if sum(each is not None for each in (rubric, checklist, criteria)) > 1 or (checklist and scale):
        raise InputError("People answer one question: give --rubric with any --scale, or --checklist, or --criteria.")
    if rater is not None and not (rater := " ".join(rater.split())):
        raise InputError("--rater needs a name.")
    single, keywords = bool(checklist or scale or shows), reading.keywords
    job = purpose_of(files, job or (Purpose.RANK if criteria else None), model, keywords, single or bool(rubric))
    if job is Purpose.RANK and single:
        raise InputError("Pairs take no --checklist, --scale or --shows. Those are for rows of one output each.")
    if job is not Purpose.RANK and criteria:
        raise InputError("--criteria is for pairs. For single outputs, write your criteria as a --rubric.")
    if job is Purpose.COMPARE and checklist:
        raise InputError("A comparison is corrected by one label an output, so give a --rubric and no --checklist.")
    items = Checklist.load(checklist) if checklist else None
    if job is Purpose.RANK:
        form = forms.better_side(criteria or rubric)
    elif items:
        form = forms.items_found(items)
    else:
        form = forms.points(rubric, *scale) if scale else forms.yes_or_no(rubric)
    comparison = recorded_comparison(files)
    pool: Pool[Any]
    if comparison is not None or job is Purpose.COMPARE:
        source = files if comparison is None else comparison
        pool = comparison_pool(source, model or (), shows or (), pairs=job is Purpose.RANK, **keywords)
    elif job is Purpose.RANK:
        pool = pair_pool(files, model or (), **keywords)
    elif items and has_only_conversations(files, **keywords):
        pool, form = conversation_pool(files, items.roles, **keywords), forms.items_found(items, items.graded_role)
    else:
        pool = output_pool(files, shows or (), [Case.check_comparable], **keywords)
    with LabelServer(port) as server, LabelFile.opened(output, pool, form, size, seed, rater) as book:
        server.show(book)
        if json:
            print_json({"url": server.url, "output": str(output), "rows": len(book.entries), "labelled": book.labelled})
        else:
            print(server.url)
        sys.stdout.flush()
        note(f"{_progress(book)} Open that address to label. Each label is saved at once, and Ctrl-C stops.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            server.serve_forever()
        server.desk.lock.acquire()  # A label on its way to the disk gets there, and no other starts.
        book.sync()
        note(f"{_progress(book)} `evenhand audit` measures a judge against them.")
        if comparison is not None or job is Purpose.COMPARE:
            note(how_to_use(output, files, job, model, comparison))


def _progress(book: "LabelFile") -> str:
    return f"{book.labelled:,} of {len(book.entries):,} are labelled in {book.path}."
