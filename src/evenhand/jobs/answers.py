"""Several models' answers to a set of prompts, and the pairs that they make."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from typing import Unpack

import numpy as np

from evenhand.core.advice import as_typed
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import counted, listed, shorten
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.cases.blanks import BlankCounter
from evenhand.data.cases.loader import Cases, check_spelling
from evenhand.data.cases.slices import SliceColumns, Slicer
from evenhand.data.files import ReadOptions, Source
from evenhand.evidence.bradley_terry import groups
from evenhand.evidence.intervals import Floats

MAX_MODELS = 500


@dataclass(frozen=True, slots=True)
class ModelAnswers:
    name: str
    models: tuple[str, ...]
    by_prompt: Mapping[str, Mapping[str, Case]]
    """Each prompt's cases, by model."""
    slicer: Slicer
    notes: tuple[str, ...] = ()
    unusable: tuple[str, ...] = ()
    """The faults of rows that were let through, but name no prompt or no model."""
    alone: Sequence[Mapping[str, Case]] = ()
    """The prompts that only one model answered."""

    @property
    def pair_count(self) -> int:
        return sum(len(cases) * (len(cases) - 1) // 2 for cases in self.by_prompt.values())

    def pairs(self, criteria: str | None = None) -> Iterator[Pair]:
        for cases in self.by_prompt.values():
            for first, second in combinations(sorted(cases), 2):
                yield Pair(cases[first], cases[second], criteria)


def read_answers(
    source: Source, models: Sequence[str] = (), by: SliceColumns = None, **reading: Unpack[ReadOptions]
) -> ModelAnswers:
    """`models` picks some of the file's models, or says which columns of a wide file are models."""
    cases = Cases(source, ["input", "output"], models=models, **reading)
    slicer = Slicer.of(cases, by)
    by_prompt, named, unusable = _by_prompt(cases, models)
    for model in models:
        if model not in named:
            raise InputError(f"{cases.name}: {unknown_name('model', model, named)}")
    check_spelling(named, cases.name)
    chosen = sorted(set(models or named))
    check_field(chosen, cases.name)
    given = Counter(model for each in by_prompt.values() for model in each)
    shared = {prompt: each for prompt, each in by_prompt.items() if len(each) > 1}
    answers = ModelAnswers(cases.name, tuple(model for model in chosen if given[model]), shared, slicer)
    check_field(answers.models, cases.name)
    if not shared:
        raise InputError(
            f"{cases.name}: no prompt has answers from two models, so none can be compared.{_why_apart(by_prompt)}"
        )
    for each in shared.values():
        _check_slices(list(each.values()), slicer, cases.name)
    answered = np.array([[model in each for model in answers.models] for each in shared.values()], dtype=float)
    if apart := never_compared(answers.models, answered.T @ answered):
        raise InputError(f"{cases.name}: {apart}. Give them a prompt in common, or rank each group alone.")
    if gaps := {model: len(by_prompt) - given[model] for model in chosen if given[model] < len(by_prompt)}:
        lost = len(by_prompt) * len(chosen) * (len(chosen) - 1) // 2 - answers.pair_count
        cases.notes.append(
            f"Left out {counted(lost, 'pair')} for {counted(sum(gaps.values()), 'missing answer')}: "
            f"{listed(f'{count:,} from {model}' for model, count in gaps.items())}.{_why_apart(by_prompt)}"
        )
    alone = [each for each in by_prompt.values() if len(each) == 1]
    return replace(answers, notes=tuple(cases.notes), unusable=tuple(unusable), alone=alone)


def _why_apart(by_prompt: Mapping[str, Mapping[str, Case]]) -> str:
    """When one question has several prompts, say what tells them apart."""
    first: dict[str, Case] = {}
    for case in (next(iter(cases.values())) for cases in by_prompt.values() if cases):
        twin = first.setdefault(case.prompt.partition("\0")[0], case)
        for name in PROMPT_FIELDS[1:]:
            if twin.shown(name) != case.shown(name):
                unmapped = as_typed(f"--map {name}=", f'fields={{"{name}": ""}}')
                return f" A question with another `{name}` is another prompt. To ignore it, add {unmapped}"
    return ""


def _check_slices(cases: Sequence[Case], slicer: Slicer, where: str) -> None:
    for column in slicer.columns:
        values = {tuple(slicer.keys_in(column, case.column(column))) for case in cases} - {((column, None),)}
        if len(values) > 1:
            raise InputError(
                f"{where}: the answers to {shorten(cases[0].shown('input'), 40)!r} differ in {column!r}. "
                "A ranking can be sliced only by what describes the prompt."
            )


def _by_prompt(cases: Cases, chosen: Sequence[str]) -> tuple[dict[str, dict[str, Case]], list[str], list[str]]:
    """The answers of the chosen models, the name of every model, and the faults of the rows that are no answer."""
    by_prompt: dict[str, dict[str, Case]] = {}
    rows: dict[str, dict[str, int]] = {}
    unusable, blanks = [], BlankCounter(cases)

    def check(case: Case) -> None:
        if not case.model or not case.text("input"):
            raise InputError(f"the {'prompt' if case.model else 'model'} is missing.")
        if not chosen or case.model in chosen:
            case.check_comparable()
            blanks.see(case)

    for row, found in cases.by_row(check):
        for case in found:
            if not (model := case.model) or not case.shown("input"):
                unusable.append(case.fault or "")
                continue
            prompt = case.prompt
            if (earlier := rows.setdefault(model, {}).setdefault(prompt, row.number)) != row.number:
                raise row.error(
                    f"it is a duplicate of row {earlier}, which also has {model}'s answer to "
                    f"{shorten(case.shown('input'), 40)!r}. Keep one."
                )
            answers = by_prompt.setdefault(prompt, {})
            if not chosen or model in chosen:
                answers[model] = case
    blanks.check()
    return by_prompt, list(rows), unusable


def check_field(models: Sequence[str], where: object) -> None:
    if len(models) < 2:
        found = f"only {listed(models)}" if models else "none"
        raise InputError(f"{where}: a ranking needs at least two models, but there is {found}.")
    if len(models) > MAX_MODELS:
        raise InputError(f"{where}: {len(models):,} models are more than the limit of {MAX_MODELS}.")


def never_compared(models: Sequence[str], meetings: Floats) -> str | None:
    """Say which groups of models have nothing to link them, if any."""
    labels = groups(meetings)
    if not labels.any():
        return None
    apart = (listed(compress(models, labels == label), 4) for label in set(labels))
    return "these groups of models are not connected, as they were never compared, even through others: " + listed(
        sorted(f"({group})" for group in apart)
    )
