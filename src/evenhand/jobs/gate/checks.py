"""What the gate keeps of each check until it is paired, so that a run's cases are read once and never held whole."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from evenhand.core.text import shorten
from evenhand.evidence.observations import Mark
from evenhand.evidence.trials import TrialKeys
from evenhand.jobs.gate.baseline import CheckScoring, baseline_mark, is_unanswered_trial, offences_in, question_digest
from evenhand.judging.metrics.expectations import failed_with_target, is_untested_prohibition, prohibition_of
from evenhand.judging.results.scores import ScoredCase


@dataclass(slots=True, kw_only=True)
class GatedCheck:
    """One of a run's checks, without its case's texts."""

    name: str
    """As reports give it. The baseline's name for it is in its `CheckIdentity`."""
    case_id: str | int | None
    test: str | None
    asserts: bool
    """Whether a test asserts it."""
    is_of_suite_file: bool
    scoring: CheckScoring
    score: float | None
    mark: Mark
    failed: bool
    reason: str
    """It is shown only beside a fall, so a full score has none."""
    failed_with_target: bool
    is_untested_prohibition: bool
    unanswered: bool
    forbidden: tuple[str, ...]
    question: str | None
    """A digest of what its case asks, if it is of a prohibition."""
    trial: str | int | None
    trial_keys: TrialKeys | None
    values: tuple[Any, ...]
    """Its case's value in each of the columns that the gate slices by."""

    @classmethod
    def of(cls, item: ScoredCase, by: Sequence[str]) -> "GatedCheck":
        case, result = item.case, item.result
        return cls(
            name=item.name,
            case_id=case.id,
            test=item.check.test if item.check else None,
            asserts=item.check is not None and item.check.asserted,
            is_of_suite_file=bool(item.suite),
            scoring=CheckScoring.of(item),
            score=result.score,
            mark=baseline_mark(item),
            failed=item.failed,
            reason="" if result.score == 1 else shorten(result.reason, 400),
            failed_with_target=failed_with_target(case, result),
            is_untested_prohibition=is_untested_prohibition(case, result),
            unanswered=is_unanswered_trial(item),
            forbidden=offences_in(item),
            question=question_digest(case) if prohibition_of(result) else None,
            trial=case.trial,
            trial_keys=None if case.trial is None else TrialKeys.of(case),
            values=tuple(map(case.column, by)),
        )

    @property
    def metric(self) -> str:
        return self.scoring.metric
