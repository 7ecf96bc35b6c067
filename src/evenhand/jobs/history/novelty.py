"""Which of a run's rows are new evidence: those that an earlier run scored say nothing more about the system."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from evenhand.data.files.columns import fold_name
from evenhand.evidence.units import Digests

FEWEST_NEW_ROWS = 5
LEAST_NEW_SHARE = 0.1
"""New rows that fall short of both of these wait for a later run."""
LEAST_VARYING_SHARE = 0.05
"""When so many of the old rows come back changed, or in other numbers, they are no copies."""

_CASE_FIELDS = ("has_own_id", "id", "model", "trial", "input", "trajectory", "context", "metadata")
_OTHER_FIELDS = ("output", "expected", "system", "prompt_id")
ROW_FIELDS = ("result.metric", "result.score", "result.error", *(f"case.{at}" for at in _CASE_FIELDS + _OTHER_FIELDS))
"""The fields of a scored case that tell its row from others."""


@dataclass(frozen=True, slots=True)
class GivenRows:
    """The rows that a run scored on one metric, as hashes that hold within one process."""

    items: Digests
    """Where each row is among the run's items."""
    rows: Digests
    cases: Digests
    """What each row is an answer to. It is 0 for an unscored row, which tells nothing of its case."""

    @classmethod
    def by_metric(cls, items: Iterable[tuple[int, Sequence[Any]]], sliced: Collection[str]) -> dict[str, Self]:
        """Return the hashes of items that are given as their places and `ROW_FIELDS`. `sliced` has folded names."""
        found = defaultdict(list)
        for item, fields in items:
            metric, score, error, has_own_id, id, model, trial, input, trajectory, context, metadata, *others = fields
            asked = input or trajectory or context
            # A row's place changes from file to file, so it is no part of the row, and names only a case with no input.
            own_id = str(id) if has_own_id else None
            case = hash((own_id if asked else str(id), model, trial, str(asked)))
            # Beside an id, a column such as the time of an export may differ. One that a metric reads moves the score.
            columns = frozenset(
                (name, str(value))
                for name, value in (metadata or {}).items()
                if not has_own_id or fold_name(name) in sliced
            )
            row = hash((own_id, model, trial, str([input, trajectory, context, *others]), columns, score))
            found[metric].append((item, row, 0 if error else case))
        return {metric: cls(*np.array(own, dtype=np.int64).T) for metric, own in found.items()}


def new_items(runs: Sequence[GivenRows | None]) -> list[list[int] | None]:
    """Return the items of each run that are new evidence. None is all of them, and a run that does not count has none.

    Among the runs, None stands for one that made its own outputs. All of those are new, even if they are the same.
    """
    rerun = _rerun_cases([run for run in runs if run])
    seen: dict[int, int] = {}  # How many of each row there were, in the last run that had it and counted.
    last = Counter[int]()
    found: list[list[int] | None] = []
    for run in runs:
        if run is None:
            found.append(None)
            continue
        counts = Counter(run.rows.tolist())
        if last and last < counts:  # A log that has grown.
            new = _beyond(run, seen, ())
        else:
            new = run.items.tolist() if _is_fresh_traffic(counts, seen) else _beyond(run, seen, rerun)
        if len(new) < min(FEWEST_NEW_ROWS, LEAST_NEW_SHARE * len(run.items)):
            found.append([])
            continue
        found.append(None if len(new) == len(run.items) else new)
        seen.update(counts)
        last = counts
    return found


def _beyond(run: GivenRows, seen: dict[int, int], rerun: Collection[int]) -> list[int]:
    """Return the items that are of a case that is run again, or are more copies of their row than were seen."""
    copies = Counter[int]()
    new = []
    for item, row, case in zip(run.items.tolist(), run.rows.tolist(), run.cases.tolist(), strict=True):
        copies[row] += 1
        if case in rerun or copies[row] > seen.get(row, 0):
            new.append(item)
    return new


def _is_fresh_traffic(counts: Counter[int], seen: dict[int, int]) -> bool:
    """Return whether equal rows recur in other numbers, as common questions with stock answers do."""
    differs = [count != seen[row] for row, count in counts.items() if row in seen]
    return sum(differs) >= LEAST_VARYING_SHARE * len(differs)


def _rerun_cases(runs: Sequence[GivenRows]) -> set[int]:
    """Return the cases of the runs in which old cases came back changed, which shows a system being run again.

    Their unchanged rows are evidence too, in every run. The changed ones alone would be no fair sample.
    """
    last_rows: dict[int, set[int]] = {}
    rerun: set[int] = set()
    for run in runs:
        rows = defaultdict(set)
        for row, case in zip(run.rows.tolist(), run.cases.tolist(), strict=True):
            if case:
                rows[case].add(row)
        changed = [own.isdisjoint(last_rows[case]) for case, own in rows.items() if case in last_rows]
        if sum(changed) > min(len(rows) - len(changed), LEAST_VARYING_SHARE * len(changed)):
            rerun.update(rows)
        last_rows |= rows
    return rerun
