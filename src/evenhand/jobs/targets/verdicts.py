"""What code found in an output that hides a value. It is stored, since a later run may no longer have that value."""

from contextlib import suppress
from dataclasses import replace

from evenhand.core.errors import InputError
from evenhand.core.secrets import has_markers, hide, reveal, showing_variables
from evenhand.jobs.targets.base import Output
from evenhand.judging.metrics.expectations import EXPECTATIONS, Expectation
from evenhand.judging.metrics.sent import EARLIER_VERDICTS
from evenhand.judging.results.scores import Score


async def with_verdicts(output: Output) -> Output:
    """Return an output as it is to be stored."""
    applying = [each for each in EXPECTATIONS if not each.needs_judge and each.applies_to(output.question)]
    if not applying or not has_markers([output.value, output.context, output.trajectory, output.columns]):
        return output
    verdicts = {}
    for expectation in applying:
        if found := await _verdict(expectation, output):
            verdicts[expectation.verdict_key(output.question)] = {"score": found.score, "reason": found.reason}
    return replace(output, verdicts=verdicts)


def as_resumed(output: Output) -> Output:
    """Return a stored output, with its verdicts in a column if they cannot be reached again."""
    columns = {name: each for name, each in output.columns.items() if name != EARLIER_VERDICTS}
    if not output.can_be_revealed:
        columns[EARLIER_VERDICTS] = dict(output.verdicts or {})
    return replace(output, columns=columns)


async def _verdict(expectation: Expectation, output: Output) -> Score | None:
    case = output.case
    if breach := expectation.known_breach(case):
        return Score(0.0, breach)
    if output.failure or output.unscored or expectation.name in (output.metric_faults or ()):
        return None
    with suppress(InputError), showing_variables():
        shown = reveal(case)
        expectation.check(shown)
        if isinstance(found := await expectation.compute(shown), Score):
            return Score(found.score, hide(found.reason))
    return None
