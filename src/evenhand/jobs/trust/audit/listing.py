"""The cases of an audit as they are stored and listed, each with its label and every judge's verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.core.json_output import to_json_data
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.cases.slices import SliceKey
from evenhand.data.files.writing import flatten_row
from evenhand.jobs.labels.ratings import L, RatedCase, Ratings
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import class_names, given_classes, label_classes
from evenhand.jobs.trust.audit.verdicts import Verdicts


@dataclass(frozen=True, slots=True)
class AuditedVerdict:
    """What one judge said about one case.

    Attributes:
        verdict: "pass" or "fail" or, for a pair, "a", "b" or "tie". It is None if the judge failed or was not asked.
        score: The score from 0 to 1 or, for a pair, output a's share of the win.
        reason: The judge's reason, if it gave one.
        error: Why the judge failed, if it did.
    """

    verdict: str | None
    score: float | None
    reason: str
    error: str | None


@dataclass(frozen=True, slots=True)
class RaterVerdict:
    """What one of several raters said about one case.

    Attributes:
        label: "yes" or "no", a point on the scale, "a", "b" or "tie", or the items of a checklist.
        note: The rater's note.
    """

    label: str | list[str]
    note: str = ""


def raters_verdicts(ratings: Ratings[L], case: RatedCase[L]) -> dict[str, RaterVerdict]:
    """Return what each rater said about a case, by the rater's name."""
    return {each.rater: RaterVerdict(ratings.spelled(each.label), each.oriented_note) for each in case.ratings}


@dataclass(frozen=True, slots=True)
class AuditedCase:
    """One case of an audit, with its label and each judge's verdict.

    Attributes:
        id: The case's id.
        case: The single output, or output a of a pair.
        rival: Output b of a pair.
        label: "pass" or "fail" or, for a pair, "a", "b" or "tie". It is None if the case has no label, or its raters
            are evenly split.
        label_score: The label as a score from 0 to 1, or as output a's share of the win.
        verdicts: Each judge's verdict, by the judge's name.
        raters: What each rater said, if the audit has several.
        slices: The column and value of each slice that it is in.
    """

    id: str
    case: Case
    rival: Case | None
    label: str | None
    label_score: float | None
    verdicts: dict[str, AuditedVerdict]
    raters: dict[str, RaterVerdict] = field(default_factory=dict)
    slices: tuple[SliceKey, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the case as plain data, with only the texts that it has."""
        data: dict[str, Any] = {"id": self.id}
        data |= {name: text for name, text in self._texts().items() if text is not None}
        data["label"] = self.label
        if self.rival is None:
            data["label_score"] = self.label_score
        data["verdicts"] = to_json_data(self.verdicts)
        if self.raters:
            data["raters"] = to_json_data(self.raters)
        data["metadata"] = self.case.metadata_as_given()
        return data

    def to_row(self) -> dict[str, Any]:
        """Return the case as a flat row for a table, with four columns for each judge."""
        row = self.to_dict()
        for judge, verdict in row.pop("verdicts").items():
            row |= {f"{judge}.{name}": value for name, value in verdict.items()}
        return flatten_row(row)

    def _texts(self) -> dict[str, Any]:
        case = self.case.as_given(as_text=True)
        texts = {name: getattr(case, name) for name in (*PROMPT_FIELDS, "trajectory", "output")}
        if self.rival is None:
            return texts
        pair = {
            "instruction": texts.pop("input"),
            "output_a": texts.pop("output"),
            "output_b": self.rival.as_given(as_text=True).output,
        }
        return pair | texts


def audited_cases(cases: LabelledCases, judges: list[Verdicts], threshold: float) -> Iterator[AuditedCase]:
    """Yield each case with its label and every judge's verdict."""
    labels = class_names(label_classes(cases, threshold), cases.pairs)
    classes_by_judge = [class_names(given_classes(each, cases), cases.pairs) for each in judges]
    has_raters = cases.ratings.shared
    errors_by_judge = [dict(verdicts.errors) for verdicts in judges]
    for index, item in enumerate(cases.items):
        case_verdicts = {}
        for verdicts, classes, errors in zip(judges, classes_by_judge, errors_by_judge, strict=True):
            case_verdicts[verdicts.judge] = AuditedVerdict(
                verdict=classes[index],
                score=_none_for_nan(verdicts.final[index]),
                reason=verdicts.reasons.get(index, ""),
                error=errors.get(index),
            )
        yield AuditedCase(
            id=cases.ids[index],
            case=item.a if isinstance(item, Pair) else item,
            rival=item.b if isinstance(item, Pair) else None,
            label=labels[index],
            label_score=_none_for_nan(cases.labels[index]),
            verdicts=case_verdicts,
            raters=raters_verdicts(cases.ratings, cases.ratings.cases[index]) if has_raters else {},
            slices=tuple(cases.slices[index]),
        )


def _none_for_nan(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
