"""Ranking comparisons that people or a judge already made."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Unpack
from unicodedata import normalize

import numpy as np

from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.data.cases.loader import check_spelling
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer
from evenhand.data.files import ReadOptions, Row, Rows, Source, read_rows
from evenhand.evidence.bradley_terry import Votes
from evenhand.evidence.intervals import Floats
from evenhand.evidence.newton import Indices
from evenhand.evidence.resampling import LEVEL
from evenhand.jobs.answers import MAX_MODELS, check_field, never_compared
from evenhand.jobs.labels.spellings import read_winner
from evenhand.jobs.lifecycle import async_twin, completed, job
from evenhand.jobs.rank.analysis import analyse, check_options, with_unusable
from evenhand.jobs.rank.lead import Terms
from evenhand.jobs.rank.result import PairwiseAnalysisResult
from evenhand.judging.results.pairs import Winner
from evenhand.llm.gateway import current_run


@dataclass(frozen=True, slots=True)
class _Kind:
    """Rows that name the same models and winner. A million rows have few kinds, so each is read once."""

    row: Row
    model_a: str
    model_b: str
    winner: str

    @property
    def named_winner(self) -> Winner | None:
        names = {self.model_a.casefold(): Winner.A, self.model_b.casefold(): Winner.B}
        return names.get(self.winner.strip().casefold())


@job
def rank_votes(
    source: Source,
    *,
    control: Control | None = None,
    seed: int = 0,
    by: SliceColumns = None,
    **reading: Unpack[ReadOptions],
) -> PairwiseAnalysisResult:
    """Rank models by votes that people or a judge have already cast. No judge is called, so the result has no `cases`.

    Args:
        source: A path, several paths, rows or a frame, with `model_a`, `model_b` and `winner`. Votes that share a
            `prompt_id` are resampled together.
        control: With "length", also rank as if all answers were equally long.
        seed: Sets the resampling behind the intervals.
        by: A column or several, for a ranking on each of their values.
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
    """
    check_options(control, seed)
    run = current_run()
    sizes = ["length_a", "length_b", "output_a", "output_b"] if control else []
    table = read_rows(source, ["model_a", "model_b", "winner"], ["prompt_id", "prompt", *sizes], **reading)
    slicer = Slicer([table.column(name) for name in as_sequence(by or ())], table.name)
    faults: list[str] = []
    kinds, kind, prompt, loose = _read(table, run.progress.track("Reading votes", _usable(table, faults)))
    lengths = _lengths(table) if control else None
    models = sorted({name for each in kinds if each.model_a != each.model_b for name in (each.model_a, each.model_b)})
    check_spelling(models, table.name)
    check_field(models, table.name)
    number = {model: place for place, model in enumerate(models)}
    first = np.array([number.get(each.model_a, -1) for each in kinds])[kind]
    second = np.array([number.get(each.model_b, -1) for each in kinds])[kind]
    share = np.array([np.nan if winner is None else winner.share for winner in _winners(kinds)])[kind]
    real = first != second
    asked = Votes(len(models), first, second, share, prompt).where(real)
    if apart := never_compared(models, replace(asked, share=np.ones(len(asked.share))).table()):
        raise InputError(f"{table.name}: {apart}. Add votes between them, or rank each group alone.")

    notes = []
    if not real.all():
        notes.append(f"Left out {counted(int((~real).sum()), 'vote')} between a model and itself.")
    if loose:
        notes.append(
            f"With no prompt_id, {counted(loose, 'vote')} counted as a prompt each. "
            "If some share a prompt, the intervals are too narrow."
        )
    terms = Terms(run.settings.min_coverage, seed, progress=run.progress)
    parts: defaultdict[SliceKey, list[int]] = defaultdict(list)
    for place, row in enumerate(compress(_usable(table, []), real) if by else ()):
        for key in (key for column in slicer.columns for key in slicer.keys_in(column, row.structured(column))):
            parts[key].append(place)
    each_slice = Terms(terms.min_coverage, seed, LEVEL / max(1, len(parts)))
    slices = {
        key: _analyse(models, asked.where(np.array(parts[key])), each_slice)
        for key in run.progress.track("Ranking slices", parts)
    }
    result = _analyse(models, asked, terms, None if lengths is None else lengths[real])
    result = with_unusable(result, faults, 1, terms.min_coverage)
    result = completed(replace(result, notes=(*notes, *result.notes), slices=slicer.ordered(slices)), run)
    run.record(result.kind).finish(result)
    run.journal.wait()
    return result


arank_votes = async_twin(rank_votes)


def _analyse(
    models: Sequence[str], votes: Votes, terms: Terms, lengths: Floats | None = None
) -> PairwiseAnalysisResult:
    """Among the models that have a vote here."""
    present, numbers = np.unique([votes.first, votes.second], return_inverse=True)
    first, second = numbers.reshape(2, -1)
    votes = replace(votes, models=len(present), first=first, second=second)
    decided = votes.share[np.isin(votes.share, (0, 1))]
    result = analyse([models[place] for place in present], votes, terms, lengths)
    return replace(result, first_slot_rate=float(decided.mean()) if len(decided) else None)


def _usable(table: Rows, faults: list[str]) -> Iterable[Row]:
    """With `skip_invalid`, the rows that are votes. The others' faults are added to `faults`."""

    def usable(row: Row) -> bool:
        names = [(row.text(side) or "").casefold() for side in ("model_a", "model_b")]
        try:
            if not all(names):
                raise row.error(row.fault or f"{'model_b' if names[0] else 'model_a'} is missing.")
            if (row.text("winner") or "").strip().casefold() not in names:
                read_winner(row, "winner")
        except InputError as error:
            faults.append(str(error))
            return False
        return True

    return filter(usable, table) if table.lenient else table


def _read(table: Rows, rows: Iterable[Row]) -> tuple[list[_Kind], Indices, Indices, int]:
    """The kinds of row, each row's kind and prompt, and how many rows name no prompt."""
    column = next((name for name in ("prompt_id", "prompt") if name in table.columns), "prompt_id")
    kinds: list[_Kind] = []
    places: dict[tuple[str | None, ...], int] = {}
    prompts: dict[str, int] = {}
    models: set[str | None] = set()
    kind, prompt = array("q"), array("q")
    for row in rows:
        key = row.text("model_a"), row.text("model_b"), row.text("winner")
        if (place := places.get(key)) is None:
            if not key[0] or not key[1]:
                raise row.error(f"{'model_b' if key[0] else 'model_a'} is missing.")
            models.update(key[:2])
            if len(models) > MAX_MODELS:
                raise row.error(f"there are more than the limit of {MAX_MODELS} models.")
            place = places[key] = len(kinds)
            kinds.append(_Kind(row, *(normalize("NFC", text or "") for text in key)))
        kind.append(place)
        prompt.append(prompts.setdefault(name, len(prompts)) if (name := row.text(column)) else -1)
    # Prompts are numbered by name, so that the order of the rows changes nothing.
    names = list(prompts)
    by_name = np.append(np.argsort(sorted(range(len(names)), key=names.__getitem__)), -1)[np.array(prompt)]
    loose = by_name < 0
    by_name[loose] = len(names) + np.arange(loose.sum())
    return kinds, np.array(kind), by_name, int(loose.sum())


def _winners(kinds: Sequence[_Kind]) -> list[Winner | None]:
    """A file names its winners by side or by model. A model that is called "a" can make that unclear."""
    try:
        sides = [read_winner(each.row, "winner") for each in kinds]
    except InputError:
        return [read_winner(each.row, "winner") if each.named_winner is None else each.named_winner for each in kinds]
    decided = [(each, side) for each, side in zip(kinds, sides, strict=True) if side in (Winner.A, Winner.B)]
    if all(each.named_winner is not None for each, _ in decided):
        for each, side in decided:
            if each.named_winner != side and each.model_a != each.model_b:
                raise each.row.error(
                    f"the winner {each.winner!r} could be a side or the model of that name. Write model_a or model_b."
                )
    return sides


def _lengths(table: Rows) -> Floats:
    def stated(row: Row, name: str) -> float:
        if (length := row.number_in(name)) is None or length < 0:
            raise row.error(f"{name} must be a number, 0 or more.")
        return length

    if {"length_a", "length_b"} <= set(table.columns):
        pairs = ((stated(row, "length_a"), stated(row, "length_b")) for row in _usable(table, []))
    elif {"output_a", "output_b"} <= set(table.columns):
        pairs = ((len(row.text("output_a") or ""), len(row.text("output_b") or "")) for row in _usable(table, []))
    else:
        raise InputError(f"{table.name}: to control for length, add length_a and length_b, or output_a and output_b.")
    return np.fromiter(pairs, dtype=(float, 2))
