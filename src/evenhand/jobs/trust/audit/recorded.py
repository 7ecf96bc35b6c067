"""Verdicts that judges gave earlier, from a file."""

from collections import defaultdict
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.text import shorten
from evenhand.data.files import Dataset, Row, Rows, Source
from evenhand.data.files.columns import Columns, fold_name
from evenhand.evidence.intervals import Floats
from evenhand.jobs.labels.spellings import Scale, read_winner
from evenhand.jobs.trust.audit.cases import LabelledCases, RowFilter, matching, where_advice
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.judging.results.pairs import share_of

MAX_JUDGES = 100
ORDERS = ("ab", "ba")
_NULLS = ("", "null", "nan", "n/a", "na")
_NO_VERDICT, _OFF_SCALE = "no verdict was recorded", "the score is outside the scale"


class Key(NamedTuple):
    id: str
    judge: str
    order: int
    repeat: float


class Said(NamedTuple):
    value: float | None
    """As recorded, before any scale."""
    row: int
    reason: str
    cost: float | None


def open_verdicts(source: Source) -> Rows:
    dataset = Dataset(source, Columns(("id", "judge"), ("winner", "score")))
    if dataset.has("id", "judge") and not dataset.has("winner") and not dataset.has("score"):
        raise InputError(f"{dataset.name} needs `order` and `winner` columns for pairs, or `score` for single outputs.")
    verdict = ("order", "winner") if dataset.has("winner") else ("score",)
    return dataset.rows(Columns(("id", "judge", *verdict), ("reason", "cost", "repeat")))


def read_verdicts(
    table: Rows, cases: LabelledCases, where: RowFilter, scale: Scale | None, threshold: float
) -> list[Verdicts]:
    """Verdicts on other cases are passed over, so that one file serves any subset of its cases."""
    places = {name: place for place, name in enumerate(cases.ids)}
    rounds = _read_rounds(table, cases, where)
    judges = sorted({key.judge for key in rounds})
    _check_judges(table, judges)
    found = {judge: Verdicts.blank(judge, len(places), cases.pairs, threshold) for judge in judges}
    if not cases.pairs:
        _check_scale(table, [look.value for look in rounds.values() if look.value is not None], scale)
    low, high = (0, 1) if cases.pairs or scale is None else scale
    for key, look in sorted(rounds.items()):
        verdicts, place = found[key.judge], places[key.id]
        value = np.nan if look.value is None or not low <= look.value <= high else (look.value - low) / (high - low)
        if verdicts.asked[place, key.order]:
            if np.isnan(verdicts.again[place, key.order]):
                verdicts.again[place, key.order] = value
            continue
        earlier = verdicts.costs[place] if verdicts.asked[place].any() else 0
        verdicts.costs[place] = np.nan if look.cost is None else earlier + look.cost
        verdicts.rounds[place, key.order], verdicts.asked[place, key.order] = value, True
        if np.isnan(value):
            verdicts.errors.append((place, _NO_VERDICT if look.value is None else f"{_OFF_SCALE} {low:g} to {high:g}"))
        elif look.reason and (place not in verdicts.reasons or value != cases.labels[place]):
            verdicts.reasons[place] = look.reason
    for verdicts in found.values():
        verdicts.final, verdicts.flipped = _combine(verdicts), np.ptp(verdicts.rounds, axis=1) > 0
    return list(found.values())


def _check_judges(table: Rows, judges: list[str]) -> None:
    if len(judges) > MAX_JUDGES:
        raise InputError(f"{table.name} names {len(judges):,} judges, over the limit of {MAX_JUDGES}.")
    spellings: dict[str, str] = {}
    for judge in judges:
        first = spellings.setdefault(fold_name(normalize("NFKC", judge)).rstrip("."), judge)
        if first != judge:
            raise InputError(f"{table.name}: {first!r} and {judge!r} look like one judge. Spell it one way.")


def _combine(verdicts: Verdicts) -> Floats:
    """A score, or a pair that was recorded in one order, stands for both."""
    forward, swapped = np.where(verdicts.asked, verdicts.rounds, verdicts.rounds[:, ::-1]).T[[0, -1]]
    shares: Floats = share_of(forward, swapped)
    return shares


def _read_rounds(table: Rows, cases: LabelledCases, where: RowFilter) -> dict[Key, Said]:
    ids = set(cases.ids)
    rounds: dict[Key, Said] = {}
    stranger = ""
    for row in matching(table, where):
        name, judge = row.text("id"), row.text("judge")
        if not name or not judge:
            raise row.error(f"it has no {'judge' if name else 'id'}.")
        if name not in ids:
            stranger = stranger or name
            continue
        key = Key(name, judge, _order(row) if cases.pairs else 0, row.number_in("repeat") or 0)
        cost = None if _is_null(row, "cost") else row.number_in("cost")
        if cost is not None and cost < 0:
            raise row.error(f"cost is {cost:g}, which is below zero.")
        look = Said(_value(row, cases.pairs), row.number, row.text("reason") or "", cost)
        if (first := rounds.setdefault(key, look)).value != look.value:
            raise _conflict(table, row, first.row, key)
    if not rounds:
        raise InputError(
            f"No id in {table.name} matches a labelled case. Its ids look like {shorten(stranger, 40)!r}, "
            f"and the labels' like {shorten(cases.ids[0], 40)!r}."
        )
    return rounds


def _is_null(row: Row, column: str) -> bool:
    return (row.text(column) or "").strip().casefold() in _NULLS


def _value(row: Row, pairs: bool) -> float | None:
    if _is_null(row, "winner" if pairs else "score"):
        return None
    if not pairs:
        return row.number_in("score")
    winner = read_winner(row, "winner")
    return None if winner is None else winner.share


def _order(row: Row) -> int:
    text = row.text("order") or ""
    if fold_name(text) not in ORDERS:
        raise row.error(f"order is {shorten(text, 40)!r}. Write ab when output a was shown first, and ba when b was.")
    return ORDERS.index(fold_name(text))


def _check_scale(table: Rows, scores: list[float], scale: Scale | None) -> None:
    """A few scores off the scale are the judge's failures. Many mean that it is the wrong scale."""
    low, high = scale or (0, 1)
    if sum(not low <= score <= high for score in scores) > len(scores) / 2:
        example = as_typed("--scale 1 5", "scale=(1, 5)")
        raise InputError(
            f"{table.name}: most scores are outside the scale {low:g} to {high:g}. They run from "
            f"{min(scores):g} to {max(scores):g}. Give the judges' scale, as in {example}."
        )


def _conflict(table: Rows, row: Row, first_number: int, key: Key) -> InputError:
    """Said for a column, such as a prompt variant, that tells the two rows apart."""
    first = next(each for each in table if each.number == first_number)
    differing = [
        column
        for column in table.columns
        if column not in ("winner", "score", "reason", "cost") and row.text(column) != first.text(column)
    ]
    values = defaultdict(set)
    for each in table:
        for column in differing:
            values[column].add(each.text(column))
    advice = "Remove one, or number repeated judgments in a `repeat` column."
    column = min(differing, key=lambda column: len(values[column]), default="")
    if 0 < len(values[column]) <= 20:
        choices = shorten(", ".join(sorted(map(str, values[column]))), 200)
        advice = (
            f"They differ in the column {column!r} ({choices}). "
            f"Choose one, as in {where_advice(column, shorten(first.text(column) or '', 40))}."
        )
    return row.error(
        f"a conflicting duplicate of row {first_number}: {shorten(key.judge, 60)} has two different verdicts "
        f"on id {shorten(key.id, 60)!r}. {advice}"
    )
