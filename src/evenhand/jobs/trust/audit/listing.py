"""Every case of an audit, with its label and what each judge said."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.core.json_output import to_json_data
from evenhand.data.case import PROMPT_FIELDS, Case, Pair
from evenhand.data.files.writing import flatten_row
from evenhand.jobs.trust.audit.cases import LabelledCases
from evenhand.jobs.trust.audit.measures import side_names, sides_taken, truth_of
from evenhand.jobs.trust.audit.verdicts import Verdicts


@dataclass(frozen=True, slots=True)
class Verdict:
    verdict: str | None
    """Pass or fail; for a pair, a, b or tie. None if the judge failed or was not asked."""
    score: float | None
    """For a pair, output a's share of the win."""
    reason: str
    error: str | None


@dataclass(frozen=True, slots=True)
class AuditedCase:
    id: str
    case: Case
    rival: Case | None
    """Output b of a pair."""
    label: str | None
    label_score: float | None
    verdicts: dict[str, Verdict]

    def to_dict(self) -> dict[str, Any]:
        case, rival = self.case, self.rival
        texts = {name: getattr(case, name) for name in (*PROMPT_FIELDS, "trajectory", "output")}
        if rival:
            texts = {
                "instruction": texts.pop("input"),
                "output_a": texts.pop("output"),
                "output_b": rival.output,
            } | texts
        return {
            "id": self.id,
            **{name: text for name, text in texts.items() if text is not None},
            "label": self.label,
            **({} if rival else {"label_score": self.label_score}),
            "verdicts": to_json_data(self.verdicts),
            "metadata": case.metadata,
        }

    def to_row(self) -> dict[str, Any]:
        """For a table, with four columns a judge."""
        row = self.to_dict()
        said = {f"{judge}.{name}": value for judge, each in row.pop("verdicts").items() for name, value in each.items()}
        return flatten_row(row | said)


def audited_cases(cases: LabelledCases, judges: list[Verdicts], threshold: float) -> Iterator[AuditedCase]:
    labels = side_names(truth_of(cases, threshold), cases.pairs)
    taken = [side_names(column, cases.pairs) for column in sides_taken(judges, cases).T]
    errors = [dict(each.errors) for each in judges]
    for place, item in enumerate(cases.items):
        verdicts = {
            each.judge: Verdict(said[place], _number(each.final[place]), each.reasons.get(place, ""), why.get(place))
            for each, said, why in zip(judges, taken, errors, strict=True)
        }
        case, rival = (item.a, item.b) if isinstance(item, Pair) else (item, None)
        yield AuditedCase(cases.ids[place], case, rival, labels[place], _number(cases.labels[place]), verdicts)


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
