"""Which of a run's rows count as evidence. No row is picked by its score, as that would bias their mean."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from evenhand.evidence.units import Digests

RowsToCount = Literal["all", "new"]
"""What the user may say in place of the rules: every run counts whole, or only the rows with a new id or input."""

FEWEST_NEW_ROWS = 5
LEAST_NEW_SHARE = 0.1
"""Rows that fall short of both of these are "few". A few new ones wait for a later run, and a few edits are ignored."""

RETRY_SECONDS = 3600
"""How soon the same rows must be scored again to be a retry. After that they look like an export that is stuck."""

_CASE_FIELDS = ("has_own_id", "id", "model", "trial", "input", "output", "trajectory", "metadata")
_OTHER_FIELDS = ("context", "expected", "system", "prompt_id", "images")
ROW_FIELDS = ("result.metric", "result.score", "result.error", *(f"case.{at}" for at in _CASE_FIELDS + _OTHER_FIELDS))
"""The fields of a scored case that `GivenRows` is made of."""


class _KnownRow(NamedTuple):
    """A key's row, in the last run that had it and counted."""

    exchange: int
    row: int
    score: int

    def is_changed_in(self, later: "_KnownRow") -> bool:
        """A further column, such as the time of an export, is no change unless the score follows it."""
        return self.exchange != later.exchange or (self.row != later.row and self.score != later.score)


class Counting(NamedTuple):
    """Which of one run's items count."""

    only: list[int] | None = None
    """None is all of them, and a run that does not count has none."""
    new_within_whole: list[int] | None = None
    """The items with a new id, of a run that counts whole though it has old ones."""


@dataclass(frozen=True, slots=True)
class GivenRows:
    """The rows that a run had for one metric, as hashes that hold within one process."""

    items: Digests
    """Where each row is among the run's items."""
    rows: Digests
    """All of each row's columns. The second copy of a row differs from the first, and so on."""
    has_id: Digests
    keys: Digests
    """Each row's id with its input, as an id may be only a row's number. With no id, it is all that was judged."""
    questions: Digests
    """Each row's id and input. It is 0 for a row with neither."""
    exchanges: Digests
    """Each row's input and output."""
    scores: Digests
    unscored: Digests
    repeats: Digests
    """Whether an earlier row has each row's input, model and trial."""
    drawn_from: tuple[str, ...] = ()
    """The stored hash of all the rows that each of its jobs drew from, if they all drew a sample."""
    started: float = 0

    @classmethod
    def by_metric(cls, items: Iterable[tuple[int, Sequence[Any]]]) -> dict[str, Self]:
        """Return the hashes of items that are given as their places and `ROW_FIELDS`."""
        copies = Counter[int]()

        def numbered(*values: object) -> int:
            digest = hash(values)
            copies[digest] += 1
            return hash((digest, copies[digest]))

        found, asked = defaultdict(list), set[int]()
        for item, fields in items:
            metric, score, error, has_own_id, id, model, trial, input, output, trajectory, metadata, *others = fields
            # A row's place changes from file to file, so it is no part of the row.
            name = (metric, str(id) if has_own_id else None, model, trial)
            exchange = hash(str([input, output, trajectory]))
            columns = frozenset((column, str(value)) for column, value in (metadata or {}).items())
            row = numbered(name, exchange, columns, str(others))
            key = numbered("id", name, str(input)) if has_own_id else numbered(name, exchange, str(others))
            question = hash((name, str(input))) if has_own_id or input else 0
            asking = hash((metric, model, trial, str(input)))
            flags = bool(error), bool(input) and asking in asked
            asked.add(asking)
            found[metric].append((item, row, bool(has_own_id), key, question, exchange, hash(score), *flags))
        return {metric: cls(*np.array(own, dtype=np.int64).T) for metric, own in found.items()}

    @property
    def enough(self) -> float:
        """How many of its rows are more than a few."""
        return min(FEWEST_NEW_ROWS, LEAST_NEW_SHARE * len(self.items))

    @property
    def scored(self) -> int:
        return len(self.items) - int(self.unscored.sum())

    def is_drawn_like(self, other: Self) -> bool:
        """Return whether both are samples of just the same rows."""
        return bool(self.drawn_from) and self.drawn_from == other.drawn_from

    def are_only_edits(self, changed: int, new: int) -> bool:
        """Return whether so many old rows with another output are few, or small beside the new rows."""
        return changed < max(self.enough, LEAST_NEW_SHARE * new)

    def is_nearly_within(self, other: Self) -> bool:
        """Return whether another run has all but a few of these rows. The first ones rule out most runs quickly."""
        if not any(row in other.rows for row in self.rows[:FEWEST_NEW_ROWS]):
            return False
        return bool(np.sum(~np.isin(self.rows, other.rows)) < self.enough)

    def is_within(self, other: Self) -> bool:
        return bool(np.isin(self.rows, other.rows).all())

    def has_rows_of(self, other: Self) -> bool:
        return len(self.rows) == len(other.rows) and self.is_within(other)

    def is_answered_anew_in(self, later: Self) -> bool:
        """Return whether a later run has all these questions, and answers enough of them anew to be no mere edit."""
        if not (self.questions.all() and np.isin(self.questions, later.questions).all()):
            return False
        answered_anew = ~np.isin(self.questions ^ self.exchanges, later.questions ^ later.exchanges)
        added = np.sum(~np.isin(later.questions, self.questions))
        return not later.are_only_edits(int(answered_anew.sum()), int(added))

    def by_key(self) -> dict[int, _KnownRow]:
        rows = map(_KnownRow, self.exchanges.tolist(), self.rows.tolist(), self.scores.tolist())
        return dict(zip(self.keys.tolist(), rows, strict=True))

    def new_since(self, known: Mapping[int, _KnownRow]) -> Digests:
        """Return the items whose key is not known, or none if some of those may be old.

        In a sample of a log, a question that recurs brings its old rows that were never drawn, and they look new.
        """
        is_new = np.array([key not in known for key in self.keys.tolist()], dtype=bool)
        if self.drawn_from and min(np.sum(~is_new), self.repeats[is_new].sum()) >= self.enough:
            return self.items[:0]
        return self.items[np.flatnonzero(is_new)]

    def changed_since(self, known: Mapping[int, _KnownRow]) -> list[tuple[_KnownRow, _KnownRow]]:
        """Return each known row that has changed, as it was and as it is."""
        pairs = ((known[key], now) for key, now in self.by_key().items() if key in known)
        return [(before, now) for before, now in pairs if before.is_changed_in(now)]


def count_by_rules(runs: Sequence[GivenRows | None]) -> list[Counting]:
    """Return what counts of each run, as far as its rows and the earlier ones tell.

    Among the runs, None stands for one that made its own outputs. All of those count, even if they are the same.
    """
    found = [Counting(None if run is None else []) for run in runs]
    counted: list[GivenRows] = []
    known: dict[int, _KnownRow] = {}
    groups = _scorings(runs)
    fixed = _of_fixed_cases([scorings[0][1] for scorings in groups])
    for number, scorings in enumerate(groups):
        place, run = _best_scored(scorings)
        if number in fixed:
            for each, _ in scorings[1:]:
                found[each] = Counting()
            found[scorings[0][0]] = _whole(scorings[0][1], known)
        elif len(items := _items_that_count(run, counted, known)):
            found[place] = _whole(run, known) if len(items) == len(run.items) else Counting(items.tolist())
        else:
            continue
        counted.append(run)
        known |= run.by_key()
    return found


def answered_otherwise(earlier: Sequence[GivenRows], newest: GivenRows) -> int:
    """Return how many of a run's rows have both another output and another score than when they were first seen."""
    first: dict[int, _KnownRow] = {}
    for run in reversed(earlier):
        first |= run.by_key()
    changed = newest.changed_since(first)
    return sum(before.exchange != now.exchange and before.score != now.score for before, now in changed)


def count_only_new(runs: Sequence[GivenRows | None]) -> list[Counting]:
    """Return the rows of each run whose key no earlier one had. Every row must have an id."""
    found = [Counting(None if run is None else []) for run in runs]
    known: dict[int, _KnownRow] = {}
    for place, run in map(_best_scored, _scorings(runs)):
        new = run.new_since(known).tolist()
        found[place] = Counting(None if len(new) == len(run.items) else new)
        known |= run.by_key()
    return found


def _best_scored(scorings: Sequence[tuple[int, GivenRows]]) -> tuple[int, GivenRows]:
    """Return the first that scored most rows, or the last retry that scored as many."""
    most = max(run.scored for _, run in scorings)
    fullest = [(place, run) for place, run in scorings if run.scored == most]
    return [(place, run) for place, run in fullest if run.started - fullest[0][1].started <= RETRY_SECONDS][-1]


def _whole(run: GivenRows, known: Mapping[int, _KnownRow]) -> Counting:
    new = run.new_since(known)
    is_partly_new = run.has_id.all() and run.enough <= len(new) < len(run.items)
    return Counting(new_within_whole=new.tolist() if is_partly_new else None)


def _of_fixed_cases(runs: Sequence[GivenRows]) -> set[int]:
    """Return the places of the runs on either side of a change in a system that answers the same cases each time."""
    changes = [place for place in range(1, len(runs)) if runs[place - 1].is_answered_anew_in(runs[place])]
    fixed = {*changes, *(place - 1 for place in changes)}
    # A slow fall changes only a few outputs in each run, so runs of the very same cases are also held to their first.
    for _, same_cases in groupby(range(len(runs)), key=lambda place: np.sort(runs[place].questions).tobytes()):
        first, *later = same_cases
        if any(runs[first].is_answered_anew_in(runs[place]) for place in later):
            fixed.update((first, *later))
    return fixed


def _scorings(runs: Sequence[GivenRows | None]) -> list[list[tuple[int, GivenRows]]]:
    """Return the runs and their places in groups. One with exactly the rows of the last is that run scored again."""
    groups: list[list[tuple[int, GivenRows]]] = []
    for place, run in _without_redraws(runs):
        if groups and run.has_rows_of(groups[-1][-1][1]):
            groups[-1].append((place, run))
        else:
            groups.append([(place, run)])
    return groups


def _without_redraws(runs: Sequence[GivenRows | None]) -> Iterator[tuple[int, GivenRows]]:
    """Yield the runs and their places, with only one for each set of rows that samples were drawn from."""
    seen: set[tuple[str, ...]] = set()
    given = ((place, run) for place, run in enumerate(runs) if run)
    for drawn_from, in_a_row in groupby(given, key=lambda each: each[1].drawn_from):
        draws = list(in_a_row)
        if not drawn_from:
            yield from draws
        elif drawn_from not in seen:
            # Another draw must score more rows to take the first's place, or one could draw until an alarm ended.
            fullest = max((run for _, run in draws), key=lambda run: run.scored)
            yield _best_scored([(place, run) for place, run in draws if run.has_rows_of(fullest)])
        seen.add(drawn_from)


def _items_that_count(run: GivenRows, counted: Sequence[GivenRows], known: Mapping[int, _KnownRow]) -> Digests:
    nothing = run.items[:0]
    if any(run.is_nearly_within(earlier) for earlier in counted):  # A copy or a sample.
        return nothing
    if run.has_id.all():
        new, changed = run.new_since(known), run.changed_since(known)
        new_outputs = sum(before.exchange != now.exchange for before, now in changed)
        if len(new) >= run.enough and run.are_only_edits(new_outputs, len(new)):  # An overlapping export, or a log.
            return new
        if len(changed) < run.enough:
            return nothing
    elif counted and counted[-1].is_within(run):  # A log with no ids that has grown.
        return run.items[~np.isin(run.rows, counted[-1].rows)]
    elif counted and np.isin(counted[-1].keys, run.keys).all():  # The same, with a column such as an export's time.
        last = counted[-1].by_key()
        new = run.new_since(last)
        if run.are_only_edits(len(run.changed_since(last)), len(new)):
            return new if len(new) >= run.enough else nothing
    return run.items
