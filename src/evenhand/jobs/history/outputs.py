"""Follows the share of the rows that have an output, as those that `blanks="skip"` leaves out are in no mean."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from evenhand.core.selection import RowFilter
from evenhand.data.files.columns import fold_name
from evenhand.jobs.history.novelty import FEWEST_NEW_ROWS
from evenhand.jobs.history.readings import (
    MINOR_SHARE,
    WITH_AN_OUTPUT,
    MeanReading,
    OutputCount,
    RunReadings,
    SeriesKey,
    SkippedRow,
    share_reading,
)

_Shares = dict[SeriesKey, MeanReading]


def with_share_of_outputs(runs: Sequence[RunReadings]) -> list[RunReadings]:
    """Return the runs with that share, if any skipped a blank. Where only new rows count, only new blanks do."""
    if not any(run.skipped for run in runs):
        return list(runs)
    by_filter = defaultdict[RowFilter, list[int]](list)
    for place, run in enumerate(runs):
        if run.outputs.rows:
            by_filter[run.row_filter].append(place)
    found = list(runs)
    for places in by_filter.values():
        for place, shares in zip(places, _shares([runs[place] for place in places]), strict=True):
            found[place] = _with_shares(runs[place], shares)
    return found


def _with_shares(run: RunReadings, shares: _Shares) -> RunReadings:
    """Put each share where a metric's mean would be. A model counts even if all its rows were skipped."""
    own = {key: each for key, each in shares.items() if key.model or fold_name(key.column or "") == "model"}
    blanks = _weights(run.skipped.values())
    rows = {key.model: run.parts.get(key, OutputCount()).rows + blanks.get(key, 0) for key in own if not key.column}
    pooled = run.pooled
    if len(rows) > 1:
        pooled = pooled or {replace(key, model=None): each for key, each in run.readings.items() if key.model}
        pooled = pooled | {key: each for key, each in shares.items() if key not in own}
    minor = frozenset(model for model, count in rows.items() if model and count < MINOR_SHARE * sum(rows.values()))
    return replace(run, readings=run.readings | own, pooled=pooled, minor_models=minor)


def _shares(runs: Sequence[RunReadings]) -> Iterator[_Shares]:
    seen: set[str] = set()
    for place, run in enumerate(runs):
        whole = _by_part(run.parts, _weights(run.skipped.values()), run.outputs)
        if run.new_outputs is None:
            yield whole
            seen.update(run.skipped)
            continue
        new_blanks = _weights(each for row, each in run.skipped.items() if row not in seen)
        has_many = new_blanks.get(SeriesKey(metric=WITH_AN_OUTPUT), 0) >= FEWEST_NEW_ROWS
        new: _Shares = {}
        if run.new_outputs.rows:
            new = _by_part(run.new_parts, new_blanks, run.new_outputs)
        elif has_many and _has_grown(runs, place):
            # A log that grew by little but blanks is no evidence on any metric, yet it is on this share.
            new = _by_part(_added(runs[place - 1], run), new_blanks, OutputCount(rows=1, units=1))
        yield {
            key: replace(new[key], counted="new") if key in new else replace(each, counted="none")
            for key, each in whole.items()
        }
        if new:
            seen.update(run.skipped)


def _has_grown(runs: Sequence[RunReadings], place: int) -> bool:
    """Return whether a run's log has no fewer outputs than the last, and no later scoring takes the run's place."""
    outputs = runs[place].outputs
    is_rescored = any(later.outputs == outputs and later.new_outputs != OutputCount() for later in runs[place + 1 :])
    return place > 0 and outputs.rows >= runs[place - 1].outputs.rows and not is_rescored


def _added(last: RunReadings, run: RunReadings) -> dict[SeriesKey, OutputCount]:
    """Return by how many outputs each part grew."""
    added = {key: each.rows - last.parts.get(key, OutputCount()).rows for key, each in run.parts.items()}
    return {key: OutputCount(rows=rows, units=rows) for key, rows in added.items() if rows > 0}


def _weights(rows: Iterable[SkippedRow]) -> dict[SeriesKey, float]:
    weights = defaultdict[SeriesKey, float](float)
    for row in rows:
        for key in row.parts:
            weights[key] += row.weight
    return dict(weights)


def _by_part(parts: Mapping[SeriesKey, OutputCount], skipped: Mapping[SeriesKey, float], whole: OutputCount) -> _Shares:
    """Return each part's share. One with no row left is taken to have as many rows in a unit as the whole has."""
    shares = {}
    for key in [*parts, *sorted(skipped.keys() - parts.keys(), key=lambda key: key.name)]:
        kept = parts.get(key, OutputCount())
        rows, like = kept.rows + skipped.get(key, 0), kept if kept.rows else whole
        if units := round(like.units * rows / like.rows):
            shares[key] = share_reading((kept.rows - kept.blank) / rows, units)
    return shares
