"""Ranks models by comparisons that people or a judge have already made. This is `evenhand rank --votes`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Unpack

import numpy as np

from evenhand.core.arguments import as_sequence
from evenhand.core.defaults import Control
from evenhand.core.errors import InputError
from evenhand.core.text import counted
from evenhand.data.cases.slices import SliceColumns, SliceKey, Slicer
from evenhand.data.files import ReadOptions, Row, Source, read_rows
from evenhand.evidence.bradley_terry import Votes
from evenhand.evidence.intervals import Floats
from evenhand.evidence.resampling import LEVEL
from evenhand.jobs.answers import never_compared
from evenhand.jobs.lifecycle import async_twin, completed, job
from evenhand.jobs.rank.analysis import analyse_votes, check_options, with_unusable_rows
from evenhand.jobs.rank.context import AnalysisContext
from evenhand.jobs.rank.ratings import scheduled_table
from evenhand.jobs.rank.result import PairwiseAnalysisResult
from evenhand.jobs.rank.vote_file import read_vote_file, usable_rows
from evenhand.llm.gateway import current_run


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
    optional_columns = ["prompt_id", "prompt"]
    if control:
        optional_columns += ["length_a", "length_b", "output_a", "output_b"]
    table = read_rows(source, ["model_a", "model_b", "winner"], optional_columns, **reading)
    slicer = Slicer([table.column(name) for name in as_sequence(by or ())], table.name)
    file = read_vote_file(table, run.progress, with_lengths=bool(control))

    has_two_models = file.votes.first != file.votes.second
    votes = file.votes.where(has_two_models)
    lengths = None if file.lengths is None else file.lengths[has_two_models]
    if why_unconnected := never_compared(file.models, scheduled_table(votes)):
        raise InputError(f"{table.name}: {why_unconnected}. Add votes between them, or rank each group alone.")

    notes = []
    if self_votes := int((~has_two_models).sum()):
        notes.append(f"Left out {counted(self_votes, 'vote')} between a model and itself.")
    if file.without_prompt:
        notes.append(
            f"With no prompt_id, {counted(file.without_prompt, 'vote')} counted as a prompt each. "
            "If some share a prompt, the intervals are too narrow."
        )

    min_coverage = run.settings.min_coverage
    indices_by_slice = _indices_by_slice(compress(usable_rows(table), has_two_models), slicer) if by else {}
    slice_context = AnalysisContext(min_coverage=min_coverage, seed=seed, level=LEVEL / max(1, len(indices_by_slice)))
    slices = {}
    for key in run.progress.track("Ranking slices", indices_by_slice):
        slices[key] = _rank_models_present(file.models, votes.where(np.array(indices_by_slice[key])), slice_context)

    context = AnalysisContext(min_coverage=min_coverage, seed=seed, progress=run.progress)
    result = _rank_models_present(file.models, votes, context, lengths)
    result = with_unusable_rows(result, file.faults, pairs_per_row=1, min_coverage=min_coverage)
    result = completed(replace(result, notes=(*notes, *result.notes), slices=slicer.ordered(slices)), run)
    run.record(result.kind).finish(result)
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


def _rank_models_present(
    models: Sequence[str], votes: Votes, context: AnalysisContext, lengths: Floats | None = None
) -> PairwiseAnalysisResult:
    """Rank those of the models that have a vote among these."""
    present, new_numbers = np.unique([votes.first, votes.second], return_inverse=True)
    first, second = new_numbers.reshape(2, -1)
    votes = replace(votes, models=len(present), first=first, second=second)
    result = analyse_votes([models[number] for number in present], votes, context, lengths)
    decided = votes.share[np.isin(votes.share, (0, 1))]
    return replace(result, first_slot_rate=float(decided.mean()) if len(decided) else None)
