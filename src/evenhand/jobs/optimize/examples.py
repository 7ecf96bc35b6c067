"""The user's examples: reading them, checking them against the program and the metrics, and splitting them."""

import inspect
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

from evenhand.core.errors import InputError
from evenhand.core.images import digests_in
from evenhand.core.secrets import safe_cause
from evenhand.core.text import as_text, shorten
from evenhand.data.case import Case
from evenhand.data.files import ReadOptions, Source
from evenhand.data.files.frames import LazyFrame, is_frame
from evenhand.data.images.marking import how_to_omit
from evenhand.evidence.units import Units, find_units
from evenhand.jobs.optimize.program import Program
from evenhand.jobs.optimize.returns import Misfit
from evenhand.jobs.optimize.trace import StepInput
from evenhand.jobs.selection import SelectedCases
from evenhand.judging.metrics.base import Metric, column_in
from evenhand.judging.metrics.computed import ExactMatch

Examples = Source
"""Mappings with `input` and optionally `output` and `context`, bare inputs, or a file or frame of them."""


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """One of the user's examples, checked and ready to run. Two are equal only if they are the same object."""

    location: str
    """Where the user can find it, such as a file and a row."""
    key: str
    """A text that is the same for examples with the same input."""
    bound: inspect.BoundArguments
    """The arguments to call the program with."""
    case: Case
    """All that the metric gets, apart from the program's output and trace."""
    step_input: StepInput | None
    """What a program of one step sends for it. It is None for a program with `steps`."""


class ExampleUnits:
    """The independent units of all a job's examples. A unit stays on one side of the split, and counts as one."""

    def __init__(self, examples: Iterable[Example]) -> None:
        self._places = {example: place for place, example in enumerate(dict.fromkeys(examples))}
        # A row's id may be only its position, which the training examples and the holdout both have.
        units = find_units(replace(example.case, id=example.location) for example in self._places)
        self._units = units.with_copies_joined(example.key for example in self._places)

    def of(self, examples: Iterable[Example]) -> Units:
        """Return the units of some of the examples."""
        return self._units.select([self._places[example] for example in examples])

    def keys_of(self, examples: Iterable[Example]) -> list[int]:
        """Return a number for each example that is equal within a unit."""
        return [int(key) for key in self.of(examples).keys]


async def prepare_examples(
    source: Examples, argument: str, program: Program[..., Any], metrics: Sequence[Metric], reading: ReadOptions
) -> list[Example]:
    """Read examples and check each one, with no model call. Errors name a list by `argument`, as the user gave it."""
    examples = []
    for location, raw_case in _read_cases(source, argument, program, reading):
        try:
            bound, case = _bind_arguments(raw_case, program)
            case = replace(case, expected=_typed_reference(case.expected, program, metrics))
            for metric in metrics:
                _check_metric_can_score(metric, case)
        except InputError as error:
            raise InputError(f"{location}: {error}") from None
        step_input = None
        if program.only_step:
            try:
                step_input = await program.only_step.abuild_input(*bound.args, **bound.kwargs)
            except Exception as error:
                raise InputError(f"{location}: {program.name} raised {error!r}") from safe_cause(error)
        key = " ".join(as_text(bound.arguments).casefold().split())
        examples.append(Example(location=location, key=key, bound=bound, case=case, step_input=step_input))
    if not examples:
        raise InputError(f'{argument} has no examples. Give a list such as [{{"input": ..., "output": ...}}].')
    return examples


def distinct(examples: Iterable[Example]) -> list[Example]:
    """Return one example for each input, because a repeated input is no new evidence."""
    return list({example.key: example for example in examples}.values())


def choose_held_out(examples: list[Example], units: ExampleUnits, share: float, rng: random.Random) -> list[Example]:
    """Return the examples of a random share of the units. At least one unit is left to train on."""
    if not 0 < share < 1:
        raise InputError(f"holdout must be a share between 0 and 1, or a list of examples, not {share!r}.")
    examples = distinct(examples)
    keys = units.keys_of(examples)
    distinct_keys = list(dict.fromkeys(keys))
    wanted = max(1, round(share * len(distinct_keys)))
    chosen = set(rng.sample(distinct_keys, min(wanted, len(distinct_keys) - 1)))
    return [example for example, key in zip(examples, keys, strict=True) if key in chosen]


def without_held_out(examples: list[Example], held_out: list[Example], units: ExampleUnits) -> list[Example]:
    """Return the examples that share no unit with a held-out one."""
    taken = set(units.keys_of(held_out))
    return [example for example, key in zip(examples, units.keys_of(examples), strict=True) if key not in taken]


def _read_cases(
    source: Examples, argument: str, program: Program[..., Any], reading: ReadOptions
) -> Iterator[tuple[str, Case]]:
    """Yield the location of each example, and a case with its input and reference."""
    if reading.get("skip_invalid"):
        raise InputError("An optimiser has no coverage for `skip_invalid` to count against. Leave such examples out.")
    if not (isinstance(source, str | PathLike | Mapping | LazyFrame) or is_frame(source)):
        source = _rows_of_list(source, argument)
        if not source:
            return
    parameters = list(program.signature.parameters)
    returns_one_value = program.only_step is not None and program.only_step.returns.answer_key is not None
    label_is_reference = returns_one_value and "label" not in parameters
    cases = SelectedCases(source, likely=parameters, **reading)
    for row, row_cases in cases.by_row():
        if len(row_cases) > 1:
            raise row.error("it has several outputs, and an example has one reference.")
        for case in row_cases:
            inputs = row.structured(cases.prompt) if len(parameters) > 1 else case.input
            inputs = _with_parameter_columns(inputs, case, parameters)
            if inputs is None:
                inputs = case.input
            expected = _reference_in(case, label_is_reference)
            name, number = row.place
            location = f"{argument}, example {number}" if name == "the rows" else f"{name}, row {number}"
            yield location, replace(case, input=inputs, output=None, expected=expected)


def _rows_of_list(items: Iterable[Any], argument: str) -> list[Any]:
    """Return a list of examples as rows. In a list, a text is a bare input and not a path."""
    rows = [{"input": item} if isinstance(item, str) else item for item in items]
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, Mapping | PathLike):
            raise InputError(
                f'{argument}, example {number}: an example is a string or a mapping with "input", '
                f"not {shorten(repr(row), 80)}."
            )
    return rows


def _with_parameter_columns(inputs: Any, case: Case, parameters: list[str]) -> Any:
    """Return the input as a mapping that also has the columns which are named for parameters, if there are any.

    The input itself then goes to the first parameter that has no column.
    """
    if isinstance(inputs, Mapping) or not any(column_in(case, name) in case.metadata for name in parameters):
        return inputs
    from_columns = {}
    for name in parameters:
        if column := column_in(case, name):
            from_columns[name] = case.column(column)
    if inputs is None:
        return from_columns
    first_free = next((name for name in parameters if name not in from_columns), parameters[0])
    return {first_free: inputs} | from_columns


def _reference_in(case: Case, label_is_reference: bool) -> Any:
    """Return an example's reference: its `expected`, or else its `output`, or else perhaps its `label`."""
    if case.expected is not None:
        return case.expected
    if not case.blank and case.output is not None:
        return case.output
    if label_is_reference and (column := column_in(case, "label")):
        return case.column(column)
    return None


def _bind_arguments(case: Case, program: Program[..., Any]) -> tuple[inspect.BoundArguments, Case]:
    """Return the arguments to call the program with, and the case with the input and context that a metric sees."""
    if case.input is None:
        raise InputError('an example is a string or a mapping with "input", and this one has none.')
    parameters = program.signature.parameters
    first = next((name for name in parameters if name != "context"), "context")
    named = dict(case.input) if isinstance(case.input, Mapping) else {first: case.input}
    if case.context is not None and "context" in parameters:
        named.setdefault("context", case.context)

    positional_only = [name for name, parameter in parameters.items() if parameter.kind is parameter.POSITIONAL_ONLY]
    args = [named[name] for name in positional_only if name in named]
    kwargs = {name: value for name, value in named.items() if name not in positional_only}
    try:
        bound = program.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise InputError(
            f"the input does not fit {program.name}({', '.join(parameters)}): {error}. "
            "For several parameters, give a mapping from their names."
        ) from None
    if case.images and digests_in(as_text(named)):
        raise InputError(f"its input has an image, and a program's steps send only text. {how_to_omit()}")
    bound.apply_defaults()

    inputs = {name: value for name, value in named.items() if name != "context"} or named
    metric_input = next(iter(inputs.values())) if len(inputs) == 1 else inputs
    context = bound.arguments.get("context")
    if context is None:
        context = case.context
    return bound, replace(case, input=metric_input, context=context)


def _typed_reference(reference: Any, program: Program[..., Any], metrics: Sequence[Metric]) -> Any:
    """Return a reference in the program's return type, so that "3" in a file equals 3.

    Where the program returns an object, a reference that does not fit stays as it is, because a judge can use prose.
    """
    if reference is None or program.only_step is None:
        return reference
    returns = program.only_step.returns
    try:
        return returns.read_reference(reference)
    except Misfit as error:
        if isinstance(reference, list):  # It may list several answers, any of which will do.
            with suppress(Misfit):
                return [returns.read_reference(alternative) for alternative in reference]
        if returns.answer_key or any(isinstance(metric, ExactMatch) for metric in metrics):
            raise InputError(f"{program.name} could never return its reference: {error}") from None
        return reference


def _check_metric_can_score(metric: Metric, case: Case) -> None:
    if "expected" in metric.requires and case.expected is None:
        raise InputError(f'{metric.name} needs a reference, and the example has no "output".')
    metric.precheck(replace(case, output="An answer.", trajectory=[{"role": "assistant", "content": "A step."}]))
