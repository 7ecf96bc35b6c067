"""Reading answers: a row for each prompt and model (long), or a column for each model (wide)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize

from evenhand.core.errors import InputError, unknown
from evenhand.core.text import counted, shorten
from evenhand.datasets import Row, Table, read_table
from evenhand.datasets.columns import Wanted, folded
from evenhand.ranking.contest import Contest, check_field, check_spelling, listed, never_compared

Source = str | PathLike[str] | Iterable[Mapping[str, Any]]

# Columns that describe the prompt or a run. Some words do so only alone: "long-context" may be a model.
_ABOUT = re.compile(
    r"(.*[\s_.-])?(id|uid|uuid|index|idx|number|name|note|comment|remark|description|category|type|topic|subject|"
    r"tag|difficulty|date|time|timestamp|at|by|status|url|metadata|truth|label|winner|score|rating|cost|latency|"
    r"ms|token|length)s?"
    r"|(#|no\.?|nr|row|key|slug|title|domain|subset|split|dataset|source|task|level|language|lang|created|updated|"
    r"author|owner|reviewer|team|priority|link|meta|context|input|instruction|question|query|system|criteria|"
    r"rubric|reference|expected|gold|target|temperature|seed)s?"
    r"|(system|reference|expected|gold|correct|ideal)[\s_-]?(prompt|answer|output|response)s?"
    r"|(prompt|question|case|row)id",
    re.IGNORECASE,
)
_Answer = tuple[Row, str, str | None]


def open_table(source: Source, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    if isinstance(source, str | PathLike):
        return read_table(source, required, optional)
    rows, name = list(source), Path("the rows")
    if not rows or not all(isinstance(row, Mapping) for row in rows):
        raise InputError("Give a file's path, or a list of one or more dictionaries.")
    header = list(dict.fromkeys(key for row in rows for key in row))
    keys = {column: key for key, column in Wanted(required, optional).rename(header, str(name)).items()}
    return Table(name, tuple(keys), lambda: (Row(name, at, row, keys) for at, row in enumerate(rows, 1)))


def read_answers(source: Source, models: Sequence[str] = ()) -> Contest:
    """`models` picks some of the file's models, or says which columns of a wide file are models."""
    source = source if isinstance(source, str | PathLike) else list(source)
    try:
        table = open_table(source, ["prompt"], ["model"])
    except InputError as error:
        if "'model_a'" in str(error):
            raise InputError(f"{error} If these are votes, rank them with --votes.") from None
        raise
    notes: list[str] = []
    if {"modela", "modelb", "winner"} <= set(map(folded, table.columns)):
        raise InputError(f"{table.path} holds votes, not answers. Rank it with --votes.")
    cells = _long(source) if "model" in table.columns else _wide(table, models, notes)
    answers, named = _collect(cells)
    for model in models:
        if model not in named:
            raise InputError(f"{table.path}: {unknown('model', model, named)}")
    check_spelling(named, table.path)
    chosen = sorted(set(models or named))
    check_field(chosen, table.path)
    answers = {
        prompt: {model: output for model, output in outputs.items() if not models or model in models}
        for prompt, outputs in answers.items()
    }
    given = Counter(model for outputs in answers.values() for model in outputs)
    if gaps := {model: len(answers) - given[model] for model in chosen if given[model] < len(answers)}:
        lost = len(answers) * len(chosen) * (len(chosen) - 1) // 2 - Contest((), answers).pairs
        notes.append(
            f"Left out {counted(lost, 'pair')} for {counted(sum(gaps.values()), 'missing answer')}: "
            f"{listed(f'{count:,} from {model}' for model, count in gaps.items())}."
        )
    contest = Contest(
        tuple(model for model in chosen if given[model]),
        {prompt: outputs for prompt, outputs in answers.items() if len(outputs) > 1},
        tuple(notes),
    )
    check_field(contest.models, table.path)
    if not contest.answers:
        raise InputError(f"{table.path}: no prompt has answers from two models, so none can be compared.")
    if apart := never_compared(contest.models, contest.meetings()):
        raise InputError(f"{table.path}: {apart}. Give them a prompt in common, or rank each group alone.")
    return contest


def _long(source: Source) -> Iterator[_Answer]:
    for row in open_table(source, ["prompt", "model", "output"]):
        if not (model := row.text("model")):
            raise row.error("the model is missing.")
        yield row, normalize("NFC", model), row.text("output")


def _wide(table: Table, chosen: Sequence[str], notes: list[str]) -> Iterator[_Answer]:
    others = [column for column in table.columns if column != "prompt"]
    outputs = [column for column in others if Wanted(["output"], []).fits([column])]
    models = [column for column in others if column in chosen or not (column in outputs or _ABOUT.fullmatch(column))]
    if not chosen:
        skipped = [column for column in others if column not in models]
        # An output column beside a repeated prompt is a long file whose model column has another name.
        long = outputs and any(a == b for a, b in pairwise(sorted(row.text("prompt") or "" for row in table)))
        if len(models) < 2 or long:
            raise InputError(
                f"{table.path}: there is no 'model' column, and a ranking needs at least two models. Give "
                "prompt, model and output columns, or a prompt column and one column for each model. "
                f"The columns are: {listed(map(repr, table.columns), 12)}."
                + (" If some of them are models, name each with --model." if len(others) > 1 else "")
            )
        notes.append(
            f"Read these columns as models: {listed(models, 12)}."
            + (f" Ignored: {listed(skipped, 12)}." if skipped else "")
            + " To choose others, name each with --model."
        )
    return ((row, model, row.text(model)) for row in table for model in models)


def _collect(cells: Iterable[_Answer]) -> tuple[dict[str, dict[str, str]], list[str]]:
    answers: dict[str, dict[str, str]] = {}
    rows: dict[str, dict[str, int]] = {}
    spellings: dict[str, str] = {}
    for row, model, output in cells:
        if not (prompt := (row.text("prompt") or "").strip()):
            raise row.error("the prompt is missing.")
        # Copies of a prompt that look the same are one prompt.
        prompt = spellings.setdefault(normalize("NFC", prompt).replace("\xa0", " ").replace("\r\n", "\n"), prompt)
        if (earlier := rows.setdefault(model, {}).setdefault(prompt, row.number)) != row.number:
            raise row.error(
                f"it is a duplicate of row {earlier}, which also has {model}'s answer to "
                f"{shorten(prompt, 40)!r}. Keep one."
            )
        outputs = answers.setdefault(prompt, {})
        if output and not output.isspace():
            outputs[model] = output
    return answers, list(rows)
