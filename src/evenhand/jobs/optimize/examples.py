"""Users' examples, checked against the program and the metric before any call, and split."""

import inspect
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.text import as_text, shorten
from evenhand.data.case import Case
from evenhand.data.cases.loader import Cases
from evenhand.data.files import ReadOptions, Source
from evenhand.data.files.frames import LazyFrame, is_frame
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.returns import Misfit
from evenhand.jobs.optimize.trace import Asked
from evenhand.judging.metrics.base import Metric, column_in
from evenhand.judging.metrics.computed import ExactMatch

Examples = Source
"""Mappings with `input` and optionally `output` and `context`, bare inputs, or a file or frame of them."""


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    place: str
    """Where the user can find it."""
    key: str
    """The same for examples with the same input."""
    bound: inspect.BoundArguments
    case: Case
    """All that the metric gets, but for the program's output and trace."""
    asked: Asked | None
    """What a program of one step sends for it."""

    @property
    def group(self) -> str:
        """Examples with one `prompt_id` or input stay on one side of the split, and count as one."""
        return self.case.prompt_id or self.key


async def prepared(
    given: Examples, source: str, program: Program[..., Any], metrics: Sequence[Metric], reading: ReadOptions
) -> list[Example]:
    examples = []
    for place, raw in _listed(given, source, program, reading):
        try:
            bound, case = _bound(raw, program)
            case = replace(case, expected=_reference(case.expected, program, metrics))
            for metric in metrics:
                _check(metric, case)
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        try:
            asked = await program.only_step.asked(*bound.args, **bound.kwargs) if program.only_step else None
        except Exception as error:
            raise InputError(f"{place}: {program.name} raised {error!r}") from error
        key = " ".join(as_text(bound.arguments).casefold().split())
        examples.append(Example(place, key, bound, case, asked))
    if not examples:
        raise InputError(f'{source} has no examples. Give a list such as [{{"input": ..., "output": ...}}].')
    return examples


def distinct(examples: Iterable[Example]) -> list[Example]:
    """A repeated input is no new evidence."""
    return list({example.key: example for example in examples}.values())


def held_out(examples: list[Example], share: float, rng: random.Random) -> list[Example]:
    if not 0 < share < 1:
        raise InputError(f"holdout must be a share between 0 and 1, or a list of examples, not {share!r}.")
    groups = list(dict.fromkeys(example.group for example in distinct(examples)))
    chosen = set(rng.sample(groups, min(max(1, round(share * len(groups))), len(groups) - 1)))
    return [example for example in distinct(examples) if example.group in chosen]


def apart_from(unseen: list[Example], examples: list[Example]) -> list[Example]:
    keys, groups = {example.key for example in unseen}, {example.group for example in unseen}
    return [example for example in examples if example.key not in keys and example.group not in groups]


def _listed(
    given: Examples, source: str, program: Program[..., Any], reading: ReadOptions
) -> Iterator[tuple[str, Case]]:
    """Each example with where it is. In a list, a text is a bare input."""
    if reading.get("skip_invalid"):
        raise InputError("An optimiser has no coverage for `skip_invalid` to count against. Leave such examples out.")
    parameters = list(program.signature.parameters)
    if not (isinstance(given, str | PathLike | Mapping | LazyFrame) or is_frame(given)):
        given = [{"input": each} if isinstance(each, str) else each for each in given]
        for number, each in enumerate(given, start=1):
            if not isinstance(each, Mapping | PathLike):
                raise InputError(
                    f'{source}, example {number}: an example is a string or a mapping with "input", '
                    f"not {shorten(repr(each), 80)}."
                )
        if not given:
            return
    classifies = program.only_step and program.only_step.returns.key and "label" not in parameters
    cases = Cases(given, likely=parameters, **reading)
    for row, found in cases.by_row():
        if len(found) > 1:
            raise row.error("it has several outputs, and an example has one reference.")
        for case in found:
            inputs = row.structured(cases.prompt) if len(parameters) > 1 else case.input
            if not isinstance(inputs, Mapping) and any(column_in(case, name) in case.metadata for name in parameters):
                columns = {name: column for name in parameters if (column := column_in(case, name))}
                first = (
                    {}
                    if inputs is None
                    else {next((name for name in parameters if name not in columns), parameters[0]): inputs}
                )
                inputs = first | {name: case.column(column) for name, column in columns.items()}
            name, number = row.place
            expected = case.expected if case.expected is not None else None if case.blank else case.output
            if expected is None and classifies and (label := column_in(case, "label")):
                expected = case.column(label)
            place = f"{source}, example {number}" if name == "the rows" else f"{name}, row {number}"
            yield place, replace(case, input=case.input if inputs is None else inputs, output=None, expected=expected)


def _bound(case: Case, program: Program[..., Any]) -> tuple[inspect.BoundArguments, Case]:
    if case.input is None:
        raise InputError('an example is a string or a mapping with "input", and this one has none.')
    given, context = case.input, case.context
    parameters = program.signature.parameters
    first = next((name for name in parameters if name != "context"), "context")
    named = dict(given) if isinstance(given, Mapping) else {first: given}
    if context is not None and "context" in parameters:
        named.setdefault("context", context)
    try:
        only_by_place = [name for name, each in parameters.items() if each.kind is each.POSITIONAL_ONLY]
        rest = {name: value for name, value in named.items() if name not in only_by_place}
        bound = program.signature.bind(*(named[name] for name in only_by_place if name in named), **rest)
    except TypeError as error:
        raise InputError(
            f"the input does not fit {program.name}({', '.join(parameters)}): {error}. "
            "For several parameters, give a mapping from their names."
        ) from None
    asked = {name: value for name, value in named.items() if name != "context"} or named
    bound.apply_defaults()
    return bound, replace(
        case,
        input=next(iter(asked.values())) if len(asked) == 1 else asked,
        context=context if bound.arguments.get("context") is None else bound.arguments["context"],
    )


def _reference(given: Any, program: Program[..., Any], metrics: Sequence[Metric]) -> Any:
    """In the program's return type, so that "3" in a file equals 3. For an object, a judge may get prose instead."""
    if given is None or program.only_step is None:
        return given
    returns = program.only_step.returns
    try:
        return returns.reference(given)
    except Misfit as error:
        if isinstance(given, list):  # Any of them will do.
            with suppress(Misfit):
                return [returns.reference(each) for each in given]
        if returns.key or any(isinstance(metric, ExactMatch) for metric in metrics):
            raise InputError(f"{program.name} could never return its reference: {error}") from None
        return given


def _check(metric: Metric, case: Case) -> None:
    if "expected" in metric.requires and case.expected is None:
        raise InputError(f'{metric.name} needs a reference, and the example has no "output".')
    metric.check(replace(case, output="An answer.", trajectory=[{"role": "assistant", "content": "A step."}]))
