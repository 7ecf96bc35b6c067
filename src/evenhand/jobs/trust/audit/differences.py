"""Whether the best judge of an audit agrees with people more than its rivals do, tested case by case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evenhand.core.figures import Interval
from evenhand.data.cases.slices import Slice, SliceKey
from evenhand.evidence.changes import LEVEL, Finding
from evenhand.evidence.findings import find_changes
from evenhand.evidence.grouped import Groups, Mask
from evenhand.evidence.intervals import Floats
from evenhand.evidence.observations import Observation, SliceOrWhole
from evenhand.jobs.labels.spellings import Scale
from evenhand.jobs.trust.agreement_changes import ANY_LEAD, as_mark
from evenhand.report.sections import Table

MOST_RIVALS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class JudgeDifference:
    """How much more the best judge agrees with people than another does, on the labelled cases that both saw.

    Attributes:
        judge: The best judge's name.
        rival: The other's.
        column: The column that was sliced by, or None for all the cases.
        value: The slice's value.
        cases: How many of the cases both scored.
        difference: The judge's agreement less the rival's. Its interval holds whatever the unscored would have been.
        finding: Whether the judge is "better" or "worse" than the rival beyond chance, and otherwise "unknown".
    """

    judge: str
    rival: str
    column: str | None
    value: str | None
    cases: int
    difference: Interval
    finding: Finding


def judge_differences(
    agreements: Mapping[str, Floats], asked: Mapping[str, Mask], units: Groups, slices: Sequence[Sequence[SliceKey]]
) -> list[JudgeDifference]:
    """Test the first judge against each of the next few, overall and in each slice.

    Args:
        agreements: Each judge's agreement with the label of each case, from 0 to 1. NaN is unscored. They come
            best first, so that the table is about the judge that the conclusion names.
        asked: Which labelled cases each judge was asked about.
        units: The number of each case's unit.
        slices: The slices that each case is in.
    """
    if len(agreements) < 2:
        return []
    best, *rivals = list(agreements)[: MOST_RIVALS + 1]
    best_marks = list(map(as_mark, agreements[best].tolist()))
    observations = [
        Observation(
            "agreement", as_mark(agreement), best_marks[index], unit, parts=(None, *slices[index]), target=rival
        )
        for rival in rivals
        for index, (agreement, unit) in enumerate(zip(agreements[rival].tolist(), units.tolist(), strict=True))
        if asked[best][index] and asked[rival][index]
    ]
    # The best judge was picked by these very cases, so the tests must allow for every two that could have been met.
    possible_tests = len(agreements) * (len(agreements) - 1) / 2

    def level_of(part: SliceOrWhole, tests: int) -> float:
        return LEVEL if tests == 1 else LEVEL * len(rivals) / possible_tests

    changes = find_changes(observations, ANY_LEAD, level_of)
    return [
        JudgeDifference(
            judge=best,
            rival=change.target,
            column=change.column,
            value=change.value,
            cases=change.cases,
            difference=change.interval,
            finding=change.finding if change.finding in ("better", "worse") else "unknown",
        )
        for change in (*changes.overall, *changes.slices)
        if change.interval and change.measure == "metric"
    ]


def differences_table(differences: Sequence[JudgeDifference], scale: Scale | None) -> Table:
    """Return the differences over all the cases, and then in each slice where one is proved."""
    shown = [each for each in differences if each.column is None or each.finding != "unknown"]
    width, style = (scale[1] - scale[0], "+.2f") if scale else (1, "+.1%")
    rows = []
    for each in shown:
        where = f" where {each.column} is {Slice('', each.value, None).name}" if each.column else ""
        lead = each.difference
        estimate, low, high = (format(width * end, style) for end in (lead.estimate, lead.low, lead.high))
        finding = "unclear" if each.finding == "unknown" else each.finding
        rows.append([each.rival + where, f"{each.cases:,}", estimate, f"{low} to {high}", finding])
    best = differences[0].judge if differences else ""
    caption = f"{best} against the others, case by case"
    if any(each.column for each in differences):
        caption += ", with the slices in which they differ beyond chance"
    headers = ["Against", "Cases", "Points closer" if scale else "Lead", "95% interval", "Finding"]
    tones = [{"better": "good", "worse": "bad"}.get(each.finding, "plain") for each in shown]
    return Table(caption, headers, rows, tones=tones)
