"""How much of a run is new evidence: outputs that an earlier run scored say nothing more about the system."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evenhand.evidence.units import Digests

LEAST_NEW_SHARE = 0.1
"""A run with less that is new is hardly more than the old rows' mean again, so it is not counted."""

ROW_FIELDS = ("has_own_id", "id", "model", "trial", "input", "output", "trajectory", "context")
"""The fields of a case that tell its row from others. Other columns, such as the time of an export, do not."""


@dataclass(frozen=True, slots=True)
class GivenRows:
    """The distinct rows that a run was given, as hashes that hold within one process."""

    rows: Digests
    cases: Digests
    """What each row is an answer to."""

    @classmethod
    def of(cls, rows: Iterable[Sequence[object]]) -> Self:
        """Return the hashes of rows that are given as their `ROW_FIELDS`."""
        found = {}
        for has_own_id, id, model, trial, input, output, trajectory, context in rows:
            asked = input or trajectory or context
            # A row's place changes from file to file, so it names a case only if nothing else does.
            case = hash((str(id) if has_own_id or not asked else None, model, trial, str(asked)))
            found[hash((case, str(output), str(trajectory), str(context)))] = case
        return cls(np.fromiter(found, np.int64), np.fromiter(found.values(), np.int64))


def new_shares(runs: Sequence[GivenRows | None]) -> list[float]:
    """Return the share of each run's rows that is new evidence, which is 0 for a run that does not count.

    None stands for a run that made its own outputs. All of those are new, even if they are the same again.
    """
    fixed = _fixed_cases([run for run in runs if run])
    seen: set[int] = set()
    shares = []
    for run in runs:
        if run is None:
            shares.append(1.0)
            continue
        rows = run.rows.tolist()
        old = sum(row in seen and case not in fixed for row, case in zip(rows, run.cases.tolist(), strict=True))
        share = (len(rows) - old) / len(rows) if old else 1.0
        shares.append(share if share >= LEAST_NEW_SHARE else 0.0)
        if shares[-1]:  # Otherwise its new rows wait for a run that counts.
            seen.update(rows)
    return shares


def _fixed_cases(runs: Sequence[GivenRows]) -> set[int]:
    """Return the cases of the runs that show a system being run again: more cases have new outputs than are new."""
    seen: set[int] = set()
    known: set[int] = set()
    fixed: set[int] = set()
    for run in runs:
        rows, cases = run.rows.tolist(), run.cases.tolist()
        unchanged = {case for row, case in zip(rows, cases, strict=True) if row in seen}
        others = set(cases) - unchanged
        if len(others & known) > len(others - known):
            fixed.update(cases)
        seen.update(rows)
        known.update(cases)
    return fixed
