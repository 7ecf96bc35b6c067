"""A blind random sample of a file, for people to label."""

import random
from os import PathLike
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.scores import FIELDS
from evenhand.scoring.cases import cases_in, count_checked, open_cases


def sample_outputs(path: str | PathLike[str], n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Up to `n` random rows, with only what a judge would see and an empty `label`."""
    if n < 1:
        raise InputError(f"A sample needs at least one row, not {n}.")
    table = open_cases(path)
    rows = count_checked(table, [])
    # They stay in the order drawn, so that a table filled in part way is still a random sample.
    turns = {place: turn for turn, place in enumerate(random.Random(seed).sample(range(rows), min(n, rows)))}
    shown = [field for field in (*FIELDS[1:], "output") if field in table.columns]
    drawn = {
        turns[place]: {"id": name, **{field: getattr(case, field) for field in shown}, "label": ""}
        for place, (_, name, case) in enumerate(cases_in(table))
        if place in turns
    }
    return [drawn[turn] for turn in sorted(drawn)]
