"""The figures of each cause: how common it is among failures and passes, where it gathers, and whether it grew."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

import numpy as np

from evenhand.core.text import caseless, shorten
from evenhand.evidence.changes import LEVEL
from evenhand.evidence.grouped import mean_despite_gaps, numbered
from evenhand.evidence.intervals import Floats
from evenhand.evidence.paired import holm
from evenhand.evidence.rates import Trait, excess_p_value, rise_p_value
from evenhand.evidence.units import digest
from evenhand.jobs.causes.samples import RunSample, SampledCase
from evenhand.jobs.found_causes import (
    BLANK,
    BUILT_IN_CAUSES,
    CRASHED,
    OTHER,
    CaseCounts,
    Cause,
    CauseChange,
    CauseExample,
    CauseSlice,
    ClassifiedCase,
    DroppedCause,
    Growth,
)

EXAMPLES = 3
ABOUT_AS_COMMON = 0.5
"""An unconfirmed cause is dropped if its rate among passes is at least this much of its rate among failures."""
FEWEST_TO_DROP = 3
"""And if this many passes have it. Where few cases passed, one slip of the judge's would drop a true cause."""


def confirmed_causes(run: RunSample, names: Collection[str], examples: Sequence[SampledCase]) -> set[str]:
    """Return the causes that are more common among failures than among passes, beyond chance.

    The units of the proposer's `examples` take no part, as the causes were written to fit them.
    """
    shown = set(examples)
    seen_units = set(run.units_of(each for each in run.failures if each in shown).tolist())
    failures = _with_output(run)
    unseen = [each for each, unit in zip(failures, run.units_of(failures), strict=True) if unit not in seen_units]
    found = [name for name in names if any(each.cause == name for each in run.failures)]
    p_values = [excess_p_value(_trait(run, unseen, name), _trait(run, run.passes, name)) for name in found]
    return {name for name, p_value in zip(found, holm(p_values), strict=True) if p_value <= LEVEL / 2}


def cause_to_drop(
    run: RunSample, before: RunSample | None, causes: Mapping[str, str], examples: Sequence[SampledCase]
) -> DroppedCause | None:
    """Return the commonest of the causes that explain nothing. It may be hiding another, so they go one at a time."""
    confirmed = confirmed_causes(run, causes, examples)
    failures = _with_output(run)
    candidates = []
    for name, description in causes.items():
        among_failures, among_passes = _share(failures, name), _share(run.passes, name)
        if among_failures is None or among_passes is None:
            continue
        # A cause that no failure has now may be one that was mended, which the result should tell.
        earlier = _share(_with_output(before), name) if before else None
        explained = among_failures or earlier or 0
        has_enough_passes = sum(each.cause == name for each in run.passes) >= FEWEST_TO_DROP
        is_only_of_passes = not explained and among_passes >= ABOUT_AS_COMMON
        if is_only_of_passes or (has_enough_passes and among_passes >= ABOUT_AS_COMMON * explained):
            candidates.append(
                DroppedCause(
                    name=name, description=description, among_failures=among_failures, among_passes=among_passes
                )
            )
    unconfirmed = (each for each in candidates if each.name not in confirmed)
    return max(unconfirmed, key=attrgetter("among_passes"), default=None)


def count_causes(
    run: RunSample, before: RunSample | None, causes: Mapping[str, str], examples: Sequence[SampledCase]
) -> list[Cause]:
    """Return the figures of each cause, and of each built-in one that a failure has. "other" comes last."""
    given = {each.cause for sample in filter(None, (run, before)) for each in sample.failures}
    descriptions = {**causes, **{name: text for name, text in BUILT_IN_CAUSES.items() if name in given}}
    confirmed = confirmed_causes(run, causes, examples)
    changes = _changes(before, run, list(descriptions)) if before else {}
    groups = numbered(run.units_of(run.failures).tolist())
    counted = []
    for name, description in descriptions.items():
        own = [each for each in run.failures if each.cause == name]
        interval = mean_despite_gaps(_presence(run.failures, name), groups)
        counted.append(
            Cause(
                name=name,
                description=description,
                count=len(own),
                share=len(own) / len(run.failures),
                low=min(interval.low if interval else 0.0, len(own) / len(run.failures)),
                high=interval.high if interval else 1.0,
                rate=len(own) / run.scored,
                among_passes=_share(run.passes, name) if name in causes else None,
                confirmed=name in confirmed if name in causes else None,
                slice=_commonest_slice(run, own, len(descriptions)),
                change=changes.get(name),
                examples=tuple(map(_example, sorted(own, key=attrgetter("lot"))[:EXAMPLES])),
            )
        )
    return sorted(counted, key=lambda cause: (cause.name == OTHER, -cause.count, caseless(cause.name)))


def case_counts(run: RunSample) -> CaseCounts:
    return CaseCounts(
        run=run.name,
        started=run.started,
        selections=run.selections,
        has_trials=run.has_trials,
        failed=len(run.failures),
        passed=run.scored - len(run.failures),
        unscored=len(run.failed) - run.scored,
        skipped_blanks=run.skipped_blanks,
        no_claims=len(run.claimless),
        unclassified=sum(each.cause is None for each in run.failures),
    )


def as_classified(failure: SampledCase) -> ClassifiedCase:
    outcome = failure.outcome
    return ClassifiedCase(
        case=outcome.case,
        result=outcome.faults[0],
        check=outcome.check,
        cause=failure.cause,
        cause_reason=failure.cause_reason,
        slices=tuple(failure.slices),
    )


def _changes(before: RunSample, now: RunSample, names: Sequence[str]) -> dict[str, CauseChange]:
    """Return how each cause's rate moved among all the cases. Its share of the failures can fall while it grows."""
    traits = [(_among_all(before, name), _among_all(now, name)) for name in names]
    rises = holm([rise_p_value(old, new) for old, new in traits])
    falls = holm([rise_p_value(new, old) for old, new in traits])
    changes = {}
    for name, rise, fall in zip(names, rises, falls, strict=True):
        finding: Growth = "unclear"
        if rise <= LEVEL / 2:
            finding = "grew"
        elif fall <= LEVEL / 2:
            finding = "fell"
        count = sum(each.cause == name for each in before.failures)
        changes[name] = CauseChange(
            count_before=count, rate_before=count / before.scored, finding=finding, p_value=rise
        )
    return changes


def _with_output(run: RunSample) -> list[SampledCase]:
    """Return the failures that the judge was asked about. Many crashes would make any cause look rare among all."""
    return [each for each in run.failures if each.cause not in (BLANK, CRASHED)]


def _presence(cases: Sequence[SampledCase], name: str) -> Floats:
    return np.array([np.nan if each.cause is None else each.cause == name for each in cases], dtype=float)


def _trait(run: RunSample, cases: Sequence[SampledCase], name: str) -> Trait:
    return Trait(present=_presence(cases, name), units=run.units_of(cases))


def _among_all(run: RunSample, name: str) -> Trait:
    """Return which of all a run's cases failed with a cause. That is unknown for the unscored and the skipped ones.

    A crash may also hide any other cause, and an output that is blank or has no claim any that the judge looks for.
    """
    present = run.failed.copy()
    present[[each.place for each in run.failures]] = _presence(run.failures, name)
    hiding = {CRASHED: (), BLANK: (CRASHED,)}.get(name, (CRASHED, BLANK))
    present[[each.place for each in run.failures if each.cause in hiding]] = np.nan
    if name not in (CRASHED, BLANK):
        present[run.claimless] = np.nan
    skipped = np.array([digest(f"skipped blank {each}") for each in range(run.skipped_blanks)], run.units.keys.dtype)
    return Trait(present=np.append(present, np.full(len(skipped), np.nan)), units=np.append(run.units.keys, skipped))


def _share(cases: Sequence[SampledCase], name: str) -> float | None:
    """Return a cause's share of those of the cases that were classified."""
    given = [each.cause for each in cases if each.cause is not None]
    return given.count(name) / len(given) if given else None


def _commonest_slice(run: RunSample, failures: Sequence[SampledCase], causes: int) -> CauseSlice | None:
    """Return a column's commonest value. Of several columns, it is the one that most exceeds its share of all cases."""
    by_column: dict[str, CauseSlice] = {}
    counts = Counter(key for each in failures for key in each.slices)
    for key in sorted(counts, key=lambda key: (-counts[key], run.slice_sizes[key], key[1] or "")):
        column, value = key
        share, share_of_all = counts[key] / len(failures), run.slice_sizes[key] / run.scored
        by_column.setdefault(column, CauseSlice(column=column, value=value, share=share, share_of_all=share_of_all))
    found = max(by_column.values(), key=lambda each: each.share - each.share_of_all, default=None)
    if found is None:
        return None
    from scipy.special import bdtrc  # Slow to import.

    units = len(set(run.units_of(failures).tolist()))
    chance = bdtrc(round(found.share * units) - 1, units, found.share_of_all)
    return replace(found, beyond_chance=bool(chance * len(run.slice_sizes) * causes < LEVEL))


def _example(failure: SampledCase) -> CauseExample:
    item = as_classified(failure)
    return CauseExample(
        id=shorten(item.name, 200),
        input=shorten(item.case.shown("input"), 300),
        output=shorten(item.case.shown("output"), 300),
        reason=shorten(item.result.explanation, 300),
    )
