"""What is kept of a run: every failure, a sample of the passes, and a few numbers for the other cases."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.core.advice import option
from evenhand.core.errors import InputError, unknown_name
from evenhand.core.selection import Selection
from evenhand.data.case import TRIAL, Case
from evenhand.data.cases.slices import SliceKey, Slicer
from evenhand.evidence.intervals import Floats
from evenhand.evidence.units import Digests, UnitFinder, Units, digest
from evenhand.jobs.causes.outcomes import CaseOutcome, RunOutcomes
from evenhand.judging.metrics.base import column_in

FEWEST_PASSES = 100
MOST_PASSES = 500
"""Between these two, as many passes are drawn as there are failures."""
MOST_VALUES = 20
"""A column that nobody named is sliced by only if it has no more values than this."""


@dataclass(eq=False, slots=True)
class SampledCase:
    """A failure or a drawn pass, with the cause that it has been given so far."""

    outcome: CaseOutcome
    place: int
    """Its place among the run's cases."""
    lot: int
    """A number drawn from its content, so that the same cases are drawn whatever their order."""
    slices: Sequence[SliceKey]
    cause: str | None = None
    cause_reason: str = ""
    """Why it has that cause, or why it has none."""


@dataclass(frozen=True, kw_only=True)
class RunSample:
    """One run's failures, with some of its passes."""

    name: str
    started: float | None
    selections: tuple[Selection, ...]
    failures: list[SampledCase]
    passes: list[SampledCase]
    units: Units
    """Those of all the run's cases."""
    failed: Floats
    """For each of the run's cases, 1 if it failed, 0 if it passed, and NaN if it is unscored."""
    slice_sizes: Counter[SliceKey]
    """How many scored cases each slice has."""
    metrics: list[str]
    blanks_pass: bool
    """Whether a blank output passed, as where only retrieval is judged. Being blank is then no cause."""
    has_trials: bool
    skipped_blanks: int
    claimless: list[int]
    """The places of the passes that made no claim, and so gave a claim metric nothing to fail."""

    @classmethod
    def draw(cls, run: RunOutcomes, columns: Sequence[str], seed: int) -> "RunSample":
        """Read a run's cases once, and keep the texts of only the failures and the drawn passes."""
        finder, slicer = UnitFinder(), Slicer(columns, run.name)
        failures: list[SampledCase] = []
        drawn: list[tuple[int, int, SampledCase]] = []
        failed: list[float] = []
        slice_sizes = Counter[SliceKey]()
        metrics: dict[str, None] = {}
        claimless: list[int] = []
        blanks_pass = has_trials = False
        for place, outcome in enumerate(run):
            case, passed = outcome.case, outcome.passed
            finder.add(case, outcome.check.test if outcome.check else None)
            has_trials = has_trials or case.trial is not None
            failed.append(np.nan if passed is None else not passed)
            metrics |= dict.fromkeys(result.metric for result in outcome.results)
            if passed is None:
                continue
            lot = digest(f"{seed} {case.id} {case.model} {case.prompt_and_trial}")
            sampled = SampledCase(outcome, place, lot, slicer.keys(case))
            slice_sizes.update(sampled.slices)
            if passed:
                blanks_pass = blanks_pass or is_blank(case)
                if any(result.no_claims for result in outcome.results):
                    claimless.append(place)
                keep = heapq.heappush if len(drawn) < MOST_PASSES else heapq.heappushpop
                keep(drawn, (-lot, place, sampled))
            else:
                failures.append(sampled)
        passes = [sampled for _, _, sampled in heapq.nlargest(max(FEWEST_PASSES, len(failures)), drawn)]
        return cls(
            name=run.name,
            started=run.started,
            selections=run.selections,
            failures=failures,
            passes=passes,
            units=finder.units(),
            failed=np.array(failed, dtype=float),
            slice_sizes=slice_sizes,
            metrics=list(metrics),
            blanks_pass=blanks_pass,
            has_trials=has_trials,
            skipped_blanks=run.skipped_blanks,
            claimless=claimless,
        )

    @property
    def scored(self) -> int:
        return int(np.isfinite(self.failed).sum())

    def units_of(self, cases: Iterable[SampledCase]) -> Digests:
        """Return the key of each case's unit."""
        return self.units.select([each.place for each in cases]).keys


def is_blank(case: Case) -> bool:
    """Return whether a case has an output, and nothing in it."""
    return case.output is not None and case.blank


def slice_columns(run: RunOutcomes, named: Sequence[str]) -> list[str]:
    """Return the columns to slice by: those named, or else the run's own, or else all that have a few short values."""
    if named:
        return columns_named(run, named, "by")
    if run.sliced_by:
        return run.sliced_by
    values: defaultdict[str, set[str]] = defaultdict(set)
    unfit = {TRIAL}
    count = 0
    for case in (outcome.case for outcome in run):
        count += 1
        for name in (*case.metadata, "model"):
            value = case.column(name)
            if name in unfit or value is None:
                continue
            values[name].add(str(value))
            if len(values[name]) > MOST_VALUES or not isinstance(value, str | int) or len(str(value)) > 60:
                unfit.add(name)
    return [name for name, own in values.items() if name not in unfit and 2 <= len(own) <= count / 2]


def columns_named(run: RunOutcomes, names: Sequence[str], argument: str) -> list[str]:
    """Return what the cases call each column that the user named, or raise `InputError` if no case has it."""
    columns = []
    for name in names:
        column = next(filter(None, (column_in(outcome.case, name) for outcome in run)), None)
        if column is None:
            known = {key for outcome in run for key in outcome.case.metadata}
            raise InputError(f"{option(argument)}: {unknown_name('column', name, known)}")
        columns.append(column)
    return columns
