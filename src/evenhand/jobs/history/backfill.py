"""Puts old outputs that were scored later back in their own time, so that they are not taken for the newest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from evenhand.jobs.history.novelty import FEWEST_NEW_ROWS, GivenRows
from evenhand.jobs.history.readings import RunReadings, rows_from_files
from evenhand.store.records import RunStore

_RowsByMetric = Mapping[str, GivenRows]


def with_replays_in_place(runs: Sequence[RunReadings]) -> list[RunReadings]:
    """Return the runs, with each that scored an earlier run's outputs dated like that run, and just after it."""
    own_times = {run.work.run: run.work.started for run in runs}  # A job begins a moment after its run.

    def dated(run: RunReadings) -> RunReadings:
        if run.replayed is None or run.replayed.id == run.work.run:
            return run
        return replace(run, work=replace(run.work, started=own_times.get(run.replayed.id, run.replayed.started)))

    return sorted(map(dated, runs), key=lambda run: run.work.started)


def with_backfills_in_place(store: RunStore, runs: Sequence[RunReadings]) -> list[RunReadings]:
    """Return the runs, with each that was given the rows of an open gap just after that gap, and dated like it."""

    @cache
    def rows_at(place: int) -> _RowsByMetric:
        return rows_from_files(store, runs[place])

    def fills(place: int, gap: int) -> bool:
        for metric in rows_at(place).keys() & rows_at(gap).keys():
            scored = (rows_at(at).get(metric) for at in reversed(range(place)) if not runs[at].gap)
            own, missed = rows_at(place)[metric], rows_at(gap)[metric]
            if _are_rows_of(own, missed, filter(None, scored), broke_off=not runs[gap].readings):
                return True
        return False

    times = list(range(len(runs)))  # The place of the run in whose time each stands.
    open_gaps: list[int] = []
    runs = list(runs)
    for place, run in enumerate(runs):
        filled = [gap for gap in open_gaps if fills(place, gap)]
        if filled and times[filled[-1]] != max(times[:place]):
            latest = max((at for at in range(place) if not runs[at].gap), key=lambda at: (times[at], at), default=None)
            if latest is None or not _is_plainly_lower(run, runs[latest]):
                times[place] = times[filled[-1]]
        if not run.gap:
            open_gaps = [gap for gap in open_gaps if gap not in filled]
            for gap in filled:
                runs[gap] = replace(runs[gap], is_filled=True)
        elif rows_at(place):
            open_gaps.append(place)
    in_order = sorted(zip(times, runs, strict=True), key=lambda each: each[0])
    return [replace(run, work=replace(run.work, started=runs[time].work.started)) for time, run in in_order]


def _is_plainly_lower(run: RunReadings, latest: RunReadings) -> bool:
    """Such a run stays the newest. It may be a bad version that is back, and older runs must not end its fall."""
    ours, theirs = (each.pooled or each.readings for each in (run, latest))
    lows = {key.measure: each.mean.low for key, each in theirs.items() if each and not key.column}
    return any(each.mean.high < lows.get(key.measure, 0) for key, each in ours.items() if each and not key.column)


def _are_rows_of(run: GivenRows, gap: GivenRows, scored: Iterable[GivenRows], *, broke_off: bool) -> bool:
    """Return whether a run was given a gap's rows. `scored` has those of the earlier runs that are no gaps."""
    if run.is_drawn_like(gap) or run.is_nearly_within(gap):
        return True
    # The gap may have only some of its file's rows, as it drew a sample or broke off, or their outputs were mended.
    # Otherwise a run that is mostly other rows has caught up, and is of its own time.
    size = min(len(run.keys), len(gap.keys)) if broke_off or gap.drawn_from else len(run.keys)
    if _shared(run, gap) < max(FEWEST_NEW_ROWS, size / 2):
        return False
    # A log, fixed cases and stock answers share that many too, but also with the runs that were scored.
    return all(_shared(run, each) < run.enough for each in scored)


def _shared(one: GivenRows, other: GivenRows) -> int:
    return int(np.isin(one.keys, other.keys).sum())
