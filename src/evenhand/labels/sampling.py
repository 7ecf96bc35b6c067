"""A blind random sample for people to label."""

import random
from collections.abc import Iterable, Sequence
from hashlib import sha256
from typing import Any, TypeVar

from evenhand.cases.answers import read_answers
from evenhand.cases.loader import Cases
from evenhand.core.cases import FIELDS, Case, Pair
from evenhand.core.errors import InputError
from evenhand.datasets import Source

T = TypeVar("T")


def sample_outputs(path: Source, n: int, seed: int = 0) -> list[dict[str, Any]]:
    """Up to `n` random rows, with only what a judge would see and an empty `label`."""
    cases = Cases(path, ["output"])
    drawn = _draw(cases, cases.check(), n, random.Random(seed))
    shown = _filled(drawn, (*FIELDS[1:], "output"))
    return [{"id": case.id, **{name: getattr(case, name) for name in shown}, "label": ""} for case in drawn]


def sample_pairs(path: Source, n: int, seed: int = 0, models: Sequence[str] = ()) -> list[dict[str, Any]]:
    """Up to `n` random pairs, with sides shuffled, no model names and an empty `label` for a, b or tie."""
    answers, rng = read_answers(path, models), random.Random(seed)
    drawn = [
        pair.swapped() if rng.random() < 0.5 else pair for pair in _draw(answers.pairs(), answers.pair_count, n, rng)
    ]
    return [
        {
            "id": pair_id(pair),
            "instruction": pair.question,
            "output_a": pair.output_a,
            "output_b": pair.output_b,
            "label": "",
        }
        for pair in drawn
    ]


def pair_id(shown: Pair) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number. It changes if an answer does."""
    texts = (shown.question, *shown.models, shown.output_a, shown.output_b)
    words = "\0".join(" ".join(text.split()) for text in texts)
    return "p" + sha256(words.encode(errors="replace")).hexdigest()[:16]


def _draw(items: Iterable[T], count: int, n: int, rng: random.Random) -> list[T]:
    """They stay in the order drawn, so that a table filled in part way is still a random sample."""
    if n < 1:
        raise InputError(f"A sample needs at least one row, not {n}.")
    turns = {place: turn for turn, place in enumerate(rng.sample(range(count), min(n, count)))}
    drawn = {turns[place]: item for place, item in enumerate(items) if place in turns}
    return [drawn[turn] for turn in sorted(drawn)]


def _filled(cases: Sequence[Case], names: Iterable[str]) -> list[str]:
    return [name for name in names if any(getattr(case, name) is not None for case in cases)]
