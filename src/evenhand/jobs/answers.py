"""Reads several models' answers to a set of prompts, and makes the pairs that compare them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from math import comb
from operator import attrgetter
from typing import Unpack

import numpy as np

from evenhand.core.advice import as_typed, field_option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.text import as_text, counted, listed, shorten
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.cases.blanks import BlankCounter
from evenhand.data.cases.loader import Cases, check_spelling
from evenhand.data.cases.pairing import by_id_and_input, by_prompt_id, by_question, by_script
from evenhand.data.cases.shapes import PairShape
from evenhand.data.cases.sides import with_shared_prompt
from evenhand.data.cases.slices import SliceColumns, Slicer
from evenhand.data.chats.conversations import is_conversation
from evenhand.data.files import ReadOptions, Source
from evenhand.data.files.columns import fold_name
from evenhand.data.files.rows import FILE
from evenhand.evidence.bradley_terry import groups
from evenhand.evidence.intervals import Floats
from evenhand.jobs.selection import SelectedCases

MAX_MODELS = 500
_STANDARDS = (fold_name("criteria"), fold_name("expected_tools"))
"""The further columns that say what a right answer is, as `expected` does."""


@dataclass(frozen=True, slots=True)
class ModelAnswers:
    """Several models' answers to a set of prompts.

    Attributes:
        name: The name of their source, for messages.
        models: The models that gave an answer, sorted.
        by_prompt: For each prompt and trial that two or more models answered, their answers by model.
        slicer: What splits the prompts by the columns that the user named.
        notes: Warnings about the source, such as that answers are missing.
        unusable: The fault of each row that `skip_invalid` let through, but which names no prompt or no model.
        alone: For each prompt that only one model answered, that answer by its model.
        intended: If only some rows were read, the models that the user meant, in the whole source's order.
        skipped: The blank answers that `blanks="skip"` left out.
    """

    name: str
    models: tuple[str, ...]
    by_prompt: Mapping[str, Mapping[str, Case]]
    slicer: Slicer
    notes: tuple[str, ...] = ()
    unusable: tuple[str, ...] = ()
    alone: Sequence[Mapping[str, Case]] = ()
    intended: Sequence[str] = ()
    skipped: Sequence[Case] = ()

    @property
    def prompts(self) -> list[Mapping[str, Case]]:
        """The answers to every prompt and trial, including those that only one model answered."""
        return [*self.by_prompt.values(), *self.alone]

    @property
    def pair_count(self) -> int:
        """How many pairs there are in all."""
        return sum(comb(len(cases), 2) for cases in self.by_prompt.values())

    def skipped_with_their_prompts(self) -> Iterator[Case]:
        """Yield the skipped answers to the prompts that are gone, as no model answered them."""
        unanswered = Counter[tuple[str, str]]()
        for cases in self.prompts if self.skipped else ():
            prompt = next(iter(cases.values())).prompt_and_trial
            unanswered.update((model, prompt) for model in self.models if model not in cases)
        for case in self.skipped:
            if case.model in self.models:
                unanswered[case.model, case.prompt_and_trial] -= 1
                if unanswered[case.model, case.prompt_and_trial] < 0:
                    yield case

    def baseline_first(self, chosen: Sequence[str]) -> list[str]:
        """Return the models of a comparison in the order of `chosen`, or else of the source.

        Raises:
            InputError: If the rows that were selected lack one, which would drop out of the verdict unseen.
        """
        if absent := [model for model in self.intended if model not in self.models]:
            raise InputError(
                f"{self.name}: there is no answer of {listed(absent)}. "
                f"To compare the others, name them with {as_typed('--model', 'models')}."
            )
        return list(dict.fromkeys([*chosen, *self.intended, *(model for each in self.prompts for model in each)]))

    def pairs(self, criteria: str | None = None) -> Iterator[Pair]:
        """Yield every pair of answers to the same prompt, with its two models in sorted order."""
        for cases in self.by_prompt.values():
            for first, second in combinations(sorted(cases), 2):
                yield Pair(cases[first], cases[second], criteria)


@dataclass(frozen=True, slots=True, kw_only=True)
class _GroupedAnswers:
    """A source's rows, grouped by prompt and not yet checked as a whole.

    Attributes:
        by_prompt: For every prompt, the answers of the models that the user asked for.
        all_models: Every model that the source names, whether or not it was asked for.
        unusable: The fault of each row that names no prompt or no model.
    """

    by_prompt: dict[str, dict[str, Case]]
    all_models: list[str]
    unusable: list[str]


def cases_in(prompts: Iterable[Mapping[str, Case]]) -> Iterator[Case]:
    """Yield every model's answer to each of the prompts."""
    for by_model in prompts:
        yield from by_model.values()


def read_answers(
    source: Source,
    models: Sequence[str] = (),
    by: SliceColumns = None,
    *,
    own_contexts: bool = False,
    job: str = "a ranking",
    **reading: Unpack[ReadOptions],
) -> ModelAnswers:
    """Read a source of answers, and raise `InputError` unless its models can all be ranked against each other.

    `models` picks some of the source's models, or says which columns of a wide file are models. With `own_contexts`,
    each model may have its own context for a question, as when each answer is to be scored by itself.
    Errors name the `job`.
    """
    cases = SelectedCases(source, ["input", "output"], models=models, paired=not own_contexts, **reading)
    slicer = Slicer.of(cases, by)
    by_id = own_contexts and not {"id", "prompt_id"}.isdisjoint(cases.rows.fields)
    grouped = _group_by_prompt(cases, models, by_id)
    for model in models:
        if model not in grouped.all_models:
            raise InputError(f"{cases.name}: {unknown_name('model', model, grouped.all_models)}")
    check_spelling(grouped.all_models, cases.name)
    cases.refuse_silent_models(models)
    chosen = sorted(set(models or grouped.all_models))
    advice = ""
    if not models and FILE in cases.rows.columns:
        advice = f" If each file holds one version's answers, add {field_option('model', FILE)}."
    check_field(chosen, cases.name, job, advice)

    by_prompt = grouped.by_prompt
    if by_id:
        by_prompt = _joined_by(_joined_by(by_prompt, attrgetter("prompt_and_trial")), by_id_and_input)
    if own_contexts:
        by_prompt = _joined_by(_joined_by(by_prompt, by_prompt_id), by_question)
    elif not isinstance(cases.shape, PairShape):
        by_prompt = _with_chats_joined(by_prompt)
    answer_counts = Counter(model for by_model in by_prompt.values() for model in by_model)
    answers = ModelAnswers(
        name=cases.name,
        models=tuple(model for model in chosen if answer_counts[model]),
        by_prompt={prompt: by_model for prompt, by_model in by_prompt.items() if len(by_model) > 1},
        slicer=slicer,
        unusable=tuple(grouped.unusable),
        alone=[by_model for by_model in by_prompt.values() if len(by_model) == 1],
        intended=() if models else cases.models_before_selection(),
        skipped=cases.skipped_cases,
    )
    check_field(answers.models, cases.name, job)
    if not answers.by_prompt:
        hint = _hint_on_split_prompts(by_prompt)
        if not hint and any(case.trial is not None for case in cases_in(answers.alone)):
            hint = " Answers are compared within a trial, so number every model's trials alike."
        raise InputError(f"{cases.name}: no prompt has answers from two models, so none can be compared.{hint}")
    _check_slices(answers)
    if own_contexts:
        _check_standards(answers)
    _check_connected(answers)

    notes = list(cases.notes)
    if absent := [model for model in answers.intended if model not in answers.models]:
        notes.append(f"The rows that were selected have no answer of {listed(absent)}.")
    missing = {
        model: len(by_prompt) - answer_counts[model] for model in chosen if answer_counts[model] < len(by_prompt)
    }
    if missing:
        lost_pairs = len(by_prompt) * comb(len(chosen), 2) - answers.pair_count
        whose = listed(f"{count:,} from {model}" for model, count in missing.items())
        notes.append(
            f"Left out {counted(lost_pairs, 'pair')} for {counted(sum(missing.values()), 'missing answer')}: "
            f"{whose}.{_hint_on_split_prompts(by_prompt)}"
        )
    return replace(answers, notes=tuple(notes))


def _group_by_prompt(cases: Cases, chosen: Sequence[str], by_id: bool) -> _GroupedAnswers:
    """Check each row, and group the chosen models' answers by prompt, and perhaps id. If none is chosen, all are."""
    by_prompt: dict[str, dict[str, Case]] = {}
    row_numbers_by_model: dict[str, dict[str, int]] = {}
    unusable = []
    blanks = BlankCounter(cases)

    def check(case: Case) -> None:
        if not case.model:
            raise InputError("the model is missing.")
        if not case.text("input"):
            raise InputError("the prompt is missing.")
        if not chosen or case.model in chosen:
            case.check_comparable()
            blanks.see(case)

    for row, cases_of_row in cases.by_row(check):
        for case in cases_of_row:
            model = case.model
            if not model or not case.shown("input"):
                unusable.append(case.fault or "")
                continue
            prompt = case.prompt_and_trial
            if by_id:
                prompt += f"\0{case.id if case.has_own_id else ''}\0{case.prompt_id}"
            first_row = row_numbers_by_model.setdefault(model, {}).setdefault(prompt, row.number)
            if first_row != row.number:
                raise row.error(
                    f"it is a duplicate of row {first_row}, which also has {model}'s answer to "
                    f"{shorten(case.shown('input'), 40)!r}. Keep one or, if they are trials, number them in a "
                    "`trial` column."
                )
            if not chosen or model in chosen:
                by_prompt.setdefault(prompt, {})[model] = case
            elif not by_id:  # An id may be the row's own, and then shows no prompt that the chosen models lack.
                by_prompt.setdefault(prompt, {})
    blanks.check()
    return _GroupedAnswers(by_prompt=by_prompt, all_models=list(row_numbers_by_model), unusable=unusable)


def _with_chats_joined(by_prompt: dict[str, dict[str, Case]]) -> dict[str, dict[str, Case]]:
    """Join the chats in which models were asked the same, and which differ only in the models' own turns and calls."""
    if not any(is_conversation(case.input) for case in cases_in(by_prompt.values())):
        return by_prompt
    joined = _joined_by(by_prompt, by_script)
    for prompt, by_model in joined.items():
        if len(by_model) > len(by_prompt[prompt]):
            joined[prompt] = dict(zip(by_model, with_shared_prompt(list(by_model.values())), strict=True))
    return joined


def _joined_by(by_prompt: dict[str, dict[str, Case]], key_of: Callable[[Case], Hashable]) -> dict[str, dict[str, Case]]:
    """Join the prompts that share a key, wherever no model has answered more than one of them."""
    by_key: defaultdict[Hashable, list[str]] = defaultdict(list)
    for prompt, by_model in by_prompt.items():
        if by_model and (key := key_of(next(iter(by_model.values())))):
            by_key[key].append(prompt)
    joined = dict(by_prompt)
    for first, *others in by_key.values():
        models = [model for prompt in (first, *others) for model in by_prompt[prompt]]
        if len(set(models)) == len(models):
            for prompt in others:
                joined[first] = joined[first] | joined.pop(prompt)
    return joined


def _hint_on_split_prompts(by_prompt: Mapping[str, Mapping[str, Case]]) -> str:
    """Return a sentence that names the field which splits one question into several prompts, if one does."""
    first_by_question: dict[str, Case] = {}
    first_by_prompt_id: dict[object, Case] = {}
    for by_model in by_prompt.values():
        if not by_model:
            continue
        case = next(iter(by_model.values()))
        question = case.prompt.partition("\0")[0]
        first = first_by_question.setdefault(question, case)
        for name in PROMPT_FIELDS[1:]:
            if first.shown(name) != case.shown(name):
                unmapped = as_typed(f"--map {name}=", f'fields={{"{name}": ""}}')
                return f" A question with another `{name}` is another prompt. To ignore it, add {unmapped}"
        first = first_by_prompt_id.setdefault(case.prompt_id, case)
        if case.prompt_id and first.model != case.model and first.prompt.partition("\0")[0] != question:
            return (
                f" The rows with the prompt_id {case.prompt_id!r} were asked different things, so they are no pair. "
                "To compare such answers, use a metric."
            )
    return ""


def _check_slices(answers: ModelAnswers) -> None:
    """Raise `InputError` if the answers to one prompt fall in different slices. An answer with no value is ignored."""
    slicer = answers.slicer
    for by_model in answers.by_prompt.values():
        cases = list(by_model.values())
        for column in slicer.columns:
            no_value = ((column, None),)
            slice_keys = {tuple(slicer.keys_in(column, case.column(column))) for case in cases} - {no_value}
            if len(slice_keys) > 1:
                raise InputError(
                    f"{answers.name}: the answers to {shorten(cases[0].shown('input'), 40)!r} differ in {column!r}. "
                    "A ranking can be sliced only by what describes the prompt."
                )


def _check_standards(answers: ModelAnswers) -> None:
    """Raise `InputError` if the answers to one prompt would be scored against different standards."""
    for by_model in answers.by_prompt.values():
        first = next(iter(by_model.values()))
        for column in (name for name in first.metadata if fold_name(name) in _STANDARDS):
            if len({as_text(case.metadata.get(column)) for case in by_model.values()}) > 1:
                raise InputError(
                    f"{answers.name}: the answers to {shorten(first.shown('input'), 40)!r} differ in {column!r}, so "
                    "their scores cannot be compared. Hold every model to the same."
                )


def _check_connected(answers: ModelAnswers) -> None:
    has_answer = [[model in by_model for model in answers.models] for by_model in answers.by_prompt.values()]
    answered = np.array(has_answer, dtype=float)
    prompts_in_common = answered.T @ answered
    if why_unconnected := never_compared(answers.models, prompts_in_common):
        raise InputError(f"{answers.name}: {why_unconnected}. Give them a prompt in common, or rank each group alone.")


def check_field(models: Sequence[str], where: object, job: str = "a ranking", if_too_few: str = "") -> None:
    """Raise `InputError` if there are too few or too many models for a job. The message starts with `where`."""
    if len(models) < 2:
        present = f"only {listed(models)}" if models else "none"
        raise InputError(f"{where}: {job} needs at least two models, but there is {present}.{if_too_few}")
    if len(models) > MAX_MODELS:
        raise InputError(f"{where}: {len(models):,} models are more than the limit of {MAX_MODELS}.")


def never_compared(models: Sequence[str], meetings: Floats) -> str | None:
    """Return a clause that names the groups of models which no comparison links, or None if all are linked.

    `meetings` is a square table that is above 0 wherever two models met.
    """
    group_of = groups(meetings)
    if not group_of.any():
        return None
    members = [listed(compress(models, group_of == group), 4) for group in set(group_of)]
    named_groups = listed(sorted(f"({names})" for names in members))
    return f"these groups of models are not connected, as they were never compared, even through others: {named_groups}"
