"""A question's `input` or `system` that a target is never sent."""

from collections.abc import Iterable, Sequence

from evenhand.core.errors import InputError
from evenhand.core.text import counted, listed
from evenhand.data.case import Case
from evenhand.jobs.targets.base import Target
from evenhand.judging.metrics.base import Metric
from evenhand.judging.metrics.expectations import CaseRubric, Expectation, PassRate

_FOR_THE_TARGET = ("input", "system")


def how_to_send(field: str) -> str:
    return f"Add {{{field}}} or {{messages}} to a service's request, or a parameter of either name to a function."


def check_all_is_used(question: Case, targets: Sequence[Target], metrics: Sequence[Metric]) -> None:
    """Raise `InputError` if a suite's case has a field that no target is sent, and no judge or metric could read."""
    for field in _FOR_THE_TARGET:
        is_unsent = question.column(field) and not any(target.is_sent(field) for target in targets)
        if is_unsent and not any(_may_read_prompt(metric, question) for metric in metrics):
            names = listed(target.name for target in targets)
            raise InputError(f"its `{field}` would not be sent to {names}, and no judge reads it. {how_to_send(field)}")


def notes_on_unsent(questions: Iterable[Case], target: Target) -> list[str]:
    """Return a warning for each field that a target is not sent. It may be meant for a judge, or another target."""
    return [
        f"{target.name} is not sent the `{field}` of {counted(count, 'case')}. {how_to_send(field)}"
        for field in _FOR_THE_TARGET
        if not target.is_sent(field) and (count := len({each.id for each in questions if each.column(field)}))
    ]


def _may_read_prompt(metric: Metric, question: Case) -> bool:
    if isinstance(metric, CaseRubric):
        return metric.applies_to(question)
    return not isinstance(metric, Expectation | PassRate)
