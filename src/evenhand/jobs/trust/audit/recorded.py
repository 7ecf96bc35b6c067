"""Reading verdicts that judges gave earlier from a file."""

from collections import defaultdict
from collections.abc import Collection
from decimal import Decimal, InvalidOperation
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError
from evenhand.core.notes import warn_all
from evenhand.core.selection import Where
from evenhand.core.text import counted, listed, shorten
from evenhand.data.files import Dataset, Row, Rows, Source
from evenhand.data.files.columns import Columns, fold_name, without_mapping
from evenhand.data.files.conditions import conditions_on, matching_rows
from evenhand.evidence.intervals import Floats
from evenhand.jobs.labels.ratings import OTHER_WAY_ROUND
from evenhand.jobs.labels.spellings import Scale, read_winner
from evenhand.jobs.labels.tables import about_ids_made_dates, plain_number
from evenhand.jobs.trust.audit.cases import LabelledCases, where_advice
from evenhand.jobs.trust.audit.verdicts import Verdicts
from evenhand.judging.results.pairs import share_of

MAX_JUDGES = 100
ORDERS = ("ab", "ba")
_NULL_SPELLINGS = ("", "null", "nan", "n/a", "na")
_VERDICT_COLUMNS = ("winner", "score", "reason", "cost")
_MOST_VARIANTS = 20
"""A column with more values than this is not taken to name a variant, such as the prompt that a judge was given."""


class _RoundKey(NamedTuple):
    """What identifies one recorded round. Keys sort so that a round comes before its repeats."""

    id: str
    judge: str
    order: int
    repeat: float


class _RecordedRound(NamedTuple):
    """What a judge said in one round. Its `value` is as recorded, before any scale is applied."""

    value: float | None
    row_number: int
    reason: str
    cost: float | None


def open_verdicts(source: Source) -> Rows:
    """Open a table of verdicts, which has `order` and `winner` columns for pairs, or `score` for single outputs."""
    dataset = Dataset(source, Columns(("id", "judge"), ("winner", "score")))
    if dataset.has("id", "judge") and not dataset.has("winner") and not dataset.has("score"):
        raise InputError(f"{dataset.name} needs `order` and `winner` columns for pairs, or `score` for single outputs.")
    verdict_columns = ("order", "winner") if dataset.has("winner") else ("score",)
    with without_mapping("verdicts"):
        return dataset.rows(Columns(("id", "judge", *verdict_columns), ("reason", "cost", "repeat")))


def read_verdicts(
    table: Rows, cases: LabelledCases, where: Where, scale: Scale | None, threshold: float
) -> list[Verdicts]:
    """Return each judge's verdicts on these cases, in the order of the judges' names.

    Verdicts on other cases are passed over, so that one file serves any subset of its cases.
    """
    rounds = _read_rounds(table, cases, where)
    judges = sorted({key.judge for key in rounds})
    _check_judges(table, judges)
    if cases.pairs or scale is None:
        scale = (0, 1)
    if not cases.pairs:
        _check_scale(table, [recorded.value for recorded in rounds.values() if recorded.value is not None], scale)

    indices = {case_id: index for index, case_id in enumerate(cases.ids)}
    by_judge = {judge: Verdicts.blank(judge, len(indices), cases.pairs, threshold) for judge in judges}
    for key, recorded in sorted(rounds.items()):
        _enter_round(by_judge[key.judge], cases, indices[key.id], key.order, recorded, scale)
    for verdicts in by_judge.values():
        verdicts.final = _combine_orders(verdicts)
        verdicts.winners = np.where(np.abs(verdicts.final - 0.5) < 0.5, 0.5, verdicts.final)
        verdicts.flipped = np.ptp(verdicts.rounds, axis=1) > 0
    return list(by_judge.values())


def count_absent_as_unscored(verdicts: Verdicts, cases: LabelledCases) -> None:
    """Enter each row that a judge lacks for a labelled case as an empty one, since a failed call often leaves no row.

    A judge that has no pair in both orders was asked in one, so it lacks only the pairs for which it has no row.
    """
    is_labelled = np.array([bool(case.ratings) for case in cases.ratings.cases])
    absent = ~verdicts.asked & (is_labelled | ~is_labelled.any())[:, None]
    if cases.pairs and not verdicts.asked.all(axis=1).any():
        absent &= ~verdicts.seen[:, None] & [True, False]
    lacking = absent.any(axis=1)
    verdicts.asked |= absent
    verdicts.absent = int(absent.sum())
    verdicts.errors += [(index, "the verdicts have no row for it") for index in np.nonzero(absent)[0].tolist()]
    verdicts.final[lacking] = verdicts.winners[lacking] = verdicts.costs[lacking] = np.nan


def _enter_round(
    verdicts: Verdicts, cases: LabelledCases, index: int, order: int, recorded: _RecordedRound, scale: Scale
) -> None:
    """Put one round into a judge's verdicts. The first scored repeat of a round is its recheck."""
    low, high = scale
    value, error = np.nan, None
    if recorded.value is None:
        error = "no verdict was recorded"
    elif low <= recorded.value <= high:
        value = (recorded.value - low) / (high - low)
    else:
        error = f"the score is outside the scale {low:g} to {high:g}"

    if verdicts.asked[index, order]:
        if np.isnan(verdicts.rechecks[index, order]):
            verdicts.rechecks[index, order] = value
        return
    other_orders_cost = verdicts.costs[index] if verdicts.asked[index].any() else 0
    verdicts.costs[index] = np.nan if recorded.cost is None else other_orders_cost + recorded.cost
    verdicts.rounds[index, order] = value
    verdicts.asked[index, order] = True
    if error:
        verdicts.errors.append((index, error))
    elif recorded.reason and (index not in verdicts.reasons or value != cases.labels[index]):
        # Of a pair's two reasons, the more useful is the one that disagrees with the label.
        verdicts.reasons[index] = recorded.reason


def _combine_orders(verdicts: Verdicts) -> Floats:
    """Return the final verdict on each case. A score, or a pair that was recorded in one order, stands for both."""
    rounds = np.where(verdicts.asked, verdicts.rounds, verdicts.rounds[:, ::-1])
    shares: Floats = share_of(rounds[:, 0], rounds[:, -1])
    return shares


def _check_judges(table: Rows, judges: list[str]) -> None:
    """Refuse too many judges, or two spellings of one judge's name."""
    if len(judges) > MAX_JUDGES:
        raise InputError(f"{table.name} names {len(judges):,} judges, over the limit of {MAX_JUDGES}.")
    spellings: dict[str, str] = {}
    for judge in judges:
        folded = fold_name(normalize("NFKC", judge)).rstrip(".")
        first = spellings.setdefault(folded, judge)
        if first != judge:
            raise InputError(f"{table.name}: {first!r} and {judge!r} look like one judge. Spell it one way.")


def _check_scale(table: Rows, scores: list[float], scale: Scale) -> None:
    """Refuse a scale that most of the scores are outside. A few such scores are only the judge's failures."""
    low, high = scale
    if sum(not low <= score <= high for score in scores) > len(scores) / 2:
        example = as_typed("--scale 1 5", "scale=(1, 5)")
        raise InputError(
            f"{table.name}: most scores are outside the scale {low:g} to {high:g}. They run from "
            f"{min(scores):g} to {max(scores):g}. Give the judges' scale, as in {example}."
        )


def _read_rounds(table: Rows, cases: LabelledCases, where: Where) -> dict[_RoundKey, _RecordedRound]:
    rounds: dict[_RoundKey, _RecordedRound] = {}
    first_unknown_id = ""
    matching = matching_rows(table, conditions_on(table, where))
    warn_all(matching.notes)
    respelt = _respelt_ids(table, {row.text("id") or "" for row in table}, cases)
    for row in matching.rows:
        case_id, judge = row.text("id"), row.text("judge")
        if not case_id:
            raise row.error("it has no id.")
        if not judge:
            raise row.error("it has no judge.")
        named = cases.named_by(respelt.get(case_id, case_id))
        if not named:
            first_unknown_id = first_unknown_id or case_id
            continue
        if len(named) > 1:
            raise row.error(f"several labelled pairs were drawn from rows with the id {shorten(case_id, 60)!r}.")
        [(case_id, is_swapped)] = named
        order = _read_order(row) if cases.pairs else 0
        key = _RoundKey(id=case_id, judge=judge, order=order, repeat=row.number_in("repeat") or 0)
        recorded = _RecordedRound(
            cost=_read_cost(row),
            value=_read_share(row) if cases.pairs else _read_number(row, "score"),
            reason=row.text("reason") or "",
            row_number=row.number,
        )
        if is_swapped:
            key = key._replace(order=1 - order)
            recorded = recorded._replace(
                value=None if recorded.value is None else 1 - recorded.value,
                reason=recorded.reason and f"{OTHER_WAY_ROUND} {recorded.reason}",
            )
        first = rounds.setdefault(key, recorded)
        if first.value != recorded.value:
            raise row.error(
                f"a conflicting duplicate of row {first.row_number}: {shorten(judge, 60)} has two different verdicts "
                f"on id {shorten(case_id, 60)!r}. {_conflict_advice(table, first.row_number, row)}"
            )
    if not rounds:
        raise InputError(
            f"No id in {table.name} matches a labelled case. Its ids look like {shorten(first_unknown_id, 40)!r}, "
            f"and the labels' like {shorten(cases.ids[0], 40)!r}."
        )
    return rounds


def _respelt_ids(table: Rows, ids: Collection[str], cases: LabelledCases) -> dict[str, str]:
    """Return the labels' id for each verdict's id that is the same number, where neither has an exact match.

    A spreadsheet turns 007 into 7 and 1.10 into 1.1, in either file.
    """
    unmatched: defaultdict[Decimal | None, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for case_id in sorted(set(cases.ids).difference(ids)):
        unmatched[_exact_number(case_id)][0].append(case_id)
    for some_id in sorted(ids):
        if not cases.named_by(some_id):
            unmatched[_exact_number(some_id)][1].append(some_id)
    if None in unmatched:
        _refuse_dates(table, cases, *unmatched[None])
    respelt = {}
    for number, (in_labels, in_verdicts) in unmatched.items():
        if number is None or not in_labels or not in_verdicts:
            continue
        if len(in_labels) > 1 or len(in_verdicts) > 1:
            raise InputError(
                f"{table.name} has {listed(map(repr, in_verdicts))} for an id, and {cases.name} has "
                f"{listed(map(repr, in_labels))}. A spreadsheet may have respelt them. Spell each id one way in both."
            )
        respelt[in_verdicts[0]] = in_labels[0]
    if respelt:
        first = next(iter(respelt))
        matched = f"{table.name} and {cases.name} spell {counted(len(respelt), 'id')} in two ways"
        warn_all([f"{matched}, such as {first!r} and {respelt[first]!r}. They are matched as numbers."])
    return respelt


def _refuse_dates(table: Rows, cases: LabelledCases, in_labels: list[str], in_verdicts: list[str]) -> None:
    """Refuse unmatched ids such as 2-Jul, which could have been 7-2 or 2-7. The judge would get the blame for them."""
    if cause := about_ids_made_dates(in_labels, in_verdicts):
        raise InputError(f"{cases.name} has ids that {table.name} lacks. {cause}")
    if cause := about_ids_made_dates(in_verdicts, in_labels):
        raise InputError(f"{table.name} has ids that {cases.name} lacks. {cause}")


def _exact_number(text: str) -> Decimal | None:
    """Return an id as a number with all its digits, since two long ids may differ only in the last."""
    try:
        return Decimal(text.strip().replace(",", ".")) if plain_number(text) else None
    except InvalidOperation:  # A hash can look like a number with a vast exponent.
        return None


def _is_null(row: Row, column: str) -> bool:
    return (row.text(column) or "").strip().casefold() in _NULL_SPELLINGS


def _read_number(row: Row, column: str) -> float | None:
    return None if _is_null(row, column) else row.number_in(column)


def _read_cost(row: Row) -> float | None:
    cost = _read_number(row, "cost")
    if cost is not None and cost < 0:
        raise row.error(f"cost is {cost:g}, which is below zero.")
    return cost


def _read_share(row: Row) -> float | None:
    if _is_null(row, "winner"):
        return None
    winner = read_winner(row, "winner")
    return None if winner is None else winner.share


def _read_order(row: Row) -> int:
    text = row.text("order") or ""
    if fold_name(text) not in ORDERS:
        raise row.error(f"order is {shorten(text, 40)!r}. Write ab when output a was shown first, and ba when b was.")
    return ORDERS.index(fold_name(text))


def _conflict_advice(table: Rows, first_number: int, second: Row) -> str:
    """Return what to do about two rows that conflict. If a column tells them apart, the advice is to filter on it."""
    first = next(row for row in table if row.number == first_number)
    differing = [
        column
        for column in table.columns
        if column not in _VERDICT_COLUMNS and first.text(column) != second.text(column)
    ]
    values: dict[str, set[str | None]] = {column: set() for column in differing}
    for row in table:
        for column in differing:
            values[column].add(row.text(column))
    variant_column = min(differing, key=lambda column: len(values[column]), default=None)
    if variant_column is None or len(values[variant_column]) > _MOST_VARIANTS:
        return "Remove one, or number repeated judgments in a `repeat` column."
    choices = shorten(", ".join(sorted(map(str, values[variant_column]))), 200)
    example = where_advice(variant_column, shorten(first.text(variant_column) or "", 40))
    return f"They differ in the column {variant_column!r} ({choices}). Choose one, as in {example}."
