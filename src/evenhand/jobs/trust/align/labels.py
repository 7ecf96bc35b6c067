"""People's labels and notes: reading them from the cases, checking them and splitting them."""

import random
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.case import FIELDS, Case, Pair
from evenhand.data.files.columns import Columns
from evenhand.evidence.paired import FEWEST_TO_PROVE
from evenhand.evidence.units import UnitCount, Units
from evenhand.jobs.labels.ratings import RatedCase
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import PAIR_SIDES

FEWEST_LABELS = 20
FEWEST_MINORITY_LABELS = 4  # Labels apart from the commonest: two to learn from, and two to check with.


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Label:
    """A case or a pair, with the label and the note that people gave it."""

    index: int
    """Its position among all the cases, counting those that have no label."""
    id: str
    item: Case | Pair
    """The case without its label or note, so that no judge can be shown them."""
    value: float
    """A score from 0 to 1, or output a's share of the win."""
    note: str
    unit: int
    """The same for labels that are one independent unit, and so stay on one side of the split."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelSplit:
    """The labels to learn from, and those that are kept for the check."""

    training: list[Label]
    held_out: list[Label]
    held_out_units: UnitCount


def units_of(cases: LabelledCases) -> Units:
    """Return the cases' units. A copy under another id must not land on the other side of the split."""
    return cases.units.with_copies_joined(map(_whole_text, cases.items))


def labels_in(cases: LabelledCases, units: Units) -> list[Label]:
    """Return the cases that have a label, in the order of their ids, so that the order of the rows changes nothing."""
    labels = []
    labelled = np.flatnonzero(np.isfinite(cases.labels)).tolist()
    for index in sorted(labelled, key=cases.ids.__getitem__):
        item, note = _separate_note(cases.items[index], cases.name)
        rated = cases.ratings.cases[index]
        if len(rated.ratings) > 1:
            note = _raters_notes(rated, float(cases.labels[index]), on_scale=cases.scale is not None)
        value, unit = float(cases.labels[index]), int(units.keys[index])
        labels.append(Label(index=index, id=cases.ids[index], item=item, value=value, note=note, unit=unit))
    return labels


def check_labels(labels: list[Label], source_name: str) -> None:
    """Raise `InputError` if there are too few labels to align with, or nearly all are the same."""
    if len(labels) < FEWEST_LABELS:
        raise InputError(
            f"{source_name}: too few labels. Aligning takes at least {FEWEST_LABELS}, and there are {len(labels)}. "
            "Aim for a hundred, which `evenhand label` makes quick."
        )
    values, counts = np.unique([label.value for label in labels], return_counts=True)
    minority = len(labels) - int(counts.max())
    if minority >= FEWEST_MINORITY_LABELS:
        return
    commonest = float(values[counts.argmax()])
    if isinstance(labels[0].item, Pair):
        name = PAIR_SIDES[commonest]
        advice = "swap the sides of half the pairs."
    else:
        name = {0.0: "fail", 1.0: "pass"}.get(commonest, f"{commonest:.2f} of 1")
        advice = "add cases of another kind."
    how_many = f"all but {minority} of the labels are" if minority else "the labels are all"
    raise InputError(
        f"{source_name}: {how_many} of one class ({name}), so a constant guess would match them. "
        f"It takes {FEWEST_MINORITY_LABELS} others: {advice}"
    )


def split_labels(labels: list[Label], units: Units, holdout: float, seed: int, source_name: str) -> LabelSplit:
    """Hold out a share of the units.

    It is a systematic sample of the units in order of their mean label, so that each side gets a spread of labels.
    Which output of a pair is a must not decide it, so pairs go by whether they are ties, and not by their ids, which
    a sample makes from the sides.
    """
    are_pairs = isinstance(labels[0].item, Pair)
    unit_values: dict[int, list[float]] = {}
    for label in sorted(labels, key=lambda label: label.unit) if are_pairs else labels:
        unit_values.setdefault(label.unit, []).append(abs(label.value - 0.5) if are_pairs else label.value)
    rng = random.Random(f"holdout {seed}")
    shuffled = rng.sample(list(unit_values), len(unit_values))
    ordered = sorted(shuffled, key=lambda unit: fmean(unit_values[unit]))
    offset = rng.random()
    chosen = {unit for rank, unit in enumerate(ordered) if (offset + rank * holdout) % 1 < holdout}
    training_units = len(ordered) - len(chosen)
    if min(len(chosen), training_units) < FEWEST_TO_PROVE:
        problem = (
            f"{source_name}: too few independent units. A holdout of {holdout:g} leaves {training_units} to learn "
            f"from and {len(chosen)} to check with, and each side takes {FEWEST_TO_PROVE}."
        )
        if len(ordered) < 2 * FEWEST_TO_PROVE:  # No other holdout would do.
            problem += " " + _count_units(labels, units).too_few(len(labels))
        raise InputError(problem)
    held_out = [label for label in labels if label.unit in chosen]
    return LabelSplit(
        training=[label for label in labels if label.unit not in chosen],
        held_out=held_out,
        held_out_units=_count_units(held_out, units),
    )


def _count_units(labels: list[Label], units: Units) -> UnitCount:
    return units.select([label.index for label in labels]).count()


def _raters_notes(case: RatedCase[float], label: float, *, on_scale: bool) -> str:
    """Return the notes that explain a label. That of a rater who was outvoted would teach the opposite."""
    notes = {each.oriented_note for each in case.ratings if on_scale or each.label == label}
    return "\n".join(sorted(notes - {""}))


def _separate_note(item: Case | Pair, source_name: str) -> tuple[Case | Pair, str]:
    """Return the case or pair without its note column, and the note."""
    if isinstance(item, Pair):
        a, note_a = _separate_case_note(item.a, source_name)
        b, note_b = _separate_case_note(item.b, source_name)
        return replace(item, a=a, b=b), note_a or note_b
    return _separate_case_note(item, source_name)


def _separate_case_note(case: Case, source_name: str) -> tuple[Case, str]:
    metadata = dict(case.metadata)
    column = Columns((), ["note"]).find(list(metadata), source_name).get("note", "")
    note = metadata.pop(column, None)
    return replace(case, metadata=metadata), "" if note is None else as_text(note).strip()


def _whole_text(item: Case | Pair) -> str:
    """Return a text that is the same for copies of a case. It is empty for a recorded case that has only an id."""
    sides = (item.a, item.b) if isinstance(item, Pair) else (item,)
    texts = ["\0".join(map(case.shown, FIELDS)) + case.beside_input for case in sides if case.output is not None]
    return "\0".join(sorted(texts))
