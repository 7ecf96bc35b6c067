"""`evenhand label`."""

import signal
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evenhand.cli.options import Json, ReadingOptions, Seed, input_paths, print_json, with_options
from evenhand.cli.sample import Files, For, Models, Purpose, Size, how_to_use, purpose_of, recorded_comparison
from evenhand.core.errors import InputError
from evenhand.core.text import counted

if TYPE_CHECKING:
    from evenhand.jobs.trust.label.label_file import LabelFile
    from evenhand.jobs.trust.label.server import LabelServer

_USUAL_SIZE = 100
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@with_options
def label(
    reading: ReadingOptions,
    files: Files,
    output: Annotated[
        Path,
        typer.Option(metavar="FILE", help="The labels, as .csv, .tsv, .json or .jsonl. If it exists, it is resumed."),
    ] = Path("labels.csv"),
    size: Size = _USUAL_SIZE,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="The question about each output.")] = None,
    scale: Annotated[
        tuple[int, int] | None,
        typer.Option(
            "--scale", "--label-scale", metavar="LOW HIGH", help="Points, such as 1 5, in place of yes or no."
        ),
    ] = None,
    shows: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A further one to show. Repeatable.")
    ] = None,
    checklist: Annotated[Path | None, typer.Option(metavar="FILE", help="Items to tick for each case.")] = None,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes one of a pair better.")] = None,
    rater: Annotated[str | None, typer.Option(metavar="NAME", help="Who is labelling, for a `rater` column.")] = None,
    settle: Annotated[
        bool, typer.Option("--settle", help="The files are raters' labels. Decide where they differ.")
    ] = False,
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
      evenhand label ada.csv bo.csv --settle --output final.csv
    """
    from evenhand.data.case import Case
    from evenhand.data.files import check_writable
    from evenhand.jobs.compare.sampling import comparison_pool
    from evenhand.jobs.labels.sampling import (
        Pool,
        can_be_ranked,
        conversation_pool,
        has_only_conversations,
        output_pool,
        pair_pool,
    )
    from evenhand.jobs.trust.label import forms
    from evenhand.jobs.trust.label.agreed_file import AgreedFile
    from evenhand.jobs.trust.label.disputes import read_team_labels
    from evenhand.jobs.trust.label.label_file import LabelFile, locked
    from evenhand.jobs.trust.label.server import LabelServer
    from evenhand.judging.checklists.checklist import Checklist
    from evenhand.report.terminal import note

    check_writable(output, inputs=input_paths(files, checklist))
    if sum(each is not None for each in (rubric, checklist, criteria)) > 1 or (checklist and scale):
        raise InputError("People answer one question: give --rubric with any --scale, or --checklist, or --criteria.")
    if rater is not None and not (rater := " ".join(rater.split())):
        raise InputError("--rater needs a name.")
    items, keywords = Checklist.load(checklist) if checklist else None, reading.seeded(seed)
    if settle:
        if job or model or rater or seed or size != _USUAL_SIZE or reading.flags(seed):
            raise InputError(
                "--settle takes all the raters' cases, so give no -n, --seed, --for, --model or --rater, "
                "and no --where or --sample."
            )
        question = rubric or criteria
        team = read_team_labels(files, question=question, scale=scale, checklist=items, shows=shows or (), **keywords)
        with LabelServer(port) as server, locked(output):
            _settle(server, AgreedFile(output, team), no_browser, json)
        return
    single = bool(checklist or scale or shows)
    job = purpose_of(files, job or (Purpose.RANK if criteria else None), model, keywords, single or bool(rubric))
    if job is Purpose.RANK and single:
        raise InputError("Pairs take no --checklist, --scale or --shows. Those are for rows of one output each.")
    if job is not Purpose.RANK and criteria:
        raise InputError("--criteria is for pairs. For single outputs, write your criteria as a --rubric.")
    if job is Purpose.COMPARE and checklist:
        raise InputError("A comparison is corrected by one label an output, so give a --rubric and no --checklist.")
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
        if not model and not can_be_ranked(files, **keywords):
            note("Note: `rank` cannot use this source, so these labels are only for `audit` and `align`.")
    elif items and has_only_conversations(files, **keywords):
        pool, form = conversation_pool(files, items.roles, **keywords), forms.items_found(items, items.graded_role)
    else:
        pool = output_pool(files, shows or (), [Case.check_comparable], **keywords)
    with LabelServer(port) as server, locked(output):
        labels = LabelFile(output, pool, form, size, seed, rater)
        _serve(server, labels, no_browser, json)
        note(f"{_progress(labels)} `evenhand audit` measures a judge against them.")
        if comparison is not None or job is Purpose.COMPARE:
            note(how_to_use(output, files, job, model, comparison, reading.flags(seed)))


def _settle(server: "LabelServer", labels: "LabelFile", no_browser: bool, json: bool) -> None:
    from evenhand.report.terminal import note

    if labels.asked:
        note(f"The raters differ on {len(labels.asked):,} of {counted(len(labels.entries), 'case')}.")
        _serve(server, labels, no_browser, json)
    elif json:
        print_json({"url": None, "output": str(labels.path), "rows": 0, "labelled": 0})
    if unsettled := len(labels.asked) - labels.labelled:
        note(
            f"{labels.path} has no label for {counted(unsettled, 'case')} still in dispute, so no job takes it yet. "
            "The same command goes on."
        )
    else:
        note(f"No case is in dispute. `evenhand audit` measures a judge against {labels.path}.")


def _serve(server: "LabelServer", labels: "LabelFile", no_browser: bool, json: bool) -> None:
    """Print the page's address, and serve it until Ctrl-C."""
    from evenhand.report.terminal import note

    server.show(labels)
    if json:
        counts = {"rows": len(labels.asked), "labelled": labels.labelled}
        print_json({"url": server.url, "output": str(labels.path)} | counts)
    else:
        print(server.url)
    sys.stdout.flush()
    with suppress(KeyboardInterrupt):
        for each in _STOP_SIGNALS:
            signal.signal(each, _stop_once)
        note(f"{_progress(labels)} Open that address to label. Each label is saved at once, and Ctrl-C stops.")
        if not no_browser:
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        server.serve_forever()
    server.desk.lock.acquire()  # A label on its way to the disk gets there, and no other starts.
    labels.sync()


def _stop_once(*_: object) -> None:
    """Stop serving. A second signal must not break into the last save, or into Python's own shutdown."""
    for each in _STOP_SIGNALS:
        signal.signal(each, lambda *_: None)
    raise KeyboardInterrupt


def _progress(labels: "LabelFile") -> str:
    return f"{labels.labelled:,} of {len(labels.asked):,} are {labels.done} in {labels.path}."
