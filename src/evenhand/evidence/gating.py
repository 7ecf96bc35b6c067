"""The one rule for whether changes pass a gate. `compare` and `ci` both get their exit code from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evenhand.core.advice import option
from evenhand.core.errors import InputError
from evenhand.core.figures import format_apart, format_fall
from evenhand.core.outcomes import reaches
from evenhand.core.text import counted, listed
from evenhand.evidence.changes import Change


@dataclass(frozen=True, slots=True)
class GateOutcome:
    """What stands in the way of a pass. A failure outweighs anything that is undecided."""

    failed: list[Change]
    """The changes that are proved to have fallen too far."""
    undecided: list[Change]
    """Those that can be neither passed nor failed. `why_undecided` says why."""


def validate_max_drop(max_drop: float | None) -> None:
    if max_drop is not None and not 0 < max_drop < 1:
        raise InputError(
            f"{option('max_drop')} is a fall in a mean score, so it must be between 0 and 1, not {max_drop:g}. "
            "Five points are 0.05."
        )


def apply_gate(changes: Sequence[Change], max_drop: float | None = None) -> GateOutcome:
    """Sort out the changes, overall and by slice, that do not pass.

    With no `max_drop`, a change passes unless it is worse or in doubt. With one, a metric passes only on proof that it
    fell by less than that, and a slice fails only on proof that it fell by that much. A slice that is proved to have
    fallen, and whose mean fell that far, is undecided.
    """
    failed, undecided = [], []
    for change in changes:
        if _fails(change, max_drop):
            failed.append(change)
        elif _is_undecided(change, max_drop):
            undecided.append(change)
    return GateOutcome(failed, undecided)


def without_doubts(changes: Sequence[Change]) -> list[Change]:
    """Return changes as a gate that has passed shows them. A doubt that `max_drop` allows for is none of the gate's."""
    return [replace(change, doubt=None) for change in changes]


def rules_out(change: Change, drop: float) -> bool:
    """Return whether a fall of `drop` or more is ruled out."""
    if change.not_applicable == change.asked and change.possible_fall is None:
        return True  # The metric applied to no case on either side, so nothing can have fallen.
    return change.possible_fall is not None and change.possible_fall < drop


def what_is_ruled_out(changes: Sequence[Change], drop: float) -> str:
    """Return a clause on a gate that has passed. It can pass with no proof for a metric that only some cases have."""
    overall = [change for change in changes if change.part is None]
    unproved = dict.fromkeys(change.metric for change in overall if not rules_out(change, drop))
    ruled_out = f"A fall of {drop:g} or more is ruled out for every metric"
    if not unproved:
        return ruled_out
    exempt = "covers only some, so needs" if len(unproved) == 1 else "cover only some, so need"
    return f"{ruled_out} that covers all the cases ({listed(unproved)} {exempt} no such proof)"


def proves_drop(change: Change, drop: float) -> bool:
    """Return whether a fall of `drop` or more is proved."""
    return change.fall_proved and change.high is not None and reaches(-change.high, drop)


def why_undecided(change: Change, max_drop: float | None = None, *, named: bool = True, row: str = "case") -> str:
    """Return a clause, with no full stop, that says why a change can be neither passed nor failed.

    Unless `named`, it leaves out the target's name. `row` is the word for what the change counts.
    """
    if not named:
        change = replace(change, target="")
    if change.doubt == "missing answers":
        return f"{change.name} falls if each answer that is missing, unscored or empty counts as 0"
    if change.doubt == "skipped labels":
        return f"{change.name} falls if the rows that people skipped count against it"
    if change.doubt == "few labels":
        return f"the judge finds a fall in {change.name}, and the labels are too few to confirm it or rule it out"
    if change.doubt == "small sample":
        return f"the cascade finds a fall in {change.name}, which takes its strong judge, on both versions, to settle"
    if change.doubt == "unchecked":
        return f"{change.name} rests on cheap verdicts, of which the cascade's strong judge checked too few"
    if change.doubt and change.before is not None and change.after is not None:
        fell = f"{change.name} {format_fall(change.before, change.after)} over {counted(change.cases, row)}"
        units = counted(change.units or 0, "independent unit")
        if change.doubt == "worse trials":
            return f"{fell}, and some cases fail more of their trials than chance explains"
        if change.doubt == "collapse":
            return f"{fell}, and no case passes it now"
        if change.doubt == "new zeros":
            return f"{fell}, with some now at 0, which is too one-sided to pass, though {units} do not prove it"
        return f"{fell}, and {units} {'is' if change.units == 1 else 'are'} too few to rule out chance"
    if change.possible_fall is None:
        return f"{change.name} has no case that was scored on both sides"
    allowed = "" if max_drop is None else f", and it must be under {max_drop:g}"
    cause = "; the cascade widens the interval, so ask its strong judge alone" if change.unchecked else ""
    fall = format_apart(change.possible_fall, max_drop or 0, ".3f")
    return f"a fall of {fall} in {change.name} is not ruled out{allowed}{cause}"


def why_nothing_could_fall(changes: Sequence[Change], sum_of_all: str) -> str | None:
    """Return a clause on a baseline that scored 0 throughout, against which even a broken version shows no fall.

    A version that scores 1 throughout needs no baseline. Any metric named `sum_of_all` speaks for the others.
    """
    whole = [each for each in changes if each.is_of_all_cases and each.measure == "metric" and each.cases]
    whole = [each for each in whole if each.metric == sum_of_all] or whole
    if all(each.before == 0 for each in whole) and any(each.after != 1 for each in whole):
        return "the baseline passes nothing, so no fall from it could show"
    return None


def why_too_few_answers(reference: str, unanswered: int, total: int, min_coverage: float, row: str) -> str | None:
    """Return a clause on a reference that so seldom answered that its zeros would hide a fall."""
    if not unanswered or reaches(1 - unanswered / total, min_coverage):
        return None
    how_often = f"{unanswered:,} of {counted(total, row)}"
    return f"{reference} crashed or gave a blank reply on {how_often}, so no fall could show on those"


def _fails(change: Change, max_drop: float | None) -> bool:
    if max_drop is None:
        return change.regressed
    if not change.is_of_all_cases:
        return proves_drop(change, max_drop)
    return change.fall_proved and not rules_out(change, max_drop)


def _is_undecided(change: Change, max_drop: float | None) -> bool:
    if max_drop is None:
        return change.doubt is not None
    if not change.is_of_all_cases:
        seems_too_far = change.fall_proved and reaches(-(change.difference or 0), max_drop)
        return seems_too_far or (change.doubt is not None and not rules_out(change, max_drop))
    return not rules_out(change, max_drop)
