"""People's labels and notes, checked and split."""

import random
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from evenhand.core.errors import InputError
from evenhand.core.text import as_text
from evenhand.data.case import FIELDS, Case, Pair
from evenhand.data.files.columns import Columns
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import PAIR_SIDES

FEWEST_LABELS = 20
FEWEST_UNLIKE = 4  # Labels apart from the commonest: two to learn from, and two to check with.
FEWEST_GROUPS = 5  # On each side of the split.


@dataclass(frozen=True, slots=True, eq=False)
class Label:
    place: int
    """Among all the cases, with those that have no label."""
    id: str
    item: Case | Pair
    """Without its label or note, so that no judge can be shown them."""
    value: float
    """From 0 to 1, or output a's share of the win."""
    note: str
    group: int


def labels_in(cases: LabelledCases) -> list[Label]:
    """In the order of their ids, so that the order of the rows changes nothing."""
    labels, first_copy = [], dict[str, int]()
    for place in sorted(np.flatnonzero(np.isfinite(cases.labels)).tolist(), key=cases.ids.__getitem__):
        item, note = _without_note(cases.items[place], cases.name)
        group = int(cases.groups[place])
        if texts := _texts(item):  # A copy under another id must not land on the other side of the split.
            group = first_copy.setdefault(texts, group)
        labels.append(Label(place, cases.ids[place], item, float(cases.labels[place]), note, group))
    return labels


def check_labels(labels: list[Label], where: str) -> None:
    if len(labels) < FEWEST_LABELS:
        raise InputError(
            f"{where}: too few labels. Aligning takes at least {FEWEST_LABELS}, and there are {len(labels)}. "
            "Aim for a hundred, which `evenhand label` makes quick."
        )
    values, counts = np.unique([each.value for each in labels], return_counts=True)
    if (unlike := len(labels) - int(counts.max())) < FEWEST_UNLIKE:
        commonest, pairs = float(values[counts.argmax()]), isinstance(labels[0].item, Pair)
        name = PAIR_SIDES[commonest] if pairs else {0.0: "fail", 1.0: "pass"}.get(commonest, f"{commonest:.2f} of 1")
        raise InputError(
            f"{where}: {f'all but {unlike} of the labels are' if unlike else 'the labels are all'} of one class "
            f"({name}), so a constant guess would match them. It takes {FEWEST_UNLIKE} others: "
            + ("swap the sides of half the pairs." if pairs else "add cases of another kind.")
        )


def split(labels: list[Label], holdout: float, seed: int, where: str) -> tuple[list[Label], list[Label]]:
    """Those to learn from, and those held out. Groups are dealt in order of label, so each side gets a spread."""
    groups: dict[int, list[Label]] = {}
    for each in labels:
        groups.setdefault(each.group, []).append(each)
    rng = random.Random(f"holdout {seed}")
    ordered = sorted(rng.sample(list(groups), len(groups)), key=lambda key: fmean(each.value for each in groups[key]))
    start = rng.random()
    unseen = {key for turn, key in enumerate(ordered) if (start + turn * holdout) % 1 < holdout}
    if min(len(unseen), len(groups) - len(unseen)) < FEWEST_GROUPS:
        raise InputError(
            f"{where}: too few distinct prompts. A holdout of {holdout:g} leaves {len(groups) - len(unseen)} to learn "
            f"from and {len(unseen)} to check with, and each side takes {FEWEST_GROUPS}."
        )
    return [each for each in labels if each.group not in unseen], [each for each in labels if each.group in unseen]


def _without_note(item: Case | Pair, where: str) -> tuple[Case | Pair, str]:
    if isinstance(item, Pair):
        (a, note), (b, other) = _note_from(item.a, where), _note_from(item.b, where)
        return replace(item, a=a, b=b), note or other
    return _note_from(item, where)


def _note_from(case: Case, where: str) -> tuple[Case, str]:
    others = dict(case.metadata)
    note = others.pop(Columns((), ["note"]).find(list(others), where).get("note", ""), None)
    return replace(case, metadata=others), "" if note is None else as_text(note).strip()


def _texts(item: Case | Pair) -> str:
    """Empty for recorded verdicts' cases, which need only an id."""
    sides = (item.a, item.b) if isinstance(item, Pair) else (item,)
    texts = sorted("\0".join(case.shown(name) for name in FIELDS) for case in sides if case.output is not None)
    return "\0".join(texts)
