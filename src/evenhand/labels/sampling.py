"""A blind random sample for people to label."""

import random
from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from typing import Any, TypeVar, Unpack

from evenhand.cases.answers import Answers, read_answers
from evenhand.cases.loader import Cases
from evenhand.core.arguments import checked
from evenhand.core.cases import PROMPT_FIELDS, Case, Pair
from evenhand.core.errors import InputError
from evenhand.datasets import Reading, Source

T = TypeVar("T")


@checked
def sample_outputs(path: Source, n: int, seed: int = 0, **reading: Unpack[Reading]) -> list[dict[str, Any]]:
    """Up to `n` random rows, with only what a judge would see and an empty `label`."""
    cases = Cases(path, ["output"], **reading)
    drawn = _draw(cases, cases.check(), n, random.Random(seed))
    shown = _filled(drawn, (*PROMPT_FIELDS, "trajectory", "output"))
    return [
        {"id": case_id(case, cases), **{name: getattr(case, name) for name in shown}, "label": ""} for case in drawn
    ]


@checked
def sample_pairs(
    path: Source, n: int, seed: int = 0, models: Sequence[str] | None = None, **reading: Unpack[Reading]
) -> list[dict[str, Any]]:
    """Up to `n` random pairs, with sides shuffled, no model names and an empty `label` for a, b or tie."""
    answers, rng = read_answers(path, models or (), **reading), random.Random(seed)
    drawn = [
        pair.swapped() if rng.random() < 0.5 else pair for pair in _draw(answers.pairs(), answers.pair_count, n, rng)
    ]
    shown, pair_id = _filled([pair.a for pair in drawn], PROMPT_FIELDS[1:]), pair_ids(answers)
    return [
        {"id": pair_id(pair), "instruction": pair.question, **{name: getattr(pair.a, name) for name in shown}}
        | {"output_a": pair.output_a, "output_b": pair.output_b, "label": ""}
        for pair in drawn
    ]


def case_id(case: Case, cases: Cases) -> Any:
    """Its own id, unless several models share that."""
    return _blind("c", str(case.id), case.model or "") if cases.ids_repeat else case.id


def pair_ids(answers: Answers) -> Callable[[Pair], str]:
    """A pair's id changes if an answer does. The question stands for the prompt, unless it has several."""
    repeats = len({prompt.partition("\0")[0] for prompt in answers.by_prompt}) < len(answers.by_prompt)
    return lambda pair: _blind(
        "p", pair.a.prompt if repeats else pair.a.key("input"), *pair.models, pair.a.key("output"), pair.b.key("output")
    )


def _blind(letter: str, *texts: str) -> str:
    """It starts with a letter, so that no spreadsheet takes it for a number."""
    words = "\0".join(" ".join(text.split()) for text in texts)
    return letter + sha256(words.encode(errors="replace")).hexdigest()[:16]


def _draw(items: Iterable[T], count: int, n: int, rng: random.Random) -> list[T]:
    """They stay in the order drawn, so that a table filled in part way is still a random sample."""
    if n < 1:
        raise InputError(f"A sample needs at least one row, not {n}.")
    turns = {place: turn for turn, place in enumerate(rng.sample(range(count), min(n, count)))}
    drawn = {turns[place]: item for place, item in enumerate(items) if place in turns}
    return [drawn[turn] for turn in sorted(drawn)]


def _filled(cases: Sequence[Case], names: Iterable[str]) -> list[str]:
    return [name for name in names if any(getattr(case, name) is not None for case in cases)]
