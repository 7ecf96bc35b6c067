"""One case, answered by the baseline and by another target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evenhand.core.text import as_text
from evenhand.data.cases.slices import SliceKey, slice_facets
from evenhand.evidence.observations import UNSCORED, Mark, Observation, SliceOrWhole
from evenhand.evidence.units import digest
from evenhand.jobs.marks import mark_of
from evenhand.jobs.targets.base import Output
from evenhand.jobs.targets.resuming import lost_by_judge
from evenhand.judging.metrics.expectations import PROHIBITIONS, has_breach, is_untested_prohibition
from evenhand.judging.metrics.pairwise import PURPOSE
from evenhand.judging.results.pairs import Comparison
from evenhand.judging.results.scores import Result


@dataclass(frozen=True, slots=True)
class ComparedCase:
    """One question, with the outputs of the baseline and of another target, and what the judge made of them."""

    before: Output
    after: Output
    results: tuple[tuple[Result, Result], ...] = ()
    """The baseline's result and the other target's, for each metric."""
    comparison: Comparison | None = None
    """The verdict on the pair, when there is no metric. The baseline is output a."""
    group: str = ""
    """The name of its independent unit."""
    slices: tuple[SliceKey, ...] = ()
    overall: bool = True
    """False for a case that an adaptive job judged only for a slice."""

    @property
    def unit(self) -> int:
        """A number that stands for `group`, which may be a whole prompt."""
        return digest(self.group)

    @property
    def asked(self) -> str:
        """The input or, for a function that takes other columns, those."""
        question = self.before.question
        columns = (f"{name}: {as_text(each)}" for name, each in question.metadata.items() if each is not None)
        return question.shown("input") or ", ".join(columns)

    @property
    def scores(self) -> dict[str, tuple[float | None, float | None]]:
        """The baseline's score and the other target's, by metric. In a pair, each scores its share of the win."""
        if self.comparison is None:
            return {
                before.metric: (_score(before, self.before), _score(after, self.after))
                for before, after in self.results
            }
        share = self.comparison.share
        return {PURPOSE: (share, None if share is None else 1 - share)}

    def observations(self, parts: Sequence[SliceOrWhole] = (None,)) -> Iterator[Observation]:
        """Yield the case as evidence on each metric, for these parts."""
        target, unit = _shared(self.after.target), self.unit
        for before, after in self.results:
            if self.is_void(after):
                continue
            marks = _mark(before, self.before), _mark(after, self.after)
            yield Observation(_shared(before.metric), *marks, unit, parts, target, trial=self.after.question.trial)
        if self.comparison is not None:
            share = self.comparison.share
            if share is None:  # It must not drop out, as the target may have lost it.
                yield Observation(PURPOSE, Mark(1.0), UNSCORED, unit, parts, target)
            else:
                yield Observation(PURPOSE, Mark(share), Mark(1 - share), unit, parts, target, self.flipped)

    def is_void(self, result: Result) -> bool:
        """Return whether a result is of what a suite forbids, where a side has 0 only because it crashed.

        That says nothing of what is forbidden, and the suite's pass rate counts the crash already.
        """
        if not result.is_expectation or result.metric not in PROHIBITIONS:
            return False
        return any(each.failure and not has_breach(each.case) for each in (self.before, self.after))

    @property
    def fails_unopposed(self) -> bool:
        """Whether the other target fails a metric on which the baseline is unscored, so that no change shows it."""
        return any(before.error and after.passed is False for before, after in self.results)

    @property
    def flipped(self) -> bool:
        """Whether the pair is a tie only because the judge picked one position in both orders, or gave even odds."""
        verdict = self.comparison
        if verdict is None or verdict.share != 0.5:
            return False
        return verdict.consistent is False or (verdict.confidence is not None and verdict.confidence <= 0.5)

    @property
    def changes(self) -> dict[str, float]:
        known = ((name, old, new) for name, (old, new) in self.scores.items() if old is not None and new is not None)
        return {name: round(new - old, 9) for name, old, new in known}

    @property
    def errors(self) -> list[str]:
        if self.comparison is not None:
            return list(filter(None, [self.comparison.error]))
        return list(dict.fromkeys(each.error for pair in self.results for each in pair if each.error))

    @property
    def judge_failed(self) -> bool:
        """Whether a judge was asked about either output and gave no verdict."""
        if self.comparison is not None:
            return bool(self.comparison.error) and not (self.before.unscored or self.after.unscored)
        sides = (zip((self.before, self.after), pair, strict=True) for pair in self.results)
        return any(lost_by_judge(output.case, result) for side in sides for output, result in side if result.error)

    def _error_in(self, metric: str) -> str | None:
        verdicts = [each for pair in self.results for each in pair if each.metric == metric]
        errors = [each.error for each in verdicts if each.error] if verdicts else self.errors
        return " ".join(dict.fromkeys(errors)) or None

    def reason(self, metric: str) -> str:
        """Return why the other target scored as it did."""
        if self.after.failure:
            return self.after.failure
        if self.comparison is None:
            return next(after.reason for _, after in self.results if after.metric == metric)
        verdict = self.comparison
        leaning = (each.reason for vote in (verdict, *verdict.votes) for each in vote.rounds if each.slot != "tie")
        return next(filter(None, leaning), verdict.reason)

    @property
    def flags(self) -> dict[str, bool]:
        changes = self.changes.values()
        return {
            "worse": any(change < 0 for change in changes),
            "better": any(change > 0 for change in changes),
            "unchanged": not any(changes) and not self.errors,
            "failed": bool(self.before.failure or self.after.failure),
            "unscored": bool(self.errors),
        }

    @property
    def facets(self) -> list[tuple[str, str]]:
        facets = [("target", self.after.target), *self.slice_names]
        if self.comparison is None:
            facets += [("fell on", metric) for metric, change in self.changes.items() if change < 0]
            facets += [("rose on", metric) for metric, change in self.changes.items() if change > 0]
        return facets

    @property
    def slice_names(self) -> list[tuple[str, str]]:
        return slice_facets(self.slices)

    @property
    def urgency(self) -> tuple[float, ...]:
        """A key to sort by: the greatest fall first, then trouble, then the greatest rise."""
        changes = [0, *self.changes.values()]
        return min(changes), not (self.errors or self.after.failure), -max(changes)

    def to_rows(self) -> list[dict[str, Any]]:
        """Return a row for each metric."""
        question, changes = self.after.question, self.changes
        return [
            {
                "id": question.id,
                **({} if question.trial is None else {"trial": question.trial}),
                "input": question.restored(question.input, as_text=True),
                "target": self.after.target,
                "metric": metric,
                "before": before,
                "after": after,
                "difference": changes.get(metric),
                "output_before": self.before.case.restored(self.before.value, as_text=True),
                "output_after": self.after.case.restored(self.after.value, as_text=True),
                "reason": self.reason(metric),
                "reason_before": next((old.reason for old, _ in self.results if old.metric == metric), None),
                "error": self._error_in(metric),
                "metadata": self.after.case.metadata_as_given(),
            }
            for metric, (before, after) in self.scores.items()
        ]


def _score(result: Result, output: Output) -> float | None:
    """A prohibition that a crash left untested has none, as a 0 would read as a breach."""
    is_untested = output.failure and is_untested_prohibition(output.case, result)
    return None if is_untested else mark_of(result).score


def _mark(result: Result, output: Output) -> Mark:
    mark: Mark = _shared(mark_of(result, output.case if result.score == 0 else None))  # Only a 0 can be a blank.
    return mark


@lru_cache(maxsize=1000, typed=True)
def _shared(value: Any) -> Any:
    """Return one object for equal marks or names. A job holds the observations of all its cases, and few differ."""
    return value
