"""Checking that outputs can be judged, and stopping at a target that gives none that can."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from evenhand.core.errors import InputError, JudgeError, unknown_name
from evenhand.core.text import as_text, counted
from evenhand.data.case import Case
from evenhand.data.cases.loader import CaseCheck
from evenhand.data.files.columns import field_named, fold_name
from evenhand.jobs.targets.base import Output, Target
from evenhand.judging.metrics.base import Metric, column_in
from evenhand.judging.metrics.computed import FunctionMetric
from evenhand.judging.metrics.expectations import Expectation, has_breach, is_unanswered
from evenhand.judging.metrics.sent import BEFORE_BREAK, CALLS_IN_DOUBT, EARLIER_VERDICTS, NOT_SENT
from evenhand.judging.metrics.turns import check_turns

FIRST_CASES = 10  # A target that fails on this many, drawn at random, is broken.
_FIELDS_OF_A_QUESTION = ("input", "expected", "system", "id", "model", "prompt_id")


def returned_columns(targets: Sequence[Target], metrics: Sequence[Metric]) -> list[str]:
    """Return what the metrics need that the targets may give, and that the file therefore need not have."""
    needed = dict.fromkeys(name for metric in metrics for name in metric.columns)
    return [name for name in needed if name == "output" or _may_all_return(targets, name)]


def _may_all_return(targets: Sequence[Target], name: str) -> bool:
    if field_named(name, _FIELDS_OF_A_QUESTION) or fold_name(name).startswith("expected"):
        return False
    return all(target.may_return(name) for target in targets)


def check_side(case: Case) -> None:
    """Raise `InputError` if a case cannot be one side of a pair."""
    if not case.text("input"):
        raise InputError("the prompt is missing.")
    case.check_comparable()


def first_fault(case: Case, metrics: Sequence[Metric]) -> str | None:
    """Return why a metric or, with no metrics, the judge of a pair cannot judge a case. None means that all can."""
    checks: list[CaseCheck] = [partial(check_turns, metric) for metric in metrics] or [check_side]
    return next(filter(None, (_fault(check, case) for check in checks)), None)


def ready_to_judge(output: Output, metrics: Sequence[Metric]) -> Output:
    """Return an output with the reason why any metric, or the judge of a pair, cannot judge it."""
    if output.failure or output.unscored:
        return output
    if not metrics:
        return replace(output, unscored=first_fault(output.case, metrics))
    only_retrieves = output.value == "" and output.context is not None
    if only_retrieves and not any(metric.needs_output for metric in metrics):
        output = replace(output, value=None)  # No answer was wanted, so it is not a blank one.
    case = output.case
    faults = {metric.name: fault for metric in metrics if (fault := _fault(partial(_check_output, metric), case))}
    return replace(output, metric_faults={**(output.metric_faults or {}), **faults}) if faults else output


def with_hidden_values_noted(output: Output, metrics: Sequence[Metric]) -> Output:
    """Return an earlier run's output, which code cannot check if it hides a value that this process does not have."""
    if output.can_be_revealed:
        return output
    cause = "It holds a hidden key or variable, whose value this process does not have. Set it as it was in that run."
    case = output.case
    settled = {each.name for each in metrics if isinstance(each, Expectation) and each.earlier_verdict(case)}
    faults = {metric.name: cause for metric in metrics if not metric.needs_judge and metric.name not in settled}
    return replace(output, metric_faults={**(output.metric_faults or {}), **faults})


def _check_output(metric: Metric, case: Case) -> None:
    for name in metric.columns:  # A rubric would go on without a column that it is meant to be shown.
        if column_in(case, name) is None:
            raise InputError(
                f"{metric.name} needs `{name}`, which is not in the file, and which the target did not return. "
                + unknown_name("column", name, case.metadata)
            )
    for name in metric.parameters if isinstance(metric, FunctionMetric) else metric.columns:
        column = column_in(case, name) or name
        if _is_in_dispute(case, column) and not fold_name(column).startswith("expected"):
            raise InputError(
                f"{metric.name} reads `{column}`, which the file has, and which the target returned with another "
                "value. Rename or remove one of them."
            )
    check_turns(metric, case)


def _is_in_dispute(case: Case, column: str) -> bool:
    returned = f"output.{column}"
    return returned in case.metadata and case.metadata[returned] != case.metadata.get(column)


def notes_on_mixed_sources(outputs: Iterable[Sequence[Output]]) -> list[str]:
    """Return a warning wherever the file's value is judged in place of a target's, or a target returns others' turns.

    Each item is one question's.
    """
    notes = {}
    for own in outputs:
        answered = [output for output in own if not (output.failure or output.unscored)]
        for output in answered:
            for column in output.columns.keys() & output.question.metadata.keys():
                notes[column] = (
                    f"The file and {output.target} both give `{column}`. The target's is kept as "
                    f"`output.{column}`. A metric that names `{column}` leaves a row unscored where the two differ."
                )
            if NOT_SENT in output.columns:
                notes[f"{NOT_SENT} {output.target}"] = (
                    f"{output.target} returned turns that it was not sent, as from a shared session or few-shot "
                    f"examples. They are kept in `{NOT_SENT}`. They meet no expected call, and prohibitions read them."
                )
            inherits = output.context is None and output.question.context is not None
            if inherits and any(other.context is not None for other in answered):
                notes["context"] = (
                    f"{output.target} returned no `context` where another target did, so it is judged on the file's. "
                    "If it retrieved nothing, have it return an empty list."
                )
    return list(notes.values())


def _fault(check: CaseCheck, case: Case) -> str | None:
    try:
        check(case)
    except InputError as error:
        return str(error)
    return None


class FirstOutputs:
    """Watches a target until it gives one usable output. If it gives none, the job stops before the judge is paid.

    Where it `is_gated` by a suite, a failure is a result like any other, and the job goes on.
    """

    def __init__(self, target: Target, question_count: int, *, is_gated: bool) -> None:
        self._is_gated = is_gated
        self._name = target.name
        self._limit = min(FIRST_CASES, question_count)
        self._misses: list[Output] = []
        self._has_worked = False

    def see(self, output: Output) -> None:
        """Take in the target's next output.

        Raises:
            JudgeError: If all its first outputs were lost to an outage.
            InputError: If they were all unusable, and some for another cause.
        """
        if self._has_worked or output.question.fault or output.question.metric_faults:
            return
        # One crash loses all the calls under way, and what a suite forbids is a result, however the reply ended.
        is_usable = not (output.failure or output.unscored or output.metric_faults)
        has_part_to_judge = CALLS_IN_DOUBT in output.columns or bool(output.columns.get(BEFORE_BREAK))
        is_for_gate = self._is_gated and (is_unanswered(output.case) or has_part_to_judge)
        is_resumed = EARLIER_VERDICTS in output.columns
        if is_usable or is_for_gate or is_resumed or output.own_doing == "a crash" or has_breach(output.case):
            self._has_worked = True
            return
        self._misses.append(output)
        if len(self._misses) < self._limit:
            return
        example = min(self._misses, key=lambda miss: miss.is_outage)
        cause = example.failure or example.unscored or " ".join((example.metric_faults or {}).values())
        kind = JudgeError if example.is_outage else InputError
        noun = "case" if example.question.trial is None else "trial"
        cases = f"its only {noun}" if self._limit == 1 else f"each of its first {counted(self._limit, noun)}"
        did = "failed" if all(miss.failure for miss in self._misses) else "gave nothing usable"
        raise kind(
            f"The target {self._name} {did} on {cases}, so nothing was judged. "
            f"On case {as_text(example.question.id)}: {cause}"
        )
