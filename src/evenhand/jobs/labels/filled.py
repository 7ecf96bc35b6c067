"""Matching a sample that people have labelled to the cases that it was drawn from, before anything is judged."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.text import counted, shorten
from evenhand.data.case import Pair
from evenhand.data.cases.loader import Cases
from evenhand.data.files import Row, Rows, Source
from evenhand.data.files.columns import without_mapping
from evenhand.evidence.label_correction import DrawnLabels, has_long_gap
from evenhand.evidence.raters import barely_agree, raters_alpha
from evenhand.evidence.tie_breaks import tie_breaks
from evenhand.jobs.answers import ModelAnswers, cases_in
from evenhand.jobs.labels.agreed import as_arrays, is_split, middle_label
from evenhand.jobs.labels.gaps import refuse_gaps
from evenhand.jobs.labels.questions import JudgedQuestion
from evenhand.jobs.labels.ratings import LabelKind, RatedCase, joined, label_ratings, open_tables, rater_rows
from evenhand.jobs.labels.same_cases import RaterRow, with_zeros_restored
from evenhand.jobs.labels.sampling import ORDER_COLUMN, output_frame, pair_frame, pair_id_function, sample_id_function
from evenhand.jobs.labels.shown_texts import check_output_row
from evenhand.jobs.labels.sides import facing
from evenhand.jobs.labels.skips import skipped_ids
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.labels.tables import about_ids_made_dates

_COMPARED_OUTPUT_ID = re.compile(r"v[0-9a-f]{16}-[0-9a-f]{8}")
_ONE_LABEL = {"yes or no": "the majority's", "pair": "their median, in the order a, tie, b", "scale": "their mean"}


@dataclass(frozen=True, slots=True)
class FilledSample:
    """The rows of a sample that have a label, from one rater or several.

    Attributes:
        kind: What sort of label they have.
        by_id: Each row's ratings, by its id.
    """

    kind: LabelKind
    by_id: Mapping[str, RatedCase[float]]

    @classmethod
    def of(
        cls,
        tables: Sequence[Rows],
        rows: Sequence[RaterRow],
        scale: Scale | None,
        question: JudgedQuestion,
        *,
        pairs: bool,
    ) -> "FilledSample":
        """Read the labels in some rows of the tables, and refuse a sample that has none or answers another question."""
        labelled = [replace(each, id=each.id or "") for each in rows if (each.row.text("label") or "").strip()]
        ratings = label_ratings(tables, labelled, scale, pairs=pairs, join_drawn_pairs=False)
        if not labelled:
            valid_labels = "a, b or tie" if pairs else "yes or no, or a number,"
            raise InputError(f"{ratings.name} has no labels yet. Write {valid_labels} in its label column.")
        question.check_correction_by(ratings)
        return cls(ratings.kind, {str(case.id): case for case in ratings.cases})

    @property
    def rows(self) -> list[Row]:
        return [each.row for case in self.by_id.values() for each in case.rows]

    def label(self, case: RatedCase[float]) -> float:
        """Return a case's one label, from 0 to 1."""
        return middle_label(case, self.kind)

    def pair(self, pair: Pair, pair_id: str | None, swapped_id: str | None) -> RatedCase[float] | None:
        """Return all of a pair's ratings, as it stands under the first id. People may have seen it either way."""
        forward, swapped = self.by_id.get(pair_id or ""), self.by_id.get(swapped_id or "")
        forward = forward and facing(forward, pair)
        if swapped is None or swapped_id == pair_id:
            return forward
        return joined(forward or RatedCase([], []), facing(swapped, pair.swapped()))

    def note_raters(self, cases: Sequence[RatedCase[float]]) -> None:
        """If the raters differ on any of these cases, say what was made of that."""
        disputed = sum(case.disputed for case in cases)
        if not disputed:
            return
        shared = [case for case in cases if len(case.ratings) > 1]
        raters = sorted({rating.rater for case in shared for rating in case.ratings})
        note = f"The {len(raters):,} raters differ on {disputed:,} of {counted(len(shared), 'shared case')}."
        note += f" The label is {_ONE_LABEL[self.kind]}."
        if split := sum(is_split(case, self.kind) for case in shared):
            note += f" An even split, as on {split:,} of them, counts as half way."
        alpha = raters_alpha(tie_breaks(as_arrays(shared, raters, self.kind)).rest, np.arange(len(shared)))
        if alpha and barely_agree(alpha):
            note += f" They barely agree (alpha {alpha.estimate:.2f}), so other people could give another result."
        warn_all([note])


@dataclass(frozen=True, slots=True)
class OutputLabels:
    """People's labels for the cases of a source.

    Attributes:
        drawn: Each case's label, and whether it was skipped.
        pass_fail: Whether people said only yes or no, so that the mean label is a pass rate.
    """

    drawn: DrawnLabels
    pass_fail: bool


def open_sample(source: Source) -> list[Rows]:
    """Open the files of a filled-in sample that is to correct a figure, and so must be whole."""
    with without_mapping("labels"):
        tables = open_tables(source, "id", "label")
    refuse_gaps(tables)
    return tables


def with_lowercase_ids(rows: Sequence[RaterRow]) -> list[RaterRow]:
    """Return the rows of a sample whose ids are hashes, which someone may have typed in capitals."""
    return [replace(each, id=each.id and each.id.lower()) for each in rows]


def output_labels(
    source: Source, scale: Scale | None, cases: Cases, question: JudgedQuestion, models: Sequence[str] = ()
) -> OutputLabels:
    """Return the label of each case, and refuse one that matches none. The job corrects only any `models` given."""
    tables = open_sample(source)
    rows = list(with_zeros_restored(rater_rows(tables)))
    sample = FilledSample.of(tables, rows, scale, question, pairs=False)
    if len(set(map(sample.label, sample.by_id.values()))) == 1:
        warn_all(["The labels are all of one class, so they cannot show where the judge errs and are used alone."])
    sample_id = sample_id_function(cases)
    unmatched = dict(sample.by_id)
    ids, corrected_ids, labels, by_number_alone = [], [], [], False
    places_by_model = defaultdict[str | None, list[int]](list)
    for place, case in enumerate(cases):
        ids.append(str(sample_id(case)).lstrip("'"))
        if not models or case.model in models:
            places_by_model[case.model].append(place)
            corrected_ids.append(ids[-1])
        filled = unmatched.pop(ids[-1], None)
        labels.append(math.nan if filled is None else sample.label(filled))
        for each in filled.rows if filled else ():
            check_output_row(each, case, cases.name)
            by_number_alone |= not (case.has_own_id or each.row.text("output")) and bool(case.shown("output").strip())
    sampler = as_typed("`evenhand sample --for score`", "sample_outputs")
    advice = f"Label a table that {sampler} drew from that file."
    if any(map(_COMPARED_OUTPUT_ID.fullmatch, unmatched)):
        advice = f"This table was drawn for {as_typed('`evenhand compare`', 'compare_targets')}. {advice}"
    _refuse_unmatched(unmatched, f"row of {cases.name}", about_ids_made_dates(unmatched, ids) or advice)
    output_frame(corrected_ids).refuse_other_draws(sample.rows)
    if by_number_alone:
        risk = f"They are on the wrong rows if the order of {cases.name} has changed since the draw"
        warn_all([f"Labels are matched by row number alone. {risk}. To have that checked, keep their `output` column."])
    sample.note_raters(list(sample.by_id.values()))
    # A few labels in a column of the file itself leave blank the rows that were never drawn.
    is_sparse_column = 2 * len(sample.by_id) <= len(ids) and {each.id for each in rows}.issuperset(ids)
    skipped = skipped_ids(tables, rows, sample.by_id, is_draw=not is_sparse_column)
    drawn = DrawnLabels(np.array(labels), np.array([each in skipped for each in ids], dtype=bool))
    if not any(each.row.text(ORDER_COLUMN) for each in rows):
        for places in places_by_model.values():  # A file may list one model after another, with labels for only one.
            _refuse_bunched(drawn[np.array(places)], cases.name, sampler)
    return OutputLabels(drawn, pass_fail=sample.kind == "yes or no")


def _refuse_bunched(labels: DrawnLabels, file: str, sampler: str) -> None:
    """Refuse labels that no draw would have placed so, such as on the top rows. A skipped row was drawn too."""
    if has_long_gap(np.where(labels.skipped, 0, labels.values)):
        raise InputError(
            f"The labels are bunched in one part of {file}, so they are not a random sample and correct nothing. "
            f"Label a table that {sampler} drew from that file. If you shuffled the rows before labelling from the "
            f"top, number them from 1 in a `{ORDER_COLUMN}` column."
        )


def pair_labels(source: Source, answers: ModelAnswers, question: JudgedQuestion) -> DrawnLabels:
    """Return output a's share of each pair, with NaN where there is no label. A label that matches no pair is refused.

    People may have seen a pair either way round, and each way has its own id. A row's texts overrule its id.
    """
    tables = open_sample(source)
    rows = with_lowercase_ids(rater_rows(tables))
    sample = FilledSample.of(tables, rows, None, question, pairs=True)
    blank_ids = skipped_ids(tables, rows, sample.by_id)
    pair_id = pair_id_function(cases_in(answers.by_prompt.values()), answers.pairs)
    unmatched = dict(sample.by_id)
    filled, skipped = [], []
    for pair in answers.pairs():
        ids = pair_id(pair), pair_id(pair.swapped())
        filled.append(sample.pair(pair, *ids) if any(each in unmatched for each in ids) else None)
        skipped.append(filled[-1] is None and not blank_ids.isdisjoint(ids))
        blank_ids.difference_update(ids)
        for each in ids:
            unmatched.pop(each, None)
    sampler = as_typed("`evenhand sample`", "sample_pairs")
    origin = f"{sampler} drew from the same answers and models: a pair's id changes with either answer"
    _refuse_unmatched(unmatched, "pair of these answers", f"Label a table that {origin}.")
    pair_frame(answers.pairs()).refuse_other_draws(sample.rows)
    sample.note_raters([case for case in filled if case])
    shares = [sample.label(case) if case else math.nan for case in filled]
    return DrawnLabels(np.array(shares), np.array(skipped, dtype=bool))


def _refuse_unmatched(unmatched: Mapping[str, RatedCase[float]], expected: str, advice: str) -> None:
    if not unmatched:
        return
    label_id = next(iter(unmatched))
    raise unmatched[label_id].row.error(
        f"the id {shorten(label_id, 40)!r} matches no {expected} ({counted(len(unmatched), 'id')} in all). {advice}"
    )
