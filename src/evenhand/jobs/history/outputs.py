"""Follows the share of the rows that have an output, as those that `blanks="skip"` leaves out are in no mean."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand.core.selection import RowFilter
from evenhand.jobs.history.novelty import FEWEST_NEW_ROWS
from evenhand.jobs.history.readings import MeanReading, OutputCount, RunReadings, SeriesKey, share_reading

WITH_AN_OUTPUT = SeriesKey(metric="rows with an output")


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
        for place, share in zip(places, _shares([runs[place] for place in places]), strict=True):
            found[place] = replace(runs[place], readings=runs[place].readings | {WITH_AN_OUTPUT: share})
    return found


def _shares(runs: Sequence[RunReadings]) -> Iterator[MeanReading]:
    seen: set[str] = set()
    for place, run in enumerate(runs):
        whole = _share(run.outputs, sum(run.skipped.values()))
        new_blanks = sum(weight for row, weight in run.skipped.items() if row not in seen)
        if run.new_outputs is None:
            yield whole
        elif run.new_outputs.rows:
            yield replace(_share(run.new_outputs, new_blanks), counted="new")
        elif new_blanks >= FEWEST_NEW_ROWS and (added := _added_outputs(runs, place)) is not None:
            # A log that grew by little but blanks is no evidence on any metric, yet it is on this share.
            yield replace(share_reading(added / (added + new_blanks), round(added + new_blanks)), counted="new")
        else:
            yield replace(whole, counted="none")
            continue
        seen.update(run.skipped)


def _added_outputs(runs: Sequence[RunReadings], place: int) -> int | None:
    """Return by how many outputs a log grew in a run, or None if it shrank or a later scoring takes the run's place."""
    outputs = runs[place].outputs
    is_rescored = any(later.outputs == outputs and later.new_outputs != OutputCount() for later in runs[place + 1 :])
    added = outputs.rows - runs[place - 1].outputs.rows
    return added if place and added >= 0 and not is_rescored else None


def _share(kept: OutputCount, skipped: float) -> MeanReading:
    rows = kept.rows + skipped
    return share_reading((kept.rows - kept.blank) / rows, round(kept.units * rows / kept.rows))
