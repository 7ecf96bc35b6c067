"""Ranks models by comparisons that people or a judge have already made. This is `evenhand rank --votes`."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import compress
from typing import Unpack

import numpy as np

from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer
from evenhand.data.files import ReadOptions, Row, Source
from evenhand.evidence.bradley_terry import Votes
from evenhand.evidence.intervals import Floats
from evenhand.evidence.newton import Indices
from evenhand.jobs.answers import never_compared
from evenhand.jobs.lifecycle import async_twin, completed, job, store
from evenhand.jobs.rank.analysis import analyse_votes, check_options, with_unusable_rows
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.ratings import scheduled_table
from evenhand.jobs.rank.result import PairwiseAnalysisResult
from evenhand.jobs.rank.vote_file import VoteFile, open_votes, read_vote_file, usable_rows
from evenhand.jobs.selection import seeded
from evenhand.llm.gateway import current_run

_LEAST_IN_BOTH_ORDERS = 0.1
"""The share of the votes that must be matched in the other order, for the order to count as varied."""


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
            `prompt_id` or, with none, a `prompt` are one independent unit.
        control: With "length", also rank as if all answers were equally long.
        seed: Sets any `sample`, and the resampling behind the intervals.
        by: A column or several, for a ranking on each of their values.
        from_: The tool in whose layout the source is, such as "otel".
        fields: For any field, the column or JMESPath that holds it.
        rows: Where the rows are in a JSON document.
        encoding: The file's encoding, if it cannot be told.
        skip_invalid: Let a row that cannot be used count against coverage, instead of refusing the source.
        blanks: With "skip", a blank output is taken for an absent row.
        images: With "omit", a note takes the place of each image.
        image_folder: A folder in which an image's path may be, besides the file's own.
    """
    check_options(control, seed)
    run = current_run()
    table = open_votes(source, with_lengths=bool(control), **seeded(reading, seed))
    slicer = Slicer([table.column(name) for name in as_sequence(by or ())], table.name)
    file = read_vote_file(table, run.progress, with_lengths=bool(control))

    has_two_models = file.votes.first != file.votes.second
    rows = np.flatnonzero(has_two_models)
    if why_unconnected := never_compared(file.models, scheduled_table(file.votes.where(rows))):
        raise InputError(f"{table.name}: {why_unconnected}. Add votes between them, or rank each group alone.")

    notes = []
    if self_votes := int((~has_two_models).sum()):
        notes.append(f"Left out {counted(self_votes, 'vote')} between a model and itself.")
    if file.without_prompt:
        exception = ", unless they share an id" if "id" in table.fields else ""
        notes.append(
            f"With no prompt_id, {counted(file.without_prompt, 'vote')} counted as a prompt each{exception}. "
            "If some share a prompt, the intervals are too narrow."
        )

    min_coverage = run.settings.min_coverage
    indices_by_slice = _indices_by_slice(compress(usable_rows(table), has_two_models), slicer) if by else {}
    rows_by_slice = {key: rows[indices] for key, indices in indices_by_slice.items()}
    context = AnalysisContext(min_coverage=min_coverage, seed=seed)
    slice_context = context.for_slices(file.count_units(own).count for own in rows_by_slice.values())
    slices = {}
    for key in run.progress.track("Ranking slices", rows_by_slice):
        slices[key] = _rank_rows(file, rows_by_slice[key], slice_context)

    lengths = None if file.lengths is None else file.lengths[rows]
    result = _rank_rows(file, rows, replace(context, progress=run.progress), lengths)
    result = with_unusable_rows(result, file.faults, pairs_per_row=1, min_coverage=min_coverage)
    result = completed(replace(result, notes=(*notes, *result.notes), slices=slicer.ordered(slices)), run)
    store(run.record(result.kind), result)
    run.journal.wait()
    return result


arank_votes = async_twin(rank_votes)


def _indices_by_slice(rows: Iterable[Row], slicer: Slicer) -> dict[SliceKey, list[int]]:
    indices: defaultdict[SliceKey, list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        for column in slicer.columns:
            for key in slicer.keys_in(column, row.structured(column)):
                indices[key].append(index)
    return indices


def _rank_rows(
    file: VoteFile, rows: Indices, context: AnalysisContext, lengths: Floats | None = None
) -> PairwiseAnalysisResult:
    """Rank the models that have a vote in some of a file's rows."""
    votes = file.votes.where(rows)
    is_present = np.isin(np.arange(votes.models), [votes.first, votes.second])
    votes = votes.among(is_present)
    result = analyse_votes(list(compress(file.models, is_present)), votes, context, lengths)
    return replace(result, units=file.count_units(rows), first_slot_rate=_first_slot_rate(votes))


def _first_slot_rate(votes: Votes) -> float | None:
    """Return the share of wins that go to the first slot, or None if the order was not varied.

    A strong model that is mostly shown first would pass for a bias, so each two models' orders weigh the same.
    """
    scored = votes.where(~np.isnan(votes.share))

    def tally(is_counted: Floats | bool) -> Floats:
        counts = np.zeros((votes.models, votes.models))
        np.add.at(counts, (scored.first, scored.second), is_counted)
        return counts

    shown = tally(True)
    matched = np.minimum(shown, shown.T)
    weights = matched / shown.clip(1)
    first_won, second_won = ((weights * tally(scored.share == share)).sum() for share in (1, 0))
    if matched.sum() < _LEAST_IN_BOTH_ORDERS * shown.sum() or not first_won + second_won:
        return None
    return float(first_won / (first_won + second_won))
